package vm

// This file is section 2.8 of the Lua 5.1 manual: what each operation does with
// operands of any type, metamethods included.

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
)

// chainMax bounds a chain of tables that are each other's __index or __newindex.
const chainMax = 100

// ReadOnlyMessage is the error for changing a frozen table.
const ReadOnlyMessage = "Attempt to modify a readonly table"

var (
	eventIndex    = table.NewName("__index")
	eventNewIndex = table.NewName("__newindex")
	eventCall     = table.NewName("__call")
	eventConcat   = table.NewName("__concat")
	eventEqual    = table.NewName("__eq")
	eventLess     = table.NewName("__lt")
	eventAtMost   = table.NewName("__le")
)

// Metatable returns value's metatable, or nil.
func (m *Machine) Metatable(value lua.LValue) *table.Table {
	switch value := value.(type) {
	case *table.Table:
		return value.Meta
	case lua.LString:
		return m.Strings
	}
	return nil
}

// Metafield returns a field of value's metatable, or nil.
func (m *Machine) Metafield(value lua.LValue, name *table.Name) lua.LValue {
	if meta := m.Metatable(value); meta != nil {
		return meta.Field(name)
	}
	return nil
}

// Index returns object[key].
func (m *Machine) Index(object, key lua.LValue) lua.LValue {
	for step := range chainMax {
		t, isTable := object.(*table.Table)
		if isTable {
			if value := t.Get(key); value != nil {
				return value
			}
		}
		switch handler := m.Metafield(object, eventIndex).(type) {
		case nil:
			if !isTable {
				m.operandError("index", object, -step)
			}
			return nil
		case *lua.LFunction:
			return m.Apply(handler, object, key)
		default:
			object = handler
		}
	}
	m.Fail("loop in gettable")
	return nil
}

func (m *Machine) assign(object, key, value lua.LValue) {
	for step := range chainMax {
		handler := m.Metafield(object, eventNewIndex)
		if t, ok := object.(*table.Table); ok {
			if handler == nil || t.Frozen() || t.Get(key) != nil {
				m.RawSet(t, key, value)
				return
			}
			m.RawSet(t, key, nil) // Lua makes room before it asks, and the order of keys shows it.
		}
		switch handler := handler.(type) {
		case nil:
			m.operandError("index", object, -step)
		case *lua.LFunction:
			m.Apply(handler, object, key, value)
			return
		default:
			object = handler
		}
	}
	m.Fail("loop in settable")
}

// CheckWritable raises an error if t is frozen.
func (m *Machine) CheckWritable(t *table.Table) {
	if t.Frozen() {
		m.Fail(ReadOnlyMessage)
	}
}

// RawSet stores value in t without metamethods.
func (m *Machine) RawSet(t *table.Table, key, value lua.LValue) {
	m.CheckWritable(t)
	if key == nil {
		m.Fail("table index is nil")
	} else if !table.ValidKey(key) {
		m.Fail("table index is NaN")
	}
	t.Set(m, key, value)
}

// RawSetAt is RawSet for an integer key.
func (m *Machine) RawSetAt(t *table.Table, i int, value lua.LValue) {
	m.CheckWritable(t)
	t.SetAt(m, i, value)
}

func (m *Machine) binaryHandler(a, b lua.LValue, event *table.Name) lua.LValue {
	if handler := m.Metafield(a, event); handler != nil {
		return handler
	}
	return m.Metafield(b, event)
}

func (m *Machine) arithmetic(a, b lua.LValue, event *table.Name, compute func(a, b float64) float64) lua.LValue {
	x, aIsNumber := m.ToNumber(a)
	if y, ok := m.ToNumber(b); ok && aIsNumber {
		return Number(compute(x, y))
	}
	if handler := m.binaryHandler(a, b, event); handler != nil {
		return m.Apply(handler, a, b)
	}
	if aIsNumber {
		m.operandError("perform arithmetic on", b, 1)
	}
	m.operandError("perform arithmetic on", a, 0)
	return nil
}

func isText(value lua.LValue) bool {
	switch value.(type) {
	case lua.LString, lua.LNumber:
		return true
	}
	return false
}

