package stdlib

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

func openString(m *vm.Machine) lua.LValue {
	matches := m.Function(gmatch)
	return m.Library(
		m.Builtin("byte", byteCodes),
		m.Builtin("char", characters),
		m.Builtin("dump", func(m *vm.Machine) int {
			m.CheckFunction(1)
			m.Errorf("unable to dump given function")
			return 0
		}),
		m.Builtin("find", find),
		m.Builtin("format", format),
		vm.Member{Name: "gfind", Value: matches},
		vm.Member{Name: "gmatch", Value: matches},
		m.Builtin("gsub", gsub),
		m.Builtin("len", func(m *vm.Machine) int { return m.Return(table.Integer(len(m.CheckString(1)))) }),
		m.Builtin("lower", edited(eachByte(toLower))),
		m.Builtin("match", match),
		m.Builtin("rep", repeat),
		m.Builtin("reverse", edited(slices.Reverse[[]byte])),
		m.Builtin("sub", substring),
		m.Builtin("upper", edited(eachByte(toUpper))),
	)
}

func toLower(c byte) byte {
	if c-'A' < 26 {
		return c + ('a' - 'A')
	}
	return c
}

func toUpper(c byte) byte {
	if c-'a' < 26 {
		return c - ('a' - 'A')
	}
	return c
}

func eachByte(convert func(byte) byte) func([]byte) {
	return func(text []byte) {
		for i, c := range text {
			text[i] = convert(c)
		}
	}
}

// edited returns a builtin that changes a copy of its argument.
func edited(edit func([]byte)) vm.Builtin {
	return func(m *vm.Machine) int {
		text := m.Buffer()
		text.Add(m.CheckString(1))
		edit(text.Bytes)
		return m.Return(text.Finish())
	}
}

// absolute turns a position that may count from the end into one that counts from 1, or 0.
func absolute(position int, text string) int {
	if position < 0 {
		position += len(text) + 1
	}
	return max(position, 0)
}

func between(text string, first, last int) string {
	if first, last = max(first, 1), min(last, len(text)); first > last {
		return ""
	}
	return text[first-1 : last]
}

func substring(m *vm.Machine) int {
	text := m.CheckString(1)
	return m.Return(lua.LString(between(text, absolute(m.CheckLong(2), text), absolute(m.OptLong(3, -1), text))))
}

func byteCodes(m *vm.Machine) int {
	text := m.CheckString(1)
	first := absolute(m.OptLong(2, 1), text)
	text = between(text, first, absolute(m.OptLong(3, first), text))
	m.NeedRoom(len(text), "string slice too long")
	m.Work(len(text) * vm.InstructionWork)
	for i := range len(text) {
		m.Push(table.Integer(int(text[i])))
	}
	return len(text)
}

func characters(m *vm.Machine) int {
	text := m.Buffer()
	for i := 1; i <= m.Top(); i++ {
		code := m.CheckInt(i)
		if code != int(byte(code)) {
			m.ArgError(i, "invalid value")
		}
		text.AddByte(byte(code))
	}
	return m.Return(text.Finish())
}

func repeat(m *vm.Machine) int {
	text, count := m.CheckString(1), max(m.CheckInt(2), 0)
	m.Allocate(min(len(text), 1<<31) * count) // The product cannot overflow.
	return m.Return(lua.LString(strings.Repeat(text, count)))
}
