// Package stream is the stream type: entries, consumer groups and idempotent
// producers.
//
// Entries are in nodes (node.go) that are cut where Redis cuts its own, since
// approximate trimming shows the cuts. A tree (tree.go) indexes the nodes, and
// more trees hold the groups (group.go) and the producers (producer.go). Every
// block has one parent, on a path from the box, and no other pointer to it.
//
// Freezing copies the box. From then on a write copies the blocks on its path,
// once each, and the snapshot frees the old ones (heap.go, save.go). Reference
// counts would do the same, at a price in every block and for every write.
package stream

import (
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

type box struct {
	nodes    tree[node]
	tailRoom int // the size of the last node's block
	length   int
	lastID   ID
	added    int64

	firstID      ID // 0-0 without entries
	maxDeletedID ID
	groups       directory[group]
	bytes        int // of all blocks but this one

	idempotence
}

// Stream is a handle on a key that holds a stream or nothing. Most methods need
// it to exist.
type Stream struct {
	Key store.Key
	heap
}

// Open points the handle at a key.
func (s *Stream) Open(db *store.DB, name []byte, access store.Access) error {
	s.Key.Open(db, name, access)
	return s.attach()
}

func (s *Stream) attach() error {
	switch {
	case !s.Key.Exists():
		s.heap = heap{}
	case s.Key.Type() != store.TypeStream:
		return store.ErrWrongType
	default:
		s.heap = heapOf(s.Key.Store().Arena, s.Key.Box())
	}
	return nil
}

// Len counts the entries of a key that holds a stream.
func Len(k *store.Key) int { return heapOf(k.Store().Arena, k.Box()).box.length }

// Exists reports whether the key holds a stream, which may be empty.
func (s *Stream) Exists() bool { return s.box != nil }

// Create makes an empty stream of a missing key.
func (s *Stream) Create() { s.heap = create(&s.Key) }

func create(k *store.Key) heap {
	ref, b := arena.Make[box](k.Store().Arena)
	b.window = windowOf(&k.Store().Settings)
	k.PutBox(store.TypeStream, 0, ref)
	return heapOf(k.Store().Arena, ref)
}

// edit comes before a change to the entries, and counts it.
func (s *Stream) edit() {
	s.Key.Edit()
	s.findFrozen()
}

// prepare comes before any other change. As in Redis, WATCH and client tracking
// do not see those, and the caller says which of them count.
func (s *Stream) prepare() {
	if s.Key.Store().Snapshotting() {
		s.Key.Preserve()
		s.findFrozen()
	}
}

func (s *Stream) findFrozen() {
	if st := s.Key.Store(); st.Snapshotting() {
		s.frozen, _ = st.Frozen(s.Key.Box()).(*frozen)
	}
}

// Len counts the entries.
func (s *Stream) Len() int { return s.box.length }

// LastID is the ID that new entries must be above. Its entry may be gone.
func (s *Stream) LastID() ID { return s.box.lastID }

// FirstID is the ID of the first entry, or 0-0.
func (s *Stream) FirstID() ID { return s.box.firstID }

// MaxDeletedID is the greatest ID that Delete has removed, or 0-0.
func (s *Stream) MaxDeletedID() ID { return s.box.maxDeletedID }

// Added counts the entries ever added.
func (s *Stream) Added() int64 { return s.box.added }

// NodeCount counts the nodes that hold the entries.
func (s *Stream) NodeCount() int { return s.box.nodes.count }

// IndexPageCount counts the pages of the nodes' index.
func (s *Stream) IndexPageCount() int { return s.countPages(s.box.nodes.root) }

// SetHistory replaces what the stream remembers of its past. lastID must not be
// below the last entry's.
func (s *Stream) SetHistory(lastID, maxDeletedID ID, added int64) {
	s.prepare()
	s.box.lastID, s.box.maxDeletedID, s.box.added = lastID, maxDeletedID, added
}

// Has reports whether there is an entry id.
func (s *Stream) Has(id ID) bool {
	c := s.Cursor()
	return c.Find(id)
}
