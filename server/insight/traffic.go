package insight

import (
	"math/rand/v2"
	"time"

	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
)

const (
	// lookupsWanted is the size of the sample from one survey to the next.
	lookupsWanted = 8192
	// Beyond that the gap doubles after every lookupsPerDoubling, which bounds a burst's sample.
	lookupsPerDoubling = 512
	gapMax             = 1 << 30
)

// traffic samples lookups at random gaps. Each stands for as many as the mean gap
// before it, so the sums stay right while that changes.
type traffic struct {
	e            *executor.Executor
	gap          int
	batch, spare *lookups
}

// lookups is the sample of a stretch of time.
type lookups struct {
	from, to time.Time
	keys     []byte // a Key for each, one after the other
	list     []lookup
	total    int64 // of the weights
}

type lookup struct {
	keyEnd, weight int32
	hit, miss      bool // neither, for a write
}

func (t *traffic) start(e *executor.Executor, now time.Time) {
	t.e, t.gap, t.batch, t.spare = e, 1, &lookups{from: now}, &lookups{}
	e.Store.SetTap(t.note, 1)
}

func (t *traffic) note(db *store.DB, name []byte, access store.Access) (next int) {
	if b := t.batch; access&(store.Touch|store.Count) != 0 && !t.e.Loading() {
		counted := access&store.Count != 0
		hit := counted && db.Contains(name)
		b.keys, b.total = appendKey(b.keys, db.ID(), name), b.total+int64(t.gap)
		b.list = append(b.list, lookup{int32(len(b.keys)), int32(t.gap), hit, counted && !hit})
		if len(b.list) >= lookupsWanted && len(b.list)%lookupsPerDoubling == 0 {
			t.gap = min(2*t.gap, gapMax)
		}
	}
	// A fixed gap would keep falling on the same command of a client's loop.
	return 1 + rand.IntN(2*t.gap-1)
}

// take returns the sample so far, which is valid until the next call.
func (t *traffic) take(now time.Time) *lookups {
	taken := t.batch
	taken.to = now
	*t.spare = lookups{from: now, keys: t.spare.keys[:0], list: t.spare.list[:0]}
	t.batch, t.spare = t.spare, taken
	// A short stretch says little about the rate.
	expected := float64(taken.total) * surveyPeriod.Seconds() / max(now.Sub(taken.from), time.Second).Seconds()
	t.gap = int(min(expected/lookupsWanted+1, gapMax))
	t.e.Store.SetTap(t.note, 1+rand.IntN(t.gap))
	return taken
}
