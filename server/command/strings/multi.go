package strings

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func multiSpecs() []*command.Spec {
	spreads := []string{command.TipMultiShard, command.TipAllSucceeded}
	return []*command.Spec{{
		Name: "mget", Since: "1.0.0", Summary: "Read several strings.", Syntax: "key...",
		Arity: -2, Flags: fastRead, Tips: []string{command.TipMultiShard}, Keys: command.KeysFrom(1, reads), Run: mGet,
	}, {
		Name: "mset", Since: "1.0.1", Summary: "Store several strings at once.", Syntax: "<key value>...",
		Arity: -3, Flags: write | command.Brief, Tips: spreads, Keys: command.KeyRange(1, -1, 2, command.OW|command.Update),
		Run: mSet,
	}, {
		Name: "msetnx", Since: "1.0.1", Summary: "Store several strings if none of the keys exists.", Syntax: "<key value>...",
		Arity: -3, Flags: write | command.Brief, Keys: command.KeyRange(1, -1, 2, command.OW|command.Insert), Run: mSetNX,
	}, {
		Name: "msetex", Since: "8.4.0", Summary: "Store several strings with one condition and one deadline.",
		Syntax: "numkeys:int <key value>... [NX|XX] [" + ExpirySyntax + "|KEEPTTL]",
		Arity:  -4, Flags: write | command.Brief, Tips: spreads,
		Keys: command.Keys{{Flags: command.OW | command.Update, Index: 1, Counted: true, Step: 2}}, Run: mSetEx,
	}}
}

func mGet(c *command.Call) error {
	names := c.Args[1:]
	c.Reply.Array(len(names))
	var k store.Key
	for i, name := range names {
		c.DB.LookAhead(names, i, 1)
		if k.Open(c.DB, name, store.ForReading); ReplyValue(c, &k) != nil {
			c.Reply.Null()
		}
	}
	return nil
}

func mSet(c *command.Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.ArityError()
	}
	storePairs(c, c.Args[1:], &options{}, store.NoDeadline)
	return c.ReplyOK()
}

func mSetNX(c *command.Call) error {
	if len(c.Args)%2 == 0 {
		return c.Spec.ArityError()
	}
	return c.ReplyBool(storePairs(c, c.Args[1:], &options{presence: ifMissing}, store.NoDeadline))
}

func mSetEx(c *command.Call) error {
	count, err := command.Int(c.Args[1])
	if err != nil || count < 1 || count > math.MaxInt32 {
		return command.Error("ERR invalid numkeys value")
	}
	if 2*count > int64(len(c.Args)-2) {
		return command.Error("ERR wrong number of key-value pairs")
	}
	pairs := c.Args[2 : 2+2*count]
	var o options
	if err := o.parse(c.Args[2+2*count:], allowPresence|allowKeepTTL); err != nil {
		return err
	}
	deadline, err := o.exactDeadline(c)
	if err != nil {
		return err
	}
	stored := storePairs(c, pairs, &o, deadline)
	if stored && o.form == 0 && !o.keepTTL {
		c.PropagateAs("MSET").Args(pairs)
	}
	return c.ReplyBool(stored)
}

func storePairs(c *command.Call, pairs [][]byte, o *options, deadline int64) (stored bool) {
	var k store.Key
	for i := 0; o.presence != always && i < len(pairs); i += 2 {
		if k.Open(c.DB, pairs[i], store.ForWriting); k.Exists() != (o.presence == ifPresent) {
			return false
		}
	}
	given := deadline
	for i := 0; i < len(pairs); i += 2 {
		c.DB.LookAhead(pairs, i, 2)
		if k.Open(c.DB, pairs[i], store.ForWriting); o.keepTTL {
			deadline = k.Deadline()
			c.PropagateAs("SET").Args(pairs[i : i+2]).Word("KEEPTTL")
		} else if o.form != 0 {
			deadline = c.Jitter(o.form, pairs[i], given)
			c.PropagateAs("SET").Args(pairs[i : i+2]).Word("PXAT").Int(deadline)
		}
		if str.Set(&k, pairs[i+1], deadline); o.form != 0 {
			k.Notify(event.Generic, "expire")
		}
		k.Notify(event.String, "set")
	}
	return true
}
