package vm

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

const (
	// coroutineFramesMax bounds calls inside a coroutine. It is lower than
	// framesMax because each coroutine pays a byte for every possible frame.
	coroutineFramesMax = 4000
	// coroutineBytes is about what a new coroutine allocates.
	coroutineBytes = 16 << 10
)

func coroutineOptions() lua.Options {
	return lua.Options{
		CallStackSize:       coroutineFramesMax,
		MinimizeStackMemory: true,
		RegistrySize:        64,
		RegistryGrowStep:    2048,
		RegistryMaxSize:     slotsMax / 8,
	}
}

// A Coroutine is a Lua thread. Values cross in and out through Mailbox, never
// through gopher-lua's resume and yield, which do not adjust their number.
type Coroutine struct {
	Mailbox []lua.LValue

	thread *lua.LState
	entry  *lua.LFunction
	status string
	base   depth
}

func (c *Coroutine) String() string       { return fmt.Sprintf("thread: %p", c) }
func (c *Coroutine) Type() lua.LValueType { return lua.LTThread }

// Status returns "suspended", "running", "normal" or "dead".
func (c *Coroutine) Status() string { return c.status }

// Suspended is the status of a coroutine that may be resumed.
const Suspended = "suspended"

// NewCoroutine returns a coroutine that will call entry without arguments.
func (m *Machine) NewCoroutine(entry *lua.LFunction) *Coroutine {
	m.Allocate(coroutineBytes)
	thread, _ := m.thread.NewThread()
	return &Coroutine{thread: thread, entry: entry, status: Suspended}
}

// Running returns the running coroutine, or nil for the main thread.
func (m *Machine) Running() *Coroutine { return m.coroutine }

// Resume runs a suspended coroutine until it suspends, ends or raises an error.
func (m *Machine) Resume(c *Coroutine) (raised lua.LValue, ok bool) {
	thread, resumer, before := m.thread, m.coroutine, m.depth
	if m.depth.nesting++; m.depth.nesting >= nestingMax {
		m.depth = before
		return lua.LString("C stack overflow"), false
	}
	if resumer != nil {
		resumer.status = "normal"
	}
	m.thread, m.coroutine, c.status, c.base = c.thread, c, "running", m.depth
	defer func() {
		m.thread, m.coroutine, m.depth = thread, resumer, before
		if resumer != nil {
			resumer.status = "running"
		}
		if c.status != Suspended {
			c.status, c.thread = "dead", nil
		}
	}()
	state, err, _ := thread.Resume(c.thread, c.entry)
	if state == lua.ResumeYield {
		c.status = Suspended
	}
	if err == nil {
		return nil, true
	}
	if raised = m.errorValue(err); m.aborted {
		throw(raised)
	}
	return raised, false
}

// Suspend is a builtin, without arguments or results, that returns to Resume.
func Suspend(m *Machine) int {
	if m.coroutine == nil || m.depth != m.coroutine.base {
		m.Fail("attempt to yield across metamethod/C-call boundary")
	}
	return m.thread.Yield()
}
