// Package vm runs compiled scripts on gopher-lua's virtual machine and supplies
// what that lacks: Lua 5.1's rules for every operation that is not on plain
// numbers, Redis's error texts, and limits on time, depth and memory.
//
// Terms. A builtin is a Go function that scripts can name. An operator is a Go
// function that compiled code, or the VM's fallback to a metamethod, calls on a
// script's behalf; its frame is hidden, so errors are charged to the script.
// An error is a panic that Protect catches. An abort is an error that only Run
// catches: a kill, a memory limit, or a bug.
//
// gopher-lua closes or loses open upvalues when it unwinds. Package compile
// never leaves one open, so errors need no repair here.
package vm

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/table"
)

// Limits on depth, which are Redis's unless they say otherwise.
const (
	// framesMax bounds calls between Lua functions.
	framesMax = 20_000
	// nestingMax bounds calls from Go into Lua: pcall, metamethods, sort, gsub, coroutines.
	nestingMax = 200
	// callablesMax bounds calls through __call, which here use the Go stack as well.
	callablesMax = 10_000
	// slotsMax bounds the registers of all frames together: 16 MB.
	slotsMax = 1 << 20
	// ResultsMax bounds the arguments and results of one builtin together.
	ResultsMax = 8000
)

// A Builtin reads its arguments from m, pushes its results and returns their number.
type Builtin func(m *Machine) int

// A Machine is one Lua interpreter. It belongs to one goroutine.
type Machine struct {
	// Strings is the metatable of every string.
	Strings *table.Table
	// Operators are the functions that compiled code calls.
	Operators Operators
	// Shapes is for the records that decoders make.
	Shapes table.Shapes

	meter
	thread    *lua.LState // The main thread, or the running coroutine's.
	coroutine *Coroutine
	depth     depth
	hidden    *lua.LTable // The Env that marks a function as hidden. Nothing else uses Env.
	guard     *lua.LFunction
	outermost *lua.LFunction
	body      func()
	failure   Failure
	aborted   bool
	scratch   []byte
	onFinish  []func()
}

type depth struct{ nesting, callables int }

// New returns a machine without globals: those belong to compiled code.
func New() *Machine {
	m := &Machine{
		hidden: &lua.LTable{},
		thread: lua.NewState(lua.Options{
			SkipOpenLibs:     true,
			CallStackSize:    framesMax,
			RegistrySize:     1024,
			RegistryGrowStep: slotsMax / 32,
			RegistryMaxSize:  slotsMax,
		}),
	}
	m.thread.Options = coroutineOptions() // Only NewThread reads them from now on.
	m.initMeter()
	m.guard = m.operator(m.callGuarded)
	m.outermost = m.operator(m.runBody)
	m.installOperators()
	return m
}

// Function makes a builtin a Lua value.
func (m *Machine) Function(builtin Builtin) *lua.LFunction {
	return &lua.LFunction{IsG: true, GFunction: func(*lua.LState) int { return builtin(m) }}
}

func (m *Machine) operator(function lua.LGFunction) *lua.LFunction {
	return &lua.LFunction{IsG: true, GFunction: function, Env: m.hidden}
}

// Hide keeps a function, and the closures that it makes, out of error positions.
func (m *Machine) Hide(function *lua.LFunction) { function.Env = m.hidden }

// IsScript reports whether function was written in Lua by a user.
func (m *Machine) IsScript(function *lua.LFunction) bool {
	return !function.IsG && function.Env != m.hidden
}

// A Member is a named value of a library.
type Member struct {
	Name  string
	Value lua.LValue
}

// Builtin returns a function as a library's member.
func (m *Machine) Builtin(name string, builtin Builtin) Member {
	return Member{name, m.Function(builtin)}
}

// Library returns a read-only table of members.
func (m *Machine) Library(members ...Member) *table.Table {
	library := table.New(m, 0, len(members))
	for _, member := range members {
		library.Set(m, lua.LString(member.Name), member.Value)
	}
	library.Freeze()
	return library
}

