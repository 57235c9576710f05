package store

import "slices"

// Sibling returns an empty store like this one, for another goroutine to fill.
// Nothing expires in it.
func (s *Store) Sibling() *Store {
	types := slices.DeleteFunc(slices.Clone(s.types[:]), func(t Type) bool { return t == nil })
	other := newStore(len(s.dbs), s.BySlot(), types)
	other.Arena.Resemble(s.Arena)
	other.Settings, other.now, other.usage, other.KeepExpired = s.Settings, s.now, s.usage, true
	return other
}

// Exchange takes a Sibling's data, and leaves it the old data to Close. A
// snapshot or compaction that is under way goes with that, and must not be stepped again.
func (s *Store) Exchange(other *Store) {
	if s.BeforeStringChange != nil {
		s.BeforeStringChange()
	}
	// Twice, for the keys that go and for those that come.
	s.announceFlush(s.dbs)
	defer s.announceFlush(s.dbs)
	s.changes += int64(s.Len()+other.Len()) + 1
	other.Arena.Resemble(s.Arena)
	s.Arena, other.Arena = other.Arena, s.Arena
	for id, db := range s.dbs {
		db.keyspace, other.dbs[id].keyspace = other.dbs[id].keyspace, db.keyspace
	}
	s.scratch.keyspace, other.scratch.keyspace = other.scratch.keyspace, s.scratch.keyspace
	s.garbage, other.garbage, s.snapshot, s.entries = other.garbage, s.garbage, nil, nil
	s.Prefetcher.Release()
	s.ahead.Release()
}
