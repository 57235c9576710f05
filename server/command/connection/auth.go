package connection

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/info"
)

// defaultUser is the only user there is.
const defaultUser = "default"

func (h *handlers) auth(c *command.Call) error {
	user, password := []byte(defaultUser), c.Args[len(c.Args)-1]
	switch {
	case len(c.Args) > 3:
		return command.ErrSyntax
	case len(c.Args) == 3:
		user = c.Args[1]
	case h.Config.RequirePass == "":
		return command.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := h.logIn(user, password); err != nil {
		return err
	}
	return c.ReplyOK()
}

func (h *handlers) logIn(user, password []byte) error {
	// Comparing digests hides the password's length as well as its bytes.
	given, wanted := sha256.Sum256(password), sha256.Sum256([]byte(h.Config.RequirePass))
	matches := subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 || h.Config.RequirePass == ""
	if !matches || string(user) != defaultUser {
		h.failedLogins++
		return command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	h.Connection().SetAuthenticated(true)
	return nil
}

// followPassword applies the limits on strangers' input only while there is a password.
func (h *handlers) followPassword() {
	for c := range h.Clients {
		c.Conn.SetAuthenticated(!h.MustAuthenticate(c))
	}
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
		if err := h.logIn(credentials[0], credentials[1]); err != nil {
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
	w.Map(7)
	w.BulkString("server")
	w.BulkString("redis") // Some clients refuse any other name.
	w.BulkString("version")
	w.BulkString(info.RedisVersion)
	w.BulkString("proto")
	w.Int(protocol)
	w.BulkString("id")
	w.Int(caller.ID)
	w.BulkString("mode")
	w.BulkString("standalone")
	w.BulkString("role")
	w.BulkString("master")
	w.BulkString("modules")
	w.Array(0)
	return nil
}
