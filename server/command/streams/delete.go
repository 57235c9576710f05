package streams

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/stream"
)

func deleteSpecs() []*command.Spec {
	const flags = fastWrite | command.WakesNobody
	return []*command.Spec{{
		Name: "xdel", Since: "5.0.0", Summary: "Delete entries from a stream.", Syntax: "key id...",
		Arity: -3, Flags: flags, Keys: command.KeyAt(1, deletes), Run: xdel,
	}, {
		Name: "xdelex", Since: "8.2.0", Summary: "Delete entries, with a rule for those that groups still refer to.",
		Syntax: "key " + policySyntax + " " + idsSyntax,
		Arity:  -5, Flags: flags, Keys: command.KeyAt(1, deletes), Run: xdelex,
	}, {
		Name: "xackdel", Since: "8.2.0", Summary: "Acknowledge entries for a group and delete them.",
		Syntax: "key group " + policySyntax + " " + idsSyntax,
		Arity:  -6, Flags: flags, Keys: command.KeyAt(1, updates|deletes), Run: xackdel,
	}}
}

// What XDELEX and XACKDEL reply for each ID.
const (
	outcomeMissing = -1
	outcomeDeleted = 1
	outcomeSpared  = 2
)

func policyOf(keyword []byte) (policy stream.RefPolicy, ok bool) {
	switch string(keyword) {
	case "keepref":
		return stream.KeepRef, true
	case "delref":
		return stream.DelRef, true
	case "acked":
		return stream.Acked, true
	}
	return stream.KeepRef, false
}

func xdel(c *command.Call) error {
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], uncounted); err != nil {
		return err
	}
	if !s.Exists() {
		return c.ReplyInt(0)
	}
	var buffer idBuffer
	ids, err := parseIDs(buffer[:0], c.Args[2:])
	if err != nil {
		return err
	}
	before := s.Len()
	for _, id := range ids {
		s.Delete(id)
	}
	notifyIfShorter(&s, before)
	return c.ReplyInt(before - s.Len())
}

func notifyIfShorter(s *stream.Stream, before int) {
	if s.Len() < before {
		s.Key.Notify(event.Stream, "xdel")
	}
}

// parseDeletion returns the policy and the IDs, which are not checked yet.
func parseDeletion(args [][]byte) (policy stream.RefPolicy, ids [][]byte, err error) {
	var word command.Keyword
	for hasPolicy := false; len(args) > 0; {
		keyword := word.Of(args[0])
		if given, ok := policyOf(keyword); ok && !hasPolicy {
			policy, hasPolicy, args = given, true, args[1:]
			continue
		}
		if string(keyword) != "ids" || len(args) < 2 {
			return policy, nil, command.ErrSyntax
		}
		count, err := command.IntAtLeast(args[1], 1, command.Error("ERR Number of IDs must be a positive integer"))
		if err != nil {
			return policy, nil, err
		}
		if count > int64(len(args)-2) {
			return policy, nil, command.Error("ERR The `numids` parameter must match the number of arguments")
		}
		ids, args = args[2:2+count], args[2+count:]
	}
	if ids == nil {
		return policy, nil, command.Error("ERR IDS option is required")
	}
	return policy, ids, nil
}

func replyAllMissing(c *command.Call, count int) error {
	c.Reply.Array(count)
	for range count {
		c.Reply.Int(outcomeMissing)
	}
	return nil
}

func propagateAck(c *command.Call, group []byte, id stream.ID) {
	appendID(c.PropagateAs("XACK").Arg(c.Args[1]).Arg(group), id)
}

// deleteUnder deletes an entry if the policy lets it, with the effects of XACK and
// XDEL. It also reports whether that took the ID off a pending list.
func deleteUnder(c *command.Call, s *stream.Stream, policy stream.RefPolicy, id stream.ID) (outcome int64, acked bool) {
	if policy == stream.Acked && s.Needed(id) {
		return outcomeSpared, false
	}
	acked = policy == stream.DelRef && s.AckEverywhere(id, func(group []byte, id stream.ID) { propagateAck(c, group, id) })
	if s.Delete(id) {
		appendID(c.PropagateAs("XDEL").Arg(c.Args[1]), id)
		return outcomeDeleted, acked
	}
	return outcomeMissing, acked
}

func xdelex(c *command.Call) error {
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], uncounted); err != nil {
		return err
	}
	policy, idArgs, err := parseDeletion(c.Args[2:])
	if err != nil {
		return err
	}
	if !s.Exists() {
		return replyAllMissing(c, len(idArgs))
	}
	var buffer idBuffer
	ids, err := parseIDs(buffer[:0], idArgs)
	if err != nil {
		return err
	}
	before := s.Len()
	c.Reply.Array(len(ids))
	for _, id := range ids {
		outcome, acked := deleteUnder(c, &s, policy, id)
		if acked && outcome != outcomeDeleted {
			countChanges(c, 1)
		}
		c.Reply.Int(outcome)
	}
	notifyIfShorter(&s, before)
	return nil
}

func xackdel(c *command.Call) error {
	var s stream.Stream
	if err := s.Open(c.DB, c.Args[1], counted); err != nil {
		return err
	}
	policy, idArgs, err := parseDeletion(c.Args[3:])
	if err != nil {
		return err
	}
	g, found := s.EditGroup(c.Args[2])
	if !found {
		return replyAllMissing(c, len(idArgs))
	}
	var buffer idBuffer
	ids, err := parseIDs(buffer[:0], idArgs)
	if err != nil {
		return err
	}
	before := s.Len()
	c.Reply.Array(len(ids))
	for _, id := range ids {
		if !g.Ack(id) {
			c.Reply.Int(outcomeMissing)
			continue
		}
		propagateAck(c, c.Args[2], id)
		outcome, _ := deleteUnder(c, &s, policy, id)
		if outcome != outcomeDeleted {
			countChanges(c, 1)
		}
		// Here an entry that was already gone counts as deleted.
		c.Reply.Int(max(outcome, outcomeDeleted))
	}
	notifyIfShorter(&s, before)
	return nil
}
