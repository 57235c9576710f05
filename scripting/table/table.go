// Package table is the table type that scripts see.
//
// gopher-lua's own LTable is not used. It fills an array up to any integer key
// (160 MB for t[10000000]), spends three Go maps on a record, rescans for every
// #t, cannot be made read-only, and iterates in insertion order, which changes
// what cjson.encode and cmsgpack.pack store. Its VM accepts any LValue, so
// compiled code reaches this type through the operators of package vm.
//
// The layout is the one that "The Implementation of Lua 5.0" describes. The
// array part holds the keys 1..n, for the largest power of two n that is more
// than half used. The rest is a chained scatter table: every key has a home
// node, and a key that sits in another's home moves out when the owner arrives.
// Both parts are sized again only when no node is free. Sizes, hashes and the
// choice of free nodes are such that next and # answer as they do in Redis.
//
// Throughout scripting, Lua's nil is Go's nil; lua.LNil exists only on the VM's stack.
package table

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// A Meter is told of memory and time before they are spent. It refuses by panicking.
type Meter interface {
	Allocate(bytes int)
	Work(units int)
}

// Sizes in bytes, for the Meter.
const (
	tableBytes = 80
	valueBytes = 16
	nodeBytes  = 40
)

// A Table is a Lua table. The zero value is empty.
type Table struct {
	Meta   *Table
	array  []lua.LValue
	nodes  []node
	free   int32 // No node at or above this index is free.
	cursor int32 // The node that Next last returned.
	seeded bool  // The keys collided suspiciously, so they are hashed with a secret.
	frozen bool
}

// New returns a table with room for the keys 1..items and for that many other fields.
func New(meter Meter, items, fields int) *Table {
	meter.Allocate(tableBytes + items*valueBytes + fields*nodeBytes)
	// Most tables are tiny, and one allocation is half the cost of two.
	switch {
	case fields == 0 && items > 0 && items <= 2:
		block := &struct {
			Table
			items [2]lua.LValue
		}{}
		block.array = block.items[:items]
		return &block.Table
	case fields == 0 && items > 0 && items <= 4:
		block := &struct {
			Table
			items [4]lua.LValue
		}{}
		block.array = block.items[:items]
		return &block.Table
	case fields == 1 && items == 0:
		block := &struct {
			Table
			fields [1]node
		}{}
		block.nodes, block.free = block.fields[:], 1
		return &block.Table
	}
	count := nodeCount(fields)
	return &Table{array: make([]lua.LValue, items), nodes: make([]node, count), free: int32(count)}
}

// ListSize is the size of the array part after n items were appended one by one.
func ListSize(n int) int { return nodeCount(n) }

// NewList returns a table that is ready to receive the keys 1..n through Items.
func NewList(meter Meter, n int) *Table { return New(meter, ListSize(n), 0) }

// Reset makes t a new, empty table. A small array part is kept for reuse.
func (t *Table) Reset() {
	const keptItemsMax = 64
	array := t.array
	if cap(array) > keptItemsMax {
		array = nil
	}
	clear(array)
	*t = Table{array: array[:0]}
}

func (t *Table) String() string       { return fmt.Sprintf("table: %p", t) }
func (t *Table) Type() lua.LValueType { return lua.LTTable }

// Freeze marks t read-only for scripts. Set does not check: package vm does.
func (t *Table) Freeze() { t.frozen = true }

// Frozen reports whether Freeze was called.
func (t *Table) Frozen() bool { return t.frozen }

// Items returns the array part, where index 0 is key 1. It is valid until a key is added.
func (t *Table) Items() []lua.LValue { return t.array }

// Get returns the value at key, or nil.
func (t *Table) Get(key lua.LValue) lua.LValue {
	if slot := t.slot(key); slot != nil {
		return *slot
	}
	return nil
}

// At is Get for an integer key.
func (t *Table) At(i int) lua.LValue {
	if uint(i-1) < uint(len(t.array)) {
		return t.array[i-1]
	}
	if i := t.findNumber(lua.LNumber(i)); i >= 0 {
		return t.nodes[i].value
	}
	return nil
}

// Field is Get for a string key whose hash is known.
func (t *Table) Field(name *Name) lua.LValue {
	if i := t.findString(name.text, name.hash); i >= 0 {
		return t.nodes[i].value
	}
	return nil
}

// ValidKey reports whether Set accepts key: it is neither nil nor NaN.
func ValidKey(key lua.LValue) bool {
	if n, ok := key.(lua.LNumber); ok {
		return !math.IsNaN(float64(n))
	}
	return key != nil
}

// Set stores value at a valid key. Nil removes the key.
func (t *Table) Set(meter Meter, key, value lua.LValue) {
	slot := t.slot(key)
	if slot == nil {
		slot = t.add(meter, key, t.hash(key))
	}
	*slot = value
}

