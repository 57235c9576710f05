package hashes

import (
	"math/rand/v2"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/hash"
)

func (h *family) readSpecs() []*command.Spec {
	unordered, random := []string{command.TipRandomOrder}, []string{command.TipRandomOutput}
	key := command.KeyAt(1, reads)
	return []*command.Spec{{
		Name: "hget", Since: "2.0.0", Summary: "Read one field of a hash.", Syntax: "key field",
		Arity: 3, Flags: fastRead, Keys: key, Member: 2, Run: h.hGet,
	}, {
		Name: "hmget", Since: "2.0.0", Summary: "Read several fields of a hash.", Syntax: "key field...",
		Arity: -3, Flags: fastRead, Keys: key, Member: 2, Run: h.hMGet,
	}, {
		Name: "hexists", Since: "2.0.0", Summary: "Ask whether a hash has a field.", Syntax: "key field",
		Arity: 3, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Member: 2, Run: h.hExists,
	}, {
		Name: "hstrlen", Since: "3.2.0", Summary: "Count the bytes of a field's value.", Syntax: "key field",
		Arity: 3, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Member: 2, Run: h.hStrLen,
	}, {
		Name: "hlen", Since: "2.0.0", Summary: "Count the fields of a hash.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Run: hLen,
	}, {
		Name: "hgetall", Since: "2.0.0", Summary: "Read a whole hash.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly | command.Brief, Tips: unordered, Keys: key,
		Run: func(c *command.Call) error { return list(c, true, true) },
	}, {
		Name: "hkeys", Since: "2.0.0", Summary: "List the names of a hash's fields.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly, Tips: unordered, Keys: key, Run: func(c *command.Call) error { return list(c, true, false) },
	}, {
		Name: "hvals", Since: "2.0.0", Summary: "List the values of a hash's fields.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly, Tips: unordered, Keys: key, Run: func(c *command.Call) error { return list(c, false, true) },
	}, {
		Name: "hscan", Since: "2.8.0", Summary: "Read a hash a few fields at a time.",
		Syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int] [NOVALUES]",
		Arity:  -3, Flags: command.ReadOnly, Tips: random, Keys: key, Run: h.hScan,
	}, {
		Name: "hrandfield", Since: "6.2.0", Summary: "Read fields of a hash at random, with repeats if the count is negative.",
		Syntax: "key [count:int [WITHVALUES]]",
		Arity:  -2, Flags: command.ReadOnly | command.Brief, Tips: random, Keys: key, Run: h.hRandField,
	}}
}

func (h *family) hGet(c *command.Call) error {
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForReading); err != nil {
		return err
	}
	replyValue(c, &f)
	return nil
}

func (h *family) hMGet(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, store.ForReading); err != nil {
		return err
	}
	var f hash.Field
	fields := c.Args[2:]
	c.Reply.Array(len(fields))
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		h.findLive(c, &k, &f, name)
		replyValue(c, &f)
	}
	if len(h.expired) > 0 {
		h.reportExpired(&k)
	}
	return nil
}

func (h *family) hExists(c *command.Call) error {
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForReading); err != nil {
		return err
	}
	return c.ReplyBool(f.Exists())
}

func (h *family) hStrLen(c *command.Call) error {
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForReading); err != nil {
		return err
	}
	if !f.Exists() {
		return c.ReplyInt(0)
	}
	return c.ReplyInt(f.Value().Len())
}

func hLen(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, store.ForReading); err != nil {
		return err
	}
	return c.ReplyInt(hash.Len(&k))
}

func list(c *command.Call, withNames, withValues bool) error {
	var k store.Key
	if err := open(c, &k, store.ForReading); err != nil {
		return err
	}
	v := hash.Read(&k)
	if withNames && withValues {
		c.Reply.Map(v.LiveLen())
	} else {
		c.Reply.Array(v.LiveLen())
	}
	for name, value := range v.All {
		if withNames {
			c.ReplyText(name)
		}
		if withValues {
			c.ReplyText(value)
		}
	}
	return nil
}

// textsPerField is how many elements of a flat reply a field takes.
func textsPerField(withValues bool) int {
	if withValues {
		return 2
	}
	return 1
}

func (h *family) hScan(c *command.Call) error {
	cursor, err := command.ParseCursor(c.Args[2])
	if err != nil {
		return err
	}
	var k store.Key
	if err := open(c, &k, store.ForReading); err != nil {
		return err
	}
	var options command.ScanOptions
	if k.Exists() {
		if options, err = c.ScanOptions(c.Args[3:]); err != nil {
			return err
		}
	}
	v := hash.Read(&k)
	found, next := v.Scan(cursor, options.Count, !options.NoValues, h.texts.Empty())
	return c.ReplyScan(next, &options, h.texts.Keep(found), textsPerField(!options.NoValues))
}

func (h *family) hRandField(c *command.Call) error {
	var count int64
	var withValues bool
	if len(c.Args) > 2 {
		var err error
		if count, withValues, err = command.RandomCount(c.Args[2:], "withvalues"); err != nil {
			return err
		}
	}
	var k store.Key
	if err := open(c, &k, store.ForReading); err != nil {
		return err
	}
	hash.ExpireDue(&k)
	switch v := hash.Read(&k); {
	case len(c.Args) == 2 && v.Len() == 0:
		c.Reply.Null()
	case len(c.Args) == 2:
		name, _ := v.Random()
		c.ReplyText(name)
	case count == 0 || v.Len() == 0:
		c.Reply.Array(0)
	default:
		return h.replyRandom(c, &v, int(count), withValues)
	}
	return nil
}

func (h *family) replyRandom(c *command.Call, v *hash.View, count int, withValues bool) error {
	width, nested := textsPerField(withValues), withValues && c.Reply.Protocol() > 2
	length := func(fields int) int {
		if nested {
			return fields
		}
		return fields * width
	}
	reply := func(field []hash.Text) {
		if nested {
			c.Reply.Array(width)
		}
		c.ReplyTexts(field[:width])
	}
	switch {
	case count > 0:
		picked := h.texts.Keep(v.Sample(count, withValues, h.texts.Empty()))
		c.Reply.Array(length(len(picked) / width))
		for ; len(picked) > 0; picked = picked[width:] {
			reply(picked)
		}
		return nil
	case v.WorthListing(-count):
		all := h.texts.Keep(v.Sample(v.Len(), withValues, h.texts.Empty()))
		return c.ReplyRepeated(length(-count), -count, func() { reply(all[rand.IntN(v.Len())*width:]) })
	}
	return c.ReplyRepeated(length(-count), -count, func() {
		name, value := v.Random()
		reply([]hash.Text{name, value})
	})
}
