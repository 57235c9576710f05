package routing

import (
	"bytes"
	"slices"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

// NoSlot is the slot of a request without keys.
const NoSlot = -1

// retainedKeysMax bounds the lists that are kept after a request with very many keys.
const retainedKeysMax = 1 << 10

// Router judges requests, each a command or a transaction: Begin, Add for each command, and Decide.
type Router struct {
	table  *Table
	config *config.Config
	store  *store.Store

	refs    []command.KeyRef
	names   [][]byte // of the keys, without shard channels; only while their slot is moving
	slot    int
	crossed bool
	hasKeys bool // rather than only shard channels
	flags   command.Flags
}

// NewRouter returns a Router for a store by slot.
func NewRouter(table *Table, cfg *config.Config, s *store.Store) *Router {
	return &Router{table: table, config: cfg, store: s}
}

// Plainly reports whether a command can be seen at a glance to be this node's.
// Otherwise it may still be.
func (r *Router) Plainly(c *client.Client, spec *command.Spec, args [][]byte) bool {
	var number int
	prefetcher := &r.store.Prefetcher
	if at := spec.KeyPosition(); at > 0 && at < len(args) {
		number = prefetcher.SlotOf(args[at], 0)
	} else {
		var counted bool
		if r.refs, counted = spec.RoutedKeys(args, r.refs[:0]); !counted || len(r.refs) == 0 {
			return true
		}
		number = prefetcher.SlotOf(args[r.refs[0].Position], 0)
		for i, ref := range r.refs[1:] {
			if prefetcher.SlotOf(args[ref.Position], i+1) != number {
				return false
			}
		}
	}
	// Whether a script writes is not in its command's flags.
	return r.table.Serves(number) ||
		c.ReadsReplica && spec.Flags&(command.ReadOnly|command.NoScript) == command.ReadOnly && r.table.mirrors(number)
}

// Release lets go of what a request with very many keys has left behind.
func (r *Router) Release() {
	if cap(r.refs)+cap(r.names) > retainedKeysMax {
		r.refs, r.names = nil, nil
	}
	clear(r.names)
}

// Begin starts a request.
func (r *Router) Begin() {
	clear(r.names)
	r.names, r.slot, r.crossed, r.hasKeys, r.flags = r.names[:0], NoSlot, false, false, 0
}

// Add adds a command whose arity is right. One that miscounts its keys has none: it will fail by itself.
func (r *Router) Add(spec *command.Spec, args [][]byte) {
	var counted bool
	r.flags |= spec.Flags
	if r.refs, counted = spec.RoutedKeys(args, r.refs[:0]); !counted {
		return
	}
	for i, ref := range r.refs {
		name := args[ref.Position]
		number := r.store.Prefetcher.SlotOf(name, i)
		r.crossed = r.crossed || r.slot != NoSlot && r.slot != number
		if r.slot = number; ref.Flags&command.NotKey != 0 {
			continue
		}
		if r.hasKeys = true; !r.table.Serves(number) {
			r.names = append(r.names, name)
		}
	}
}

// Caller is what a verdict depends on besides the keys.
type Caller struct {
	Asking       bool // It has sent ASKING.
	ReadsReplica bool // It has sent READONLY.
	// Migrates says that the request is MIGRATE, which any node runs that has part of the slot.
	Migrates bool
	// Writes is asked only where it matters.
	Writes func() bool
}

// Decide ends a request.
func (r *Router) Decide(caller Caller) Verdict {
	if r.crossed {
		return Verdict{Outcome: CrossSlot, Slot: NoSlot}
	}
	if r.slot == NoSlot || r.table.Serves(r.slot) {
		return Verdict{Outcome: Served, Slot: r.slot}
	}
	route := r.table.Route(r.slot)
	verdict := Verdict{Outcome: r.health(route, caller), Slot: r.slot, To: route.Owner}
	if verdict.Outcome == Served {
		verdict.Outcome = r.place(route, caller)
	}
	if verdict.Outcome == Ask {
		verdict.To = route.MigratingTo
	}
	return verdict
}

// health is Served unless the state of the cluster forbids the request on every node.
func (r *Router) health(route Route, caller Caller) Outcome {
	switch {
	case route.Owner == nil:
		return Unassigned
	case r.table.Up(), !r.hasKeys && r.config.ClusterAllowPubSubShardWhenDown:
		return Served
	case !r.hasKeys || !r.config.ClusterAllowReadsWhenDown:
		return Down
	case caller.Writes():
		return DownForWrites
	}
	return Served
}

// place says where the request belongs. While a slot moves, a key is wherever it
// exists, and at the new node if it is nowhere; channels stay with the owner.
func (r *Router) place(route Route, caller Caller) Outcome {
	switch {
	case route.Share == Owned && (route.MigratingTo == nil || caller.Migrates), route.Importing && caller.Migrates:
		return Served
	case route.Share == Owned:
		switch missing := r.missing(); missing {
		case 0:
			return Served
		case len(r.names):
			return Ask
		}
		return TryAgain
	case route.Importing && (caller.Asking || r.flags&command.Asking != 0):
		if slices.ContainsFunc(r.names, func(name []byte) bool { return !bytes.Equal(name, r.names[0]) }) && r.missing() > 0 {
			return TryAgain
		}
		return Served
	case route.Share == Replicated && (caller.ReadsReplica || !r.hasKeys) && !caller.Writes():
		return Served
	}
	return Moved
}

func (r *Router) missing() (count int) {
	for _, name := range r.names {
		if !r.store.DBs()[0].Contains(name) {
			count++
		}
	}
	return count
}

// Waiting is the verdict on a blocked command, given one of its keys' slot. It
// may go on waiting for as long as the key could still turn up here.
func (t *Table) Waiting(number int, readsReplica bool) Verdict {
	route := t.Route(number)
	verdict := Verdict{Outcome: Moved, Slot: number, To: route.Owner}
	switch {
	case !t.up:
		verdict.Outcome = Down
	case route.Share == Owned, route.Importing, route.Share == Replicated && readsReplica:
		verdict.Outcome = Served
	case route.Owner == nil:
		verdict.Outcome = Unassigned
	}
	return verdict
}
