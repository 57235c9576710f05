package lists

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
)

func editSpecs() []*command.Spec {
	removes := command.KeyAt(1, command.RW|command.Delete)
	return []*command.Spec{{
		Name: "lset", Since: "1.0.0", Summary: "Replace the element at an index.", Syntax: "key index:int element",
		Arity: 4, Flags: grows | command.Brief, Keys: command.KeyAt(1, command.RW|command.Update), Run: set,
	}, {
		Name: "linsert", Since: "2.2.0", Summary: "Add an element beside the first one that equals a pivot.",
		Syntax: "key <BEFORE|AFTER> pivot element",
		Arity:  5, Flags: grows, Keys: command.KeyAt(1, command.RW|command.Insert), Run: insert,
	}, {
		Name: "lrem", Since: "1.0.0", Summary: "Remove elements that equal a value.", Syntax: "key count:int element",
		Arity: 4, Flags: command.Write, Keys: removes, Run: remove,
	}, {
		Name: "ltrim", Since: "1.0.0", Summary: "Keep only the elements between two indexes.", Syntax: "key start:int stop:int",
		Arity: 4, Flags: command.Write | command.Brief, Keys: removes, Run: trim,
	}}
}

func set(c *command.Call) error {
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if !l.Exists() {
		return command.ErrNoSuchKey
	}
	at, err := parseIndex(c.Args[2], l.Len())
	if err != nil {
		return err
	}
	if at < 0 && c.Replayed() { // Redis cuts the index to 32 bits, and sends it as it came.
		index, _ := command.Int(c.Args[2])
		at = positionOf(int64(int32(index)), l.Len())
	}
	if at < 0 {
		return command.Error("ERR index out of range")
	}
	l.Set(at, c.Args[3])
	l.Notify(event.List, "lset")
	return c.ReplyOK()
}

func insert(c *command.Call) error {
	after := command.Is(c.Args[2], "after")
	if !after && !command.Is(c.Args[2], "before") {
		return command.ErrSyntax
	}
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if !l.Exists() {
		return c.ReplyInt(0)
	}
	at := l.Index(c.Args[3])
	if at < 0 {
		return c.ReplyInt(-1)
	}
	if after {
		at++
	}
	l.Insert(at, c.Args[4])
	l.Notify(event.List, "linsert")
	return c.ReplyInt(l.Len())
}

func remove(c *command.Call) error {
	count, err := command.IntIn(c.Args[2], -math.MaxInt64, math.MaxInt64)
	if err != nil && c.Replayed() { // Redis 7.0 takes the least integer too.
		count, err = command.Int(c.Args[2])
		count = max(count, -math.MaxInt64)
	}
	if err != nil {
		return err
	}
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if !l.Exists() {
		return c.ReplyInt(0)
	}
	end := list.Head
	if count < 0 {
		end, count = list.Tail, -count
	} else if count == 0 {
		count = math.MaxInt64
	}
	removed := l.Remove(end, c.Args[3], int(count))
	if removed > 0 {
		finishRemoval(&l, "lrem")
	}
	return c.ReplyInt(removed)
}

func trim(c *command.Call) error {
	start, stop, err := parseBounds(c)
	if err != nil {
		return err
	}
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if l.Exists() {
		// Redis lets WATCH see even a trim that removes nothing.
		l.Announce()
		first, count := command.Range(start, stop, l.Len())
		l.Drop(list.Tail, l.Len()-first-count)
		l.Drop(list.Head, first)
		finishRemoval(&l, "ltrim")
	}
	return c.ReplyOK()
}
