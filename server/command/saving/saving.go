// Package saving is the commands that write and reload the dump.
package saving

import (
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/snapshots"
)

type handlers struct {
	*executor.Executor
	saver *snapshots.Saver
}

// Family returns the commands, and adds RELOAD to DEBUG.
func Family(e *executor.Executor, saver *snapshots.Saver) command.Family {
	const privileged = command.Admin | command.NoScript | command.NoAsyncLoading
	h := handlers{e, saver}
	e.Hooks.Debug = append(e.Hooks.Debug, &command.Spec{
		Name: "reload", Summary: "Save the dump, drop all data and load the dump.", Syntax: "[MERGE] [NOFLUSH] [NOSAVE]",
		Arity: -2, Run: h.reload,
	})
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "save", Since: "1.0.0", Summary: "Write the dump while all clients wait.",
		Arity: 1, Flags: privileged | command.NoMulti, Run: h.save,
	}, {
		Name: "bgsave", Since: "1.0.0", Summary: "Write the dump in the background.", Syntax: "[SCHEDULE]",
		Arity: -1, Flags: privileged, Run: h.backgroundSave,
	}, {
		Name: "lastsave", Since: "1.0.0", Summary: "Reply with the Unix time of the last complete dump.",
		Arity: 1, Flags: command.Loading | command.Stale | command.Fast, ACL: command.ACLAdmin | command.ACLDangerous,
		Tips: []string{command.TipRandomOutput},
		Run:  func(c *command.Call) error { return c.ReplyInt(int(saver.LastSave().Unix())) },
	}}}
}

func (h handlers) save(c *command.Call) error {
	if err := h.saver.SaveNow(); err != nil {
		return err
	}
	return c.ReplyOK()
}

func (h handlers) backgroundSave(c *command.Call) error {
	schedule := len(c.Args) == 2 && command.Is(c.Args[1], "schedule")
	if len(c.Args) > 1 && !schedule {
		return command.ErrSyntax
	}
	scheduled, err := h.saver.SaveInBackground(schedule)
	switch {
	case err != nil:
		return err
	case scheduled:
		c.Reply.Status("Background saving scheduled")
	default:
		c.Reply.Status("Background saving started")
	}
	return nil
}

func (h handlers) reload(c *command.Call) error {
	save, flush, options := true, true, rdb.Options{}
	for _, arg := range c.Args[2:] {
		var word command.Keyword
		switch string(word.Of(arg)) {
		case "merge":
			options.Merge = true
		case "noflush":
			flush = false
		case "nosave":
			save = false
		default:
			return command.Error("ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.")
		}
	}
	if save {
		if err := h.saver.SaveDump(); err != nil {
			return err
		}
	}
	if flush {
		h.saver.DropData()
	}
	_, err := h.saver.LoadFile(h.saver.DumpPath(), options)
	if !save || err != nil && flush {
		h.saver.Replaced()
	}
	if err != nil {
		h.Log.Warningf("DEBUG RELOAD failed: %v", err)
		return command.Error("ERR Error trying to load the RDB dump, check server logs.")
	}
	h.Log.Noticef("DB reloaded by DEBUG RELOAD")
	return c.ReplyOK()
}
