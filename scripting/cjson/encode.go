package cjson

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// The characters with a short escape, and the letters that stand for them.
const (
	escaped       = "\"\\/\b\f\n\r\t"
	escapeLetters = `"\/bfnrt`
)

type encoder struct {
	*settings
	m   *vm.Machine
	out vm.Buffer
}

func (c *instance) encode(m *vm.Machine) int {
	checkOneArgument(m)
	e := encoder{&c.settings, m, m.Buffer()}
	e.value(m.Arg(1), 0)
	return m.Return(e.out.Finish())
}

func (e *encoder) refuse(value lua.LValue, reason string) {
	e.m.Errorf("Cannot serialise %s: %s", vm.TypeName(value), reason)
}

func (e *encoder) value(value lua.LValue, depth int) {
	e.m.Work(vm.InstructionWork)
	switch value := value.(type) {
	case lua.LString:
		e.string(string(value))
	case lua.LNumber:
		e.number(float64(value))
	case lua.LBool:
		e.out.Add(value.String())
	case nil, vm.Null:
		e.out.Add("null")
	case *table.Table:
		if depth++; depth > min(e.encodeDepth, stackDepthMax) {
			e.m.Errorf("Cannot serialise, excessive nesting (%d)", depth)
		}
		if length, ok := e.arrayLength(value); ok {
			e.array(value, length, depth)
		} else {
			e.object(value, depth)
		}
	default:
		e.refuse(value, "type not supported")
	}
}

func (e *encoder) number(value float64) {
	switch {
	case numeric.IsFinite(value):
	case e.encodeInvalid == off:
		e.refuse(lua.LNumber(value), "must not be NaN or Inf")
	case e.encodeInvalid == asNull:
		e.out.Add("null")
		return
	case math.IsNaN(value):
		value = numeric.NaN()
	}
	e.out.Reserve(number.FloatLenMax)
	e.out.Bytes = numeric.Append(e.out.Bytes, value, e.precision)
}

var needsEscape = func() (needs [256]bool) {
	for c := range needs {
		needs[c] = c < ' ' || c == 0x7f || strings.IndexByte(escaped, byte(c)) >= 0
	}
	return needs
}()

func (e *encoder) string(text string) {
	const hexDigits = "0123456789abcdef"
	e.m.Work(len(text))
	e.out.AddByte('"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if !needsEscape[c] {
			continue
		}
		e.out.Add(text[start:i])
		start = i + 1
		e.out.Reserve(len(`\u0000`))
		if short := strings.IndexByte(escaped, c); short >= 0 {
			e.out.Bytes = append(e.out.Bytes, '\\', escapeLetters[short])
		} else {
			e.out.Bytes = append(e.out.Bytes, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	e.out.Add(text[start:])
	e.out.AddByte('"')
}

// arrayLength decides whether t is an array, and of what length.
func (e *encoder) arrayLength(t *table.Table) (int, bool) {
	if vm.Truthy(e.m.Metafield(t, arrayMark)) {
		return t.Len(), true
	}
	count, largest, onlyIndexes := t.Census(e.m)
	if !onlyIndexes || count == 0 {
		return 0, false
	}
	sparse := e.sparseRatio > 0 && largest > count*e.sparseRatio && largest > e.sparseSafe
	if sparse && e.sparseConvert == off {
		e.refuse(t, "excessively sparse array")
	}
	return largest, !sparse
}

func (e *encoder) array(t *table.Table, length, depth int) {
	e.out.AddByte('[')
	for i := range length {
		if i > 0 {
			e.out.AddByte(',')
		}
		e.value(t.At(i+1), depth)
	}
	e.out.AddByte(']')
}

func (e *encoder) object(t *table.Table, depth int) {
	e.out.AddByte('{')
	first := true
	for key, value := range t.All {
		if !first {
			e.out.AddByte(',')
		}
		first = false
		switch key := key.(type) {
		case lua.LString:
			e.string(string(key))
		case lua.LNumber:
			e.out.AddByte('"')
			e.number(float64(key))
			e.out.AddByte('"')
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.out.AddByte(':')
		e.value(value, depth)
	}
	e.out.AddByte('}')
}
