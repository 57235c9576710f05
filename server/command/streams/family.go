// Package streams is the commands on streams and their consumer groups.
package streams

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/stream"
)

const (
	fastWrite = command.Write | command.Fast

	reads   = command.RO | command.Access
	updates = command.RW | command.Update
	deletes = command.RW | command.Delete

	// Which lookups count as keyspace hits follows Redis, not whether they write.
	counted   = store.Touch | store.Count
	uncounted = store.Touch

	policySyntax = "[KEEPREF|DELREF|ACKED]"
	idsSyntax    = "<IDS numids:int id...>"
)

// Family returns the commands.
func Family() command.Family {
	return command.Family{
		Group: "stream", ACL: command.ACLStream, Collections: true,
		Specs: slices.Concat(addSpecs(), deleteSpecs(), rangeSpecs(), readSpecs(), groupSpecs(),
			pendingSpecs(), claimSpecs(), producerSpecs(), infoSpecs()),
	}
}

// openExisting opens the stream of a command that refuses a missing key.
func openExisting(c *command.Call, s *stream.Stream, name []byte, access store.Access) error {
	if err := s.Open(c.DB, name, access); err != nil || s.Exists() {
		return err
	}
	return command.ErrNoSuchKey
}

// editGroup opens the group that a command names after its key.
func editGroup(c *command.Call, s *stream.Stream, access store.Access) (stream.Group, error) {
	if err := s.Open(c.DB, c.Args[1], access); err != nil {
		return stream.Group{}, err
	}
	g, found := s.EditGroup(c.Args[2])
	if !found {
		return g, noKeyOrGroup(c.Args[1], c.Args[2])
	}
	return g, nil
}

func quoted(arg []byte) string { return "'" + command.Excerpt(arg, len(arg)) + "'" }

func noKeyOrGroup(key, group []byte) command.Error {
	return command.Error("NOGROUP No such key " + quoted(key) + " or consumer group " + quoted(group))
}

func noGroup(key, group []byte) command.Error {
	return command.Error("NOGROUP No such consumer group " + quoted(group) + " for key name " + quoted(key))
}

// countChanges counts changes to groups and producers, which the store leaves to us.
func countChanges(c *command.Call, count int) { c.DB.Store().CountChanges(count) }

func replyID(c *command.Call, id stream.ID) {
	var text stream.IDText
	c.Reply.Bulk(id.Text(&text))
}

func replyIDs(c *command.Call, ids []stream.ID) {
	c.Reply.Array(len(ids))
	for _, id := range ids {
		replyID(c, id)
	}
}

func replyEntry(c *command.Call, at *stream.Cursor) {
	c.Reply.Array(2)
	replyIDAndContent(c, at)
}

func replyIDAndContent(c *command.Call, at *stream.Cursor) {
	replyID(c, at.ID)
	var scratch listpack.Scratch
	content := at.Content()
	c.Reply.Array(content.Len)
	for range content.Len {
		c.Reply.Bulk(content.Next().Text(&scratch))
	}
}
