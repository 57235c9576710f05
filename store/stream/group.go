package stream

import (
	"math"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

// UnknownCount stands for a count of entries that deletions have made unknowable.
const UnknownCount = -1

// OneMore raises a count that a client can set. The greatest one stays, since no
// command in a log could set a count that had wrapped.
func OneMore(count int64) int64 { return min(count, math.MaxInt64-1) + 1 }

// A group has each pending ID in up to three trees: pending, queue and its
// owner's. One that XNACK released has no owner.
type group struct {
	lastID    ID
	read      int64 // the entries ever added up to lastID, or UnknownCount
	pending   tree[Delivery]
	queue     tree[ID] // by Delivery.place
	consumers directory[consumer]
	released  int
	serial    uint64 // of the latest delivery
}

type consumer struct {
	seen, active int64
	pending      tree[struct{}]
}

// Group is a handle on a consumer group, valid until one is created or destroyed.
// Only one that came from EditGroup may be changed.
type Group struct {
	heap  heap
	state *named[group]
}

func (g *Group) group() *group { return &g.state.value }

// Group finds a group to read, in a stream that need not exist.
func (s *Stream) Group(name []byte) (g Group, found bool) {
	if !s.Exists() {
		return Group{}, false
	}
	_, state := s.box.groups.lookup(&s.heap, name)
	return Group{s.heap, state}, state != nil
}

// EditGroup finds a group to change, in a stream that need not exist.
func (s *Stream) EditGroup(name []byte) (g Group, found bool) {
	if !s.Exists() {
		return Group{}, false
	}
	s.prepare()
	_, state := s.box.groups.open(&s.heap, name)
	return Group{s.heap, state}, state != nil
}

// CreateGroup adds a group, as with SetPosition, unless the name is taken.
func (s *Stream) CreateGroup(name []byte, lastID ID, read int64) bool {
	at, taken := s.box.groups.lookup(&s.heap, name)
	if taken == nil {
		s.prepare()
		s.box.groups.add(&s.heap, at, name).value = group{lastID: lastID, read: read}
	}
	return taken == nil
}

// DestroyGroup removes a group and reports whether it was there.
func (s *Stream) DestroyGroup(name []byte) bool {
	s.prepare()
	at, state := s.box.groups.open(&s.heap, name)
	if state != nil {
		s.discard(state.value)
		s.box.groups.delete(&s.heap, at)
	}
	return state != nil
}

// discard frees the trees of a group that nothing refers to any more. Large ones go to a
// stream of their own, which the store frees in steps, unless a snapshot may be reading them.
func (s *Stream) discard(g group) {
	if s.frozen != nil || g.pending.count+g.consumers.count <= freedBlocksMax {
		budget := math.MaxInt
		g.drain(&s.heap, &budget)
		return
	}
	s.box.bytes -= g.size(&s.heap)
	ref, _ := arena.Make[box](s.arena)
	orphan := heapOf(s.arena, ref)
	at, _ := orphan.box.groups.lookup(&orphan, nil)
	orphan.box.groups.add(&orphan, at, nil).value = g
	s.Key.Store().FreeBox(store.TypeStream, ref)
}

func (g *group) size(h *heap) int {
	size := h.sizeBelow(g.pending.root) + h.sizeBelow(g.queue.root) + h.sizeBelow(g.consumers.root)
	g.consumers.each(h, ID{}, func(it *item[named[consumer]]) bool {
		size += h.arena.Size(it.value.name.ref) + h.sizeBelow(it.value.value.pending.root)
		return true
	})
	return size
}

func (g *group) drain(h *heap, budget *int) bool {
	return g.pending.drain(h, budget, nil) && g.queue.drain(h, budget, nil) &&
		g.consumers.drain(h, budget, func(c *consumer) bool { return c.pending.drain(h, budget, nil) })
}

func (g *group) detach(h *heap) {
	g.pending.detach(h, nil)
	g.queue.detach(h, nil)
	g.consumers.detach(h, func(c *consumer) { c.pending.detach(h, nil) })
}

// GroupCount counts the groups.
func (s *Stream) GroupCount() int { return s.box.groups.count }

// Groups yields the groups to read, by name.
func (s *Stream) Groups(yield func(Group) bool) {
	for _, it := range s.box.groups.sorted(&s.heap, nil) {
		if !yield(Group{s.heap, &it.value}) {
			return
		}
	}
}

// Name is the group's name.
func (g *Group) Name() []byte { return g.heap.text(g.state.name) }

// LastID is the ID up to which entries have been delivered.
func (g *Group) LastID() ID { return g.group().lastID }

// EntriesRead counts the entries ever added up to LastID, or is UnknownCount.
func (g *Group) EntriesRead() int64 { return g.group().read }

// SetPosition sets LastID and EntriesRead.
func (g *Group) SetPosition(lastID ID, read int64) { g.group().lastID, g.group().read = lastID, read }

// Advance moves the group on to the entry after its LastID.
func (g *Group) Advance(id ID) {
	b, state := g.heap.box, g.group()
	if state.read != UnknownCount && !state.lastID.Less(b.firstID) && !b.deletedFrom(state.lastID) {
		state.read = OneMore(state.read)
	} else if b.added > 0 {
		state.read = b.addedUpTo(id)
	}
	state.lastID = id
}

// Lag counts the entries that the group has yet to read, if that is known.
func (g *Group) Lag() (lag int64, known bool) {
	b, state := g.heap.box, g.group()
	switch {
	case b.added == 0 || b.length == 0:
		return 0, true
	case state.lastID.Less(b.firstID) && b.maxDeletedID.Less(b.firstID):
		return int64(b.length), true
	case state.read != UnknownCount && !b.deletedFrom(state.lastID):
		return b.added - state.read, true
	}
	read := b.addedUpTo(state.lastID)
	return b.added - read, read != UnknownCount
}

// deletedFrom reports whether there may be a hole among the entries from id on.
func (b *box) deletedFrom(id ID) bool {
	return b.length > 0 && !b.maxDeletedID.IsZero() && !b.maxDeletedID.Less(id)
}

// addedUpTo counts the entries ever added up to id where the stream's ends tell it.
func (b *box) addedUpTo(id ID) int64 {
	switch gone := b.added - int64(b.length); {
	case b.added == 0, b.length == 0 && !b.lastID.Less(id):
		return b.added
	case !id.IsZero() && id.Less(b.maxDeletedID), b.lastID.Less(id):
		return UnknownCount
	case id == b.lastID:
		return b.added
	case !b.maxDeletedID.Less(b.firstID):
		return UnknownCount
	case id.Less(b.firstID):
		return gone
	case id == b.firstID:
		return gone + 1
	}
	return UnknownCount
}

// Never is the active time of a consumer that has not been given an entry.
const Never = -1

// Consumer is a handle on a consumer, valid until one is added to its group or removed.
type Consumer struct {
	handle handle
	state  *named[consumer]
}

// Consumer finds a consumer to read.
func (g *Group) Consumer(name []byte) (c Consumer, found bool) {
	c.handle, c.state = g.group().consumers.lookup(&g.heap, name)
	return c, c.state != nil
}

// Visit finds or creates a consumer, to change it, and notes that it was seen.
func (g *Group) Visit(name []byte, now int64) (c Consumer, created bool) {
	consumers := &g.group().consumers
	if c.handle, c.state = consumers.open(&g.heap, name); c.state == nil {
		c.state, created = consumers.add(&g.heap, c.handle, name), true
		c.state.value.active = Never
	}
	c.state.value.seen = now
	return c, created
}

// DeleteConsumer removes a consumer of a group with its pending entries, and counts those.
func (s *Stream) DeleteConsumer(g *Group, name []byte) (pending int, found bool) {
	h, state := &s.heap, g.group()
	at, c := state.consumers.open(h, name)
	if c == nil {
		return 0, false
	}
	var dead group
	owned := c.value.pending
	if state.consumers.delete(h, at); owned.count > state.pending.count/2 {
		dead = state.keepOthers(h, at, state.pending.count-owned.count)
	} else {
		owned.each(h, ID{}, func(it *item[struct{}]) bool {
			var d Delivery
			state.pending.remove(h, it.key, &d)
			state.queue.remove(h, d.place(), nil)
			return true
		})
	}
	at, _ = dead.consumers.lookup(h, nil)
	dead.consumers.add(h, at, nil).value.pending = owned
	s.discard(dead)
	return owned.count, true
}

// keepOthers moves the count deliveries that are not an owner's to new trees, and returns the old ones.
func (g *group) keepOthers(h *heap, owner handle, count int) (old group) {
	old.pending, g.pending = g.pending, old.pending
	old.queue, g.queue = g.queue, old.queue
	old.pending.each(h, ID{}, func(it *item[Delivery]) bool {
		if it.value.owner != owner {
			kept, _ := g.pending.put(h, it.key)
			*kept = it.value
			g.enqueue(h, it.key, it.value)
		}
		return g.pending.count < count
	})
	return old
}

// ConsumerCount counts the consumers.
func (g *Group) ConsumerCount() int { return g.group().consumers.count }

// Consumers lists the consumers by name: all, or only those with pending entries.
func (g *Group) Consumers(busyOnly bool) []Consumer {
	items := g.group().consumers.sorted(&g.heap, func(c *consumer) bool { return !busyOnly || c.pending.count > 0 })
	list := make([]Consumer, len(items))
	for i, it := range items {
		list[i] = Consumer{it.handle(), &it.value}
	}
	return list
}

// NameOf is a consumer's name.
func (g *Group) NameOf(c Consumer) []byte { return g.heap.text(c.state.name) }

// Seen is when the consumer last tried to read or claim.
func (c Consumer) Seen() int64 { return c.state.value.seen }

// Active is when it was last given an entry, or Never.
func (c Consumer) Active() int64 { return c.state.value.active }

// SetActive sets Active.
func (c Consumer) SetActive(now int64) { c.state.value.active = now }

// PendingCount counts the entries that it has yet to acknowledge.
func (c Consumer) PendingCount() int { return c.state.value.pending.count }
