package stdlib

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/compile"
	"github.com/kermes-db/kermes/scripting/vm"
)

// coroutineGlue moves values through a coroutine's mailbox. It is Lua because
// the VM can suspend a Lua function and come back to it, but not a Go one.
const coroutineGlue = `
local function start(body)
	return function() post(body(collect())) end
end
local function yield(...)
	post(...)
	suspend()
	return collect()
end
return start, yield`

func openCoroutine(m *vm.Machine) lua.LValue {
	glue, err := compile.Load(m, m.Library(
		m.Builtin("post", post), m.Builtin("collect", collect), m.Builtin("suspend", vm.Suspend),
	), "=coroutine", coroutineGlue)
	if err != nil {
		panic(err)
	}
	m.Hide(glue)
	m.Push(glue)
	m.Call(0, 2)
	start, yield := m.Arg(-2), m.Arg(-1)

	create := func(m *vm.Machine) *vm.Coroutine {
		body, ok := m.Arg(1).(*lua.LFunction)
		if !ok || !m.IsScript(body) {
			m.ArgError(1, "Lua function expected")
		}
		return m.NewCoroutine(m.Apply(start, body).(*lua.LFunction))
	}
	return m.Library(
		m.Builtin("create", func(m *vm.Machine) int { return m.Return(create(m)) }),
		m.Builtin("resume", resumeProtected),
		m.Builtin("running", running),
		m.Builtin("status", func(m *vm.Machine) int { return m.Return(lua.LString(checkCoroutine(m).Status())) }),
		m.Builtin("wrap", func(m *vm.Machine) int { return m.Return(m.Function(resumer(create(m)))) }),
		vm.Member{Name: "yield", Value: yield},
	)
}

func fillMailbox(m *vm.Machine, c *vm.Coroutine, first int) {
	m.Work(m.Top() * vm.InstructionWork)
	for i := first; i <= m.Top(); i++ {
		c.Mailbox = append(c.Mailbox, m.Arg(i))
	}
}

func emptyMailbox(m *vm.Machine, c *vm.Coroutine) int {
	values := c.Mailbox
	c.Mailbox = values[:0]
	for _, value := range values {
		m.Push(value)
	}
	clear(values)
	return len(values)
}

// post is also reached where a yield then fails, so it replaces what it finds.
func post(m *vm.Machine) int {
	if c := m.Running(); c != nil {
		c.Mailbox = c.Mailbox[:0]
		fillMailbox(m, c, 1)
	}
	return 0
}

func collect(m *vm.Machine) int { return emptyMailbox(m, m.Running()) }

func checkCoroutine(m *vm.Machine) *vm.Coroutine {
	c, ok := m.Arg(1).(*vm.Coroutine)
	if !ok {
		m.ArgError(1, "coroutine expected")
	}
	return c
}

func running(m *vm.Machine) int {
	if c := m.Running(); c != nil {
		return m.Return(c)
	}
	return m.Return(nil)
}

// resume passes the arguments from first on, and replaces all arguments with the results.
func resume(m *vm.Machine, c *vm.Coroutine, first int) (raised lua.LValue, ok bool) {
	if c.Status() == vm.Suspended {
		c.Mailbox = c.Mailbox[:0]
		fillMailbox(m, c, first)
		raised, ok = m.Resume(c)
	} else {
		raised = lua.LString("cannot resume " + c.Status() + " coroutine")
	}
	m.SetTop(0)
	if ok {
		emptyMailbox(m, c)
	}
	return raised, ok
}

func resumeProtected(m *vm.Machine) int {
	raised, ok := resume(m, checkCoroutine(m), 2)
	return outcome(m, raised, ok)
}

func resumer(c *vm.Coroutine) vm.Builtin {
	return func(m *vm.Machine) int {
		raised, ok := resume(m, c, 1)
		if ok {
			return m.Top()
		}
		if text, isText := vm.ToString(raised); isText {
			m.Allocate(len(text))
			raised = lua.LString(m.Where(1) + text)
		}
		m.Raise(raised)
		return 0
	}
}
