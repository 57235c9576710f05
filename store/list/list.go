// Package list is the list type.
//
// A short list is inline: a two-byte count and a listpack body. A long one is a
// chain of such bodies (see chain.go). The code here sees either as a sequence
// of nodes, of which an inline list has one.
package list

import (
	"encoding/binary"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
)

// End is one end of a list.
type End uint8

// The ends.
const (
	Head End = iota
	Tail
)

// of returns 0 for the head and last for the tail.
func (e End) of(last int) int { return int(e) * last }

const countSize = 2

// List is a handle on a key that holds a list or nothing. A list that becomes
// empty is left for the caller to delete, after it has sent its event.
type List struct{ store.Key }

// Open points the handle at a key, and fails if that holds another type.
func (l *List) Open(db *store.DB, name []byte, access store.Access) error {
	l.Key.Open(db, name, access)
	return l.Expect(store.TypeList)
}

func (l *List) chain() chain { return openChain(l.Store(), l.Box()) }

func inlineNode(data []byte) (body []byte, count int) {
	return data[countSize:], int(binary.LittleEndian.Uint16(data))
}

// Len is 0 for a missing key.
func (l *List) Len() int {
	switch {
	case !l.Exists():
		return 0
	case l.Boxed():
		return l.chain().length
	}
	_, count := inlineNode(l.Inline())
	return count
}

func (l *List) nodeCount() int {
	if l.Boxed() {
		return l.chain().nodeCount
	}
	return 1
}

func (l *List) node(at int) (body []byte, count int) {
	if !l.Boxed() {
		return inlineNode(l.Inline())
	}
	n := &l.chain().nodes()[at]
	return n.body(l.Store().Arena), n.count
}

// seek returns an element's node, that node's body, and its offset there. An
// index of Len is the end of the last node.
func (l *List) seek(index int) (at int, body []byte, offset int) {
	if l.Boxed() {
		at, index = l.chain().locate(index)
	}
	body, count := l.node(at)
	return at, body, listpack.Seek(body, count, index)
}

// inlineLimits gives the bounds of list-max-listpack-size, in the bytes of a
// whole listpack and in elements.
func inlineLimits(setting int) (bytes, count int) {
	const smallestSize, sizeStepsMax, countedSizeMax = 4 << 10, 4, 8 << 10
	if setting >= 0 {
		return countedSizeMax, max(setting, 1)
	}
	bytes = smallestSize << min(-setting-1, sizeStepsMax)
	return bytes, bytes
}

// prepare is called before values are added: it creates the list if need be,
// and boxes it if they might not fit, by Redis's estimate.
func (l *List) prepare(values ...[]byte) {
	if !l.Exists() {
		clear(l.PutInline(store.TypeList, 0, countSize))
		l.CountChanges(-1)
	}
	if l.Boxed() {
		return
	}
	bytes := 0
	for _, value := range values {
		bytes += len(value)
	}
	l.boxUnlessRoomFor(len(values), bytes)
}

func (l *List) boxUnlessRoomFor(extraCount, extraBytes int) {
	body, count := inlineNode(l.Inline())
	bytesMax, countMax := inlineLimits(l.Store().Settings.ListMaxListpackSize)
	if listpack.Overhead+len(body)+extraBytes <= bytesMax && count+extraCount <= countMax && extraCount <= bytesMax/2 {
		return
	}
	c := newChain(l.Store())
	if count > 0 {
		copy(c.grow(Tail, count, len(body)), body)
	}
	l.PutBox(store.TypeList, 0, c.ref)
	l.CountChanges(-1)
}

// unboxIfSmall waits for half the limits, so that a list near them does not flip back and forth.
func (l *List) unboxIfSmall() {
	c, s := l.chain(), l.Store()
	bytesMax, countMax := inlineLimits(s.Settings.ListMaxListpackSize)
	if s.Settings.ListMaxListpackSize < 0 {
		bytesMax /= 2
	}
	if listpack.Overhead+c.bytes > bytesMax || c.length > countMax/2 || c.length == 0 {
		return
	}
	s.Buffer = binary.LittleEndian.AppendUint16(s.Buffer[:0], uint16(c.length))
	for _, n := range c.nodes() {
		s.Buffer = append(s.Buffer, n.body(s.Arena)...)
	}
	copy(l.PutInline(store.TypeList, 0, len(s.Buffer)), s.Buffer)
	l.CountChanges(-1)
}

func (l *List) spliceInline(offset, remove, insert, countDelta int) []byte {
	room := l.Splice(countSize+offset, remove, insert)
	_, count := inlineNode(l.Inline())
	binary.LittleEndian.PutUint16(l.Inline(), uint16(count+countDelta))
	return room
}

func (l *List) grow(end End, count, bytes int) []byte {
	if l.Boxed() {
		l.Edit()
		return l.chain().grow(end, count, bytes)
	}
	return l.spliceInline(end.of(len(l.Inline())-countSize), 0, bytes, count)
}

// Push adds values at an end, one after the other. They must not be the list's own bytes.
func (l *List) Push(end End, values ...[]byte) {
	l.prepare(values...)
	if l.Boxed() || len(values) == 1 {
		for _, value := range values {
			e := listpack.FromBytes(value)
			e.Put(l.grow(end, 1, e.Size()))
		}
		return
	}
	// One splice for all, since each moves the whole inline list.
	s := l.Store()
	s.Buffer = s.Buffer[:0]
	for i := range values {
		if end == Head {
			i = len(values) - 1 - i
		}
		s.Buffer = listpack.Append(s.Buffer, listpack.FromBytes(values[i]))
	}
	copy(l.grow(end, len(values), len(s.Buffer)), s.Buffer)
	l.CountChanges(len(values) - 1)
}

