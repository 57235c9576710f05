// Package keyspace is the commands on keys of any type, and on whole databases.
package keyspace

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
)

const (
	fastRead  = command.ReadOnly | command.Fast
	fastWrite = command.Write | command.Fast

	errSameKey command.Error = "ERR source and destination objects are the same"
)

// Family returns the commands on keys.
func Family() command.Family {
	return command.Family{
		Group: "generic", ACL: command.ACLKeyspace,
		Specs: slices.Concat(keySpecs(), expirySpecs(), searchSpecs(), objectSpecs()),
	}
}

func keySpecs() []*command.Spec {
	sums := []string{command.TipMultiShard, command.TipSum}
	removes := command.KeysFrom(1, command.RM|command.Delete)
	source := command.KeyAt(1, command.RW|command.Access|command.Delete)
	return []*command.Spec{{
		Name: "del", Since: "1.0.0", Summary: "Remove keys.", Syntax: "key...",
		Arity: -2, Flags: command.Write | command.Brief | command.OpensBoxes, Tips: sums, Keys: removes, Run: del,
	}, {
		Name: "unlink", Since: "4.0.0", Summary: "Remove keys; the same as DEL, which never waits for a large value either.", Syntax: "key...",
		Arity: -2, Flags: fastWrite | command.OpensBoxes, Tips: sums, Keys: removes, Run: del,
	}, {
		Name: "exists", Since: "1.0.0", Summary: "Count how many of the keys exist.", Syntax: "key...",
		Arity: -2, Flags: fastRead, Tips: sums, Keys: command.KeysFrom(1, command.RO),
		Run: func(c *command.Call) error { return countExisting(c, store.Count) },
	}, {
		Name: "touch", Since: "3.2.1", Summary: "Mark keys as just used, and count those that exist.", Syntax: "key...",
		Arity: -2, Flags: fastRead, Tips: sums, Keys: command.KeysFrom(1, command.RO), Run: touch,
	}, {
		Name: "type", Since: "1.0.0", Summary: "Name the type of a key's value.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Run: typeOf,
	}, {
		Name: "rename", Since: "1.0.0", Summary: "Give a key another name, replacing what is there.", Syntax: "key newkey:key",
		Arity: 3, Flags: command.Write | command.Brief, Keys: source.And(command.KeyAt(2, command.OW|command.Update)), Run: rename,
	}, {
		Name: "renamenx", Since: "1.0.0", Summary: "Give a key another name, if that is free.", Syntax: "key newkey:key",
		Arity: 3, Flags: fastWrite, Keys: source.And(command.KeyAt(2, command.OW|command.Insert)), Run: renameNX,
	}, {
		Name: "move", Since: "1.0.0", Summary: "Move a key to another database, if its name is free there.", Syntax: "key db:int",
		Arity: 3, Flags: fastWrite, Keys: command.KeyAt(1, command.RW|command.Access|command.Update), Run: move,
	}, {
		Name: "copy", Since: "6.2.0", Summary: "Copy a value and its deadline to another key.",
		Syntax: "source:key destination:key [DB destination-db:int] [REPLACE]",
		Arity:  -3, Flags: command.Write | command.DenyOOM | command.OpensBoxes,
		Keys: command.KeyAt(1, command.RO|command.Access).And(command.KeyAt(2, command.OW|command.Update)), Run: copyKey,
	}}
}

func del(c *command.Call) error {
	var k store.Key
	names, deleted := c.Args[1:], 0
	for i, name := range names {
		c.DB.LookAhead(names, i, 1)
		if k.Open(c.DB, name, 0); k.DeleteAndNotify() {
			deleted++
		}
	}
	return c.ReplyInt(deleted)
}

func countExisting(c *command.Call, access store.Access) error {
	var k store.Key
	names, found := c.Args[1:], 0
	for i, name := range names {
		c.DB.LookAhead(names, i, 1)
		if k.Open(c.DB, name, access); k.Exists() {
			found++
		}
	}
	return c.ReplyInt(found)
}

// touch works under CLIENT NO-TOUCH too.
func touch(c *command.Call) error {
	s := c.DB.Store()
	defer s.SetNoTouch(s.SetNoTouch(false))
	return countExisting(c, store.ForReading)
}

func typeOf(c *command.Call) error {
	k := c.DB.Peek(c.Args[1])
	c.Reply.Status(k.TypeName())
	return nil
}

func rename(c *command.Call) error {
	if _, err := renameKey(c, true); err != nil {
		return err
	}
	return c.ReplyOK()
}

func renameNX(c *command.Call) error {
	renamed, err := renameKey(c, false)
	if err != nil {
		return err
	}
	return c.ReplyBool(renamed)
}

func renameKey(c *command.Call, replace bool) (renamed bool, err error) {
	source := c.DB.Write(c.Args[1])
	if !source.Exists() {
		return false, command.ErrNoSuchKey
	}
	if string(c.Args[1]) == string(c.Args[2]) {
		return false, nil
	}
	target := c.DB.Write(c.Args[2])
	if target.Exists() && !replace {
		return false, nil
	}
	target.Recreate(func() {
		target.Take(&source, source.Deadline())
		source.Notify(event.Generic, "rename_from")
		target.Notify(event.Generic, "rename_to")
	})
	return true, nil
}

func move(c *command.Call) error {
	if err := c.NotInCluster("ERR MOVE is not allowed in cluster mode"); err != nil {
		return err
	}
	db, err := c.DBAt(c.Args[2])
	if err != nil {
		return err
	}
	if db == c.DB {
		return errSameKey
	}
	source := c.DB.Write(c.Args[1])
	if !source.Exists() {
		return c.ReplyInt(0)
	}
	target := db.Write(c.Args[1])
	if target.Exists() {
		return c.ReplyInt(0)
	}
	target.Take(&source, source.Deadline())
	source.Notify(event.Generic, "move_from")
	target.Notify(event.Generic, "move_to")
	return c.ReplyInt(1)
}

func copyKey(c *command.Call) (err error) {
	db, replace := c.DB, false
	for i := 3; i < len(c.Args); i++ {
		switch {
		case command.Is(c.Args[i], "replace"):
			replace = true
		case command.Is(c.Args[i], "db") && i+1 < len(c.Args):
			i++
			if db, err = c.DBAt(c.Args[i]); err != nil {
				return err
			}
		default:
			return command.ErrSyntax
		}
	}
	if db != c.DB {
		if err := c.NotInCluster("ERR Copying to another database is not allowed in cluster mode"); err != nil {
			return err
		}
	}
	if db == c.DB && string(c.Args[1]) == string(c.Args[2]) {
		return errSameKey
	}
	source := c.DB.Read(c.Args[1])
	if !source.Exists() {
		return c.ReplyInt(0)
	}
	target := db.Write(c.Args[2])
	if target.Exists() && !replace {
		return c.ReplyInt(0)
	}
	target.Recreate(func() {
		target.CopyFrom(&source, source.Deadline())
		target.Notify(event.Generic, "copy_to")
	})
	return c.ReplyInt(1)
}
