package profiling

import (
	"fmt"
	"slices"
	"time"

	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

// retainedLineMax is the bytes of buffer that are kept after a long line.
const retainedLineMax = 64 << 10

// monitors sends each command to the clients that asked for that.
type monitors struct {
	*executor.Executor
	clients []*client.Client
	line    []byte
}

func monitorCommand(e *executor.Executor) *command.Spec {
	m := &monitors{Executor: e}
	e.Hooks.Reset = append(e.Hooks.Reset, m.remove)
	return &command.Spec{
		Name: "monitor", Since: "1.0.0", Summary: "Be sent every command that the server runs.",
		Arity: 1, Flags: privileged, Run: m.add,
	}
}

func (m *monitors) add(c *command.Call) error {
	caller := m.Connection()
	if m.Nested() {
		return command.Error("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if caller.Is(client.Monitor | client.Replica) {
		return nil // Redis does not answer either.
	}
	m.clients = append(m.clients, caller)
	m.follow(caller, true)
	return c.ReplyOK()
}

func (m *monitors) remove(c *client.Client) {
	if c.Is(client.Monitor) {
		m.clients = slices.DeleteFunc(m.clients, func(other *client.Client) bool { return other == c })
		m.follow(c, false)
	}
}

func (m *monitors) follow(c *client.Client, on bool) {
	c.Set(client.Monitor, on)
	m.ApplyOutputLimit(c)
	m.Watch(m, len(m.clients) > 0)
}

// CallStarting shows a script before its commands.
func (m *monitors) CallStarting(call *command.Call) {
	if call.Spec.Flags&command.SkipMonitor != 0 {
		m.show(call)
	}
}

// CallEnded shows a blocking command at its first attempt only.
func (m *monitors) CallEnded(call *command.Call, _ time.Duration, _ int) {
	if call.Spec.Flags&(command.SkipMonitor|command.Admin) == 0 && !m.Client().Is(client.Blocked) {
		m.show(call)
	}
}

func (m *monitors) show(call *command.Call) {
	conn := m.Connection().Conn
	if conn == nil {
		return // The log is being replayed.
	}
	source := conn.RemoteAddr()
	if m.InScript() {
		source = "lua"
	} else if conn.IsUnix() {
		source = "unix:" + m.Config.UnixSocket
	}
	micros := m.LastReading().Microseconds()
	line := fmt.Appendf(m.line[:0], "+%d.%06d [%d %s]", micros/1e6, micros%1e6, m.Client().DB.ID(), source)
	for _, arg := range call.Spec.Redacted(call.Args) {
		line = words.Quote(append(line, ' '), arg)
	}
	line = append(line, "\r\n"...)
	for _, c := range m.clients {
		if !c.Is(client.Closing) {
			c.Push().Raw(line)
		}
	}
	if cap(line) <= retainedLineMax {
		m.line = line
	}
}
