package connection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/pubsub"
)

// filter chooses clients. Each part that is set must match.
type filter struct {
	id                  int64
	class               string
	address, ownAddress []byte
	ageMin              int64 // seconds
	except              *client.Client
	user                *acl.User
}

func (f *filter) matches(c *client.Client, now int64) bool {
	return c != f.except &&
		(f.user == nil || c.User == f.user) &&
		(f.id == 0 || c.ID == f.id) &&
		(f.class == "" || classOf(c) == f.class) &&
		(f.address == nil || c.Conn.RemoteAddr() == string(f.address)) &&
		(f.ownAddress == nil || c.Conn.LocalAddr() == string(f.ownAddress)) &&
		secondsSince(c.Created, now) >= f.ageMin
}

// secondsSince counts ticks of the second hand, as Redis does.
func secondsSince(then, now int64) int64 { return max(now/1000-then/1000, 0) }

func classOf(c *client.Client) string {
	switch {
	case c.Is(client.Primary):
		return "master"
	case c.Is(client.Replica):
		return "replica"
	case c.Is(client.Subscribed):
		return "pubsub"
	}
	return "normal"
}

func parseClass(arg []byte) (string, error) {
	if command.Is(arg, "slave") {
		return "replica", nil
	}
	for _, class := range []string{"normal", "pubsub", "master", "replica"} {
		if command.Is(arg, class) {
			return class, nil
		}
	}
	return "", command.Error("ERR Unknown client type '" + whole(arg) + "'")
}

// gone reports whether a client only waits for the end of the turn to be removed.
func gone(c *client.Client) bool {
	return c.Is(client.Closing) && (c.Conn.OutputLen() == 0 || c.Conn.Failed())
}

// matching returns clients in the order in which they connected.
func (h *handlers) matching(f *filter) []*client.Client {
	var found []*client.Client
	for c := range h.Clients {
		if !gone(c) && f.matches(c, h.Store.Now()) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b *client.Client) int { return cmp.Compare(a.ID, b.ID) })
	return found
}

func (h *handlers) describeSelf(c *command.Call) error {
	c.Reply.Verbatim("txt", h.appendLine(nil, h.Connection()))
	return nil
}

func (h *handlers) list(c *command.Call) error {
	h.EnforceClientLimit() // Nobody is shown above it.
	var clients []*client.Client
	switch args := c.Args[2:]; {
	case len(args) == 0:
		clients = h.matching(&filter{})
	case len(args) == 2 && command.Is(args[0], "type"):
		class, err := parseClass(args[1])
		if err != nil {
			return err
		}
		clients = h.matching(&filter{class: class})
	case len(args) >= 2 && command.Is(args[0], "id"):
		for _, arg := range args[1:] {
			id, ok := number.ParseInt(arg)
			if !ok {
				return command.Error("ERR Invalid client ID")
			}
			if found := h.ClientByID(id); found != nil && !gone(found) {
				clients = append(clients, found)
			}
		}
	default:
		return command.ErrSyntax
	}
	var text []byte
	for _, listed := range clients {
		text = h.appendLine(text, listed)
	}
	c.Reply.Verbatim("txt", text)
	return nil
}

func (h *handlers) appendLine(dst []byte, c *client.Client) []byte {
	queued, last, events := -1, "NULL", "r"
	if c.Is(client.InMulti) {
		queued = c.Queue.Len()
	}
	if c.LastCommand != nil {
		last = c.LastCommand.FullName
	}
	conn, now := c.Conn, h.Store.Now()
	if conn.OutputLen() > 0 {
		events = "rw"
	}
	// rbs, rbp and obl describe a fixed reply buffer. There is none, but parsers insist on them.
	return fmt.Appendf(dst, "id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d "+
		"sub=%d psub=%d ssub=%d multi=%d watch=%d qbuf=%d qbuf-free=%d argv-mem=%d multi-mem=%d "+
		"rbs=0 rbp=0 obl=0 oll=%d omem=%d tot-mem=%d "+
		"events=%s cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s tot-net-in=%d tot-net-out=%d tot-cmds=%d\n",
		c.ID, conn.RemoteAddr(), conn.LocalAddr(), conn.FD(), c.Name,
		secondsSince(c.Created, now), secondsSince(c.LastActive, now), h.flagLetters(c), c.DB.ID(),
		h.Broker.CountOf(c, pubsub.Channel), h.Broker.CountOf(c, pubsub.Pattern), h.Broker.CountOf(c, pubsub.Shard),
		queued, h.Watches.KeysOf(c),
		conn.InputLen(), max(conn.InputCap()-conn.InputLen(), 0), h.heldArgBytes(c), c.Queue.Size(),
		min(conn.OutputLen(), 1), conn.OutputLen()+c.Owed, h.MemoryOf(c)+c.Owed,
		events, last, c.User.Name, h.Tracker.RedirectOf(c), conn.Out.Protocol(), c.LibName, c.LibVersion,
		conn.BytesIn(), conn.BytesOut(), c.CommandCount)
}

