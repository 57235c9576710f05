package sets

import (
	"bytes"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/set"
)

func (f *family) memberSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "sadd", Since: "1.0.0", Summary: "Put members into a set and count the new ones.", Syntax: "key member...",
		Arity: -3, Flags: fastWrite | command.DenyOOM, Keys: command.KeyAt(1, command.RW|command.Insert), Member: 2, Run: sAdd,
	}, {
		Name: "srem", Since: "1.0.0", Summary: "Take members out of a set and count those it had.", Syntax: "key member...",
		Arity: -3, Flags: fastWrite, Keys: command.KeyAt(1, command.RW|command.Delete), Member: 2, Run: sRem,
	}, {
		Name: "smove", Since: "1.0.0", Summary: "Take a member out of one set and put it into another.",
		Syntax: "source:key destination:key member",
		Arity:  4, Flags: fastWrite, Run: sMove,
		Keys: command.KeyAt(1, command.RW|command.Access|command.Delete).And(command.KeyAt(2, command.RW|command.Insert)),
	}, {
		Name: "scard", Since: "1.0.0", Summary: "Count the members of a set.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Run: sCard,
	}, {
		Name: "sismember", Since: "1.0.0", Summary: "Ask whether a set has a member.", Syntax: "key member",
		Arity: 3, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Member: 2, Run: sIsMember,
	}, {
		Name: "smismember", Since: "6.2.0", Summary: "Ask which of several members a set has.", Syntax: "key member...",
		Arity: -3, Flags: fastRead, Keys: command.KeyAt(1, reads), Member: 2, Run: sMIsMember,
	}, {
		Name: "smembers", Since: "1.0.0", Summary: "Read a whole set.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly | command.Brief, Tips: []string{command.TipRandomOrder}, Keys: command.KeyAt(1, reads), Run: sMembers,
	}, {
		Name: "sscan", Since: "2.8.0", Summary: "Read a set a few members at a time.",
		Syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
		Arity:  -3, Flags: command.ReadOnly, Tips: []string{command.TipRandomOutput}, Keys: command.KeyAt(1, reads), Run: f.sScan,
	}}
}

func sAdd(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	added := set.AddAll(&k, c.Args[2:])
	if added > 0 {
		k.Notify(event.Set, "sadd")
	}
	return c.ReplyInt(added)
}

func sRem(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	members, removed := c.Args[2:], 0
	for i, member := range members {
		collection.LookAhead(&k, members, i, 1)
		if set.Remove(&k, collection.FromBytes(member)) {
			removed++
		}
	}
	if removed > 0 {
		k.Notify(event.Set, "srem")
		deleteIfEmpty(&k)
	}
	return c.ReplyInt(removed)
}

func sMove(c *command.Call) error {
	source, destination := c.DB.Write(c.Args[1]), c.DB.Write(c.Args[2])
	if !source.Exists() {
		return c.ReplyInt(0)
	}
	if source.Type() != store.TypeSet || destination.Expect(store.TypeSet) != nil {
		return store.ErrWrongType
	}
	member := collection.FromBytes(c.Args[3])
	if bytes.Equal(source.Name(), destination.Name()) {
		v := set.Read(&source)
		return c.ReplyBool(v.Has(member))
	}
	if !set.Remove(&source, member) {
		return c.ReplyInt(0)
	}
	source.Notify(event.Set, "srem")
	deleteIfEmpty(&source)
	if set.Add(&destination, member) {
		destination.Notify(event.Set, "sadd")
	}
	return c.ReplyInt(1)
}

func sCard(c *command.Call) error {
	v, err := read(c, c.Args[1])
	if err != nil {
		return err
	}
	return c.ReplyInt(v.Len())
}

func sIsMember(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForReading); err != nil {
		return err
	}
	v := set.Read(&k)
	return c.ReplyBool(v.Has(collection.FromBytes(c.Args[2])))
}

func sMIsMember(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, c.Args[1], store.ForReading); err != nil {
		return err
	}
	v, members := set.Read(&k), c.Args[2:]
	c.Reply.Array(len(members))
	for i, member := range members {
		collection.LookAhead(&k, members, i, 1)
		var answer int64
		if v.Has(collection.FromBytes(member)) {
			answer = 1
		}
		c.Reply.Int(answer)
	}
	return nil
}

func sMembers(c *command.Call) error {
	v, err := read(c, c.Args[1])
	if err == nil {
		c.Reply.Set(v.Len())
		replyAll(c, &v)
	}
	return err
}

func replyAll(c *command.Call, v *set.View) {
	for m := range v.All {
		c.ReplyText(m)
	}
}

func (f *family) sScan(c *command.Call) error {
	cursor, err := command.ParseCursor(c.Args[2])
	if err != nil {
		return err
	}
	v, err := read(c, c.Args[1])
	if err != nil {
		return err
	}
	var options command.ScanOptions
	if v.Len() > 0 {
		if options, err = c.ScanOptions(c.Args[3:]); err != nil {
			return err
		}
	}
	found, next := v.Scan(cursor, options.Count, f.members.Empty())
	return c.ReplyScan(next, &options, f.members.Keep(found), 1)
}
