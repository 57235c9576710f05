package store

import (
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

const scratchID = -1

// DB is one numbered database.
type DB struct {
	store *Store
	*keyspace
	id int
}

// keyspace is a database's content, which SWAPDB exchanges and a flush hands
// to the snapshot or the reaper.
type keyspace struct {
	keys table.Table
	// timers has the name of each key with a timer, and the time as its deadline.
	timers      table.Table
	timerCounts [typesMax]int
	headers     [2]table.Header
	slotLens    *slotLens // nil unless the keys are by slot
	source      *source   // nil unless a snapshot has yet to pass some keys
}

// newKeyspace makes one by slot if it is given counts, which must be zero.
func newKeyspace(a *arena.Arena, lens *slotLens) *keyspace {
	space := &keyspace{slotLens: lens}
	if lens != nil {
		space.keys = table.InitBySlot(a, &table.SlotHeader{})
	} else {
		space.keys = table.Init(a, &space.headers[0])
	}
	space.timers = table.Init(a, &space.headers[1])
	return space
}

func newDB(s *Store, id int, bySlot bool) *DB {
	var lens *slotLens
	if bySlot {
		lens = &slotLens{}
	}
	return &DB{store: s, keyspace: newKeyspace(s.Arena, lens), id: id}
}

// ID is the database's number.
func (db *DB) ID() int { return db.id }

// Store is the store that the database is in.
func (db *DB) Store() *Store { return db.store }

// Len counts the keys, expired ones included until they are found.
func (db *DB) Len() int { return db.keys.Len() }

// DeadlineCount counts the keys that have a deadline.
func (db *DB) DeadlineCount() int { return db.keys.DeadlineCount() }

// TimerCount counts the keys of a type that have a timer.
func (db *DB) TimerCount(id TypeID) int { return db.timerCounts[id] }

// MeanTTL is the mean time left to the keys that have a deadline, in milliseconds.
func (db *DB) MeanTTL() int64 { return max(db.keys.MeanDeadline()-db.store.now, 0) }

// Overhead is the bytes of the database's tables, without their entries.
func (db *DB) Overhead() int { return db.keys.Overhead() + db.timers.Overhead() }

// Reserve prepares an empty database for count keys; see table.Reserve.
func (db *DB) Reserve(count int) { db.keys.Reserve(count) }

// Access is how a lookup counts.
type Access uint8

// A lookup may have any of these side effects.
const (
	// Touch makes the key recently used.
	Touch Access = 1 << iota
	// Count counts a hit or miss, and sends the keymiss event.
	Count
	// EvenExpired finds a key that has expired, instead of deleting it.
	EvenExpired

	// ForReading and ForWriting are for the commands whose speed matters most:
	// opening a Key in place spares the copy that Read and Write make.
	ForReading = Touch | Count
	ForWriting = Touch
)

// Read opens a key for a command that reads its value.
func (db *DB) Read(name []byte) (k Key) {
	k.Open(db, name, ForReading)
	return k
}

// Write opens a key for a command that may change it.
func (db *DB) Write(name []byte) (k Key) {
	k.Open(db, name, ForWriting)
	return k
}

// Peek opens a key for a command that asks about it, such as TYPE or TTL.
func (db *DB) Peek(name []byte) (k Key) {
	k.Open(db, name, Count)
	return k
}

// DeleteDestination is for a command that would store an empty result. As in
// Redis, a key that has expired unnoticed gets the "del" event too.
func (db *DB) DeleteDestination(name []byte) {
	var k Key
	k.Open(db, name, EvenExpired)
	k.DeleteAndNotify()
}

// Contains reports whether a key exists and has not expired. Unlike opening the
// key it changes nothing, so observers may call it.
func (db *DB) Contains(name []byte) bool {
	_, exists := db.TypeOf(name)
	return exists
}

// TypeOf is Contains, and gives the type too.
func (db *DB) TypeOf(name []byte) (id TypeID, exists bool) {
	e := db.keys.Get(name)
	if !e.Exists() || db.store.Expired(e.Deadline()) {
		return 0, false
	}
	return body(e.Value()).typeID(), true
}

// Notify sends a keyspace event.
func (db *DB) Notify(class event.Class, name string, key []byte) {
	if db.store.notified&class != 0 {
		db.notify(class, name, key, nil)
	}
}

func (db *DB) notify(class event.Class, name string, key []byte, subkeys [][]byte) {
	if db.id != scratchID {
		db.store.notifier.Notify(class, name, db.id, key, subkeys)
	}
}

// PropagateExpiry begins the effect of a deletion that no command asked for. A script
// cannot mute it, since later effects would then meet the old value.
func (db *DB) PropagateExpiry(command string) effect.Builder {
	return db.store.Effects.BeginUnmuted(db.id, command)
}

// Names yields the name of every key that has not expired. The database must
// not change meanwhile.
func (db *DB) Names(yield func([]byte) bool) {
	for e := range db.keys.All {
		if !db.store.Expired(e.Deadline()) && !yield(e.Key()) {
			return
		}
	}
}

// Scan finds about count keys from cursor on, in one slot or in AllSlots, as table.Scan does,
// and deletes the expired ones. It returns the next cursor and the others,
// which must be read before the store changes.
func (db *DB) Scan(slot int, cursor table.Cursor, count int) (table.Cursor, Scanned) {
	s := db.store
	if slot == AllSlots {
		s.entries, cursor = db.keys.Scan(cursor, count, s.entries[:0])
	} else {
		s.entries, cursor = db.keys.ScanSlot(slot, cursor, count, s.entries[:0])
	}
	live := s.entries[:0]
	for _, e := range s.entries {
		if !s.Expired(e.Deadline()) {
			live = append(live, e)
		} else if !s.HoldExpired {
			db.expireEntry(e)
		}
	}
	return cursor, live
}

// Scanned is the keys that a step of a scan has found.
type Scanned []table.Entry

// All yields their names and types.
func (found Scanned) All(yield func([]byte, TypeID) bool) {
	for _, e := range found {
		if !yield(e.Key(), body(e.Value()).typeID()) {
			return
		}
	}
}

// RandomName returns the name of a key that has not expired, if there is one.
func (db *DB) RandomName() (name []byte, found bool) {
	// Deleting every expired key that is drawn would take many times longer than looking past them.
	const drawsMax = 100
	for draws := 1; db.Len() > 0; draws++ {
		e := db.keys.Random()
		if !db.store.Expired(e.Deadline()) {
			return e.Key(), true
		}
		if !db.store.HoldExpired {
			db.expireEntry(e)
		}
		if draws == drawsMax {
			return db.anyName()
		}
	}
	return nil, false
}

// anyName goes once round the keys, from a random place, until one has not expired.
func (db *DB) anyName() (name []byte, found bool) {
	const batch = 64
	s, start := db.store, table.RandomCursor()
	for cursor, wrapped := start, false; !wrapped || cursor < start; wrapped = wrapped || cursor == 0 {
		s.entries, cursor = db.keys.Scan(cursor, batch, s.entries[:0])
		for _, e := range s.entries {
			if !s.Expired(e.Deadline()) {
				return e.Key(), true
			}
		}
		if wrapped && cursor == 0 {
			break
		}
	}
	return nil, false
}

// Visit calls visit for about count keys from cursor on, expired ones included,
// and returns the next cursor. Neither may change the store.
func (db *DB) Visit(cursor table.Cursor, count int, visit func(*Key)) table.Cursor {
	s, k := db.store, Key{db: db}
	s.entries, cursor = db.keys.Scan(cursor, count, s.entries[:0])
	for _, e := range s.entries {
		k.name = e.Key()
		k.setEntry(e)
		visit(&k)
	}
	return cursor
}
