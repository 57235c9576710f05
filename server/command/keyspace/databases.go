package keyspace

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

// Databases returns the commands on whole databases. FLUSHALL ends with a call of flushedAll.
func Databases(flushedAll func()) command.Family {
	everywhere := []string{command.TipAllShards, command.TipAllSucceeded}
	return command.Family{Group: "server", ACL: command.ACLKeyspace, Specs: []*command.Spec{{
		Name: "dbsize", Since: "1.0.0", Summary: "Count the keys of this database.",
		Arity: 1, Flags: fastRead, Tips: []string{command.TipAllShards, command.TipSum},
		Run: func(c *command.Call) error { return c.ReplyInt(c.DB.Len()) },
	}, {
		Name: "flushdb", Since: "1.0.0", Summary: "Remove every key of this database.", Syntax: "[ASYNC|SYNC]",
		Arity: -1, Flags: command.Write, ACL: command.ACLDangerous, Tips: everywhere,
		Run: func(c *command.Call) error { return flush(c, c.DB) },
	}, {
		Name: "flushall", Since: "1.0.0", Summary: "Remove every key of every database.", Syntax: "[ASYNC|SYNC]",
		Arity: -1, Flags: command.Write, ACL: command.ACLDangerous, Tips: everywhere,
		Run: func(c *command.Call) error {
			err := flush(c, c.DB.Store().DBs()...)
			if err == nil {
				flushedAll()
			}
			return err
		},
	}, {
		Name: "swapdb", Since: "4.0.0", Summary: "Exchange the contents of two databases.", Syntax: "index1:int index2:int",
		Arity: 3, Flags: fastWrite, ACL: command.ACLDangerous, Run: swapDB,
	}}}
}

func flush(c *command.Call, dbs ...*store.DB) error {
	wait := !c.Config.LazyUserFlush
	if len(c.Args) > 1 {
		if wait = command.Is(c.Args[1], "sync"); len(c.Args) > 2 || !wait && !command.Is(c.Args[1], "async") {
			return command.ErrSyntax
		}
	}
	s := c.DB.Store()
	s.Flush(dbs...)
	// Also when nothing was here: a replica may have keys that have expired.
	c.Rewritten = true
	s.Effects.Repeat(c.DB.ID(), c.Args)
	if wait && c.MayBlock {
		return awaitFreeing(c, s.Stats.FreedLazily+int64(s.GarbageCount()))
	}
	return c.ReplyOK()
}

// awaitFreeing holds up only the caller until the flushed keys' memory is free.
func awaitFreeing(c *command.Call, freedGoal int64) error {
	const stepsAtOnce = 4 // enough for some thousand keys, which then need no wait
	s := c.DB.Store()
	for range stepsAtOnce {
		if !s.Reap() || s.Stats.FreedLazily > freedGoal {
			return c.ReplyOK()
		}
	}
	return c.Block(command.Wait{RetryAt: c.Now(), Resume: func(c *command.Call) error { return awaitFreeing(c, freedGoal) }})
}

func swapDB(c *command.Call) error {
	if err := c.NotInCluster("ERR SWAPDB is not allowed in cluster mode"); err != nil {
		return err
	}
	for i, which := range [...]string{"first", "second"} {
		if _, err := command.IntIn(c.Args[1+i], math.MinInt32, math.MaxInt32); err != nil {
			return command.Error("ERR invalid " + which + " DB index")
		}
	}
	first, err := c.DBAt(c.Args[1])
	if err != nil {
		return err
	}
	second, err := c.DBAt(c.Args[2])
	if err != nil {
		return err
	}
	c.DB.Store().Swap(first, second)
	return c.ReplyOK()
}
