package compile

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/syntax"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// Expressions that only the compiler makes.
type (
	// A bound is a value that is known now.
	bound struct {
		syntax.Expression
		value lua.LValue
	}
	// A held is a value that is already in a register.
	held struct {
		syntax.Expression
		register int
		name     vm.Variable
	}
)

func (f *function) globalField(global *syntax.Global) *syntax.Index {
	return &syntax.Index{Object: &bound{value: f.globals}, Key: &syntax.String{Value: global.Name}, Line: global.Line}
}

// known returns the value of a literal, a global or a field of a library, and otherwise nil.
func (f *function) known(e syntax.Expr) lua.LValue {
	switch e := e.(type) {
	case *syntax.Nil:
		return lua.LNil
	case *syntax.Bool:
		return lua.LBool(e.Value)
	case *syntax.String:
		return lua.LString(e.Value)
	case *syntax.Number:
		if e.Value != 0 {
			return lua.LNumber(e.Value)
		}
		if f.zero == nil {
			f.zero = lua.LNumber(e.Value)
		}
		return f.zero
	case *bound:
		return e.value
	case *syntax.Global:
		return f.globals.Get(lua.LString(e.Name))
	case *syntax.Index:
		if key, ok := e.Key.(*syntax.String); ok {
			if library := f.globalTable(e.Object); library != nil && library.Frozen() {
				return library.Get(lua.LString(key.Value))
			}
		}
	}
	return nil
}

// globalTable returns the table that e names if it is a global, and otherwise nil.
func (f *function) globalTable(e syntax.Expr) *table.Table {
	if global, ok := e.(*syntax.Global); ok {
		t, _ := f.known(global).(*table.Table)
		return t
	}
	return nil
}

// ownLocal returns the local of this function that e names, or nil.
func (f *function) ownLocal(e syntax.Expr) *syntax.Local {
	if variable, ok := e.(*syntax.Variable); ok && variable.Local.Owner == f.tree {
		return variable.Local
	}
	return nil
}

// describe returns how an error refers to e.
func (f *function) describe(e syntax.Expr) vm.Variable {
	switch e := e.(type) {
	case *syntax.Variable:
		if e.Local.Owner == f.tree {
			return vm.Variable{Kind: "local", Name: e.Local.Name}
		}
		return vm.Variable{Kind: "upvalue", Name: e.Local.Name}
	case *syntax.Global:
		return vm.Variable{Kind: "global", Name: e.Name}
	case *syntax.Index:
		if key, ok := e.Key.(*syntax.String); ok {
			return vm.Variable{Kind: "field", Name: key.Value}
		}
		return vm.Variable{Kind: "field", Name: "?"}
	case *held:
		return e.name
	case *syntax.Binary:
		if decisive := e.Operator == "or"; isLogical(e) && f.presumedTruth(e.Left, decisive) != decisive {
			return f.describe(e.Right)
		}
	}
	return vm.Variable{}
}

func isLogical(e *syntax.Binary) bool { return e.Operator == "and" || e.Operator == "or" }

// presumedTruth is the truth of a condition if each test that is compiled to jump
// on the given truth does jump. Lua names a value by following the code that way,
// so "a and b or c" is called c, while "a or b" has no name.
func (f *function) presumedTruth(e syntax.Expr, jumpsOn bool) bool {
	f.descend()
	defer func() { f.depth-- }()
	switch e := e.(type) {
	case *syntax.Nil:
		return false
	case *syntax.Bool:
		return e.Value
	case *syntax.Number, *syntax.String:
		return true
	case *syntax.Unary:
		if e.Operator == "not" {
			return !f.presumedTruth(e.Operand, !jumpsOn)
		}
	case *syntax.Binary:
		if decisive := e.Operator == "or"; isLogical(e) {
			if f.presumedTruth(e.Left, decisive) == decisive {
				return decisive
			}
			return f.presumedTruth(e.Right, jumpsOn)
		}
	}
	return jumpsOn
}

func (f *function) site(operands ...syntax.Expr) vm.Site {
	names := make([]vm.Variable, len(operands))
	for i, operand := range operands {
		names[i] = f.describe(operand)
	}
	return vm.Site{Operands: names}
}

// push evaluates e into a new register.
func (f *function) push(e syntax.Expr) int {
	f.evaluate(e, f.free)
	return f.reserve(1)
}

// register returns a register that holds e, without a copy if one already does.
func (f *function) register(e syntax.Expr) int {
	if e, ok := e.(*held); ok {
		return e.register
	}
	if local := f.ownLocal(e); local != nil && !boxed(local) {
		return f.registers[local]
	}
	return f.push(e)
}

// An operand is a register or a constant. As in Lua, a local is read when the
// instruction runs, after the other operands, so its box is opened late.
type operand struct {
	place int
	late  syntax.Expr
}

