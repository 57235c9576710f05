package profiling

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
)

func (h handlers) slowlog() *command.Spec {
	const flags = anyState | command.Admin
	return &command.Spec{
		Name: "slowlog", Since: "2.2.12", Summary: "Read the log of slow commands.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "get", Since: "2.2.12", Summary: "Reply with the latest entries: 10, the given number, or with -1 all.",
			Syntax: "[count:int]", Arity: -2, Flags: flags, Tips: []string{command.TipAllNodes, command.TipRandomOutput}, Run: h.slowlogGet,
		}, {
			Name: "len", Since: "2.2.12", Summary: "Count the entries.",
			Arity: 2, Flags: flags, Tips: []string{command.TipAllNodes, command.TipSum, command.TipRandomOutput},
			Run: func(c *command.Call) error { return c.ReplyInt(len(h.SlowLog.Calls())) },
		}, {
			Name: "reset", Since: "2.2.12", Summary: "Drop the entries.",
			Arity: 2, Flags: flags, Tips: []string{command.TipAllNodes, command.TipAllSucceeded}, Run: h.slowlogReset,
		}, command.Help("6.2.0", 0)},
	}
}

func (h handlers) slowlogGet(c *command.Call) (err error) {
	count := int64(10)
	if len(c.Args) > 3 {
		return c.SubcommandError()
	}
	if len(c.Args) == 3 {
		if count, err = command.IntAtLeast(c.Args[2], -1, command.Error("ERR count should be greater than or equal to -1")); err != nil {
			return err
		}
	}
	calls := h.SlowLog.Calls()
	if count >= 0 && count < int64(len(calls)) {
		calls = calls[len(calls)-int(count):]
	}
	c.Reply.Array(len(calls))
	for _, call := range slices.Backward(calls) {
		c.Reply.Array(6)
		c.Reply.Int(call.ID)
		c.Reply.Int(call.At)
		c.Reply.Int(call.Duration.Microseconds())
		c.Reply.Array(len(call.Args))
		for _, arg := range call.Args {
			c.Reply.BulkString(arg)
		}
		c.Reply.BulkString(call.Address)
		c.Reply.BulkString(call.Name)
	}
	return nil
}

func (h handlers) slowlogReset(c *command.Call) error {
	h.SlowLog.Reset()
	return c.ReplyOK()
}
