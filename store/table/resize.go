package table

import (
	"math/bits"

	"github.com/kermes-db/kermes/store/arena"
)

// mergeEntriesMax leaves a merged segment far from its next split.
const mergeEntriesMax = segmentBucketsMax * loadFull / 3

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
	if wanted <= segmentBucketsMax {
		t.rebuild(s, wanted)
		return
	}
	// Counted rather than assumed to be half: deleting in scan order skews a segment.
	upperBit, upperCount := Hash(1)<<(63-s.depth), 0
	for e := range t.entriesOf(s) {
		upperCount += int(t.Hash(e.Key()) >> (63 - s.depth) & 1)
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
		hash := t.Hash(e.Key())
		t.place(halves[hash>>(63-s.depth)&1], hash, e.ref, e.Deadline())
	}
	t.arena.Free(s.buckets)
}

// split invalidates every segment pointer.
func (t Table) split(s *segment, lowerBuckets, upperBuckets int) {
	if s.depth == t.h.depth {
		t.resizeDirectory(t.h.depth + 1)
	}
	lower := t.newSegment(s.start, s.depth+1, lowerBuckets)
	upper := t.newSegment(s.start|1<<(63-s.depth), s.depth+1, upperBuckets)
	t.drain(s, &lower, &upper)
	*s = lower
	if upper.depth == t.h.depth {
		t.h.deepest += 2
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
	if buddy.depth != s.depth || count > mergeEntriesMax {
		return false
	}
	merged := t.newSegment(min(s.start, buddy.start), s.depth-1, freshBuckets(count))
	t.drain(s, &merged, &merged)
	t.drain(buddy, &merged, &merged)
	if s.depth == t.h.depth {
		t.h.deepest -= 2
	}
	directory := t.directory()
	one, other := directory[t.directoryIndex(s.start)], directory[t.directoryIndex(buddy.start)]
	t.install(min(one, other), merged)
	if last := t.h.segmentCount - 1; max(one, other) != last {
		t.install(max(one, other), t.segments()[last])
	}
	t.setSegmentCount(t.h.segmentCount - 1)
	if t.h.deepest == 0 {
		t.resizeDirectory(t.h.depth - 1)
	}
	return true
}

// install stores a segment under a number and points its hash range there.
func (t Table) install(number uint32, s segment) {
	t.segments()[number] = s
	span := t.directory()[t.directoryIndex(s.start):][:1<<(t.h.depth-s.depth)]
	for i := range span {
		span[i] = number
	}
}

func (t Table) setSegmentCount(count uint32) {
	size := arena.SizeOf[segment]()
	t.h.segments = t.arena.Realloc(t.h.segments, int(min(count, t.h.segmentCount))*size, int(count)*size)
	t.h.segmentCount = count
}

func (t Table) resizeDirectory(depth uint8) {
	old, oldRef, oldDepth := t.directory(), t.h.directory, t.h.depth
	t.h.directory, t.h.depth = t.arena.Alloc(arena.SizeOf[uint32]()<<depth), depth
	directory := t.directory()
	for i := range directory {
		directory[i] = old[i<<oldDepth>>depth]
	}
	t.arena.Free(oldRef)
	t.h.deepest = 0
	for _, s := range t.segments() {
		if s.depth == depth {
			t.h.deepest++
		}
	}
}

// Reserve sizes an empty table for count entries, which spares the rebuilds on
// the way there. It takes about nine bytes an entry at once, so count must not
// be a number that a client or file merely claims.
func (t Table) Reserve(count int) {
	if t.h.count > 0 || t.h.segmentCount > 1 {
		return
	}
	var depth uint8
	for freshBuckets(count>>depth) > segmentBucketsMax {
		depth++
	}
	t.arena.Free(t.segments()[0].buckets)
	t.resizeDirectory(depth)
	t.setSegmentCount(1 << depth)
	t.h.deepest = t.h.segmentCount
	for number := range t.h.segmentCount {
		t.install(number, t.newSegment(Hash(number)<<(64-depth), depth, freshBuckets(count>>depth)))
	}
}
