package stream

import (
	"fmt"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store/arena"
)

// auditor checks the invariants of a stream, and panics at the first that is broken.
type auditor struct {
	heap
	bytes int
}

func holds(condition bool, invariant string) {
	if !condition {
		panic("broken invariant: " + invariant)
	}
}

func auditTree[T any](a *auditor, t *tree[T], visit func(*item[T])) {
	count, previous := 0, ID{}
	var walk func(ref arena.Ref)
	walk = func(ref arena.Ref) {
		p := a.page(ref)
		a.bytes += a.arena.Size(ref)
		holds(p.count > 0 && p.start+p.count <= p.capacity, "a page has items")
		if p.height > 0 {
			for _, child := range a.children(ref) {
				holds(a.page(child.value).height == p.height-1, "leaves are level")
				holds(child.key == t.leastKey(&a.heap, child.value), "an inner key is the least below it")
				walk(child.value)
			}
			return
		}
		items := itemsOf[T](&a.heap, ref)
		for i := range items {
			holds(count == 0 || previous.Less(items[i].key), "keys ascend")
			count, previous = count+1, items[i].key
			visit(&items[i])
		}
	}
	if t.root != 0 {
		holds(a.page(t.root).height == 0 || a.page(t.root).count > 1, "an inner root branches")
		walk(t.root)
	}
	holds(count == t.count, "a tree knows its size")
}

func auditDirectory[T any](a *auditor, d *directory[T], visit func(handle, *T)) {
	auditTree(a, &d.tree, func(it *item[named[T]]) {
		a.bytes += a.arena.Size(it.value.name.ref)
		at, _ := d.lookup(&a.heap, a.text(it.value.name))
		holds(at == it.handle(), "a name leads to its item")
		visit(at, &it.value.value)
	})
}

func audit(h heap) {
	a, b := &auditor{heap: h}, h.box
	length, top, room := 0, ID{}, b.tailRoom
	auditTree(a, &b.nodes, func(it *item[node]) {
		n := it.value
		top, length, room = a.entries(n, it.key, top), length+int(n.live), a.arena.Size(n.block)
		a.bytes += room
	})
	holds(length == b.length && !b.lastID.Less(top) && room == b.tailRoom, "the box agrees with the nodes")
	auditDirectory(a, &b.groups, func(_ handle, g *group) { a.group(g) })
	tokens := 0
	auditDirectory(a, &b.producers, func(_ handle, p *producer) {
		auditDirectory(a, &p.tokens, func(handle, *ID) { tokens++ })
		auditTree(a, &p.queue, func(it *item[handle]) { holds(p.tokens.find(&h, it.value.key()) != nil, "queued tokens exist") })
		holds(p.queue.count == p.tokens.count && p.tokens.count > 0 && p.tokens.count <= int(b.window.Tokens), "a producer's size")
	})
	holds(tokens == b.tokens, "the box counts the tokens")
	holds(a.bytes == b.bytes, fmt.Sprint("the box counts the bytes: ", a.bytes, b.bytes))
}

// entries checks a node as if it were being loaded, and returns its last live ID.
func (a *auditor) entries(n node, master, top ID) ID {
	live, deleted := n.counts()
	whole := append(listpack.Append(listpack.Append(nil, live), deleted), a.body(&n)...)
	check := nodeCheck{body: whole, wellFormed: true, top: top}
	want, ok := check.run(master)
	holds(ok && n.live > 0, "a node is well formed")
	holds(n.seek(check.body, master, ID{}) == want.seek(check.body, master, ID{}), "the head passes no live entry")
	want.block, want.head = n.block, n.head
	holds(want == n, "a header describes its body")
	return check.top
}

func (a *auditor) group(g *group) {
	released, owned := 0, 0
	auditTree(a, &g.pending, func(it *item[Delivery]) {
		holds(*g.queue.find(&a.heap, it.value.place()) == it.key, "pending entries are queued")
		if it.value.Released() {
			released++
		}
		holds(it.value.Count >= 0 && it.value.serial <= g.serial, "a delivery's numbers")
	})
	auditTree(a, &g.queue, func(*item[ID]) {})
	auditDirectory(a, &g.consumers, func(at handle, c *consumer) {
		auditTree(a, &c.pending, func(it *item[struct{}]) {
			holds(g.pending.find(&a.heap, it.key).owner == at, "an entry knows its owner")
			owned++
		})
	})
	holds(released == g.released && released+owned == g.pending.count && g.queue.count == g.pending.count, "a group's sizes")
}
