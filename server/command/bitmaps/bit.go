package bitmaps

import (
	"github.com/kermes-db/kermes/encoding/bitmap"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func bitSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "setbit", Since: "2.2.0", Summary: "Set or clear one bit of a string, growing it as needed, and reply with the old bit.",
		Syntax: "key offset:int value:int",
		Arity:  4, Flags: write | command.Brief, Keys: command.KeyAt(1, updates), Member: 2, Run: setBit,
	}, {
		Name: "getbit", Since: "2.2.0", Summary: "Read one bit of a string.", Syntax: "key offset:int",
		Arity: 3, Flags: command.ReadOnly | command.Fast, Keys: command.KeyAt(1, reads), Member: 2, Run: getBit,
	}}
}

func setBit(c *command.Call) error {
	offset, err := parseOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	bit := c.Args[3]
	if string(bit) != "0" && string(bit) != "1" {
		return command.Error("ERR bit is not an integer or out of range")
	}
	k := c.DB.Write(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	data := str.Bytes(&k)
	old := bitmap.Get(data, offset)
	differs := old != int(bit[0]-'0')
	if !differs && offset/8 < len(data) {
		str.MarkPatched(&k)
		return c.ReplyInt(old)
	}
	if data = str.Patch(&k, offset/8, 1); differs {
		bitmap.Flip(data, offset)
	}
	k.Notify(event.String, "setbit")
	return c.ReplyInt(old)
}

func getBit(c *command.Call) error {
	offset, err := parseOffset(c, c.Args[2], 1)
	if err != nil {
		return err
	}
	data, err := read(c, c.Args[1])
	if err != nil {
		return err
	}
	return c.ReplyInt(bitmap.Get(data, offset))
}
