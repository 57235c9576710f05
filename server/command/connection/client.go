package connection

import (
	"slices"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

const errClientName command.Error = "ERR Client names cannot contain spaces, newlines or special characters."

func (h *handlers) clientSubcommands() []*command.Spec {
	const (
		own    = anyState | command.NoScript
		others = own | command.Admin
	)
	everywhere, random := []string{command.TipAllNodes, command.TipAllSucceeded}, []string{command.TipRandomOutput}
	return []*command.Spec{{
		Name: "id", Since: "5.0.0", Summary: "Reply with this connection's number.",
		Arity: 2, Flags: own, Run: h.id,
	}, {
		Name: "getname", Since: "2.6.9", Summary: "Reply with this connection's name.",
		Arity: 2, Flags: own, Run: h.getName,
	}, {
		Name: "setname", Since: "2.6.9", Summary: "Name this connection.", Syntax: "connection-name",
		Arity: 3, Flags: own, Tips: everywhere, Run: h.setName,
	}, {
		Name: "setinfo", Since: "7.2.0", Summary: "Say which library this connection comes from.",
		Syntax: "<LIB-NAME libname|LIB-VER libver>",
		Arity:  4, Flags: own, Tips: everywhere, Run: h.setInfo,
	}, {
		Name: "reply", Since: "3.2.0", Summary: "Turn replies on or off, or skip the next one.", Syntax: "<ON|OFF|SKIP>",
		Arity: 3, Flags: own, Run: h.reply,
	}, {
		Name: "no-evict", Since: "7.0.0", Summary: "Spare this connection from maxmemory-clients, or not.", Syntax: "<ON|OFF>",
		Arity: 3, Flags: others, Run: h.toggle(func(c *client.Client, on bool) { c.NoEvict = on }),
	}, {
		Name: "no-touch", Since: "7.2.0", Summary: "Keep this connection's commands from counting as uses of their keys, or not.",
		Syntax: "<ON|OFF>", Arity: 3, Flags: own, Run: h.toggle(func(c *client.Client, on bool) { c.Set(client.NoTouch, on) }),
	}, {
		Name: "info", Since: "6.2.0", Summary: "Describe this connection.",
		Arity: 2, Flags: own, Tips: random, Run: h.describeSelf,
	}, {
		Name: "list", Since: "2.4.0", Summary: "Describe connections, one to a line.",
		Syntax: "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID client-id:int...]",
		Arity:  -2, Flags: others, Tips: random, Run: h.list,
	}, {
		Name: "kill", Since: "2.4.0", Summary: "Close the connections that pass every filter.",
		Syntax: "<address|<ID client-id:int|TYPE <NORMAL|MASTER|SLAVE|REPLICA|PUBSUB>|USER username|" +
			"ADDR address|LADDR address|SKIPME <YES|NO>|MAXAGE seconds:int>...>",
		Arity: -3, Flags: others, Run: h.kill,
	}, {
		Name: "unblock", Since: "5.0.0", Summary: "End another connection's wait in a blocking command.",
		Syntax: "client-id:int [TIMEOUT|ERROR]",
		Arity:  -3, Flags: others, Run: h.unblock,
	}, {
		Name: "pause", Since: "3.0.0", Summary: "Hold back all commands, or those that write, for some milliseconds.",
		Syntax: "timeout:int [WRITE|ALL]", Arity: -3, Flags: others, Run: h.pause,
	}, {
		Name: "unpause", Since: "6.2.0", Summary: "End a pause early.",
		Arity: 2, Flags: others, Run: h.unpause,
	}, command.Help("5.0.0", 0)}
}

// isOneWord reports whether text can stand in a line of CLIENT LIST.
func isOneWord(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b < '!' || b > '~' })
}

// whole is an argument for an error that Redis does not shorten.
func whole(arg []byte) string { return command.Excerpt(arg, len(arg)) }

func (h *handlers) id(c *command.Call) error {
	c.Reply.Int(h.Connection().ID)
	return nil
}

func (h *handlers) getName(c *command.Call) error {
	name := h.Connection().Name
	if name == "" {
		return c.ReplyNull()
	}
	c.Reply.BulkString(name)
	return nil
}

func (h *handlers) setName(c *command.Call) error {
	if !isOneWord(c.Args[2]) {
		return errClientName
	}
	h.Connection().Name = string(c.Args[2])
	return c.ReplyOK()
}

func (h *handlers) setInfo(c *command.Call) error {
	attribute, value := c.Args[2], c.Args[3]
	var field *string
	switch {
	case command.Is(attribute, "lib-name"):
		field = &h.Connection().LibName
	case command.Is(attribute, "lib-ver"):
		field = &h.Connection().LibVersion
	default:
		return command.Error("ERR Unrecognized option '" + whole(attribute) + "'")
	}
	if !isOneWord(value) {
		return command.Error("ERR " + string(attribute) + " cannot contain spaces, newlines or special characters.")
	}
	*field = string(value)
	return c.ReplyOK()
}

func (h *handlers) toggle(set func(*client.Client, bool)) func(*command.Call) error {
	return func(c *command.Call) error {
		on := command.Is(c.Args[2], "on")
		if !on && !command.Is(c.Args[2], "off") {
			return command.ErrSyntax
		}
		set(h.Connection(), on)
		return c.ReplyOK()
	}
}

func (h *handlers) reply(c *command.Call) error {
	caller := h.Connection()
	switch mode := c.Args[2]; {
	case command.Is(mode, "on"):
		caller.Set(client.Muted, false)
		return c.ReplyOK()
	case command.Is(mode, "off"):
		caller.Set(client.ReplyOff, true)
	case command.Is(mode, "skip"):
		caller.Set(client.ReplySkipNext, !caller.Is(client.ReplyOff))
	default:
		return command.ErrSyntax
	}
	if h.Nested() {
		// EXEC has announced a reply for each command.
		return c.ReplyOK()
	}
	return nil
}

func (h *handlers) unblock(c *command.Call) error {
	var reason error
	switch {
	case len(c.Args) > 4:
		return c.SubcommandError()
	case len(c.Args) == 3 || command.Is(c.Args[3], "timeout"):
	case command.Is(c.Args[3], "error"):
		reason = command.Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
	default:
		return command.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	target := h.ClientByID(id)
	return c.ReplyBool(target != nil && h.Unblock(target, reason))
}

func (h *handlers) pause(c *command.Call) error {
	pause := executor.PauseAll
	switch {
	case len(c.Args) > 4:
		return c.SubcommandError()
	case len(c.Args) == 3 || command.Is(c.Args[3], "all"):
	case command.Is(c.Args[3], "write"):
		pause = executor.PauseWrites
	default:
		return command.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	end, err := c.TimeoutMillis(c.Args[2])
	if err != nil {
		return err
	}
	// A timeout of 0 comes back as no deadline, which here is one that has passed.
	if end > c.Now() || h.PausedFor(executor.ForClient) {
		h.Pause(executor.ForClient, pause, end)
	}
	return c.ReplyOK()
}

func (h *handlers) unpause(c *command.Call) error {
	h.Unpause(executor.ForClient)
	return c.ReplyOK()
}
