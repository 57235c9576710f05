package lists

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
)

func pushSpecs() []*command.Spec {
	spec := func(name, since, summary string, end list.End, creates bool) *command.Spec {
		return &command.Spec{
			Name: name, Since: since, Summary: summary, Syntax: "key element...",
			Arity: -3, Flags: grows | command.Fast, Keys: command.KeyAt(1, command.RW|command.Insert),
			Run: func(c *command.Call) error { return push(c, end, creates) },
		}
	}
	return []*command.Spec{
		spec("lpush", "1.0.0", "Add elements at the head of a list.", list.Head, true),
		spec("rpush", "1.0.0", "Add elements at the tail of a list.", list.Tail, true),
		spec("lpushx", "2.2.0", "Add elements at the head of a list that exists.", list.Head, false),
		spec("rpushx", "2.2.0", "Add elements at the tail of a list that exists.", list.Tail, false),
	}
}

func push(c *command.Call, end list.End, creates bool) error {
	var l list.List
	if err := l.Open(c.DB, c.Args[1], store.ForWriting); err != nil {
		return err
	}
	if creates || l.Exists() {
		l.Push(end, c.Args[2:]...)
		l.Notify(event.List, byEnd(end, "lpush", "rpush"))
	}
	return c.ReplyInt(l.Len())
}
