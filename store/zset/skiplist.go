package zset

import "github.com/kermes-db/kermes/store/arena"

// skiplist orders the entries of a table by score, and then by member.
//
// Each level is a doubly linked list of nodes with up to 64 members each. The
// bottom level has every member. The first member of each node also stands on
// the level above, with a link down to that node and its span, from which ranks
// follow. The top level is one node. A search thus reads one node a level: four
// for a million members, where a node for each member would mean some thirty
// cache misses.
//
// Members are promoted when a node fills up rather than by tossing a coin,
// which would leave nodes of very uneven sizes and mostly empty. A full node
// first passes members to a neighbour, and else two nodes become three; a node
// whose neighbours can take its members dissolves. Nodes therefore stay about
// two thirds full at the worst, and nearly full when members come in order.
//
// Only the top node may be empty. Slots are the only references to entries from
// outside the table.
type skiplist struct {
	top    arena.Ref
	height int // the top node's level
}

const (
	// levelsMax is ample: nodes of 32 members would fill the arena first.
	levelsMax = 10

	// shareRoomMin is the free slots for which it pays to fill a neighbour.
	shareRoomMin = 4
	// dissolveSlack is the free slots that a dissolving node leaves its
	// neighbours, so that the next few insertions do not bring it back.
	dissolveSlack = 8
	// sparseSlots is the count from which down a node tries to dissolve.
	sparseSlots = nodeSlots * 2 / 3
)

// path is the way to one slot of the bottom level: a node and a slot for each level.
type path [levelsMax]struct {
	ref  arena.Ref
	slot int
}

func (p *path) view(a *arena.Arena, level int) view { return viewOf(a, p[level].ref, level) }

// descend fills in the upper levels of a path and returns the bottom node.
// passed counts the slots of a node that lie before what is sought.
func (l *skiplist) descend(a *arena.Arena, p *path, passed func(*node) int) *node {
	ref := l.top
	for level := l.height; level > 0; level-- {
		express := arena.At[expressNode](a, ref)
		slot := max(passed(&express.node)-1, 0)
		p[level].ref, p[level].slot = ref, slot
		ref = express.links[slot].down
	}
	// A search of the orders loads them all at once; the rest should come with them.
	const refsAt = nodeSlots / lineSlots * lineSize
	for offset := refsAt; offset < arena.SizeOf[node](); offset += 2 * lineSize {
		arena.PrefetchPair(a.Pointer(ref+arena.Ref(offset)), lineSize)
	}
	p[0].ref = ref
	return arena.At[node](a, ref)
}

// approach is descend for a member.
func (l *skiplist) approach(a *arena.Arena, p *path, o order, member []byte) *node {
	return l.descend(a, p, func(n *node) int { return n.upTo(a, o, member) })
}

// seekEntry finds an entry that is in the list. Among equal scores the bottom
// node is searched by Ref, which reads no other entry.
func (l *skiplist) seekEntry(a *arena.Arena, p *path, o order, member []byte, ref arena.Ref) {
	bottom := l.approach(a, p, o, member)
	slot := bottom.below(o)
	for bottom.ref(slot) != ref {
		slot++
	}
	p[0].slot = slot
}

// seekRank finds the member with a rank, in a list of length members.
func (l *skiplist) seekRank(a *arena.Arena, p *path, rank, length int) {
	ref := l.top
	for level := l.height; level > 0; level-- {
		express, slot := arena.At[expressNode](a, ref), 0
		if rank <= length/2 {
			for ; rank >= express.links[slot].span; slot++ {
				rank -= express.links[slot].span
			}
		} else {
			for slot, rank = express.count, rank-length; rank < 0; rank += express.links[slot].span {
				slot--
			}
		}
		p[level].ref, p[level].slot = ref, slot
		ref, length = express.links[slot].down, express.links[slot].span
	}
	p[0].ref, p[0].slot = ref, rank
}

