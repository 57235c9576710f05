package lists

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
)

func popSpecs() []*command.Spec {
	const (
		moveSyntax     = "source:key destination:key <LEFT|RIGHT> <LEFT|RIGHT>"
		multiPopSyntax = "numkeys:int key... <LEFT|RIGHT> [COUNT count:int]"
		waits          = command.Blocking | command.Brief
	)
	moves := command.KeyAt(1, takes).And(command.KeyAt(2, command.RW|command.Insert))
	return []*command.Spec{{
		Name: "lpop", Since: "1.0.0", Summary: "Take elements from the head of a list.", Syntax: "key [count:int]",
		Arity: -2, Flags: command.Write | command.Fast, Keys: command.KeyAt(1, takes),
		Run: func(c *command.Call) error { return pop(c, list.Head) },
	}, {
		Name: "rpop", Since: "1.0.0", Summary: "Take elements from the tail of a list.", Syntax: "key [count:int]",
		Arity: -2, Flags: command.Write | command.Fast, Keys: command.KeyAt(1, takes),
		Run: func(c *command.Call) error { return pop(c, list.Tail) },
	}, {
		Name: "blpop", Since: "2.0.0", Summary: "Take the head of the first list that has one, or wait for one.",
		Syntax: "key... timeout:float", Arity: -3, Flags: command.Write | waits, Keys: command.KeyRange(1, -2, 1, takes),
		Run: func(c *command.Call) error { return blockingPop(c, list.Head) },
	}, {
		Name: "brpop", Since: "2.0.0", Summary: "Take the tail of the first list that has one, or wait for one.",
		Syntax: "key... timeout:float", Arity: -3, Flags: command.Write | waits, Keys: command.KeyRange(1, -2, 1, takes),
		Run: func(c *command.Call) error { return blockingPop(c, list.Tail) },
	}, {
		Name: "lmpop", Since: "7.0.0", Summary: "Take elements from the first list that has any.", Syntax: multiPopSyntax,
		Arity: -4, Flags: command.Write, Keys: command.KeysCountedAt(1, takes), Run: multiPop,
	}, {
		Name: "blmpop", Since: "7.0.0", Summary: "Take elements from the first list that has any, or wait for some.",
		Syntax: "timeout:float " + multiPopSyntax,
		Arity:  -5, Flags: command.Write | command.Blocking, Keys: command.KeysCountedAt(2, takes), Run: multiPop,
	}, {
		Name: "lmove", Since: "6.2.0", Summary: "Move an element from an end of one list to an end of another.",
		Syntax: moveSyntax, Arity: 5, Flags: grows | command.Brief, Keys: moves, Run: moveBetweenNamedEnds,
	}, {
		Name: "blmove", Since: "6.2.0", Summary: "Move an element between the ends of two lists, or wait for one.",
		Syntax: moveSyntax + " timeout:float", Arity: 6, Flags: grows | waits, Keys: moves, Run: moveBetweenNamedEnds,
	}, {
		Name: "rpoplpush", Since: "1.2.0", Summary: "Move the tail of one list to the head of another.",
		Syntax: "source:key destination:key", Arity: 3, Flags: grows | command.Brief, Keys: moves, Run: moveTailToHead,
	}, {
		Name: "brpoplpush", Since: "2.2.0", Summary: "Move the tail of one list to the head of another, or wait for one.",
		Syntax: "source:key destination:key timeout:float", Arity: 4, Flags: grows | waits, Keys: moves, Run: moveTailToHead,
	}}
}

// take replies with count elements from an end, which the list has, and removes them.
func take(c *command.Call, l *list.List, end list.End, count int) {
	cursor := l.From(end)
	for range count {
		c.ReplyText(collection.FromElement(cursor.Step(end)))
	}
	l.Drop(end, count)
	finishRemoval(l, byEnd(end, "lpop", "rpop"))
}

func takeArray(c *command.Call, l *list.List, end list.End, wanted int64) (count int) {
	count = int(min(wanted, int64(l.Len())))
	if c.Reply.Array(count); count > 0 {
		take(c, l, end, count)
	}
	return count
}

func pop(c *command.Call, end list.End) (err error) {
	if len(c.Args) > 3 {
		return c.Spec.ArityError()
	}
	count, counted := int64(0), len(c.Args) == 3
	if counted {
		if count, err = command.IntAtLeast(c.Args[2], 0, command.ErrNotPositive); err != nil {
			return err
		}
	}
	var l list.List
	switch err := l.Open(c.DB, c.Args[1], store.ForWriting); {
	case err != nil:
		return err
	case l.Exists() && counted:
		takeArray(c, &l, end, count)
	case l.Exists():
		take(c, &l, end, 1)
	case counted:
		c.Reply.NullArray()
	default:
		c.Reply.Null()
	}
	return nil
}

