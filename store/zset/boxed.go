package zset

import (
	"encoding/binary"
	"math"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/invariants"
	"github.com/kermes-db/kermes/store/table"
)

// box is a large sorted set: a table from member to score, and its order. An
// entry's value keeps its length, so only compaction moves the entry.
type box struct {
	members table.Header // first, as package collection expects
	list    skiplist
}

const scoreSize = 8

// boxed is a handle on a box.
type boxed struct {
	*box
	arena *arena.Arena
}

func openBox(a *arena.Arena, ref arena.Ref) boxed { return boxed{arena.At[box](a, ref), a} }

func (b boxed) table() table.Table { return table.Open(b.arena, &b.members) }
func (b boxed) len() int           { return b.table().Len() }

func scoreOf(e table.Entry) float64 { return getScore(e.Value()) }

func getScore(src []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(src)) }

func putScore(dst []byte, score float64) { binary.LittleEndian.PutUint64(dst, math.Float64bits(score)) }

func (b boxed) newEntry(member []byte, hash table.Hash, score float64) arena.Ref {
	e := b.table().Insert(member, hash, scoreSize, table.NoDeadline)
	putScore(e.Value(), score)
	return e.Ref()
}

func (b boxed) insert(member []byte, hash table.Hash, score float64) {
	b.list.insert(b.arena, orderOf(score), member, b.newEntry(member, hash, score))
	b.changed()
}

func (b boxed) seek(p *path, e table.Entry) {
	b.list.seekEntry(b.arena, p, orderOf(scoreOf(e)), e.Key(), e.Ref())
}

func (b boxed) rescore(e table.Entry, score float64) {
	var p path
	b.seek(&p, e)
	putScore(b.table().Edit(e), score)
	b.list.rescore(b.arena, &p, orderOf(score), e.Key())
	b.changed()
}

func (b boxed) remove(e table.Entry, hash table.Hash) {
	var p path
	b.seek(&p, e)
	b.list.remove(b.arena, &p, 1)
	b.table().Delete(e, hash)
	b.changed()
}

func (b boxed) rank(e table.Entry) int {
	var p path
	b.seek(&p, e)
	return b.list.rank(b.arena, &p, b.len())
}

// count counts the members before a boundary, given how many of a node's are.
func (b boxed) count(passed func(*node) int) int {
	var p path
	p[0].slot = passed(b.list.descend(b.arena, &p, passed))
	return b.list.rank(b.arena, &p, b.len())
}

func (b boxed) countScores(end order) int {
	switch {
	case end <= orderOf(math.Inf(-1)):
		return 0
	case end > orderOf(math.Inf(1)):
		return b.len()
	}
	return b.count(func(n *node) int { return n.below(end) })
}

func (b boxed) countMembers(end []byte, orEqual bool) int {
	return b.count(func(n *node) int { return n.searchMembers(b.arena, 0, n.count, end, orEqual) })
}

// removeRange must leave a member.
func (b boxed) removeRange(first, count int) {
	t, fromEnd := b.table(), first+count == b.len()
	for count > 0 {
		var p path
		b.list.seekRank(b.arena, &p, first, t.Len())
		bottom, slot := arena.At[node](b.arena, p[0].ref), p[0].slot
		taken := min(count, bottom.count-slot)
		if taken == 1 {
			b.anticipatePops(bottom, slot, fromEnd)
			e := bottom.entry(b.arena, slot)
			t.Delete(e, t.Hash(e.Key()))
		} else {
			b.deleteEntries(bottom, slot, taken)
		}
		b.list.remove(b.arena, &p, taken)
		count -= taken
	}
	b.changed()
}

func (b boxed) deleteEntries(n *node, slot, count int) {
	t := b.table()
	for i := range count {
		b.prefetchEntry(n.ref(slot + i))
	}
	var hashes [nodeSlots]table.Hash
	for i := range count {
		hashes[i] = t.Hash(n.entry(b.arena, slot+i).Key())
		new(table.Probe).Start(t, hashes[i])
	}
	for i := range count {
		t.Delete(n.entry(b.arena, slot+i), hashes[i])
	}
}

// anticipatePops loads what the next pops from the same end will need. The
// executor cannot, since those commands do not name their members.
func (b boxed) anticipatePops(n *node, slot int, fromEnd bool) {
	const bucketLead, entryLead = 2, 5
	step, neighbour := 1, n.next
	if fromEnd {
		step, neighbour = -1, n.previous
	}
	if at := slot + entryLead*step; uint(at) < uint(n.count) {
		b.prefetchEntry(n.ref(at))
	} else if neighbour != 0 {
		beyond := arena.At[node](b.arena, neighbour)
		if at -= n.count; fromEnd {
			at += n.count + beyond.count
		}
		if uint(at) < uint(beyond.count) {
			b.prefetchEntry(beyond.ref(at))
		}
	}
	if at := slot + bucketLead*step; uint(at) < uint(n.count) {
		new(table.Probe).Start(b.table(), b.table().Hash(n.entry(b.arena, at).Key()))
	}
}

func (b boxed) prefetchEntry(ref arena.Ref) {
	const usualSize = 31
	arena.PrefetchPair(b.arena.Pointer(ref), usualSize)
}

// cursor is a slot of the bottom level, or one step beyond its node.
type cursor struct {
	*node
	slot, step int
}

// gather moves over as many members as fit in batch, and starts to load their entries.
func (b boxed) gather(c *cursor, batch []slot) {
	n, at := c.node, c.slot
	for i := range batch {
		if at == n.count {
			n, at = arena.At[node](b.arena, n.next), 0
		} else if at < 0 {
			n = arena.At[node](b.arena, n.previous)
			at = n.count - 1
		}
		batch[i] = slot{n.orders[at], uint64(n.ref(at))}
		at += c.step
	}
	c.node, c.slot = n, at
	for _, s := range batch {
		b.prefetchEntry(arena.Ref(s.place))
	}
}

// each visits one batch while the next is on its way from memory.
func (b boxed) each(first, count int, reverse bool, visit Visitor) {
	const batchSize = 12
	c := cursor{step: 1}
	if reverse {
		first, c.step = first+count-1, -1
	}
	var p path
	b.list.seekRank(b.arena, &p, first, b.len())
	c.node, c.slot = arena.At[node](b.arena, p[0].ref), p[0].slot
	var room [2][batchSize]slot
	var due []slot
	for turn := 0; count > 0 || len(due) > 0; turn ^= 1 {
		coming := room[turn][:min(count, batchSize)]
		b.gather(&c, coming)
		for _, s := range due {
			e, score := table.EntryAt(b.arena, arena.Ref(s.place)), s.order.score()
			if s.order == zeroOrder {
				score = scoreOf(e) // for its sign
			}
			visit(e.Key(), score)
		}
		due, count = coming, count-len(coming)
	}
}

func (b boxed) eachScore(from, end order, visit func(float64, Place) bool) bool {
	var p path
	n := b.list.descend(b.arena, &p, func(n *node) int { return n.below(from) })
	for slot := n.below(from); ; n, slot = arena.At[node](b.arena, n.next), 0 {
		for ; slot < n.count; slot++ {
			if n.orders[slot] >= end {
				return true
			}
			if !visit(n.orders[slot].score(), Place(n.ref(slot))) {
				return false
			}
		}
		if n.next == 0 {
			return true
		}
	}
}

// changed audits a box now and then: often enough to catch a fault near its
// cause, and seldom enough to keep large sets usable.
func (b boxed) changed() {
	if invariants.Enabled && b.auditDue() {
		b.audit()
	}
}
