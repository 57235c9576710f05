package compile

import (
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/syntax"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

func (f *function) descend() {
	if f.depth++; f.depth > treeDepthMax {
		f.fail("function or expression too complex")
	}
}

// evaluate puts e's value in a register, which is the first free one or is
// written only when all of e has been read. It leaves the same registers free.
func (f *function) evaluate(e syntax.Expr, to int) {
	f.descend()
	free := f.free
	f.move(to, f.compute(e, to))
	f.free = free
	f.depth--
}

// compute returns the register with e's value: the wanted one if a single instruction writes it.
func (f *function) compute(e syntax.Expr, wanted int) int {
	if value := f.known(e); value != nil {
		f.load(wanted, value)
		return wanted
	}
	base := f.free
	switch e := e.(type) {
	case *held:
		return e.register
	case *syntax.Variable:
		return f.variable(e.Local, wanted)
	case *syntax.Global:
		f.index(f.globalField(e))
	case *syntax.Index:
		f.index(e)
	case *syntax.Call, *syntax.Vararg:
		f.pushMultiple(e, 1)
	case *syntax.First:
		f.pushMultiple(e.Of, 1)
	case *syntax.Concat:
		f.operateEagerly(f.m.Operators.Concat, 1, f.site(e.Parts...), e.Line, e.Parts)
	case *syntax.Table:
		f.constructor(e)
	case *syntax.Function:
		f.closure(e)
	case *syntax.Unary:
		return f.unary(e, wanted)
	case *syntax.Binary:
		return f.binary(e, wanted)
	}
	return base
}

func (f *function) variable(local *syntax.Local, wanted int) int {
	switch {
	case boxed(local):
		f.emit(lua.OP_GETTABLE, wanted, f.box(local), operandOne)
	case local.Owner == f.tree:
		return f.registers[local]
	default:
		f.emit(lua.OP_GETUPVAL, wanted, slices.Index(f.tree.Upvalues, local), 0)
	}
	return wanted
}

func (f *function) index(e *syntax.Index) {
	site := f.site(e.Object)
	if name, ok := e.Key.(*syntax.String); ok {
		f.operate(f.fieldOperator(getter, name.Value), 1, site, e.Line, e.Object)
	} else if t, i := f.globalTable(e.Object), itemNumber(e.Key); t != nil && i > 0 {
		f.operate(f.m.ItemGetter(t, i), 1, site, e.Line)
	} else {
		f.operate(f.m.Operators.Get, 1, site, e.Line, e.Object, e.Key)
	}
}

func (f *function) callsBuiltin(e *syntax.Call) bool {
	_, ok := f.known(e.Callee).(*lua.LFunction)
	return ok && e.Method == ""
}

func (f *function) call(e *syntax.Call, opcode, results int) {
	base, callee, arguments := f.free, f.describe(e.Callee), e.Arguments
	var operands []vm.Variable
	if f.callsBuiltin(e) {
		var builtin *lua.LFunction
		builtin, arguments, operands = f.fuseReads(e)
		f.load(f.reserve(1), builtin)
	} else if e.Method == "" {
		f.push(e.Callee)
	} else {
		f.operate(f.fieldOperator(methodGetter, e.Method), 2, f.site(e.Callee), e.MethodLine, e.Callee)
		callee = vm.Variable{Kind: vm.Method, Name: e.Method}
	}
	f.calls = f.calls || !f.callsBuiltin(e)
	f.finishCall(opcode, base, f.pushAll(arguments), results)
	f.blame(vm.Site{Callee: callee, Operands: operands}, e.Line)
}

// fuseReads leaves it to a builtin to read those of its arguments that are like
// t.x or t[1], provided that nothing after them could notice the delay.
func (f *function) fuseReads(e *syntax.Call) (builtin *lua.LFunction, arguments []syntax.Expr, tables []vm.Variable) {
	builtin, arguments = f.known(e.Callee).(*lua.LFunction), slices.Clone(e.Arguments)
	var reads []vm.Read
	for i := len(arguments) - 1; i >= 0 && builtin.IsG; i-- {
		if f.isSteady(arguments[i]) {
			continue
		}
		index, ok := arguments[i].(*syntax.Index)
		if !ok || index.Line != e.Line || !f.isSteady(index.Object) {
			break
		}
		read := vm.Read{Argument: i + 1, Item: itemNumber(index.Key)}
		if name, ok := index.Key.(*syntax.String); ok {
			read.Name = table.NewName(name.Value)
		} else if read.Item == 0 {
			break
		}
		reads, tables, arguments[i] = append(reads, read), append(tables, f.describe(index.Object)), index.Object
	}
	if reads != nil {
		slices.Reverse(reads)
		slices.Reverse(tables)
		builtin = f.m.Reading(builtin, reads)
	}
	return builtin, arguments, tables
}

// isSteady reports whether e can neither fail nor be changed by other code.
func (f *function) isSteady(e syntax.Expr) bool {
	if variable, ok := e.(*syntax.Variable); ok {
		return !boxed(variable.Local)
	}
	_, isNumber := e.(*syntax.Number)
	return isNumber || f.known(e) != nil
}

// itemNumber returns key if it is a literal index from 1 up, and otherwise 0.
func itemNumber(key syntax.Expr) int {
	if literal, ok := key.(*syntax.Number); ok && literal.Value >= 1 && literal.Value == float64(int32(literal.Value)) {
		return int(literal.Value)
	}
	return 0
}

func (f *function) closure(e *syntax.Function) {
	line, index := f.line, len(f.proto.FunctionPrototypes)
	if index > constantsMax {
		f.fail("constant table overflow")
	}
	f.proto.FunctionPrototypes = append(f.proto.FunctionPrototypes, f.function(e))
	f.line = line
	f.add(vm.Wide(lua.OP_CLOSURE, f.reserve(1), index))
	opened := false
	for _, local := range e.Upvalues {
		if local.Owner == f.tree {
			f.emit(lua.OP_MOVE, 0, f.registers[local], 0)
			opened = true
		} else {
			f.emit(lua.OP_GETUPVAL, 0, slices.Index(f.tree.Upvalues, local), 0)
		}
	}
	if opened {
		f.emit(lua.OP_CLOSE, 0, 0, 0)
	}
}

func (f *function) unary(e *syntax.Unary, wanted int) int {
	switch e.Operator {
	case "#":
		f.operate(f.m.Operators.Length, 1, f.site(e.Operand), e.Line, e.Operand)
		return f.free - 1
	case "not":
		f.emit(lua.OP_NOT, wanted, f.register(e.Operand), 0)
	default:
		f.emit(lua.OP_UNM, wanted, f.register(e.Operand), 0)
		f.blame(f.site(e.Operand), e.Line)
	}
	return wanted
}

func (f *function) binary(e *syntax.Binary, wanted int) int {
	base := f.free
	switch e.Operator {
	case "+":
		return f.arithmetic(e, lua.OP_ADD, wanted)
	case "-":
		return f.arithmetic(e, lua.OP_SUB, wanted)
	case "*":
		return f.arithmetic(e, lua.OP_MUL, wanted)
	case "/":
		return f.arithmetic(e, lua.OP_DIV, wanted)
	case "%":
		f.operate(f.m.Operators.Mod, 1, f.site(e.Left, e.Right), e.Line, e.Left, e.Right)
	case "^":
		f.operate(f.m.Operators.Pow, 1, f.site(e.Left, e.Right), e.Line, e.Left, e.Right)
	case "and", "or":
		f.evaluate(e.Left, base)
		decided := f.test(base, e.Operator == "or")
		f.push(e.Right)
		f.land(decided)
	default:
		holds := f.compare(e, true)
		f.emit(lua.OP_LOADBOOL, wanted, 0, 1)
		f.land(holds)
		f.emit(lua.OP_LOADBOOL, wanted, 1, 0)
		return wanted
	}
	return base
}

func (f *function) arithmetic(e *syntax.Binary, opcode, wanted int) int {
	left, right := f.operands(e)
	result := wanted
	signed := mayYieldNegativeZero(e)
	if signed {
		// The operands must outlive the instruction, and the result must be below the detour's registers.
		if spare := f.reserve(1); wanted == left || wanted == right {
			result = spare
		}
	}
	f.emit(opcode, result, left, right)
	f.blame(f.site(e.Left, e.Right), e.Line)
	if signed {
		f.emit(lua.OP_EQ, 1, result, operandZero)
		f.detour(func() {
			f.operate(f.m.Operators.SignedZero[opcode], 1, vm.Site{}, e.Line, f.at(left), f.at(right), f.at(result))
			f.move(result, f.free-1)
		})
	}
	return result
}

// at returns an expression for an instruction's operand.
func (f *function) at(place int) syntax.Expr {
	if place&inlineConstant != 0 {
		return &bound{value: f.proto.Constants[place&^inlineConstant]}
	}
	return &held{register: place}
}

// mayYieldNegativeZero reports whether the VM could lose the sign of e's result.
func mayYieldNegativeZero(e *syntax.Binary) bool {
	switch e.Operator {
	case "+": // Only -0 + -0 does.
		return !isCount(e.Left) && !isCount(e.Right)
	case "-": // Only -0 - 0 does.
		literal, ok := e.Right.(*syntax.Number)
		return !isCount(e.Left) && (!ok || literal.Value == 0)
	}
	positive := func(e syntax.Expr) bool {
		literal, ok := e.(*syntax.Number)
		return ok && literal.Value >= 1 && literal.Value <= math.MaxInt32
	}
	return e.Operator == "/" || !(isCount(e.Left) && positive(e.Right) || positive(e.Left) && isCount(e.Right))
}

// isCount reports whether e is certainly a number, and not -0.
func isCount(e syntax.Expr) bool {
	switch e := e.(type) {
	case *syntax.Number:
		return e.Value != 0
	case *syntax.Unary:
		return e.Operator == "#"
	case *syntax.Variable:
		return e.Local.Counter && !e.Local.Assigned
	}
	return false
}

// jumpIf returns jumps that are taken when e's truth is as given. Otherwise control falls through.
func (f *function) jumpIf(e syntax.Expr, truth bool) []int {
	f.descend()
	free := f.free
	defer func() { f.free, f.depth = free, f.depth-1 }()
	switch e := e.(type) {
	case *syntax.Bool:
		if e.Value != truth {
			return nil
		}
		return []int{f.jump()}
	case *syntax.Unary:
		if e.Operator == "not" {
			return f.jumpIf(e.Operand, !truth)
		}
	case *syntax.Binary:
		switch e.Operator {
		case "and", "or":
			decisive := e.Operator == "or"
			early := f.jumpIf(e.Left, decisive)
			late := f.jumpIf(e.Right, truth)
			if decisive == truth {
				return append(early, late...)
			}
			f.land(early...)
			return late
		case "==", "~=", "<", "<=", ">", ">=":
			return []int{f.compare(e, truth)}
		}
	}
	return []int{f.test(f.register(e), truth)}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (f *function) test(register int, truth bool) (jump int) {
	f.emit(lua.OP_TEST, register, 0, flag(truth))
	return f.jump()
}

func (f *function) compare(e *syntax.Binary, truth bool) (jump int) {
	left, right := f.operands(e)
	if e.Operator[0] == '>' {
		left, right = right, left
	}
	switch e.Operator {
	case "==", "~=":
		f.emit(lua.OP_EQ, flag(truth == (e.Operator == "==")), left, right)
	case "<", ">":
		f.emit(lua.OP_LT, flag(truth), left, right)
	default:
		f.emit(lua.OP_LE, flag(truth), left, right)
	}
	f.blame(vm.Site{}, e.Line)
	return f.jump()
}
