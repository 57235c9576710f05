package table

import (
	"iter"
	"math"

	"github.com/kermes-db/kermes/store/arena"
)

const (
	segmentBucketsMax = 256

	// Entries per bucket: a segment grows at loadFull, shrinks below loadSparse,
	// and is rebuilt by a shrink or reservation for loadFresh.
	loadFull   = 9
	loadFresh  = 7
	loadSparse = 3

	// fractionBits is how many hash bits, after the segment's own, pick a bucket.
	fractionBits = 16

	// prefetchDistance is how many buckets ahead a pass over entries prefetches.
	prefetchDistance = 2
)

// segment holds the entries whose hashes start with the same depth bits.
type segment struct {
	buckets     arena.Ref
	start       Hash  // the lowest such hash
	earliest    int64 // no entry's deadline is earlier
	count       uint16
	bucketCount uint16
	depth       uint8
}

func (t Table) newSegment(start Hash, depth uint8, bucketCount int) segment {
	size := arena.RoundSize(min(max(bucketCount, 1), t.bucketsMax(depth)) * bucketSize)
	s := segment{
		buckets: t.arena.AllocZeroed(size), start: start, earliest: never,
		bucketCount: uint16(size / bucketSize), depth: depth,
	}
	if t.h.bySlot {
		t.slotHeader().countSegment(&s, 1)
	}
	return s
}

func (t Table) segments() []segment {
	return arena.Slice[segment](t.arena, t.h.segments, int(t.h.segmentCount))
}

func (t Table) buckets(s *segment) []bucket {
	return (*[segmentBucketsMax]bucket)(t.arena.Pointer(s.buckets))[:s.bucketCount]
}

func (s *segment) home(hash Hash) uint {
	return uint(hash<<(s.depth&63)>>(64-fractionBits)) * uint(s.bucketCount) >> fractionBits
}

// firstHash is the lowest hash whose home is the given bucket. For one past the
// last bucket it is the start of the next segment, which wraps to 0 at the end.
func (s *segment) firstHash(index uint) Hash {
	fraction := (index<<fractionBits + uint(s.bucketCount) - 1) / uint(s.bucketCount)
	return s.start + Hash(fraction)<<(64-fractionBits-s.depth)
}

func (s *segment) after(index uint) uint {
	if index+1 == uint(s.bucketCount) {
		return 0
	}
	return index + 1
}

func (s *segment) full() bool   { return s.count >= s.bucketCount*loadFull }
func (s *segment) sparse() bool { return s.count < s.bucketCount*loadSparse }

func (s *segment) noteDeadline(deadline int64) {
	if deadline != NoDeadline {
		s.earliest = min(s.earliest, deadline)
	}
}

// place needs a free slot somewhere in the segment.
func (t Table) place(s *segment, hash Hash, ref arena.Ref, deadline int64) {
	buckets := t.buckets(s)
	for index := s.home(hash); ; index = s.after(index) {
		b := &buckets[index]
		if free := b.match(emptyTag); free != 0 {
			b.put(free.first(), hash.tag(), ref, deadline != NoDeadline)
			break
		}
		b.noteOverflow(hash)
	}
	s.count++
	s.noteDeadline(deadline)
}

// search finds an entry by its Ref, without reading any key.
func (t Table) search(s *segment, hash Hash, ref arena.Ref) (index, slot uint, found bool) {
	buckets := t.buckets(s)
	index = s.home(hash)
	for range buckets {
		b := &buckets[index]
		for tagged := b.match(hash.tag()); tagged != 0; tagged = tagged.rest() {
			if slot = tagged.first(); b.ref(slot) == ref {
				return index, slot, true
			}
		}
		if b.overflowCount == 0 {
			break
		}
		index = s.after(index)
	}
	return 0, 0, false
}

// locate is search for an entry that must be there.
func (t Table) locate(s *segment, hash Hash, ref arena.Ref) (index, slot uint) {
	index, slot, found := t.search(s, hash, ref)
	if !found {
		panic("table: use of an entry that was changed or deleted")
	}
	return index, slot
}

// entriesOf is for callers that read the keys only.
func (t Table) entriesOf(s *segment) iter.Seq[Entry] { return t.entriesReaching(s, keyReach) }

// entriesReaching lists the entries of some buckets at a time, without branches: a loop
// over each bucket's few entries would mispredict its end every time.
func (t Table) entriesReaching(s *segment, reach uintptr) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		const batchBuckets, ahead = 24, prefetchDistance * bucketSlots
		var refs [ahead + batchBuckets*bucketSlots]arena.Ref
		listed, prefetched := 0, 0
		for buckets := t.buckets(s); len(buckets) > 0; {
			count := min(len(buckets), batchBuckets)
			listed, buckets = listRefs(refs[:], listed, buckets[:count]), buckets[count:]
			for ; prefetched < min(ahead, listed); prefetched++ {
				arena.PrefetchPair(t.arena.Pointer(refs[prefetched]), reach)
			}
			// The last few wait for the next batch, so that they have had time to arrive.
			ready := listed
			if len(buckets) > 0 {
				ready -= prefetched
			}
			for i, ref := range refs[:ready] {
				if i+ahead < listed {
					arena.PrefetchPair(t.arena.Pointer(refs[i+ahead]), reach)
				}
				if !yield(t.entry(ref)) {
					return
				}
			}
			listed = copy(refs[:], refs[ready:listed])
		}
	}
}

// listRefs adds the buckets' entries to the first count refs, and returns the new count.
func listRefs(refs []arena.Ref, count int, buckets []bucket) int {
	for i := range buckets {
		b := &buckets[i]
		for slot, tag := range &b.tags {
			refs[count] = b.ref(uint(slot))
			count += (int(tag) + math.MaxUint8) >> 8 // 1 unless it is emptyTag
		}
	}
	return count
}
