package stream

import (
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, format rdbcodec.Format) bool {
	switch code {
	case rdbcodec.TypeStreamListpacks, rdbcodec.TypeStreamListpacks2, rdbcodec.TypeStreamListpacks3,
		rdbcodec.TypeStreamListpacks4, rdbcodec.TypeStreamListpacks5:
		return code.IsType(format)
	}
	return false
}

// Load implements store.Type. A stream without entries is still a stream.
func (Type) Load(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	l := loader{heap: create(k), r: r, code: code}
	l.repeat(l.node)
	l.history()
	l.repeat(l.group)
	if code >= rdbcodec.TypeStreamListpacks4 {
		l.producers()
	}
	if l.box.tokens > 0 {
		k.SetTimer(k.Store().Now() + sweepMillis)
	}
}

type loader struct {
	heap
	r    *rdbcodec.Reader
	code rdbcodec.Code
	top  ID // of the last live entry so far
}

func (l *loader) repeat(read func()) {
	for count := l.r.Count(); count > 0 && l.r.Err() == nil; count-- {
		read()
	}
}

// require fails the load unless a condition holds, and reports whether it goes on.
func (l *loader) require(condition bool, reason string) bool {
	if !condition {
		l.r.Corrupt(reason)
	}
	return l.r.Err() == nil
}

func countOf(saved uint64) int64 { return int64(min(saved, math.MaxInt64)) }

func (l *loader) id() ID { return ID{l.r.Length(), l.r.Length()} }

func (l *loader) rawID(raw []byte) ID {
	if !l.require(len(raw) == rawIDSize, "stream ID of the wrong size") {
		return ID{}
	}
	return idFromRaw(raw)
}

func (l *loader) node() {
	master := l.rawID(l.r.String())
	whole := l.r.String()
	check := nodeCheck{top: l.top}
	n, ok := check.runUnchecked(whole, master)
	if !ok {
		body, _, err := listpack.Unwrap(whole)
		if !l.require(err == nil, "invalid listpack in a stream") {
			return
		}
		check = nodeCheck{body: body, wellFormed: true, top: l.top}
		n, ok = check.run(master)
	}
	// Trimming can leave Redis with a node of deleted entries only.
	if l.require(ok, "invalid stream node") && n.live > 0 {
		copy(l.addNode(master, n, len(check.body)), check.body)
		l.box.length += int(n.live)
		l.top = check.top
	}
}

func (l *loader) history() {
	b := l.box
	length := l.r.Length()
	b.lastID, b.added = l.id(), int64(length)
	if l.code >= rdbcodec.TypeStreamListpacks2 {
		l.id() // The entries tell the first ID.
		b.maxDeletedID, b.added = l.id(), max(countOf(l.r.Length()), int64(b.length))
	}
	// Redis loads a history that XSETID would refuse, but a log may have to repeat it.
	if b.lastID.Less(b.maxDeletedID) {
		b.maxDeletedID = b.lastID
	}
	l.require(length == uint64(b.length), "stream length differs from its entries")
	l.require(!b.lastID.Less(l.top), "stream entry beyond the last ID")
	l.findFirstID()
}

// unclaimed owns a pending entry until the list that has it is read. No consumer has this handle.
const unclaimed handle = 1

func (l *loader) group() {
	h, name := &l.heap, l.r.String()
	at, taken := l.box.groups.lookup(h, name)
	if !l.require(taken == nil, "duplicate consumer group") {
		return
	}
	g := &l.box.groups.add(h, at, name).value
	if g.lastID = l.id(); l.code >= rdbcodec.TypeStreamListpacks2 {
		g.read = max(int64(l.r.Length()), UnknownCount)
	} else {
		g.read = l.box.addedUpTo(g.lastID)
	}
	l.repeat(func() {
		d, added := g.pending.put(h, l.rawID(l.r.Raw(rawIDSize)))
		g.serial++
		*d = Delivery{Time: l.r.Millis(), Count: countOf(l.r.Length()), owner: unclaimed, serial: g.serial}
		l.require(added, "duplicate pending entry")
	})
	l.repeat(func() { l.consumer(g) })
	if l.code >= rdbcodec.TypeStreamListpacks5 {
		l.repeat(func() {
			if id, d := l.claim(g); d != nil {
				g.serial++
				g.released++
				*d = Delivery{Count: d.Count, serial: g.serial}
				g.enqueue(h, id, *d)
			}
		})
	}
	l.require(g.queue.count == g.pending.count, "pending entry without a consumer")
}

func (l *loader) consumer(g *group) {
	h, name := &l.heap, l.r.String()
	at, taken := g.consumers.lookup(h, name)
	if !l.require(taken == nil, "duplicate consumer") {
		return
	}
	c := &g.consumers.add(h, at, name).value
	c.seen = l.r.Millis()
	if c.active = c.seen; l.code >= rdbcodec.TypeStreamListpacks3 {
		c.active = l.r.Millis()
	}
	l.repeat(func() {
		if id, d := l.claim(g); d != nil {
			d.owner = at
			g.enqueue(h, id, *d)
			c.pending.put(h, id)
		}
	})
}

// claim reads the ID of a pending entry that nobody has yet.
func (l *loader) claim(g *group) (ID, *Delivery) {
	id := l.rawID(l.r.Raw(rawIDSize))
	d := g.pending.find(&l.heap, id)
	if !l.require(d != nil && d.owner == unclaimed, "entry that is not pending, or has two owners") {
		return id, nil
	}
	return id, d
}

func (l *loader) producers() {
	seconds, tokens := l.r.Length(), l.r.Length()
	if !l.require(seconds-1 < WindowSecondsMax && tokens-1 < WindowTokensMax, "stream IDMP setting out of range") {
		return
	}
	b := l.box
	b.window = Window{int32(seconds), int32(tokens)}
	var name, token []byte
	l.repeat(func() {
		name = l.r.AppendString(name[:0])
		l.repeat(func() {
			token = l.r.AppendString(token[:0])
			l.record(name, token, l.id())
		})
	})
	b.recorded, b.duplicates = int64(l.r.Length()), int64(l.r.Length())
}
