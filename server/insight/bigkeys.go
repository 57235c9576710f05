package insight

import (
	"cmp"
	"slices"
	"time"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/measure"
	"github.com/kermes-db/kermes/store/table"
)

const (
	// RankedMax is the length of the lists of big and hot keys.
	RankedMax = 128
	// sweepRest is the time between the end of one sweep and the next.
	sweepRest = time.Minute
	// almostAll is the highest share of a job that is not complete.
	almostAll = 0.99
)

// BigKey is one of the keys that take the most memory.
type BigKey struct {
	Key           Key
	Type          string
	Bytes, Length int

	pass int64 // the latest that had begun when it was measured
}

// bigKeys is the largest keys that surveys and sweeps have come across.
type bigKeys struct {
	keys   []BigKey // largest first
	passes int64

	sweeping  bool
	complete  bool      // a pass has seen every key
	restUntil time.Time // of the sweep
	pass      int64
	seen, db  int
	cursor    table.Cursor
}

func (b *bigKeys) list() []BigKey { return slices.Clone(b.keys) }

func (b *bigKeys) remove(key Key) {
	b.keys = slices.DeleteFunc(b.keys, func(big BigKey) bool { return big.Key == key })
}

func (b *bigKeys) offer(k *store.Key, bytes int) {
	if len(b.keys) == RankedMax && bytes <= b.keys[RankedMax-1].Bytes || k.Store().Expired(k.Deadline()) {
		return
	}
	big := BigKey{KeyOf(k.DB().ID(), k.Name()), k.TypeName(), bytes, measure.Length(k), b.passes}
	b.remove(big.Key)
	at, _ := slices.BinarySearchFunc(b.keys, big, func(x, y BigKey) int {
		return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(x.Key, y.Key))
	})
	b.keys = slices.Insert(b.keys, at, big)
	b.keys = b.keys[:min(len(b.keys), RankedMax)]
}

func (b *bigKeys) beginPass() int64 {
	b.passes++
	return b.passes
}

// endPass follows a look at every key. What it did not see is gone.
func (b *bigKeys) endPass(pass int64) {
	b.keys = slices.DeleteFunc(b.keys, func(big BigKey) bool { return big.pass < pass })
	b.sweeping, b.complete = false, true
}

// afterSurvey starts the first sweep once the keys are too many for a survey.
func (b *bigKeys) afterSurvey(whole bool, pass int64) {
	if whole {
		b.endPass(pass)
		b.restUntil = time.Time{}
	} else if !b.sweeping && b.restUntil.IsZero() {
		b.complete = false
		b.beginSweep()
	}
}

func (b *bigKeys) wakeIfDue(now time.Time) {
	if !b.sweeping && !b.restUntil.IsZero() && now.After(b.restUntil) {
		b.beginSweep()
	}
}

func (b *bigKeys) beginSweep() {
	b.sweeping, b.pass, b.seen, b.db, b.cursor = true, b.beginPass(), 0, 0, 0
}

func (b *bigKeys) sweep(data *store.Store) {
	if db := data.DBs()[b.db]; db.Len() == 0 {
		b.cursor = 0
	} else {
		b.cursor = db.Visit(b.cursor, keysPerStep, func(k *store.Key) {
			b.seen++
			b.offer(k, measure.Bytes(k, measure.UsualSamples))
		})
	}
	if b.cursor != 0 {
		return
	}
	if b.db++; b.db == len(data.DBs()) {
		b.endPass(b.pass)
		b.restUntil = time.Now().Add(sweepRest)
	}
}

// share is how far the first sweep has come.
func (b *bigKeys) share(data *store.Store) float64 {
	if b.complete {
		return 1
	}
	return min(float64(b.seen)/float64(max(data.Len(), 1)), almostAll)
}
