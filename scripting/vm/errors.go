package vm

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/numeric"
)

// A Variable is how an error message refers to an operand: local 'x'. The zero value has no name.
type Variable struct {
	Kind, Name string
}

// Kinds of variable that errors treat specially.
const (
	// Method is a callee whose first argument is not counted.
	Method = "method"
	// Iterator is the function of a generic for. Only its argument errors name it.
	Iterator = "iterator"
)

// A Site names what one instruction works on.
type Site struct {
	Callee   Variable
	Operands []Variable
}

// Debug describes a compiled function. It travels as the function's first constant.
type Debug struct {
	Source string // The chunk's name, such as "@user_script".
	Sites  []Site // The first names nothing.
}

func (*Debug) String() string       { return "debug information" }
func (*Debug) Type() lua.LValueType { return lua.LTUserData }

// Position packs a line and an index into Debug.Sites. gopher-lua takes the
// result for a line number, the only thing that it reveals of a frame's progress.
func Position(line, site int) int { return site<<32 | line }

func splitPosition(position int) (line, site int) { return position & (1<<32 - 1), position >> 32 }

// ProtoName is the SourceName for a chunk's prototypes. The NUL lets errorValue
// find the position in a message that the VM made.
func ProtoName(source string) string { return ChunkName(source, RuntimeNameBytes) + "\x00" }

// The room that Lua gives a chunk's name in messages.
const (
	RuntimeNameBytes = 60
	SyntaxNameBytes  = 80
)

// ChunkName returns how messages show a chunk: "=name" and "@name" as name, and
// anything else as the start of its source.
func ChunkName(source string, room int) string {
	if name, ok := strings.CutPrefix(source, "="); ok {
		return name[:min(len(name), room-1)]
	}
	if name, ok := strings.CutPrefix(source, "@"); ok {
		if room -= len(" '...' ") + 1; len(name) > room {
			return "..." + name[len(name)-room:]
		}
		return name
	}
	end := min(len(source), room-len(` [string "..."] `)-1)
	if i := strings.IndexAny(source[:end], "\r\n"); i >= 0 {
		end = i
	}
	if end < len(source) {
		return `[string "` + source[:end] + `..."]`
	}
	return `[string "` + source + `"]`
}

// thrown wraps an error's value, to tell it from a message that the VM made.
type thrown struct{ value lua.LValue }

func (thrown) String() string       { return "Lua error" }
func (thrown) Type() lua.LValueType { return lua.LTUserData }

func throw(value lua.LValue) {
	panic(&lua.ApiError{Object: thrown{value}, StackTrace: "omitted"})
}

// Raise raises value as an error.
func (m *Machine) Raise(value lua.LValue) { throw(value) }

// Errorf raises a builtin's error, with the position of its caller.
func (m *Machine) Errorf(format string, arguments ...any) {
	throw(lua.LString(m.Where(1) + fmt.Sprintf(format, arguments...)))
}

// Fail raises an error of the language itself. It has a position only if a
// script's own instruction caused it, and not a builtin.
func (m *Machine) Fail(message string) {
	throw(lua.LString(m.Where(0) + message))
}

// errorValue returns the Lua value of whatever was recovered.
func (m *Machine) errorValue(caught any) lua.LValue {
	message := ""
	if err, ok := caught.(*lua.ApiError); !ok {
		message = fmt.Sprint(caught)
	} else if wrapped, ok := err.Object.(thrown); ok {
		return wrapped.value
	} else {
		message = err.Object.String()
	}
	// The VM raises only comparisons of unlike types and overflows of its stacks.
	overflow := strings.HasSuffix(message, " overflow")
	name, rest, _ := strings.Cut(message, "\x00:")
	digits, text, _ := strings.Cut(rest, ": ")
	position, err := strconv.Atoi(digits)
	if overflow {
		text = "stack overflow"
	}
	switch line, _ := splitPosition(position); {
	case err == nil:
		return lua.LString(fmt.Sprintf("%s:%d: %s", name, line, text))
	case overflow:
		return lua.LString(text)
	}
	m.aborted = true
	return lua.LString("Internal error in the script engine: " + message)
}

