package command

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

// ReplyText writes a member, field or value as a bulk string.
func (c *Call) ReplyText(t collection.Text) {
	if bytes, integer := t.Form(); bytes != nil {
		c.Reply.Bulk(bytes)
	} else {
		c.Reply.BulkInt(integer)
	}
}

// ReplyTexts writes texts one after another, without a header.
func (c *Call) ReplyTexts(texts []collection.Text) {
	for _, t := range texts {
		c.ReplyText(t)
	}
}

// StoreResult ends a command such as SINTERSTORE. It gives the destination the
// value of length elements that was built on the scratch key, or deletes it if
// there are none, and replies with the length.
func (c *Call) StoreResult(destination []byte, result *store.Key, length int, class event.Class, eventName string) error {
	if length == 0 {
		result.Delete()
		c.DB.DeleteDestination(destination)
	} else {
		k := c.DB.Write(destination)
		k.Take(result, store.NoDeadline)
		k.Notify(class, eventName)
	}
	return c.ReplyInt(length)
}

// ReplyScan replies to SSCAN or HSCAN with those of the found members, of width
// texts each, that the options let through.
func (c *Call) ReplyScan(next table.Cursor, options *ScanOptions, found []collection.Text, width int) error {
	if options.filters {
		var scratch listpack.Scratch
		kept := found[:0]
		for ; len(found) > 0; found = found[width:] {
			if options.Matches(found[0].Bytes(&scratch)) {
				kept = append(kept, found[:width]...)
			}
		}
		found = kept
	}
	c.ReplyCursor(next)
	c.Reply.Array(len(found))
	c.ReplyTexts(found)
	return nil
}
