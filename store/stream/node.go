package stream

// A node is a header and the body of a listpack in Redis's layout, less the two
// counts that open it there. Those are in the header, so offsets never shift.
// The header is in the index: in front of the body it would push many a node
// that Redis cuts just short of 4 KB into the next size class.
//
//	master:  field count, the fields, 0
//	entry:   flags, ms, seq, the values, element count               (sameFields)
//	         flags, ms, seq, field count, the pairs, element count   (otherwise)
//
// ms and seq are differences from the master ID, the node's key in the index.
// The element count is that of the rest of the entry, for walking backwards. A
// deleted entry stays, flagged, until its whole node goes.
//
// Invariants: a node has a live entry; no live one is below the master ID; and
// each entry and master ID is above all live entries before it. Deleted entries
// need not ascend, since XSETID can move the last ID back over them.

import (
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store/arena"
)

const (
	flagDeleted    = 1
	flagSameFields = 2
	// flagsSize is the size of the flags as an element, whose first byte is their value.
	flagsSize = 2

	// A listpack element that starts below tagShortString is that integer. The
	// next shortStrings tags are the lengths of strings.
	tagShortString = 0x80
	shortStrings   = 64

	// idElements counts flags, ms and seq.
	idElements = 3

	// markSpacing is how many entries a seek walks at most, in a node of the default size.
	markSpacing = 25
	marksMax    = 3
)

// With its key a node takes 48 bytes of the index, just under what Redis spends on one.
type node struct {
	block         arena.Ref // holds the body
	size          uint32    // of the body
	live, deleted uint32
	head          uint32 // no live entry starts before this offset
	elements      uint16 // in the body; like a listpack's, the count stops at its greatest value
	// marks has the offset of every markSpacing-th entry after the first, or 0.
	marks [marksMax]uint16
}

func (n *node) addElements(count int) {
	n.elements = uint16(min(int(n.elements)+count, math.MaxUint16))
}

func (h *heap) body(n *node) []byte { return h.arena.Bytes(n.block, int(n.size)) }

func (n *node) entries() int { return int(n.live + n.deleted) }

// counts are the elements that open the listpack.
func (n *node) counts() (live, deleted listpack.Element) {
	return listpack.FromInt(int64(n.live)), listpack.FromInt(int64(n.deleted))
}

// listpackSize is the size of the node in Redis.
func (n *node) listpackSize() int {
	const smallCountMax, smallCountSize = 127, 2
	if n.live|n.deleted <= smallCountMax {
		return listpack.Overhead + 2*smallCountSize + int(n.size)
	}
	live, deleted := n.counts()
	return listpack.Overhead + live.Size() + deleted.Size() + int(n.size)
}

// mark notes where the entry that is about to be counted starts.
func (n *node) mark(offset int) {
	if count := n.entries(); count%markSpacing == 0 && uint(count/markSpacing-1) < marksMax && offset <= math.MaxUint16 {
		n.marks[count/markSpacing-1] = uint16(offset)
	}
}

// intAt reads an element that is known to be an integer.
func intAt(body []byte, offset int) (value int64, next int) {
	if tag := body[offset]; tag < tagShortString {
		return int64(tag), offset + 2
	}
	return longIntAt(body, offset)
}

func longIntAt(body []byte, offset int) (value int64, next int) {
	e, next := listpack.At(body, offset)
	return e.Int(), next
}

// idAt reads the ID of the entry at offset, and returns where its content starts.
func idAt(body []byte, offset int, master ID) (id ID, content int) {
	ms, offset := intAt(body, offset+flagsSize)
	seq, offset := intAt(body, offset)
	return ID{master.Ms + uint64(ms), master.Seq + uint64(seq)}, offset
}

// entryEnd returns the end of the entry with the given flags and content.
func entryEnd(body []byte, flags byte, content int) int {
	elements, _ := intAt(body, 0)
	if flags&flagSameFields == 0 {
		pairs, first := intAt(body, content)
		elements, content = 2*pairs, first
	}
	for range elements + 1 {
		// The commonest elements are measured without a call.
		if tag := int(body[content]); tag < tagShortString {
			content += 2
		} else if tag < tagShortString+shortStrings {
			content += tag - tagShortString + 2
		} else {
			content = listpack.Next(body, content)
		}
	}
	return content
}

// entryBefore returns the start of the entry that ends at offset.
func entryBefore(body []byte, offset int) int {
	offset = listpack.Prev(body, offset)
	elements, _ := intAt(body, offset)
	return listpack.Skip(body, offset, -int(elements))
}

// seek returns the offset of the first live entry at or after id, or len(body).
func (n *node) seek(body []byte, master, id ID) int {
	offset := int(n.head)
	if master.Less(id) {
		for low, high := 0, min(n.entries()/markSpacing, marksMax); low < high; {
			middle := (low + high) >> 1
			mark := int(n.marks[middle])
			if mark == 0 {
				high = middle
			} else if marked, _ := idAt(body, mark, master); id.Less(marked) {
				high = middle
			} else {
				low, offset = middle+1, max(offset, mark)
			}
		}
	}
	for offset < len(body) {
		found, content := idAt(body, offset, master)
		if body[offset]&flagDeleted == 0 && !found.Less(id) {
			break
		}
		offset = entryEnd(body, body[offset], content)
	}
	return offset
}

// bury flags the entry from offset to end as deleted.
func (n *node) bury(body []byte, offset, end int) {
	body[offset] |= flagDeleted
	n.live--
	n.deleted++
	if offset == int(n.head) {
		n.head = uint32(end)
	}
}
