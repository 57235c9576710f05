package table

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store/arena"
)

type record struct {
	value    string
	deadline int64
}

// modelled is a table beside a Go map that says what it should hold.
type modelled struct {
	Table
	t      *testing.T
	model  map[string]record
	random *rand.Rand
	tags   []string // what keys start with, if anything
}

func newModelled(t *testing.T, seed uint64) *modelled {
	t.Helper()
	a := arena.New()
	t.Cleanup(a.Close)
	return &modelled{Init(a, &Header{}), t, map[string]record{}, rand.New(rand.NewPCG(seed, 0)), nil}
}

// newModelledBySlot has slots of every size: shared segments, one segment, and several.
func newModelledBySlot(t *testing.T, seed uint64) *modelled {
	t.Helper()
	m := newModelled(t, seed)
	free(m.Table)
	m.Table = InitBySlot(m.arena, &SlotHeader{})
	// "{3560}" is in the first slot, and "{39296}" is in the last.
	m.tags = slices.Concat(slices.Repeat([]string{"{3560}", "{3560}", "{39296}", ""}, 8), []string{"{a}", "{b}"})
	return m
}

func onEachKind(t *testing.T, seed uint64, test func(*testing.T, *modelled)) {
	t.Helper()
	t.Run("plain", func(t *testing.T) { test(t, newModelled(t, seed)) })
	t.Run("by slot", func(t *testing.T) { test(t, newModelledBySlot(t, seed)) })
}

func (m *modelled) randomKey(keys int) []byte {
	n := m.random.IntN(keys)
	var key []byte
	if m.tags != nil {
		key = []byte(m.tags[n%len(m.tags)])
	}
	return fmt.Appendf(key, "%0*d", n%7*n%11*n%90, n)
}

func (m *modelled) put(key []byte) {
	hash := m.HashOf(key)
	e, old := m.Find(key, hash), m.model[string(key)]
	inserted := bytes.Repeat([]byte{byte(m.random.Uint32())}, m.random.IntN(1<<m.random.IntN(10)))
	deadline := int64(m.random.IntN(2) * (1 + m.random.IntN(1000)))
	offset := m.random.IntN(len(old.value) + 1)
	remove := m.random.IntN(len(old.value) - offset + 1)
	if e.Exists() {
		e = m.Rewrite(e, hash, offset, remove, len(inserted), deadline)
	} else {
		e = m.Insert(key, hash, len(inserted), deadline)
	}
	copy(e.Value()[offset:], inserted)
	m.model[string(key)] = record{old.value[:offset] + string(inserted) + old.value[offset+remove:], deadline}
}

func (m *modelled) delete(key []byte) {
	e := m.Get(key)
	if _, want := m.model[string(key)]; want != e.Exists() {
		m.t.Fatalf("key %q: found %v", key, e.Exists())
	}
	if e.Exists() {
		delete(m.model, string(key))
		m.Delete(e, m.HashOf(key))
	}
}

func (m *modelled) churn(steps, keys, putPercent int) {
	for range steps {
		if key := m.randomKey(keys); m.random.IntN(100) < putPercent {
			m.put(key)
		} else {
			m.delete(key)
		}
	}
}

func collect(t *testing.T, into map[string]record, e Entry) {
	t.Helper()
	if _, twice := into[string(e.Key())]; twice {
		t.Fatalf("key %q came twice", e.Key())
	}
	into[string(e.Key())] = record{string(e.Value()), e.Deadline()}
}

func (m *modelled) check(table Table) {
	got, deadlines, sum := map[string]record{}, 0, int64(0)
	for e := range table.All {
		collect(m.t, got, e)
		if table.Get(e.Key()) != e {
			m.t.Fatalf("key %q is not found", e.Key())
		}
		if e.HasDeadline() {
			deadlines, sum = deadlines+1, sum+e.Deadline()
			require.LessOrEqual(m.t, table.segmentOf(table.HashOf(e.Key())).earliest, e.Deadline())
		}
	}
	require.True(m.t, maps.Equal(m.model, got))
	require.Equal(m.t, len(got), table.Len())
	require.Equal(m.t, deadlines, table.DeadlineCount())
	require.Equal(m.t, sum/int64(max(deadlines, 1)), table.MeanDeadline())
}

func (m *modelled) fill(count int) {
	for i := range count {
		key := strconv.AppendInt(nil, int64(i), 10)
		m.Insert(key, m.HashOf(key), 0, NoDeadline)
		m.model[string(key)] = record{}
	}
}

func free(table Table) {
	for done := false; !done; {
		done = table.Free(nil)
	}
}

func TestAgreesWithAMapThroughGrowthAndShrinking(t *testing.T) {
	onEachKind(t, 1, func(t *testing.T, m *modelled) {
		for _, putPercent := range []int{90, 50, 2, 70, 0} {
			m.churn(100_000, 20_000, putPercent)
			m.check(m.Table)
			clone := m.Clone(&Header{})
			m.check(clone)
			free(clone)
			require.Equal(t, m.arena.Used(), int64(m.Size(0)))
		}
		for key := range m.model {
			m.delete([]byte(key))
		}
		require.Zero(t, m.h.root.depth, "an emptied table merges back")
		free(m.Table)
		require.Zero(t, m.arena.Used())
	})
}

