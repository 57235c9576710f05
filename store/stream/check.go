package stream

import (
	"bytes"

	"github.com/kermes-db/kermes/encoding/listpack"
)

// nodeCheck validates a saved node. It checks the short elements as it passes
// them, so that the usual node is walked once. At a long string it gives up,
// unless package listpack has vouched for the body. Fields and values are only
// ever read as text, so they need not be canonical.
type nodeCheck struct {
	body       []byte
	wellFormed bool
	top        ID // of the last live entry so far

	offset   int
	elements int // before offset
	fields   int64
	failed   bool
}

// shortSizes gives the size of a listpack element by its tag, or 0 for a long string.
var shortSizes = func() (sizes [256]uint8) {
	for tag := range sizes {
		const tagLongString, tagInt16, tagInt64 = 0xe0, 0xf1, 0xf4
		if tag < tagLongString || tag >= tagInt16 && tag <= tagInt64 {
			sizes[tag] = uint8(listpack.Next([]byte{byte(tag)}, 0))
		}
	}
	return sizes
}()

// skip passes count elements.
func (c *nodeCheck) skip(count int64) {
	body, offset := c.body, c.offset
	c.elements += int(count)
	for ; count > 0 && offset < len(body); count-- {
		size := int(shortSizes[body[offset]])
		if end := offset + size; size > 0 && end <= len(body) && int(body[end-1]) == size-1 {
			offset = end
		} else if c.wellFormed {
			offset = listpack.Next(body, offset)
		} else {
			break
		}
	}
	c.offset, c.failed = offset, c.failed || count != 0
}

func (c *nodeCheck) int() int64 {
	if at := c.offset; at+1 < len(c.body) && c.body[at] < tagShortString && c.body[at+1] == 1 {
		c.offset += 2
		c.elements++
		return int64(c.body[at])
	}
	return c.longInt()
}

func (c *nodeCheck) longInt() int64 {
	at := c.offset
	if c.skip(1); c.failed {
		return 0
	}
	e, _ := listpack.At(c.body, at)
	c.failed = !e.IsInt() || e.Size() != c.offset-at
	return e.Int()
}

// runUnchecked is run for bytes that may not even be a listpack.
func (c *nodeCheck) runUnchecked(whole []byte, master ID) (n node, ok bool) {
	if len(whole) < listpack.Overhead {
		return n, false
	}
	body := whole[listpack.Overhead-1 : len(whole)-1]
	c.body = body
	n, ok = c.run(master)
	header, end := listpack.Frame(body, c.elements)
	return n, ok && bytes.HasPrefix(whole, header[:]) && bytes.HasSuffix(whole, end[:])
}

// run returns the node's header, and leaves its body in c.body.
func (c *nodeCheck) run(master ID) (n node, ok bool) {
	live := c.int()
	deleted := c.int()
	counts := c.elements
	c.body, c.offset = c.body[c.offset:], 0
	c.fields = c.int()
	if c.skip(c.fields); c.int() != 0 || live > 0 && !c.top.Less(master) {
		return n, false
	}
	n.size, n.head = uint32(len(c.body)), uint32(c.offset)
	for c.offset < len(c.body) && !c.failed {
		c.entry(&n, master)
	}
	n.addElements(c.elements - counts)
	return n, !c.failed && live == int64(n.live) && deleted == int64(n.deleted)
}

func (c *nodeCheck) entry(n *node, master ID) {
	n.mark(c.offset)
	before := c.elements
	flags := c.int()
	id := ID{master.Ms + uint64(c.int()), master.Seq + uint64(c.int())}
	if flags&flagSameFields != 0 {
		c.skip(c.fields)
	} else {
		pairs := c.int()
		c.skip(pairs)
		c.skip(pairs)
	}
	elements := int64(c.elements - before)
	if c.int() != elements || flags&^(flagDeleted|flagSameFields) != 0 || !c.top.Less(id) {
		c.failed = true
	}
	if flags&flagDeleted != 0 {
		n.deleted++
		return
	}
	n.live++
	c.top, c.failed = id, c.failed || id.Less(master)
}
