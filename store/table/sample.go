package table

import (
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/kermes-db/kermes/store/arena"
)

// randomBucket returns each bucket with equal chance, and 64 more random bits.
func (t Table) randomBucket() (*bucket, uint64) {
	segments, bucketsMax := t.segments(), uint64(segmentBucketsMax)
	if len(segments) == 1 {
		bucketsMax = uint64(segments[0].bucketCount)
	} else if t.h.bySlot {
		bucketsMax = uint64(t.slotHeader().widest)
	}
	// Every bucket that exists is equally likely, so trying again is fair.
	for {
		number, rest := bits.Mul64(rand.Uint64(), uint64(len(segments)))
		if index, rest := bits.Mul64(rest, bucketsMax); index < uint64(segments[number].bucketCount) {
			return &t.buckets(&segments[number])[index], rest
		}
	}
}

// Random returns each entry with equal chance. The table must not be empty.
func (t Table) Random() Entry {
	for {
		b, random := t.randomBucket()
		if slot, _ := bits.Mul64(random, bucketSlots); b.tags[slot] != emptyTag {
			return t.entry(b.ref(uint(slot)))
		}
	}
}

// RandomCursor returns a place from which to Scan.
func RandomCursor() Cursor { return Cursor(rand.Uint64() >> cursorShift) }

// Sample appends the entries of random buckets, at least count if the table is
// not empty, and starts to load them. Each entry is equally likely, and may come twice.
func (t Table) Sample(count int, found []Entry) []Entry {
	var room [16]*bucket
	for end := len(found) + count; len(found) < end && t.h.count > 0; {
		buckets := room[:min((end-len(found))/loadFresh+1, len(room))]
		for i := range buckets {
			buckets[i], _ = t.randomBucket()
			arena.Prefetch(unsafe.Pointer(buckets[i]))
		}
		for _, b := range buckets {
			for used := b.occupied(); used != 0; used = used.rest() {
				found = t.appendPrefetched(found, b.ref(used.first()))
			}
		}
	}
	return found
}

func (t Table) appendPrefetched(found []Entry, ref arena.Ref) []Entry {
	e := t.entry(ref)
	arena.PrefetchPair(unsafe.Pointer(e.head), keyReach+deadlineSize)
	return append(found, e)
}

// SampleWithDeadline is Sample for the entries that have a deadline. They may be
// very few, so it goes on in order from a random bucket, and stops after one round.
func (t Table) SampleWithDeadline(count int, found []Entry) []Entry {
	segments, end := t.segments(), len(found)+min(count, t.h.deadlines.count)
	for number := rand.IntN(len(segments)); len(found) < end; number = (number + 1) % len(segments) {
		s := &segments[number]
		if s.earliest == never {
			continue
		}
		before, buckets := len(found), t.buckets(s)
		index := rand.UintN(uint(len(buckets)))
		for visited := 0; visited < len(buckets) && len(found) < end; visited, index = visited+1, s.after(index) {
			for slots := buckets[index].deadlines; slots != 0; slots &= slots - 1 {
				found = t.appendPrefetched(found, buckets[index].ref(uint(bits.TrailingZeros16(slots))))
			}
		}
		if len(found) == before {
			s.earliest = never
		}
	}
	return found
}

// Revisit returns the entry that had a hash and a Ref, or one that does not
// exist if it has been deleted or moved since.
func (t Table) Revisit(hash Hash, ref arena.Ref) Entry {
	if _, _, found := t.search(t.segmentOf(hash), hash, ref); found {
		// Another key may have taken over the block and the tag.
		if e := t.entry(ref); t.HashOf(e.Key()) == hash {
			return e
		}
	}
	return Entry{}
}
