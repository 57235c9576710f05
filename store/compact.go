package store

import (
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// Compaction is one walk over all data that moves it out of sparse slabs (see
// arena.Compaction), in short steps between which commands go on. It holds no
// references, only positions and names, so whatever happens meanwhile is
// harmless: at worst a block is missed, and its slab stays until the next walk.
type Compaction struct {
	store  *Store
	slabs  *arena.Compaction
	ready  bool
	missed int64

	// The thousands of segments of a keyspace by slot grow in step, and leave sparse
	// slabs behind in each size class. They go first, which often spares the walk.
	inBuckets bool
	segmentAt int

	tableAt int // two for each database, and two for the scratch one
	cursor  table.Cursor

	// The keys of the last segment that have boxes, and how far the first has got.
	names    []byte
	nameEnds []int
	nameAt   int
	inBox    uint64
}

// BeginCompaction starts a walk; one runs at a time. With all it moves
// everything, which is for tests.
func (s *Store) BeginCompaction(all bool) *Compaction {
	return &Compaction{store: s, slabs: s.Arena.BeginCompaction(all), inBuckets: s.BySlot()}
}

// Missed is the bytes of the slabs that a finished walk should have emptied and did not.
func (c *Compaction) Missed() int64 { return c.missed }

// Progress goes from 0 to at most 1.
func (c *Compaction) Progress() float64 { return c.slabs.Progress() }

// Finish takes all remaining steps.
func (c *Compaction) Finish() {
	for done := false; !done; {
		done = c.Step()
	}
}

// Step takes some tens of microseconds, and reports whether the walk is over.
func (c *Compaction) Step() (done bool) {
	switch {
	case !c.ready:
		c.ready = c.slabs.Plan()
	case c.inBuckets:
		c.segmentAt = c.db().keys.CompactBuckets(c.segmentAt)
		if c.inBuckets = c.segmentAt != 0; !c.inBuckets && c.slabs.NearlyDone() {
			c.missed = c.slabs.End()
			return true
		}
	case c.nameAt < len(c.nameEnds):
		c.stepInBox()
	case c.tableAt/2 <= len(c.store.dbs):
		c.stepInTable()
	default:
		c.missed = c.slabs.End()
		return true
	}
	return false
}

func (c *Compaction) db() *DB {
	if c.tableAt/2 < len(c.store.dbs) {
		return c.store.dbs[c.tableAt/2]
	}
	return c.store.scratch
}

// stepInTable takes a database's keys before its timers, so that db is still
// right for the boxes of their last segment.
func (c *Compaction) stepInTable() {
	c.names, c.nameEnds, c.nameAt = c.names[:0], c.nameEnds[:0], 0
	if c.tableAt%2 == 1 {
		c.cursor = c.db().timers.Compact(c.cursor, nil)
	} else {
		c.cursor = c.db().keys.Compact(c.cursor, func(_, e table.Entry) {
			if body(e.Value()).boxed() {
				c.names = append(c.names, e.Key()...)
				c.nameEnds = append(c.nameEnds, len(c.names))
			}
		})
	}
	if c.cursor == 0 {
		c.tableAt++
	}
}

func (c *Compaction) stepInBox() {
	start, s, cursor := 0, c.store, c.inBox
	if c.nameAt > 0 {
		start = c.nameEnds[c.nameAt-1]
	}
	c.inBox = 0
	// A box that a snapshot holds must keep its address, and so must parts of it.
	if e := c.db().keys.Get(c.names[start:c.nameEnds[c.nameAt]]); e.Exists() {
		if b := body(e.Value()); b.boxed() && s.Frozen(b.box()) == nil {
			putRef(b[metaSize:], s.Arena.Relocate(b.box()))
			c.inBox = s.types[b.typeID()].Compact(s, b.box(), cursor)
		}
	}
	if c.inBox == 0 {
		c.nameAt++
	}
}
