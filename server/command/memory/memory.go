// Package memory is the MEMORY command, and INFO's figures about memory.
package memory

import (
	"math"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/measure"
)

// Family returns the command.
func Family(e *executor.Executor) command.Family {
	r := startReporting(e)
	reports := []string{command.TipRandomOutput, command.TipAllShards, command.TipSpecialReply}
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "memory", Since: "4.0.0", Summary: "Ask what the memory is used for.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "usage", Since: "4.0.0", Summary: "Tell the bytes that a key takes.", Syntax: "key [SAMPLES count:int]",
			Arity: -3, Flags: command.ReadOnly, Keys: command.KeyAt(2, command.RO), Run: usage,
		}, {
			Name: "stats", Since: "4.0.0", Summary: "List figures about the memory.", Arity: 2, Tips: reports, Run: r.stats,
		}, {
			Name: "doctor", Since: "4.0.0", Summary: "Say what, if anything, wastes memory.", Arity: 2, Tips: reports, Run: r.doctor,
		}, {
			Name: "malloc-stats", Since: "4.0.0", Summary: "List the allocator's size classes and how full they are.",
			Arity: 2, Tips: reports, Run: r.allocatorStats,
		}, {
			Name: "purge", Since: "4.0.0", Summary: "Start to compact, and to give all unused memory back to the system.",
			Arity: 2, Tips: []string{command.TipAllShards, command.TipAllSucceeded}, Run: r.purge,
		}, command.Help("4.0.0", 0)},
	}}}
}

func usage(c *command.Call) (err error) {
	samples := int64(measure.UsualSamples)
	for args := c.Args[3:]; len(args) > 0; args = args[2:] {
		if len(args) < 2 || !command.Is(args[0], "samples") {
			return command.ErrSyntax
		}
		if samples, err = command.Int(args[1]); err != nil {
			return err
		}
		if samples < 0 {
			return command.ErrSyntax
		}
	}
	var k store.Key
	if k.Open(c.DB, c.Args[2], 0); !k.Exists() {
		return c.ReplyNull()
	}
	return c.ReplyInt(measure.Bytes(&k, int(min(samples, math.MaxInt32))))
}

func (r *reporter) stats(c *command.Call) error {
	f, header, count := r.figures(), c.Reply.Defer(), 0
	name := func(text string) {
		c.Reply.BulkString(text)
		count++
	}
	integer := func(text string, n int64) {
		name(text)
		c.Reply.Int(n)
	}
	fraction := func(text string, value float64) {
		name(text)
		c.Reply.Double(value)
	}
	integer("peak.allocated", r.peak)
	integer("total.allocated", f.used)
	integer("startup.allocated", r.startup)
	integer("clients.normal", f.clients)
	for _, gauge := range slices.Concat(r.Hooks.UncountedBytes, r.Hooks.CountedBytes) {
		integer(gauge.Name, int64(gauge.Bytes()))
	}
	var keys int64
	for _, db := range r.Store.DBs() {
		if keys += int64(db.Len()); db.Len() > 0 {
			name("db." + strconv.Itoa(db.ID()))
			c.Reply.Map(2)
			c.Reply.BulkString("overhead.hashtable.main")
			c.Reply.Int(int64(db.Overhead()))
			c.Reply.BulkString("overhead.hashtable.expires")
			c.Reply.Int(0) // Deadlines are in the keys' own entries.
		}
	}
	integer("overhead.total", f.overhead)
	integer("keys.count", keys)
	integer("keys.bytes-per-key", int64(ratio(f.used-r.startup, keys)))
	integer("dataset.bytes", f.used-f.overhead)
	fraction("dataset.percentage", 100*ratio(f.used-f.overhead, f.used))
	fraction("peak.percentage", 100*ratio(f.used, r.peak))
	integer("allocator.allocated", f.allocated)
	integer("allocator.active", f.active)
	integer("allocator.resident", f.active+f.retained)
	fraction("allocator-fragmentation.ratio", ratio(f.active, f.allocated))
	integer("allocator-fragmentation.bytes", f.active-f.allocated)
	if f.resident > 0 {
		fraction("fragmentation", ratio(f.resident, f.used))
		integer("fragmentation.bytes", f.resident-f.used)
	}
	c.Reply.SetMap(header, count)
	return nil
}

func (r *reporter) purge(c *command.Call) error {
	r.Compactor.Request()
	return c.ReplyOK()
}
