package table

import (
	"unsafe"

	"github.com/kermes-db/kermes/store/arena"
)

// Probe is a search cut at its cache misses, so that the misses of many
// searches overlap. The table must not change from Start to Candidate, but may
// before Finish.
type Probe struct {
	bucket *bucket
	hash   Hash
	ref    arena.Ref
	freed  uint64 // the table's count at the start
}

// Start prefetches the home bucket of a hash.
func (p *Probe) Start(t Table, hash Hash) {
	s := t.segment(t.numberOf(hash))
	p.bucket, p.hash, p.ref, p.freed = &t.buckets(s)[s.home(hash)], hash, 0, t.h.freed
	arena.Prefetch(unsafe.Pointer(p.bucket))
}

// Aim gives the Probe its hash, for StartAll or for Finish.
func (p *Probe) Aim(hash Hash) { p.hash, p.ref = hash, 0 }

// StartBatchMax is how many Probes StartAll takes.
const StartBatchMax = 16

// StartAll starts Probes that were aimed. It is for a table with so many segments that
// finding one misses the cache too: in these short loops the misses overlap.
func (t Table) StartAll(probes []*Probe) {
	var segments [StartBatchMax]*segment
	for i, p := range probes {
		segments[i] = t.segment(t.numberOf(p.hash))
	}
	for i, p := range probes {
		p.bucket, p.freed = &t.buckets(segments[i])[segments[i].home(p.hash)], t.h.freed
	}
	for _, p := range probes {
		arena.Prefetch(unsafe.Pointer(p.bucket))
	}
}

// Step prefetches the entries of the bucket that may be the key's. If there are
// none and the key may have overflowed, it prefetches the next bucket instead
// and asks to be called again.
func (p *Probe) Step(t Table) (again bool) {
	found := p.bucket.match(p.hash.tag())
	if found == 0 {
		return p.bucket.overflowFilter&p.hash.filterBit() != 0 && p.advance(t)
	}
	for ; found != 0; found = found.rest() {
		p.ref = p.bucket.ref(found.first())
		arena.PrefetchPair(t.arena.Pointer(p.ref), entryReach)
	}
	return false
}

func (p *Probe) advance(t Table) bool {
	buckets := t.buckets(t.segmentOf(p.hash))
	if p.bucket == &buckets[len(buckets)-1] {
		return false
	}
	p.bucket = (*bucket)(unsafe.Add(unsafe.Pointer(p.bucket), bucketSize))
	arena.Prefetch(unsafe.Pointer(p.bucket))
	return true
}

// Guess picks a candidate from the home bucket of the Probe's hash. It returns 0 for most keys
// that the table lacks, and otherwise 1, and has no branch to mispredict.
func (p *Probe) Guess(t Table) (mayHave uint64) {
	s := t.segment(t.numberOf(p.hash))
	b := &t.buckets(s)[s.home(p.hash)]
	found := b.match(p.hash.tag())
	p.ref, p.freed = b.ref(found.first())&arena.Ref(int64(found|-found)>>63), t.h.freed
	clues := uint64(found) | uint64(b.overflowFilter&p.hash.filterBit())
	return (clues | -clues) >> 63
}

// Hash is the one that the Probe was aimed at or started for.
func (p *Probe) Hash() Hash { return p.hash }

// Candidate is the entry that is most likely the key's, if any.
func (p *Probe) Candidate(t Table) Entry {
	if p.ref == 0 {
		return Entry{}
	}
	return t.entry(p.ref)
}

// Finish is Find for the key that the Probe was started for. If no entry has
// been freed since, the candidate is still one, and usually spares the search.
func (p *Probe) Finish(t Table, key []byte) (Entry, Hash) {
	if p.ref != 0 && p.freed == t.h.freed {
		if e := t.entry(p.ref); string(e.Key()) == string(key) {
			return e, p.hash
		}
	}
	return t.Find(key, p.hash), p.hash
}
