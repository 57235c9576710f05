// Package strings is the commands on string values.
package strings

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

const (
	fastRead  = command.ReadOnly | command.Fast
	write     = command.Write | command.DenyOOM
	fastWrite = write | command.Fast

	reads   = command.RO | command.Access
	updates = command.RW | command.Access | command.Update

	// ExpirySyntax is the four ways to give a deadline.
	ExpirySyntax = "EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time"
	matchSyntax  = "IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest"
)

// Family returns the commands.
func Family() command.Family {
	return command.Family{
		Group: "string", ACL: command.ACLString,
		Specs: slices.Concat(getSpecs(), setSpecs(), multiSpecs(), rangeSpecs(), counterSpecs(), increxSpecs(), lcsSpecs()),
	}
}

// ReplyValue replies with the string that a key holds, or null.
func ReplyValue(c *command.Call, k *store.Key) error {
	switch {
	case !k.Exists():
		c.Reply.Null()
	case k.Type() != store.TypeString:
		return store.ErrWrongType
	case k.Boxed():
		c.Reply.BulkBorrowed(str.Bytes(k))
	default:
		c.Reply.Bulk(k.Inline())
	}
	return nil
}
