package sets

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/set"
)

func (f *family) algebraSpecs() []*command.Spec {
	a := &f.algebra
	intersect := func(_ *store.Store, sets []set.View, visit set.Visitor) { a.Intersect(sets, visit) }
	return []*command.Spec{
		f.replying("sinter", "Read the members that all the sets have.", intersect),
		f.replying("sunion", "Read the members that any of the sets has.", a.Union),
		f.replying("sdiff", "Read the members that only the first set has.", a.Difference),
		f.storing("sinterstore", "Make a set of the members that all the sets have.", a.BuildIntersection),
		f.storing("sunionstore", "Make a set of the members that any of the sets has.", a.BuildUnion),
		f.storing("sdiffstore", "Make a set of the members that only the first set has.", a.BuildDifference),
		{
			Name: "sintercard", Since: "7.0.0", Summary: "Count the members that all the sets have.",
			Syntax: "numkeys:int key... [LIMIT limit:int]",
			Arity:  -3, Flags: command.ReadOnly, Keys: command.KeysCountedAt(1, reads), Run: f.sInterCard,
		},
	}
}

func (f *family) readAll(c *command.Call, names [][]byte) ([]set.View, error) {
	sets := f.sets[:0]
	for i, name := range names {
		c.DB.LookAhead(names, i, 1)
		v, err := read(c, name)
		if err != nil {
			return nil, err
		}
		sets = append(sets, v)
	}
	const retainedMax = 1 << 10
	if cap(sets) <= retainedMax {
		f.sets = sets
	}
	return sets, nil
}

func (f *family) replying(name, summary string, combine func(*store.Store, []set.View, set.Visitor)) *command.Spec {
	// Made once, since a closure that goes to combine would be allocated on each call.
	var call *command.Call
	var count int
	visit := func(members []set.Member) bool {
		count += len(members)
		call.ReplyTexts(members)
		return true
	}
	return &command.Spec{
		Name: name, Since: "1.0.0", Summary: summary, Syntax: "key...",
		Arity: -2, Flags: command.ReadOnly, Tips: []string{command.TipRandomOrder}, Keys: command.KeysFrom(1, reads),
		Run: func(c *command.Call) error {
			sets, err := f.readAll(c, c.Args[1:])
			if err != nil {
				return err
			}
			call, count = c, 0
			header := c.Reply.Defer()
			combine(c.DB.Store(), sets, visit)
			c.Reply.SetSet(header, count)
			return nil
		},
	}
}

func (f *family) storing(name, summary string, build func(*store.Key, []set.View)) *command.Spec {
	var result store.Key
	return &command.Spec{
		Name: name, Since: "1.0.0", Summary: summary, Syntax: "destination:key key...",
		Arity: -3, Flags: command.Write | command.DenyOOM,
		Keys: command.KeyAt(1, command.OW|command.Update).And(command.KeysFrom(2, reads)),
		Run: func(c *command.Call) error {
			sets, err := f.readAll(c, c.Args[2:])
			if err != nil {
				return err
			}
			result = c.DB.Store().Scratch()
			build(&result, sets)
			v := set.Read(&result)
			return c.StoreResult(c.Args[1], &result, v.Len(), event.Set, name)
		},
	}
}

func (f *family) sInterCard(c *command.Call) error {
	keyCount, err := command.IntAtLeast(c.Args[1], 1, command.Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return err
	}
	if keyCount > int64(len(c.Args)-2) {
		return command.Error("ERR Number of keys can't be greater than number of args")
	}
	var limit int64
	for rest := c.Args[2+keyCount:]; len(rest) > 0; rest = rest[2:] {
		if len(rest) < 2 || !command.Is(rest[0], "limit") {
			return command.ErrSyntax
		}
		if limit, err = command.IntAtLeast(rest[1], 0, command.Error("ERR LIMIT can't be negative")); err != nil {
			return err
		}
	}
	sets, err := f.readAll(c, c.Args[2:2+keyCount])
	if err != nil {
		return err
	}
	if limit == 0 {
		limit = int64(sets[0].Len())
	}
	var count int64
	f.algebra.Intersect(sets, func(members []set.Member) bool {
		count += int64(len(members))
		return count < limit
	})
	return c.ReplyInt(int(min(count, limit)))
}
