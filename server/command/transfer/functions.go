package transfer

import (
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
)

func (h *handlers) functionDump(c *command.Call) error {
	payload, err := h.dumper.Libraries(h.Scripts.Sources())
	if err == nil {
		c.Reply.Bulk(payload)
	}
	return err
}

func (h *handlers) functionRestore(c *command.Call) error {
	policy := scripting.Append
	switch {
	case len(c.Args) > 4:
		return c.SubcommandError()
	case len(c.Args) == 3, command.Is(c.Args[3], "append"):
	case command.Is(c.Args[3], "replace"):
		policy = scripting.Replace
	case command.Is(c.Args[3], "flush"):
		policy = scripting.Flush
	default:
		return command.Error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	sources, err := rdb.ReadLibraries(c.Args[2])
	if err == nil {
		err = h.Scripts.RestoreLibraries(sources, policy, scripting.LoadTimeMax(c.Replayed()))
	}
	if err != nil {
		return err
	}
	h.Store.CountChanges(1)
	if payload, ok := rdbcodec.AsOldest(c.Args[2]); ok {
		c.PropagateAs("FUNCTION").Word("RESTORE").Arg(payload).Args(c.Args[3:])
	}
	return c.ReplyOK()
}
