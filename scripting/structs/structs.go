// Package structs is the library that scripts know as struct: it converts
// between values and C layouts, as on a little-endian 64-bit machine.
package structs

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

const (
	integerBytesMax = 32
	nativeAlignment = 8
)

// Open returns the library.
func Open(m *vm.Machine) lua.LValue {
	return m.Library(m.Builtin("pack", pack), m.Builtin("unpack", unpack), m.Builtin("size", size))
}

// A layout reads a format, one field at a time.
type layout struct {
	m         *vm.Machine
	rest      string
	bigEndian bool
	alignment int

	letter byte // Of the present field.
	size   int  // 0 for "s" and "c0".
}

func newLayout(m *vm.Machine) layout {
	return layout{m: m, rest: numeric.UpToNUL(m.CheckString(1)), alignment: 1}
}

func (l *layout) count(fallback int) int {
	n, digits := 0, 0
	for ; l.rest != "" && l.rest[0]-'0' <= 9; digits++ {
		if n, l.rest = n*10+int(l.rest[0]-'0'), l.rest[1:]; n > math.MaxInt32 {
			l.m.Errorf("integral size overflow")
		}
	}
	if digits == 0 {
		return fallback
	}
	return n
}

// next applies options up to the next field, and reports whether there is one.
func (l *layout) next() bool {
	for l.rest != "" {
		l.m.Work(vm.InstructionWork)
		option := l.rest[:1]
		l.letter, l.rest = option[0], l.rest[1:]
		switch l.letter {
		case 's':
			l.size = 0
		case 'b', 'B', 'x':
			l.size = 1
		case 'h', 'H':
			l.size = 2
		case 'f':
			l.size = 4
		case 'l', 'L', 'T', 'd':
			l.size = 8
		case 'c':
			l.size = l.count(1)
		case 'i', 'I':
			if l.size = l.count(4); l.size > integerBytesMax {
				l.m.Errorf("integral size %d is larger than limit of %d", l.size, integerBytesMax)
			}
		case '<', '>':
			l.bigEndian = l.letter == '>'
			continue
		case '!':
			if l.alignment = l.count(nativeAlignment); l.alignment == 0 || l.alignment&(l.alignment-1) != 0 {
				l.m.Errorf("alignment %d is not a power of 2", l.alignment)
			}
			continue
		case ' ':
			continue
		default:
			l.m.ArgError(1, "invalid format option '"+option+"'")
		}
		return true
	}
	return false
}

// padding returns how many bytes lie between an offset and the present field.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.letter == 'c' {
		return 0
	}
	mask := min(l.size, l.alignment) - 1
	return (mask + 1 - offset&mask) & mask
}

// significance returns the bit at which byte i of the present field belongs.
func (l *layout) significance(i int) int {
	if l.bigEndian {
		return 8 * (l.size - 1 - i)
	}
	return 8 * i
}

func size(m *vm.Machine) int {
	l, total := newLayout(m), 0
	for l.next() {
		if l.letter == 's' {
			m.ArgError(1, "option 's' has no fixed size")
		} else if l.letter == 'c' && l.size == 0 {
			m.ArgError(1, "option 'c0' has no fixed size")
		}
		total += l.padding(total) + l.size
	}
	return m.Return(table.Integer(total))
}

func pack(m *vm.Machine) int {
	l, out, argument := newLayout(m), m.Buffer(), 1
	m.Push(nil) // A missing value is reported as nil.
	for l.next() {
		for range l.padding(len(out.Bytes)) {
			out.AddByte(0)
		}
		if l.letter == 'x' {
			out.AddByte(0)
			continue
		}
		argument++
		if l.letter == 'c' || l.letter == 's' {
			l.packString(&out, argument)
		} else {
			l.packNumber(&out, m.CheckNumber(argument))
		}
	}
	return m.Return(out.Finish())
}

func (l *layout) packString(out *vm.Buffer, argument int) {
	text := l.m.CheckString(argument)
	if len(text) < l.size {
		l.m.ArgError(argument+1, "string too short") // Redis blames the next argument too.
	}
	if l.size > 0 {
		text = text[:l.size]
	}
	out.Add(text)
	if l.letter == 's' {
		out.AddByte(0)
	}
}

func (l *layout) packNumber(out *vm.Buffer, value float64) {
	word := numeric.Uint64(value)
	switch l.letter {
	case 'f':
		word = uint64(math.Float32bits(float32(value)))
	case 'd':
		word = math.Float64bits(value)
	}
	for i := range l.size {
		out.AddByte(byte(word >> l.significance(i)))
	}
}

func unpack(m *vm.Machine) int {
	l, data := newLayout(m), m.CheckString(2)
	at, results := m.OptLong(3, 1)-1, 0
	if at == -1 {
		m.ArgError(3, "offset must be 1 or greater")
	}
	take := func(n int) string {
		if at < 0 || n < 0 || n > len(data)-at {
			m.ArgError(2, "data string too short")
		}
		at += n
		return data[at-n : at]
	}
	for l.next() {
		take(l.padding(at))
		field := take(l.size)
		m.NeedRoom(2, "too many results")
		switch {
		case l.letter == 'x':
			continue
		case l.letter == 's':
			length := strings.IndexByte(data[at:], 0)
			if length < 0 {
				m.Errorf("unfinished string in data")
			}
			m.Work(length)
			m.Push(lua.LString(take(length + 1)[:length]))
		case l.letter == 'c' && l.size == 0:
			length, ok := m.ToNumber(m.Arg(-1))
			if !ok || results == 0 {
				m.Errorf("format 'c0' needs a previous size")
			}
			m.SetTop(m.Top() - 1)
			results--
			m.Push(lua.LString(take(int(numeric.Uint64(length)))))
		case l.letter == 'c':
			m.Push(lua.LString(field))
		default:
			m.Push(vm.Number(l.unpackNumber(field)))
		}
		results++
	}
	m.Push(table.Integer(at + 1))
	return results + 1
}

func (l *layout) unpackNumber(field string) float64 {
	var word uint64
	for i := range len(field) {
		word |= uint64(field[i]) << l.significance(i)
	}
	switch l.letter {
	case 'f':
		return float64(math.Float32frombits(uint32(word)))
	case 'd':
		return math.Float64frombits(word)
	case 'B', 'H', 'I', 'L', 'T':
		return float64(word)
	}
	unused := max(64-8*l.size, 0)
	return float64(int64(word) << unused >> unused)
}
