package list

import (
	"sort"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

// A long list is a chain of nodes, each a listpack body in a block with slack
// at both ends, so pushing and popping move nothing. The nodes are described in
// one array, also with slack at both ends, rather than linked: an index is then
// a binary search, and freezing is one copy of the array.
const (
	// nodeBytes keeps the walk inside a node short.
	nodeBytes = 4 << 10
	// Large elements still share a node, up to these limits, to keep the array small.
	nodeCountMin = 16
	nodeBytesMax = 64 << 10
	// blockBytesMin is the first block of a chain that is still small.
	blockBytesMin = 128
)

type box struct {
	array     arena.Ref
	capacity  int
	head      int // the first node's place in the array
	nodeCount int
	length    int // elements
	bytes     int // in all bodies
	epoch     int // how often it was frozen
}

type node struct {
	block arena.Ref
	start int // of the body in the block
	bytes int
	// first is the first element's index, plus an offset that all nodes share
	// and that changes at the head move.
	first    int
	count    int
	capacity int // of the block
	epoch    int // a block from an earlier one may be part of a frozen list
}

type chain struct {
	*box
	store *store.Store
	ref   arena.Ref
}

func openChain(s *store.Store, ref arena.Ref) chain {
	return chain{arena.At[box](s.Arena, ref), s, ref}
}

func newChain(s *store.Store) chain {
	ref, _ := arena.Make[box](s.Arena)
	return openChain(s, ref)
}

func (c chain) nodes() []node {
	return arena.Slice[node](c.store.Arena, c.array, c.capacity)[c.head : c.head+c.nodeCount]
}

func (n *node) body(a *arena.Arena) []byte { return a.Bytes(n.block+arena.Ref(n.start), n.bytes) }

func fits(count, bytes int) bool {
	return bytes <= nodeBytes || count <= nodeCountMin && bytes <= nodeBytesMax
}

// locate returns the node of an element and its index there.
func (c chain) locate(index int) (at, within int) {
	nodes := c.nodes()
	index += nodes[0].first
	if at = len(nodes) - 1; index < nodes[at].first {
		at = sort.Search(at, func(i int) bool { return nodes[i].first+nodes[i].count > index })
	}
	return at, index - nodes[at].first
}

// addNode puts an empty node at a place, moving the shorter side of the array.
func (c chain) addNode(at, capacity int) *node {
	front := at < c.nodeCount-at
	if front && c.head == 0 || !front && c.head+c.nodeCount == c.capacity {
		c.resizeArray()
	}
	c.nodeCount++
	if front {
		c.head--
		copy(c.nodes(), c.nodes()[1:at+1])
	} else {
		copy(c.nodes()[at+1:], c.nodes()[at:])
	}
	nodes, capacity := c.nodes(), arena.RoundSize(capacity)
	nodes[at] = node{block: c.store.Arena.Alloc(capacity), capacity: capacity, epoch: c.epoch}
	if at > 0 {
		nodes[at].first = nodes[at-1].first + nodes[at-1].count
	} else if len(nodes) > 1 {
		nodes[at].first = nodes[1].first
	}
	return &nodes[at]
}

func (c chain) resizeArray() {
	old, oldRef := c.nodes(), c.array
	slack := c.nodeCount/2 + 1
	c.head, c.capacity = slack, c.nodeCount+2*slack
	c.array = c.store.Arena.Alloc(c.capacity * arena.SizeOf[node]())
	if copy(c.nodes(), old); oldRef != 0 {
		c.store.Arena.Free(oldRef)
	}
}

// shrinkArray follows the removal of nodes.
func (c chain) shrinkArray() {
	const sparseRatio = 8
	if c.capacity > sparseRatio*(c.nodeCount+1) {
		c.resizeArray()
	}
}

// frozenWith returns the frozen list that may still need a node's block, or nil.
func (c chain) frozenWith(n *node) *frozenList {
	if n.epoch == c.epoch {
		return nil
	}
	frozen, _ := c.store.Frozen(c.ref).(*frozenList)
	if frozen == nil {
		n.epoch = c.epoch
	}
	return frozen
}

func (c chain) dropBlock(n *node) {
	if frozen := c.frozenWith(n); frozen != nil {
		frozen.arena.HoldBlock(n.block)
		frozen.adopted = append(frozen.adopted, n.block)
	} else {
		c.store.Arena.Free(n.block)
	}
}

// splice replaces remove bytes of a node's body, from offset on, by room for
// insert bytes. The caller sees to the counts.
func (c chain) splice(n *node, offset, remove, insert int) []byte {
	a, growth := c.store.Arena, insert-remove
	old, tailAt := n.body(a), offset+remove
	front := offset < n.bytes-tailAt
	room := n.capacity - n.start - n.bytes
	if front {
		room = n.start
	}
	switch {
	case growth > room || c.frozenWith(n) != nil:
		c.move(n, offset, remove, insert, max(growth, 0)+n.bytes/2)
	case front:
		n.start -= growth
		n.bytes += growth
		copy(n.body(a), old[:offset])
	default:
		n.bytes += growth
		copy(n.body(a)[offset+insert:], old[tailAt:])
	}
	c.bytes += growth
	return n.body(a)[offset:][:insert]
}

// move is splice into a new block with some slack, at the end nearer to the change.
func (c chain) move(n *node, offset, remove, insert, slack int) {
	a, old := c.store.Arena, *n
	n.bytes += insert - remove
	n.capacity = arena.RoundSize(n.bytes + min(slack, nodeBytes))
	n.block, n.start, n.epoch = a.Alloc(n.capacity), 0, c.epoch
	if offset < old.bytes-offset-remove {
		n.start = n.capacity - n.bytes
	}
	copy(n.body(a), old.body(a)[:offset])
	copy(n.body(a)[offset+insert:], old.body(a)[offset+remove:])
	c.dropBlock(&old)
}

// fit gives up the slack of a node that is not expected to grow.
func (c chain) fit(n *node) {
	if n.capacity > arena.RoundSize(n.bytes+n.bytes/16) {
		c.move(n, 0, 0, 0, 0)
	}
}

// grow makes room at an end for count elements of that many bytes.
func (c chain) grow(end End, count, bytes int) []byte {
	var n *node
	if nodes := c.nodes(); len(nodes) > 0 {
		if n = &nodes[end.of(len(nodes)-1)]; !fits(n.count+count, n.bytes+bytes) {
			c.fit(n)
			n = nil
		}
	}
	if n == nil {
		n = c.addNode(end.of(c.nodeCount), max(bytes, min(max(c.bytes, blockBytesMin), nodeBytes)))
		if end == Head {
			n.start = n.capacity
		}
	}
	n.count += count
	c.length += count
	if end == Tail {
		return c.splice(n, n.bytes, 0, bytes)
	}
	if n.first -= count; n.bytes > 0 {
		return c.splice(n, 0, 0, bytes)
	}
	n.start, n.bytes = n.start-bytes, bytes
	c.bytes += bytes
	return n.body(c.store.Arena)
}

// drop removes count elements from an end. It writes to no block.
func (c chain) drop(end End, count int) {
	for c.length -= count; count > 0; {
		n := &c.nodes()[end.of(c.nodeCount-1)]
		if count >= n.count {
			count -= n.count
			c.bytes -= n.bytes
			c.dropBlock(n)
			if c.nodeCount--; end == Head {
				c.head++
			}
			c.shrinkArray()
			continue
		}
		_, bytes := spanAt(end, n.body(c.store.Arena), n.count, count)
		if end == Head {
			n.start, n.first = n.start+bytes, n.first+count
		}
		n.count, n.bytes = n.count-count, n.bytes-bytes
		c.bytes -= bytes
		return
	}
}

// spanAt returns the place of the last count of a body's total elements at an end.
func spanAt(end End, body []byte, total, count int) (offset, bytes int) {
	if end == Head {
		return 0, listpack.Seek(body, total, count)
	}
	offset = listpack.Seek(body, total, total-count)
	return offset, len(body) - offset
}

// recount follows a change of a node's count, on the shorter side of it.
func (c chain) recount(at, delta int) {
	nodes := c.nodes()
	nodes[at].count += delta
	c.length += delta
	side := nodes[at+1:]
	if at < len(side) {
		side, delta = nodes[:at+1], -delta
	}
	for i := range side {
		side[i].first += delta
	}
}

// splitIfLarge halves a node that changes in its middle have blown up.
func (c chain) splitIfLarge(at int) {
	a, whole := c.store.Arena, c.nodes()[at]
	if whole.count < 2 || fits(whole.count/2, whole.bytes/2) {
		return
	}
	kept := whole.count / 2
	keptBytes := listpack.Seek(whole.body(a), whole.count, kept)
	c.nodes()[at].count, c.nodes()[at].bytes = kept, keptBytes
	second := c.addNode(at+1, whole.bytes-keptBytes)
	second.count, second.bytes = whole.count-kept, whole.bytes-keptBytes
	copy(second.body(a), whole.body(a)[keptBytes:])
	c.fit(&c.nodes()[at])
}

// tidy follows removals from the count nodes nearest to an end: it drops the
// empty ones, joins small neighbours and numbers the rest.
func (c chain) tidy(end End, count int) {
	a, nodes := c.store.Arena, c.nodes()
	from := end.of(len(nodes) - count)
	kept := nodes[from:from]
	for _, n := range nodes[from : from+count] {
		if previous := len(kept) - 1; previous >= 0 && n.count > 0 && kept[previous].bytes+n.bytes <= nodeBytes {
			copy(c.splice(&kept[previous], kept[previous].bytes, 0, n.bytes), n.body(a))
			kept[previous].count += n.count
			c.bytes -= n.bytes
			n.count = 0
		}
		if n.count == 0 {
			c.dropBlock(&n)
		} else {
			kept = append(kept, n)
		}
	}
	first, dropped := 0, count-len(kept)
	switch {
	case from > 0:
		first = nodes[from-1].first + nodes[from-1].count
	case count < len(nodes):
		first = nodes[count].first
		for i := range kept {
			first -= kept[i].count
		}
	}
	for i := range kept {
		kept[i].first, first = first, first+kept[i].count
		if kept[i].capacity > 2*kept[i].bytes+nodeBytes {
			c.fit(&kept[i])
		}
	}
	if c.nodeCount -= dropped; end == Head {
		copy(nodes[dropped:], kept)
		c.head += dropped
	}
	c.shrinkArray()
}
