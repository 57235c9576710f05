package zset

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// order is a score as an unsigned number that sorts the same way, which a
// search can compare without branching. Both zeros have one order.
type order uint64

const (
	zeroOrder order = 1 << 63
	// noOrder fills the unused slots of a node. It is above that of any score.
	noOrder order = math.MaxUint64
)

func orderOf(score float64) order {
	raw := math.Float64bits(withoutNegativeZero(score))
	return order(raw^uint64(int64(raw)>>63)>>1) ^ zeroOrder
}

func (o order) score() float64 {
	raw := uint64(o ^ zeroOrder)
	return math.Float64frombits(raw ^ uint64(int64(raw)>>63)>>1)
}

const (
	lineSize  = 64
	lineSlots = 8 // orders in a cache line
	nodeSlots = lineSlots * lineSlots
)

// node is some neighbouring members of one level. Each slot is an order and the
// five-byte Ref of the member's table entry.
type node struct {
	orders         [nodeSlots]order
	refsLow        [nodeSlots]uint32
	refsHigh       [nodeSlots]uint8
	count          int
	previous, next arena.Ref
}

// expressNode is a node above the bottom level.
type expressNode struct {
	node
	links [nodeSlots]link
}

// link leads from a slot to the node, one level down, that starts with the same member.
type link struct {
	down arena.Ref
	span int // members from this slot up to the next of its level
}

func (n *node) ref(slot int) arena.Ref {
	return arena.Ref(n.refsHigh[slot])<<32 | arena.Ref(n.refsLow[slot])
}

func (n *node) set(slot int, o order, ref arena.Ref) {
	n.orders[slot], n.refsLow[slot], n.refsHigh[slot] = o, uint32(ref), uint8(ref>>32)
}

func (n *node) setToFirstOf(slot int, below *node) { n.set(slot, below.orders[0], below.ref(0)) }

func (n *node) entry(a *arena.Arena, slot int) table.Entry { return table.EntryAt(a, n.ref(slot)) }

func less(a, b order) uint64 {
	_, borrow := bits.Sub64(uint64(a), uint64(b), 0)
	return borrow
}

// below counts the slots with a lower order. It reads the end of every line and
// then one whole line, so unlike in a binary search the misses overlap.
func (n *node) below(o order) int {
	all := &n.orders
	lines := less(all[7], o) + less(all[15], o) + less(all[23], o) + less(all[31], o) +
		less(all[39], o) + less(all[47], o) + less(all[55], o)
	first := lines % lineSlots * lineSlots
	line := (*[lineSlots]order)(all[first:])
	return int(first + less(line[0], o) + less(line[1], o) + less(line[2], o) + less(line[3], o) +
		less(line[4], o) + less(line[5], o) + less(line[6], o) + less(line[7], o))
}

// upTo counts the slots that do not come after a member with the given order.
func (n *node) upTo(a *arena.Arena, o order, member []byte) int {
	slot := n.below(o)
	if slot == nodeSlots || n.orders[slot] != o {
		return slot
	}
	return n.searchMembers(a, slot, n.below(o+1), member, true)
}

// searchMembers returns the first slot from slot up to end whose member is
// greater than the given one or, unless orEqual, is the same. Each comparison
// reads an entry, so the candidates of three steps at a time are prefetched.
func (n *node) searchMembers(a *arena.Arena, slot, end int, member []byte, orEqual bool) int {
	limit := 0
	if orEqual {
		limit = 1
	}
	if end-slot == nodeSlots {
		if bytes.Compare(n.entry(a, end-1).Key(), member) < limit {
			return end
		}
	}
	for stride := lineSlots; stride > 0; stride /= lineSlots {
		for at := slot + stride - 1; at < min(end, slot+stride*(lineSlots-1)); at += stride {
			a.Prefetch(n.ref(at))
		}
		for step := stride * lineSlots / 2; step >= stride; step /= 2 {
			if slot+step <= end && bytes.Compare(n.entry(a, slot+step-1).Key(), member) < limit {
				slot += step
			}
		}
	}
	return slot
}

// view is a node of any level, for the code that moves slots around.
type view struct {
	*node
	links *[nodeSlots]link // nil on the bottom level
	self  arena.Ref
}

func viewOf(a *arena.Arena, ref arena.Ref, level int) view {
	if level == 0 {
		return view{arena.At[node](a, ref), nil, ref}
	}
	express := arena.At[expressNode](a, ref)
	return view{&express.node, &express.links, ref}
}

func nodeSize(level int) int {
	if level == 0 {
		return arena.SizeOf[node]()
	}
	return arena.SizeOf[expressNode]()
}

// newNode returns an empty node that follows previous, which may be 0.
func newNode(a *arena.Arena, level int, previous arena.Ref) view {
	v := viewOf(a, a.Alloc(nodeSize(level)), level)
	v.count, v.previous, v.next = nodeSlots, previous, 0
	v.truncate(0)
	if previous != 0 {
		before := arena.At[node](a, previous)
		if v.next, before.next = before.next, v.self; v.next != 0 {
			arena.At[node](a, v.next).previous = v.self
		}
	}
	return v
}

func (v view) unlinkAndFree(a *arena.Arena) {
	if v.previous != 0 {
		arena.At[node](a, v.previous).next = v.next
	}
	if v.next != 0 {
		arena.At[node](a, v.next).previous = v.previous
	}
	a.Free(v.self)
}

func (n *node) truncate(count int) {
	for slot := count; slot < n.count; slot++ {
		n.orders[slot] = noOrder
	}
	n.count = count
}

func (v view) copySlots(to int, source view, from, end int) {
	copy(v.orders[to:], source.orders[from:end])
	copy(v.refsLow[to:], source.refsLow[from:end])
	copy(v.refsHigh[to:], source.refsHigh[from:end])
	if v.links != nil {
		copy(v.links[to:], source.links[from:end])
	}
}

// open makes room for count slots, which the caller fills.
func (v view) open(slot, count int) {
	if slot < v.count {
		v.copySlots(slot+count, v, slot, v.count)
	}
	v.count += count
}

func (v view) cut(slot, count int) {
	if slot+count < v.count {
		v.copySlots(slot, v, slot+count, v.count)
	}
	v.truncate(v.count - count)
}

// span counts the members that some slots stand for.
func (v view) span(from, end int) int {
	if v.links == nil {
		return end - from
	}
	span := 0
	for _, l := range v.links[from:end] {
		span += l.span
	}
	return span
}
