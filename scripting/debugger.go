package scripting

// The debugger speaks the protocol of "redis-cli --ldb". The VM has no hooks, so a
// script that is being debugged is compiled anew, with a call before each line
// that passes on the local variables.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting/compile"
	"github.com/kermes-db/kermes/scripting/vm"
)

const (
	breakpointsMax = 64
	// The bytes of one value or reply that are shown, unless maxlen says otherwise.
	shownBytesDefault, shownBytesMin = 256, 60
	// pendingLinesMax bounds what redis.debug can pile up between two stops.
	pendingLinesMax = 10_000
	listContext     = 5
)

// A Console is the client that debugs a script.
type Console interface {
	// Ask shows lines and returns the next command, or nothing if there will be none.
	Ask(lines []string) (command []string)
}

type debugger struct {
	*Engine
	console     Console
	source      []string
	pending     []string
	breakpoints []int
	shownBytes  int

	stepping, breakAsked, detached bool
	line                           int
	locals                         []vm.Member
}

// Debug prepares a script for one Run that stops at its first line. The lines
// that end returns are to be shown before that run's reply.
func (e *Engine) Debug(script *Script, console Console) (program *Program, end func() []string, err error) {
	_, code, err := cutScriptShebang(script.Source)
	if err != nil {
		return nil, nil, err
	}
	d := &debugger{Engine: e, console: console, shownBytes: shownBytesDefault, stepping: true}
	d.source = strings.Split(strings.TrimRight(strings.ReplaceAll(script.Source, "\r\n", "\n"), "\r\n"), "\n")
	program = &Program{Name: script.Name, Flags: script.Flags}
	err = e.compiling(func() (err error) {
		program.entry, err = compile.LoadTraced(e.m, e.scriptGlobals, "@user_script", code, d.tracer)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	e.debugger = d
	return program, func() []string {
		e.debugger = nil
		return append(d.pending, "<endsession>")
	}, nil
}

func (d *debugger) sayf(format string, arguments ...any) {
	if len(d.pending) < pendingLinesMax {
		d.pending = append(d.pending, fmt.Sprintf(format, arguments...))
	}
}

func (d *debugger) tracer(line int, names []string) vm.Builtin {
	return func(m *vm.Machine) int {
		reason := "step over"
		switch {
		case d.detached:
			return 0
		case d.breakAsked:
			reason = "redis.breakpoint() called"
		case slices.Contains(d.breakpoints, line):
			reason = "break point"
		case !d.stepping:
			return 0
		}
		d.line, d.locals, d.breakAsked, d.stepping = line, d.locals[:0], false, true
		for i, name := range names {
			d.locals = append(d.locals, vm.Member{Name: name, Value: m.Arg(i + 1)})
		}
		d.sayf("* Stopped at %d, stop reason = %s", line, reason)
		d.show(line)
		d.converse()
		return 0
	}
}

// converse takes commands until one lets the script go on. It does so too once the client is gone.
func (d *debugger) converse() {
	for {
		command := d.console.Ask(d.pending)
		if d.pending = nil; len(command) == 0 {
			if err := d.interrupt(); err != nil {
				d.m.Abort(err.Error())
			}
			d.detached, d.stepping = true, false
			return
		}
		switch name := strings.ToLower(command[0]); name {
		case "s", "step", "n", "next":
			return
		case "c", "continue":
			d.stepping = false
			return
		case "a", "abort":
			d.m.Abort("script aborted for user request")
		default:
			d.obey(name, command[1:])
		}
	}
}

func (d *debugger) obey(name string, args []string) {
	switch is := func(word string) bool { return name == word || name == word[:1] }; {
	case is("help"):
		d.pending = strings.Split(debuggerHelp, "\n")
	case is("list"):
		d.list(args)
	case is("whole"):
		d.showAround(1, len(d.source))
	case is("print"):
		d.print(args)
	case is("break"):
		d.changeBreakpoints(args)
	case is("trace"):
		d.trace()
	case is("eval"):
		d.evaluate(strings.Join(args, " "))
	case is("redis") && len(args) > 0:
		d.command(args)
	case is("maxlen"):
		d.limit(args)
	default:
		d.sayf("<error> Unknown Redis Lua debugger command or wrong number of arguments.")
	}
}

const debuggerHelp = `Commands of the Lua debugger. The first letter is enough.
step, next          Go to the next line.
continue            Go to the next breakpoint.
list [line [count]] Show the source around a line; 0 is the present one.
whole               Show all of the source.
print [name]        Show the local variables, or one of them, KEYS or ARGV.
break [line ...]    Show the breakpoints, or set some. -line removes one, and 0 all.
trace               Show the calls in progress.
eval code           Run Lua code, which does not see local variables.
redis command ...   Run a command.
maxlen [bytes]      Cut values and replies short at that length; 0 is never.
abort               End the script. What it has changed stays.
In a script, redis.debug(...) shows values, and redis.breakpoint() stops at the next line.`

func (d *debugger) show(line int) {
	marker := "  "
	if line == d.line {
		marker = "->"
	}
	if slices.Contains(d.breakpoints, line) {
		marker += "#"
	} else {
		marker += " "
	}
	text := "" // A lone CR ends a line for Lua only.
	if line <= len(d.source) {
		text = d.source[line-1]
	}
	d.sayf("%s%-3d %s", marker, line, text)
}

func (d *debugger) showAround(line, context int) {
	for at := 1; at <= len(d.source); at++ {
		if max(at-line, line-at) <= context {
			d.show(at)
		}
	}
}

func (d *debugger) list(args []string) {
	line, context := 0, listContext
	if len(args) > 0 {
		line, _ = strconv.Atoi(args[0]) // What is no number counts as 0.
	}
	if len(args) > 1 {
		context, _ = strconv.Atoi(args[1])
	}
	if line == 0 {
		line = d.line
	}
	d.showAround(line, context)
}

func (d *debugger) print(args []string) {
	if len(args) == 0 {
		for _, local := range d.locals {
			d.sayf("<value> %s = %s", local.Name, d.describe(local.Value))
		}
		if len(d.locals) == 0 {
			d.sayf("No local variables in the current context.")
		}
		return
	}
	known := append([]vm.Member{{Name: "KEYS", Value: &d.keys}, {Name: "ARGV", Value: &d.argv}}, d.locals...)
	for _, variable := range slices.Backward(known) {
		if variable.Name == args[0] {
			d.sayf("<value> %s", d.describe(variable.Value))
			return
		}
	}
	d.sayf("No such variable.")
}

func (d *debugger) changeBreakpoints(args []string) {
	switch {
	case len(args) > 0:
	case len(d.breakpoints) == 0:
		d.sayf("No breakpoints set. Use 'b <line>' to add one.")
	default:
		d.sayf("%d breakpoints set:", len(d.breakpoints))
		for _, line := range d.breakpoints {
			d.show(line)
		}
	}
	for _, arg := range args {
		line, err := strconv.Atoi(arg)
		switch at := slices.Index(d.breakpoints, max(line, -line)); {
		case err != nil:
			d.sayf("Invalid argument:'%s'", arg)
		case line == 0:
			d.breakpoints = nil
			d.sayf("All breakpoints removed.")
		case line < 0 && at >= 0:
			d.breakpoints = slices.Delete(d.breakpoints, at, at+1)
			d.sayf("Breakpoint removed.")
		case line < 0:
			d.sayf("No breakpoint in the specified line.")
		case len(d.breakpoints) == breakpointsMax:
			d.sayf("Too many breakpoints set.")
		case at >= 0 || line > len(d.source):
			d.sayf("Wrong line number.")
		default:
			d.breakpoints = append(d.breakpoints, line)
			d.showAround(line, 1)
		}
	}
}

func (d *debugger) trace() {
	calls := d.m.Calls()
	for i, call := range calls {
		word, name := "From", call.Name
		if i == 0 {
			word = "In"
		}
		if i == len(calls)-1 {
			name = "top level"
		}
		d.sayf("%s %s:", word, name)
		d.show(call.Line)
	}
}

func (d *debugger) evaluate(code string) {
	const chunkName = "@ldb_eval"
	function, err := compile.Load(d.m, d.scriptGlobals, chunkName, "return "+code)
	if err != nil {
		function, err = compile.Load(d.m, d.scriptGlobals, chunkName, code)
	}
	if err != nil {
		d.sayf("<error> %v", err)
	} else if result, ok := d.protected(function); ok {
		d.sayf("<retval> %s", d.describe(result))
	} else {
		text, _ := errorText(result)
		d.sayf("<error> %s", strings.TrimPrefix(text, "ERR "))
	}
}

func (d *debugger) command(words []string) {
	if !d.m.HasRoom(len(words) + 1) {
		d.sayf("<error> Too many arguments")
		return
	}
	var args []lua.LValue
	for _, word := range words {
		args = append(args, lua.LString(word))
	}
	d.protected(d.m.Function(d.call), args...) // It is shown like a script's.
}

// protected returns a function's first result, or its error.
func (d *debugger) protected(function *lua.LFunction, args ...lua.LValue) (result lua.LValue, ok bool) {
	m, top := d.m, d.m.Top()
	defer m.SetTop(top)
	m.Push(function)
	for _, arg := range args {
		m.Push(arg)
	}
	if raised, ok := m.Protect(len(args)); !ok {
		return raised, false
	}
	return m.Arg(top + 1), true
}

func (d *debugger) limit(args []string) {
	if len(args) > 0 {
		if d.shownBytes, _ = strconv.Atoi(args[0]); d.shownBytes != 0 {
			d.shownBytes = max(d.shownBytes, shownBytesMin)
		}
	}
	if d.shownBytes == 0 {
		d.sayf("<value> replies are unlimited.")
	} else {
		d.sayf("<value> replies are truncated at %d bytes.", d.shownBytes)
	}
}

// showCommand is told of each redis.call while the script is stepped through.
func (d *debugger) showCommand(args [][]byte, reply *resp.Tape) {
	v := d.newView()
	for i, arg := range args {
		if i > 0 {
			v.add(" ")
		}
		v.add(string(arg))
	}
	d.sayf("<redis> %s", v)
	if first := reply.At(0); first.Kind == resp.KindError {
		d.sayf("<error> %s", strings.TrimPrefix(string(first.Bytes), "ERR "))
		return
	}
	v = d.newView()
	v.addReply(reply, 0)
	d.sayf("<reply> %s", v)
}

func (e *Engine) breakpoint(m *vm.Machine) int {
	if e.debugger != nil {
		e.debugger.breakAsked = true
	}
	return m.Return(lua.LBool(e.debugger != nil))
}

func (e *Engine) debug(m *vm.Machine) int {
	if d := e.debugger; d != nil && !d.detached && len(d.pending) < pendingLinesMax {
		var values []string
		for i := 1; i <= m.Top(); i++ {
			values = append(values, d.describe(m.Arg(i)))
		}
		d.sayf("<debug> line %d: %s", m.Calls()[0].Line, strings.Join(values, ", "))
	}
	return 0
}