// rank counts the members before the end of a path, in a list of length members.
func (l *skiplist) rank(a *arena.Arena, p *path, length int) int {
	rank := p[0].slot
	for level := l.height; level > 0; level-- {
		v, slot := p.view(a, level), p[level].slot
		if slot <= v.count/2 {
			rank += v.span(0, slot)
		} else {
			rank += length - v.span(slot, v.count)
		}
		length = v.links[slot].span
	}
	return rank
}

func (l *skiplist) insert(a *arena.Arena, o order, member []byte, ref arena.Ref) {
	var p path
	bottom := l.approach(a, &p, o, member)
	slot := bottom.upTo(a, o, member)
	for bottom.count == nodeSlots {
		p[0].slot = slot
		l.makeRoom(a, &p, 0)
		bottom = l.approach(a, &p, o, member)
		slot = bottom.upTo(a, o, member)
	}
	view{node: bottom}.open(slot, 1)
	bottom.set(slot, o, ref)
	for level := 1; level <= l.height; level++ {
		express := arena.At[expressNode](a, p[level].ref)
		express.links[p[level].slot].span++
		// Only the lowest member of all is ever put first in a node.
		if slot == 0 {
			express.set(0, o, ref)
		}
	}
}

// makeRoom takes one step towards a free slot in a full node of a path, which
// is then out of date.
func (l *skiplist) makeRoom(a *arena.Arena, p *path, level int) {
	if level == l.height {
		old, top := p.view(a, level), newNode(a, level+1, 0)
		top.appendLink(old, old.span(0, old.count))
		l.top, l.height = top.self, level+1
		return
	}
	r, slot := row{a, p.view(a, level+1), level}, p[level+1].slot
	switch before, after := r.room(slot-1), r.room(slot+1); {
	case before >= max(after, shareRoomMin):
		r.passBack(slot, before/2)
	case after >= shareRoomMin:
		r.passOn(slot, after/2)
	case r.above.count == nodeSlots:
		l.makeRoom(a, p, level+1)
	default:
		r.split(slot, p[level].slot < nodeSlots/2)
	}
}

func (v view) appendLink(below view, span int) {
	v.setToFirstOf(v.count, below.node)
	v.links[v.count] = link{below.self, span}
	v.count++
}

// remove takes count members out of the bottom node of a path, which is then out of date.
func (l *skiplist) remove(a *arena.Arena, p *path, count int) {
	below := p.view(a, 0)
	below.cut(p[0].slot, count)
	shrank, lostFirst := true, p[0].slot == 0
	for level := 1; level <= l.height; level++ {
		above, slot := p.view(a, level), p[level].slot
		above.links[slot].span -= count
		if lostFirst && below.count > 0 {
			above.setToFirstOf(slot, below.node)
		}
		lostFirst = lostFirst && slot == 0
		shrank = shrank && below.count <= sparseSlots && row{a, above, level - 1}.dissolve(slot)
		below = above
	}
	for shrank && l.height > 0 && below.count == 1 {
		l.top, l.height = below.links[0].down, l.height-1
		a.Free(below.self)
		below = viewOf(a, l.top, l.height)
	}
}

// rescore gives the member at the end of a path another order.
func (l *skiplist) rescore(a *arena.Arena, p *path, o order, member []byte) {
	bottom, slot := p.view(a, 0), p[0].slot
	ref := bottom.ref(slot)
	// Small steps, as of a counter, mostly stay within the node.
	if slot > 0 && bottom.orders[0] < o && o < bottom.orders[bottom.count-1] {
		bottom.cut(slot, 1)
		slot = bottom.upTo(a, o, member)
		bottom.open(slot, 1)
		bottom.set(slot, o, ref)
		return
	}
	l.remove(a, p, 1)
	l.insert(a, o, member, ref)
}

// row is the nodes of one level that the slots of a node above lead to.
type row struct {
	arena *arena.Arena
	above view
	level int
}

func (r row) node(slot int) view { return viewOf(r.arena, r.above.links[slot].down, r.level) }

// room counts the free slots of a node; beyond the row there are none.
func (r row) room(slot int) int {
	switch {
	case slot < 0 || slot == r.above.count:
		return 0
	case r.level == 0:
		return nodeSlots - r.above.links[slot].span // spares a cache miss
	}
	return nodeSlots - r.node(slot).count
}

