package stream

import (
	"math"

	"github.com/kermes-db/kermes/store"
)

// Window is how much a stream remembers of each idempotent producer.
type Window struct {
	Seconds int32 // counted from the time in an entry's ID
	Tokens  int32
}

// Redis's limits on a Window. The least is 1.
const (
	WindowSecondsMax = 86400
	WindowTokensMax  = 10000
)

func windowOf(settings *store.Settings) Window {
	return Window{int32(settings.StreamIdmpDuration), int32(settings.StreamIdmpMaxSize)}
}

// idempotence is the part of a box that tells repeated entries. A token is what
// Redis calls an idempotent ID: a producer's own name for an entry.
type idempotence struct {
	window     Window
	producers  directory[producer]
	tokens     int
	recorded   int64
	duplicates int64
	sweptUpTo  handle // the producer that the timer goes on with
}

// A producer has one token or more.
type producer struct {
	tokens directory[ID]
	queue  tree[handle] // by serial, the oldest first
	serial uint64
}

// ProducerStats are the figures of XINFO.
type ProducerStats struct {
	Producers, Tokens    int
	Recorded, Duplicates int64
}

// ProducerStats counts what is remembered now, and what ever was.
func (s *Stream) ProducerStats() ProducerStats {
	return ProducerStats{s.box.producers.count, s.box.tokens, s.box.recorded, s.box.duplicates}
}

// Window is the stream's.
func (s *Stream) Window() Window { return s.box.window }

// SetWindow changes the Window and forgets all tokens.
func (s *Stream) SetWindow(w Window) {
	s.prepare()
	budget := math.MaxInt
	s.drainProducers(&budget)
	s.box.idempotence = idempotence{window: w, recorded: s.box.recorded, duplicates: s.box.duplicates}
	s.Key.SetTimer(store.NoDeadline)
}

func (h *heap) drainProducers(budget *int) bool {
	return h.box.producers.drain(h, budget, func(p *producer) bool {
		return p.tokens.drain(h, budget, nil) && p.queue.drain(h, budget, nil)
	})
}

// Recall returns the ID that was recorded for a producer's token.
func (s *Stream) Recall(producerName, token []byte) (id ID, found bool) {
	if _, p := s.box.producers.lookup(&s.heap, producerName); p != nil {
		if _, known := p.value.tokens.lookup(&s.heap, token); known != nil {
			return known.value, true
		}
	}
	return ID{}, false
}

// CountDuplicate notes that an entry was not added again.
func (s *Stream) CountDuplicate() {
	s.prepare()
	s.box.duplicates++
}

// Record remembers a token. One that Recall knows comes from a log, whose writer
// had forgotten it and so all older ones too: their expiry is not logged.
func (s *Stream) Record(producerName, token []byte, id ID) {
	s.prepare()
	s.box.recorded++
	if s.record(producerName, token, id) {
		due := max(s.box.window.expiry(id), s.Key.Store().Now()+sweepMillis)
		if timer := s.Key.Timer(); timer == store.NoDeadline || due < timer {
			s.Key.SetTimer(due)
		}
	}
}

// record reports whether the producer is new.
func (h *heap) record(producerName, token []byte, id ID) (first bool) {
	at, entry := h.box.producers.open(h, producerName)
	if first = entry == nil; first {
		entry = h.box.producers.add(h, at, producerName)
	}
	p := &entry.value
	at, known := p.tokens.lookup(h, token)
	for known != nil {
		p.forgetOldest(h)
		at, known = p.tokens.lookup(h, token)
	}
	p.tokens.add(h, at, token).value = id
	p.serial++
	queued, _ := p.queue.put(h, ID{Seq: p.serial})
	*queued = at
	if h.box.tokens++; p.tokens.count > int(h.box.window.Tokens) {
		p.forgetOldest(h)
	}
	return first
}

func (p *producer) forgetOldest(h *heap) {
	var at handle
	p.queue.remove(h, p.queue.leastKey(h, p.queue.root), &at)
	p.tokens.delete(h, at)
	h.box.tokens--
}

func (p *producer) oldestID(h *heap) ID {
	return p.tokens.find(h, p.queue.from(h, ID{})[0].value.key()).value
}

// expiry is when the token of an entry may be forgotten.
func (w Window) expiry(id ID) int64 {
	return int64(min(id.Ms, math.MaxInt64/2)) + int64(w.Seconds)*1000
}

const (
	// sweepMillis is the least time between two passes over a stream's producers.
	sweepMillis = 1000
	// sweepStepsMax is the producers and tokens that one call of OnTimer handles.
	sweepStepsMax = 512
)

// OnTimer implements store.Timed: it forgets the tokens that have expired.
// Replicas do so by their own clock, so nothing is propagated.
func (Type) OnTimer(k *store.Key) {
	k.Preserve()
	st := k.Store()
	h := heapOf(st.Arena, k.Box())
	h.frozen, _ = st.Frozen(k.Box()).(*frozen)
	b, now := h.box, st.Now()
	due := int64(math.MaxInt64)
	if b.sweptUpTo != 0 {
		due = now // The earliest expiry among the producers already passed is not known.
	}
	for range sweepStepsMax {
		run := b.producers.from(&h, b.sweptUpTo.key())
		if len(run) == 0 {
			if b.sweptUpTo = 0; b.producers.count > 0 {
				k.SetTimer(max(due, now+sweepMillis))
			}
			return
		}
		b.sweptUpTo = run[0].handle()
		if expiry := b.window.expiry(run[0].value.value.oldestID(&h)); expiry > now {
			due = min(due, expiry)
			b.sweptUpTo++
			continue
		}
		p := &b.producers.edit(&h, b.sweptUpTo.key()).value
		if p.forgetOldest(&h); p.tokens.count == 0 {
			b.producers.delete(&h, b.sweptUpTo)
		}
	}
	k.SetTimer(now - 1)
}
