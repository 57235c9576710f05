package table

import (
	"hash/maphash"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

const (
	// chainNodesMax is the chain length at which keys are taken to be chosen to
	// collide. The table then gives up Redis's order for a seeded hash.
	chainNodesMax = 64

	// arrayBitsMax bounds the array part, as Lua does. Larger keys are hashed.
	arrayBitsMax = 26
)

var secret = maphash.MakeSeed()

// A node keeps its key when its value is cleared, so that a traversal can go on from it.
type node struct {
	key, value lua.LValue
	hash       uint32
	next       int32 // One more than the index of the chain's next node; 0 ends it.
}

// A Name is a string key with its hash computed in advance.
type Name struct {
	key  lua.LValue
	text lua.LString
	hash uint32
}

// NewName prepares text for Field and SetField.
func NewName(text string) *Name {
	return &Name{key: lua.LString(text), text: lua.LString(text), hash: hashString(lua.LString(text))}
}

// Key returns the name as a Lua string.
func (n *Name) Key() lua.LValue { return n.key }

func hashString(text lua.LString) uint32 {
	hash := uint32(len(text))
	for i := len(text) - 1; i >= 0; i-- {
		hash ^= hash<<5 + hash>>2 + uint32(text[i])
	}
	return hash
}

func (t *Table) hashNumber(n lua.LNumber) uint32 {
	switch word := math.Float64bits(float64(n)); {
	case n == 0: // Both zeros are one key.
		return 0
	case t.seeded:
		return uint32(maphash.Comparable(secret, word))
	default:
		return uint32(word) + uint32(word>>32)
	}
}

func (t *Table) hash(key lua.LValue) uint32 {
	switch key := key.(type) {
	case lua.LString:
		if t.seeded {
			return uint32(maphash.String(secret, string(key)))
		}
		return hashString(key)
	case lua.LNumber:
		return t.hashNumber(key)
	case lua.LBool:
		if key {
			return 1
		}
		return 0
	}
	return uint32(maphash.Comparable(secret, key))
}

// numberHome divides by an odd number, because the low bits of whole doubles are all zero.
func (t *Table) numberHome(hash uint32) int { return int(hash % (uint32(len(t.nodes)-1) | 1)) }

func (t *Table) home(key lua.LValue, hash uint32) int {
	if _, ok := key.(lua.LNumber); ok {
		return t.numberHome(hash)
	}
	return int(hash) & (len(t.nodes) - 1)
}

// find returns the index of key's node, or -1.
func (t *Table) find(key lua.LValue) int {
	if len(t.nodes) == 0 || key == nil {
		return -1
	}
	switch key := key.(type) {
	case lua.LString:
		return t.findString(key, hashString(key))
	case lua.LNumber:
		return t.findNumber(key)
	}
	i := t.home(key, t.hash(key))
	for i >= 0 && t.nodes[i].key != key {
		i = int(t.nodes[i].next) - 1
	}
	return i
}

func (t *Table) findString(text lua.LString, hash uint32) int {
	if len(t.nodes) == 0 {
		return -1
	}
	if t.seeded {
		hash = uint32(maphash.String(secret, string(text)))
	}
	for i := int(hash) & (len(t.nodes) - 1); i >= 0; i = int(t.nodes[i].next) - 1 {
		if n := &t.nodes[i]; n.hash == hash {
			if key, ok := n.key.(lua.LString); ok && key == text {
				return i
			}
		}
	}
	return -1
}

func (t *Table) findNumber(number lua.LNumber) int {
	if len(t.nodes) == 0 {
		return -1
	}
	for i := t.numberHome(t.hashNumber(number)); i >= 0; i = int(t.nodes[i].next) - 1 {
		if key, ok := t.nodes[i].key.(lua.LNumber); ok && key == number {
			return i
		}
	}
	return -1
}

// add makes a place for a key that t does not hold.
func (t *Table) add(meter Meter, key lua.LValue, hash uint32) *lua.LValue {
	for {
		slot, flooded := t.place(key, hash)
		if slot != nil {
			return slot
		}
		if flooded {
			meter.Allocate(len(t.nodes) * nodeBytes)
			t.reseed(t.nodes)
			t.refill(nil, 0, t.nodes, len(t.nodes))
		} else {
			t.rebalance(meter, key)
		}
		if i := arrayIndex(key); i > 0 && i <= len(t.array) {
			return &t.array[i-1]
		}
		if t.seeded {
			hash = t.hash(key)
		}
	}
}

// place gives key a node. It fails if none is free, or if the chain is flooded.
func (t *Table) place(key lua.LValue, hash uint32) (slot *lua.LValue, flooded bool) {
	if len(t.nodes) == 0 {
		return nil, false
	}
	home := t.home(key, hash)
	n := &t.nodes[home]
	if n.value != nil {
		if !t.seeded && t.chainTooLong(n) {
			return nil, true
		}
		for t.free > 0 && t.nodes[t.free-1].key != nil {
			t.free--
		}
		if t.free == 0 {
			return nil, false
		}
		link := t.free
		t.free--
		spare := &t.nodes[t.free]
		if previous := t.home(n.key, n.hash); previous == home {
			spare.next, n.next = n.next, link
			n = spare
		} else {
			for int(t.nodes[previous].next)-1 != home {
				previous = int(t.nodes[previous].next) - 1
			}
			t.nodes[previous].next = link
			*spare, *n = *n, node{}
		}
	}
	n.key, n.hash = key, hash
	return &n.value, false
}

func (t *Table) chainTooLong(n *node) bool {
	for range chainNodesMax {
		if n.next == 0 {
			return false
		}
		n = &t.nodes[n.next-1]
	}
	return true
}

// reseed switches to the secret hash, for nodes that are about to be placed again.
func (t *Table) reseed(nodes []node) {
	t.seeded = true
	for i := range nodes {
		if nodes[i].value != nil {
			nodes[i].hash = t.hash(nodes[i].key)
		}
	}
}

// arrayIndex returns key if an array part could hold it, and otherwise 0.
func arrayIndex(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n <= 1<<arrayBitsMax && lua.LNumber(int(n)) == n {
		return int(n)
	}
	return 0
}

// rebalance sizes both parts for the present keys and one more.
func (t *Table) rebalance(meter Meter, extra lua.LValue) {
	var indexes [64]int32 // Element b counts the keys in (2^(b-1), 2^b].
	total, candidates := 1, 0
	count := func(i int) {
		if i > 0 {
			indexes[bits.Len(uint(i-1))]++
			candidates++
		}
	}
	count(arrayIndex(extra))
	for i, value := range t.array {
		if value != nil {
			count(i + 1)
			total++
		}
	}
	for i := range t.nodes {
		if t.nodes[i].value != nil {
			count(arrayIndex(t.nodes[i].key))
			total++
		}
	}
	size, inArray, upToHere := 0, 0, 0
	for b := 0; upToHere < candidates; b++ {
		upToHere += int(indexes[b])
		if indexes[b] > 0 && upToHere > 1<<b/2 {
			size, inArray = 1<<b, upToHere
		}
	}
	t.resize(meter, size, nodeCount(total-inArray))
}

func (t *Table) resize(meter Meter, items, nodes int) {
	meter.Allocate(items*valueBytes + nodes*nodeBytes)
	old := t.array
	if items != len(old) {
		t.array = make([]lua.LValue, items)
		copy(t.array, old)
	}
	t.refill(old, items, t.nodes, nodes)
}

// refill makes count nodes and places in them, or in the array part, what was
// in oldArray past its first kept elements and what was in oldNodes.
func (t *Table) refill(oldArray []lua.LValue, kept int, oldNodes []node, count int) {
	t.nodes, t.free = make([]node, count), int32(count)
	flooded := false
	put := func(key, value lua.LValue, hash uint32) {
		var slot *lua.LValue
		if slot, flooded = t.place(key, hash); !flooded {
			*slot = value
		}
	}
	for i := kept; i < len(oldArray) && !flooded; i++ {
		if oldArray[i] != nil {
			put(Integer(i+1), oldArray[i], t.hashNumber(lua.LNumber(i+1)))
		}
	}
	for i := len(oldNodes) - 1; i >= 0 && !flooded; i-- {
		n := &oldNodes[i]
		if n.value == nil {
			continue
		}
		if index := arrayIndex(n.key); index > 0 && index <= len(t.array) {
			t.array[index-1] = n.value
		} else {
			put(n.key, n.value, n.hash)
		}
	}
	if flooded {
		t.reseed(oldNodes)
		t.refill(oldArray, kept, oldNodes, count)
	}
}

// nodeCount rounds up to a power of two, or leaves 0.
func nodeCount(n int) int {
	if n == 0 {
		return 0
	}
	return 1 << bits.Len(uint(n-1))
}
