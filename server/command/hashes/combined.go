package hashes

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/hash"
)

// combinedSpecs are the commands that read or write fields and also decide how long they live.
func (h *family) combinedSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "hgetdel", Since: "8.0.0", Summary: "Take fields out of a hash and reply with their values.",
		Syntax: "key " + fieldsSyntax,
		Arity:  -5, Flags: fastWrite, Keys: command.KeyAt(1, command.RW|command.Access|command.Delete), Member: 4, Run: h.hGetDel,
	}, {
		Name: "hgetex", Since: "8.0.0", Summary: "Read fields of a hash and change their deadlines.",
		Syntax: "key [" + expirySyntax + "|PERSIST] " + fieldsSyntax,
		Arity:  -5, Flags: fastWrite, Keys: command.KeyAt(1, updates), Member: 6, Run: h.hGetEx,
	}, {
		Name: "hsetex", Since: "8.0.0", Summary: "Store fields in a hash with one condition and one deadline.",
		Syntax: "key [FNX|FXX] [" + expirySyntax + "|KEEPTTL] <FIELDS numfields:int <field value>...>",
		Arity:  -6, Flags: grows, Keys: command.KeyAt(1, writes), Member: 6, Run: h.hSetEx,
	}}
}

func (h *family) hGetDel(c *command.Call) error {
	var k store.Key
	fields, err := openFields(c, &k, store.ForWriting)
	if err != nil {
		return err
	}
	var f hash.Field
	c.Reply.Array(len(fields))
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		h.findLive(c, &k, &f, name)
		if replyValue(c, &f); f.Exists() {
			f.Delete(&k)
			h.changed = append(h.changed, name)
		}
	}
	if len(h.changed) > 0 {
		c.PropagateAs("HDEL").Arg(k.Name()).Args(h.changed)
	}
	h.expired.notify(&k, "hexpired")
	h.changed.notify(&k, "hdel")
	hash.DeleteIfEmpty(&k)
	return nil
}

func (h *family) hGetEx(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, store.ForWriting); err != nil {
		return err
	}
	var o options
	if err := o.parse(c, false); err != nil {
		return err
	}
	if o.special || o.deadline != store.NoDeadline {
		hash.ExpectDeadlines(&k)
	}
	var f hash.Field
	changes := k.Store().Changes()
	c.Reply.Array(len(o.fields))
	for i, name := range o.fields {
		collection.LookAhead(&k, o.fields, i, 1)
		h.findLive(c, &k, &f, name)
		replyValue(c, &f)
		if f.Exists() && (o.deadline != store.NoDeadline || o.special && f.Deadline() != store.NoDeadline) {
			h.expireAt(&k, &f, name, o.deadline)
		}
	}
	h.expired.notify(&k, "hexpired")
	h.reportDeadlines(c, &k, o.deadline, "", changes)
	return nil
}

func (h *family) hSetEx(c *command.Call) error {
	var o options
	if err := o.parse(c, true); err != nil {
		return err
	}
	var k store.Key
	if err := open(c, &k, store.ForWriting); err != nil {
		return err
	}
	allowed := h.meetsCondition(c, &k, &o)
	if h.expired.notify(&k, "hexpired"); allowed {
		h.setFields(c, &k, &o)
	}
	hash.DeleteIfEmpty(&k)
	return c.ReplyBool(allowed)
}

func (h *family) meetsCondition(c *command.Call, k *store.Key, o *options) bool {
	var f hash.Field
	for i := 0; i < len(o.fields) && (o.ifMissing || o.ifPresent); i += 2 {
		collection.LookAhead(k, o.fields, i, 2)
		if h.findLive(c, k, &f, o.fields[i]); f.Exists() != o.ifPresent {
			return false
		}
	}
	return true
}

func (h *family) setFields(c *command.Call, k *store.Key, o *options) {
	s, count, gone := k.Store(), int64(len(o.fields)/2), lapsed(k, o.deadline)
	changes := s.Changes() + count
	// Redis holds the options after the fields against the thresholds too.
	hash.MakeRoom(k, o.tail)
	if !gone {
		c.PropagateAs("HSET").Arg(k.Name()).Args(o.fields)
	}
	var f hash.Field
	for i := 0; i < len(o.fields); i += 2 {
		collection.LookAhead(k, o.fields, i, 2)
		name, value := o.fields[i], collection.FromBytes(o.fields[i+1])
		if f.Find(k, name); o.special {
			propagateKeptDeadline(c, &f, name)
			f.Update(k, value)
		} else {
			f.Set(k, value, o.deadline)
		}
		if gone {
			f.Find(k, name)
			f.Expire(k)
		}
	}
	s.SetChanges(changes)
	h.notifyPairs(k, "hset", o.fields)
	switch {
	case gone:
		c.Rewritten = true
		h.notifyPairs(k, "hdel", o.fields)
	case o.deadline != store.NoDeadline:
		effect := c.PropagateAs("HPEXPIREAT").Arg(k.Name()).Int(o.deadline).Word("FIELDS").Int(count)
		for i := 0; i < len(o.fields); i += 2 {
			effect.Arg(o.fields[i])
		}
		h.notifyPairs(k, "hexpire", o.fields)
	}
}

// propagateKeptDeadline follows an effect of HSET, which takes a field's deadline away.
func propagateKeptDeadline(c *command.Call, f *hash.Field, name []byte) {
	if f.Deadline() != store.NoDeadline {
		c.PropagateAs("HPEXPIREAT").Arg(c.Args[1]).Int(f.Deadline()).Word("FIELDS").Int(1).Arg(name)
	}
}
