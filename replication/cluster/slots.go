package cluster

import (
	"bytes"
	"slices"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// assign is the only way in which a slot changes hands. The owner may be nil.
func (n *Node) assign(number int, owner *Member) {
	old := n.owners[number]
	if n.disowned.Remove(number); old == owner {
		return
	}
	if n.work.Moved = append(n.work.Moved, number); old != nil {
		old.Claim.Slots.Remove(number)
		old.SlotCount--
	}
	if n.owners[number] = owner; owner != nil {
		owner.Claim.Slots.Add(number)
		if owner.SlotCount++; owner.SlotCount == 1 && n.hasReplicas() {
			owner.Flags |= wire.WantsReplicas
		}
	}
	if n.changed(SaveSoon); owner == n.me || old == n.me && owner == nil {
		n.announce(everyone)
	}
}

func (n *Node) assignAll(slots *slot.Set, owner *Member) {
	for number := range slots.All {
		n.assign(number, owner)
	}
}

// mark sets a slot's entry in migrating or importing, or with nil removes it.
func (n *Node) mark(marks map[int]*Member, number int, other *Member) {
	if marks[number] == other {
		return
	}
	if marks[number] = other; other == nil {
		delete(marks, number)
	}
	n.work.Moved = append(n.work.Moved, number)
	n.changed(SaveSoon)
}

// unmark ends the migrations to and from some members.
func (n *Node) unmark(chosen func(*Member) bool) {
	for _, marks := range [...]map[int]*Member{n.migrating, n.importing} {
		for number, other := range marks {
			if chosen(other) {
				n.mark(marks, number, nil)
			}
		}
	}
}

// hasReplicas reports whether anybody in the cluster has one.
func (n *Node) hasReplicas() bool {
	return slices.ContainsFunc(n.members, func(m *Member) bool { return m.Primary != nil })
}

func (n *Node) setEpoch(m *Member, epoch uint64) {
	if epoch != m.Claim.Epoch {
		m.Claim.Epoch, m.epochSince, n.currentEpoch = epoch, n.now, max(n.currentEpoch, epoch)
		n.work.Save = max(n.work.Save, SaveSoon)
	}
}

// claimIn makes an epoch this node's.
func (n *Node) claimIn(epoch uint64) {
	n.setEpoch(n.me, epoch)
	n.changed(SaveFirst)
	n.announce(everyone)
}

// acceptEpoch records that a member is a primary in a claim's epoch. A later epoch does not extend
// to the slots that the claim leaves out: they would be taken back from their new owners, who would delete the keys.
func (n *Node) acceptEpoch(m *Member, claim *wire.Claim) {
	if n.promote(m); claim.Epoch > m.Claim.Epoch {
		for number := range m.Claim.Slots.Without(&claim.Slots).All {
			n.disowned.Add(number)
		}
	}
	n.setEpoch(m, claim.Epoch)
}

// claimed is the slots of a member that it has not disowned. Only they are passed on, saved or inherited.
func (n *Node) claimed(m *Member) *slot.Set { return m.Claim.Slots.Without(&n.disowned) }

// hearPrimary takes a primary's word for what it holds.
func (n *Node) hearPrimary(sender *Member, claim *wire.Claim) {
	n.acceptEpoch(sender, claim)
	n.weigh(sender, &claim.Slots)
	held := &sender.Claim.Slots
	for i := range held {
		n.disowned[i] = n.disowned[i]&^held[i] | held[i]&^claim.Slots[i]
	}
	// Equal epochs could never settle a dispute, so the smaller ID moves on.
	if me := n.me; me.Is(wire.Primary) && me.Claim.Epoch == claim.Epoch && bytes.Compare(me.ID[:], sender.ID[:]) < 0 {
		n.claimIn(n.currentEpoch + 1)
		n.log.Verbosef("configEpoch collision with node %s. configEpoch set to %d", sender, me.Claim.Epoch)
	}
}

// hearReplica takes a replica's word for whom it follows.
func (n *Node) hearReplica(sender *Member, m *wire.Message) {
	primary := n.byID[m.Primary]
	if primary == sender || primary != nil && primary.Is(wire.Handshake) {
		primary = nil
	}
	// A primary that steps down names its heir, which spares its slots a time with no owner.
	if sender.votes() && primary != nil && primary != n.me && m.Claim.Epoch >= primary.Claim.Epoch {
		if bequest := sender.Claim.Slots.Without(sender.Claim.Slots.Without(&m.Claim.Slots)); *bequest != (slot.Set{}) {
			n.acceptEpoch(primary, &m.Claim)
			n.assignAll(bequest, primary)
		}
	}
	n.demote(sender, primary)
}

// hearUpdate takes a third node's word for what a primary holds. It counts if it
// is news, or if the primary cannot speak for itself.
func (n *Node) hearUpdate(subject *Member, claim *wire.Claim) {
	if subject == nil {
		return
	}
	silent := subject.Is(wire.Primary) && subject.Is(wire.Suspected|wire.Failed)
	if claim.Epoch > subject.Claim.Epoch || claim.Epoch == subject.Claim.Epoch && silent {
		n.acceptEpoch(subject, claim)
		n.weigh(subject, &claim.Slots)
	}
}

// holder is the owner of a slot, if it still claims it.
func (n *Node) holder(number int) *Member {
	if n.disowned.Has(number) {
		return nil
	}
	return n.owners[number]
}

// weigh gives a claimant the slots that nobody holds in the same or a later epoch.
// If those are the last of this node's shard, the node goes with them.
func (n *Node) weigh(claimant *Member, slots *slot.Set) {
	if *slots == claimant.Claim.Slots {
		return
	}
	leader := n.me.Leader()
	var taken []int
	var predecessor *Member
	for number := range slots.Without(&claimant.Claim.Slots).All {
		if holder := n.holder(number); holder != nil && holder.Claim.Epoch >= claimant.Claim.Epoch {
			continue
		}
		old := n.owners[number]
		if old == leader {
			taken = append(taken, number)
		}
		if old != nil && old.Shard == claimant.Shard {
			predecessor = old
		}
		if source := n.importing[number]; source != nil && source.Shard == claimant.Shard {
			n.mark(n.importing, number, claimant)
		}
		n.mark(n.migrating, number, nil) // Or it would send clients away when the slot comes back.
		n.assign(number, claimant)
	}
	if predecessor != nil {
		n.retire(predecessor)
	}
	successor := claimant.Shard == leader.Shard || claimant.SlotCount == len(taken)
	if len(taken) > 0 && !leader.votes() && (successor || n.settings.ReplicaMigration) {
		n.followSlots(claimant)
	} else if leader == n.me {
		n.work.Lost = append(n.work.Lost, taken...)
	}
}

// retire takes the disowned slots from a primary whose successor has all the others, so that it ceases to be a voter.
func (n *Node) retire(m *Member) {
	if *n.claimed(m) == (slot.Set{}) {
		n.assignAll(&m.Claim.Slots, nil)
	}
}

func (n *Node) followSlots(owner *Member) {
	n.log.Noticef("Configuration change detected. Reconfiguring myself as a replica of %s", owner)
	n.follow(owner)
}

// rival finds a primary that holds one of a claim's slots in a later epoch.
func (n *Node) rival(claimant *Member, claim *wire.Claim) *Member {
	if claim.Slots == claimant.Claim.Slots {
		return nil
	}
	for number := range claim.Slots.Without(&claimant.Claim.Slots).All {
		if holder := n.holder(number); holder != nil && holder.Claim.Epoch > claim.Epoch {
			return holder
		}
	}
	return nil
}

// correct tells a member whose claim, or whose primary's, is out of date.
func (n *Node) correct(sender *Member, claim *wire.Claim) {
	if rival := n.rival(sender.Leader(), claim); rival != nil {
		update := n.message(wire.Update)
		update.Subject = rival.ID
		update.SubjectClaim = &wire.Claim{Epoch: rival.Claim.Epoch, Slots: *n.claimed(rival)}
		n.send(sender.Out, update)
	}
}
