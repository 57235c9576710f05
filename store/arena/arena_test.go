package arena

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func newArena(t *testing.T) *Arena {
	t.Helper()
	a := New()
	t.Cleanup(a.Close)
	return a
}

func TestClassesAgreeWithRoundSize(t *testing.T) {
	for size := 0; size <= slabBlockMax; size++ {
		rounded := RoundSize(size)
		if classSize(classOf(size)) != rounded || rounded < size || rounded > size+size/8+blockMin {
			t.Fatalf("size %d: class of %d bytes, rounded to %d", size, classSize(classOf(size)), rounded)
		}
		for _, alignment := range []int{8, 64} {
			if size > 0 && size%alignment == 0 && rounded%alignment != 0 {
				t.Fatalf("size %d loses its alignment", size)
			}
		}
	}
	require.Equal(t, classCount-1, classOf(slabBlockMax))
}

func TestBlocksKeepTheirBytesAndAreCountedExactly(t *testing.T) {
	type block struct {
		ref     Ref
		content []byte
	}
	a, random := newArena(t), rand.New(rand.NewPCG(1, 2))
	var live []block
	var used int64
	free := func(i int) {
		b := live[i]
		require.True(t, bytes.Equal(b.content, a.Bytes(b.ref, len(b.content))))
		used -= int64(RoundSize(len(b.content)))
		a.Free(b.ref)
		live[i] = live[len(live)-1]
		live = live[:len(live)-1]
	}
	for step := range 30_000 {
		growing := step/5000%2 == 0
		if len(live) > 0 && growing == (random.IntN(3) == 0) {
			free(random.IntN(len(live)))
		} else {
			size := random.IntN(1 << random.IntN(13))
			if random.IntN(100) == 0 {
				size = random.IntN(1 << 20)
			}
			b := block{a.Alloc(size), bytes.Repeat([]byte{byte(step)}, size)}
			copy(a.Bytes(b.ref, size), b.content)
			require.Equal(t, RoundSize(size), a.Size(b.ref))
			live, used = append(live, b), used+int64(RoundSize(size))
		}
		if step%500 == 0 {
			a.Age()
		}
		a.Release()
		require.Equal(t, used, a.Used())
	}
	for len(live) > 0 {
		free(0)
	}
	require.Zero(t, a.Used())
	require.LessOrEqual(t, a.Active(), int64(classCount*pageSize))
}

func TestBlocksLargerThanARegion(t *testing.T) {
	a := newArena(t)
	const size = 2*regionSize + 5
	huge := a.Alloc(size)
	require.NotZero(t, huge)
	var runs []Ref
	for range 5 {
		runs = append(runs, a.Alloc(regionSize/3))
	}
	a.Bytes(huge, size)[size-1] = 7
	require.EqualValues(t, 7, *At[byte](a, huge+size-1))
	for _, run := range runs {
		require.True(t, run+regionSize/3 <= huge || run >= huge+size)
		a.Free(run)
	}
	a.Free(huge)
	require.Zero(t, a.Active())
	require.Equal(t, huge, a.Alloc(size), "the address range is reused")
}

func TestOnlyAgedPagesAreReleased(t *testing.T) {
	a := newArena(t)
	a.Free(a.Alloc(1 << 20))
	require.False(t, a.Release())
	a.Age()
	reused := a.Alloc(1 << 20)
	require.False(t, a.Release())
	a.Free(reused)
	a.Age()
	require.True(t, a.Release())
}

func TestReallocKeepsTheStart(t *testing.T) {
	a := newArena(t)
	ref := a.Alloc(3)
	copy(a.Bytes(ref, 3), "abc")
	require.Equal(t, ref, a.Realloc(ref, 3, 4))
	ref = a.Realloc(ref, 3, 1000)
	require.Equal(t, "abc", string(a.Bytes(a.Clone(ref), 3)))
	require.EqualValues(t, 2*RoundSize(1000), a.Used())
}

func TestPagesThatWereTouchedAheadGoBackUnlessUsed(t *testing.T) {
	a := newArena(t)
	const count = 300 << 20 / slabBlockMax // into a second region
	var refs []Ref
	for i := range count {
		refs = append(refs, a.Alloc(slabBlockMax))
		*At[int](a, refs[i]) = i
	}
	require.Equal(t, int64(prefaultMax), a.Retained()/hugePageSize)
	a.Free(a.Alloc(1))
	a.Age()
	for more := true; more; {
		more = a.Release()
	}
	require.Zero(t, a.Retained())
	require.Equal(t, a.Used(), a.Active(), "the empty slab is gone too")
	for i, ref := range refs {
		require.Equal(t, i, *At[int](a, ref))
	}
}
