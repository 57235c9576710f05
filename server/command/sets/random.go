package sets

import (
	"math/rand/v2"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/set"
)

func (f *family) randomSpecs() []*command.Spec {
	random := []string{command.TipRandomOutput}
	return []*command.Spec{{
		Name: "spop", Since: "1.0.0", Summary: "Take members out of a set at random.", Syntax: "key [count:int]",
		Arity: -2, Flags: fastWrite, Tips: random,
		Keys: command.KeyAt(1, command.RW|command.Access|command.Delete), Run: sPop,
	}, {
		Name: "srandmember", Since: "1.0.0", Summary: "Read members of a set at random, with repeats if the count is negative.",
		Syntax: "key [count:int]",
		Arity:  -2, Flags: command.ReadOnly | command.Brief, Tips: random, Keys: command.KeyAt(1, reads), Run: f.sRandMember,
	}}
}

func sPop(c *command.Call) error {
	if len(c.Args) > 2 {
		return sPopCount(c)
	}
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if !k.Exists() {
		return c.ReplyNull()
	}
	pop(c, &k, 1)
	deleteIfEmpty(&k)
	return nil
}

func sPopCount(c *command.Call) error {
	if len(c.Args) > 3 {
		return command.ErrSyntax
	}
	count, err := command.IntAtLeast(c.Args[2], 0, command.ErrNotPositive)
	if err != nil {
		return err
	}
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	switch v := set.Read(&k); {
	case count == 0 || v.Len() == 0:
		c.Reply.Set(0)
	case count < int64(v.Len()):
		c.Reply.Set(int(count))
		pop(c, &k, int(count))
	default:
		// Redis reads the key again here, which counts as a hit.
		k.Store().Stats.Hits++
		k.CountChanges(v.Len() - 1)
		c.Reply.Set(v.Len())
		replyAll(c, &v)
		k.Notify(event.Set, "spop")
		c.DropKey(&k)
	}
	return nil
}

// removalsPerEffect keeps each SREM that stands for an SPOP quick on a replica.
const removalsPerEffect = 1024

func pop(c *command.Call, k *store.Key, count int) {
	var removal effect.Builder
	popped := 0
	set.Pop(k, count, func(m set.Member) {
		if popped%removalsPerEffect == 0 {
			removal = c.PropagateAs("SREM").Arg(k.Name())
		}
		popped++
		m.Propagate(removal)
		c.ReplyText(m)
	})
	k.Notify(event.Set, "spop")
}

func (f *family) sRandMember(c *command.Call) error {
	var count int64
	var err error
	if len(c.Args) > 3 {
		return command.ErrSyntax
	} else if len(c.Args) == 3 {
		if count, _, err = command.RandomCount(c.Args[2:], ""); err != nil {
			return err
		}
	}
	v, err := read(c, c.Args[1])
	switch {
	case err != nil:
		return err
	case len(c.Args) == 2 && v.Len() == 0:
		c.Reply.Null()
	case len(c.Args) == 2:
		c.ReplyText(v.Random())
	case count >= int64(v.Len()) || v.Len() == 0:
		c.Reply.Array(v.Len())
		replyAll(c, &v)
	case count >= 0:
		c.Reply.Array(int(count))
		c.ReplyTexts(f.members.Keep(v.Sample(int(count), f.members.Empty())))
	default:
		return f.replyRepeats(c, &v, int(-count))
	}
	return nil
}

func (f *family) replyRepeats(c *command.Call, v *set.View, count int) error {
	if !v.WorthListing(count) {
		return c.ReplyRepeated(count, count, func() { c.ReplyText(v.Random()) })
	}
	all := f.members.Keep(v.Sample(v.Len(), f.members.Empty()))
	return c.ReplyRepeated(count, count, func() { c.ReplyText(all[rand.IntN(len(all))]) })
}
