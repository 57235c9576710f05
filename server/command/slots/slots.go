// Package slots is the cluster commands that concern a node's own keys and clients.
package slots

import (
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

// Family returns the commands. It comes after the family that declares CLUSTER itself.
func Family(e *executor.Executor) command.Family {
	const anyState = command.Loading | command.Stale
	startSampling(e)
	setting := func(set func(*client.Client)) func(*command.Call) error {
		return inCluster(func(c *command.Call) error {
			set(e.Client())
			return c.ReplyOK()
		})
	}
	return command.Family{Group: "cluster", Specs: []*command.Spec{{
		Name: "asking", Since: "3.0.0", Summary: "Follow a cluster's ASK redirection with the next command or transaction.",
		Arity: 1, Flags: command.Fast, ACL: command.ACLConnection, Run: setting(func(c *client.Client) { c.Flags |= client.Asking }),
	}, {
		Name: "readonly", Since: "3.0.0", Summary: "Read from a cluster's replica instead of being sent to its primary.",
		Arity: 1, Flags: anyState | command.Fast, ACL: command.ACLConnection, Run: setting(func(c *client.Client) { c.ReadsReplica = true }),
	}, {
		Name: "readwrite", Since: "3.0.0", Summary: "Undo READONLY.",
		Arity: 1, Flags: anyState | command.Fast, ACL: command.ACLConnection, Run: setting(func(c *client.Client) { c.ReadsReplica = false }),
	}, {
		Name: "cluster", Subcommands: []*command.Spec{{
			Name: "keyslot", Since: "3.0.0", Summary: "Reply with the slot that a key belongs to.", Syntax: "name",
			Arity: 3, Flags: anyState, Run: inCluster(func(c *command.Call) error { return c.ReplyInt(slot.Of(c.Args[2])) }),
		}, {
			Name: "countkeysinslot", Since: "3.0.0", Summary: "Count this node's keys in a slot.", Syntax: "slot:int",
			Arity: 3, Flags: command.Stale, Run: inCluster(countKeys),
		}, {
			Name: "getkeysinslot", Since: "3.0.0", Summary: "List some of this node's keys in a slot.", Syntax: "slot:int count:int",
			Arity: 4, Flags: command.Stale, Tips: []string{command.TipRandomOutput}, Run: inCluster(listKeys),
		}, {
			Name: "slot-stats", Since: "8.2.0", Summary: "Reply with the size and the use of this shard's slots.",
			Syntax: "<SLOTSRANGE start-slot:int end-slot:int|ORDERBY metric [LIMIT limit:int] [ASC|DESC]>",
			Arity:  -4, Flags: anyState, Tips: []string{command.TipRandomOutput, command.TipAllShards}, Run: inCluster(newStats(e).reply),
		}},
	}}}
}

func inCluster(run func(*command.Call) error) func(*command.Call) error {
	return func(c *command.Call) error {
		if !c.Config.ClusterEnabled {
			return command.ErrNoCluster
		}
		return run(c)
	}
}

func countKeys(c *command.Call) error {
	number, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if number < 0 || number >= slot.Count {
		return command.Error("ERR Invalid slot")
	}
	return c.ReplyInt(c.DB.SlotLen(int(number)))
}

// listKeys has expired keys too, as the count does: a resharding tool goes on until both are empty.
func listKeys(c *command.Call) error {
	const batchMax = 1 << 10
	number, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	wanted, err := command.Int(c.Args[3])
	if err != nil {
		return err
	}
	if number < 0 || number >= slot.Count || wanted < 0 {
		return command.Error("ERR Invalid slot or number of keys")
	}
	left := int(min(wanted, int64(c.DB.SlotLen(int(number)))))
	c.Reply.Array(left)
	for k := range c.DB.SlotKeys(int(number), min(left, batchMax)) {
		if left > 0 {
			c.Reply.Bulk(k.Name())
		}
		if left--; left <= 0 || c.Reply.Overflowed() {
			break
		}
	}
	return nil
}
