package streams

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

func infoSpecs() []*command.Spec {
	key := command.KeyAt(2, reads)
	return []*command.Spec{{
		Name: "xinfo", Since: "5.0.0", Summary: "Ask about a stream, its groups or their consumers.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "consumers", Since: "5.0.0", Summary: "Describe the consumers of a group.", Syntax: "key group",
			Arity: 4, Flags: command.ReadOnly, Tips: []string{command.TipRandomOutput}, Keys: key, Run: infoConsumers,
		}, {
			Name: "groups", Since: "5.0.0", Summary: "Describe the groups of a stream.", Syntax: "key",
			Arity: 3, Flags: command.ReadOnly, Keys: key, Run: infoGroups,
		}, {
			Name: "stream", Since: "5.0.0", Summary: "Describe a stream, or with FULL list what it holds.",
			Syntax: "key [FULL [COUNT count:int]]",
			Arity:  -3, Flags: command.ReadOnly, Keys: key, Run: infoStream,
		}, command.Help("5.0.0", 0)},
	}}
}

func intField[T int | int32 | int64](c *command.Call, name string, value T) {
	c.Reply.BulkString(name)
	c.Reply.Int(int64(value))
}

func idField(c *command.Call, name string, id stream.ID) {
	c.Reply.BulkString(name)
	replyID(c, id)
}

// beginNamed opens a map of that many fields with the first, a name.
func beginNamed(c *command.Call, fields int, name []byte) {
	c.Reply.Map(fields)
	c.Reply.BulkString("name")
	c.Reply.Bulk(name)
}

func beginList(c *command.Call, name string, length int) {
	c.Reply.BulkString(name)
	c.Reply.Array(length)
}

func countField(c *command.Call, name string, count int64, known bool) {
	if c.Reply.BulkString(name); known {
		c.Reply.Int(count)
	} else {
		c.Reply.Null()
	}
}

func positionFields(c *command.Call, g *stream.Group) {
	idField(c, "last-delivered-id", g.LastID())
	countField(c, "entries-read", g.EntriesRead(), g.EntriesRead() != stream.UnknownCount)
	lag, known := g.Lag()
	countField(c, "lag", lag, known)
}

func infoConsumers(c *command.Call) error {
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[2], counted); err != nil {
		return err
	}
	g, found := s.Group(c.Args[3])
	if !found {
		return noGroup(c.Args[2], c.Args[3])
	}
	c.Reply.Array(g.ConsumerCount())
	for _, consumer := range g.Consumers(false) {
		inactive := int64(-1)
		if consumer.Active() != stream.Never {
			inactive = c.Now() - consumer.Active()
		}
		beginNamed(c, 4, g.NameOf(consumer))
		intField(c, "pending", consumer.PendingCount())
		intField(c, "idle", max(c.Now()-consumer.Seen(), 0))
		intField(c, "inactive", inactive)
	}
	return nil
}

func infoGroups(c *command.Call) error {
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[2], counted); err != nil {
		return err
	}
	c.Reply.Array(s.GroupCount())
	for g := range s.Groups {
		beginNamed(c, 6, g.Name())
		intField(c, "consumers", g.ConsumerCount())
		intField(c, "pending", g.PendingCount())
		positionFields(c, &g)
	}
	return nil
}

// parseFull returns how many items of each list XINFO STREAM shows, or 0 without FULL.
func parseFull(c *command.Call) (int64, error) {
	const countDefault = 10
	switch args := c.Args[3:]; {
	case len(args) == 0:
		return 0, nil
	case len(args) == 1 && command.Is(args[0], "full"):
		return countDefault, nil
	case len(args) != 3 || !command.Is(args[0], "full") || !command.Is(args[1], "count"):
		return 0, c.SubcommandError()
	}
	switch count, err := command.Int(c.Args[5]); {
	case count < 0:
		return countDefault, nil
	case count == 0:
		return unlimited, err
	default:
		return count, nil
	}
}

func infoStream(c *command.Call) error {
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[2], counted); err != nil {
		return err
	}
	shown, err := parseFull(c)
	if err != nil {
		return err
	}
	at := s.Cursor()
	if shown == 0 {
		beginStream(c, &s, 3)
		intField(c, "groups", s.GroupCount())
		entryField(c, "first-entry", &at, at.Seek(stream.ID{}))
		entryField(c, "last-entry", &at, at.SeekBack(stream.MaxID()))
		return nil
	}
	beginStream(c, &s, 2)
	if c.Reply.BulkString("entries"); at.Seek(stream.ID{}) {
		replyEntries(c, &at, s.LastID(), shown, forward)
	} else {
		c.Reply.Array(0)
	}
	beginList(c, "groups", s.GroupCount())
	for g := range s.Groups {
		replyFullGroup(c, &g, shown)
	}
	return nil
}

// beginStream opens the reply of XINFO STREAM, to which the caller adds more fields.
func beginStream(c *command.Call, s *stream.Stream, more int) {
	stats := s.ProducerStats()
	c.Reply.Map(13 + more)
	intField(c, "length", s.Len())
	intField(c, "radix-tree-keys", s.NodeCount())
	intField(c, "radix-tree-nodes", s.IndexPageCount())
	idField(c, "last-generated-id", s.LastID())
	idField(c, "max-deleted-entry-id", s.MaxDeletedID())
	intField(c, "entries-added", s.Added())
	idField(c, "recorded-first-entry-id", s.FirstID())
	intField(c, "idmp-duration", s.Window().Seconds)
	intField(c, "idmp-maxsize", s.Window().Tokens)
	intField(c, "pids-tracked", stats.Producers)
	intField(c, "iids-tracked", stats.Tokens)
	intField(c, "iids-added", stats.Recorded)
	intField(c, "iids-duplicates", stats.Duplicates)
}

func entryField(c *command.Call, name string, at *stream.Cursor, found bool) {
	if c.Reply.BulkString(name); found {
		replyEntry(c, at)
	} else {
		c.Reply.Null()
	}
}

func replyFullGroup(c *command.Call, g *stream.Group, shown int64) {
	beginNamed(c, 8, g.Name())
	positionFields(c, g)
	intField(c, "pel-count", g.PendingCount())
	intField(c, "nacked-count", g.ReleasedCount())
	left := min(int(shown), g.PendingCount())
	beginList(c, "pending", left)
	for id, last := range g.Pending(stream.ID{}) {
		replyDelivery(c, g, id, last, last.Time)
		if left--; left == 0 {
			break
		}
	}
	beginList(c, "consumers", g.ConsumerCount())
	for _, consumer := range g.Consumers(false) {
		replyFullConsumer(c, g, consumer, shown)
	}
}

func replyFullConsumer(c *command.Call, g *stream.Group, consumer stream.Consumer, shown int64) {
	beginNamed(c, 5, g.NameOf(consumer))
	intField(c, "seen-time", consumer.Seen())
	intField(c, "active-time", consumer.Active())
	intField(c, "pel-count", consumer.PendingCount())
	left := min(int(shown), consumer.PendingCount())
	beginList(c, "pending", left)
	for id, last := range g.PendingOf(consumer, stream.ID{}) {
		c.Reply.Array(3)
		replyID(c, id)
		c.Reply.Int(last.Time)
		c.Reply.Int(last.Count)
		if left--; left == 0 {
			break
		}
	}
}
