package store

import (
	"iter"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/table"
)

// NewBySlot returns a cluster node's store: one database, which can count, list
// and delete the keys of a slot without looking at the others. Only such a store
// may be asked about a slot.
func NewBySlot(types ...Type) *Store { return newStore(1, true, types) }

// BySlot reports whether NewBySlot made the store.
func (s *Store) BySlot() bool { return s.dbs[0].slotLens != nil }

// AllSlots stands for the whole database, in any store.
const AllSlots = -1

// slotLens is the number of keys in each slot.
type slotLens [slot.Count]int

func (space *keyspace) countInSlot(hash table.Hash, delta int) {
	if space.slotLens != nil {
		space.slotLens[hash.Slot()] += delta
	}
}

// SlotLen is Len for one slot.
func (db *DB) SlotLen(number int) int { return db.slotLens[number] }

// NamesIn is Names for one slot or for AllSlots.
func (db *DB) NamesIn(number int) iter.Seq[[]byte] {
	const batch = 256
	if number == AllSlots {
		return db.Names
	}
	return func(yield func([]byte) bool) {
		for k := range db.SlotKeys(number, batch) {
			if !db.store.Expired(k.Deadline()) && !yield(k.name) {
				return
			}
		}
	}
}

// SlotKeys yields the keys of a slot, expired ones included, and reads about
// batch of them at a time. The store must not change meanwhile.
func (db *DB) SlotKeys(number, batch int) iter.Seq[*Key] {
	return func(yield func(*Key) bool) {
		s, k := db.store, Key{db: db}
		for cursor, more := table.Cursor(0), db.SlotLen(number) > 0; more; more = cursor != 0 {
			s.entries, cursor = db.keys.ScanSlot(number, cursor, batch, s.entries[:0])
			for _, e := range s.entries {
				k.name = e.Key()
				if k.setEntry(e); !yield(&k) {
					return
				}
			}
		}
	}
}

// DropFromSlot deletes some dozens of a slot's keys. They live on at another node,
// so no events are sent. Each has an effect of the given command. It needs no cursor,
// because the segments that it has emptied merge.
func (db *DB) DropFromSlot(number int, command string) {
	const keysPerStep = 64
	s := db.store
	s.entries, _ = db.keys.ScanSlot(number, 0, keysPerStep, s.entries[:0])
	s.garbage.deferAll = true
	for _, e := range s.entries {
		name := s.ownName(e)
		k := Key{db: db, name: name, hash: db.keys.HashOf(name), entry: e, body: e.Value()}
		k.Delete()
		db.PropagateExpiry(command).Arg(name)
	}
	s.garbage.deferAll = false
}
