package store

import (
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

// Sampled is a key drawn at random. It is valid until the store changes.
type Sampled struct {
	db    *DB
	entry table.Entry
}

// Sample appends about count keys at random, or that many of those with a deadline.
func (db *DB) Sample(count int, withDeadline bool, found []Sampled) []Sampled {
	s := db.store
	if withDeadline {
		s.entries = db.keys.SampleWithDeadline(count, s.entries[:0])
	} else {
		s.entries = db.keys.Sample(count, s.entries[:0])
	}
	for _, e := range s.entries {
		found = append(found, Sampled{db, e})
	}
	return found
}

// Coldness is higher for a key that its Usage says is less worth keeping. It is below 1<<24.
func (k Sampled) Coldness() int64 { return k.db.store.usage.coldness(body(k.entry.Value()).access()) }

// Deadline is the key's, or NoDeadline.
func (k Sampled) Deadline() int64 { return k.entry.Deadline() }

// Open points a handle at the key, for reading only. It may have expired.
func (k Sampled) Open(handle *Key) {
	*handle = Key{db: k.db, name: k.entry.Key()}
	handle.setEntry(k.entry)
}

// Victim is a key chosen for eviction. Unlike a Sampled it may be kept while the store changes.
type Victim struct {
	db       *DB
	ref      arena.Ref
	hash     table.Hash
	deadline int64
	access   stamp
}

// Victim remembers the key as it is now.
func (k Sampled) Victim() Victim {
	return Victim{k.db, k.entry.Ref(), k.db.keys.HashOf(k.entry.Key()), k.entry.Deadline(), body(k.entry.Value()).access()}
}

// Evict deletes the key and reports whether it did, which it does not if the
// key is gone, has been used, or has another deadline than when it was chosen.
func (v *Victim) Evict() bool {
	e := v.db.keys.Revisit(v.hash, v.ref)
	if !e.Exists() || body(e.Value()).access() != v.access || e.Deadline() != v.deadline {
		return false
	}
	s := v.db.store
	k := Key{db: v.db, name: s.ownName(e), hash: v.hash, entry: e, body: e.Value()}
	s.Stats.EvictedKeys++
	k.discard(event.Evicted, "evicted")
	s.Effects.CommitEach()
	return true
}