// SetAt is Set for an integer key.
func (t *Table) SetAt(meter Meter, i int, value lua.LValue) {
	if uint(i-1) < uint(len(t.array)) {
		t.array[i-1] = value
		return
	}
	t.Set(meter, lua.LNumber(i), value)
}

// SetField is Set for a string key whose hash is known.
func (t *Table) SetField(meter Meter, name *Name, value lua.LValue) {
	if t.seeded {
		t.Set(meter, name.key, value)
	} else if i := t.findString(name.text, name.hash); i >= 0 {
		t.nodes[i].value = value
	} else {
		*t.add(meter, name.key, name.hash) = value
	}
}

// Reserve grows the array part to hold the keys 1..n.
func (t *Table) Reserve(meter Meter, n int) {
	switch {
	case n <= len(t.array):
	case n <= cap(t.array) && len(t.nodes) == 0:
		t.array = t.array[:n]
	default:
		t.resize(meter, n, len(t.nodes))
	}
}

func (t *Table) slot(key lua.LValue) *lua.LValue {
	if n, ok := key.(lua.LNumber); ok {
		if i := int(n); lua.LNumber(i) == n && uint(i-1) < uint(len(t.array)) {
			return &t.array[i-1]
		}
	}
	if i := t.find(key); i >= 0 {
		return &t.nodes[i].value
	}
	return nil
}

// Len returns a border: an index whose value is present, or 0, and whose successor is nil.
func (t *Table) Len() int {
	present, absent := 0, len(t.array)
	if absent == 0 || t.array[absent-1] != nil {
		if len(t.nodes) == 0 {
			return absent
		}
		for present, absent = absent, absent+1; t.At(absent) != nil; {
			present, absent = absent, absent*2
			if absent > math.MaxInt32-2 {
				return t.firstGap() - 1
			}
		}
	}
	for absent-present > 1 {
		if middle := (present + absent) / 2; t.At(middle) == nil {
			absent = middle
		} else {
			present = middle
		}
	}
	return present
}

func (t *Table) firstGap() int {
	i := 1
	for t.At(i) != nil {
		i++
	}
	return i
}

// Entry returns the first pair at or after a position in traversal order, and
// the position after it. The key is nil at the end. Traversal starts at 0.
func (t *Table) Entry(position int) (key, value lua.LValue, next int) {
	for ; position < len(t.array); position++ {
		if value := t.array[position]; value != nil {
			return Integer(position + 1), value, position + 1
		}
	}
	for i := position - len(t.array); i < len(t.nodes); i++ {
		if n := &t.nodes[i]; n.value != nil {
			t.cursor = int32(i)
			return n.key, n.value, len(t.array) + i + 1
		}
	}
	return nil, nil, len(t.array) + len(t.nodes)
}

// All visits every pair in traversal order. The table must not gain keys meanwhile.
func (t *Table) All(yield func(key, value lua.LValue) bool) {
	for key, value, next := t.Entry(0); key != nil && yield(key, value); {
		key, value, next = t.Entry(next)
	}
}

// Census counts the keys. If all are positive integers, it also returns the largest.
func (t *Table) Census(meter Meter) (count, largest int, onlyIndexes bool) {
	meter.Work(len(t.array) + len(t.nodes))
	for i, value := range t.array {
		if value != nil {
			count, largest = count+1, i+1
		}
	}
	onlyIndexes = true
	for i := range t.nodes {
		if t.nodes[i].value == nil {
			continue
		}
		count++
		if n, ok := t.nodes[i].key.(lua.LNumber); ok && n >= 1 && n <= math.MaxInt32 && lua.LNumber(int(n)) == n {
			largest = max(largest, int(n))
		} else {
			onlyIndexes = false
		}
	}
	return count, largest, onlyIndexes
}

// After returns the position that follows key, which may be nil for the start
// or have been cleared since. It fails for a key that t does not know.
func (t *Table) After(key lua.LValue) (position int, ok bool) {
	if key == nil {
		return 0, true
	}
	if n, ok := key.(lua.LNumber); ok {
		if i := int(n); lua.LNumber(i) == n && uint(i-1) < uint(len(t.array)) {
			return i, true
		}
	}
	i := int(t.cursor)
	if i >= len(t.nodes) || t.nodes[i].key != key {
		i = t.find(key)
	}
	return len(t.array) + i + 1, i >= 0
}

var smallIntegers = func() (values [1024]lua.LValue) {
	for i := range values {
		values[i] = lua.LNumber(i)
	}
	return values
}()

// Integer returns n as a Lua number, without allocating if it is small.
func Integer(n int) lua.LValue {
	if uint(n) < uint(len(smallIntegers)) {
		return smallIntegers[n]
	}
	return lua.LNumber(n)
}
