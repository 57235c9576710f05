// Package connection is the commands about a client's own connection, and CLIENT.
package connection

import (
	"math"
	"strings"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

type handlers struct {
	*executor.Executor
}

const (
	anyState  = command.Loading | command.Stale
	handshake = anyState | command.NoScript | command.Fast | command.NoAuth | command.AllowBusy
	leaving   = handshake | command.Unqueued | command.WhileSubscribed
)

// Family returns the commands.
func Family(e *executor.Executor) command.Family {
	h := &handlers{Executor: e}
	e.Hooks.DescribeClient = func(c *client.Client) string { return strings.TrimSuffix(string(h.appendLine(nil, c)), "\n") }

	return command.Family{Group: "connection", ACL: command.ACLConnection, Specs: []*command.Spec{{
		Name: "ping", Since: "1.0.0", Summary: "Reply with PONG, or with the message.", Syntax: "[message]",
		Arity: -1, Flags: command.Fast | command.WhileSubscribed,
		Tips: []string{command.TipAllShards, command.TipAllSucceeded}, Run: h.ping,
	}, {
		Name: "echo", Since: "1.0.0", Summary: "Reply with the message.", Syntax: "message",
		Arity: 2, Flags: anyState | command.Fast, Run: echo,
	}, {
		Name: "select", Since: "1.0.0", Summary: "Switch to another database.", Syntax: "index:int",
		Arity: 2, Flags: anyState | command.Fast, Run: h.selectDB,
	}, {
		Name: "quit", Since: "1.0.0", Summary: "Close the connection once its replies are sent.",
		Arity: -1, Flags: leaving, Run: h.quit,
	}, {
		Name: "reset", Since: "6.2.0", Summary: "Make the connection as it was when it was opened.",
		Arity: 1, Flags: leaving, Run: h.reset,
	}, {
		Name: "auth", Since: "1.0.0", Summary: "Log in.", Syntax: "[username] password",
		Arity: -2, Flags: handshake, Secrets: command.SecretsFrom(1), Run: h.auth,
	}, {
		Name: "hello", Since: "6.0.0", Summary: "Choose the protocol, log in and learn about the server.",
		Syntax: "[protover:int [AUTH username password] [SETNAME clientname]]",
		Arity:  -1, Flags: handshake, Secrets: command.SecretsAfter(1, map[string]int{"auth": 2}), Run: h.hello,
	}, {
		Name: "client", Since: "2.4.0", Summary: "Inspect and manage connections.",
		Arity: -2, Subcommands: h.clientSubcommands(),
	}}}
}

func (h *handlers) ping(c *command.Call) error {
	switch {
	case len(c.Args) > 2:
		return c.Spec.ArityError()
	case h.Client().Is(client.Subscribed) && c.Reply.Protocol() == 2:
		// A RESP2 subscriber expects nothing but arrays.
		var message []byte
		if len(c.Args) == 2 {
			message = c.Args[1]
		}
		c.Reply.Array(2)
		c.Reply.BulkString("pong")
		c.Reply.Bulk(message)
	case len(c.Args) == 2:
		c.Reply.Bulk(c.Args[1])
	default:
		c.Reply.Status("PONG")
	}
	return nil
}

func echo(c *command.Call) error {
	c.Reply.Bulk(c.Args[1])
	return nil
}

func (h *handlers) selectDB(c *command.Call) error {
	if id, err := command.IntIn(c.Args[1], math.MinInt32, math.MaxInt32); err == nil && id != 0 {
		if err := c.NotInCluster("ERR SELECT is not allowed in cluster mode"); err != nil {
			return err
		}
	}
	db, err := c.DBAt(c.Args[1])
	if err != nil {
		return err
	}
	h.Client().DB = db
	return c.ReplyOK()
}

func (h *handlers) quit(c *command.Call) error {
	h.Connection().CloseAfterReply()
	return c.ReplyOK()
}

func (h *handlers) reset(c *command.Call) error {
	h.Reset(h.Connection())
	c.Reply.Status("RESET")
	return nil
}