// openFirst opens the first of the keys that exists, or else the last.
func openFirst(c *command.Call, l *list.List, names [][]byte) error {
	for _, name := range names {
		if err := l.Open(c.DB, name, store.ForWriting); err != nil || l.Exists() {
			return err
		}
	}
	return nil
}

func wait(c *command.Call, names [][]byte, deadline int64) error {
	return c.Block(command.Wait{Keys: names, Type: store.TypeList, Deadline: deadline})
}

func blockingPop(c *command.Call, end list.End) error {
	names := c.Args[1 : len(c.Args)-1]
	deadline, err := c.Timeout(c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	var l list.List
	if err := openFirst(c, &l, names); err != nil {
		return err
	}
	if !l.Exists() {
		return wait(c, names, deadline)
	}
	c.Reply.Array(2)
	c.Reply.Bulk(l.Name())
	take(c, &l, end, 1)
	c.PropagateAs(byEnd(end, "LPOP", "RPOP")).Arg(l.Name())
	return nil
}

func blocks(c *command.Call) bool { return c.Spec.Flags&command.Blocking != 0 }

func multiPop(c *command.Call) error {
	args := c.Args[1:]
	if blocks(c) {
		args = args[1:]
	}
	request, err := command.ParseMultiPop(args, "left", "right")
	if err != nil {
		return err
	}
	var deadline int64
	if blocks(c) {
		if deadline, err = c.Timeout(c.Args[1]); err != nil {
			return err
		}
	}
	var l list.List
	switch err := openFirst(c, &l, request.Keys); {
	case err != nil:
		return err
	case !l.Exists() && blocks(c):
		return wait(c, request.Keys, deadline)
	case !l.Exists():
		c.Reply.NullArray()
		return nil
	}
	end := list.Head
	if request.FromLast {
		end = list.Tail
	}
	c.Reply.Array(2)
	c.Reply.Bulk(l.Name())
	count := takeArray(c, &l, end, request.Count)
	c.PropagateAs(byEnd(end, "LPOP", "RPOP")).Arg(l.Name()).Int(int64(count))
	return nil
}

func parseEnd(arg []byte) (end list.End, ok bool) {
	if command.Is(arg, "left") {
		return list.Head, true
	}
	return list.Tail, command.Is(arg, "right")
}

func moveBetweenNamedEnds(c *command.Call) error {
	from, fromOK := parseEnd(c.Args[3])
	to, toOK := parseEnd(c.Args[4])
	if !fromOK || !toOK {
		return command.ErrSyntax
	}
	return move(c, from, to, "LMOVE")
}

func moveTailToHead(c *command.Call) error { return move(c, list.Tail, list.Head, "RPOPLPUSH") }

// move propagates a blocking form as plainName, without its timeout.
func move(c *command.Call, from, to list.End, plainName string) (err error) {
	var deadline int64
	if blocks(c) {
		if deadline, err = c.Timeout(c.Args[len(c.Args)-1]); err != nil {
			return err
		}
	}
	var source, other list.List
	switch err := source.Open(c.DB, c.Args[1], store.ForWriting); {
	case err != nil:
		return err
	case !source.Exists() && blocks(c) && c.MayBlock:
		return wait(c, c.Args[1:2], deadline)
	case !source.Exists():
		return c.ReplyNull()
	}
	target := &source
	if string(c.Args[1]) != string(c.Args[2]) {
		if target = &other; other.Open(c.DB, c.Args[2], store.ForWriting) != nil {
			return store.ErrWrongType
		}
	}
	var room [256]byte
	var scratch listpack.Scratch
	cursor := source.From(from)
	value := append(room[:0], cursor.Step(from).Text(&scratch)...)
	source.Drop(from, 1)
	target.Push(to, value)
	target.Notify(event.List, byEnd(to, "lpush", "rpush"))
	finishRemoval(&source, byEnd(from, "lpop", "rpop"))
	c.DB.Store().CountChanges(-1)
	if c.Reply.Bulk(value); blocks(c) {
		c.PropagateAs(plainName).Args(c.Args[1 : len(c.Args)-1])
	}
	return nil
}
