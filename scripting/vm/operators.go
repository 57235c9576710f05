package vm

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
)

// Operators are what compiled code calls where the VM's own instruction would
// be wrong, or would need the VM's own tables.
type Operators struct {
	Get       *lua.LFunction // (object, key) returns the value.
	Set       *lua.LFunction // (object, key, value)
	Length    *lua.LFunction // (value)
	Concat    *lua.LFunction // (parts...)
	Mod, Pow  *lua.LFunction // (a, b)
	ForBounds *lua.LFunction // (start, limit, step) returns them as numbers.
	PackArg   *lua.LFunction // (...) returns the table that a vararg function calls arg.

	// SignedZero repeats an instruction, given by opcode, whose result was zero:
	// the VM stores every zero as positive. It takes (a, b, result).
	SignedZero map[int]*lua.LFunction
}

func (m *Machine) installOperators() {
	m.Operators = Operators{
		Get:        m.operator(m.get),
		Set:        m.operator(m.set),
		Length:     m.operator(m.length),
		Concat:     m.operator(m.concatenate),
		Mod:        m.arithmeticOperator("__mod", numeric.Mod),
		Pow:        m.arithmeticOperator("__pow", numeric.Pow),
		ForBounds:  m.operator(m.forBounds),
		PackArg:    m.operator(m.packArg),
		SignedZero: map[int]*lua.LFunction{},
	}

	// The VM computes with numbers itself, and asks this metatable about everything else.
	fallbacks := m.thread.NewTable()
	for _, native := range []struct {
		opcode  int
		event   string
		compute func(a, b float64) float64
	}{
		{lua.OP_ADD, "__add", func(a, b float64) float64 { return a + b }},
		{lua.OP_SUB, "__sub", func(a, b float64) float64 { return a - b }},
		{lua.OP_MUL, "__mul", func(a, b float64) float64 { return a * b }},
		{lua.OP_DIV, "__div", func(a, b float64) float64 { return a / b }},
	} {
		fallbacks.RawSetString(native.event, m.arithmeticOperator(native.event, native.compute))
		m.Operators.SignedZero[native.opcode] = m.signedZero(native.compute)
	}
	negate := table.NewName("__unm")
	fallbacks.RawSetString("__unm", m.operator(func(*lua.LState) int {
		return m.Return(m.arithmetic(m.Arg(1), m.Arg(1), negate, func(a, _ float64) float64 { return -a }))
	}))
	fallbacks.RawSetString("__eq", m.comparison(func(a, b lua.LValue) bool {
		handler := m.sharedHandler(a, b, eventEqual)
		return handler != nil && Truthy(m.Apply(handler, a, b))
	}))
	fallbacks.RawSetString("__lt", m.comparison(m.Less))
	fallbacks.RawSetString("__le", m.comparison(m.atMost))
	fallbacks.RawSetString("__call", m.operator(m.callValue))
	for _, example := range []lua.LValue{
		lua.LNil, lua.LTrue, lua.LNumber(0), lua.LString(""), m.guard, Null{}, &Coroutine{}, &table.Table{},
	} {
		m.thread.SetMetatable(example, fallbacks)
	}
}

func (m *Machine) arithmeticOperator(event string, compute func(a, b float64) float64) *lua.LFunction {
	name := table.NewName(event)
	return m.operator(func(thread *lua.LState) int {
		if a, ok := thread.Get(1).(lua.LNumber); ok {
			if b, ok := thread.Get(2).(lua.LNumber); ok {
				return m.ReturnNumber(compute(float64(a), float64(b)))
			}
		}
		return m.Return(m.arithmetic(m.Arg(1), m.Arg(2), name, compute))
	})
}

func (m *Machine) signedZero(compute func(a, b float64) float64) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int {
		if a, ok := thread.Get(1).(lua.LNumber); ok {
			if b, ok := thread.Get(2).(lua.LNumber); ok {
				thread.Push(lua.LNumber(compute(float64(a), float64(b))))
			}
		}
		return 1
	})
}

func (m *Machine) comparison(compare func(a, b lua.LValue) bool) *lua.LFunction {
	return m.operator(func(*lua.LState) int { return m.Return(lua.LBool(compare(m.Arg(1), m.Arg(2)))) })
}

func (m *Machine) get(*lua.LState) int {
	key := m.Arg(2)
	if text, ok := key.(lua.LString); ok {
		m.Work(len(text))
	}
	return m.Return(m.Index(m.Arg(1), key))
}

func (m *Machine) set(*lua.LState) int {
	key := m.Arg(2)
	if text, ok := key.(lua.LString); ok {
		m.Work(len(text))
	}
	m.assign(m.Arg(1), key, m.Arg(3))
	return 0
}

func (m *Machine) length(thread *lua.LState) int {
	switch value := thread.Get(1).(type) {
	case *table.Table:
		thread.Push(table.Integer(value.Len()))
	case lua.LString:
		thread.Push(table.Integer(len(value)))
	default:
		m.operandError("get length of", value, 0)
	}
	return 1
}

