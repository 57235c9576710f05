package store

import (
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// garbage is what nobody can reach any more and is too large to free at once.
type garbage struct {
	boxes  []deadBox
	tables []deadTable
	// deferAll is set while thousands of keys go in one step, when even a
	// bounded amount of freeing for each would add up.
	deferAll bool
}

type deadBox struct {
	box arena.Ref
	id  TypeID
}

type deadTable struct {
	table   table.Table
	hasKeys bool
}

// FreeBox frees a value that no key has, in steps if it is large.
func (s *Store) FreeBox(id TypeID, box arena.Ref) {
	if s.snapshot != nil && s.snapshot.adoptBox(box) {
		return
	}
	if s.garbage.deferAll || !s.types[id].Free(s, box) {
		s.garbage.boxes = append(s.garbage.boxes, deadBox{box, id})
	}
}

func (s *Store) discardKeyspace(space *keyspace) {
	if s.snapshot == nil || !s.snapshot.adoptKeyspace(space) {
		s.garbage.tables = append(s.garbage.tables, deadTable{space.keys, true}, deadTable{space.timers, false})
	}
}

// HasGarbage reports whether Reap has work.
func (s *Store) HasGarbage() bool { return len(s.garbage.boxes)+len(s.garbage.tables) > 0 }

// GarbageCount is the number of values and flushed keys that wait to be freed.
func (s *Store) GarbageCount() int {
	count := len(s.garbage.boxes)
	for _, dead := range s.garbage.tables {
		if dead.hasKeys {
			count += dead.table.Len()
		}
	}
	return count
}

// Reap frees some tens of microseconds' worth of garbage and reports whether there is more.
func (s *Store) Reap() (more bool) {
	g := &s.garbage
	if last := len(g.boxes) - 1; last >= 0 {
		if dead := g.boxes[last]; s.types[dead.id].Free(s, dead.box) {
			g.boxes = g.boxes[:last]
			s.Stats.FreedLazily++
		}
	} else if last := len(g.tables) - 1; last >= 0 && s.reapTable(g.tables[last]) {
		g.tables[last] = deadTable{}
		g.tables = g.tables[:last]
	}
	return s.HasGarbage()
}

// ReapAll frees all garbage now.
func (s *Store) ReapAll() {
	for more := true; more; {
		more = s.Reap()
	}
}

func (s *Store) reapTable(dead deadTable) (done bool) {
	if !dead.hasKeys {
		return dead.table.Free(nil)
	}
	s.garbage.deferAll = true
	defer func() { s.garbage.deferAll = false }()
	return dead.table.Free(func(e table.Entry) {
		if b := body(e.Value()); b.boxed() {
			s.FreeBox(b.typeID(), b.box())
		} else {
			s.Stats.FreedLazily++
		}
	})
}

// estimate returns about how many bytes a keyspace takes, with its boxes.
func (s *Store) estimate(space *keyspace) int {
	const keySamples = 256
	size, drawn := 0, space.keys.Sample(keySamples, nil)
	for _, e := range drawn {
		size += space.keys.EntrySize(e)
		if b := body(e.Value()); b.boxed() {
			size += s.types[b.typeID()].Size(s, b.box(), sizeSamples)
		}
	}
	return space.keys.Overhead() + int(float64(size)/float64(max(len(drawn), 1))*float64(space.keys.Len()))
}
