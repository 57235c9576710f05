package collection

import (
	"hash/maphash"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/listpack"
)

// Index is a hash table over a listpack body, for the length of one command
// that would otherwise search it from the start many times.
type Index struct {
	seed  maphash.Seed
	slots []uint32 // the offset of an entry plus one
}

// IndexSlots is how many slots an Index of count members has.
func IndexSlots(count int) int { return 2 << bits.Len(uint(count)) }

// NewIndex takes zeroed slots.
func NewIndex(slots []uint32) Index { return Index{maphash.MakeSeed(), slots} }

// Fill adds the first of every stride elements, and reports whether they all differ.
func (x Index) Fill(body []byte, stride int) bool {
	for offset := 0; offset < len(body); {
		e, next := listpack.At(body, offset)
		slot := x.find(body, e)
		if *slot != 0 {
			return false
		}
		*slot, offset = uint32(offset+1), listpack.Skip(body, next, stride-1)
	}
	return true
}

// Has reports whether an element was added from the body.
func (x Index) Has(body []byte, e listpack.Element) bool { return *x.find(body, e) != 0 }

// find returns the element's slot, or the empty one where it belongs.
func (x Index) find(body []byte, e listpack.Element) *uint32 {
	var hash uint64
	if e.IsInt() {
		hash = maphash.Comparable(x.seed, e.Int())
	} else {
		hash = maphash.Bytes(x.seed, e.Bytes())
	}
	for ; ; hash++ {
		slot := &x.slots[hash&uint64(len(x.slots)-1)]
		if *slot == 0 {
			return slot
		}
		if other, _ := listpack.At(body, int(*slot-1)); other.Equal(e) {
			return slot
		}
	}
}
