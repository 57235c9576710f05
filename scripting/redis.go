package scripting

// The table that scripts know as redis.

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// commandWork is what a command is taken to cost, so that the clock is read every few dozen.
const commandWork = 32 << 10

const (
	logLevelMax = 3

	replicateAOF      = 1
	replicateReplicas = 2
	replicateAll      = replicateAOF | replicateReplicas
)

// A caller is the reusable memory of redis.call.
type caller struct {
	args   [][]byte
	writer resp.Writer
	tape   resp.Tape
	at     int // The next token of the tape.
}

func constant(name string, value int) vm.Member {
	return vm.Member{Name: name, Value: table.Integer(value)}
}

// membersAlways are those that a library can use while it loads.
func (e *Engine) membersAlways() []vm.Member {
	versionNumber := 0
	for part := range strings.SplitSeq(e.version, ".") {
		n, _ := strconv.Atoi(part)
		versionNumber = versionNumber<<8 | n
	}
	return []vm.Member{
		e.m.Builtin("log", e.log),
		constant("LOG_DEBUG", 0), constant("LOG_VERBOSE", 1), constant("LOG_NOTICE", 2), constant("LOG_WARNING", logLevelMax),
		{Name: "REDIS_VERSION", Value: lua.LString(e.version)}, constant("REDIS_VERSION_NUM", versionNumber),
	}
}

func (e *Engine) membersWhileRunning() []vm.Member {
	m := e.m
	return []vm.Member{
		m.Builtin("call", e.call),
		m.Builtin("pcall", func(m *vm.Machine) int {
			reply, _ := e.command()
			return m.Return(reply)
		}),
		m.Builtin("setresp", e.setProtocol),
		m.Builtin("sha1hex", sha1Hex),
		m.Builtin("error_reply", replyMaker(func(text string) lua.LValue { return errorTable(m, numeric.UpToNUL(strings.TrimPrefix(text, "-")), 1) })),
		m.Builtin("status_reply", replyMaker(func(text string) lua.LValue { return wrap(m, fieldOK, lua.LString(text)) })),
		m.Builtin("acl_check_cmd", e.checkPermission),
		m.Builtin("set_repl", e.setReplication),
		constant("REPL_NONE", 0), constant("REPL_AOF", replicateAOF), constant("REPL_ALL", replicateAll),
		constant("REPL_SLAVE", replicateReplicas), constant("REPL_REPLICA", replicateReplicas),
	}
}

// membersOfScripts are the debugger's, and a relic: effects are always what is replicated.
func (e *Engine) membersOfScripts() []vm.Member {
	return []vm.Member{
		e.m.Builtin("replicate_commands", func(m *vm.Machine) int { return m.Return(lua.LTrue) }),
		e.m.Builtin("breakpoint", e.breakpoint),
		e.m.Builtin("debug", e.debug),
	}
}

// errorTable returns an error reply with room for that many fields. A text of one word gets a code.
func errorTable(m *vm.Machine, text string, fields int) *table.Table {
	m.Allocate(len(text))
	code, message, found := strings.Cut(text, " ")
	if !found {
		code, message = "ERR", text
	}
	t := table.New(m, 0, fields)
	t.SetField(m, fieldErr, lua.LString(code+" "+strings.Trim(message, "\r\n")))
	return t
}

func refusal(m *vm.Machine, message string) lua.LValue { return errorTable(m, "ERR "+message, 1) }

func raise(m *vm.Machine, message string) { m.Raise(refusal(m, message)) }

func replyMaker(build func(text string) lua.LValue) vm.Builtin {
	return func(m *vm.Machine) int {
		text, ok := m.Arg(1).(lua.LString)
		if !ok || m.Top() != 1 {
			return m.Return(refusal(m, "wrong number or type of arguments"))
		}
		return m.Return(build(string(text)))
	}
}

