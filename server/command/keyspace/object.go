package keyspace

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

func objectSpecs() []*command.Spec {
	about := func(name, since, summary string, reply func(*command.Call, store.Key) error) *command.Spec {
		return &command.Spec{
			Name: name, Since: since, Summary: summary, Syntax: "key", Arity: 3, Flags: command.ReadOnly | command.Brief,
			Tips: []string{command.TipRandomOutput}, Keys: command.KeyAt(2, command.RO),
			Run: func(c *command.Call) error {
				// As in Redis, a miss is counted but sends no event.
				var k store.Key
				stats := &c.DB.Store().Stats
				if k.Open(c.DB, c.Args[2], 0); k.Exists() {
					stats.Hits++
					return reply(c, k)
				}
				stats.Misses++
				return c.ReplyNull()
			},
		}
	}
	return []*command.Spec{{
		Name: "object", Since: "2.2.3", Summary: "Ask how a key is stored.", Arity: -2,
		Subcommands: []*command.Spec{
			about("encoding", "2.2.3", "Name the encoding that Redis would use for the value.", objectEncoding),
			about("freq", "4.0.0", "Tell how often a key is used, under an LFU eviction policy.", objectFreq),
			about("idletime", "2.2.3", "Tell the seconds since a key was last used.", objectIdleTime),
			about("refcount", "2.2.3", "Count the keys that share the value, which is always 1.", objectRefCount),
			command.Help("6.2.0", 0),
		},
	}}
}

func objectEncoding(c *command.Call, k store.Key) error {
	c.Reply.BulkString(k.Encoding())
	return nil
}

const switchingNote = " Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

func objectFreq(c *command.Call, k store.Key) error {
	if k.Store().Usage() != store.Frequency {
		return command.Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked." + switchingNote)
	}
	return c.ReplyInt(k.Frequency())
}

func objectIdleTime(c *command.Call, k store.Key) error {
	if k.Store().Usage() == store.Frequency {
		return command.Error("ERR An LFU maxmemory policy is selected, idle time not tracked." + switchingNote)
	}
	return c.ReplyInt(int(k.IdleSeconds()))
}

func objectRefCount(c *command.Call, _ store.Key) error { return c.ReplyInt(1) }
