package streams

import (
	"cmp"
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

func claimSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "xclaim", Since: "5.0.0", Summary: "Give some idle pending entries to a consumer.",
		Syntax: "key group consumer min-idle-time id... [IDLE ms:int] [TIME unix-time-milliseconds:time] " +
			"[RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID lastid]",
		Arity: -6, Flags: fastWrite, Tips: []string{command.TipRandomOutput}, Keys: command.KeyAt(1, updates), Run: xclaim,
	}, {
		Name: "xautoclaim", Since: "6.2.0", Summary: "Scan a group's pending entries and give the idle ones to a consumer.",
		Syntax: "key group consumer min-idle-time start [COUNT count:int] [JUSTID]",
		Arity:  -6, Flags: fastWrite, Tips: []string{command.TipRandomOutput}, Keys: command.KeyAt(1, deletes), Run: xautoclaim,
	}}
}

// claiming is one run of XCLAIM or XAUTOCLAIM.
type claiming struct {
	minIdle       int64
	time          int64
	count         int64 // of deliveries; negative to keep counting
	lastID        stream.ID
	force, justID bool
}

func anyInt(arg []byte, refusal error) (int64, error) {
	return command.IntAtLeast(arg, math.MinInt64, refusal)
}

func (o *claiming) parseOptions(args [][]byte, now int64) (err error) {
	var word command.Keyword
	for len(args) > 0 && err == nil {
		taken := 2
		switch keyword := word.Of(args[0]); {
		case string(keyword) == "force":
			o.force, taken = true, 1
		case string(keyword) == "justid":
			o.justID, taken = true, 1
		case len(args) > 1 && string(keyword) == "idle":
			o.time, err = anyInt(args[1], command.Error("ERR Invalid IDLE option argument for XCLAIM"))
			o.time = now - o.time
		case len(args) > 1 && string(keyword) == "time":
			o.time, err = anyInt(args[1], command.Error("ERR Invalid TIME option argument for XCLAIM"))
		case len(args) > 1 && string(keyword) == "retrycount":
			o.count, err = anyInt(args[1], command.Error("ERR Invalid RETRYCOUNT option argument for XCLAIM"))
		case len(args) > 1 && string(keyword) == "lastid":
			o.lastID, err = parseID(args[1])
		default:
			return command.Error("ERR Unrecognized XCLAIM option " + quoted(args[0]))
		}
		args = args[taken:]
	}
	if o.time < 0 || o.time > now {
		o.time = now
	}
	return err
}

// idleFor reports whether an entry has waited that long. A released one always has.
func idleFor(last stream.Delivery, minIdle, now int64) bool {
	return minIdle <= 0 || last.Released() || now-last.Time >= minIdle
}

// take gives the entry at the cursor to the consumer, and replies with it.
func (o *claiming) take(c *command.Call, d *delivery, at *stream.Cursor, deliveries int64) {
	switch {
	case o.count >= 0:
		deliveries = o.count
	case !o.justID:
		deliveries = stream.OneMore(deliveries)
	}
	d.assign(c, at.ID, o.time, deliveries)
	if countChanges(c, 1); o.justID {
		replyID(c, at.ID)
	} else {
		replyEntry(c, at)
	}
}

// forget takes the ID of a deleted entry off the pending list.
func (d *delivery) forget(c *command.Call, id stream.ID) {
	if d.group.Ack(id) {
		countChanges(c, 1)
		propagateAck(c, d.group.Name(), id)
	}
}

// isRead reports whether this is the effect of XREADGROUP delivering the entry after
// position. Redis 7.0 sends nothing else, so the group's lag would stay wrong for good.
func (o *claiming) isRead(s *stream.Stream, position stream.ID, ids []stream.ID) bool {
	at := s.Cursor()
	return o.force && o.count == 1 && len(ids) == 1 && ids[0] == o.lastID && at.SeekAfter(position) && at.ID == o.lastID
}