// A frame is a function in progress. Debug is nil unless it is a script's.
type frame struct {
	debug  *Debug
	site   Site
	line   int
	bottom bool // Nothing is known: the stack ends here, or a tail call replaced the frame.
}

// frame returns the running function for level 0, its caller for 1, and so on,
// not counting hidden functions.
func (m *Machine) frame(level int) frame {
	for raw := 0; raw < framesMax; raw++ {
		info, ok := m.thread.GetStack(raw)
		if !ok {
			break
		}
		value, _ := m.thread.GetInfo("fSl", info, lua.LNil) // Only unknown letters fail.
		function := value.(*lua.LFunction)
		bottom := info.What == "main"
		if function.Env == m.hidden && !bottom {
			continue
		}
		if level--; level >= 0 {
			m.Work(raw) // GetStack starts from the top each time.
			continue
		}
		if bottom || function.IsG {
			return frame{bottom: bottom}
		}
		debug := function.Proto.Constants[0].(*Debug)
		line, site := splitPosition(info.CurrentLine)
		return frame{debug: debug, site: debug.Sites[site], line: line}
	}
	return frame{bottom: true}
}

// A Call is a script's function in progress.
type Call struct {
	Name string // As its caller named it, or "?".
	Line int
}

// Calls lists the innermost of them first, and always at least one.
func (m *Machine) Calls() (calls []Call) {
	const levelsMax = 200
	for level := range levelsMax {
		f := m.frame(level)
		if f.debug != nil {
			calls = append(calls, Call{cmp.Or(m.frame(level+1).site.Callee.Name, "?"), f.line})
		} else if f.bottom {
			break
		}
	}
	if len(calls) == 0 {
		return []Call{{"?", 1}}
	}
	return calls
}

// Where returns "chunk:line: " for a level of the stack, or nothing if no script runs there.
func (m *Machine) Where(level int) string {
	f := m.frame(level)
	if f.debug == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", ChunkName(f.debug.Source, RuntimeNameBytes), f.line)
}

// locate blames an uncaught error on the running function or, for a builtin, on its caller.
func (m *Machine) locate(value lua.LValue) Failure {
	m.budget = sliceWork
	f := m.frame(0)
	if f.debug == nil && !f.bottom {
		f = m.frame(1)
	}
	switch {
	case f.debug != nil:
		return Failure{value, f.debug.Source, f.line}
	case f.bottom:
		return Failure{Value: value}
	}
	return Failure{value, "=[C]", -1}
}

// operandError reports that an operation does not apply to the instruction's nth
// operand or, for a negative n, to a value that a metatable led to.
func (m *Machine) operandError(operation string, value lua.LValue, n int) {
	var variable Variable
	if operands := m.frame(0).site.Operands; n >= 0 && n < len(operands) {
		variable = operands[n]
	}
	m.typeError(operation, value, variable)
}

func (m *Machine) typeError(operation string, value lua.LValue, variable Variable) {
	if variable.Kind == "" || variable.Kind == Iterator {
		m.Fail(fmt.Sprintf("attempt to %s a %s value", operation, TypeName(value)))
	}
	m.Fail(fmt.Sprintf("attempt to %s %s '%s' (a %s value)",
		operation, variable.Kind, numeric.UpToNUL(variable.Name), TypeName(value)))
}

// ArgError raises an error about the running builtin's nth argument. The builtin
// is named as its caller named it.
func (m *Machine) ArgError(n int, problem string) {
	callee := m.frame(1).site.Callee
	if callee.Kind == "" {
		callee.Name = "?"
	}
	if callee.Kind == Method {
		if n--; n == 0 {
			m.Errorf("calling '%s' on bad self (%s)", callee.Name, problem)
		}
	}
	m.Errorf("bad argument #%d to '%s' (%s)", n, callee.Name, problem)
}

// ArgTypeError raises the error for an argument of the wrong type.
func (m *Machine) ArgTypeError(n int, expected string) {
	got := "no value"
	if n <= m.Top() {
		got = TypeName(m.Arg(n))
	}
	m.ArgError(n, expected+" expected, got "+got)
}
