// Package admin is the commands about the server as a whole: CONFIG, INFO,
// SHUTDOWN and a few small ones.
package admin

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

// Process is what the commands need of the code around the executor.
type Process interface {
	// Apply brings listeners and system limits in line with a changed setting.
	Apply(setting string) error
}

type handlers struct {
	*executor.Executor
	process Process
}

// Family returns the commands, and adds the server's general figures to INFO.
func Family(e *executor.Executor, process Process) command.Family {
	const (
		anyState   = command.Loading | command.Stale
		privileged = anyState | command.Admin | command.NoScript
	)
	h, everywhere := handlers{e, process}, []string{command.TipAllNodes, command.TipAllSucceeded}
	startReporting(e)
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "config", Since: "2.0.0", Summary: "Read and change settings.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "get", Since: "2.0.0", Summary: "Reply with the settings that match any pattern.", Syntax: "parameter...",
			Arity: -3, Flags: privileged, Run: h.configGet,
		}, {
			Name: "set", Since: "2.0.0", Summary: "Change settings, all of them or none.", Syntax: "<parameter value>...",
			Arity: -4, Flags: privileged, Tips: everywhere, Secrets: h.configSecrets, Run: h.configSet,
		}, {
			Name: "rewrite", Since: "2.8.0", Summary: "Bring the configuration file up to date with the settings and users.",
			Arity: 2, Flags: privileged, Tips: everywhere, Run: h.configRewrite,
		}, {
			Name: "resetstat", Since: "2.0.0", Summary: "Set the counters of INFO back to zero.",
			Arity: 2, Flags: privileged, Tips: everywhere, Run: h.configResetStat,
		}, command.Help("5.0.0", 0)},
	}, {
		Name: "info", Since: "1.0.0", Summary: "Report the server's state and counters.", Syntax: "[section...]",
		Arity: -1, Flags: anyState, ACL: command.ACLDangerous,
		Tips: []string{command.TipRandomOutput, command.TipAllShards, command.TipSpecialReply}, Run: h.info,
	}, {
		Name: "shutdown", Since: "1.0.0", Summary: "Stop the server.", Syntax: "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]",
		Arity: -1, Flags: privileged | command.NoMulti | command.AllowBusy, Run: h.shutdown,
	}, {
		Name: "time", Since: "2.6.0", Summary: "Reply with the Unix time, as seconds and microseconds.",
		Arity: 1, Flags: anyState | command.Fast, Tips: []string{command.TipRandomOutput}, Run: h.time,
	}, {
		Name: "lolwut", Since: "5.0.0", Summary: "Reply with the server's name and version.", Syntax: "[VERSION version:int]",
		Arity: -1, Flags: command.ReadOnly | command.Fast, Run: lolwut,
	}}}
}

func (h handlers) info(c *command.Call) error {
	c.Reply.Verbatim("txt", h.Info.Report(c.Args[1:]))
	return nil
}

func (h handlers) shutdown(c *command.Call) error {
	var options config.ShutdownOptions
	var abort bool
	for _, arg := range c.Args[1:] {
		var word command.Keyword
		switch string(word.Of(arg)) {
		case "save":
			options |= config.ShutdownSave
		case "nosave":
			options |= config.ShutdownNoSave
		case "force":
			options |= config.ShutdownForce
		case "now":
			options |= config.ShutdownNow
		case "abort":
			abort = true
		default:
			return command.ErrSyntax
		}
	}
	noSave := options&config.ShutdownNoSave != 0
	switch {
	case abort && options != 0, noSave && options&config.ShutdownSave != 0:
		return command.ErrSyntax
	case abort && h.AbortShutdown():
		h.Log.Noticef("Shutdown manually aborted.")
		return c.ReplyOK()
	case abort:
		return command.Error("ERR No shutdown in progress.")
	case !noSave && h.Busy() != nil && !h.Loading():
		return h.Busy()
	}
	h.Log.Warningf("User requested shutdown...")
	if c.MayBlock && h.PutOffShutdown(options) {
		return c.Block(command.Wait{})
	}
	if h.Shutdown(options) != nil {
		return executor.ErrShutdownFailed
	}
	return nil
}

func (h handlers) time(c *command.Call) error {
	now := h.WallTime()
	c.Reply.Array(2)
	c.Reply.BulkInt(now.Unix())
	c.Reply.BulkInt(int64(now.Nanosecond() / 1000))
	return nil
}

func lolwut(c *command.Call) error {
	if len(c.Args) >= 3 && command.Is(c.Args[1], "version") {
		if _, err := command.Int(c.Args[2]); err != nil {
			return err
		}
	}
	c.Reply.Verbatim("txt", []byte("Kermes "+info.Version+", standing in for Redis ver. "+info.RedisVersion+"\n"))
	return nil
}
