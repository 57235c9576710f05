package store

import (
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// Snapshot encodes all data as it was at one moment, in short steps between
// which commands go on changing it.
//
// Each database's table is frozen, so an entry that is about to change leaves a
// copy of itself for the walk (see table/walk.go). For an inline value that copy
// is all there is to it. A boxed value is also frozen by its type, and held: if
// its key is then deleted, overwritten or flushed, the snapshot frees the box
// when it is done with it. Since a saved value is contiguous, displaced entries
// wait while a large box is being written.
type Snapshot struct {
	store   *Store
	sources []*source
	// disturbed has the sources that may have displaced entries, so that a step need not ask them all.
	disturbed []*source
	held      map[arena.Ref]heldBox
	writing   arena.Ref // the box that is partly written
	flushed   int       // estimated bytes of the flushed keyspaces
}

// source is a keyspace that the walk is not done with.
type source struct {
	*keyspace
	db        int // its number when the snapshot began
	disturbed bool
	flushed   bool
	size      int // once flushed
}

type heldBox struct {
	frozen  Frozen
	id      TypeID
	dropped bool
	size    int // once dropped
}

// Record is what a snapshot says about a key before it writes the value.
type Record struct {
	DB       int
	Deadline int64
	// Which of these means something depends on the store's Usage.
	IdleSeconds int64
	Frequency   uint8
}

// Snapshotting reports whether a snapshot is under way.
func (s *Store) Snapshotting() bool { return s.snapshot != nil }

// BeginSnapshot fixes the moment. One snapshot runs at a time, and even one
// that is no longer wanted must be stepped to its end.
func (s *Store) BeginSnapshot() *Snapshot {
	if s.snapshot != nil {
		panic("store: two snapshots at once")
	}
	s.snapshot = &Snapshot{store: s, held: map[arena.Ref]heldBox{}}
	for _, db := range s.dbs {
		if db.Len() > 0 {
			db.keys.Freeze()
			db.source = &source{keyspace: db.keyspace, db: db.id}
			s.snapshot.sources = append(s.snapshot.sources, db.source)
		}
	}
	return s.snapshot
}

// HeldBytes estimates all memory that is in use only because of a snapshot.
func (s *Store) HeldBytes() int {
	if s.snapshot == nil {
		return 0
	}
	return int(s.Arena.Held()) + s.snapshot.flushed
}

// sizeSamples is how many elements an estimate of a value's size looks at.
const sizeSamples = 16

// Step writes keys until w.Len() reaches about limit, or some thousands have
// been passed, and reports whether the snapshot is complete. It calls before
// ahead of each key. Databases may come in any order, and more than once.
func (n *Snapshot) Step(w *rdbcodec.Writer, limit int, before func(Record)) (done bool) {
	if n.writing != 0 && !n.continueBox(w, limit) {
		return false
	}
	s := n.store
	var db int
	visit := func(e table.Entry) (more bool) {
		b := body(e.Value())
		before(Record{
			DB: db, Deadline: e.Deadline(),
			IdleSeconds: s.usage.idleSeconds(b.access()), Frequency: uint8(s.usage.frequency(b.access())),
		})
		w.SetKey(e.Key())
		if !b.boxed() {
			s.types[b.typeID()].Save(b.value(s), w)
			return w.Len() < limit
		}
		n.hold(b)
		n.writing = b.box()
		return n.continueBox(w, limit) && w.Len() < limit
	}
	for ; len(n.disturbed) > 0; n.disturbed = n.disturbed[1:] {
		from := n.disturbed[0]
		if db = from.db; !from.keys.WalkDisplaced(visit) {
			return false
		}
		from.disturbed = false
	}
	if len(n.sources) > 0 {
		db = n.sources[0].db
		n.sources[0].keys.Walk(visit)
	}
	return n.writing == 0 && n.retireSources()
}

// retireSources lets go of the keyspaces that are done, and reports whether all are.
func (n *Snapshot) retireSources() (done bool) {
	for len(n.sources) > 0 && !n.sources[0].keys.Walking() {
		from := n.sources[0]
		from.source = nil
		if n.sources = n.sources[1:]; from.flushed {
			n.flushed -= from.size
			n.store.discardKeyspace(from.keyspace)
		}
	}
	if len(n.sources) == 0 {
		n.store.snapshot = nil
	}
	return len(n.sources) == 0
}

func (n *Snapshot) continueBox(w *rdbcodec.Writer, limit int) (done bool) {
	box := n.writing
	held := n.held[box]
	if !held.frozen.Save(w, limit) {
		return false
	}
	n.writing = 0
	delete(n.held, box)
	if held.dropped {
		n.store.Arena.Hold(-held.size)
		n.store.FreeBox(held.id, box)
	}
	return true
}

// displace keeps a pending key's present state for the walk.
func (n *Snapshot) displace(k *Key) {
	if k.Boxed() {
		n.hold(k.body)
	}
	k.db.keys.Displace(k.entry)
	if from := k.db.source; !from.disturbed {
		from.disturbed, n.disturbed = true, append(n.disturbed, from)
	}
}

func (n *Snapshot) hold(b body) {
	if _, held := n.held[b.box()]; !held {
		n.held[b.box()] = heldBox{frozen: n.store.types[b.typeID()].Freeze(b.value(n.store)), id: b.typeID()}
	}
}

// adoptBox takes over the freeing of a box, if the snapshot still needs it.
func (n *Snapshot) adoptBox(box arena.Ref) bool {
	held, ok := n.held[box]
	if ok {
		held.dropped, held.size = true, n.store.types[held.id].Size(n.store, box, sizeSamples)
		n.store.Arena.Hold(held.size)
		n.held[box] = held
	}
	return ok
}

// adoptKeyspace is adoptBox for the content of a flushed database.
func (n *Snapshot) adoptKeyspace(space *keyspace) bool {
	from := space.source
	if from != nil {
		from.flushed, from.size = true, n.store.estimate(space)
		n.flushed += from.size
	}
	return from != nil
}