// concatenate joins the running operator's arguments, from the right.
func (m *Machine) concatenate(thread *lua.LState) int {
	for last := thread.GetTop(); last > 1; {
		first := last + 1
		for first > 1 && isText(thread.Get(first-1)) {
			first--
		}
		var result lua.LValue
		if first < last {
			result = m.join(thread, first, last)
		} else {
			first = last - 1
			a, b := m.Arg(first), m.Arg(last)
			handler := m.binaryHandler(a, b, eventConcat)
			if handler == nil && isText(a) {
				m.operandError("concatenate", b, last-1)
			} else if handler == nil {
				m.operandError("concatenate", a, first-1)
			}
			result = toStack(m.Apply(handler, a, b))
		}
		if first == 1 {
			thread.Push(result)
			break
		}
		thread.Replace(first, result)
		last = first
	}
	return 1
}

func (m *Machine) join(thread *lua.LState, first, last int) lua.LValue {
	size := 0
	for i := first; i <= last; i++ {
		if text, ok := thread.Get(i).(lua.LString); ok {
			size += len(text)
		} else {
			size += number.FloatLenMax
		}
	}
	m.Allocate(size)
	var small [256]byte
	if size > len(small) {
		return joinLarge(thread, first, last, size)
	}
	joined := small[:0]
	for i := first; i <= last; i++ {
		switch part := thread.Get(i).(type) {
		case lua.LString:
			joined = append(joined, part...)
		case lua.LNumber:
			joined = numeric.Append(joined, float64(part), numeric.Digits)
		}
	}
	return lua.LString(joined)
}

// joinLarge allocates the result alone, with no copy beside it.
func joinLarge(thread *lua.LState, first, last, size int) lua.LValue {
	var joined strings.Builder
	joined.Grow(size)
	for i := first; i <= last; i++ {
		text, _ := ToString(thread.Get(i))
		joined.WriteString(text)
	}
	return lua.LString(joined.String())
}

// sharedHandler returns the metamethod that both operands have for a comparison, or nil.
func (m *Machine) sharedHandler(a, b lua.LValue, event *table.Name) lua.LValue {
	if handler := m.Metafield(a, event); handler == m.Metafield(b, event) {
		return handler
	}
	return nil
}

// Less returns a < b.
func (m *Machine) Less(a, b lua.LValue) bool {
	switch a := a.(type) {
	case lua.LNumber:
		if b, ok := b.(lua.LNumber); ok {
			return a < b
		}
	case lua.LString:
		if b, ok := b.(lua.LString); ok {
			m.Work(min(len(a), len(b)))
			return a < b
		}
	}
	handler := m.sharedHandler(a, b, eventLess)
	if handler == nil {
		m.orderError(a, b)
	}
	return Truthy(m.Apply(handler, a, b))
}

// atMost returns a <= b for two values of one type, other than numbers and strings.
func (m *Machine) atMost(a, b lua.LValue) bool {
	if handler := m.sharedHandler(a, b, eventAtMost); handler != nil {
		return Truthy(m.Apply(handler, a, b))
	}
	return !m.Less(b, a)
}

func (m *Machine) orderError(a, b lua.LValue) {
	if TypeName(a) == TypeName(b) {
		m.Fail(fmt.Sprintf("attempt to compare two %s values", TypeName(a)))
	}
	m.Fail(fmt.Sprintf("attempt to compare %s with %s", TypeName(a), TypeName(b)))
}

// callValue calls the first argument, which is not a function, through its __call.
func (m *Machine) callValue(thread *lua.LState) int {
	handler, ok := m.Metafield(m.Arg(1), eventCall).(*lua.LFunction)
	if !ok {
		m.typeError("call", m.Arg(1), m.frame(0).site.Callee)
	}
	if m.depth.callables++; m.depth.callables > callablesMax {
		m.Fail("stack overflow")
	}
	thread.Insert(handler, 1)
	thread.Call(thread.GetTop()-1, lua.MultRet)
	m.depth.callables--
	return thread.GetTop()
}
