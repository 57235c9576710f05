package connection

import (
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/info"
)

func (h *handlers) auth(c *command.Call) error {
	user, password := []byte(acl.DefaultName), c.Args[len(c.Args)-1]
	switch {
	case len(c.Args) > 3:
		return command.ErrSyntax
	case len(c.Args) == 3:
		user = c.Args[1]
	case h.Users.Default.NoPassword():
		return command.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := h.logIn(c, user, password); err != nil {
		return err
	}
	return c.ReplyOK()
}

func (h *handlers) logIn(c *command.Call, name, password []byte) error {
	caller, user := h.Connection(), h.Users.Authenticate(name, password)
	if user == nil {
		h.LogDenial(caller, acl.NewDenial(acl.DeniedLogin, caller.Context(), c.Args[0], name))
		return command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	h.LogIn(caller, user)
	return nil
}

func (h *handlers) hello(c *command.Call) error {
	caller, protocol := h.Connection(), int64(c.Reply.Protocol())
	if len(c.Args) > 1 {
		var ok bool
		if protocol, ok = number.ParseInt(c.Args[1]); !ok {
			return command.Error("ERR Protocol version is not an integer or out of range")
		}
		if protocol != 2 && protocol != 3 {
			return command.Error("NOPROTO unsupported protocol version")
		}
	}

	var credentials [][]byte
	name := caller.Name
	for rest := c.Args[min(2, len(c.Args)):]; len(rest) > 0; {
		switch {
		case command.Is(rest[0], "auth") && len(rest) >= 3:
			credentials, rest = rest[1:3], rest[3:]
		case command.Is(rest[0], "setname") && len(rest) >= 2:
			if !isOneWord(rest[1]) {
				return errClientName
			}
			name, rest = string(rest[1]), rest[2:]
		default:
			return command.Error("ERR Syntax error in HELLO option '" + whole(rest[0]) + "'")
		}
	}
	if credentials != nil {
		if err := h.logIn(c, credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if caller.Is(client.Unauthenticated) {
		return command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the " +
			"RESP protocol version at the same time")
	}

	caller.Name = name
	w := c.Reply
	w.SetProtocol(int(protocol))
	if h.Config.Sentinel.On {
		w.Map(6) // It has no role.
	} else {
		w.Map(7)
	}
	w.BulkString("server")
	w.BulkString("redis") // Some clients refuse any other name.
	w.BulkString("version")
	w.BulkString(info.RedisVersion)
	w.BulkString("proto")
	w.Int(protocol)
	w.BulkString("id")
	w.Int(caller.ID)
	w.BulkString("mode")
	w.BulkString(h.Config.Mode())
	if !h.Config.Sentinel.On {
		role := "master"
		if h.Following() {
			role = "replica"
		}
		w.BulkString("role")
		w.BulkString(role)
	}
	w.BulkString("modules")
	w.Array(0)
	return nil
}