// OnFinish has undo called once, when the present Run ends. It is how a library
// keeps what one script changed from reaching the next.
func (m *Machine) OnFinish(undo func()) { m.onFinish = append(m.onFinish, undo) }

// A Failure is an error that no script caught.
type Failure struct {
	Value lua.LValue
	// Source and Line say where it was raised. Source is empty if no script was running.
	Source string
	Line   int
}

// Run calls body, which may use the machine freely, within limits. It returns
// nil, or a failure that is valid until the next Run.
func (m *Machine) Run(body func(), limits Limits) *Failure {
	m.body, m.aborted, m.failure = body, false, Failure{}
	m.startMeter(limits)
	m.thread.Push(m.outermost)
	err := m.thread.PCall(0, 0, nil)
	m.body, m.depth = nil, depth{}
	for _, undo := range m.onFinish {
		undo()
	}
	m.onFinish = m.onFinish[:0]
	if m.stopMeter() {
		m.scrubFrames()
	}
	if err != nil {
		return &m.failure
	}
	return nil
}

func (m *Machine) runBody(*lua.LState) int {
	defer func() {
		if caught := recover(); caught != nil {
			m.failure = m.locate(m.errorValue(caught))
			throw(nil)
		}
	}()
	m.body()
	return 0
}

// scrubFrames overwrites the frames that have returned. gopher-lua leaves their
// functions in place, and those would keep a large script's garbage alive.
func (m *Machine) scrubFrames() {
	recurse := &lua.LFunction{Proto: &lua.FunctionProto{
		NumUsedRegisters:   1,
		Code:               []uint32{Wide(lua.OP_LOADK, 0, 0), Instruction(lua.OP_CALL, 0, 1, 1)},
		DbgSourcePositions: []int{0, 0},
	}}
	recurse.Proto.Constants = []lua.LValue{recurse}
	m.thread.Push(m.guard)
	m.thread.Push(recurse)
	_ = m.thread.PCall(1, 0, nil) // It always ends in a stack overflow.
}

// Call calls the function that was pushed before its arguments, and leaves
// that many results, or all for lua.MultRet, in their place.
func (m *Machine) Call(arguments, results int) {
	m.enter()
	m.thread.Call(arguments, results)
	m.depth.nesting--
}

// enter counts a call from Go into Lua. Whoever catches an error restores the count.
func (m *Machine) enter() {
	if m.depth.nesting++; m.depth.nesting >= nestingMax {
		m.Fail("C stack overflow")
	}
	m.Work(32 * InstructionWork)
}

// Apply calls function and returns its first result.
func (m *Machine) Apply(function lua.LValue, arguments ...lua.LValue) lua.LValue {
	m.Push(function)
	for _, argument := range arguments {
		m.Push(argument)
	}
	m.Call(len(arguments), 1)
	result := m.Arg(-1)
	m.thread.Pop(1)
	return result
}

// Protect is Call for all results. If the function raises an error, it leaves
// nothing and returns the error's value.
func (m *Machine) Protect(arguments int) (raised lua.LValue, ok bool) {
	before := m.depth
	m.thread.Insert(m.guard, -arguments-1)
	err := m.thread.PCall(arguments+1, lua.MultRet, nil)
	if err == nil {
		return nil, true
	}
	m.depth = before
	raised = m.errorValue(err)
	if m.aborted {
		throw(raised)
	}
	return raised, false
}

// callGuarded turns every panic into a thrown value before PCall sees it. PCall
// would build a traceback, whose size grows with the tail calls made.
func (m *Machine) callGuarded(thread *lua.LState) int {
	defer func() {
		if caught := recover(); caught != nil {
			throw(m.errorValue(caught))
		}
	}()
	m.Call(thread.GetTop()-1, lua.MultRet)
	return thread.GetTop()
}

// Instruction encodes one of gopher-lua's instructions with three operands.
func Instruction(opcode, a, b, c int) uint32 {
	return uint32(opcode<<26 | a<<18 | c<<9 | b)
}

// Wide encodes an instruction whose second operand has 18 bits.
func Wide(opcode, a, bx int) uint32 {
	return uint32(opcode<<26 | a<<18 | bx)
}
