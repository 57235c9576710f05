package streams

import (
	"math"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/stream"
)

func xreadgroup(c *command.Call) error {
	var r reading
	if err := r.parse(c, true); err != nil {
		return err
	}
	var buffer idBuffer
	var s stream.Stream
	after := buffer[:0]
	for i, key := range r.keys {
		if err := s.Open(c.DB, key, counted); err != nil {
			return err
		}
		if _, found := s.Group(r.group); !found {
			return noKeyOrGroup(key, r.group) + " in XREADGROUP with GROUP option"
		}
		id, err := groupPosition(r.ids[i])
		if err != nil {
			return err
		}
		after = append(after, id)
	}
	for i, key := range r.keys {
		r.reopen(c, &s, key)
		d := delivery{key: key}
		d.group, _ = s.EditGroup(r.group)
		if d.enter(c, r.consumer); after[i] == stream.MaxID() {
			r.serveNew(c, &s, &d)
		} else {
			r.claims = false // In Redis CLAIM ends here for the later keys too.
			r.serveHistory(c, &s, &d, after[i])
		}
		d.announceConsumer(c)
	}
	if r.finish(c) {
		return nil
	}
	return c.Block(command.Wait{Keys: r.keys, Type: store.TypeStream, Deadline: r.deadline, EvenIfGone: true, RetryAt: r.retryAt})
}

// groupPosition returns the ID that a consumer's history is read after. As in
// Redis, the greatest ID means the same as ">".
func groupPosition(arg []byte) (stream.ID, error) {
	switch {
	case isSymbol(arg, '>'):
		return stream.MaxID(), nil
	case isSymbol(arg, '$'), isSymbol(arg, '+'):
		symbol := string(arg)
		return stream.ID{}, command.Error("ERR The " + symbol + " ID is meaningless in the context of XREADGROUP: " +
			"you want to read the history of this consumer by specifying a proper ID, or use the > ID to get new messages. " +
			"The " + symbol + " ID would just return an empty result set.")
	}
	return parseID(arg)
}

// delivery hands entries of one stream to one consumer, and propagates that.
type delivery struct {
	key      []byte
	group    stream.Group
	consumer stream.Consumer
	// unannounced is true for a new consumer that no effect has named yet.
	unannounced bool
}

// enter finds or creates the consumer. The caller ends with announceConsumer.
func (d *delivery) enter(c *command.Call, name []byte) {
	c.Rewritten = true
	if d.consumer, d.unannounced = d.group.Visit(name, c.Now()); d.unannounced {
		countChanges(c, 1)
		c.DB.Notify(event.Stream, "xgroup-createconsumer", d.key)
	}
}

// announceConsumer is needed only if no XCLAIM was propagated, which creates its consumer too.
func (d *delivery) announceConsumer(c *command.Call) {
	if d.unannounced && c.Propagating() {
		c.PropagateAs("XGROUP").Word("CREATECONSUMER").Arg(d.key).Arg(d.group.Name()).Arg(d.group.NameOf(d.consumer))
	}
}

func (d *delivery) assign(c *command.Call, id stream.ID, time, count int64) {
	d.consumer.SetActive(c.Now())
	d.reassign(c, id, time, count)
}

// reassign is assign for a consumer that reads its history, which is not being active.
func (d *delivery) reassign(c *command.Call, id stream.ID, time, count int64) {
	d.group.Assign(id, d.consumer, time, count)
	if c.Propagating() {
		d.unannounced = false
		claim := c.PropagateAs("XCLAIM").Arg(d.key).Arg(d.group.Name()).Arg(d.group.NameOf(d.consumer)).Word("0")
		appendID(claim, id).Word("TIME").Int(time).Word("RETRYCOUNT").Int(count).Word("FORCE").Word("JUSTID")
	}
}

func appendID(b effect.Builder, id stream.ID) effect.Builder {
	var text stream.IDText
	return b.Arg(id.Text(&text))
}