// Drop removes count elements, at most Len, from an end.
func (l *List) Drop(end End, count int) {
	if count == 0 {
		return
	}
	l.CountChanges(count - 1)
	if l.Boxed() {
		l.Edit()
		l.chain().drop(end, count)
		return
	}
	body, total := inlineNode(l.Inline())
	offset, bytes := spanAt(end, body, total, count)
	l.spliceInline(offset, bytes, 0, -count)
}

// Settle follows a command's removals, and picks the encoding for what is left.
func (l *List) Settle() {
	if l.Boxed() {
		l.unboxIfSmall()
	}
}

// Insert adds a value before an index, which may be Len.
func (l *List) Insert(index int, value []byte) {
	l.prepare(value)
	at, _, offset := l.seek(index)
	l.put(at, offset, 0, value, 1)
}

// Set replaces the element at an index.
func (l *List) Set(index int, value []byte) {
	l.prepare(value)
	at, body, offset := l.seek(index)
	l.put(at, offset, listpack.Next(body, offset)-offset, value, 0)
	l.Settle()
}

func (l *List) put(at, offset, remove int, value []byte, countDelta int) {
	e := listpack.FromBytes(value)
	if !l.Boxed() {
		e.Put(l.spliceInline(offset, remove, e.Size(), countDelta))
		return
	}
	l.Edit()
	c := l.chain()
	n := &c.nodes()[at]
	if e.Put(c.splice(n, offset, remove, e.Size())); remove > nodeBytes {
		c.fit(n)
	}
	if countDelta != 0 {
		c.recount(at, countDelta)
	}
	c.splitIfLarge(at)
}

// Remove removes up to limit elements equal to value, nearest to an end first,
// and returns how many.
func (l *List) Remove(end End, value []byte, limit int) (removed int) {
	needle, nodeCount, visited := listpack.FromBytes(value), l.nodeCount(), 0
	for ; visited < nodeCount && removed < limit; visited++ {
		at := visited
		if end == Tail {
			at = nodeCount - 1 - visited
		}
		removed += l.removeFromNode(at, end, needle, limit-removed)
	}
	if removed > 0 && l.Boxed() {
		l.chain().tidy(end, visited)
	}
	return removed
}

func (l *List) removeFromNode(at int, end End, needle listpack.Element, limit int) (removed int) {
	var room [16]int
	body, _ := l.node(at)
	offsets, size := room[:0], needle.Size()
	for from := 0; end == Tail || len(offsets) < limit; {
		found := listpack.Find(body[from:], needle, 1)
		if found < 0 {
			break
		}
		offsets, from = append(offsets, from+found), from+found+size
	}
	if offsets = offsets[max(len(offsets)-limit, 0):]; len(offsets) == 0 {
		return 0
	}
	s := l.Store()
	s.Buffer = s.Buffer[:0]
	for i, offset := range offsets[1:] {
		s.Buffer = append(s.Buffer, body[offsets[i]+size:offset]...)
	}
	removed = len(offsets)
	span := offsets[removed-1] + size - offsets[0]
	l.CountChanges(removed - 1)
	if !l.Boxed() {
		copy(l.spliceInline(offsets[0], span, len(s.Buffer), -removed), s.Buffer)
		return removed
	}
	l.Edit()
	c := l.chain()
	n := &c.nodes()[at]
	copy(c.splice(n, offsets[0], span, len(s.Buffer)), s.Buffer)
	n.count -= removed
	c.length -= removed
	return removed
}

// Cursor is a place between two elements. It is valid until the list changes.
type Cursor struct {
	body   []byte
	offset int
	at     int
	chain  chain
}

// Before returns the place before an index, which may be Len. The list must not be empty.
func (l *List) Before(index int) (c Cursor) {
	if c.at, c.body, c.offset = l.seek(index); l.Boxed() {
		c.chain = l.chain()
	}
	return c
}

// From returns the place from which Step goes inwards from an end.
func (l *List) From(end End) Cursor { return l.Before(end.of(l.Len())) }

// Next passes the next element, which must exist.
func (c *Cursor) Next() (e listpack.Element) {
	if c.offset == len(c.body) {
		c.enter(c.at + 1)
		c.offset = 0
	}
	e, c.offset = listpack.At(c.body, c.offset)
	return e
}

// Previous passes the previous element, which must exist.
func (c *Cursor) Previous() listpack.Element {
	if c.offset == 0 {
		c.enter(c.at - 1)
		c.offset = len(c.body)
	}
	c.offset = listpack.Prev(c.body, c.offset)
	e, _ := listpack.At(c.body, c.offset)
	return e
}

// Step is Next from the head and Previous from the tail.
func (c *Cursor) Step(from End) listpack.Element {
	if from == Head {
		return c.Next()
	}
	return c.Previous()
}

func (c *Cursor) enter(at int) {
	c.at, c.body = at, c.chain.nodes()[at].body(c.chain.store.Arena)
}

// Index returns the index of the first element equal to value, or -1.
func (l *List) Index(value []byte) int {
	needle, index := listpack.FromBytes(value), 0
	for at := range l.nodeCount() {
		body, count := l.node(at)
		if offset := listpack.Find(body, needle, 1); offset >= 0 {
			return index + listpack.Count(body[:offset])
		}
		index += count
	}
	return -1
}
