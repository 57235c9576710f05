package zset

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/kermes-db/kermes/store/arena"
)

// slot is a member being sorted: its order, and where its owner can find it.
type slot struct {
	order order
	place uint64
}

const (
	// insertionSortMax is the most slots that are not worth a radix pass.
	insertionSortMax = 24
	// memberRadixBytes is how far into the members of equal scores the radix sort
	// goes on. It bounds the recursion, whatever prefix they share.
	memberRadixBytes = 64
)

// sortSlots sorts by order and then by member.
func sortSlots(a *arena.Arena, slots []slot, memberAt func(place uint64) []byte) {
	var spare []slot
	if len(slots) > insertionSortMax {
		ref := a.Alloc(len(slots) * arena.SizeOf[slot]())
		defer a.Free(ref)
		spare = arena.Slice[slot](a, ref, len(slots))
	}
	sortFrom(slots, spare, 0, memberAt)
}

// sortFrom sorts by order, and each run of equal orders by its members, which
// agree before offset. For that the next eight bytes stand in as the order.
func sortFrom(slots, spare []slot, offset int, memberAt func(uint64) []byte) {
	sortOrders(slots, spare)
	for len(slots) > 1 {
		shared, length := slots[0].order, 1
		for length < len(slots) && slots[length].order == shared {
			length++
		}
		run := slots[:length]
		switch slots = slots[length:]; {
		case length == 1:
		case length == 2 || offset == memberRadixBytes:
			slices.SortFunc(run, func(a, b slot) int { return bytes.Compare(memberAt(a.place), memberAt(b.place)) })
		default:
			for i := range run {
				run[i].order = wordAt(memberAt(run[i].place), offset)
			}
			sortFrom(run, spare, offset+8, memberAt)
			for i := range run {
				run[i].order = shared
			}
		}
	}
}

func wordAt(member []byte, offset int) order {
	if len(member) >= offset+8 {
		return order(binary.BigEndian.Uint64(member[offset:]))
	}
	var word order
	for i := offset; i < len(member); i++ {
		word |= order(member[i]) << (56 - 8*(i-offset))
	}
	return word
}

// sortOrders is a radix sort that starts at the highest bit in which orders differ.
func sortOrders(slots, spare []slot) {
	if len(slots) <= insertionSortMax {
		for i := 1; i < len(slots); i++ {
			moving, at := slots[i], i
			for ; at > 0 && slots[at-1].order > moving.order; at-- {
				slots[at] = slots[at-1]
			}
			slots[at] = moving
		}
		return
	}
	lowest, highest, descents := slots[0].order, slots[0].order, 0
	for i := 1; i < len(slots); i++ {
		lowest, highest = min(lowest, slots[i].order), max(highest, slots[i].order)
		descents += int(less(slots[i].order, slots[i-1].order))
	}
	switch descents {
	case 0:
		return
	case len(slots) - 1:
		slices.Reverse(slots)
		return
	}
	const digitBitsMax = 8
	digitBits := min(bits.Len(uint(len(slots)))-1, digitBitsMax)
	shift := max(bits.Len64(uint64(highest-lowest))-digitBits, 0)
	var room [1 << digitBitsMax]int
	ends := room[:1<<digitBits]
	for _, s := range slots {
		ends[(s.order-lowest)>>shift]++
	}
	start := 0
	for digit, count := range ends {
		ends[digit], start = start, start+count
	}
	for _, s := range slots {
		end := &ends[(s.order-lowest)>>shift]
		spare[*end] = s
		*end++
	}
	copy(slots, spare)
	start = 0
	for _, end := range ends {
		if end-start > 1 {
			sortOrders(slots[start:end], spare)
		}
		start = end
	}
}

// Item is a member and its score.
type Item struct {
	Member []byte
	Score  float64
}

// Ordered visits items in the order that a set would give them.
func Ordered(a *arena.Arena, items []Item, visit Visitor) {
	ref := a.Alloc(max(len(items), 1) * arena.SizeOf[slot]())
	defer a.Free(ref)
	slots := arena.Slice[slot](a, ref, len(items))
	for i := range items {
		slots[i] = slot{orderOf(items[i].Score), uint64(i)}
	}
	sortSlots(a, slots, func(i uint64) []byte { return items[i].Member })
	for _, s := range slots {
		visit(items[s.place].Member, items[s.place].Score)
	}
}
