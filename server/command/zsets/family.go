// Package zsets is the commands on sorted sets.
package zsets

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/zset"
)

const (
	grows = command.Write | command.DenyOOM

	reads      = command.RO | command.Access
	overwrites = command.OW | command.Update
	takes      = command.RW | command.Access | command.Delete
)

// Family returns the commands.
func Family() command.Family {
	return command.Family{
		Group: "sorted-set", ACL: command.ACLSortedSet, Collections: true,
		Specs: slices.Concat(memberSpecs(), rangeSpecs(), popSpecs(), sampleSpecs(), algebraSpecs()),
	}
}

// listing writes the members of a reply, with or without their scores.
type listing struct {
	reply  *resp.Writer
	scores bool
	nested bool // a member and its score are an array of their own
}

func newListing(c *command.Call, withScores bool) listing {
	return listing{c.Reply, withScores, withScores && c.Reply.Protocol() > 2}
}

// length is the number of elements that count members make.
func (l listing) length(count int) int {
	if l.scores && !l.nested {
		return 2 * count
	}
	return count
}

func (l listing) add(member []byte, score float64) {
	if l.nested {
		l.reply.Array(2)
	}
	if l.reply.Bulk(member); l.scores {
		l.reply.Double(score)
	}
}

// replyRange writes a whole array.
func (l listing) replyRange(z zset.Set, first, count int, reverse bool) {
	l.reply.Array(l.length(count))
	z.Range(first, count, reverse, l.add)
}