func (m *Machine) forBounds(thread *lua.LState) int {
	for i, role := range [...]string{"initial value", "limit", "step"} {
		if _, ok := thread.Get(i + 1).(lua.LNumber); ok {
			continue
		}
		value, ok := m.ToNumber(thread.Get(i + 1))
		if !ok {
			m.Fail("'for' " + role + " must be a number")
		}
		thread.Replace(i+1, lua.LNumber(value))
	}
	return 3
}

func (m *Machine) packArg(thread *lua.LState) int {
	count := thread.GetTop()
	t := table.New(m, count, 1)
	m.storeItems(t, 0, 1)
	t.Set(m, lua.LString("n"), table.Integer(count))
	return m.Return(t)
}

// storeItems copies the arguments from the first on into t, after its first offset items.
func (m *Machine) storeItems(t *table.Table, offset, first int) {
	count := m.Top() - first + 1
	t.Reserve(m, offset+count)
	items := t.Items()[offset:]
	for i := range count {
		items[i] = m.Arg(first + i)
	}
}

func (m *Machine) field(object lua.LValue, name *table.Name) lua.LValue {
	if t, ok := object.(*table.Table); ok {
		if value := t.Field(name); value != nil || t.Meta == nil {
			return value
		}
	}
	return m.Index(fromStack(object), name.Key())
}

// Getter returns an operator that takes an object and returns its field.
func (m *Machine) Getter(name *table.Name) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int { return m.Return(m.field(thread.Get(1), name)) })
}

// MethodGetter returns an operator that takes an object and returns its field and the object.
func (m *Machine) MethodGetter(name *table.Name) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int {
		object := thread.Get(1)
		m.Push(m.field(object, name))
		thread.Push(object)
		return 2
	})
}

// Setter returns an operator that takes an object and a value for its field.
func (m *Machine) Setter(name *table.Name) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int {
		if t, ok := thread.Get(1).(*table.Table); ok && t.Meta == nil && !t.Frozen() {
			t.SetField(m, name, m.Arg(2))
		} else {
			m.assign(m.Arg(1), name.Key(), m.Arg(2))
		}
		return 0
	})
}

// ItemGetter returns an operator without arguments that returns t[i], such as KEYS[1].
func (m *Machine) ItemGetter(t *table.Table, i int) *lua.LFunction {
	return m.operator(func(*lua.LState) int {
		if value := t.At(i); value != nil {
			return m.Return(value)
		}
		return m.Return(m.Index(t, table.Integer(i)))
	})
}

// A Read stands for an argument that is a field or an item of a table.
type Read struct {
	Argument int
	Name     *table.Name // Nil for an item.
	Item     int
}

// Reading returns a builtin that is given tables in place of some arguments, and
// reads those first. It saves a call for each one in redis.call('GET', KEYS[1]).
func (m *Machine) Reading(builtin *lua.LFunction, reads []Read) *lua.LFunction {
	fused := &lua.LFunction{IsG: true}
	fused.GFunction = func(thread *lua.LState) int {
		for i, read := range reads {
			var value lua.LValue
			if t, ok := thread.Get(read.Argument).(*table.Table); ok && read.Name != nil {
				value = t.Field(read.Name)
			} else if ok {
				value = t.At(read.Item)
			}
			if value == nil {
				value = toStack(m.readSlowly(fused, read, i))
			}
			thread.Replace(read.Argument, value)
		}
		fused.Env = nil
		return builtin.GFunction(thread)
	}
	return fused
}

// readSlowly hides the builtin meanwhile, so that an error is the script's, about its nth operand.
func (m *Machine) readSlowly(fused *lua.LFunction, read Read, n int) lua.LValue {
	fused.Env = m.hidden
	key := table.Integer(read.Item)
	if read.Name != nil {
		key = read.Name.Key()
	}
	object := m.Arg(read.Argument)
	if m.Metatable(object) == nil && TypeName(object) != "table" {
		m.operandError("index", object, n)
	}
	return m.Index(object, key)
}

// ListMaker returns an operator that makes a table of the given sizes, with its arguments as items.
func (m *Machine) ListMaker(items, fields int) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int {
		t := table.New(m, max(items, thread.GetTop()), fields)
		m.storeItems(t, 0, 1)
		return m.Return(t)
	})
}

// ItemSetter returns an operator that takes a table and the items that follow its first offset.
func (m *Machine) ItemSetter(offset int) *lua.LFunction {
	return m.operator(func(thread *lua.LState) int {
		m.storeItems(thread.Get(1).(*table.Table), offset, 2)
		return 0
	})
}

// RecordMaker returns an operator that makes a table with room for that many
// fields, and stores its arguments under names.
func (m *Machine) RecordMaker(names []*table.Name, fields int) *lua.LFunction {
	return m.operator(func(*lua.LState) int {
		t := table.New(m, 0, fields)
		for i, name := range names {
			t.SetField(m, name, m.Arg(i+1))
		}
		return m.Return(t)
	})
}

// Ticker returns an operator that accounts for a number of instructions.
func (m *Machine) Ticker(instructions int) *lua.LFunction {
	return m.operator(func(*lua.LState) int {
		m.Work(instructions * InstructionWork)
		return 0
	})
}
