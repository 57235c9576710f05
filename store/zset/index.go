package zset

import (
	"hash/maphash"
	"math/bits"
	"unsafe"

	"github.com/kermes-db/kermes/store/arena"
)

// itemIndex finds items in a slice by their members, for the length of one
// command. Unlike a table or a Go map it copies no member.
type itemIndex struct {
	slots []indexSlot // a power of two, at most half of them used
	seed  maphash.Seed
}

// indexSlot is a hash and one more than the position of an item, or 0.
type indexSlot uint64

func newIndexSlot(hash uint32, item int) indexSlot { return indexSlot(hash)<<32 | indexSlot(item+1) }

func (s indexSlot) used() bool   { return s != 0 }
func (s indexSlot) hash() uint32 { return uint32(s >> 32) }
func (s indexSlot) item() int    { return int(uint32(s)) - 1 }

func (x *itemIndex) reset() { x.slots = recycled(x.slots) }

// reserve makes room for count items in all.
func (x *itemIndex) reserve(count int) {
	size, old := 2<<bits.Len(uint(count)), x.slots
	switch {
	case size <= len(old):
		return
	case len(old) == 0:
		x.seed = maphash.MakeSeed()
	}
	// The new slots follow the old ones, which keeps a small index from allocating.
	all := append(old, make([]indexSlot, size)...)
	old, x.slots = all[:len(old)], all[len(old):]
	for _, slot := range old {
		if slot.used() {
			at := x.home(slot.hash())
			for x.slots[at].used() {
				at = (at + 1) & (size - 1)
			}
			x.slots[at] = slot
		}
	}
	x.slots = all[:copy(all, x.slots)]
}

func (x *itemIndex) home(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

// hashAll hashes a batch, and starts to load the slots that it will need.
func (x *itemIndex) hashAll(batch []Item, hashes []uint32) {
	for i, item := range batch {
		hashes[i] = uint32(maphash.Bytes(x.seed, item.Member))
		arena.Prefetch(unsafe.Pointer(&x.slots[x.home(hashes[i])]))
	}
}

// find returns the slot of a member, or the unused one where it belongs.
func (x *itemIndex) find(items []Item, member []byte, hash uint32) *indexSlot {
	for at := x.home(hash); ; at = (at + 1) & (len(x.slots) - 1) {
		slot := &x.slots[at]
		if !slot.used() || slot.hash() == hash && string(items[slot.item()].Member) == string(member) {
			return slot
		}
	}
}
