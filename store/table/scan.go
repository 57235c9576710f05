package table

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/kermes-db/kermes/store/arena"
)

// Cursor is a position in hash space: the top 48 bits of a hash, which keeps it
// exact in a JavaScript number. A scan starts and ends at 0.
type Cursor uint64

const cursorShift = 16

// All yields every entry. The table must not change meanwhile.
func (t Table) All(yield func(Entry) bool) {
	segments := t.segments()
	for i := range segments {
		for e := range t.entriesOf(&segments[i]) {
			if !yield(e) {
				return
			}
		}
	}
}

// Scan appends about want entries from cursor on, and returns the cursor after
// them. A full scan returns an entry that is there throughout exactly once,
// however the table changes between calls.
func (t Table) Scan(cursor Cursor, want int, found []Entry) ([]Entry, Cursor) {
	from := Hash(cursor) << cursorShift
	for first := len(found); ; {
		found, from = t.scanBuckets(t.segmentOf(from), from, bucketsFor(want-(len(found)-first)), found)
		if from == 0 || len(found)-first >= want {
			return found, Cursor(from >> cursorShift)
		}
	}
}

// bucketsFor is how many buckets to take next, for some entries more.
func bucketsFor(missing int) uint {
	return uint(min(max(missing, 1), segmentBucketsMax*bucketSlots)+loadFresh-1) / loadFresh
}

// scanBuckets appends the entries from hash from on whose home is one of the
// next count buckets, and returns the first hash beyond them.
func (t Table) scanBuckets(s *segment, from Hash, count uint, found []Entry) ([]Entry, Hash) {
	buckets, index := t.buckets(s), s.home(from)
	size := uint(len(buckets))
	count = min(count, size-index)
	end := s.firstHash(index + count)
	// Overflow mixes in entries of earlier ranges, up to a bucket that nothing has left.
	before := &buckets[cmp.Or(index, size)-1]
	mixed, stop := from != s.firstHash(index) || count < size && before.overflowCount > 0, index+count
	for i := index; i < stop; i++ {
		t.prefetchEntries(&buckets[i], keyReach)
	}
	for ; index < stop; index++ {
		b := &buckets[index]
		for used := b.occupied(); used != 0; used = used.rest() {
			if e := t.entry(b.ref(used.first())); !mixed || t.hashIn(s, e)-from <= end-1-from {
				found = append(found, e)
			}
		}
		mixed = mixed && b.overflowCount > 0
	}
	// The last bucket knows how many went on, unless its count is stuck.
	index--
	missing, stuck := int(buckets[index].overflowCount), buckets[index].overflowCount == math.MaxUint8
	for distance := uint(1); distance <= size-count && buckets[index].overflowCount > 0 && (missing > 0 || stuck); distance++ {
		index = s.after(index)
		b := &buckets[index]
		t.prefetchEntries(b, keyReach)
		for used := b.occupied(); used != 0; used = used.rest() {
			e := t.entry(b.ref(used.first()))
			hash := t.hashIn(s, e)
			if hash-from <= end-1-from {
				found = append(found, e)
			}
			if (index+size-s.home(hash))%size >= distance {
				missing--
			}
		}
	}
	return found, end
}

// Earliest is a time before which no deadline lies, or NoDeadline if there is
// none. It takes time in proportion to a thousandth of the entries.
func (t Table) Earliest() int64 {
	if t.h.deadlines.count == 0 {
		return NoDeadline
	}
	earliest := int64(never)
	for _, s := range t.segments() {
		earliest = min(earliest, s.earliest)
	}
	return earliest
}

// Expired goes round the table to the next segment that may hold a deadline
// before now, and appends the entries there that do. The caller must delete
// them, give them new deadlines or Postpone them. It also returns how many
// deadlines it examined, and whether any segment was due.
func (t Table) Expired(now int64, found []Entry) (expired []Entry, examined int, due bool) {
	if t.h.deadlines.count == 0 {
		return found, 0, false
	}
	segments, at := t.segments(), &t.h.deadlines.sweepAt
	for range segments {
		if *at++; *at >= t.h.segmentCount {
			*at = 0
		}
		if s := &segments[*at]; s.earliest < now {
			expired, examined = t.sweep(s, now, found)
			return expired, examined, true
		}
	}
	return found, 0, false
}

// Postpone makes Expired return entries again that it has returned.
func (t Table) Postpone(entries []Entry) {
	for _, e := range entries {
		t.segmentOf(t.HashOf(e.Key())).noteDeadline(e.Deadline())
	}
}

func (t Table) sweep(s *segment, now int64, found []Entry) (expired []Entry, examined int) {
	first, buckets := len(found), t.buckets(s)
	for i := range buckets {
		b := &buckets[i]
		for slots := b.deadlines; slots != 0; slots &= slots - 1 {
			found = append(found, t.entry(b.ref(uint(bits.TrailingZeros16(slots)))))
		}
	}
	const ahead = prefetchDistance * bucketSlots
	candidates := found[first:]
	expired, s.earliest = found[:first], never
	for i, e := range candidates {
		if i+ahead < len(candidates) {
			arena.PrefetchPair(t.arena.Pointer(candidates[i+ahead].ref), keyReach+deadlineSize)
		}
		if deadline := e.storedDeadline(); deadline < now {
			expired = append(expired, e)
		} else {
			s.noteDeadline(deadline)
		}
	}
	return expired, len(candidates)
}
