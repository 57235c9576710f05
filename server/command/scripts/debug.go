package scripts

import (
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// consolePause is the time between two looks for a debugger's next command.
const consolePause = 2 * time.Millisecond

func (h *host) scriptDebug(c *command.Call) error {
	switch mode := c.Args[2]; {
	case !command.Is(mode, "no") && !command.Is(mode, "yes") && !command.Is(mode, "sync"):
		return command.Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
	case h.Nested() || c.Reply.Len() > 0:
		return command.Error("ERR SCRIPT DEBUG must be called outside a pipeline")
	case command.Is(mode, "yes"):
		return command.Error("ERR Kermes cannot fork, so it cannot undo a debugged script's changes or serve others meanwhile. " +
			"If that is acceptable, use SCRIPT DEBUG SYNC or redis-cli --ldb-sync-mode.")
	default:
		h.Client().Debugging = command.Is(mode, "sync")
	}
	return c.ReplyOK()
}

func (h *host) debugging() bool {
	return h.Client().Debugging && !h.Nested() && !h.Client().Is(client.Muted)
}

// runDebugged ends the connection, as Redis does after a session.
func (h *host) runDebugged(c *command.Call, script *scripting.Script, keyCount int) error {
	program, end, err := h.Scripts.Debug(script, h)
	if err != nil {
		return err
	}
	caller, out, result := h.Client(), c.Reply, &resp.Writer{}
	h.Executor.Log.Noticef("A script is being debugged from %s. Other clients are not served until that ends.", caller.Conn.RemoteAddr())
	result.SetProtocol(out.Protocol())
	c.Reply = result
	err = h.run(c, program, keyCount)
	c.Reply = out
	writeLines(out, end())
	result.MoveTo(out)
	caller.CloseAfterReply()
	return err
}

func writeLines(out *resp.Writer, lines []string) {
	out.Array(len(lines))
	for _, line := range lines {
		out.Status(line)
	}
}

// Ask implements scripting.Console.
func (h *host) Ask(lines []string) []string {
	r, conn := &h.running, h.Connection().Conn
	writeLines(&conn.Out, lines)
	for ; h.Interrupt() == nil; time.Sleep(consolePause) {
		if words, err := h.TakeCommand(r.busy()); len(words) > 0 || err != nil || conn.Leaving() || h.ShutdownRequested() {
			return words
		}
	}
	return nil
}