// heldArgBytes is the size of the arguments that were copied out of the input buffer.
func (h *handlers) heldArgBytes(c *client.Client) (total int) {
	if waiter := h.Waiting.Of(c); waiter != nil {
		for _, arg := range waiter.Command.Args {
			total += len(arg)
		}
	}
	return total
}

func (h *handlers) flagLetters(c *client.Client) string {
	letters := ""
	add := func(set bool, letter string) {
		if set {
			letters += letter
		}
	}
	add(c.Is(client.Monitor), "O")
	add(c.Is(client.Replica), "S")
	add(c.Is(client.Primary), "M")
	add(c.Is(client.Subscribed), "P")
	add(c.Is(client.InMulti), "x")
	add(c.Is(client.Blocked) || h.Postponed(c), "b")
	if c.Is(client.Tracking) {
		tracking := h.Tracker.StateOf(c)
		letters += "t"
		add(tracking.BrokenRedirect, "R")
		add(tracking.Broadcast, "B")
	}
	add(h.Watches.Spoiled(c), "d")
	add(c.Is(client.Closing), "c")
	add(c.Conn.IsUnix(), "U")
	add(c.ReadsReplica, "r")
	add(c.NoEvict, "e")
	add(c.Is(client.NoTouch), "T")
	return cmp.Or(letters, "N")
}

func (h *handlers) kill(c *command.Call) error {
	if len(c.Args) == 3 {
		if h.closeAll(&filter{address: c.Args[2]}) == 0 {
			return command.Error("ERR No such client")
		}
		return c.ReplyOK()
	}
	f := filter{except: h.Connection()}
	for rest := c.Args[2:]; len(rest) > 0; rest = rest[2:] {
		if len(rest) == 1 {
			return command.ErrSyntax
		}
		if err := h.narrow(&f, rest[0], rest[1]); err != nil {
			return err
		}
	}
	return c.ReplyInt(h.closeAll(&f))
}

// narrow adds one of CLIENT KILL's options to a filter.
func (h *handlers) narrow(f *filter, option, value []byte) (err error) {
	var word command.Keyword
	switch string(word.Of(option)) {
	case "id":
		f.id, err = command.IntAtLeast(value, 1, command.Error("ERR client-id should be greater than 0"))
	case "type":
		f.class, err = parseClass(value)
	case "addr":
		f.address = value
	case "laddr":
		f.ownAddress = value
	case "user":
		if f.user = h.Users.Find(string(value)); f.user == nil {
			err = command.Error("ERR No such user '" + whole(value) + "'")
		}
	case "maxage":
		if f.ageMin, err = command.Int(value); err != nil {
			err = command.Error("ERR maxage is not an integer or out of range")
		} else if f.ageMin <= 0 {
			err = command.Error("ERR maxage should be greater than 0")
		}
	case "skipme":
		if f.except = nil; command.Is(value, "yes") {
			f.except = h.Connection()
		} else if !command.Is(value, "no") {
			err = command.ErrSyntax
		}
	default:
		err = command.ErrSyntax
	}
	return err
}

func (h *handlers) closeAll(f *filter) int {
	victims := h.matching(f)
	for _, victim := range victims {
		if victim == h.Connection() {
			victim.CloseAfterReply()
		} else {
			victim.Close()
			victim.Conn.Sever()
		}
	}
	return len(victims)
}
