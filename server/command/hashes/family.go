// Package hashes is the commands on hashes and on the deadlines of their fields.
//
// Which commands notice that a field has expired is Redis's choice. Those that
// read or test a named field delete it, and so does HRANDFIELD with all of them.
// Those that list fields or ask about deadlines pass over it. HLEN, HSET, HDEL
// and HEXPIRE take it for alive.
package hashes

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/hash"
)

const (
	fastRead  = command.ReadOnly | command.Fast
	fastWrite = command.Write | command.Fast
	grows     = fastWrite | command.DenyOOM

	reads   = command.RO | command.Access
	writes  = command.RW | command.Update
	updates = writes | command.Access
)

// family is the room that the commands of one server work in.
type family struct {
	texts collection.Buffer
	// The fields that the running command found expired, and those that it changed.
	expired, changed names
}

// Family returns the commands.
func Family() command.Family {
	h := &family{}
	return command.Family{
		Group: "hash", ACL: command.ACLHash, Collections: true,
		Specs: slices.Concat(h.readSpecs(), h.writeSpecs(), h.expirySpecs(), h.combinedSpecs()),
	}
}

// open points k at the command's key, which must be missing or hold a hash.
func open(c *command.Call, k *store.Key, access store.Access) error {
	k.Open(c.DB, c.Args[1], access)
	return k.Expect(store.TypeHash)
}

// names gathers fields for an event.
type names [][]byte

// notify sends the event if there are any, and forgets them.
func (n *names) notify(k *store.Key, eventName string) {
	if len(*n) == 0 {
		return
	}
	k.NotifySubkeys(event.Hash, eventName, *n)
	const retainedMax = 1 << 10
	clear(*n)
	if *n = (*n)[:0]; cap(*n) > retainedMax {
		*n = nil
	}
}

// notifyPairs sends an event about the names among names and values.
func (h *family) notifyPairs(k *store.Key, eventName string, pairs [][]byte) {
	if k.Store().Notifies(event.Hash) {
		for i := 0; i < len(pairs); i += 2 {
			h.changed = append(h.changed, pairs[i])
		}
		h.changed.notify(k, eventName)
	}
}

// findLive is Field.Find, after which an expired field is gone and in h.expired.
func (h *family) findLive(c *command.Call, k *store.Key, f *hash.Field, name []byte) {
	if f.Find(k, name); k.Store().Expired(f.Deadline()) {
		if k.Store().HoldExpired && c.Spec.Flags&command.Write == 0 {
			*f = hash.Field{}
			return
		}
		f.Expire(k)
		h.expired = append(h.expired, name)
	}
}

// reportExpired ends the lookups of a command that is older than field deadlines.
// There, Redis has no "hexpired" for the field that takes the key with it.
func (h *family) reportExpired(k *store.Key) {
	if last := len(h.expired) - 1; hash.Len(k) == 0 {
		h.expired[last], h.expired = nil, h.expired[:last]
	}
	h.expired.notify(k, "hexpired")
	hash.DeleteIfEmpty(k)
}

// openField opens the key and finds the field of a command that names one.
func (h *family) openField(c *command.Call, k *store.Key, f *hash.Field, access store.Access) error {
	if err := open(c, k, access); err != nil {
		return err
	}
	if h.findLive(c, k, f, c.Args[2]); len(h.expired) > 0 {
		h.reportExpired(k)
		f.Find(k, c.Args[2])
	}
	return nil
}

func replyValue(c *command.Call, f *hash.Field) {
	if f.Exists() {
		c.ReplyText(f.Value())
	} else {
		c.Reply.Null()
	}
}
