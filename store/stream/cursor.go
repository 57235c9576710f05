package stream

import (
	"github.com/kermes-db/kermes/encoding/listpack"
)

// A Cursor stands on one entry. Each method that moves it reports whether there
// is one. It is valid until entries are added or deleted.
type Cursor struct {
	// ID is the entry's.
	ID ID

	heap    heap
	master  ID
	node    *node
	body    []byte
	offset  int
	content int
}

// Cursor returns a Cursor that has yet to seek.
func (s *Stream) Cursor() Cursor { return Cursor{heap: s.heap} }

func (c *Cursor) enter(it *item[node]) {
	c.master, c.node, c.body = it.key, &it.value, c.heap.body(&it.value)
}

// enterFloor enters the node where id would be, unless id is before all.
func (c *Cursor) enterFloor(id ID) bool {
	run := c.heap.box.nodes.upTo(&c.heap, id)
	if len(run) > 0 {
		c.enter(&run[len(run)-1])
	}
	return len(run) > 0
}

// Seek moves to the first entry at or after id.
func (c *Cursor) Seek(id ID) bool {
	b := c.heap.box
	if b.length == 0 || b.lastID.Less(id) {
		return false
	}
	if id.Less(b.firstID) {
		id = b.firstID
	}
	c.enterFloor(id)
	return c.forward(c.node.seek(c.body, c.master, id))
}

// SeekAfter moves to the first entry after id.
func (c *Cursor) SeekAfter(id ID) bool {
	next, ok := id.Next()
	return ok && c.Seek(next)
}

// Find moves to the entry id.
func (c *Cursor) Find(id ID) bool {
	// Those who look up many IDs mostly go through them in order.
	if c.node != nil && c.ID.Less(id) && c.Next() && c.ID == id {
		return true
	}
	return c.Seek(id) && c.ID == id
}

// SeekBack moves to the last entry at or before id.
func (c *Cursor) SeekBack(id ID) bool {
	if !c.enterFloor(id) {
		return false
	}
	if !id.Less(c.heap.box.lastID) {
		return c.backward(len(c.body))
	}
	next, _ := id.Next()
	return c.backward(c.node.seek(c.body, c.master, next))
}

// Next moves to the following entry.
func (c *Cursor) Next() bool { return c.forward(c.end()) }

// Previous moves to the preceding entry.
func (c *Cursor) Previous() bool { return c.backward(c.offset) }

func (c *Cursor) end() int { return entryEnd(c.body, c.body[c.offset], c.content) }

// land stands on the entry at offset and reports whether it is live.
func (c *Cursor) land(offset int) bool {
	c.offset = offset
	c.ID, c.content = idAt(c.body, offset, c.master)
	return c.body[offset]&flagDeleted == 0
}

func (c *Cursor) forward(offset int) bool {
	for {
		for ; offset < len(c.body); offset = c.end() {
			if c.land(offset) {
				return true
			}
		}
		run := c.heap.box.nodes.after(&c.heap, c.master)
		if len(run) == 0 {
			c.node = nil
			return false
		}
		c.enter(&run[0])
		offset = int(c.node.head)
	}
}

func (c *Cursor) backward(offset int) bool {
	for {
		for offset > int(c.node.head) {
			if offset = entryBefore(c.body, offset); c.land(offset) {
				return true
			}
		}
		if previous, ok := c.master.Previous(); !ok || !c.enterFloor(previous) {
			c.node = nil
			return false
		}
		offset = len(c.body)
	}
}

// Content reads an entry's fields and values.
type Content struct {
	// Len counts the fields and the values.
	Len int

	body []byte
	// at and other take turns, if the fields are the master's.
	at, other int
}

// Content starts to read the entry.
func (c *Cursor) Content() Content {
	if c.body[c.offset]&flagSameFields != 0 {
		fields, first := intAt(c.body, 0)
		return Content{Len: 2 * int(fields), body: c.body, at: first, other: c.content}
	}
	pairs, first := intAt(c.body, c.content)
	return Content{Len: 2 * int(pairs), body: c.body, at: first}
}

// Next returns the next field or value.
func (c *Content) Next() listpack.Element {
	e, next := listpack.At(c.body, c.at)
	if c.other == 0 {
		c.at = next
	} else {
		c.at, c.other = c.other, next
	}
	return e
}
