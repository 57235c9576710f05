package hash

import (
	"bytes"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/invariants"
	"github.com/kermes-db/kermes/store/table"
)

// DeadlineMax is the latest deadline that a command may give a field. It is Redis's, in the year 4199.
const DeadlineMax = 1<<46 - 1

// ExpectDeadlines gives a small hash the encoding name that Redis has for it once
// a command has tried to set a deadline. That is no change to the key.
func ExpectDeadlines(k *store.Key) {
	if k.Exists() && !k.Boxed() && k.Variant() == pairs {
		k.SetVariant(pairsEx)
	}
}

// retimePack follows a change to triples whose first deadline was earliest.
func retimePack(k *store.Key, earliest int64) {
	first := firstDeadline(collection.OpenPack(k.Inline()).Body)
	if first < earliest || earliest == store.NoDeadline {
		k.SetTimer(first)
	}
}

// retimeTable follows a change that left one field with the given deadline.
func retimeTable(k *store.Key, t table.Table, deadline int64) {
	switch {
	case t.DeadlineCount() == 0:
		k.SetTimer(store.NoDeadline)
	case deadline != store.NoDeadline:
		if timer := k.Timer(); timer == store.NoDeadline || deadline < timer {
			k.SetTimer(deadline)
		}
	}
}

// Expire deletes a field because of its deadline: replicas hear of it, and it
// does not count as a change. The caller sends the event.
func (f *Field) Expire(k *store.Key) {
	s := k.Store()
	defer s.SetChanges(s.Changes())
	noteExpired(k, collection.FromBytes(f.name))
	f.Delete(k)
}

func noteExpired(k *store.Key, name Text) {
	k.Store().Stats.ExpiredSubkeys++
	name.Propagate(k.DB().PropagateExpiry("HDEL").Arg(k.Name()))
}

// DeleteIfEmpty deletes a hash that has lost its last field, with the event.
func DeleteIfEmpty(k *store.Key) {
	if k.Exists() && Len(k) == 0 {
		k.DeleteEmptied()
	}
}

// ExpireDue deletes all expired fields, with their events, and the key if that leaves none.
func ExpireDue(k *store.Key) {
	for k.Exists() && k.Store().Expired(k.Timer()) && !k.Store().HoldExpired {
		expireSome(k)
	}
}

// OnTimer implements store.Timed.
func (Type) OnTimer(k *store.Key) {
	stats := &k.Store().Stats
	before := stats.ExpiredSubkeys
	expireSome(k)
	stats.ExpiredSubkeysActive += stats.ExpiredSubkeys - before
}

// expireSome deletes the expired fields of a pack, or of one segment of a table.
func expireSome(k *store.Key) {
	s := k.Store()
	defer s.SetChanges(s.Changes())
	var names [][]byte
	note := func(name Text) {
		if noteExpired(k, name); s.Notifies(event.Hash) {
			var scratch listpack.Scratch
			names = append(names, bytes.Clone(name.Bytes(&scratch)))
		}
	}
	if k.Boxed() {
		expireInTable(k, note)
	} else {
		expireInPack(k, note)
	}
	if len(names) > 0 {
		k.NotifySubkeys(event.Hash, "hexpired", names)
	}
	DeleteIfEmpty(k)
}

func expireInTable(k *store.Key, note func(name Text)) {
	var room [collection.BatchMax]table.Entry
	t := collection.TableOf(k)
	expired, _, _ := t.Expired(k.Store().Now(), room[:0])
	if k.Store().Snapshotting() {
		// The first Edit may freeze the hash, whose earliest deadline must then cover these.
		t.Postpone(expired)
	}
	for _, e := range expired {
		k.Edit()
		note(collection.FromBytes(e.Key()))
		t.Delete(e, t.Hash(e.Key()))
	}
	k.SetTimer(t.Earliest())
}

func expireInPack(k *store.Key, note func(name Text)) {
	pack := collection.OpenPack(k.Inline())
	end, count := 0, pack.Count
	for ; end < len(pack.Body); count-- {
		deadline, next := deadlineOf(pack.Body, end)
		if !k.Store().Expired(deadline) {
			break
		}
		name, _ := listpack.At(pack.Body, end)
		note(collection.FromElement(name))
		end = next
	}
	k.SetTimer(firstDeadline(pack.Body[end:]))
	if end > 0 {
		pack.Splice(k, 0, end, 0, count)
	}
	audit(k)
}

// audit checks a small hash in the invariants build.
func audit(k *store.Key) {
	if !invariants.Enabled {
		return
	}
	v, timer := Read(k), k.Timer()
	switch {
	case listpack.Count(v.body) != v.count*v.stride:
		panic("hash: wrong count")
	case k.Variant() == triples && !inDeadlineOrder(v.body):
		panic("hash: deadlines out of order")
	case v.hasDeadlines() != (timer != store.NoDeadline) || v.hasDeadlines() && timer > firstDeadline(v.body):
		panic("hash: wrong timer")
	}
}
