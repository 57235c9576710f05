package strings

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func rangeSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "append", Since: "2.0.0", Summary: "Add bytes to the end of a string.", Syntax: "key value",
		Arity: 3, Flags: fastWrite | command.OpensBoxes, Keys: command.KeyAt(1, command.RW|command.Insert), Run: appendValue,
	}, {
		Name: "setrange", Since: "2.2.0", Summary: "Overwrite part of a string, padding it with zeros if it is too short.",
		Syntax: "key offset:int value",
		Arity:  4, Flags: write | command.OpensBoxes | command.Brief, Keys: command.KeyAt(1, command.RW|command.Update), Run: setRange,
	}, {
		Name: "getrange", Since: "2.4.0", Summary: "Read part of a string.", Syntax: "key start:int end:int",
		Arity: 4, Flags: command.ReadOnly | command.Brief | command.OpensBoxes, Keys: command.KeyAt(1, reads), Run: getRange,
	}, {
		Name: "substr", Since: "1.0.0", Summary: "The old name of GETRANGE.", Syntax: "key start:int end:int",
		Arity: 4, Flags: command.ReadOnly | command.Brief | command.OpensBoxes, Keys: command.KeyAt(1, reads), Run: getRange,
	}}
}

func appendValue(c *command.Call) error {
	k, tail := c.DB.Write(c.Args[1]), c.Args[2]
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	length := len(str.Bytes(&k))
	if !k.Exists() {
		str.Set(&k, tail, store.NoDeadline)
	} else if err := patch(c, &k, int64(length), tail); err != nil {
		return err
	}
	k.Notify(event.String, "append")
	return c.ReplyInt(length + len(tail))
}

func patch(c *command.Call, k *store.Key, offset int64, content []byte) error {
	if err := c.CheckStringLen(offset, int64(len(content))); err != nil {
		return err
	}
	copy(str.Patch(k, int(offset), len(content))[offset:], content)
	return nil
}

func setRange(c *command.Call) error {
	offset, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return command.Error("ERR offset is out of range")
	}
	k := c.DB.Write(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	if content := c.Args[3]; len(content) > 0 {
		if err := patch(c, &k, offset, content); err != nil {
			return err
		}
		k.Notify(event.String, "setrange")
	}
	return c.ReplyInt(len(str.Bytes(&k)))
}

func getRange(c *command.Call) error {
	start, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	end, err := command.Int(c.Args[3])
	if err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	value := str.Bytes(&k)
	// Unlike a list's, a string's end stops at the first byte rather than before it.
	if crossed := start < 0 && end < 0 && start > end; !crossed && end < -int64(len(value)) {
		end = 0
	} else if crossed {
		value = nil
	}
	first, count := command.Range(start, end, len(value))
	c.Reply.BulkBorrowed(value[first : first+count])
	return nil
}
