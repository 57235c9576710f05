package store

import (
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
// The store must not change between the first Add and Run.
type Prefetcher struct {
	lookups [PrefetchMax]lookup
	count   int
	deep    []*lookup // those that go on into the value
	retry   []*lookup
}

type lookup struct {
	probe  table.Probe
	table  table.Table
	store  *Store
	member []byte
	body   body
}

// Full reports whether further keys would be ignored.
func (p *Prefetcher) Full() bool { return p.count == PrefetchMax }

// Add asks for a key's entry.
func (p *Prefetcher) Add(db *DB, key []byte) {
	if !p.Full() {
		l := &p.lookups[p.count]
		p.count++
		l.table = db.keys
		l.probe.Start(l.table, l.table.Hash(key))
	}
}

// AddValue asks for a collection too, and for a member of it unless that is nil.
func (p *Prefetcher) AddValue(db *DB, key, member []byte) {
	if !p.Full() {
		l := &p.lookups[p.count]
		p.Add(db, key)
		l.store, l.member = db.store, member
		p.deep = append(p.deep, l)
	}
}

// Run follows the chains and empties the Prefetcher.
func (p *Prefetcher) Run() {
	// A lone lookup has nothing to overlap with.
	if p.count > 1 {
		for i := range p.lookups[:p.count] {
			p.step(&p.lookups[i])
		}
		p.finishSteps()
		if len(p.deep) > 0 {
			p.followValues()
		}
	}
	p.count, p.deep = 0, p.deep[:0]
}

func (p *Prefetcher) step(l *lookup) {
	if l.probe.Step(l.table) {
		p.retry = append(p.retry, l)
	}
}

func (p *Prefetcher) finishSteps() {
	for len(p.retry) > 0 {
		round := p.retry
		p.retry = p.retry[:0]
		for _, l := range round {
			p.step(l)
		}
	}
}

func (p *Prefetcher) followValues() {
	members := p.deep[:0]
	for _, l := range p.deep {
		if l.followEntry() {
			members = append(members, l)
		}
	}
	for _, l := range members {
		l.table = l.store.indexed[l.body.typeID()].Index(l.store.Arena, l.body.box())
		l.probe.Start(l.table, l.table.Hash(l.member))
	}
	for _, l := range members {
		p.step(l)
	}
	p.finishSteps()
}

// followEntry prefetches the value and reports whether a member lookup comes next.
func (l *lookup) followEntry() bool {
	e := l.probe.Candidate(l.table)
	if !e.Exists() {
		return false
	}
	if l.body = e.Value(); l.body.boxed() {
		l.store.Arena.Prefetch(l.body.box())
		return l.member != nil && l.store.indexed[l.body.typeID()] != nil
	}
	// Beyond a few lines the processor notices the pattern by itself.
	const lineSize, linesMax = 64, 5
	for line := 1; line <= linesMax && line*lineSize < len(l.body)+lineSize/2; line++ {
		l.store.Arena.Prefetch(e.Ref() + arena.Ref((line+1)*lineSize-1))
	}
	return false
}

// LookAhead is for a command that works through every step-th name: called with
// each position, it now and then prefetches the next keys. The first ones were
// prefetched before the command began.
func (db *DB) LookAhead(names [][]byte, position, step int) {
	if position >= PrefetchMax && position%PrefetchMax == 0 {
		db.prefetch(names[position:], step)
	}
}

func (db *DB) prefetch(names [][]byte, step int) {
	p := &db.store.Prefetcher
	for i := 0; i < min(len(names), PrefetchMax); i += step {
		p.Add(db, names[i])
	}
	p.Run()
}
