// Package table is the one hash table behind the keyspace, hashes, sets and
// sorted sets: a map from bytes to bytes, with optional deadlines, that lives
// in an arena.
//
// It is extendible hashing. The top bits of a key's hash index a directory,
// which names a segment; the next bits choose a home bucket in the segment; the
// low bits are a tag that spares reading other keys. A bucket is one cache
// line, and a full one overflows into its successor. A segment that fills up is
// rebuilt larger, and at 16 KB split in two, so no change costs more than some
// tens of microseconds and memory never doubles.
//
// Since every step from hash to bucket keeps the order of hashes, a place in
// the table can be named by a position in hash space, which no resize changes.
// That is what a Cursor is.
//
// Entries are separate blocks and stay where they are when the table resizes.
// An Entry is valid until that entry is itself changed or deleted.
package table

import (
	"hash/maphash"
	"math"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/invariants"
)

// Header is a table's state. It holds no Go pointers, so that a collection can
// keep it in the arena, and it may be moved by copying.
type Header struct {
	seed         maphash.Seed
	root         directory
	segments     arena.Ref
	count        int
	freed        uint64 // entries deleted or moved, ever
	segmentCount uint32
	bySlot       bool  // it is part of a SlotHeader
	epoch        uint8 // the mark of entries that no walk is waiting for
	deadlines    deadlineStats
	walk         walkState
}

// deadlineStats covers the entries that have a deadline.
type deadlineStats struct {
	count           int
	sumHigh, sumLow uint64
	sweepAt         uint32 // the segment that Expired looks at next
}

// Table is a handle on a Header and its arena.
type Table struct {
	arena *arena.Arena
	h     *Header
}

// Hash is a key's hash in one table. Each table has its own seed, so that
// copying in scan order does not crowd one segment of the copy.
type Hash uint64

// Init makes h an empty table.
func Init(a *arena.Arena, h *Header) Table {
	*h = Header{
		seed:         maphash.MakeSeed(),
		root:         directory{numbers: a.AllocZeroed(arena.SizeOf[uint32]())},
		segments:     a.Alloc(arena.SizeOf[segment]()),
		segmentCount: 1,
	}
	t := Table{a, h}
	t.segments()[0] = t.newSegment(0, 0, 1)
	return t
}

// Open returns a handle on a table that Init made.
func Open(a *arena.Arena, h *Header) Table { return Table{a, h} }

// Len is the number of entries.
func (t Table) Len() int { return t.h.count }

// DeadlineCount is the number of entries that have a deadline.
func (t Table) DeadlineCount() int { return t.h.deadlines.count }

// MeanDeadline is the mean of all deadlines, or NoDeadline.
func (t Table) MeanDeadline() int64 {
	d := &t.h.deadlines
	if d.count == 0 {
		return NoDeadline
	}
	mean, _ := bits.Div64(d.sumHigh, d.sumLow, uint64(d.count))
	return int64(mean)
}

// Hash hashes a key for a table that is not by slot. Unlike HashOf it is inlined.
func (t Table) Hash(key []byte) Hash {
	if invariants.Enabled && t.h.bySlot {
		panic("table: a plain hash for a table by slot")
	}
	return Hash(maphash.Bytes(t.h.seed, key))
}

// HashOf hashes a key for any table.
func (t Table) HashOf(key []byte) Hash {
	hash := Hash(maphash.Bytes(t.h.seed, key))
	if t.h.bySlot {
		return hash.inSlot(slot.Of(key))
	}
	return hash
}

// Get is Find for callers that have no other use for the hash.
func (t Table) Get(key []byte) Entry {
	if t.h.bySlot {
		return t.Find(key, t.HashOf(key))
	}
	return t.Find(key, t.Hash(key))
}

// Find returns the entry of key, or one that does not exist.
func (t Table) Find(key []byte, hash Hash) Entry {
	s := t.segment(t.numberOf(hash))
	buckets, index := t.buckets(s), s.home(hash)
	for range buckets {
		b := &buckets[index]
		for found := b.match(hash.tag()); found != 0; found = found.rest() {
			if e := t.entry(b.ref(found.first())); string(e.Key()) == string(key) {
				return e
			}
		}
		if b.overflowFilter&hash.filterBit() == 0 {
			break
		}
		index = s.after(index)
	}
	return Entry{}
}

// NoValue, as a value length, makes an entry that is only a key and a byte
// smaller. Such an entry has no Value and cannot be changed.
const NoValue = -1

// Insert adds a key that the table does not have. The caller fills the value.
func (t Table) Insert(key []byte, hash Hash, valueLen int, deadline int64) Entry {
	e := t.newEntry(key, valueLen, deadline)
	t.add(e, hash, deadline)
	return e
}

func (t Table) add(e Entry, hash Hash, deadline int64) {
	s := t.segment(t.numberOf(hash))
	for s.full() {
		t.grow(s)
		s = t.segmentOf(hash)
	}
	t.place(s, hash, e.ref, deadline)
	t.h.count++
	t.h.deadlines.add(deadline)
}

