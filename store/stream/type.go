package stream

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/digest"
)

// Type registers streams with a store.
type Type struct{}

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeStream }

// Name implements store.Type.
func (Type) Name() string { return "stream" }

// Encoding implements store.Type.
func (Type) Encoding(*store.Key) string { return "stream" }

// freedBlocksMax is how many blocks one step frees.
const freedBlocksMax = 512

// Free implements store.Type.
func (Type) Free(s *store.Store, ref arena.Ref) bool {
	h, budget := heapOf(s.Arena, ref), freedBlocksMax
	freeNode := func(n *node) bool {
		h.free(n.block)
		budget--
		return true
	}
	done := h.box.nodes.drain(&h, &budget, freeNode) &&
		h.box.groups.drain(&h, &budget, func(g *group) bool { return g.drain(&h, &budget) }) &&
		h.drainProducers(&budget)
	if done {
		s.Arena.Free(ref)
	}
	return done
}

// Copy implements store.Type.
func (Type) Copy(s *store.Store, ref arena.Ref) arena.Ref {
	ref = s.Arena.Clone(ref)
	h := heapOf(s.Arena, ref)
	b := h.box
	b.bytes = 0
	b.nodes.detach(&h, func(n *node) { n.block = h.clone(n.block) })
	b.groups.detach(&h, func(g *group) { g.detach(&h) })
	b.producers.detach(&h, func(p *producer) {
		p.tokens.detach(&h, nil)
		p.queue.detach(&h, nil)
	})
	return ref
}

// Size implements store.Type. It is exact whatever the samples.
func (Type) Size(s *store.Store, ref arena.Ref, _ int) int {
	return s.Arena.Size(ref) + arena.At[box](s.Arena, ref).bytes
}

// Digest implements store.Type. As in Redis it covers only the entries.
func (Type) Digest(v store.Value, sum *digest.Sum) {
	var id IDText
	var scratch listpack.Scratch
	c := Cursor{heap: heapOf(v.Store.Arena, v.Box)}
	for more := c.Seek(ID{}); more; more = c.Next() {
		sum.Mix(c.ID.spell(&id, '.'))
		content := c.Content()
		for range content.Len {
			sum.Mix(content.Next().Text(&scratch))
		}
	}
}
