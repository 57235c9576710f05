package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// These are an operator's commands. Their errors are Redis's replies.

// Meet introduces this node to the one at an address.
func (n *Node) Meet(address wire.Address) { n.shakeHands(address, wire.Greet) }

// AddSlots takes slots that have no owner.
func (n *Node) AddSlots(slots *slot.Set) error {
	if !n.me.Is(wire.Primary) {
		return errors.New("A replica cannot own slots")
	}
	n.setOwner(slots, n.me)
	return nil
}

// DeleteSlots leaves slots without an owner, as far as this node knows.
func (n *Node) DeleteSlots(slots *slot.Set) { n.setOwner(slots, nil) }

func (n *Node) setOwner(slots *slot.Set, owner *Member) {
	for number := range slots.All {
		n.mark(n.importing, number, nil)
		n.assign(number, owner)
	}
	n.changed(SaveFirst)
}

var errTargetIsReplica = errors.New("Target node is not a master")

// Migrate is CLUSTER SETSLOT MIGRATING.
func (n *Node) Migrate(number int, target *Member) error {
	return n.openSlot(n.migrating, number, target, SaveFirst)
}

// Import is CLUSTER SETSLOT IMPORTING. It need not wait for the disk, because Shelter restores it if any key has arrived.
func (n *Node) Import(number int, source *Member) error {
	return n.openSlot(n.importing, number, source, SaveSoon)
}

func (n *Node) openSlot(marks map[int]*Member, number int, other *Member, urgency Urgency) error {
	if !other.Is(wire.Primary) {
		return errTargetIsReplica
	}
	n.mark(marks, number, other)
	n.changed(urgency)
	return nil
}

// Stabilize is CLUSTER SETSLOT STABLE.
func (n *Node) Stabilize(number int) {
	n.mark(n.migrating, number, nil)
	n.mark(n.importing, number, nil)
	n.changed(SaveFirst)
}

// Give is CLUSTER SETSLOT NODE.
func (n *Node) Give(number int, owner *Member, hasKeys bool) error {
	leaves := n.owners[number] == n.me && owner != n.me
	switch {
	case !owner.Is(wire.Primary):
		return errTargetIsReplica
	case leaves && hasKeys:
		return fmt.Errorf("Can't assign hashslot %d to a different node while I still hold keys for this hash slot.", number)
	case !hasKeys:
		n.mark(n.migrating, number, nil)
	}
	if n.owners[number] != owner { // Mostly the new owner has been quicker.
		n.changed(SaveFirst)
	}
	n.assign(number, owner)
	if leaves && !n.me.votes() && n.settings.ReplicaMigration {
		n.followSlots(owner)
	}
	if owner == n.me && n.importing[number] != nil {
		n.mark(n.importing, number, nil)
		n.BumpEpoch() // Or the old owner's claim might win.
	}
	return nil
}

// BumpEpoch makes this node's epoch the latest without an election, and reports whether it was not yet.
func (n *Node) BumpEpoch() bool {
	if epoch := n.me.Claim.Epoch; epoch != 0 && epoch == n.currentEpoch {
		return false
	}
	n.claimIn(n.currentEpoch + 1)
	n.log.Noticef("New configEpoch set to %d", n.currentEpoch)
	return true
}

// SetEpoch is CLUSTER SET-CONFIG-EPOCH.
func (n *Node) SetEpoch(epoch uint64) error {
	switch {
	case len(n.members) > 1:
		return errors.New("The user can assign a config epoch only when the node does not know any other node.")
	case n.me.Claim.Epoch != 0:
		return errors.New("Node config epoch is already non-zero")
	}
	n.claimIn(epoch)
	return nil
}

// Replicate is CLUSTER REPLICATE.
func (n *Node) Replicate(primary *Member, hasKeys bool) error {
	switch {
	case primary == n.me:
		return errors.New("Can't replicate myself")
	case !primary.Is(wire.Primary):
		return errors.New("I can only replicate a master, not a replica.")
	case n.me.Is(wire.Primary) && (n.me.votes() || hasKeys):
		return errors.New("To set a master the node must be empty and without assigned slots.")
	}
	n.follow(primary)
	return nil
}

// Forget removes a member here and, through gossip, everywhere.
func (n *Node) Forget(m *Member) error {
	switch m {
	case n.me:
		return errors.New("I tried hard but I can't forget myself...")
	case n.me.Primary:
		return errors.New("Can't forget my master!")
	}
	n.banish(m, banTime)
	n.changed(SaveFirst)
	return nil
}

// Reset makes this node a primary that has no slots and knows nobody. A hard reset
// also gives it a new ID and takes its epochs back to 0.
func (n *Node) Reset(hard bool) {
	me := n.me
	if hard || me.Is(wire.Replica) {
		me.Shard = n.randomID()
	}
	n.promote(me)
	n.assignAll(&me.Claim.Slots, nil)
	for _, m := range slices.Backward(n.members) {
		if m != me {
			n.expel(m)
		}
	}
	for _, link := range slices.Backward(n.strangers) {
		n.Drop(link)
	}
	n.unmark(func(*Member) bool { return true })
	n.bans, n.election, n.handover, n.quarantineEnd, n.restarted = nil, election{}, handover{}, 0, false
	if hard {
		n.rename(me, n.randomID())
		n.currentEpoch, n.votedEpoch, me.Claim.Epoch = 0, 0, 0
		n.log.Noticef("Node hard reset, now I'm %s", me.ID)
	}
	n.changed(SaveFirst)
}

// Shelter is for a slot in which a primary finds keys when it starts. If the slot is
// not its own, it takes it or marks it as being imported, so that the keys can be reached.
func (n *Node) Shelter(number int) {
	switch owner := n.owners[number]; {
	case !n.me.Is(wire.Primary) || owner == n.me || n.importing[number] != nil:
	case owner == nil:
		n.log.Noticef("Slot %d has keys here and no owner, so this node takes it.", number)
		n.assign(number, n.me)
		n.changed(SaveFirst)
	default:
		n.log.Noticef("Slot %d has keys here but belongs to %s, so it is marked as importing.", number, owner)
		n.mark(n.importing, number, owner)
	}
}