func (d *delivery) propagatePosition(c *command.Call, s *stream.Stream) {
	setAdded := func(added int64) {
		appendID(c.PropagateAs("XSETID").Arg(d.key), s.LastID()).Word("ENTRIESADDED").Int(added)
	}
	read := d.group.EntriesRead()
	// After a wrong ENTRIESREAD, reading can count past what SETID accepts.
	overshot := read > s.Added()
	if overshot {
		setAdded(read)
	}
	b := c.PropagateAs("XGROUP").Word("SETID").Arg(d.key).Arg(d.group.Name())
	if appendID(b, d.group.LastID()).Word("ENTRIESREAD").Int(read); overshot {
		setAdded(s.Added())
	}
}

func (r *reading) serveHistory(c *command.Call, s *stream.Stream, d *delivery, after stream.ID) {
	r.beginKey(c, d.key)
	header, written, at := c.Reply.Defer(), int64(0), s.Cursor()
	from, _ := after.Next()
	for id, last := range d.group.PendingOf(d.consumer, from) {
		if at.Find(id) {
			replyEntry(c, &at)
			d.reassign(c, id, c.Now(), stream.OneMore(last.Count))
		} else {
			c.Reply.Array(2)
			replyID(c, id)
			c.Reply.NullArray()
		}
		if written++; written == r.count {
			break
		}
	}
	c.Reply.SetArray(header, int(written))
}

func (r *reading) serveNew(c *command.Call, s *stream.Stream, d *delivery) {
	var buffer idBuffer
	var idle []stream.ID
	if r.claims {
		idle = r.findIdle(c, s, d, buffer[:0])
	}
	at := s.Cursor()
	hasNew := int64(len(idle)) < r.count && at.SeekAfter(d.group.LastID())
	if !hasNew && len(idle) == 0 {
		return
	}
	countChanges(c, 1)
	r.beginKey(c, d.key)
	var header resp.Deferred
	if r.count == 1 {
		c.Reply.Array(1)
	} else {
		header = c.Reply.Defer()
	}
	written := len(idle)
	if written > 0 {
		replyClaimed(c, s, d, idle)
	}
	if hasNew {
		written += r.deliverFrom(c, &at, d, r.count-int64(written))
		if c.Propagating() {
			d.propagatePosition(c, s)
		}
	}
	if r.count != 1 {
		c.Reply.SetArray(header, written)
	}
}

// findIdle appends the entries that CLAIM takes, and notes when the next one will be idle enough.
func (r *reading) findIdle(c *command.Call, s *stream.Stream, d *delivery, idle []stream.ID) []stream.ID {
	at := s.Cursor()
	for id, time := range d.group.Oldest {
		if c.Now()-time < r.minIdle {
			due := time + min(r.minIdle, math.MaxInt64-time)
			if r.retryAt == store.NoDeadline || due < r.retryAt {
				r.retryAt = due
			}
			break
		}
		if at.Find(id) {
			if idle = append(idle, id); int64(len(idle)) == r.count {
				break
			}
		}
	}
	return idle
}

func replyClaimed(c *command.Call, s *stream.Stream, d *delivery, ids []stream.ID) {
	at := s.Cursor()
	for _, id := range ids {
		last, _ := d.group.Delivery(id)
		at.Find(id)
		replyEntryWithPast(c, &at, c.Now()-last.Time, last.Count)
		d.assign(c, id, c.Now(), stream.OneMore(last.Count))
	}
}

func replyEntryWithPast(c *command.Call, at *stream.Cursor, idle, deliveries int64) {
	c.Reply.Array(4)
	replyIDAndContent(c, at)
	c.Reply.Int(idle)
	c.Reply.Int(deliveries)
}

// deliverFrom delivers the entry at the cursor and those after it, at most count.
func (r *reading) deliverFrom(c *command.Call, at *stream.Cursor, d *delivery, count int64) (written int) {
	for more := true; more; written++ {
		if r.claims {
			replyEntryWithPast(c, at, 0, 0)
		} else {
			replyEntry(c, at)
		}
		if d.group.Advance(at.ID); !r.noAck {
			d.assign(c, at.ID, c.Now(), 1)
		}
		more = int64(written+1) < count && at.Next()
	}
	return written
}
