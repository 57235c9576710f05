package strings

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

func getSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "get", Since: "1.0.0", Summary: "Read a string.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, reads), Run: get,
	}, {
		Name: "getdel", Since: "6.2.0", Summary: "Remove a string and reply with what it held.", Syntax: "key",
		Arity: 2, Flags: command.Write | command.Fast | command.OpensBoxes, Keys: command.KeyAt(1, command.RW|command.Access|command.Delete),
		Run: getDel,
	}, {
		Name: "getex", Since: "6.2.0", Summary: "Read a string and change its deadline.",
		Syntax: "key [" + ExpirySyntax + "|PERSIST]",
		Arity:  -2, Flags: command.Write | command.Fast, Keys: command.KeyAt(1, updates), Run: getEx,
	}, {
		Name: "strlen", Since: "2.2.0", Summary: "Count the bytes of a string.", Syntax: "key",
		Arity: 2, Flags: fastRead | command.OpensBoxes, Keys: command.KeyAt(1, command.RO), Run: strLen,
	}, {
		Name: "digest", Since: "8.4.0", Summary: "Hash a string with XXH3, for the IFDEQ and IFDNE conditions.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, reads), Run: digest,
	}, {
		Name: "delex", Since: "8.4.0", Summary: "Remove a key if its string meets a condition.",
		Syntax: "key [" + matchSyntax + "]",
		Arity:  -2, Flags: command.Write | command.Fast, Keys: command.KeyAt(1, command.RW|command.Delete|command.VariableFlags),
		FindKeys: delExKeys, Run: delEx,
	}}
}

func get(c *command.Call) error {
	var k store.Key
	k.Open(c.DB, c.Args[1], store.ForReading)
	return ReplyValue(c, &k)
}

func getDel(c *command.Call) error {
	k := c.DB.Read(c.Args[1])
	if err := ReplyValue(c, &k); err != nil || !k.Exists() {
		return err
	}
	c.DeleteKey(&k)
	return nil
}

func getEx(c *command.Call) error {
	var o options
	if err := o.parse(c.Args[2:], allowPersist); err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	if !k.Exists() {
		return c.ReplyNull()
	}
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	deadline, err := o.deadline(c)
	if err != nil {
		return err
	}
	c.Reply.BulkBorrowed(str.Bytes(&k))
	if o.form != 0 {
		c.ExpireAt(&k, deadline)
	} else if o.persist {
		c.Persist(&k)
	}
	return nil
}

func strLen(c *command.Call) error {
	k := c.DB.Read(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	return c.ReplyInt(len(str.Bytes(&k)))
}

func digest(c *command.Call) error {
	k := c.DB.Read(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	if !k.Exists() {
		return c.ReplyNull()
	}
	text := digestOf(str.Bytes(&k))
	c.Reply.Bulk(text[:])
	return nil
}

func delExKeys(args [][]byte, found []command.KeyRef) []command.KeyRef {
	var word command.Keyword
	for _, arg := range args[2:] {
		if matchConditionOf(word.Of(arg)) != always {
			return append(found, command.KeyRef{Position: 1, Flags: command.RW | command.Delete})
		}
	}
	return append(found, command.KeyRef{Position: 1, Flags: command.RM | command.Delete})
}

func delEx(c *command.Call) error {
	if len(c.Args) != 2 && len(c.Args) != 4 {
		return c.Spec.ArityError()
	}
	if len(c.Args) == 2 {
		k := c.DB.Write(c.Args[1])
		deleted := k.DeleteAndNotify()
		if deleted {
			c.PropagateAs("DEL").Arg(c.Args[1])
		}
		return c.ReplyBool(deleted)
	}
	k := c.DB.Read(c.Args[1])
	if !k.Exists() {
		return c.ReplyInt(0)
	}
	if k.Type() != store.TypeString {
		return command.Error("ERR Key should be of string type if conditions are specified")
	}
	var word command.Keyword
	condition := matchConditionOf(word.Of(c.Args[2]))
	if condition == always {
		return command.Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
	}
	holds, err := condition.holds(&k, c.Args[3])
	if err != nil {
		return err
	}
	if holds {
		c.DeleteKey(&k)
	}
	return c.ReplyBool(holds)
}