// passOn moves the last count slots of a node to the next.
func (r row) passOn(slot, count int) {
	from, to := r.node(slot), r.node(slot+1)
	kept := from.count - count
	r.moveSpan(slot, slot+1, from.span(kept, from.count))
	to.open(0, count)
	to.copySlots(0, from, kept, from.count)
	from.truncate(kept)
	r.above.setToFirstOf(slot+1, to.node)
}

// passBack moves the first count slots of a node to the one before, which is not empty.
func (r row) passBack(slot, count int) {
	from, to := r.node(slot), r.node(slot-1)
	r.moveSpan(slot, slot-1, from.span(0, count))
	to.copySlots(to.count, from, 0, count)
	to.count += count
	from.cut(0, count)
	r.above.setToFirstOf(slot, from.node)
}

func (r row) moveSpan(from, to, span int) {
	r.above.links[from].span -= span
	r.above.links[to].span += span
}

// split puts a new node beside a full one and fills it from both sides. It goes
// where members are arriving, so that a run of them fills both sides up again.
func (r row) split(slot int, before bool) {
	atEdge := before && slot == 0 || !before && slot == r.above.count-1
	if before && !atEdge {
		slot--
	}
	r.above.open(slot+1, 1)
	r.above.links[slot+1] = link{down: newNode(r.arena, r.level, r.above.links[slot].down).self}
	if atEdge {
		r.passOn(slot, nodeSlots/2)
		return
	}
	r.passOn(slot, nodeSlots/3)
	r.passBack(slot+2, nodeSlots/3)
}

// dissolve gives a node's slots to its neighbours and frees it, if they have the room.
func (r row) dissolve(slot int) bool {
	v := r.node(slot)
	if v.count > 0 {
		before, after := r.room(slot-1), r.room(slot+1)
		if before+after < v.count+dissolveSlack {
			return false
		}
		if back := min((v.count+before-after)/2, v.count); back > 0 {
			r.passBack(slot, back)
		}
		if v.count > 0 {
			r.passOn(slot, v.count)
		}
	}
	v.unlinkAndFree(r.arena)
	r.above.cut(slot, 1)
	return true
}

// newSkiplist makes a list of full nodes from sorted slots.
func newSkiplist(a *arena.Arena, slots []slot) skiplist {
	height, reach := 0, 1
	for ; reach*nodeSlots < len(slots); reach *= nodeSlots {
		height++
	}
	var last [levelsMax]arena.Ref
	return skiplist{buildNode(a, &last, height, reach, slots).self, height}
}

// buildNode appends a node to a level, each of whose slots spans reach members.
func buildNode(a *arena.Arena, last *[levelsMax]arena.Ref, level, reach int, slots []slot) view {
	v := newNode(a, level, last[level])
	last[level] = v.self
	if level == 0 {
		for i, s := range slots {
			v.set(i, s.order, arena.Ref(s.place))
		}
		v.count = len(slots)
		return v
	}
	for len(slots) > 0 {
		span := min(reach, len(slots))
		v.appendLink(buildNode(a, last, level-1, reach/nodeSlots, slots[:span]), span)
		slots = slots[span:]
	}
	return v
}

// freeSome frees the last row of bottom nodes under a node, and reports whether
// the node itself is gone.
func freeSome(a *arena.Arena, ref arena.Ref, level int) bool {
	v := viewOf(a, ref, level)
	for level > 0 && v.count > 0 {
		if freeSome(a, v.links[v.count-1].down, level-1) {
			v.count--
		}
		if level > 1 && v.count > 0 {
			return false
		}
	}
	a.Free(ref)
	return true
}

// sizeUnder is the bytes of a node and all under it. It reads no bottom node.
func sizeUnder(a *arena.Arena, ref arena.Ref, level int) int {
	size := arena.RoundSize(nodeSize(level))
	if v := viewOf(a, ref, level); level == 1 {
		size += v.count * arena.RoundSize(nodeSize(0))
	} else if level > 1 {
		for _, l := range v.links[:v.count] {
			size += sizeUnder(a, l.down, level-1)
		}
	}
	return size
}
