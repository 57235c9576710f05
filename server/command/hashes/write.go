package hashes

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/hash"
)

func (h *family) writeSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "hset", Since: "2.0.0", Summary: "Store fields in a hash and count the new ones.", Syntax: "key <field value>...",
		Arity: -4, Flags: grows, Keys: command.KeyAt(1, writes), Member: 2, Run: h.hSet,
	}, {
		Name: "hmset", Since: "2.0.0", Summary: "Store fields in a hash; the older form of HSET.", Syntax: "key <field value>...",
		Arity: -4, Flags: grows, Keys: command.KeyAt(1, writes), Member: 2, Run: h.hMSet,
	}, {
		Name: "hsetnx", Since: "2.0.0", Summary: "Store a field that a hash does not have yet.", Syntax: "key field value",
		Arity: 4, Flags: grows, Keys: command.KeyAt(1, command.RW|command.Insert), Member: 2, Run: h.hSetNX,
	}, {
		Name: "hincrby", Since: "2.0.0", Summary: "Add to an integer in a hash, counting a missing field as 0.",
		Syntax: "key field increment:int",
		Arity:  4, Flags: grows, Keys: command.KeyAt(1, updates), Member: 2, Run: h.hIncrBy,
	}, {
		Name: "hincrbyfloat", Since: "2.6.0", Summary: "Add to a decimal number in a hash, counting a missing field as 0.",
		Syntax: "key field increment:float",
		Arity:  4, Flags: grows, Keys: command.KeyAt(1, updates), Member: 2, Run: h.hIncrByFloat,
	}, {
		Name: "hdel", Since: "2.0.0", Summary: "Take fields out of a hash and count those it had.", Syntax: "key field...",
		Arity: -3, Flags: fastWrite, Keys: command.KeyAt(1, command.RW|command.Delete), Member: 2, Run: h.hDel,
	}}
}

func (h *family) hSet(c *command.Call) error {
	added, err := h.setAll(c)
	if err != nil {
		return err
	}
	return c.ReplyInt(added)
}

func (h *family) hMSet(c *command.Call) error {
	if _, err := h.setAll(c); err != nil {
		return err
	}
	return c.ReplyOK()
}

func (h *family) setAll(c *command.Call) (added int, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.Spec.ArityError()
	}
	var k store.Key
	if err := open(c, &k, store.ForWriting); err != nil {
		return 0, err
	}
	added = hash.SetAll(&k, c.Args[2:])
	h.notifyPairs(&k, "hset", c.Args[2:])
	return added, nil
}

// update stores the value of the one field that a command names.
func update(c *command.Call, k *store.Key, f *hash.Field, value hash.Text, eventName string) {
	s := k.Store()
	changes := s.Changes() + 1
	f.Update(k, value)
	s.SetChanges(changes)
	k.NotifySubkeys(event.Hash, eventName, c.Args[2:3])
}

func (h *family) hSetNX(c *command.Call) error {
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForWriting); err != nil {
		return err
	}
	missing := !f.Exists()
	if missing {
		update(c, &k, &f, collection.FromBytes(c.Args[3]), "hset")
	}
	return c.ReplyBool(missing)
}

func (h *family) hIncrBy(c *command.Call) error {
	sum, err := command.Int(c.Args[3])
	if err != nil {
		return err
	}
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForWriting); err != nil {
		return err
	}
	if f.Exists() {
		value, ok := f.Value().Int()
		if !ok {
			return command.Error("ERR hash value is not an integer")
		}
		if sum, err = command.AddInts(value, sum); err != nil {
			return err
		}
	}
	update(c, &k, &f, collection.FromInt(sum), "hincrby")
	c.Reply.Int(sum)
	return nil
}

func (h *family) hIncrByFloat(c *command.Call) error {
	sum, ok := number.ParseExtended(c.Args[3])
	if !ok {
		return command.ErrNotFloat
	}
	if sum.IsInf() {
		return command.Error("ERR value is NaN or Infinity")
	}
	var k store.Key
	var f hash.Field
	if err := h.openField(c, &k, &f, store.ForWriting); err != nil {
		return err
	}
	if f.Exists() {
		var scratch listpack.Scratch
		value, ok := number.ParseExtended(f.Value().Bytes(&scratch))
		if !ok {
			return command.Error("ERR hash value is not a float")
		}
		if sum = value.Add(sum); sum.IsInf() || sum.IsNaN() {
			return command.ErrNaNOrInf
		}
	}
	var buffer [command.FloatTextMax]byte
	text := sum.Append(buffer[:0])
	// Another machine's arithmetic may round differently.
	c.PropagateAs("HSET").Args(c.Args[1:3]).Arg(text)
	propagateKeptDeadline(c, &f, c.Args[2])
	update(c, &k, &f, collection.FromBytes(text), "hincrbyfloat")
	c.Reply.Bulk(text)
	return nil
}

func (h *family) hDel(c *command.Call) error {
	var k store.Key
	if err := open(c, &k, store.ForWriting); err != nil {
		return err
	}
	var f hash.Field
	fields := c.Args[2:]
	for i, name := range fields {
		collection.LookAhead(&k, fields, i, 1)
		if f.Find(&k, name); f.Exists() {
			f.Delete(&k)
			h.changed = append(h.changed, name)
		}
	}
	deleted := len(h.changed)
	h.changed.notify(&k, "hdel")
	hash.DeleteIfEmpty(&k)
	return c.ReplyInt(deleted)
}
