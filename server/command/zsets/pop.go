package zsets

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/zset"
)

func popSpecs() []*command.Spec {
	const (
		multiPopSyntax = "numkeys:int key... <MIN|MAX> [COUNT count:int]"
		pops           = command.Write | command.Fast
	)
	return []*command.Spec{{
		Name: "zpopmin", Since: "5.0.0", Summary: "Take the members with the lowest scores.", Syntax: "key [count:int]",
		Arity: -2, Flags: pops, Keys: command.KeyAt(1, takes), Run: lowest.pop,
	}, {
		Name: "zpopmax", Since: "5.0.0", Summary: "Take the members with the highest scores.", Syntax: "key [count:int]",
		Arity: -2, Flags: pops, Keys: command.KeyAt(1, takes), Run: highest.pop,
	}, {
		Name: "bzpopmin", Since: "5.0.0", Summary: "Take the lowest member of the first sorted set that has one, or wait for one.",
		Syntax: "key... timeout:float", Arity: -3, Flags: pops | command.Blocking, Keys: command.KeyRange(1, -2, 1, takes),
		Run: lowest.blockingPop,
	}, {
		Name: "bzpopmax", Since: "5.0.0", Summary: "Take the highest member of the first sorted set that has one, or wait for one.",
		Syntax: "key... timeout:float", Arity: -3, Flags: pops | command.Blocking, Keys: command.KeyRange(1, -2, 1, takes),
		Run: highest.blockingPop,
	}, {
		Name: "zmpop", Since: "7.0.0", Summary: "Take members from the first sorted set that has any.", Syntax: multiPopSyntax,
		Arity: -4, Flags: command.Write | command.Brief, Keys: command.KeysCountedAt(1, takes),
		Run: func(c *command.Call) error { return multiPop(c, c.Args[1:], nil) },
	}, {
		Name: "bzmpop", Since: "7.0.0", Summary: "Take members from the first sorted set that has any, or wait for some.",
		Syntax: "timeout:float " + multiPopSyntax, Arity: -5, Flags: command.Write | command.Blocking | command.Brief, Keys: command.KeysCountedAt(2, takes),
		Run: func(c *command.Call) error { return multiPop(c, c.Args[2:], c.Args[1:2]) },
	}}
}

// end is the side of a set that members are taken from.
type end bool

const lowest, highest end = false, true

// names returns the event of popping, and the command.
func (e end) names() (eventName, commandName string) {
	if e == highest {
		return "zpopmax", "ZPOPMAX"
	}
	return "zpopmin", "ZPOPMIN"
}

// take lists count members, which the set has, and removes them.
func (e end) take(z zset.Set, count int, l listing) {
	first := 0
	if e == highest {
		first = z.Len() - count
	}
	z.Range(first, count, e == highest, l.add)
	z.RemoveRange(first, count)
	eventName, _ := e.names()
	z.Notify(eventName)
}

func (e end) pop(c *command.Call) (err error) {
	wanted, l := int64(1), listing{reply: c.Reply, scores: true}
	if len(c.Args) > 3 {
		return command.ErrSyntax
	}
	if len(c.Args) == 3 {
		if wanted, err = command.IntAtLeast(c.Args[2], 0, command.ErrNotPositive); err != nil {
			return err
		}
		l = newListing(c, true)
	}
	k := c.DB.Write(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	count := int(min(wanted, int64(z.Len())))
	if c.Reply.Array(l.length(count)); count > 0 {
		e.take(z, count, l)
	}
	return nil
}

// openFirst opens the first of the keys that exists, or else the last.
func openFirst(c *command.Call, k *store.Key, names [][]byte) (zset.Set, error) {
	for _, name := range names {
		if k.Open(c.DB, name, store.ForWriting); k.Exists() {
			break
		}
	}
	return zset.Of(k)
}

func wait(c *command.Call, names [][]byte, deadline int64) error {
	return c.Block(command.Wait{Keys: names, Type: store.TypeZset, Deadline: deadline})
}

func (e end) blockingPop(c *command.Call) error {
	names := c.Args[1 : len(c.Args)-1]
	deadline, err := c.Timeout(c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	var k store.Key
	z, err := openFirst(c, &k, names)
	if err != nil {
		return err
	}
	if !k.Exists() {
		return wait(c, names, deadline)
	}
	c.Reply.Array(3)
	c.Reply.Bulk(k.Name())
	e.take(z, 1, listing{reply: c.Reply, scores: true})
	_, commandName := e.names()
	c.PropagateAs(commandName).Arg(k.Name())
	return nil
}

// multiPop blocks if timeout holds that argument.
func multiPop(c *command.Call, args, timeout [][]byte) error {
	request, err := command.ParseMultiPop(args, "min", "max")
	if err != nil {
		return err
	}
	var deadline int64
	if timeout != nil {
		if deadline, err = c.Timeout(timeout[0]); err != nil {
			return err
		}
	}
	var k store.Key
	z, err := openFirst(c, &k, request.Keys)
	switch {
	case err != nil:
		return err
	case !k.Exists() && timeout != nil:
		return wait(c, request.Keys, deadline)
	case !k.Exists():
		c.Reply.NullArray()
		return nil
	}
	e, count := end(request.FromLast), int(min(request.Count, int64(z.Len())))
	c.Reply.Array(2)
	c.Reply.Bulk(k.Name())
	c.Reply.Array(count)
	e.take(z, count, listing{reply: c.Reply, scores: true, nested: true})
	_, commandName := e.names()
	c.PropagateAs(commandName).Arg(k.Name()).Int(int64(count))
	return nil
}
