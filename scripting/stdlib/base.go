package stdlib

import (
	"math"
	"math/bits"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

var (
	fieldErr       = table.NewName("err")
	eventMetatable = table.NewName("__metatable")
	eventToString  = table.NewName("__tostring")

	typeNames = func() (names [lua.LTChannel]lua.LValue) {
		for kind := range names {
			names[kind] = lua.LString(lua.LValueType(kind).String())
		}
		return names
	}()
)

func openBase(m *vm.Machine) []vm.Member {
	return []vm.Member{
		{Name: "_VERSION", Value: lua.LString(lua.LuaVersion)},
		m.Builtin("assert", assert),
		m.Builtin("collectgarbage", collectGarbage),
		m.Builtin("error", raise),
		m.Builtin("gcinfo", func(m *vm.Machine) int { return m.Return(table.Integer(m.HeapBytes() >> 10)) }),
		m.Builtin("getmetatable", getMetatable),
		m.Builtin("ipairs", iterateWith(m.Function(nextItem), table.Integer(0))),
		m.Builtin("next", next),
		m.Builtin("pairs", iterateWith(m.Function(next), nil)),
		m.Builtin("pcall", pcall),
		m.Builtin("rawequal", func(m *vm.Machine) int { return m.Return(lua.LBool(m.CheckAny(1) == m.CheckAny(2))) }),
		m.Builtin("rawget", func(m *vm.Machine) int { return m.Return(m.CheckTable(1).Get(m.CheckAny(2))) }),
		m.Builtin("rawset", rawSet),
		m.Builtin("select", selectArguments),
		m.Builtin("setmetatable", setMetatable),
		m.Builtin("tonumber", toNumber),
		m.Builtin("tostring", toString),
		m.Builtin("type", typeName),
		m.Builtin("unpack", unpack),
		m.Builtin("xpcall", xpcall),
	}
}

func typeName(m *vm.Machine) int {
	if value := m.CheckAny(1); value != nil {
		return m.Return(typeNames[value.Type()])
	}
	return m.Return(typeNames[lua.LTNil])
}

func assert(m *vm.Machine) int {
	if !vm.Truthy(m.CheckAny(1)) {
		m.Errorf("%s", numeric.UpToNUL(m.OptString(2, "assertion failed!")))
	}
	return m.Top()
}

func raise(m *vm.Machine) int {
	value, level := m.Arg(1), m.OptInt(2, 1)
	if text, ok := vm.ToString(value); ok && level > 0 {
		m.Allocate(len(text))
		value = lua.LString(m.Where(level) + text)
	}
	m.Raise(value)
	return 0
}

// collectGarbage answers as Lua does but leaves the collector alone: it serves the whole server.
func collectGarbage(m *vm.Machine) int {
	const defaultPercent = 200
	option := m.OptString(1, "collect")
	switch option {
	case "count":
		return m.ReturnNumber(float64(m.HeapBytes()) / 1024)
	case "step":
		return m.Return(lua.LTrue) // A cycle has ended, so loops that wait for one end too.
	case "setpause", "setstepmul":
		return m.ReturnNumber(defaultPercent)
	case "collect", "stop", "restart":
	default:
		m.ArgError(1, "invalid option '"+numeric.UpToNUL(option)+"'")
	}
	return m.ReturnNumber(0)
}

func getMetatable(m *vm.Machine) int {
	meta := m.Metatable(m.CheckAny(1))
	if meta == nil {
		return m.Return(nil)
	}
	if disguise := meta.Field(eventMetatable); disguise != nil {
		return m.Return(disguise)
	}
	return m.Return(meta)
}

func setMetatable(m *vm.Machine) int {
	t := m.CheckTable(1)
	meta, ok := m.Arg(2).(*table.Table)
	if !ok && (m.Arg(2) != nil || m.Top() < 2) {
		m.ArgError(2, "nil or table expected")
	}
	if m.Metafield(t, eventMetatable) != nil {
		m.Errorf("cannot change a protected metatable")
	}
	m.CheckWritable(t)
	t.Meta = meta
	return m.Return(t)
}

func rawSet(m *vm.Machine) int {
	t := m.CheckTable(1)
	m.RawSet(t, m.CheckAny(2), m.CheckAny(3))
	return m.Return(t)
}

func iterateWith(iterator, start lua.LValue) vm.Builtin {
	return func(m *vm.Machine) int {
		t := m.CheckTable(1)
		m.Push(iterator)
		m.Push(t)
		m.Push(start)
		return 3
	}
}

// following returns the pair after key, or a nil key at the end.
func following(m *vm.Machine, t *table.Table, key lua.LValue) (nextKey, value lua.LValue) {
	position, ok := t.After(key)
	if !ok {
		m.Fail("invalid key to 'next'")
	}
	nextKey, value, end := t.Entry(position)
	m.Work(end - position)
	return nextKey, value
}

func next(m *vm.Machine) int {
	key, value := following(m, m.CheckTable(1), m.Arg(2))
	m.Push(key)
	if key == nil {
		return 1
	}
	m.Push(value)
	return 2
}

func nextItem(m *vm.Machine) int {
	i := m.CheckInt(2) + 1
	value := m.CheckTable(1).At(i)
	if value == nil {
		return 0
	}
	m.Push(table.Integer(i))
	m.Push(value)
	return 2
}

// pcall differs from Lua's as Redis's does: an error reply is caught as its text,
// and any other table is followed by its field err.
func pcall(m *vm.Machine) int {
	if m.Top() == 0 {
		m.Push(lua.LTrue) // Redis ends up calling its own status.
	}
	raised, ok := m.Protect(m.Top() - 1)
	if t, isTable := raised.(*table.Table); isTable {
		raised = m.Index(t, fieldErr.Key())
		if _, isText := vm.ToString(raised); !isText {
			m.Push(t)
		}
	}
	return outcome(m, raised, ok)
}

func outcome(m *vm.Machine, raised lua.LValue, ok bool) int {
	if !ok {
		m.Push(raised)
	}
	m.Prepend(lua.LBool(ok))
	return m.Top()
}

// xpcall calls the handler after unwinding, which only a debug library could notice.
func xpcall(m *vm.Machine) int {
	const handlerAttemptsMax = 200 // A handler that fails is given its own error.
	handler := m.CheckAny(2)
	m.SetTop(1)
	raised, ok := m.Protect(0)
	if ok {
		return outcome(m, nil, true)
	}
	if _, isFunction := handler.(*lua.LFunction); isFunction {
		for range handlerAttemptsMax {
			m.Push(handler)
			m.Push(raised)
			if raised, ok = m.Protect(1); ok {
				m.SetTop(1)
				m.Prepend(lua.LFalse)
				return 2
			}
		}
	}
	return outcome(m, lua.LString("error in error handling"), false)
}

func selectArguments(m *vm.Machine) int {
	count := m.Top() - 1
	if selector, ok := m.Arg(1).(lua.LString); ok && strings.HasPrefix(string(selector), "#") {
		return m.Return(table.Integer(count))
	}
	first := m.CheckInt(1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		m.ArgError(1, "index out of range")
	}
	return max(count+1-first, 0)
}

func unpack(m *vm.Machine) int {
	t := m.CheckTable(1)
	first := m.OptInt(2, 1)
	count := max(m.OptInt(3, t.Len())-first+1, 0)
	if count > 0 && !m.HasRoom(count) {
		m.Errorf("too many results to unpack")
	}
	m.Work(count * vm.InstructionWork)
	for i := range count {
		m.Push(t.At(first + i))
	}
	return count
}

func toString(m *vm.Machine) int {
	value := m.CheckAny(1)
	if _, ok := value.(lua.LString); ok {
		return m.Return(value)
	}
	if handler := m.Metafield(value, eventToString); handler != nil {
		return m.Return(m.Apply(handler, value))
	}
	return m.Return(lua.LString(vm.Describe(value)))
}

func toNumber(m *vm.Machine) int {
	var value float64
	var ok bool
	if m.Top() == 1 || m.OptInt(2, 10) == 10 {
		value, ok = m.ToNumber(m.CheckAny(1))
	} else {
		base, text := m.CheckInt(2), m.CheckString(1)
		if base < 2 || base > 36 {
			m.ArgError(2, "base out of range")
		}
		m.Work(len(text))
		value, ok = parseUnsigned(text, uint64(base))
	}
	if !ok {
		return m.Return(nil)
	}
	return m.ReturnNumber(value)
}

// parseUnsigned reads text as C's strtoul does: a minus sign wraps, and overflow saturates.
func parseUnsigned(text string, base uint64) (float64, bool) {
	text = strings.Trim(numeric.UpToNUL(text), numeric.Spaces)
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if base == 16 && len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text = text[2:]
	}
	value, overflowed := uint64(0), false
	for _, c := range []byte(text) {
		digit := uint64(strings.IndexByte("0123456789abcdefghijklmnopqrstuvwxyz", toLower(c)))
		if digit >= base {
			return 0, false
		}
		high, low := bits.Mul64(value, base)
		sum, carry := bits.Add64(low, digit, 0)
		value, overflowed = sum, overflowed || high|carry != 0
	}
	if overflowed {
		value = math.MaxUint64
	} else if negative {
		value = -value
	}
	return float64(value), text != ""
}
