// Package scripting runs Lua scripts and functions as Redis does. It knows
// nothing of keys or clients: commands go through a Host.
//
// There is one machine, made on first use. Scripts and functions have different
// globals, but all of those are read-only, so nothing that a script makes
// outlives it, and only a library's own locals outlive a function's call.
package scripting

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting/bit"
	"github.com/kermes-db/kermes/scripting/cjson"
	"github.com/kermes-db/kermes/scripting/cmsgpack"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/stdlib"
	"github.com/kermes-db/kermes/scripting/structs"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// A Host is the server as a running script sees it.
type Host interface {
	// Call runs a command and writes one reply, which may be an error that it
	// has counted. The arguments are valid until it returns.
	Call(args [][]byte, reply *resp.Writer)
	// Permits reports whether the caller may run a command. An error's text is raised after "ERR ".
	Permits(args [][]byte) (bool, error)
	// Replicate says where the effects of the script's further commands go.
	Replicate(aof, replicas bool)
	// Log takes a line at a level from 0, debug, to 3, warning.
	Log(level int, message string)
	// CountError is told of each error reply that is not a command's own.
	CountError(text string)
	// Interrupt is called about once a millisecond while a script runs. It may
	// serve other clients, who must not reach Run. An error ends the script.
	Interrupt() error
	// MemoryLimit is how many bytes a script may hold.
	MemoryLimit() int
}

// An Engine holds one server's scripts and functions. It belongs to one goroutine.
// The errors that it returns are to be sent after "ERR ".
type Engine struct {
	host         Host
	version      string
	scripts      scriptCache
	libraries    map[string]*Library
	functions    map[string]*Function // By name in lower case.
	libraryBytes int
	*interpreter
}

// New returns an engine. Version is the Redis version that scripts are told, such as "8.8.0".
func New(host Host, version string) *Engine {
	e := &Engine{host: host, version: version}
	e.FlushScripts()
	e.FlushLibraries()
	return e
}

// A Program is a script or a function.
type Program struct {
	// Name is a script's SHA1 digest, in lower-case hex, or a function's name.
	Name  string
	Flags Flags
	// IsFunction is true for what FCALL runs.
	IsFunction bool

	entry *lua.LFunction
}

type interpreter struct {
	m *vm.Machine
	// The globals of scripts, of functions, and of a library that is loading.
	scriptGlobals, functionGlobals, loadGlobals *table.Table
	// KEYS and ARGV are the same two tables in every script, so compiled code can hold them.
	keys, argv table.Table

	// These two are e.runProgram and the host's Interrupt, bound once.
	body      func()
	interrupt func() error

	run      run
	loading  *loading
	caller   caller
	debugger *debugger // Nil unless the run is being debugged.
}

// A run is one call of a program.
type run struct {
	program    *Program
	keys, args [][]byte
	reply      *resp.Writer
	failed     bool // The reply is or holds an error.
}

// start makes the machine if there is none yet.
func (e *Engine) start() {
	if e.interpreter != nil {
		return
	}
	m := vm.New()
	e.interpreter = &interpreter{m: m, body: e.runProgram, interrupt: e.host.Interrupt}
	e.caller.writer.Record(&e.caller.tape)
	const startBytesMax = 1 << 30 // The libraries are small, whatever the limit on scripts is.
	if failure := m.Run(e.makeGlobals, vm.Limits{MemoryBytes: startBytesMax}); failure != nil {
		panic(vm.Describe(failure.Value))
	}
}

