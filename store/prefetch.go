package store

import (
	"unsafe"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// PrefetchMax is how many keys a Prefetcher takes at once: enough to keep the
// memory system busy, and few enough that their lines stay in the first-level cache.
const PrefetchMax = 64

// Prefetcher warms the cache for the keys that the next commands will use. One
// lookup is a chain of misses (bucket, entry, box, member's bucket, member);
// taking each link for all keys in turn makes the misses overlap.
//
// The store must not change between the first Add and Run, and the keys' bytes
// not until Reset: opening a key by the very slice that was added finishes that
// search instead of starting another.
type Prefetcher struct {
	count   int
	first   int // the first lookup of the running command
	next    int // the lookup that is expected to be opened next
	lookups [PrefetchMax]lookup
	members [PrefetchMax]memberLookup
	deep    int // how many members are in use
	retry   []*search
	aimed   []*table.Probe // the last lookups, in a keyspace by slot, until they are started
}

type search struct {
	probe table.Probe
	table table.Table
}

type lookup struct {
	search
	key    *byte
	keyLen int
}

// memberLookup goes on from a key's lookup into its value.
type memberLookup struct {
	search
	of     *lookup
	store  *Store
	member []byte
	body   body
}

// Len is how many keys were added.
func (p *Prefetcher) Len() int { return p.count }

// Full reports whether further keys would be ignored.
func (p *Prefetcher) Full() bool { return p.count == PrefetchMax }

// Reset forgets the keys.
func (p *Prefetcher) Reset() { p.count, p.first, p.next, p.deep, p.aimed = 0, 0, 0, 0, p.aimed[:0] }

// Release is Reset that also lets the collector have the keys' bytes.
func (p *Prefetcher) Release() { *p = Prefetcher{retry: p.retry, aimed: p.aimed[:0]} }

// Expect says which key, by the Len before it was added, will be opened next.
func (p *Prefetcher) Expect(position int) { p.first, p.next = position, position }

func (l *lookup) isOf(name []byte) bool {
	return l.key == unsafe.SliceData(name) && l.keyLen == len(name)
}

func (p *Prefetcher) take(keys table.Table, name []byte) *table.Probe {
	if l := &p.lookups[uint(p.next)%PrefetchMax]; p.next < p.count && l.isOf(name) && l.table == keys {
		p.next++
		return &l.probe
	}
	// A command with a destination names it first and opens it last.
	const skippedMax = 2
	for at := p.first; at < min(p.first+skippedMax, p.count); at++ {
		if l := &p.lookups[uint(at)%PrefetchMax]; l.isOf(name) && l.table == keys {
			p.next = at + 1
			return &l.probe
		}
	}
	return nil
}

// SlotOf returns the slot of a name in a store by slot. It costs next to nothing if
// the name is the one that was added so many places after the expected one.
func (p *Prefetcher) SlotOf(name []byte, ahead int) int {
	if at := p.next + ahead; at < p.count {
		if l := &p.lookups[uint(at)%PrefetchMax]; l.isOf(name) {
			return l.probe.Hash().Slot()
		}
	}
	return slot.Of(name)
}

// Add asks for a key's entry.
func (p *Prefetcher) Add(db *DB, key []byte) {
	if !p.Full() {
		l := &p.lookups[p.count]
		p.count++
		l.table, l.key, l.keyLen = db.keys, unsafe.SliceData(key), len(key)
		if db.slotLens == nil {
			l.probe.Start(l.table, l.table.Hash(key))
		} else {
			l.probe.Aim(l.table.HashOf(key))
			if p.aimed = append(p.aimed, &l.probe); len(p.aimed) == table.StartBatchMax {
				p.startAimed()
			}
		}
	}
}

// startAimed relies on a store by slot having one database.
func (p *Prefetcher) startAimed() {
	p.lookups[0].table.StartAll(p.aimed)
	p.aimed = p.aimed[:0]
}

// AddValue asks for a collection too, and for a member of it unless that is nil.
func (p *Prefetcher) AddValue(db *DB, key, member []byte) {
	if !p.Full() {
		m := &p.members[p.deep]
		p.deep++
		m.of, m.store, m.member = &p.lookups[p.count], db.store, member
		p.Add(db, key)
	}
}

// Run follows the chains.
func (p *Prefetcher) Run() {
	// A lone lookup has nothing to overlap with.
	if p.count <= 1 {
		return
	}
	if len(p.aimed) > 0 {
		p.startAimed()
	}
	for i := range p.lookups[:p.count] {
		p.step(&p.lookups[i].search)
	}
	p.finishSteps()
	if p.deep > 0 {
		p.followValues()
	}
}

func (p *Prefetcher) step(s *search) {
	if s.probe.Step(s.table) {
		p.retry = append(p.retry, s)
	}
}

func (p *Prefetcher) finishSteps() {
	for len(p.retry) > 0 {
		round := p.retry
		p.retry = p.retry[:0]
		for _, s := range round {
			p.step(s)
		}
	}
}

func (p *Prefetcher) followValues() {
	var room [PrefetchMax]*memberLookup
	indexed := room[:0]
	for i := range p.members[:p.deep] {
		if m := &p.members[i]; m.followEntry() {
			indexed = append(indexed, m)
		}
	}
	searching := indexed[:0]
	for _, m := range indexed {
		a, id := m.store.Arena, m.body.typeID()
		if t := m.store.indexed[id]; t != nil {
			m.table = t.Index(a, m.body.box())
			m.probe.Start(m.table, m.table.Hash(m.member))
			searching = append(searching, m)
		} else if t := m.store.addressed[id]; t != nil {
			a.Prefetch(t.Locate(a, m.body.box(), m.member))
		}
	}
	for _, m := range searching {
		p.step(&m.search)
	}
	p.finishSteps()
}

// followEntry prefetches the value and reports whether a member lookup comes next.
func (m *memberLookup) followEntry() bool {
	e := m.of.probe.Candidate(m.of.table)
	if !e.Exists() {
		return false
	}
	if m.body = e.Value(); m.body.boxed() {
		m.store.Arena.Prefetch(m.body.box())
		return m.member != nil || m.store.addressed[m.body.typeID()] != nil
	}
	// Beyond a few lines the processor notices the pattern by itself.
	const lineSize, linesMax = 64, 5
	for line := 1; line <= linesMax && line*lineSize < len(m.body)+lineSize/2; line++ {
		m.store.Arena.Prefetch(e.Ref() + arena.Ref((line+1)*lineSize-1))
	}
	return false
}

// LookAhead is for a command that works through every step-th name: called with
// each position, it now and then prefetches the next keys. The first ones were
// prefetched before the command began.
func (db *DB) LookAhead(names [][]byte, position, step int) {
	if position >= PrefetchMax && position%PrefetchMax == 0 {
		db.Prefetch(names[position:], step)
	}
}

// Prefetch warms the cache for every step-th of the first PrefetchMax names.
func (db *DB) Prefetch(names [][]byte, step int) {
	p := &db.store.ahead
	p.Reset()
	for i := 0; i < min(len(names), PrefetchMax); i += step {
		p.Add(db, names[i])
	}
	p.Run()
}