func (f *function) operand(e syntax.Expr) operand {
	if value := f.known(e); value != nil {
		if index := f.constant(value); index < inlineConstant {
			return operand{place: inlineConstant | index}
		}
	}
	if local := f.ownLocal(e); local != nil && boxed(local) {
		return operand{f.reserve(1), e}
	}
	return operand{place: f.register(e)}
}

func (f *function) ready(o operand) int {
	if o.late != nil {
		f.evaluate(o.late, o.place)
	}
	return o.place
}

// isZero reports whether e is a literal zero. On the left of arithmetic, Lua meets it after the right side.
func isZero(e syntax.Expr) bool {
	literal, ok := e.(*syntax.Number)
	return ok && literal.Value == 0
}

// operands evaluates both sides of an instruction.
func (f *function) operands(e *syntax.Binary) (left, right int) {
	var first operand
	if isZero(e.Left) && strings.Contains("+-*/", e.Operator) {
		first = operand{f.reserve(1), e.Left}
	} else {
		first = f.operand(e.Left)
	}
	right = f.ready(f.operand(e.Right))
	return f.ready(first), right
}

// pushAll evaluates a list into new registers. It reports whether the last
// element left an open number of values, which the next instruction must take.
func (f *function) pushAll(list []syntax.Expr) (open bool) {
	for i, e := range list {
		if i == len(list)-1 && syntax.IsMultiple(e) {
			f.pushMultiple(e, lua.MultRet)
			return true
		}
		f.push(e)
	}
	return false
}

// pushExactly evaluates a list into n new registers, and returns the first.
func (f *function) pushExactly(list []syntax.Expr, n int) int {
	first := f.free
	for i, e := range list {
		if i == len(list)-1 && syntax.IsMultiple(e) {
			f.pushMultiple(e, max(n-i, 0))
		} else {
			f.push(e)
		}
	}
	if missing := first + n - f.free; missing > 0 {
		f.emit(lua.OP_LOADNIL, f.reserve(missing), first+n-1, 0)
	}
	f.free = first + n
	return first
}

func (f *function) pushMultiple(e syntax.Expr, n int) {
	if call, ok := e.(*syntax.Call); ok {
		f.call(call, lua.OP_CALL, n)
	} else {
		f.emit(lua.OP_VARARG, f.reserve(max(n, 0)), n+1, 0)
	}
}

// countOperand encodes a number of values for a call or a return.
func countOperand(n int, open bool) int {
	if open {
		return 0
	}
	return n + 1
}

// finishCall calls the function in base with the registers above it, and leaves results in their place.
func (f *function) finishCall(opcode, base int, open bool, results int) {
	f.emit(opcode, base, countOperand(f.free-base-1, open), results+1)
	f.free = base
	f.reserve(max(results, 0))
}

// beginOperator puts an operator and its first argument in new registers. A
// chain such as a.b.c is evaluated in place, or each link would take a register.
func (f *function) beginOperator(operator *lua.LFunction, first syntax.Expr) {
	base := f.free
	switch first.(type) {
	case *syntax.Index, *syntax.Call, *syntax.Binary:
		f.push(first)
		f.move(f.reserve(1), base)
		f.load(base, operator)
	default:
		f.load(f.reserve(1), operator)
		f.push(first)
	}
}

// operate calls an operator in place of an instruction: locals among its arguments are read last.
func (f *function) operate(operator *lua.LFunction, results int, site vm.Site, line int, arguments ...syntax.Expr) {
	base := f.free
	late := func(i int) bool { return f.ownLocal(arguments[i]) != nil || i == 0 && isZero(arguments[i]) }
	if len(arguments) == 0 || late(0) {
		f.load(f.reserve(1), operator)
	}
	for i, argument := range arguments {
		switch {
		case late(i):
			f.reserve(1)
		case i == 0:
			f.beginOperator(operator, argument)
		default:
			f.push(argument)
		}
	}
	for i, argument := range arguments {
		if late(i) {
			f.evaluate(argument, base+1+i)
		}
	}
	f.finishCall(lua.OP_CALL, base, false, results)
	f.blame(site, line)
}

// operateEagerly is operate with the arguments evaluated strictly in order.
func (f *function) operateEagerly(operator *lua.LFunction, results int, site vm.Site, line int, arguments []syntax.Expr) {
	base := f.reserve(1)
	f.load(base, operator)
	for _, argument := range arguments {
		f.push(argument)
	}
	f.finishCall(lua.OP_CALL, base, false, results)
	f.blame(site, line)
}

// An operatorKey identifies an operator for one field name, of which a chunk needs one copy.
type operatorKey struct {
	role operatorRole
	name string
}

type operatorRole int

const (
	getter operatorRole = iota
	methodGetter
	setter
)

func (f *function) fieldOperator(role operatorRole, name string) *lua.LFunction {
	key := operatorKey{role, name}
	if f.operators[key] == nil {
		makers := [...]func(*table.Name) *lua.LFunction{getter: f.m.Getter, methodGetter: f.m.MethodGetter, setter: f.m.Setter}
		f.operators[key] = makers[role](table.NewName(name))
	}
	return f.operators[key]
}