func TestScanReturnsLastingKeysExactlyOnce(t *testing.T) {
	for _, putPercent := range []int{0, 50, 100} {
		onEachKind(t, 2, func(t *testing.T, m *modelled) {
			m.churn(20_000, 30_000, 100)
			lasting, seen := maps.Clone(m.model), map[string]record{}
			for cursor, started := Cursor(0), false; cursor != 0 || !started; started = true {
				var found []Entry
				found, cursor = m.Scan(cursor, 1+m.random.IntN(1<<m.random.IntN(10)), nil)
				require.Less(t, cursor, Cursor(1<<53))
				for _, e := range found {
					collect(t, seen, e)
				}
				for range 300 {
					if key := m.randomKey(30_000); m.random.IntN(100) < putPercent {
						m.put(key)
					} else {
						m.delete(key)
						delete(lasting, string(key))
					}
				}
			}
			for key := range lasting {
				if _, ok := seen[key]; !ok {
					t.Fatalf("key %q was skipped", key)
				}
			}
		})
	}
}

func TestWalkSeesOneMoment(t *testing.T) {
	onEachKind(t, 3, func(t *testing.T, m *modelled) {
		for _, putPercent := range []int{100, 50, 0, 95, 10} {
			m.churn(15_000, 20_000, 80)
			want, got := maps.Clone(m.model), map[string]record{}
			for m.Freeze(); m.Walking(); {
				m.churn(m.random.IntN(400), 20_000, putPercent)
				m.Walk(func(e Entry) bool {
					collect(t, got, e)
					return m.random.IntN(300) != 0
				})
			}
			require.True(t, maps.Equal(want, got))
			require.Zero(t, m.arena.Held())
			m.check(m.Table)
		}
		free(m.Table)
		require.Zero(t, m.arena.Used())
	})
}

func TestExpiredFindsAllThatAreDue(t *testing.T) {
	onEachKind(t, 4, func(t *testing.T, m *modelled) {
		for now := int64(100); now <= 1100; now += 250 {
			m.churn(20_000, 20_000, 90)
			for due := true; due; {
				var found []Entry
				found, _, due = m.Expired(now, nil)
				for _, e := range found {
					require.Less(t, e.Deadline(), now)
					m.delete(bytes.Clone(e.Key()))
				}
			}
			for key, r := range m.model {
				if r.deadline != NoDeadline && (r.deadline < now || r.deadline < m.Earliest()) {
					t.Fatalf("key %q with deadline %d is left at %d", key, r.deadline, now)
				}
			}
		}
	})
}

func TestRandomIsFairAfterDeletingInScanOrder(t *testing.T) {
	m := newModelled(t, 5)
	m.fill(60_000)
	found, _ := m.Scan(0, 57_000, nil)
	for i, e := range found {
		if i%100 != 0 {
			m.delete(bytes.Clone(e.Key()))
		}
	}
	m.requireFairDraws()
}

func (m *modelled) requireFairDraws() {
	const drawsPerKey = 100
	draws := map[arena.Ref]int{}
	for range m.Len() * drawsPerKey {
		draws[m.Random().Ref()]++
	}
	require.Len(m.t, draws, m.Len())
	for _, count := range draws {
		require.InDelta(m.t, drawsPerKey, count, 70)
	}
}

func TestOverheadIsLevelAcrossADoubling(t *testing.T) {
	m := newModelled(t, 6)
	for i := range 600_000 {
		key := strconv.AppendInt(nil, int64(i), 10)
		m.Insert(key, m.HashOf(key), NoValue, NoDeadline)
		if i >= 300_000 && i%30_000 == 0 {
			require.Less(t, float64(m.Overhead())/float64(i), 9.5, "bytes a key at %d keys", i)
		}
	}
}

func TestProbeFindsNearlyEveryKey(t *testing.T) {
	m := newModelled(t, 7)
	m.fill(10_000)
	hits := 0
	for e := range m.All {
		var p Probe
		p.Start(m.Table, m.HashOf(e.Key()))
		for again := true; again; {
			again = p.Step(m.Table)
		}
		if p.Candidate(m.Table) == e {
			hits++
		}
	}
	require.Greater(t, hits, 9_500)
}

func TestCompactMovesEverythingInBoundedSteps(t *testing.T) {
	a := arena.New()
	t.Cleanup(a.Close)
	const count, valueBytes = 3000, 8 << 10
	table := Init(a, &Header{})
	for i := range count {
		key := []byte{byte(i), byte(i >> 8)}
		table.Insert(key, table.HashOf(key), valueBytes, NoDeadline)
	}
	slabs := a.BeginCompaction(true)
	for done := false; !done; {
		done = slabs.Plan()
	}
	for cursor, first := Cursor(0), true; first || cursor != 0; first = false {
		before := a.RelocatedBytes()
		cursor = table.Compact(cursor, nil)
		require.Less(t, a.RelocatedBytes()-before, int64(2*compactBytes))
	}
	require.Greater(t, slabs.Progress(), 0.99)
	require.Zero(t, slabs.End())
}
