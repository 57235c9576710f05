package lease

import (
	"math"

	"github.com/kermes-db/kermes/store"
)

// Walk passes, one at a time, each lease of a database that stands from its start to its end.
//
// It goes through the list backwards. A removal moves the last lease forward, so
// one may be passed twice, but none is missed.
type Walk struct {
	shelf *shelf
	ahead int // the leases below this place are still to come
}

// NewWalk starts a Walk.
func (t *Table) NewWalk(db *store.DB) Walk {
	if s := t.shelves[db.ID()]; s != nil {
		return Walk{s, len(s.list)}
	}
	return Walk{}
}

// Done reports whether the Walk has ended, as the zero Walk has.
func (w *Walk) Done() bool { return w.ahead == 0 }

// next is nil if the leases that were still to come have ended.
func (w *Walk) next() *Lease {
	if w.ahead = min(w.ahead, len(w.shelf.list)); w.Done() {
		return nil
	}
	w.ahead--
	return w.shelf.list[w.ahead]
}

// VoidNext takes a step of a Walk that is not Done, and voids that lease if its key is chosen.
func (t *Table) VoidNext(w *Walk, chosen func(name []byte) bool) {
	if l := w.next(); l != nil && chosen(l.name) && !t.endIfOver(w.shelf, l) {
		t.end(w.shelf, l, &t.Stats.Voided)
	}
}

// sweep finds the leases that are over and that nobody asks about.
type sweep struct {
	walk      Walk
	databases int // those below this number are still to come
}

// Tick starts a sweep, unless one is running.
func (t *Table) Tick() {
	if t.count > 0 && !t.Pending() {
		t.sweep.databases = len(t.shelves)
	}
}

// sweepAll has a sweep look at every lease, so that the waiters of voided ones wake.
func (t *Table) sweepAll() {
	for _, s := range t.shelves {
		if s != nil {
			s.earliest = 0
		}
	}
	t.Tick()
}

// Pending implements executor.Job.
func (t *Table) Pending() bool { return t.sweep.databases > 0 || !t.sweep.walk.Done() }

// Run implements executor.Job.
func (t *Table) Run(more func() bool) {
	for w := &t.sweep.walk; t.Pending(); {
		if w.Done() {
			t.sweep.databases--
			if s := t.shelves[t.sweep.databases]; s != nil && s.earliest <= t.store.Now() {
				*w, s.earliest = t.NewWalk(s.db), math.MaxInt64
			}
			continue
		}
		if l := w.next(); l != nil && !t.endIfOver(w.shelf, l) {
			w.shelf.earliest = min(w.shelf.earliest, l.Deadline)
		}
		if !more() {
			return
		}
	}
}
