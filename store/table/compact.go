package table

// compactBytes is how much one call of Compact moves before it stops at the next bucket.
const compactBytes = 128 << 10

// Compact relocates what one segment, or a part of it, has in draining slabs (see
// arena.Compaction), and returns the cursor of the rest, or 0 after the last.
// It passes each entry to visit, if that is not nil, as it was and as it is now;
// during the visit both can be read.
func (t Table) Compact(cursor Cursor, visit func(old, current Entry)) Cursor {
	a := t.arena
	if cursor == 0 {
		t.h.root.numbers, t.h.segments = a.Relocate(t.h.root.numbers), a.Relocate(t.h.segments)
	}
	s := t.segmentOf(Hash(cursor) << cursorShift)
	s.buckets = a.Relocate(s.buckets)
	if d := t.directoryOf(s); d.base > 0 {
		d.numbers = a.Relocate(d.numbers)
	}
	buckets, index := t.buckets(s), s.home(Hash(cursor)<<cursorShift)
	for end := a.RelocatedBytes() + compactBytes; index < uint(len(buckets)) && a.RelocatedBytes() < end; index++ {
		if ahead := index + prefetchDistance; ahead < uint(len(buckets)) {
			t.prefetchEntries(&buckets[ahead], keyReach)
		}
		b := &buckets[index]
		for used := b.occupied(); used != 0; used = used.rest() {
			slot := used.first()
			old := t.entry(b.ref(slot))
			current := old
			if a.Draining(old.ref) {
				current = t.entry(a.CopyOut(old.ref))
				b.put(slot, b.tags[slot], current.ref, current.HasDeadline())
			}
			if visit != nil {
				visit(old, current)
			}
			if current != old {
				t.freeEntry(old)
			}
		}
	}
	return Cursor(s.firstHash(index) >> cursorShift)
}

// CompactBuckets is Compact for the buckets alone, which reads no entry. It takes
// some segments from a number on, and returns the number of the rest, or 0.
func (t Table) CompactBuckets(number int) int {
	const segmentsMax = 1 << 10
	a, segments := t.arena, t.segments()
	end, bytesEnd := min(number+segmentsMax, len(segments)), a.RelocatedBytes()+compactBytes
	for ; number < end && a.RelocatedBytes() < bytesEnd; number++ {
		segments[number].buckets = a.Relocate(segments[number].buckets)
	}
	if number >= len(segments) {
		return 0
	}
	return number
}
