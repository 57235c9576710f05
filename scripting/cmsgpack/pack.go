// Package cmsgpack is the MessagePack library of scripts. Like Redis's, it knows
// neither the binary nor the extension types.
package cmsgpack

import (
	"encoding/binary"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// packDepthMax is the depth from which a table is packed as nil, which is how cycles end.
const packDepthMax = 16

// The first bytes of MessagePack's types. Wider forms follow the narrowest one.
const (
	fixMap    = 0x80
	fixArray  = 0x90
	fixString = 0xa0
	tagNil    = 0xc0
	tagFalse  = 0xc2
	tagTrue   = 0xc3
	tagFloat  = 0xca
	tagDouble = 0xcb
	uint8Tag  = 0xcc
	int8Tag   = 0xd0
	string8   = 0xd9
	array16   = 0xdc
	map16     = 0xde
	fixMinus  = 0xe0
)

// Open returns the library.
func Open(m *vm.Machine) lua.LValue {
	return m.Library(
		vm.Member{Name: "_NAME", Value: lua.LString("cmsgpack")},
		vm.Member{Name: "_VERSION", Value: lua.LString("lua-cmsgpack 0.4.0")},
		m.Builtin("pack", pack),
		m.Builtin("unpack", func(m *vm.Machine) int { return unpack(m, m.CheckString(1), 0, 0) }),
		m.Builtin("unpack_one", func(m *vm.Machine) int {
			offset := m.OptInt(2, 0)
			return unpack(m, m.CheckString(1), 1, offset)
		}),
		m.Builtin("unpack_limit", func(m *vm.Machine) int {
			limit, offset := m.CheckInt(2), m.OptInt(3, 0)
			return unpack(m, m.CheckString(1), limit, offset)
		}),
	)
}

type packer struct {
	m   *vm.Machine
	out vm.Buffer
}

func pack(m *vm.Machine) int {
	if m.Top() == 0 {
		m.ArgError(0, "MessagePack pack needs input.")
	}
	p := packer{m, m.Buffer()}
	for i := 1; i <= m.Top(); i++ {
		p.value(m.Arg(i), 0)
	}
	return m.Return(p.out.Finish())
}

// tagged appends a tag and the low bytes of word.
func (p *packer) tagged(tag byte, word uint64, bytes int) {
	var field [8]byte
	binary.BigEndian.PutUint64(field[:], word)
	p.out.Reserve(1 + bytes)
	p.out.Bytes = append(append(p.out.Bytes, tag), field[8-bytes:]...)
}

// sized appends word in the narrowest of a family of forms, which starts at a
// tag and a size, that holds magnitude.
func (p *packer) sized(tag byte, bytes int, word, magnitude uint64) {
	for bytes < 8 && magnitude>>(8*bytes) != 0 {
		tag, bytes = tag+1, bytes*2
	}
	p.tagged(tag, word, bytes)
}

func (p *packer) header(n int, fixed byte, fixedMax int, tag byte, bytes int) {
	if n <= fixedMax {
		p.out.AddByte(fixed | byte(n))
	} else {
		p.sized(tag, bytes, uint64(n), uint64(n))
	}
}

func (p *packer) value(value lua.LValue, depth int) {
	p.m.Work(vm.InstructionWork)
	switch value := value.(type) {
	case lua.LString:
		p.header(len(value), fixString, 31, string8, 1)
		p.out.Add(string(value))
	case lua.LNumber:
		p.number(float64(value))
	case lua.LBool:
		if value {
			p.out.AddByte(tagTrue)
		} else {
			p.out.AddByte(tagFalse)
		}
	case *table.Table:
		p.table(value, depth)
	default:
		p.out.AddByte(tagNil)
	}
}

func (p *packer) number(value float64) {
	switch n := numeric.Int64(value); {
	case float64(n) != value && float64(float32(value)) == value:
		p.tagged(tagFloat, uint64(math.Float32bits(float32(value))), 4)
	case float64(n) != value:
		p.tagged(tagDouble, math.Float64bits(value), 8)
	case n >= -32 && n < 128:
		p.out.AddByte(byte(n))
	case n > 0:
		p.sized(uint8Tag, 1, uint64(n), uint64(n))
	default:
		p.sized(int8Tag, 1, uint64(n), uint64(^n)<<1)
	}
}

func (p *packer) table(t *table.Table, depth int) {
	if depth == packDepthMax {
		p.out.AddByte(tagNil)
		return
	}
	count, largest, isList := t.Census(p.m)
	if isList && largest == count {
		p.header(count, fixArray, 15, array16, 2)
		for i := range count {
			p.value(t.At(i+1), depth+1)
		}
		return
	}
	p.header(count, fixMap, 15, map16, 2)
	for key, value := range t.All {
		p.value(key, depth+1)
		p.value(value, depth+1)
	}
}
