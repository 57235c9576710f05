package zset

import (
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// inSkiplist marks a compaction's cursor that is a rank, after those of the table.
const inSkiplist = 1 << 63

// Compact implements store.Type.
func (Type) Compact(s *store.Store, ref arena.Ref, cursor uint64) uint64 {
	b := openBox(s.Arena, ref)
	if cursor&inSkiplist != 0 {
		return b.compactNodes(int(cursor &^ inSkiplist))
	}
	if next := b.table().Compact(table.Cursor(cursor), b.repoint); next != 0 {
		return uint64(next)
	}
	return inSkiplist
}

// repoint gives the slots of an entry its new place.
func (b boxed) repoint(old, current table.Entry) {
	if old == current {
		return
	}
	var p path
	b.seek(&p, old)
	for level := 0; level <= b.list.height; level++ {
		v, slot := p.view(b.arena, level), p[level].slot
		if v.ref(slot) != old.Ref() {
			return
		}
		v.set(slot, v.orders[slot], current.Ref())
	}
}

// compactNodes relocates some bottom nodes from a rank on, and the nodes above them.
func (b boxed) compactNodes(rank int) (next uint64) {
	const nodesPerStep = 64
	var p path
	for range nodesPerStep {
		if rank >= b.len() {
			return 0
		}
		b.list.seekRank(b.arena, &p, rank, b.len())
		from := &b.list.top
		for level := b.list.height; level > 0; level-- {
			*from = relocateNode(b.arena, *from)
			from = &arena.At[expressNode](b.arena, *from).links[p[level].slot].down
		}
		*from = relocateNode(b.arena, *from)
		rank += arena.At[node](b.arena, *from).count - p[0].slot
	}
	return inSkiplist | uint64(rank)
}

func relocateNode(a *arena.Arena, ref arena.Ref) arena.Ref {
	moved := a.Relocate(ref)
	if n := arena.At[node](a, moved); moved != ref {
		if n.previous != 0 {
			arena.At[node](a, n.previous).next = moved
		}
		if n.next != 0 {
			arena.At[node](a, n.next).previous = moved
		}
	}
	return moved
}
