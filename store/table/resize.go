package table

import (
	"math/bits"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
)

// grownBuckets sizes a segment for count entries and 25% to 60% more. Uniform
// hashing would otherwise fill all segments at once: they would be rebuilt in
// one burst and then all be at their emptiest.
func (t Table) grownBuckets(count int, start Hash) int {
	const percentMin, percentSpread = 125, 36
	noise := (uint64(start) ^ uint64(t.h.count)) * 0x9e3779b97f4a7c15
	share, _ := bits.Mul64(noise^noise<<32, percentSpread)
	return count*(percentMin+int(share))/(100*loadFull) + 1
}

func freshBuckets(count int) int { return count/loadFresh + 1 }

func (t Table) grow(s *segment) {
	wanted := t.grownBuckets(int(s.count), s.start)
	if wanted <= t.bucketsMax(s.depth) {
		t.rebuild(s, wanted)
		return
	}
	// Counted rather than assumed to be half: deleting in scan order skews a segment.
	upperBit, upperCount := Hash(1)<<(63-s.depth), 0
	for e := range t.entriesOf(s) {
		upperCount += int(t.hashIn(s, e) >> (63 - s.depth) & 1)
	}
	t.split(s, t.grownBuckets(int(s.count)-upperCount, s.start), t.grownBuckets(upperCount, s.start|upperBit))
}

func (t Table) rebuild(s *segment, bucketCount int) {
	rebuilt := t.newSegment(s.start, s.depth, bucketCount)
	t.drain(s, &rebuilt, &rebuilt)
	*s = rebuilt
}

// drain moves the lower and upper half of a segment's hash range to other
// segments, and frees its buckets.
func (t Table) drain(s, lower, upper *segment) {
	halves := [2]*segment{lower, upper}
	for e := range t.entriesOf(s) {
		hash := t.hashIn(s, e)
		t.place(halves[hash>>(63-s.depth)&1], hash, e.ref, e.Deadline())
	}
	if t.arena.Free(s.buckets); t.h.bySlot {
		t.slotHeader().countSegment(s, -1)
	}
}

// split invalidates every segment pointer.
func (t Table) split(s *segment, lowerBuckets, upperBuckets int) {
	if t.h.bySlot && s.depth == slot.Bits {
		t.deepen(s.start.Slot())
	}
	lower := t.newSegment(s.start, s.depth+1, lowerBuckets)
	upper := t.newSegment(s.start|1<<(63-s.depth), s.depth+1, upperBuckets)
	d := t.directoryOf(&upper)
	if d.resolves(s) {
		t.resizeDirectory(d, d.depth+1)
	}
	t.drain(s, &lower, &upper)
	*s = lower
	if d.resolves(&upper) {
		d.deepest += 2
	}
	t.setSegmentCount(t.h.segmentCount + 1)
	t.install(t.h.segmentCount-1, upper)
}

func (t Table) shrink(s *segment) {
	for start := s.start; t.merge(s); {
		s = t.segmentOf(start)
	}
	if s.sparse() && s.bucketCount > 1 {
		t.rebuild(s, freshBuckets(int(s.count)))
	}
}

// merge joins a segment with the other half of its hash range, if that is one
// segment and both are small. It then invalidates every segment pointer.
func (t Table) merge(s *segment) bool {
	if s.depth == 0 {
		return false
	}
	buddy := t.segmentOf(s.start ^ 1<<(64-s.depth))
	count := int(s.count + buddy.count)
	// A third leaves the merged segment far from its next split.
	if buddy.depth != s.depth || count > t.bucketsMax(s.depth-1)*loadFull/3 {
		return false
	}
	merged := t.newSegment(min(s.start, buddy.start), s.depth-1, freshBuckets(count))
	t.drain(s, &merged, &merged)
	t.drain(buddy, &merged, &merged)
	d := t.directoryOf(s)
	if d.resolves(s) {
		d.deepest -= 2
	}
	one, other := t.numberOf(s.start), t.numberOf(buddy.start)
	t.install(min(one, other), merged)
	if last := t.h.segmentCount - 1; max(one, other) != last {
		t.install(max(one, other), t.segments()[last])
	}
	t.setSegmentCount(t.h.segmentCount - 1)
	if d.base > 0 && merged.depth == d.base {
		t.arena.Free(d.numbers)
		*d = directory{}
	} else if d.deepest == 0 {
		t.resizeDirectory(d, d.depth-1)
	}
	return true
}

func (t Table) setSegmentCount(count uint32) {
	size := arena.SizeOf[segment]()
	t.h.segments = t.arena.Realloc(t.h.segments, int(min(count, t.h.segmentCount))*size, int(count)*size)
	t.h.segmentCount = count
}

// Reserve sizes an empty table for count entries, which spares the rebuilds on
// the way there. It takes about nine bytes an entry at once, so count must not
// be a number that a client or file merely claims. A table by slot cannot
// know where the entries will be, and stays as it is.
func (t Table) Reserve(count int) {
	if t.h.count > 0 || t.h.segmentCount > 1 || t.h.bySlot {
		return
	}
	var depth uint8
	for freshBuckets(count>>depth) > segmentBucketsMax {
		depth++
	}
	t.arena.Free(t.segments()[0].buckets)
	t.resizeDirectory(&t.h.root, depth)
	t.setSegmentCount(1 << depth)
	t.h.root.deepest = t.h.segmentCount
	for number := range t.h.segmentCount {
		t.install(number, t.newSegment(Hash(number)<<(64-depth), depth, freshBuckets(count>>depth)))
	}
}
