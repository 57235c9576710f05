package table

import (
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
)

// A cluster node's keyspace is a table by slot: the top 14 bits of each hash are
// the key's slot, and the rest are seeded as ever. A slot is then a range of
// cursors, and scans, walks, expiry and compaction need not know of it.
//
// Clients choose those 14 bits, and two rules make that harmless. A segment that
// several slots share stays tiny, since all its keys may have one home bucket.
// And the root directory stops at one number for each slot: a slot with several
// segments gets a directory of its own, or a million keys under one hash tag
// would take a root of 64 MB.
//
// The option rejected is a table for each slot. It puts two more cache misses in
// front of every lookup, and sampling and snapshots would need a second form.
const (
	// sharedBucketsMax bounds a search in a segment of several slots.
	sharedBucketsMax = 8
	// deepSlot plus a slot stands in the root for that slot's own directory.
	deepSlot = 1 << 31

	slotShift = 64 - slot.Bits
)

// SlotHeader is the state of a table by slot. It must stay on the Go heap.
type SlotHeader struct {
	Header
	deep *[slot.Count]directory // nil until a slot has one
	// Most segments are small, so sampling wants to know the largest.
	widths [segmentBucketsMax + 1]int32 // segments, by their number of buckets
	widest uint16
}

// InitBySlot is Init for a table by slot.
func InitBySlot(a *arena.Arena, h *SlotHeader) Table {
	*h = SlotHeader{}
	t := Init(a, &h.Header)
	h.bySlot = true
	h.countSegment(t.segment(0), 1)
	return t
}

func (t Table) slotHeader() *SlotHeader { return (*SlotHeader)(unsafe.Pointer(t.h)) }

// Slot is the key's, if the hash is from a table by slot.
func (h Hash) Slot() int { return int(h >> slotShift) }

// hashIn is HashOf for an entry of a known segment, which usually tells the slot.
func (t Table) hashIn(s *segment, e Entry) Hash {
	key := e.Key()
	hash := Hash(maphash.Bytes(t.h.seed, key))
	switch {
	case !t.h.bySlot:
		return hash
	case s.depth < slot.Bits:
		return hash.inSlot(slot.Of(key))
	}
	return hash.inSlot(s.start.Slot())
}

func (h Hash) inSlot(number int) Hash { return Hash(number)<<slotShift | h&(1<<slotShift-1) }

func (t Table) bucketsMax(depth uint8) int {
	if t.h.bySlot && depth < slot.Bits {
		return sharedBucketsMax
	}
	return segmentBucketsMax
}

func (h *SlotHeader) countSegment(s *segment, delta int32) {
	h.widths[s.bucketCount] += delta
	for h.widest = max(h.widest, s.bucketCount); h.widths[h.widest] == 0 && h.widest > 0; {
		h.widest--
	}
}

// deepen gives a slot of one segment a directory of its own, for that segment's split.
func (t Table) deepen(number int) {
	h := t.slotHeader()
	if h.deep == nil {
		h.deep = new([slot.Count]directory)
	}
	d, root := &h.deep[number], t.numbers(&h.root)
	*d = directory{numbers: t.arena.Alloc(arena.SizeOf[uint32]()), base: slot.Bits}
	t.numbers(d)[0], root[number] = root[number], deepSlot+uint32(number)
}

// ScanSlot is Scan for one slot of a table by slot. It takes time in proportion to what it finds.
func (t Table) ScanSlot(number int, cursor Cursor, want int, found []Entry) ([]Entry, Cursor) {
	first, from := len(found), max(Hash(cursor)<<cursorShift, Hash(number)<<slotShift)
	for from.Slot() == number {
		s, before := t.segmentOf(from), len(found)
		found, from = t.scanBuckets(s, from, bucketsFor(want-(before-first)), found)
		if s.depth < slot.Bits {
			own := slices.DeleteFunc(found[before:], func(e Entry) bool { return slot.Of(e.Key()) != number })
			found = found[:before+len(own)]
		}
		if from == 0 {
			break
		}
		if from.Slot() == number && len(found)-first >= want {
			return found, Cursor(from >> cursorShift)
		}
	}
	return found, 0
}