// arguments turns the builtin's arguments into a command's, which live in text.
func (e *Engine) arguments(text *vm.Buffer) (args [][]byte, complaint string) {
	m, count := e.m, e.m.Top()
	if count == 0 {
		return nil, "Please specify at least one argument for this redis lib call"
	}
	args = e.caller.args[:0]
	for i := 1; i <= count; i++ {
		// If the buffer grows, the earlier arguments keep its old memory.
		start := len(text.Bytes)
		switch value := m.Arg(i).(type) {
		case lua.LString:
			text.Add(string(value))
		case lua.LNumber:
			text.Reserve(number.FloatLenMax)
			text.Bytes = appendArgument(text.Bytes, float64(value))
		default:
			clear(args)
			return nil, "Lua redis lib command arguments must be strings or integers"
		}
		args = append(args, text.Bytes[start:len(text.Bytes):len(text.Bytes)])
	}
	e.caller.args = args
	return args, ""
}

// appendArgument keeps all of a number's precision, unlike tostring.
func appendArgument(dst []byte, value float64) []byte {
	switch {
	case value == 0:
		return append(dst, '0')
	case math.IsNaN(value):
		return numeric.Append(dst, value, numeric.Digits)
	}
	return number.AppendFloat(dst, value)
}

func (e *Engine) call(m *vm.Machine) int {
	reply, ok := e.command()
	if !ok {
		m.Raise(reply)
	}
	return m.Return(reply)
}

// command runs the builtin's arguments, and returns the reply and whether it is not an error.
func (e *Engine) command() (reply lua.LValue, ok bool) {
	m, c := e.m, &e.caller
	m.Work(commandWork)
	text := m.Buffer()
	text.Reserve(1) // An empty argument is still not nil.
	args, complaint := e.arguments(&text)
	if complaint != "" {
		return refusal(m, complaint), false
	}
	c.tape.Reset()
	e.host.Call(args, &c.writer)
	if d := e.debugger; d != nil && d.stepping && !c.tape.Overflowed() {
		d.showCommand(args, &c.tape)
	}
	clear(args)
	text.Release()
	if c.tape.Overflowed() {
		m.OutOfMemory()
	}
	c.at = 0
	ok = c.tape.At(0).Kind != resp.KindError
	return e.readValue(), ok
}

func (e *Engine) checkPermission(m *vm.Machine) int {
	text := m.Buffer()
	args, complaint := e.arguments(&text)
	if complaint != "" {
		raise(m, complaint)
	}
	permitted, err := e.host.Permits(args)
	clear(args)
	text.Release()
	if err != nil {
		raise(m, err.Error())
	}
	return m.Return(lua.LBool(permitted))
}

// onlyInteger returns a builtin's one argument. What is not a number counts as 0.
func onlyInteger(m *vm.Machine, name string) int {
	if m.Top() != 1 {
		raise(m, "redis."+name+"() requires one argument.")
	}
	value, _ := m.ToNumber(m.Arg(1))
	return int(numeric.Int64(value))
}

func (e *Engine) setProtocol(m *vm.Machine) int {
	version := onlyInteger(m, "setresp")
	if version != 2 && version != 3 {
		raise(m, "RESP version must be 2 or 3.")
	}
	e.caller.writer.SetProtocol(version)
	return 0
}

func (e *Engine) setReplication(m *vm.Machine) int {
	targets := onlyInteger(m, "set_repl")
	if targets&^replicateAll != 0 {
		raise(m, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	e.host.Replicate(targets&replicateAOF != 0, targets&replicateReplicas != 0)
	return 0
}

func sha1Hex(m *vm.Machine) int {
	if m.Top() != 1 {
		raise(m, "wrong number of arguments")
	}
	text, _ := vm.ToString(m.Arg(1))
	m.Allocate(len(text))
	return m.Return(lua.LString(digest(text)))
}

func (e *Engine) log(m *vm.Machine) int {
	if m.Top() < 2 {
		raise(m, "redis.log() requires two arguments or more.")
	}
	value, ok := m.ToNumber(m.Arg(1))
	if !ok {
		raise(m, "First argument must be a number (log level).")
	}
	level := int(numeric.Int64(value))
	if level < 0 || level > logLevelMax {
		raise(m, "Invalid log level.")
	}
	const lineBytesMax = 1023 // As in Redis.
	var line []byte
	for i := 2; i <= m.Top() && len(line) < lineBytesMax; i++ {
		if text, ok := vm.ToString(m.Arg(i)); ok {
			if i > 2 {
				line = append(line, ' ')
			}
			line = append(line, text[:min(len(text), lineBytesMax-len(line))]...)
		}
	}
	m.Work(commandWork)
	e.host.Log(level, string(line))
	return 0
}
