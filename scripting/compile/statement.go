package compile

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/syntax"
	"github.com/kermes-db/kermes/scripting/vm"
)

func (f *function) block(body []syntax.Stmt) {
	free := f.free
	f.statements(body)
	f.free = free
}

func (f *function) statements(body []syntax.Stmt) {
	for _, statement := range body {
		free := f.free
		switch s := statement.(type) {
		case *syntax.Declare:
			f.bind(s.Locals, f.pushExactly(s.Values, len(s.Locals)))
			continue
		case *syntax.DeclareFunction:
			f.declareFunction(s)
			continue
		case *syntax.Assign:
			f.assignment(s)
		case *syntax.Invoke:
			f.call(s.Call, lua.OP_CALL, 0)
		case *syntax.Do:
			f.statements(s.Body)
		case *syntax.If:
			f.ifStatement(s)
		case *syntax.Return:
			f.returnStatement(s)
		case *syntax.Break:
			f.breaks = append(f.breaks, f.jump())
		default:
			f.loop(statement)
		}
		f.free = free
	}
}

func boxed(local *syntax.Local) bool { return local.Captured && local.Assigned }

// bind makes the registers from first on, which hold their values, the homes of locals.
func (f *function) bind(locals []*syntax.Local, first int) {
	for i, local := range locals {
		f.registers[local] = first + i
		if boxed(local) {
			box := f.reserve(1)
			f.emit(lua.OP_NEWTABLE, box, 1, 0)
			f.emit(lua.OP_SETTABLE, box, operandOne, first+i)
			f.move(first+i, box)
			f.free--
		}
	}
}

func (f *function) declareFunction(s *syntax.DeclareFunction) {
	if boxed(s.Local) {
		f.bind([]*syntax.Local{s.Local}, f.push(&syntax.Nil{}))
		f.store(&syntax.Variable{Local: s.Local}, s.Function, f.line)
		return
	}
	f.registers[s.Local] = f.free // The VM stores a closure before it captures.
	f.push(s.Function)
}

// box returns a register that holds the box of a local.
func (f *function) box(local *syntax.Local) int {
	if local.Owner == f.tree {
		return f.registers[local]
	}
	register := f.reserve(1)
	f.emit(lua.OP_GETUPVAL, register, slices.Index(f.tree.Upvalues, local), 0)
	return register
}

func (f *function) store(target, value syntax.Expr, line int) {
	free := f.free
	switch target := target.(type) {
	case *syntax.Variable:
		if boxed(target.Local) {
			operand := f.ready(f.operand(value))
			f.emit(lua.OP_SETTABLE, f.box(target.Local), operandOne, operand)
		} else {
			f.evaluate(value, f.registers[target.Local])
		}
	case *syntax.Global:
		f.store(f.globalField(target), value, line)
	case *syntax.Index:
		site := f.site(target.Object)
		if name, ok := target.Key.(*syntax.String); ok {
			f.operate(f.fieldOperator(setter, name.Value), 0, site, line, target.Object, value)
		} else {
			f.operate(f.m.Operators.Set, 0, site, line, target.Object, target.Key, value)
		}
	}
	f.free = free
}

// assignment evaluates every table and key, then every value, and stores from right to left.
func (f *function) assignment(s *syntax.Assign) {
	if len(s.Targets) == 1 && len(s.Values) == 1 {
		f.store(s.Targets[0], s.Values[0], s.Line)
		return
	}
	targets := slices.Clone(s.Targets)
	for i, target := range targets {
		if index, ok := target.(*syntax.Index); ok {
			targets[i] = &syntax.Index{Object: f.pin(index.Object, targets[i:]), Key: f.pin(index.Key, targets[i:])}
		}
	}
	first := f.pushExactly(s.Values, len(targets))
	for i, target := range slices.Backward(targets) {
		f.store(target, &held{register: first + i}, s.Line)
	}
}

