package executor

import (
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/pubsub"
	"github.com/kermes-db/kermes/server/transport"
)

// strangerOutputBytesMax bounds the unread refusals of a client that has never
// logged in. It holds those of a pipeline of several thousand commands.
const strangerOutputBytesMax = 256 << 10

// LogIn makes a client a user that it has proved to be.
func (e *Executor) LogIn(c *client.Client, user *acl.User) {
	c.SetUser(user, true)
	e.ApplyOutputLimit(c)
}

// MustAuthenticate reports whether a client has to log in before anything else.
func (e *Executor) MustAuthenticate(c *client.Client) bool {
	return c.Is(client.Unauthenticated) && !e.Users.Default.Open()
}

// logOut makes a client the default user, as far as that needs no password.
func (e *Executor) logOut(c *client.Client) { c.SetUser(e.Users.Default, e.Users.Default.Open()) }

// Certified logs a client in as the user that its certificate names.
func (h *connections) Certified(conn *transport.Conn, commonName string) {
	if conn.Owner == noOwner || h.Config.TLS.AuthClientsUser != "CN" || commonName == "" {
		return
	}
	e, c := (*Executor)(h), h.clients.slots[conn.Owner]
	if user := e.Users.Find(commonName); user != nil && user.Enabled() {
		e.LogIn(c, user)
	} else {
		e.LogDenial(c, acl.NewDenial(acl.DeniedCertificate, acl.TopLevel, nil, []byte(commonName)))
	}
}

// Denies reports whether a connection's user may not make a call, and then logs that.
func (e *Executor) Denies(c *client.Client, spec *command.Spec, args [][]byte, context acl.Context) (acl.Verdict, bool) {
	if !c.Is(client.Restricted) || c.User.Allows(spec, args) {
		return acl.Verdict{}, false
	}
	verdict := c.User.Check(spec, args)
	e.LogDenial(c, acl.NewDenial(verdict.Reason, context, verdict.Object(spec, args), []byte(c.User.Name)))
	return verdict, true
}

// LogDenial adds to ACL LOG.
func (e *Executor) LogDenial(c *client.Client, d acl.Denial) {
	e.Denials.Add(d, e.Hooks.DescribeClient(c), time.Now().UnixMilli(), e.Config.ACLLogMaxLen)
}

// checkAccess is Denies for a command that the client sent itself.
func (e *Executor) checkAccess(c *client.Client, spec *command.Spec, args [][]byte) error {
	if verdict, denied := e.Denies(c, spec, args, c.Context()); denied {
		return command.Error("NOPERM " + verdict.Message(c.User, spec))
	}
	return nil
}

// ReadsAnyKey reports whether the running command may read keys that it does not name.
func (e *Executor) ReadsAnyKey(call *command.Call) bool {
	c := e.Connection()
	return !c.Is(client.Restricted) || c.User.ReadsAnyKey(call.Spec, call.Args)
}

// FollowUsers is called after users have changed. It closes the clients whose
// user is gone, or may no longer have one of their subscriptions.
func (e *Executor) FollowUsers() {
	for c := range e.Clients {
		if c.Is(client.Primary) {
			continue
		}
		c.Set(client.Restricted, !c.User.Unrestricted())
		// The limits on strangers apply only while there is a login to make.
		c.Conn.SetAuthenticated(!e.MustAuthenticate(c))
		e.ApplyOutputLimit(c)
		if e.Users.Find(c.User.Name) == c.User && e.mayListen(c) {
			continue
		}
		if e.Broker.UnsubscribeAll(c); c == e.Connection() {
			c.CloseAfterReply()
		} else {
			c.Close()
		}
	}
}

func (e *Executor) mayListen(c *client.Client) bool {
	if !c.Is(client.Subscribed) || !c.Is(client.Restricted) {
		return true
	}
	for _, kind := range []pubsub.Kind{pubsub.Channel, pubsub.Pattern, pubsub.Shard} {
		if slices.ContainsFunc(e.Broker.NamesOf(c, kind), func(name []byte) bool { return !c.User.MayListen(name, kind == pubsub.Pattern) }) {
			return false
		}
	}
	return true
}
