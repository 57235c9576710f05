// Package compile turns a syntax tree into instructions for gopher-lua's VM, in one pass.
//
// lua.Compile is not used. It miscompiles swaps, and-expressions, constructors and
// breaks, and takes time quadratic in a script's constants. Rewriting the tree
// around each known fault would leave the unknown ones, and could not bind a
// name to a Go value.
//
// The VM does what it does right: registers, calls, closures, jumps, comparisons
// and arithmetic on numbers. Everything else becomes a call of an operator from
// package vm. Three more things differ from an ordinary Lua compiler:
//
//   - Globals are read-only, so a global and a field of a library are constants.
//   - No upvalue stays open. A closure copies what it captures, and a captured
//     variable that is also assigned lives in a box: a one-element VM table.
//   - Loops and calls report their work to the meter, so the VM runs without a
//     context, which it would consult before every instruction.
//
// Registers are a stack: locals, then temporaries up to free. That matters,
// because after a call the VM clears every register above the results.
package compile

import (
	"fmt"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/syntax"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// Limits of the instruction format.
const (
	registersMax   = 254
	constantsMax   = 1<<18 - 1
	jumpMax        = constantsMax >> 1
	inlineConstant = 1 << 8 // Marks an operand as a constant, which must be below it.
)

const (
	// treeDepthMax bounds chains such as a+b+c..., which compile by recursion.
	treeDepthMax = 20_000
	// turnsPerTick is how many turns of a function's loops pass between reports
	// to the meter. The VM allocates for larger numbers.
	turnsPerTick = 127
	// trivialInstructionsMax is the size up to which a function that neither
	// loops nor calls goes unmetered. Its caller is metered.
	trivialInstructionsMax = 200
)

// Operands that every function has. Its constant 0 is its vm.Debug.
const (
	operandZero = inlineConstant | 1
	operandOne  = inlineConstant | 2
)

// A Chunk is source that has been parsed.
type Chunk struct {
	name string
	tree *syntax.Function
}

// Parse reads source. The name is in Lua's form, such as "@user_script".
// Like Bind, it must be called within the machine's Run.
func Parse(m *vm.Machine, name, source string) (*Chunk, error) {
	tree, err := syntax.Parse(m, source)
	if err != nil {
		return nil, named(name, err)
	}
	return &Chunk{name, tree}, nil
}

func named(name string, err error) error {
	return fmt.Errorf("%s:%w", vm.ChunkName(name, vm.SyntaxNameBytes), err)
}

// Bind compiles the chunk for a machine and a frozen table of globals.
func (c *Chunk) Bind(m *vm.Machine, globals *table.Table) (*lua.LFunction, error) {
	unit := &unit{m: m, globals: globals, name: c.name, line: 1, operators: map[operatorKey]*lua.LFunction{}}
	proto, err := unit.compile(c.tree)
	if err != nil {
		return nil, named(c.name, err)
	}
	return &lua.LFunction{Proto: proto}, nil
}

// Load is Parse and Bind.
func Load(m *vm.Machine, globals *table.Table, name, source string) (*lua.LFunction, error) {
	chunk, err := Parse(m, name, source)
	if err != nil {
		return nil, err
	}
	return chunk.Bind(m, globals)
}

// LoadTraced is Load for code that calls a builtin before each line, with the values of the named local variables.
func LoadTraced(m *vm.Machine, globals *table.Table, name, source string, tracer func(line int, names []string) vm.Builtin) (*lua.LFunction, error) {
	tree, err := syntax.ParseTraced(m, source, func(line int, names []string) syntax.Expr {
		return &bound{value: m.Function(tracer(line, names))}
	})
	if err != nil {
		return nil, named(name, err)
	}
	return (&Chunk{name, tree}).Bind(m, globals)
}

// Rebind gives the closures that old has made the globals of another binding of
// the same chunk. None of them may be running.
func Rebind(old, replacement *lua.LFunction) { rebind(old.Proto, replacement.Proto) }

func rebind(old, replacement *lua.FunctionProto) {
	for i, child := range old.FunctionPrototypes {
		rebind(child, replacement.FunctionPrototypes[i])
	}
	*old = *replacement
}

// A unit is a chunk that is being compiled.
type unit struct {
	m         *vm.Machine
	globals   *table.Table
	name      string
	line      int // For instructions that cannot fail on their own account.
	depth     int
	operators map[operatorKey]*lua.LFunction
}

func (u *unit) compile(tree *syntax.Function) (proto *lua.FunctionProto, err error) {
	defer syntax.Catch(&err)
	return u.function(tree), nil
}

func (u *unit) fail(message string) { panic(&syntax.Error{Line: u.line, Message: message}) }

// A function is a prototype that is being filled.
type function struct {
	*unit
	tree      *syntax.Function
	proto     *lua.FunctionProto
	debug     *vm.Debug
	constants map[lua.LValue]int
	zero      lua.LValue // Lua keeps one constant for 0 and -0: whichever it meets first.
	registers map[*syntax.Local]int
	free      int
	used      int
	turns     int      // The register that counts loop turns down.
	breaks    []int    // Jumps out of the innermost loop.
	detours   []func() // Rare paths, to be emitted after the body.
	calls     bool     // It calls something other than a builtin.
}

func (u *unit) function(tree *syntax.Function) *lua.FunctionProto {
	debug := &vm.Debug{Source: u.name, Sites: []vm.Site{{}}}
	f := &function{
		unit: u, tree: tree, debug: debug,
		constants: map[lua.LValue]int{},
		registers: map[*syntax.Local]int{},
		proto: &lua.FunctionProto{
			SourceName:    vm.ProtoName(u.name),
			NumParameters: uint8(len(tree.Parameters)),
			NumUpvalues:   uint8(len(tree.Upvalues)),
			Constants:     []lua.LValue{debug, lua.LNumber(0), lua.LNumber(1)},
		},
	}
	if tree.IsVararg {
		f.proto.IsVarArg = lua.VarArgIsVarArg
	}
	u.line = max(tree.Line, 1)
	f.prologue()
	f.block(tree.Body)
	f.emit(lua.OP_RETURN, 0, 1, 0)
	for _, detour := range f.detours {
		detour()
	}
	f.meterEntry()
	f.fuseMoves()
	f.proto.NumUsedRegisters = uint8(f.used + 1) // A tail call copies one register too few.
	return f.proto
}

func (f *function) prologue() {
	f.bind(f.tree.Parameters, f.reserve(len(f.tree.Parameters)))
	if f.tree.Arg != nil {
		var value syntax.Expr = &syntax.Nil{}
		if !f.tree.UsesVararg {
			value = &syntax.Call{Callee: &bound{value: f.m.Operators.PackArg}, Arguments: []syntax.Expr{&syntax.Vararg{}}, Line: f.line}
		}
		f.bind([]*syntax.Local{f.tree.Arg}, f.push(value))
	}
	if f.tree.HasLoop {
		f.turns = f.reserve(1)
		f.load(f.turns, lua.LNumber(turnsPerTick))
	}
}

// meterEntry puts a report to the meter before the function's code. Jumps are relative.
func (f *function) meterEntry() {
	size := f.here()
	if !f.calls && !f.tree.HasLoop && size <= trivialInstructionsMax {
		return
	}
	f.free, f.line = len(f.tree.Parameters), max(f.tree.Line, 1)
	f.operate(f.m.Ticker(size), 0, vm.Site{}, f.line)
	code, positions := f.proto.Code, f.proto.DbgSourcePositions
	f.proto.Code = slices.Concat(code[size:], code[:size])
	f.proto.DbgSourcePositions = slices.Concat(positions[size:], positions[:size])
}

// meterTurn counts a turn of a loop, and returns a function to call at the loop's end.
func (f *function) meterTurn(line int) (end func()) {
	start, size := f.here(), 0
	f.line = line
	f.emit(lua.OP_SUB, f.turns, f.turns, operandOne)
	f.emit(lua.OP_LT, 0, operandZero, f.turns)
	f.detour(func() {
		f.operate(f.m.Ticker(size*turnsPerTick), 0, vm.Site{}, line)
		f.load(f.turns, lua.LNumber(turnsPerTick))
	})
	return func() { size = f.here() - start }
}

// detour emits a jump to code that lies after the body and comes back. The
// test before it skips the jump, so the usual path costs nothing more.
func (f *function) detour(body func()) {
	jump, free, line := f.jump(), f.free, f.line
	f.detours = append(f.detours, func() {
		f.free, f.line = free, line
		f.land(jump)
		body()
		f.aim(f.jump(), jump+1)
	})
}

// fuseMoves lets the VM run each series of moves as one instruction. The later
// moves stay valid, so a jump may still land among them.
func (f *function) fuseMoves() {
	code := f.proto.Code
	opcode := func(pc int) int { return int(code[pc] >> 26) }
	for pc := 0; pc < len(code); pc++ {
		switch opcode(pc) {
		case lua.OP_CLOSURE: // What follows are its operands.
			pc += int(f.proto.FunctionPrototypes[code[pc]&constantsMax].NumUpvalues)
		case lua.OP_MOVE:
			more := 0
			for more < registersMax && opcode(pc+more+1) == lua.OP_MOVE {
				more++
			}
			if more > 0 {
				code[pc] |= vm.Instruction(lua.OP_MOVEN, 0, 0, more)
				pc += more
			}
		}
	}
}

func (f *function) here() int { return len(f.proto.Code) }

func (f *function) add(instruction uint32) {
	f.m.Allocate(32)
	f.proto.Code = append(f.proto.Code, instruction)
	f.proto.DbgSourcePositions = append(f.proto.DbgSourcePositions, vm.Position(f.line, 0))
}

func (f *function) emit(opcode, a, b, c int) { f.add(vm.Instruction(opcode, a, b, c)) }

// blame says how to word an error of the last instruction.
func (f *function) blame(site vm.Site, line int) {
	index := 0
	if site.Callee.Kind != "" || site.Operands != nil {
		index = len(f.debug.Sites)
		f.debug.Sites = append(f.debug.Sites, site)
	}
	f.line = line
	f.proto.DbgSourcePositions[f.here()-1] = vm.Position(line, index)
}

func (f *function) move(to, from int) {
	if to != from {
		f.emit(lua.OP_MOVE, to, from, 0)
	}
}

func (f *function) load(to int, value lua.LValue) {
	f.add(vm.Wide(lua.OP_LOADK, to, f.constant(value)))
}

// negativeZero stands for -0 in the map of constants, where it would equal 0.
type negativeZero struct{ lua.LNumber }

func (f *function) constant(value lua.LValue) int {
	key := value
	if n, ok := value.(lua.LNumber); ok && n == 0 && math.Signbit(float64(n)) {
		key = negativeZero{}
	}
	index, ok := f.constants[key]
	if !ok {
		if index = len(f.proto.Constants); index > constantsMax {
			f.fail("constant table overflow")
		}
		f.constants[key] = index
		f.proto.Constants = append(f.proto.Constants, value)
	}
	return index
}

// reserve returns the first of n new registers.
func (f *function) reserve(n int) int {
	f.free += n
	if f.free > registersMax {
		f.fail("function or expression too complex")
	}
	f.used = max(f.used, f.free)
	return f.free - n
}

// jump emits a jump that aim or land must complete.
func (f *function) jump() int {
	f.emit(lua.OP_JMP, 0, 0, 0)
	return f.here() - 1
}

func (f *function) aim(jump, target int) {
	distance := target - jump - 1
	if distance > jumpMax || distance < -jumpMax {
		f.fail("control structure too long")
	}
	f.proto.Code[jump] |= uint32(distance + jumpMax)
}

// land aims jumps at the next instruction.
func (f *function) land(jumps ...int) {
	for _, jump := range jumps {
		f.aim(jump, f.here())
	}
}
