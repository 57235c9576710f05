package cmsgpack

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// unpackDepthMax bounds nesting, at about the depth where Redis runs out of stack.
const unpackDepthMax = vm.ResultsMax / 2

type unpacker struct {
	m    *vm.Machine
	rest string
}

// unpack returns up to limit values, after the offset of the next one or -1.
// With neither a limit nor an offset it returns all values, and only them.
func unpack(m *vm.Machine, data string, limit, offset int) int {
	if offset < 0 || limit < 0 {
		m.Errorf("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	} else if offset > len(data) {
		m.Errorf("Start offset %d greater than input length %d.", offset, len(data))
	}
	all := limit == 0 && offset == 0
	u := unpacker{m, data[offset:]}
	m.SetTop(0)
	for u.rest != "" && (all || m.Top() < limit) {
		m.NeedRoom(2, "too many return values at once; use unpack_one or unpack_limit instead.")
		m.Push(u.value(0))
	}
	if !all {
		next := -1
		if u.rest != "" {
			next = len(data) - len(u.rest)
		}
		m.Prepend(table.Integer(next))
	}
	return m.Top()
}

func (u *unpacker) take(n uint64) string {
	if n > uint64(len(u.rest)) {
		u.m.Errorf("Missing bytes in input.")
	}
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpacker) word(bytes uint64) (word uint64) {
	field := u.take(bytes)
	for i := range len(field) {
		word = word<<8 | uint64(field[i])
	}
	return word
}

func (u *unpacker) value(depth int) lua.LValue {
	u.m.Allocate(32)
	switch tag := u.word(1); {
	case tag < fixMap || tag >= fixMinus:
		return table.Integer(int(int8(tag)))
	case tag < fixArray:
		return u.pairs(tag-fixMap, depth)
	case tag < fixString:
		return u.items(tag-fixArray, depth)
	case tag < tagNil:
		return lua.LString(u.take(tag - fixString))
	case tag == tagNil:
		return nil
	case tag == tagFalse || tag == tagTrue:
		return lua.LBool(tag == tagTrue)
	case tag == tagFloat:
		return lua.LNumber(math.Float32frombits(uint32(u.word(4))))
	case tag == tagDouble:
		return lua.LNumber(math.Float64frombits(u.word(8)))
	case tag >= uint8Tag && tag < int8Tag: // As in Redis, the top bit of 64 is a sign.
		return table.Integer(int(u.word(1 << (tag - uint8Tag))))
	case tag >= int8Tag && tag < int8Tag+4:
		bytes := uint64(1) << (tag - int8Tag)
		return table.Integer(int(u.word(bytes)) << (64 - 8*bytes) >> (64 - 8*bytes))
	case tag >= map16:
		return u.pairs(u.word(2<<(tag-map16)), depth)
	case tag >= array16:
		return u.items(u.word(2<<(tag-array16)), depth)
	case tag >= string8:
		return lua.LString(u.take(u.word(1 << (tag - string8))))
	}
	u.m.Errorf("Bad data format in input.")
	return nil
}

func (u *unpacker) descend(depth int) int {
	if depth >= unpackDepthMax {
		u.m.Errorf("stack overflow (in function mp_decode_to_lua_array)")
	}
	return depth + 1
}

// items grows its table as values arrive, so a false count costs nothing.
func (u *unpacker) items(count uint64, depth int) lua.LValue {
	depth = u.descend(depth)
	t := table.New(u.m, 0, 0)
	for i := range int(count) {
		t.SetAt(u.m, i+1, u.value(depth))
	}
	return t
}

// pairs makes a record of the first pairs, for as long as they are named and not nil.
func (u *unpacker) pairs(count uint64, depth int) lua.LValue {
	depth = u.descend(depth)
	var names [table.RecordFieldsMax]string
	var values [table.RecordFieldsMax]lua.LValue
	named := 0
	for ; count > 0 && named < len(names); count, named = count-1, named+1 {
		name, rest, ok := cutShortString(u.rest)
		if !ok || rest == "" || rest[0] == tagNil {
			break
		}
		u.rest = rest
		names[named], values[named] = name, u.value(depth)
	}
	t := u.m.Shapes.Record(u.m, names[:named], values[:named])
	for range count {
		u.m.RawSet(t, u.value(depth), u.value(depth))
	}
	return t
}

func cutShortString(data string) (text, rest string, ok bool) {
	if data == "" || data[0] < fixString || data[0] >= tagNil {
		return "", "", false
	}
	end := 1 + int(data[0]-fixString)
	if end > len(data) {
		return "", "", false
	}
	return data[1:end], data[end:], true
}
