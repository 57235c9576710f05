package streams

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

func pendingSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "xack", Since: "5.0.0", Summary: "Take entries off a group's pending list.", Syntax: "key group id...",
		Arity: -4, Flags: fastWrite, Keys: command.KeyAt(1, updates), Run: xack,
	}, {
		Name: "xnack", Since: "8.8.0", Summary: "Release pending entries for any consumer to claim at once.",
		Syntax: "key group <SILENT|FAIL|FATAL> " + idsSyntax + " [RETRYCOUNT count:int] [FORCE]",
		Arity:  -7, Flags: fastWrite, Keys: command.KeyAt(1, updates), Run: xnack,
	}, {
		Name: "xpending", Since: "5.0.0", Summary: "Sum up or list the entries that a group has yet to acknowledge.",
		Syntax: "key group [[IDLE min-idle-time:int] start end count:int [consumer]]",
		Arity:  -3, Flags: command.ReadOnly, Tips: []string{command.TipRandomOutput}, Keys: command.KeyAt(1, reads), Run: xpending,
	}}
}

func xack(c *command.Call) error {
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], counted); err != nil {
		return err
	}
	g, found := s.EditGroup(c.Args[2])
	if !found {
		return c.ReplyInt(0)
	}
	var buffer idBuffer
	ids, err := parseIDs(buffer[:0], c.Args[3:])
	if err != nil {
		return err
	}
	acked := 0
	for _, id := range ids {
		if g.Ack(id) {
			acked++
		}
	}
	countChanges(c, acked)
	return c.ReplyInt(acked)
}

// release is the arguments of XNACK.
type release struct {
	ids    [][]byte
	count  int64 // of deliveries; negative to keep the present one, less refund
	refund int64
	force  bool
}

func parseRelease(mode []byte, args [][]byte) (o release, err error) {
	var word command.Keyword
	switch o.count = -1; string(word.Of(mode)) {
	case "silent":
		o.refund = 1
	case "fatal":
		o.count = math.MaxInt64
	case "fail":
	default:
		return o, command.Error("ERR mode must be SILENT, FAIL, or FATAL")
	}
	for len(args) > 0 {
		switch keyword := word.Of(args[0]); {
		case string(keyword) == "force":
			o.force, args = true, args[1:]
		case len(args) > 1 && string(keyword) == "retrycount":
			if o.count, err = command.Int(args[1]); o.count < 0 {
				err = command.Error("ERR Invalid RETRYCOUNT value, must be >= 0")
			}
			args = args[2:]
		case len(args) > 1 && string(keyword) == "ids":
			count, err := command.IntIn(args[1], 1, math.MaxInt32)
			if err != nil {
				return o, command.Error("ERR numids must be a positive integer")
			}
			if count > int64(len(args)-2) {
				return o, command.Error("ERR number of IDs doesn't match numids")
			}
			o.ids, args = args[2:2+count], args[2+count:]
		default:
			err = command.Error("ERR Unrecognized XNACK option " + quoted(args[0]))
		}
		if err != nil {
			return o, err
		}
	}
	if o.ids == nil {
		return o, command.Error("ERR syntax error, expected IDS keyword")
	}
	return o, nil
}

func xnack(c *command.Call) error {
	var s stream.Stream
	g, err := editGroup(c, &s, uncounted)
	if err != nil {
		return err
	}
	o, err := parseRelease(c.Args[3], c.Args[4:])
	if err != nil {
		return err
	}
	var buffer idBuffer
	ids, err := parseIDs(buffer[:0], o.ids)
	if err != nil {
		return err
	}
	released := 0
	for _, id := range ids {
		last, pending := g.Delivery(id)
		if !pending && (!o.force || !s.Has(id)) {
			continue
		}
		if released++; o.count >= 0 {
			g.Release(id, o.count)
		} else {
			g.Release(id, max(last.Count-o.refund, 0))
		}
	}
	if countChanges(c, released); released > 0 {
		s.Key.Wake()
	}
	return c.ReplyInt(released)
}

// pendingQuery is the arguments of XPENDING's long form.
type pendingQuery struct {
	minIdle, count int64
	start, end     stream.ID
	consumer       [][]byte // its name comes first, if there is one
}

func parsePendingQuery(args [][]byte) (q pendingQuery, err error) {
	const required, most = 3, 6
	if len(args) < required || len(args) > most {
		return q, command.ErrSyntax
	}
	if command.Is(args[0], "idle") {
		if q.minIdle, err = command.Int(args[1]); err != nil {
			return q, err
		}
		if args = args[2:]; len(args) < required {
			return q, command.ErrSyntax
		}
	}
	if q.count, err = command.Int(args[2]); err == nil {
		q.start, q.end, err = parseInterval(args[0], args[1])
	}
	q.consumer = args[required:]
	return q, err
}

func xpending(c *command.Call) (err error) {
	var q pendingQuery
	summary := len(c.Args) == 3
	if !summary {
		if q, err = parsePendingQuery(c.Args[3:]); err != nil {
			return err
		}
	}
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], counted); err != nil {
		return err
	}
	switch g, found := s.Group(c.Args[2]); {
	case !found:
		return noKeyOrGroup(c.Args[1], c.Args[2])
	case summary:
		replyPendingSummary(c, &g)
	default:
		q.reply(c, &g)
	}
	return nil
}

func replyPendingSummary(c *command.Call, g *stream.Group) {
	c.Reply.Array(4)
	if c.Reply.Int(int64(g.PendingCount())); g.PendingCount() == 0 {
		c.Reply.Null()
		c.Reply.Null()
		c.Reply.NullArray()
		return
	}
	first, last := g.PendingRange()
	replyID(c, first)
	replyID(c, last)
	consumers := g.Consumers(true)
	c.Reply.Array(len(consumers))
	for _, consumer := range consumers {
		c.Reply.Array(2)
		c.Reply.Bulk(g.NameOf(consumer))
		c.Reply.BulkInt(int64(consumer.PendingCount()))
	}
}

func (q *pendingQuery) reply(c *command.Call, g *stream.Group) {
	header, written := c.Reply.Defer(), int64(0)
	write := func(id stream.ID, last stream.Delivery) bool {
		if written >= q.count || q.end.Less(id) {
			return false
		}
		if idleFor(last, q.minIdle, c.Now()) {
			idle := max(c.Now()-last.Time, 0)
			if written++; last.Released() {
				idle = -1
			}
			replyDelivery(c, g, id, last, idle)
		}
		return true
	}
	if len(q.consumer) == 0 {
		g.Pending(q.start)(write)
	} else if consumer, found := g.Consumer(q.consumer[0]); found {
		g.PendingOf(consumer, q.start)(write)
	}
	c.Reply.SetArray(header, int(written))
}

func replyDelivery(c *command.Call, g *stream.Group, id stream.ID, last stream.Delivery, millis int64) {
	c.Reply.Array(4)
	replyID(c, id)
	c.Reply.Bulk(g.Owner(last))
	c.Reply.Int(millis)
	c.Reply.Int(last.Count)
}
