// Package lease keeps the leases: each is one caller's right to fill one key.
//
// A lease stands from its grant until it lapses or is voided. Its holder reads
// the source of truth after the grant, and a writer invalidates the key after it
// has changed that source. So a value is fresh if no write to the key came between
// the grant and the fill, and the whole design is that every such write voids:
//
//   - The Table is a store.Observer, for the writes that change something.
//   - The executor shows it each write command's keys, for those that do not,
//     such as a DEL of the missing key.
//   - What can hide a write from this node, a change of role or a slot
//     move, voids all that it may touch.
//
// Expiry and eviction say nothing about the source, and leave a lease standing.
// Voiding one too many costs a load but never a stale value, which is how memory
// is bounded. Leases are not data: they are neither saved nor replicated. Storing
// them as placeholder keys would show them to every other command.
package lease

import (
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

const (
	// NameLenMax is in bytes. It keeps one lease from taking the room of very many.
	NameLenMax = 64 << 10
	// bytesMax holds some 350,000 leases, each of them a load that is under way.
	bytesMax = 64 << 20
	// A small server gives leases one part in memoryShare of maxmemory, but at least bytesMin.
	memoryShare = 16
	bytesMin    = 4 * NameLenMax
	// leaseBytes estimates a lease and its share of a shelf, without the two copies of its name.
	leaseBytes = 128
	// retainedMax bounds the capacity of a shelf that is kept when it is empty.
	retainedMax = 256
)

// Lease is one grant. It is valid until the Table next changes.
type Lease struct {
	// Deadline is when it lapses, in Unix milliseconds.
	Deadline int64

	name   []byte
	serial uint64
	place  int // in its shelf's list
}

func (l *Lease) bytes() int { return leaseBytes + 2*len(l.name) }

// shelf is the leases of one database, so that a flush drops them in one step.
type shelf struct {
	db       *store.DB
	byName   map[string]*Lease
	list     []*Lease // for a Walk, which a map cannot resume
	bytes    int
	earliest int64 // no deadline lies before it
}

// Stats count how leases have begun and ended.
type Stats struct{ Granted, Filled, Released, Voided, Lapsed, Shed int64 }

// Table is all leases of a server.
type Table struct {
	count int // first, since the executor reads it for every command
	Stats Stats

	store   *store.Store
	waiters store.Waker
	shelves []*shelf // by database
	filter  *filter
	bytes   int
	limit   int

	// A token is origin, which is random for each Table, and a serial number.
	origin     string
	lastSerial uint64
	// The leases up to these serial numbers are void: all of them, and those of each hash slot.
	voidUpTo     uint64
	slotVoidUpTo []uint64

	sweep sweep
	token []byte           // scratch
	keys  []command.KeyRef // scratch
}

// Init prepares the Table where it lies. Waiters is told of each lease that ends.
func (t *Table) Init(s *store.Store, waiters store.Waker) {
	*t = Table{
		store: s, waiters: waiters, shelves: make([]*shelf, len(s.DBs())), filter: &filter{},
		limit: bytesMax, origin: rand.Text() + "-",
	}
}

// FitInto adapts the limit to maxmemory, which is 0 if there is none.
func (t *Table) FitInto(maxMemory int64) {
	if t.limit = bytesMax; maxMemory > 0 {
		t.limit = int(min(max(maxMemory/memoryShare, bytesMin), bytesMax))
	}
}

// Len counts the leases, with those that are over but have not been found yet.
func (t *Table) Len() int { return t.count }

// Bytes estimates their memory.
func (t *Table) Bytes() int { return t.bytes }

// Standing returns the lease that stands on a key, or nil.
func (t *Table) Standing(db *store.DB, name []byte) *Lease {
	s := t.shelves[db.ID()]
	if s == nil {
		return nil
	}
	l := s.byName[string(name)]
	if l == nil || t.endIfOver(s, l) {
		return nil
	}
	return l
}

// endIfOver ends a lease that has lapsed, or that was voided along with others.
func (t *Table) endIfOver(s *shelf, l *Lease) (ended bool) {
	switch {
	case l.Deadline <= t.store.Now():
		t.end(s, l, &t.Stats.Lapsed)
	case l.serial <= t.voidUpTo, t.slotVoidUpTo != nil && l.serial <= t.slotVoidUpTo[slot.Of(l.name)]:
		t.end(s, l, &t.Stats.Voided)
	default:
		return false
	}
	return true
}

// Grant leases a key for which Standing is nil. The token is valid until the next call.
func (t *Table) Grant(db *store.DB, name []byte, deadline int64) (token []byte) {
	t.lastSerial++
	l := &Lease{Deadline: deadline, name: slices.Clone(name), serial: t.lastSerial}
	// Twice what it takes at most, so that a lowered limit is reached without a pause.
	for goal := max(t.limit-l.bytes(), t.bytes-2*l.bytes()); t.bytes > goal; {
		t.shed()
	}
	s := t.shelves[db.ID()]
	if s == nil {
		s = &shelf{db: db, byName: map[string]*Lease{}, earliest: math.MaxInt64}
		t.shelves[db.ID()] = s
	}
	l.place, s.list = len(s.list), append(s.list, l)
	s.byName[string(name)], s.earliest = l, min(s.earliest, deadline)
	t.filter.add(l.name)
	t.account(s, 1, l.bytes())
	t.Stats.Granted++
	return t.tokenOf(l)
}

func (t *Table) tokenOf(l *Lease) []byte {
	t.token = strconv.AppendUint(append(t.token[:0], t.origin...), l.serial, 10)
	return t.token
}

// shed voids a random lease of the fullest database. Any order would let those
// who take leases and never return them push out everyone else's first.
func (t *Table) shed() {
	var fullest *shelf
	for _, s := range t.shelves {
		if s != nil && (fullest == nil || s.bytes > fullest.bytes) {
			fullest = s
		}
	}
	t.end(fullest, fullest.list[mathrand.IntN(len(fullest.list))], &t.Stats.Shed)
}

// Redeem ends a lease for its fill, and reports whether the token was that of one that stood.
func (t *Table) Redeem(db *store.DB, name, token []byte) bool {
	return t.surrender(db, name, token, &t.Stats.Filled)
}

// Release is Redeem without a fill.
func (t *Table) Release(db *store.DB, name, token []byte) bool {
	return t.surrender(db, name, token, &t.Stats.Released)
}

func (t *Table) surrender(db *store.DB, name, token []byte, outcome *int64) bool {
	l := t.Standing(db, name)
	if l == nil || string(token) != string(t.tokenOf(l)) {
		return false
	}
	t.end(t.shelves[db.ID()], l, outcome)
	return true
}

// end removes a lease and wakes those who wait for it.
func (t *Table) end(s *shelf, l *Lease, outcome *int64) {
	*outcome++
	t.waiters.KeyReady(s.db, l.name)
	last := len(s.list) - 1
	s.list[l.place], s.list[last].place = s.list[last], l.place
	s.list[last], s.list = nil, s.list[:last]
	delete(s.byName, string(l.name))
	t.filter.remove(l.name)
	if t.account(s, -1, -l.bytes()); last == 0 && cap(s.list) > retainedMax {
		t.shelves[s.db.ID()] = nil
	}
}

func (t *Table) account(s *shelf, count, bytes int) {
	s.bytes += bytes
	t.bytes += bytes
	if t.count += count; t.count == 0 {
		t.store.StopObserving(t)
		t.filter.emptied()
	} else if t.count == count {
		t.store.Observe(t)
	}
}

func (t *Table) void(db *store.DB, name []byte) {
	if !t.filter.mayHold(name) {
		return
	}
	if l := t.Standing(db, name); l != nil {
		t.end(t.shelves[db.ID()], l, &t.Stats.Voided)
	}
}

// Writing voids the leases on the keys that a write command is about to write, whether or not it will change them.
func (t *Table) Writing(c *command.Call) {
	const retainedKeysMax = 1 << 10
	if position, _ := c.Spec.OnlyKey(); position > 0 && position < len(c.Args) {
		t.void(c.DB, c.Args[position])
		return
	}
	keys, _ := c.Spec.KeysOf(c.Args, t.keys[:0])
	for _, key := range keys {
		if key.Flags&(command.RW|command.OW|command.RM) != 0 {
			t.void(c.DB, c.Args[key.Position])
		}
	}
	if cap(keys) <= retainedKeysMax {
		t.keys = keys
	}
}

// VoidAll voids every lease.
func (t *Table) VoidAll() {
	t.voidUpTo = t.lastSerial
	t.sweepAll()
}

// VoidSlots voids the leases on the keys of some hash slots.
func (t *Table) VoidSlots(slots []int) {
	if t.count == 0 {
		return
	}
	if t.slotVoidUpTo == nil {
		t.slotVoidUpTo = make([]uint64, slot.Count)
	}
	for _, number := range slots {
		t.slotVoidUpTo[number] = t.lastSerial
	}
	t.sweepAll()
}

// KeyChanging implements store.Observer.
func (t *Table) KeyChanging(db *store.DB, name []byte) {
	if !t.store.Discarding() {
		t.void(db, name)
	}
}

// Flushing implements store.Observer. It wakes nobody: the waiters observe the store themselves.
func (t *Table) Flushing(dbs []*store.DB) {
	for _, db := range dbs {
		if s := t.shelves[db.ID()]; s != nil {
			t.Stats.Voided += int64(len(s.list))
			t.filter.inexact = true
			t.account(s, -len(s.list), -s.bytes)
			t.shelves[db.ID()], s.list, s.byName = nil, nil, nil
		}
	}
}

// Swapping implements store.Observer.
func (t *Table) Swapping(a, b *store.DB) {
	if a != b {
		t.Flushing([]*store.DB{a, b})
	}
}
