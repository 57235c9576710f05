package streams

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

func rangeSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "xlen", Since: "5.0.0", Summary: "Count the entries of a stream.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly | command.Fast, Keys: command.KeyAt(1, command.RO), Run: xlen,
	}, {
		Name: "xrange", Since: "5.0.0", Summary: "Read the entries between two IDs.",
		Syntax: "key start end [COUNT count:int]",
		Arity:  -4, Flags: command.ReadOnly, Keys: command.KeyAt(1, reads),
		Run: func(c *command.Call) error { return xrange(c, c.Args[2], c.Args[3], forward) },
	}, {
		Name: "xrevrange", Since: "5.0.0", Summary: "Read the entries between two IDs, the newest first.",
		Syntax: "key end start [COUNT count:int]",
		Arity:  -4, Flags: command.ReadOnly, Keys: command.KeyAt(1, reads),
		Run: func(c *command.Call) error { return xrange(c, c.Args[3], c.Args[2], backward) },
	}}
}

type direction bool

const (
	forward  direction = false
	backward direction = true

	unlimited = math.MaxInt64
)

func xlen(c *command.Call) error {
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], counted); err != nil {
		return err
	}
	if !s.Exists() {
		return c.ReplyInt(0)
	}
	return c.ReplyInt(s.Len())
}

func xrange(c *command.Call, startArg, endArg []byte, way direction) error {
	start, end, err := parseInterval(startArg, endArg)
	if err != nil {
		return err
	}
	count := int64(unlimited)
	for args := c.Args[4:]; len(args) > 0; args = args[2:] {
		if len(args) < 2 || !command.Is(args[0], "count") {
			return command.ErrSyntax
		}
		if count, err = command.Int(args[1]); err != nil {
			return err
		}
	}
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], counted); err != nil {
		return err
	}
	if s.Exists() && count <= 0 {
		c.Reply.NullArray()
		return nil
	}
	switch at := s.Cursor(); {
	case !s.Exists():
		c.Reply.Array(0)
	case way == forward && at.Seek(start) && !end.Less(at.ID):
		replyEntries(c, &at, end, count, forward)
	case way == backward && at.SeekBack(end) && !at.ID.Less(start):
		replyEntries(c, &at, start, count, backward)
	default:
		c.Reply.Array(0)
	}
	return nil
}

// replyEntries writes an array of the entry at the cursor and those after it,
// as far as the ID last and at most count.
func replyEntries(c *command.Call, at *stream.Cursor, last stream.ID, count int64, way direction) {
	if count == 1 || at.ID == last {
		c.Reply.Array(1)
		replyEntry(c, at)
		return
	}
	header, written := c.Reply.Defer(), int64(0)
	for more := true; more; {
		replyEntry(c, at)
		switch written++; {
		case written == count:
			more = false
		case way == forward:
			more = at.Next() && !last.Less(at.ID)
		default:
			more = at.Previous() && !at.ID.Less(last)
		}
	}
	c.Reply.SetArray(header, int(written))
}
