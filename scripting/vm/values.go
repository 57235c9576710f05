package vm

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
)

// Null is cjson.null, the only userdata that scripts can hold.
type Null struct{}

func (Null) String() string       { return "userdata: (nil)" }
func (Null) Type() lua.LValueType { return lua.LTUserData }

// fromStack and toStack convert between the VM's nil and Go's.
func fromStack(value lua.LValue) lua.LValue {
	if _, isNil := value.(*lua.LNilType); isNil {
		return nil
	}
	return value
}

func toStack(value lua.LValue) lua.LValue {
	if value == nil {
		return lua.LNil
	}
	return value
}

// TypeName returns what the function type does.
func TypeName(value lua.LValue) string { return toStack(value).Type().String() }

// Truthy reports whether value is neither nil nor false.
func Truthy(value lua.LValue) bool {
	if b, ok := value.(lua.LBool); ok {
		return bool(b)
	}
	return value != nil
}

// ToNumber returns the value of a number or a numeric string.
func (m *Machine) ToNumber(value lua.LValue) (float64, bool) {
	switch value := value.(type) {
	case lua.LNumber:
		return float64(value), true
	case lua.LString:
		m.Work(len(value))
		return numeric.Parse(string(value))
	}
	return 0, false
}

// ToString returns the text of a string or a number.
func ToString(value lua.LValue) (string, bool) {
	switch value := value.(type) {
	case lua.LString:
		return string(value), true
	case lua.LNumber:
		return numeric.Format(float64(value)), true
	}
	return "", false
}

// Describe returns what tostring does for a value without __tostring.
func Describe(value lua.LValue) string {
	if text, ok := ToString(value); ok {
		return text
	}
	return toStack(value).String()
}

// Top returns how many arguments and pushed values the running builtin has.
func (m *Machine) Top() int { return m.thread.GetTop() }

// SetTop drops values, or adds nils, until there are n.
func (m *Machine) SetTop(n int) { m.thread.SetTop(n) }

// Arg returns the nth argument, from 1, or nil. A negative n counts from the last pushed value.
func (m *Machine) Arg(n int) lua.LValue { return fromStack(m.thread.Get(n)) }

// Push adds a result, or a part of a call.
func (m *Machine) Push(value lua.LValue) { m.thread.Push(toStack(value)) }

// Prepend puts value before the arguments.
func (m *Machine) Prepend(value lua.LValue) { m.thread.Insert(toStack(value), 1) }

// Return pushes a builtin's only result.
func (m *Machine) Return(value lua.LValue) int {
	m.thread.Push(toStack(value))
	return 1
}

// ReturnNumber is Return for a number.
func (m *Machine) ReturnNumber(value float64) int { return m.Return(Number(value)) }

// Number returns value as a Lua number, without allocating if it is a small count.
func Number(value float64) lua.LValue {
	if n := int32(value); n >= 0 && math.Float64bits(float64(n)) == math.Float64bits(value) {
		return table.Integer(int(n))
	}
	return lua.LNumber(value)
}

// HasRoom reports whether the running builtin may push n more results.
func (m *Machine) HasRoom(n int) bool { return n <= ResultsMax-m.Top() }

// NeedRoom raises an error, which gives the reason, unless HasRoom.
func (m *Machine) NeedRoom(n int, reason string) {
	if !m.HasRoom(n) {
		m.Errorf("stack overflow (%s)", reason)
	}
}

// CheckAny returns the nth argument, which must be given but may be nil.
func (m *Machine) CheckAny(n int) lua.LValue {
	value := m.Arg(n)
	if value == nil && n > m.Top() {
		m.ArgError(n, "value expected")
	}
	return value
}

// CheckNumber returns the nth argument, which must be a number or a numeric string.
func (m *Machine) CheckNumber(n int) float64 {
	value, ok := m.ToNumber(m.thread.Get(n))
	if !ok {
		m.ArgTypeError(n, "number")
	}
	return value
}

// CheckLong is CheckNumber, truncated to 64 bits.
func (m *Machine) CheckLong(n int) int { return int(numeric.Int64(m.CheckNumber(n))) }

// CheckInt is CheckLong, wrapped to 32 bits as C's int is.
func (m *Machine) CheckInt(n int) int { return int(int32(m.CheckLong(n))) }

// OptLong is CheckLong with a default for nil.
func (m *Machine) OptLong(n, fallback int) int {
	if m.Arg(n) == nil {
		return fallback
	}
	return m.CheckLong(n)
}

// OptInt is CheckInt with a default for nil.
func (m *Machine) OptInt(n, fallback int) int { return int(int32(m.OptLong(n, fallback))) }

// CheckString returns the nth argument, which must be a string or a number.
func (m *Machine) CheckString(n int) string {
	text, ok := ToString(m.thread.Get(n))
	if !ok {
		m.ArgTypeError(n, "string")
	}
	return text
}

// OptString is CheckString with a default for nil.
func (m *Machine) OptString(n int, fallback string) string {
	if m.Arg(n) == nil {
		return fallback
	}
	return m.CheckString(n)
}

// CheckTable returns the nth argument, which must be a table.
func (m *Machine) CheckTable(n int) *table.Table {
	t, ok := m.thread.Get(n).(*table.Table)
	if !ok {
		m.ArgTypeError(n, "table")
	}
	return t
}

// CheckFunction returns the nth argument, which must be a function.
func (m *Machine) CheckFunction(n int) *lua.LFunction {
	function, ok := m.thread.Get(n).(*lua.LFunction)
	if !ok {
		m.ArgTypeError(n, "function")
	}
	return function
}
