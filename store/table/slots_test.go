package table

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
)

func TestScanSlotFindsExactlyItsKeys(t *testing.T) {
	m := newModelledBySlot(t, 8)
	for _, putPercent := range []int{100, 50, 3} {
		m.churn(40_000, 20_000, putPercent)
		got := map[string]record{}
		for number := range slot.Count {
			for cursor, started := Cursor(0), false; cursor != 0 || !started; started = true {
				var found []Entry
				found, cursor = m.ScanSlot(number, cursor, 1+m.random.IntN(1<<m.random.IntN(10)), nil)
				for _, e := range found {
					require.Equal(t, number, slot.Of(e.Key()))
					collect(t, got, e)
				}
			}
		}
		require.True(t, maps.Equal(m.model, got))
	}
}

func TestKeysOfOneSlotCostNoMoreThanOthers(t *testing.T) {
	const count = 300_000
	m := newModelledBySlot(t, 9)
	for i := range count {
		key := fmt.Appendf(nil, "{tag}%d", i)
		m.Insert(key, m.HashOf(key), NoValue, NoDeadline)
	}
	const rootBytes = 4 * slot.Count
	require.Less(t, float64(m.Overhead()-rootBytes)/count, 9.5, "bytes a key")
	for _, s := range m.segments() {
		require.True(t, s.depth >= slot.Bits || s.bucketCount <= sharedBucketsMax)
	}
}

func TestRandomIsFairAcrossSlots(t *testing.T) {
	m := newModelledBySlot(t, 10)
	m.churn(6_000, 4_000, 100)
	m.requireFairDraws()
}

func TestCompactMovesTheDirectoriesOfSlots(t *testing.T) {
	m := newModelledBySlot(t, 11)
	m.churn(20_000, 20_000, 100)
	slabs := m.arena.BeginCompaction(true)
	for done := false; !done; {
		done = slabs.Plan()
	}
	for cursor, first := Cursor(0), true; first || cursor != 0; first = false {
		cursor = m.Compact(cursor, nil)
	}
	require.Zero(t, slabs.End())
	m.check(m.Table)
}

// BenchmarkLookup does what the executor does: it starts a window of searches, and then finishes them.
func BenchmarkLookup(b *testing.B) {
	const count, window = 2_000_000, 64
	plain := func(a *arena.Arena) Table { return Init(a, &Header{}) }
	bySlot := func(a *arena.Arena) Table { return InitBySlot(a, &SlotHeader{}) }
	for _, kind := range []struct {
		name, format string
		init         func(*arena.Arena) Table
	}{{"plain", "key:%012d", plain}, {"by slot", "key:%012d", bySlot}, {"one tag", "{k}:%012d", bySlot}} {
		b.Run(kind.name, func(b *testing.B) {
			a := arena.New()
			defer a.Close()
			t := kind.init(a)
			var keys [][16]byte
			for _, i := range rand.Perm(count) {
				keys = append(keys, [16]byte(fmt.Appendf(nil, kind.format, i)))
				key := keys[len(keys)-1][:]
				t.Insert(key, t.HashOf(key), 32, NoDeadline)
			}
			rand.Shuffle(count, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
			var probes [window]Probe
			var aimed []*Probe
			for at := 0; b.Loop(); at = (at + window) % count {
				for i := range probes {
					probes[i].Aim(t.HashOf(keys[at+i][:]))
					if aimed = append(aimed, &probes[i]); len(aimed) == StartBatchMax {
						t.StartAll(aimed)
						aimed = aimed[:0]
					}
				}
				for i := range probes {
					probes[i].Step(t)
				}
				for i := range probes {
					probes[i].Finish(t, keys[at+i][:])
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*window), "ns/key")
			b.ReportMetric(float64(t.Overhead())/count, "B/key")
		})
	}
}
