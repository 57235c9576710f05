// Package store holds the databases and is the one door through which they change.
//
// A command opens a Key and changes data only through it. The Key then tells
// the observers (WATCH, client tracking, blocked clients), a running snapshot
// and the change count, so no handler can forget one of them.
//
// A key is one table entry. Its value starts with four bytes of ours (see
// meta.go) and goes on with either the data itself, which is called inline, or
// the Ref of a box: a block that a Type owns. Compaction moves blocks between
// commands, so nothing may keep a Key, or bytes read from one, from one command
// to the next.
//
// A Store belongs to one goroutine.
package store

import (
	"slices"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

// NoDeadline is the deadline of a key that does not expire. Others are positive
// Unix times in milliseconds.
const NoDeadline = table.NoDeadline

// Settings are the thresholds at which values change their encoding. They are
// named after the configuration, and may change between commands.
type Settings struct {
	HashMaxListpackEntries int
	HashMaxListpackValue   int
	ListMaxListpackSize    int
	SetMaxIntsetEntries    int
	SetMaxListpackEntries  int
	SetMaxListpackValue    int
	ZsetMaxListpackEntries int
	ZsetMaxListpackValue   int
	StreamNodeMaxBytes     int
	StreamNodeMaxEntries   int
	StreamIdmpDuration     int // seconds
	StreamIdmpMaxSize      int
}

// DefaultSettings are Redis's.
func DefaultSettings() Settings {
	return Settings{
		HashMaxListpackEntries: 512, HashMaxListpackValue: 64, ListMaxListpackSize: -2,
		SetMaxIntsetEntries: 512, SetMaxListpackEntries: 128, SetMaxListpackValue: 64,
		ZsetMaxListpackEntries: 128, ZsetMaxListpackValue: 64,
		StreamNodeMaxBytes: 4096, StreamNodeMaxEntries: 100, StreamIdmpDuration: 100, StreamIdmpMaxSize: 100,
	}
}

// Stats are counters for INFO.
type Stats struct {
	Hits, Misses                         int64
	ExpiredKeys, ExpiredKeysActive       int64
	ExpiredSubkeys, ExpiredSubkeysActive int64
	EvictedKeys                          int64
	FreedLazily                          int64
}

// Observer hears of changes before they are made. It must not change the store.
type Observer interface {
	// KeyChanging is called at least once for each command that changes a key,
	// and when a key expires.
	KeyChanging(db *DB, key []byte)
	// Flushing is called for FLUSHDB with one database, for FLUSHALL with all.
	Flushing(dbs []*DB)
	// Swapping is called for SWAPDB.
	Swapping(a, b *DB)
}

// Waker is an Observer that also hears of Key.Wake.
type Waker interface {
	KeyReady(db *DB, key []byte)
}

// Store is all databases of a server.
type Store struct {
	Arena      *arena.Arena
	Settings   Settings
	Stats      Stats
	Effects    effect.Stream
	Prefetcher Prefetcher

	// KeepExpired makes keys and fields outlive their deadlines, as while a log is replayed.
	KeepExpired bool
	// HoldExpired hides expired keys and fields instead of deleting them, unless a write needs their place.
	HoldExpired bool
	// BeforeStringChange, if set, is called before a boxed string changes or is
	// freed, so that replies may point into one instead of copying it.
	BeforeStringChange func()
	// Buffer is scratch space for any one method of a Type.
	Buffer []byte

	dbs       []*DB
	scratch   *DB
	types     [typesMax]Type
	indexed   [typesMax]Indexed
	addressed [typesMax]Addressed

	now     int64
	usage   usage
	changes int64
	tapIn   int // lookups until tap hears of one, or 0
	tap     Tap

	observers  []Observer
	discarding bool
	notifier   event.Notifier
	notified   event.Class // wanted, unless quiet
	wanted     event.Class
	quiet      bool

	ahead    Prefetcher // for LookAhead
	snapshot *Snapshot
	garbage  garbage
	entries  []table.Entry // scratch
	name     []byte        // scratch
}

// New returns a store of empty databases that can hold the given types.
func New(databases int, types ...Type) *Store { return newStore(databases, false, types) }

func newStore(databases int, bySlot bool, types []Type) *Store {
	s := &Store{Arena: arena.New(), Settings: DefaultSettings(), dbs: make([]*DB, databases)}
	for _, t := range types {
		s.types[t.ID()] = t
		s.indexed[t.ID()], _ = t.(Indexed)
		s.addressed[t.ID()], _ = t.(Addressed)
	}
	for id := range s.dbs {
		s.dbs[id] = newDB(s, id, bySlot)
	}
	s.scratch = newDB(s, scratchID, false)
	return s
}

// Close releases all memory at once.
func (s *Store) Close() { s.Arena.Close() }

// DBs returns the databases by number.
func (s *Store) DBs() []*DB { return s.dbs }

// Len counts the keys of all databases.
func (s *Store) Len() (keys int) {
	for _, db := range s.dbs {
		keys += db.Len()
	}
	return keys
}

// Now is the time, in Unix milliseconds, that deadlines are held against.
func (s *Store) Now() int64 { return s.now }

// SetNow moves the time. It stands still between calls.
func (s *Store) SetNow(unixMillis int64) {
	s.now = unixMillis
	s.usage.setNow(unixMillis)
}

// Expired reports whether a deadline has passed.
func (s *Store) Expired(deadline int64) bool {
	return deadline != NoDeadline && deadline < s.now && !s.KeepExpired
}

// Lapsed reports whether setting a deadline means deleting at once.
func (s *Store) Lapsed(deadline int64) bool { return deadline <= s.now && !s.KeepExpired }

// Changes counts the changes ever made. Expiry is not one.
func (s *Store) Changes() int64 { return s.changes }

// CountChanges adjusts Changes for a command as a whole. A type uses Key.CountChanges.
func (s *Store) CountChanges(delta int) { s.changes += int64(delta) }

// SetChanges is CountChanges for a caller that knows what the count should be.
func (s *Store) SetChanges(changes int64) { s.changes = changes }

// Observe adds an observer, unless it is there. Each one slows every write, so
// it should leave when it has nothing to watch for.
func (s *Store) Observe(o Observer) {
	if !slices.Contains(s.observers, o) {
		s.observers = append(s.observers, o)
	}
}

// StopObserving removes an observer, which may do so from its own methods.
func (s *Store) StopObserving(o Observer) {
	if at := slices.Index(s.observers, o); at >= 0 {
		if last := len(s.observers) - 1; at == last {
			s.observers = s.observers[:last]
		} else {
			// A copy, since a loop over the observers may be running.
			s.observers = slices.Concat(s.observers[:at], s.observers[at+1:])
		}
	}
}

// SetNotifier says who gets the events of which classes.
func (s *Store) SetNotifier(n event.Notifier, classes event.Class) {
	if s.notifier, s.wanted = n, classes; !s.quiet {
		s.notified = classes
	}
}

// Quietly makes changes send no events and count for nothing, as while a file
// is loaded, until the returned function is called.
func (s *Store) Quietly() (end func()) {
	changes := s.changes
	s.quiet, s.notified = true, 0
	return func() { s.quiet, s.notified, s.changes = false, s.wanted, changes }
}

// Notifies reports whether events of a class go anywhere.
func (s *Store) Notifies(class event.Class) bool { return s.notified&class != 0 }

// Scratch returns a missing key outside all databases, on which a value can be
// built unobserved and then be given to a real key with Take, or deleted. There
// is one such key; the next call empties it.
func (s *Store) Scratch() Key {
	if s.scratch.Len() > 0 {
		left := s.scratch.Write(nil)
		left.Delete()
	}
	return Key{db: s.scratch, hash: s.scratch.keys.Hash(nil)}
}

// ReleaseScratch lets go of what past commands have left behind, if it may be
// large. It is called now and then, between commands.
func (s *Store) ReleaseScratch() {
	const retainedBytesMax, retainedEntriesMax = 256 << 10, 1 << 14
	s.Prefetcher.Release()
	s.ahead.Release()
	if cap(s.Buffer)+cap(s.name) > retainedBytesMax {
		s.Buffer, s.name = nil, nil
	}
	if cap(s.entries) > retainedEntriesMax {
		s.entries = nil
	}
}

// Flush empties databases. Their memory is released by Reap.
func (s *Store) Flush(dbs ...*DB) {
	s.announceFlush(dbs)
	for _, db := range dbs {
		if db.Len() == 0 {
			continue
		}
		s.changes += int64(db.Len())
		s.discardKeyspace(db.keyspace)
		if db.slotLens != nil {
			clear(db.slotLens[:]) // Reused, since many flushed keyspaces may wait to be freed.
		}
		db.keyspace = newKeyspace(s.Arena, db.slotLens)
	}
}

func (s *Store) announceFlush(dbs []*DB) {
	for _, o := range s.observers {
		o.Flushing(dbs)
	}
}

// Swap exchanges the contents of two databases.
func (s *Store) Swap(a, b *DB) {
	for _, o := range s.observers {
		o.Swapping(a, b)
	}
	a.keyspace, b.keyspace = b.keyspace, a.keyspace
	s.changes++
}
