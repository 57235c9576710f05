package stream

import (
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

// compactor walks the nested trees of a stream and can stop anywhere. Its cursor
// is the path to that place: one digit for each page or other choice on the
// way, the outermost lowest.
type compactor struct {
	heap
	resume  uint64 // the digits that have not been followed yet
	stopped uint64
	depth   int
	budget  int
}

const (
	digitBits = 6 // holds pageItemsMax
	digitsMax = 64 / digitBits

	relocatedBlocksMax = 128
)

// Compact implements store.Type.
func (Type) Compact(s *store.Store, ref arena.Ref, cursor uint64) uint64 {
	c := &compactor{heap: heapOf(s.Arena, ref), resume: cursor, budget: relocatedBlocksMax}
	b := c.box
	c.inTurn(
		func() bool { return compactTree(c, &b.nodes.root, c.entries) },
		func() bool { return compactDirectory(c, &b.groups, c.group) },
		func() bool { return compactDirectory(c, &b.producers, c.producer) },
	)
	return c.stopped
}

func (c *compactor) move(ref *arena.Ref) {
	*ref = c.arena.Relocate(*ref)
	c.budget--
}

// each visits count parts from where the cursor says, and reports whether it got through.
func (c *compactor) each(count int, visit func(int) bool) bool {
	at := int(c.resume & (1<<digitBits - 1))
	c.resume >>= digitBits
	c.depth++
	defer func() { c.depth, c.resume = c.depth-1, 0 }()
	for ; at < count; at, c.resume = at+1, 0 {
		if c.budget <= 0 && c.depth <= digitsMax || !visit(at) {
			c.stopped = c.stopped<<digitBits | uint64(at)
			return false
		}
	}
	return true
}

func (c *compactor) inTurn(parts ...func() bool) bool {
	return c.each(len(parts), func(i int) bool { return parts[i]() })
}

// compactTree moves a page and all below it. visit, unless nil, moves what an item owns.
func compactTree[T any](c *compactor, ref *arena.Ref, visit func(*item[T]) bool) bool {
	if *ref == 0 {
		return true
	}
	if c.move(ref); c.page(*ref).height > 0 {
		children := c.children(*ref)
		return c.each(len(children), func(i int) bool { return compactTree(c, &children[i].value, visit) })
	}
	if visit == nil {
		return true
	}
	items := itemsOf[T](&c.heap, *ref)
	return c.each(len(items), func(i int) bool { return visit(&items[i]) })
}

func compactPages[T any](c *compactor, t *tree[T]) bool { return compactTree[T](c, &t.root, nil) }

func compactDirectory[T any](c *compactor, d *directory[T], visit func(*T) bool) bool {
	return compactTree(c, &d.root, func(it *item[named[T]]) bool {
		c.move(&it.value.name.ref)
		return visit == nil || visit(&it.value.value)
	})
}

func (c *compactor) entries(it *item[node]) bool {
	c.move(&it.value.block)
	return true
}

func (c *compactor) group(g *group) bool {
	return c.inTurn(
		func() bool { return compactPages(c, &g.pending) },
		func() bool { return compactPages(c, &g.queue) },
		func() bool {
			return compactDirectory(c, &g.consumers, func(one *consumer) bool { return compactPages(c, &one.pending) })
		},
	)
}

func (c *compactor) producer(p *producer) bool {
	return c.inTurn(
		func() bool { return compactDirectory(c, &p.tokens, nil) },
		func() bool { return compactPages(c, &p.queue) },
	)
}