// pin evaluates e now, unless it is a literal or a local that is not among targets.
func (f *function) pin(e syntax.Expr, targets []syntax.Expr) syntax.Expr {
	if _, ok := e.(*syntax.String); ok {
		return e
	}
	if local := f.ownLocal(e); local != nil &&
		!slices.ContainsFunc(targets, func(target syntax.Expr) bool { return f.ownLocal(target) == local }) {
		return e
	}
	return &held{register: f.push(e), name: f.describe(e)}
}

func (f *function) ifStatement(s *syntax.If) {
	var exits []int
	for i, clause := range s.Clauses {
		var skips []int
		if clause.Condition != nil {
			skips = f.jumpIf(clause.Condition, false)
		}
		f.block(clause.Body)
		if i < len(s.Clauses)-1 {
			exits = append(exits, f.jump())
		}
		f.land(skips...)
	}
	f.land(exits...)
}

func (f *function) returnStatement(s *syntax.Return) {
	first := f.free
	if len(s.Values) == 1 {
		if call, ok := s.Values[0].(*syntax.Call); ok && !f.callsBuiltin(call) {
			f.call(call, lua.OP_TAILCALL, lua.MultRet)
			f.emit(lua.OP_RETURN, first, 0, 0)
			return
		}
		if !syntax.IsMultiple(s.Values[0]) {
			f.emit(lua.OP_RETURN, f.register(s.Values[0]), 2, 0)
			return
		}
	}
	f.emit(lua.OP_RETURN, first, countOperand(len(s.Values), f.pushAll(s.Values)), 0)
}

func (f *function) loop(statement syntax.Stmt) {
	outer := f.breaks
	f.breaks = nil
	switch s := statement.(type) {
	case *syntax.While:
		start, end := f.here(), f.meterTurn(s.Line)
		f.breaks = f.jumpIf(s.Condition, false)
		f.block(s.Body)
		f.aim(f.jump(), start)
		end()
	case *syntax.Repeat:
		start, end := f.here(), f.meterTurn(s.Line)
		f.statements(s.Body)
		for _, jump := range f.jumpIf(s.Condition, false) {
			f.aim(jump, start)
		}
		end()
	case *syntax.NumericFor:
		f.numericFor(s)
	case *syntax.GenericFor:
		f.genericFor(s)
	}
	f.land(f.breaks...)
	f.breaks = outer
}

func (f *function) numericFor(s *syntax.NumericFor) {
	state := f.free
	bounds := []syntax.Expr{s.Start, s.Limit, s.Step}
	if isCount(s.Start) && isCount(s.Limit) && isCount(s.Step) {
		f.pushExactly(bounds, len(bounds))
	} else {
		f.operateEagerly(f.m.Operators.ForBounds, len(bounds), vm.Site{}, s.Line, bounds)
	}
	f.emit(lua.OP_FORPREP, state, 0, 0)
	prepare := f.here() - 1
	f.bind([]*syntax.Local{s.Local}, f.reserve(1))
	end := f.meterTurn(s.Line)
	f.block(s.Body)
	end()
	f.land(prepare)
	f.emit(lua.OP_FORLOOP, state, 0, 0)
	f.aim(f.here()-1, prepare+1)
}

// genericFor uses a plain call. The VM's own instruction starts a nested
// interpreter, which would not survive a yield.
func (f *function) genericFor(s *syntax.GenericFor) {
	const stateRegisters = 3 // The iterator, its state and the control value.
	state := f.pushExactly(s.Values, stateRegisters)
	start, end := f.here(), f.meterTurn(s.Line)
	first := f.reserve(stateRegisters)
	for i := range stateRegisters {
		f.move(first+i, state+i)
	}
	f.finishCall(lua.OP_CALL, first, false, len(s.Locals))
	f.blame(vm.Site{Callee: vm.Variable{Kind: vm.Iterator, Name: "(for generator)"}}, s.Line)
	f.breaks = f.jumpIf(&syntax.Binary{Operator: "==", Left: &held{register: first}, Right: &syntax.Nil{}, Line: s.Line}, true)
	f.move(state+stateRegisters-1, first)
	f.bind(s.Locals, first)
	f.block(s.Body)
	f.aim(f.jump(), start)
	end()
}