func xclaim(c *command.Call) (err error) {
	var s stream.Stream
	d, o := delivery{key: c.Args[1]}, claiming{time: c.Now(), count: -1}
	if d.group, err = editGroup(c, &s, counted); err != nil {
		return err
	}
	if o.minIdle, err = anyInt(c.Args[4], command.Error("ERR Invalid min-idle-time argument for XCLAIM")); err != nil {
		return err
	}
	var buffer idBuffer
	ids, _ := parseIDs(buffer[:0], c.Args[5:]) // The options start at the first that is no ID.
	if err := o.parseOptions(c.Args[5+len(ids):], c.Now()); err != nil {
		return err
	}
	d.enter(c, c.Args[3])
	defer d.announceConsumer(c)
	if d.group.LastID().Less(o.lastID) {
		if c.Replayed() && o.isRead(&s, d.group.LastID(), ids) {
			d.group.Advance(o.lastID)
		} else {
			d.group.SetPosition(o.lastID, d.group.EntriesRead())
		}
		countChanges(c, 1)
		d.propagatePosition(c, &s)
	}
	header, taken, at := c.Reply.Defer(), 0, s.Cursor()
	for _, id := range ids {
		switch last, pending := d.group.Delivery(id); {
		case !at.Find(id):
			d.forget(c, id)
		case pending && idleFor(last, o.minIdle, c.Now()):
			o.take(c, &d, &at, last.Count)
			taken++
		case !pending && o.force:
			o.take(c, &d, &at, 1)
			taken++
		}
	}
	c.Reply.SetArray(header, taken)
	if taken > 0 && (o.force || o.time < c.Now()) {
		s.Key.Wake() // A reader with CLAIM may have less long to wait.
	}
	return nil
}

// scannedPerClaim is how many pending entries XAUTOCLAIM may look at for each that it is asked for.
const scannedPerClaim = 10

func (o *claiming) parseScan(args [][]byte) (start stream.ID, count int64, err error) {
	const (
		countDefault               = 100
		countMax                   = math.MaxInt64 / 16 // Redis's
		errCount     command.Error = "ERR COUNT must be > 0"
	)
	if o.minIdle, err = anyInt(args[0], command.Error("ERR Invalid min-idle-time argument for XAUTOCLAIM")); err != nil {
		return start, 0, err
	}
	start, err = parseStart(args[1])
	for count, args = countDefault, args[2:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case command.Is(args[0], "justid"):
			o.justID = true
		case len(args) > 1 && command.Is(args[0], "count"):
			args = args[1:]
			if count, err = command.IntAtLeast(args[0], 1, errCount); count > countMax {
				err = errCount
			}
		default:
			err = command.ErrSyntax
		}
	}
	return start, count, err
}

func xautoclaim(c *command.Call) error {
	var s stream.Stream
	d, o := delivery{key: c.Args[1]}, claiming{time: c.Now(), count: -1}
	group, groupErr := editGroup(c, &s, counted)
	start, count, err := o.parseScan(c.Args[4:])
	if err = cmp.Or(err, groupErr); err != nil {
		return err
	}
	d.group = group
	d.enter(c, c.Args[3])
	defer d.announceConsumer(c)

	var buffers [2]idBuffer
	var next stream.ID
	idle, gone, at, scans := buffers[0][:0], buffers[1][:0], s.Cursor(), count*scannedPerClaim
	for id, last := range d.group.Pending(start) {
		if scans--; scans < 0 || int64(len(idle)+len(gone)) == count {
			next = id
			break
		}
		if !at.Find(id) {
			gone = append(gone, id)
		} else if idleFor(last, o.minIdle, c.Now()) {
			idle = append(idle, id)
		}
	}
	c.Reply.Array(3)
	replyID(c, next)
	c.Reply.Array(len(idle))
	for _, id := range idle {
		last, _ := d.group.Delivery(id)
		at.Find(id)
		o.take(c, &d, &at, last.Count)
	}
	for _, id := range gone {
		d.forget(c, id)
	}
	replyIDs(c, gone)
	return nil
}