// Delete removes an entry, whose key has the given hash.
func (t Table) Delete(e Entry, hash Hash) {
	t.preserve(e)
	s := t.segment(t.numberOf(hash))
	buckets := t.buckets(s)
	index, slot := t.locate(s, hash, e.ref)
	buckets[index].remove(slot)
	for passed := s.home(hash); passed != index; passed = s.after(passed) {
		buckets[passed].forgetOverflow()
	}
	s.count--
	t.h.count--
	t.h.deadlines.remove(e.Deadline())
	t.freeEntry(e)
	if s.sparse() {
		t.shrink(s)
	}
}

// Edit returns the value of an entry for changing in place.
func (t Table) Edit(e Entry) []byte {
	t.preserve(e)
	return e.Value()
}

// Splice replaces remove bytes of the value, from offset on, by room for insert
// bytes, which the caller fills. It returns the entry, which may have moved.
func (t Table) Splice(e Entry, hash Hash, offset, remove, insert int) Entry {
	return t.Rewrite(e, hash, offset, remove, insert, e.Deadline())
}

// SetDeadline changes or removes the deadline of an entry, which may move.
func (t Table) SetDeadline(e Entry, hash Hash, deadline int64) Entry {
	return t.Rewrite(e, hash, 0, 0, 0, deadline)
}

// Rewrite is Splice and SetDeadline in one step.
func (t Table) Rewrite(e Entry, hash Hash, offset, remove, insert int, deadline int64) Entry {
	t.preserve(e)
	oldDeadline := e.Deadline()
	if remove == insert && deadline == oldDeadline {
		return e
	}
	s := t.segmentOf(hash)
	changed := t.reshape(e, offset, remove, insert, deadline)
	if changed != e || (deadline == NoDeadline) != (oldDeadline == NoDeadline) {
		index, slot := t.locate(s, hash, e.ref)
		t.buckets(s)[index].put(slot, hash.tag(), changed.ref, deadline != NoDeadline)
	}
	if deadline != oldDeadline {
		t.h.deadlines.remove(oldDeadline)
		t.h.deadlines.add(deadline)
		s.noteDeadline(deadline)
	}
	return changed
}

// Clone makes h an independent copy of the table.
func (t Table) Clone(h *Header) Table {
	clone := Init(t.arena, h)
	clone.Reserve(t.Len())
	for e := range t.All {
		copied := t.entry(t.arena.Clone(e.ref))
		copied.setMark(h.epoch)
		clone.add(copied, clone.Hash(e.Key()), e.Deadline())
	}
	return clone
}

// Free releases some thousands of entries, each after passing it to release if
// that is not nil, and reports whether the whole table is gone. Once called,
// nothing else may be done with the table.
func (t Table) Free(release func(Entry)) (done bool) {
	s := &t.segments()[t.h.segmentCount-1]
	for e := range t.entriesOf(s) {
		if release != nil {
			release(e)
		}
		t.arena.Free(e.ref)
	}
	t.arena.Free(s.buckets)
	t.h.count -= int(s.count)
	t.h.segmentCount--
	if t.h.segmentCount > 0 {
		return false
	}
	t.arena.Free(t.h.segments)
	for d := range t.directories {
		t.arena.Free(d.numbers)
	}
	return true
}

// Overhead is the bytes that the table takes apart from its entries and Header.
func (t Table) Overhead() int {
	size := t.arena.Size(t.h.segments)
	for d := range t.directories {
		size += t.arena.Size(d.numbers)
	}
	for _, s := range t.segments() {
		size += int(s.bucketCount) * bucketSize
	}
	return size
}

// Size is Overhead plus the entries' bytes, estimated from the first samples
// entries when there are more; 0 samples measures them all.
func (t Table) Size(samples int) int {
	size, seen := 0, 0
	for e := range t.All {
		size += t.EntrySize(e)
		if seen++; seen == samples {
			size = int(float64(size) / float64(seen) * float64(t.Len()))
			break
		}
	}
	return t.Overhead() + size
}

// EntrySize is the bytes that one entry takes.
func (t Table) EntrySize(e Entry) int { return t.arena.Size(e.ref) }

// NoDeadline is the deadline of an entry that has none. Others are positive.
const NoDeadline = 0

const never = math.MaxInt64

func (d *deadlineStats) add(deadline int64) {
	if deadline != NoDeadline {
		var carry uint64
		d.sumLow, carry = bits.Add64(d.sumLow, uint64(deadline), 0)
		d.sumHigh += carry
		d.count++
	}
}

func (d *deadlineStats) remove(deadline int64) {
	if deadline != NoDeadline {
		var borrow uint64
		d.sumLow, borrow = bits.Sub64(d.sumLow, uint64(deadline), 0)
		d.sumHigh -= borrow
		d.count--
	}
}