func (e *Engine) makeGlobals() {
	m := e.m
	shared := append(stdlib.Open(m),
		vm.Member{Name: "bit", Value: bit.Open(m)},
		vm.Member{Name: "cjson", Value: cjson.Open(m)},
		vm.Member{Name: "cmsgpack", Value: cmsgpack.Open(m)},
		vm.Member{Name: "struct", Value: structs.Open(m)},
	)
	always, running := e.membersAlways(), e.membersWhileRunning()
	e.scriptGlobals = stdlib.Globals(m, slices.Concat(shared, []vm.Member{
		{Name: "redis", Value: m.Library(slices.Concat(always, running, e.membersOfScripts())...)},
		{Name: "KEYS", Value: &e.keys},
		{Name: "ARGV", Value: &e.argv},
	}))
	// A library that comes from Valkey may use its name for the same table.
	underBothNames := func(api lua.LValue) []vm.Member {
		return []vm.Member{{Name: "redis", Value: api}, {Name: "server", Value: api}}
	}
	e.functionGlobals = stdlib.Globals(m, append(shared, underBothNames(m.Library(slices.Concat(always, running)...))...))
	e.loadGlobals = stdlib.Strict(m, underBothNames(stdlib.Strict(m, append(always, m.Builtin("register_function", e.register))...))...)
}

// compiling calls body, which runs no script, within the memory limit.
func (e *Engine) compiling(body func() error) (err error) {
	e.start()
	if failure := e.m.Run(func() { err = body() }, vm.Limits{MemoryBytes: e.host.MemoryLimit()}); failure != nil {
		return errors.New(vm.Describe(failure.Value))
	}
	return err
}

// Run runs a program and writes one reply. It reports whether that is free of errors.
func (e *Engine) Run(program *Program, keys, args [][]byte, reply *resp.Writer) (ok bool) {
	limit := e.host.MemoryLimit()
	e.run = run{program: program, keys: keys, args: args, reply: reply}
	e.caller.writer.SetProtocol(2)
	e.caller.writer.SetLimit(int64(limit))
	mark := reply.Mark()
	if failure := e.m.Run(e.body, vm.Limits{MemoryBytes: limit, Interrupt: e.interrupt}); failure != nil {
		reply.Truncate(mark)
		text, counted := errorText(failure.Value)
		if failure.Source != "" {
			text = fmt.Sprintf("%s script: %s, on %s:%d.", text, program.Name, failure.Source, failure.Line)
		}
		e.replyError(text, counted)
	}
	ok = !e.run.failed
	e.run = run{}
	if !program.IsFunction {
		e.keys.Reset()
		e.argv.Reset()
	}
	return ok
}

func (e *Engine) runProgram() {
	m, r := e.m, &e.run
	m.Push(r.program.entry)
	if r.program.IsFunction {
		keys, args := table.NewList(m, len(r.keys)), table.NewList(m, len(r.args))
		e.fill(keys, args)
		m.Push(keys)
		m.Push(args)
	} else {
		e.keys.Reserve(m, table.ListSize(len(r.keys)))
		e.argv.Reserve(m, table.ListSize(len(r.args)))
		e.fill(&e.keys, &e.argv)
	}
	m.Call(m.Top()-1, 1)
	e.writeValue(m.Arg(1), 0)
}

// fill copies the run's keys and arguments into two lists. They share one allocation.
func (e *Engine) fill(keys, args *table.Table) {
	lists := [...][][]byte{e.run.keys, e.run.args}
	size := 0
	for _, list := range lists {
		for _, arg := range list {
			size += len(arg)
		}
	}
	e.m.Allocate(size)
	var all strings.Builder
	all.Grow(size)
	for which, t := range [...]*table.Table{keys, args} {
		items := t.Items()
		for i, arg := range lists[which] {
			all.Write(arg)
			items[i] = lua.LString(all.String()[all.Len()-len(arg):])
		}
	}
}

// errorText returns the reply for an uncaught error, and whether the host has counted it already.
func errorText(raised lua.LValue) (text string, counted bool) {
	t, ok := raised.(*table.Table)
	if !ok {
		return "ERR " + numeric.UpToNUL(vm.Describe(raised)), false
	}
	if text, ok = vm.ToString(t.Field(fieldErr)); !ok {
		text = "ERR unknown error"
	}
	return numeric.UpToNUL(text), t.Field(fieldCounted) == lua.LTrue
}
