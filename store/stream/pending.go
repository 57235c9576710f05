package stream

import (
	"iter"
)

// Delivery is what a group knows of a pending entry.
type Delivery struct {
	Time  int64 // of the last delivery, or 0 once released
	Count int64

	owner  handle
	serial uint64
}

const noOwner handle = 0

// Released reports whether the entry waits for any consumer to claim it.
func (d Delivery) Released() bool { return d.owner == noOwner }

// place orders deliveries: the released first, the rest by time, and either
// kind in the order they became so.
func (d Delivery) place() ID {
	if d.Released() {
		return ID{0, d.serial}
	}
	return ID{uint64(max(d.Time, 0)) + 1, d.serial}
}

// PendingCount counts the entries that were delivered and not acknowledged.
func (g *Group) PendingCount() int { return g.group().pending.count }

// ReleasedCount counts those among them that are released.
func (g *Group) ReleasedCount() int { return g.group().released }

// PendingRange returns the least and the greatest pending ID, of which there must be one.
func (g *Group) PendingRange() (first, last ID) {
	pending := &g.group().pending
	return pending.leastKey(&g.heap, pending.root), pending.last(&g.heap).key
}

// Delivery looks up a pending ID.
func (g *Group) Delivery(id ID) (d Delivery, found bool) {
	if d := g.group().pending.find(&g.heap, id); d != nil {
		return *d, true
	}
	return Delivery{}, false
}

// Owner is the name of the consumer that has a delivery, or nothing.
func (g *Group) Owner(d Delivery) []byte {
	if d.Released() {
		return nil
	}
	return g.heap.text(g.group().consumers.find(&g.heap, d.owner.key()).name)
}

// Pending yields the pending entries from an ID on. The group may not change meanwhile.
func (g *Group) Pending(from ID) iter.Seq2[ID, Delivery] {
	return func(yield func(ID, Delivery) bool) {
		g.group().pending.each(&g.heap, from, func(it *item[Delivery]) bool { return yield(it.key, it.value) })
	}
}

// PendingOf is Pending for one consumer, whose entries may be assigned to it again meanwhile.
func (g *Group) PendingOf(c Consumer, from ID) iter.Seq2[ID, Delivery] {
	return func(yield func(ID, Delivery) bool) {
		var run []item[Delivery] // the rest of the last leaf, where the next ID often is
		c.state.value.pending.each(&g.heap, from, func(it *item[struct{}]) bool {
			if len(run) == 0 || run[len(run)-1].key.Less(it.key) {
				run = g.group().pending.from(&g.heap, it.key)
			}
			for run[0].key != it.key {
				run = run[1:]
			}
			return yield(it.key, run[0].value)
		})
	}
}

// Oldest yields the pending IDs with their delivery times: the released ones as
// they were released, then the others by time. The group may not change meanwhile.
func (g *Group) Oldest(yield func(ID, int64) bool) {
	g.group().queue.each(&g.heap, ID{}, func(it *item[ID]) bool { return yield(it.value, int64(max(it.key.Ms, 1)-1)) })
}

// Assign makes an ID pending for a consumer, whoever had it before.
func (g *Group) Assign(id ID, c Consumer, time, count int64) {
	if g.group().deliver(&g.heap, id, Delivery{Time: time, Count: count, owner: c.handle}) {
		c.state.value.pending.put(&g.heap, id)
	}
}

// Release makes an ID pending for nobody, behind those that already are.
func (g *Group) Release(id ID, count int64) {
	if g.group().deliver(&g.heap, id, Delivery{Count: count}) {
		g.group().released++
	}
}

// deliver records a delivery and reports whether its owner is a new one.
func (g *group) deliver(h *heap, id ID, d Delivery) (moved bool) {
	slot, moved := g.pending.put(h, id)
	if !moved {
		g.queue.remove(h, slot.place(), nil)
		if moved = slot.owner != d.owner; moved {
			g.disown(h, id, slot.owner)
		}
	}
	g.serial++
	d.serial = g.serial
	*slot = d
	g.enqueue(h, id, d)
	return moved
}

func (g *group) enqueue(h *heap, id ID, d Delivery) {
	queued, _ := g.queue.put(h, d.place())
	*queued = id
}

func (g *group) disown(h *heap, id ID, owner handle) {
	if owner == noOwner {
		g.released--
	} else {
		g.consumers.edit(h, owner.key()).value.pending.remove(h, id, nil)
	}
}

// Ack ends an ID's being pending, and reports whether it was.
func (g *Group) Ack(id ID) bool { return g.group().ack(&g.heap, id) }

func (g *group) ack(h *heap, id ID) bool {
	var d Delivery
	if !g.pending.remove(h, id, &d) {
		return false
	}
	g.queue.remove(h, d.place(), nil)
	g.disown(h, id, d.owner)
	return true
}
