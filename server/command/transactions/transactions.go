// Package transactions is MULTI and its companions. The executor does the queueing.
package transactions

import (
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

type handlers struct{ *executor.Executor }

// Family returns the commands.
func Family(e *executor.Executor) command.Family {
	const (
		anyState = command.NoScript | command.Loading | command.Stale
		control  = anyState | command.Fast | command.AllowBusy
	)
	h := handlers{e}
	return command.Family{Group: "transactions", ACL: command.ACLTransaction, Specs: []*command.Spec{{
		Name: "multi", Since: "1.2.0", Summary: "Start to queue commands for EXEC.",
		Arity: 1, Flags: control | command.Unqueued, Run: h.multi,
	}, {
		Name: "exec", Since: "1.2.0", Summary: "Run the queued commands with nothing in between.",
		Arity: 1, Flags: anyState | command.SkipSlowlog | command.Unqueued, Run: h.exec,
	}, {
		Name: "discard", Since: "2.0.0", Summary: "Drop the queued commands.",
		Arity: 1, Flags: control | command.Unqueued, Run: h.discard,
	}, {
		Name: "watch", Since: "2.2.0", Summary: "Make the next EXEC fail if any of these keys changes first.", Syntax: "key...",
		Arity: -2, Flags: control | command.Unqueued, Keys: command.KeysFrom(1, command.RO), Run: h.watch,
	}, {
		Name: "unwatch", Since: "2.2.0", Summary: "Forget the watched keys.",
		Arity: 1, Flags: control, Run: h.unwatch,
	}}}
}

func (h handlers) multi(c *command.Call) error {
	caller := h.Client()
	if caller.Is(client.InMulti) {
		return command.Error("ERR MULTI calls can not be nested")
	}
	caller.Flags |= client.InMulti
	return c.ReplyOK()
}

func (h handlers) exec(c *command.Call) error {
	caller := h.Client()
	if !caller.Is(client.InMulti) {
		return command.Error("ERR EXEC without MULTI")
	}
	defer h.EndTransaction(caller)
	if caller.Queue.Refused {
		return command.Error("EXECABORT Transaction discarded because of previous errors.")
	}
	if h.Watches.Spoiled(caller) {
		c.Reply.NullArray()
		return nil
	}
	h.Watches.Unwatch(caller)
	c.Reply.Array(caller.Queue.Len())
	for spec, args := range caller.Queue.All {
		if verdict, denied := h.Denies(caller, spec, args, acl.InTransaction); denied {
			spec.Stats.Rejected++
			h.ReplyError(c.Reply, noLongerAllowed(verdict.Reason))
		} else {
			h.Call(caller, spec, args, c.Reply)
		}
	}
	return nil
}

func noLongerAllowed(reason acl.Reason) error {
	return command.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
		"This command is no longer allowed for the following reason: no permission to " + map[acl.Reason]string{
		acl.DeniedCommand: "execute the command or subcommand",
		acl.DeniedKey:     "touch the specified keys",
		acl.DeniedChannel: "access one of the channels used as arguments",
	}[reason])
}

func (h handlers) discard(c *command.Call) error {
	if !h.Client().Is(client.InMulti) {
		return command.Error("ERR DISCARD without MULTI")
	}
	h.EndTransaction(h.Client())
	return c.ReplyOK()
}

func (h handlers) watch(c *command.Call) error {
	if h.Client().Is(client.InMulti) {
		return command.Error("ERR WATCH inside MULTI is not allowed")
	}
	for _, name := range c.Args[1:] {
		h.Watches.Watch(h.Client(), name)
	}
	return c.ReplyOK()
}

func (h handlers) unwatch(c *command.Call) error {
	h.Watches.Unwatch(h.Client())
	return c.ReplyOK()
}
