package keyspace

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

func searchSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "keys", Since: "1.0.0", Summary: "List every key that matches a pattern, in one step.", Syntax: "pattern:pattern",
		Arity: 2, Flags: command.ReadOnly, ACL: command.ACLDangerous,
		Tips: []string{command.TipAllShards, command.TipRandomOrder}, Run: keys,
	}, {
		Name: "scan", Since: "2.8.0", Summary: "List the keys a few at a time.",
		Syntax: "cursor:int [MATCH pattern:pattern] [COUNT count:int] [TYPE type]",
		Arity:  -2, Flags: command.ReadOnly,
		Tips: []string{command.TipRandomOutput, "request_policy:special", command.TipSpecialReply}, Run: scan,
	}, {
		Name: "randomkey", Since: "1.0.0", Summary: "Name a key at random.",
		Arity: 1, Flags: command.ReadOnly | command.Brief,
		Tips: []string{command.TipAllShards, command.TipSpecialReply, command.TipRandomOutput}, Run: randomKey,
	}}
}

func keys(c *command.Call) error {
	pattern, header, count := command.NewPattern(c.Args[1]), c.Reply.Defer(), 0
	for name := range c.DB.NamesIn(c.SlotOf(pattern)) {
		if c.Reply.Overflowed() {
			break
		}
		if pattern.Matches(name) {
			c.Reply.Bulk(name)
			count++
		}
	}
	c.Reply.SetArray(header, count)
	return nil
}

func scan(c *command.Call) error {
	cursor, err := command.ParseCursor(c.Args[1])
	if err != nil {
		return err
	}
	options, err := c.ScanOptions(c.Args[2:])
	if err != nil {
		return err
	}
	next, found := c.DB.Scan(c.SlotOf(options.Pattern), cursor, options.Count)
	c.CommitExpiries()
	c.ReplyCursor(next)
	header, count := c.Reply.Defer(), 0
	for name, id := range found.All {
		if options.Matches(name) && hasType(c.DB.Store(), id, options.Type) {
			c.Reply.Bulk(name)
			count++
		}
	}
	c.Reply.SetArray(header, count)
	return nil
}

func hasType(s *store.Store, id store.TypeID, wanted []byte) bool {
	return wanted == nil || command.Is(wanted, s.TypeOf(id).Name())
}

func randomKey(c *command.Call) error {
	name, found := c.DB.RandomName()
	if c.CommitExpiries(); !found {
		return c.ReplyNull()
	}
	c.Reply.Bulk(name)
	return nil
}
