package stream

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store/arena"
)

func newHeap(t *testing.T) *heap {
	t.Helper()
	a := arena.New()
	t.Cleanup(a.Close)
	return &heap{arena: a, box: &box{}}
}

func TestTreeAgainstSortedSlice(t *testing.T) {
	h, random := newHeap(t), rand.New(rand.NewPCG(1, 1))
	var subject tree[uint64]
	var model []uint64
	const span = 20_000
	for step := range 6 * span {
		key := random.Uint64N(span)
		at, present := slices.BinarySearch(model, key)
		// Grow to three levels, then shrink to nearly nothing.
		if growing := step < span; growing {
			value, added := subject.put(h, ID{Seq: key})
			if *value = key; added {
				model = slices.Insert(model, at, key)
			}
			require.NotEqual(t, present, added)
		} else if removed := subject.remove(h, ID{Seq: key}, nil); removed || present {
			require.Equal(t, present, removed)
			model = slices.Delete(model, at, at+1)
		}
		key = random.Uint64N(span)
		at, present = slices.BinarySearch(model, key)
		run := subject.from(h, ID{Seq: key})
		require.True(t, len(run) == 0 && at == len(model) || run[0].value == model[at])
		if present {
			at++
		}
		run = subject.upTo(h, ID{Seq: key})
		require.True(t, len(run) == 0 && at == 0 || run[len(run)-1].value == model[at-1])
		if step%2000 == 0 {
			auditTree(&auditor{heap: *h}, &subject, func(*item[uint64]) {})
		}
	}
	budget := math.MaxInt
	require.True(t, subject.drain(h, &budget, nil))
	require.Zero(t, h.arena.Used())
}

func TestTreeMemoryFollowsItsItems(t *testing.T) {
	h := newHeap(t)
	var subject tree[struct{}]
	const count, itemSize = 100_000, 16
	for key := range uint64(count) {
		subject.put(h, ID{Ms: key})
	}
	require.Less(t, h.box.bytes, count*itemSize*11/10)
	for key := range uint64(count) {
		if key%pageItemsMax != 0 {
			subject.remove(h, ID{Ms: key}, nil)
		}
	}
	require.Less(t, h.box.bytes, subject.count*itemSize*8)
}

func TestDirectoryTellsCollidingNamesApart(t *testing.T) {
	h := newHeap(t)
	var d directory[int]
	first, _ := d.lookup(h, []byte("wanted"))
	d.add(h, first, []byte("same hash"))
	second, found := d.lookup(h, []byte("wanted"))
	require.Nil(t, found)
	d.add(h, second, []byte("wanted")).value = 7
	d.add(h, second+1, []byte("same hash too"))
	d.delete(h, first)
	at, found := d.lookup(h, []byte("wanted"))
	require.Equal(t, second, at)
	require.Equal(t, 7, found.value)
}

func TestDirectoryListsNamesInOrder(t *testing.T) {
	h, random := newHeap(t), rand.New(rand.NewPCG(1, 1))
	var d directory[struct{}]
	var want, got []string
	for range 3000 {
		name := []byte("worker-")
		for range random.IntN(14) {
			name = append(name, "\x00a\xff"[random.IntN(3)])
		}
		if at, taken := d.lookup(h, name); taken == nil {
			d.add(h, at, name)
			want = append(want, string(name))
		}
	}
	for _, it := range d.sorted(h, nil) {
		got = append(got, string(h.text(it.value.name)))
	}
	slices.Sort(want)
	require.Equal(t, want, got)
}
