package clustering

import (
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// Family returns CLUSTER, to which others add subcommands.
func (b *Bus) Family() command.Family {
	b.startReporting()
	b.Hooks.Debug = append(b.Hooks.Debug, b.debugSpecs()...)
	subcommands := append(append(b.reportSpecs(), b.changeSpecs()...), command.Help("5.0.0", 0))
	for _, spec := range subcommands {
		run := spec.Run
		spec.Run = func(c *command.Call) error {
			// Redis and Valkey tell their replicas of slots that are moving. Only the outcome matters here, and the bus brings that.
			if caller := b.Connection(); caller != nil && caller.Is(client.Primary) {
				return c.ReplyOK()
			}
			if b.node == nil {
				return command.ErrNoCluster
			}
			b.observe()
			return run(c)
		}
	}
	return command.Family{Group: "cluster", Specs: []*command.Spec{{
		Name: "cluster", Since: "3.0.0", Summary: "Inspect and change this node's part in a cluster.", Arity: -2, Subcommands: subcommands,
	}}}
}

func (b *Bus) reportSpecs() []*command.Spec {
	const anyState = command.Loading | command.Stale
	varies := []string{command.TipRandomOutput}
	return []*command.Spec{{
		Name: "info", Since: "3.0.0", Summary: "Report the cluster's state and the traffic on the bus.",
		Arity: 2, Flags: anyState, Tips: varies, Run: b.info,
	}, {
		Name: "myid", Since: "3.0.0", Summary: "Reply with this node's ID.", Arity: 2, Flags: anyState,
		Run: func(c *command.Call) error { return replyID(c, b.node.Me().ID) },
	}, {
		Name: "myshardid", Since: "7.2.0", Summary: "Reply with the ID that this node shares with its primary or replicas.",
		Arity: 2, Flags: anyState, Tips: varies, Run: func(c *command.Call) error { return replyID(c, b.node.Me().Shard) },
	}, {
		Name: "nodes", Since: "3.0.0", Summary: "Describe each known node in a line.", Arity: 2, Flags: anyState, Tips: varies, Run: b.nodes,
	}, {
		Name: "replicas", Since: "5.0.0", Summary: "Describe each replica of a primary in a line.", Syntax: "node-id",
		Arity: 3, Flags: anyState | command.Admin, Tips: varies, Run: b.replicas,
	}, {
		Name: "slaves", Since: "3.0.0", Summary: "The old name of REPLICAS.", Syntax: "node-id",
		Arity: 3, Flags: anyState | command.Admin, Tips: varies, Run: b.replicas,
	}, {
		Name: "slots", Since: "3.0.0", Summary: "List the ranges of slots with the nodes that serve them.",
		Arity: 2, Flags: anyState, Tips: varies, Run: b.slots,
	}, {
		Name: "shards", Since: "7.0.0", Summary: "List the shards with their slots and nodes.",
		Arity: 2, Flags: anyState, Tips: varies, Run: b.shards,
	}, {
		Name: "links", Since: "7.0.0", Summary: "List the bus's connections.", Arity: 2, Flags: anyState, Tips: varies, Run: b.links,
	}, {
		Name: "count-failure-reports", Since: "3.0.0", Summary: "Count the primaries that cannot reach a node.", Syntax: "node-id",
		Arity: 3, Flags: anyState | command.Admin, Tips: varies, Run: b.countAccusations,
	}}
}

func (b *Bus) changeSpecs() []*command.Spec {
	const (
		changes = command.Admin | command.Stale | command.NoAsyncLoading
		ranges  = "<start-slot:int end-slot:int>..."
	)
	varies := []string{command.TipRandomOutput}
	refuse := func(*command.Call) error {
		return command.Error("ERR Kermes has no atomic slot migration: move slots with CLUSTER SETSLOT and MIGRATE, as redis-cli --cluster reshard does")
	}
	return []*command.Spec{{
		Name: "meet", Since: "3.0.0", Summary: "Join the cluster of the node at an address.", Syntax: "ip port:int [cluster-bus-port:int]",
		Arity: -4, Flags: changes, Run: b.change(b.meet),
	}, {
		Name: "forget", Since: "3.0.0", Summary: "Remove a node from the cluster.", Syntax: "node-id",
		Arity: 3, Flags: changes, Run: b.change(b.forget),
	}, {
		Name: "addslots", Since: "3.0.0", Summary: "Take slots that have no owner.", Syntax: "slot:int...",
		Arity: -3, Flags: changes, Run: b.change(b.addSlots(singleSlots)),
	}, {
		Name: "addslotsrange", Since: "7.0.0", Summary: "ADDSLOTS for ranges.", Syntax: ranges,
		Arity: -4, Flags: changes, Run: b.change(b.addSlots(slotRanges)),
	}, {
		Name: "delslots", Since: "3.0.0", Summary: "Make this node forget who owns some slots.", Syntax: "slot:int...",
		Arity: -3, Flags: changes, Run: b.change(b.deleteSlots(singleSlots)),
	}, {
		Name: "delslotsrange", Since: "7.0.0", Summary: "DELSLOTS for ranges.", Syntax: ranges,
		Arity: -4, Flags: changes, Run: b.change(b.deleteSlots(slotRanges)),
	}, {
		Name: "flushslots", Since: "3.0.0", Summary: "Give up all slots.", Arity: 2, Flags: changes, Run: b.change(b.flushSlots),
	}, {
		Name: "setslot", Since: "3.0.0", Summary: "Begin, end or call off the move of a slot.",
		Syntax: "slot:int <IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE>", Arity: -4, Flags: changes, Run: b.change(b.setSlot),
	}, {
		Name: "replicate", Since: "3.0.0", Summary: "Become a primary's replica.", Syntax: "node-id",
		Arity: 3, Flags: changes, Run: b.change(b.replicate),
	}, {
		Name: "failover", Since: "3.0.0", Summary: "Take this replica's primary's place.", Syntax: "[FORCE|TAKEOVER]",
		Arity: -2, Flags: changes, Run: b.change(b.failover),
	}, {
		Name: "reset", Since: "3.0.0", Summary: "Forget all nodes and slots, and with HARD take a new ID.", Syntax: "[HARD|SOFT]",
		Arity: -2, Flags: command.Admin | command.NoScript | command.Stale, Run: b.change(b.reset),
	}, {
		Name: "set-config-epoch", Since: "3.0.0", Summary: "Give a new node its first epoch.", Syntax: "config-epoch:int",
		Arity: 3, Flags: changes, Run: b.change(b.setEpoch),
	}, {
		Name: "bumpepoch", Since: "3.0.0", Summary: "Make this node's epoch the latest.", Arity: 2, Flags: changes, Tips: varies, Run: b.bumpEpoch,
	}, {
		Name: "saveconfig", Since: "3.0.0", Summary: "Write nodes.conf.", Arity: 2, Flags: changes,
		Run: b.change(func(*command.Call) error { return b.file.saveNow() }),
	}, {
		Name: "migration", Since: "8.4.0", Summary: "Refused.", Syntax: "subcommand arg...", Arity: -4, Flags: changes, Run: refuse,
	}, {
		Name: "syncslots", Since: "8.4.0", Summary: "Refused.", Syntax: "subcommand [arg...]", Arity: -3, Flags: changes, Tips: varies, Run: refuse,
	}}
}

func (b *Bus) debugSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "drop-cluster-packet-filter", Summary: "Ignore the bus's messages of one type, or with -1 of none.", Syntax: "type", Arity: 3,
		Run: func(c *command.Call) error {
			kind, err := command.Int(c.Args[2])
			if err != nil {
				return err
			}
			b.droppedType = kind
			return c.ReplyOK()
		},
	}, {
		Name: "clusterlink", Summary: "Close the bus's connections with a node.", Syntax: "KILL <TO|FROM|ALL> node-id",
		Arity: 5, Run: b.change(b.killLinks),
	}}
}
