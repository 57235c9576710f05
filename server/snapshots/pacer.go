package snapshots

import "time"

// A write to data that the walk has not passed leaves the old data behind until
// the walk takes it. If writers are faster than the disk, that would end in
// twice the memory, as with fork. So old data has a budget. From half of it on,
// writers get a turn only now and then, which hands the executor's time to the
// walk; with the budget spent they wait until the disk has caught up.
const (
	// budgetShare is the part of the data's memory that old data may add.
	budgetShare = 16
	// budgetBytesMin spares a small server any pacing.
	budgetBytesMin = 12 << 20
	// writersPause is the time between writers' turns while they are slowed.
	writersPause = time.Millisecond
)

type pacer struct {
	usedAtStart, budget int64
	heldSince           time.Time // zero unless writers are held
}

func (p *pacer) start(used int64) {
	p.usedAtStart, p.budget = used, max(used/budgetShare, budgetBytesMin)
}

// pace decides once a turn whether writers may take the next one.
func (w *Walker) pace() {
	p := &w.pacer
	var excess int64
	if w.current != nil {
		retained := int64(w.e.Store.HeldBytes())
		w.current.retainedPeak = max(w.current.retainedPeak, retained)
		// Neither figure will do alone: new keys are no burden that waiting would
		// lift, and what was deleted or flushed has added nothing until it is refilled.
		excess = min(retained, w.e.Store.Arena.Used()-p.usedAtStart)
	}
	held := !p.heldSince.IsZero()
	switch {
	case excess <= p.budget/2, held && excess <= p.budget && time.Since(p.heldSince) >= writersPause:
		p.heldSince = time.Time{}
	case !held:
		p.heldSince = time.Now()
		time.AfterFunc(writersPause, w.e.Hub.Wake)
	}
	w.e.HoldWriters(!p.heldSince.IsZero())
}
