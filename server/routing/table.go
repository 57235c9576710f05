// Package routing decides whether a node of a cluster serves a command, and
// where its client is sent otherwise.
package routing

import "github.com/kermes-db/kermes/encoding/slot"

// Node is where clients reach a node. Routes may share one, and it may be changed in place.
type Node struct {
	// Endpoint is an address or host name, as cluster-preferred-endpoint-type has it. It may be empty.
	Endpoint      string
	Port, TLSPort int
}

// Share is this node's part in a slot.
type Share uint8

// The shares.
const (
	// Foreign is a slot of another shard, or of nobody.
	Foreign Share = iota
	// Owned is a slot whose primary this node is.
	Owned
	// Replicated is a slot of this node's primary.
	Replicated
)

// Route is what this node knows of one slot.
type Route struct {
	Owner       *Node // nil if the slot is unassigned
	MigratingTo *Node
	Share       Share
	Importing   bool
}

// Table has the route of each slot. The zero Table is a cluster that is down and has no slots assigned.
type Table struct {
	up bool
	// The slots that are owned and not migrating, and the replicated ones. They are all that
	// most commands look at, and stay in the first-level cache, as the routes would not.
	settled, mirrored bits
	routes            [slot.Count]Route
	moved             []int
}

type bits [slot.Count / 64]uint64

func (b *bits) has(number int) bool { return b[uint(number)%slot.Count/64]>>(uint(number)%64)&1 != 0 }

func (b *bits) set(number int, on bool) {
	if b[number/64] &^= 1 << (number % 64); on {
		b[number/64] |= 1 << (number % 64)
	}
}

// Up reports whether the cluster's state is ok.
func (t *Table) Up() bool { return t.up }

// SetUp sets the cluster's state.
func (t *Table) SetUp(up bool) { t.up = up }

// Route returns a slot's route.
func (t *Table) Route(number int) Route { return t.routes[number] }

// Set changes a slot's route. It is cheap when nothing changes, so all slots may be set after any change.
func (t *Table) Set(number int, route Route) {
	old := t.routes[number]
	if route == old {
		return
	}
	t.routes[number] = route
	if route.Share != old.Share || route.Importing != old.Importing || (route.MigratingTo == nil) != (old.MigratingTo == nil) {
		t.moved = append(t.moved, number)
	}
	t.settled.set(number, route.Share == Owned && route.MigratingTo == nil)
	t.mirrored.set(number, route.Share == Replicated)
}

// Serves reports whether any command on the slot's keys may run, with no further check.
func (t *Table) Serves(number int) bool { return t.settled.has(number) && t.up }

// mirrors is Serves for the reads of a client that has sent READONLY.
func (t *Table) mirrors(number int) bool { return t.mirrored.has(number) && t.up }

// TakeMoved returns the slots in which this node's share has changed since the
// last call, or that have begun or ceased to migrate or be imported.
func (t *Table) TakeMoved() []int {
	moved := t.moved
	t.moved = nil
	return moved
}
