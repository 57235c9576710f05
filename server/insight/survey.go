package insight

import (
	"slices"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/measure"
	"github.com/kermes-db/kermes/store/table"
)

const (
	// surveyedKeys gives a prefix with a hundredth of the keys a standard error of 6%.
	surveyedKeys = 1 << 15
	// surveyedKeysMax ends a survey of very many databases, or of one that grows meanwhile.
	surveyedKeysMax = 2 * surveyedKeys
	keysPerStep     = 64
)

// survey draws keys from each database in proportion to its size. The keys that are
// known to be big are measured first and count once each, since drawing one of them
// or not would swing the sums.
type survey struct {
	store *store.Store
	big   *bigKeys
	depth int

	prefixes []byte // one after the other
	drawn    []drawnKey
	strata   []stratum

	unchecked []BigKey
	known     map[Key]struct{}
	total     int // the store's keys at the start
	seen      int
	pass      int64
	whole     bool // no key has been left out

	db       int
	seenInDB int
	cursor   table.Cursor
	key      []byte
	sampled  []store.Sampled
}

type drawnKey struct {
	prefixEnd       int
	bytes, deadline int64
}

// stratum says how many keys each drawn one up to end stands for.
type stratum struct {
	end    int
	weight float64
}

func (s *survey) begin(data *store.Store, big *bigKeys, depth int) {
	*s = survey{
		store: data, big: big, depth: depth, prefixes: s.prefixes[:0], drawn: s.drawn[:0], strata: s.strata[:0],
		unchecked: big.list(), known: map[Key]struct{}{}, total: data.Len(), pass: big.beginPass(), whole: true,
	}
	// At once, since growing step by step would copy them on the executor's time.
	s.drawn = slices.Grow(s.drawn, min(s.total, surveyedKeys)+RankedMax+2*keysPerStep)
}

// step reports whether there is more to do.
func (s *survey) step() bool {
	if len(s.unchecked) > 0 {
		s.check(s.unchecked[0].Key)
		if s.unchecked = s.unchecked[1:]; len(s.unchecked) == 0 {
			s.strata = append(s.strata, stratum{len(s.drawn), 1})
		}
		return true
	}
	dbs := s.store.DBs()
	for s.db < len(dbs) && dbs[s.db].Len() == 0 {
		s.endDB(0)
	}
	switch {
	case s.db == len(dbs):
		s.big.afterSurvey(s.whole, s.pass)
		return false
	case s.seen >= surveyedKeysMax:
		s.extrapolate(dbs[s.db])
		s.db = len(dbs)
	case s.total <= surveyedKeys:
		if s.cursor = dbs[s.db].Visit(s.cursor, keysPerStep, s.draw); s.cursor == 0 {
			s.endDB(1)
		}
	default:
		s.drawAtRandom(dbs[s.db])
	}
	return true
}

// check measures a big key again, which cannot be done without its whole name.
func (s *survey) check(key Key) {
	if key.Cut() {
		return
	}
	s.big.remove(key)
	var k store.Key
	if k.Open(s.store.DBs()[key.DB()], []byte(key.Name()), store.EvenExpired); k.Exists() {
		s.known[key] = struct{}{}
		s.add(&k)
	}
}

func (s *survey) drawAtRandom(db *store.DB) {
	wanted := min(db.Len(), s.total)*surveyedKeys/s.total + 1
	s.sampled = db.Sample(min(wanted, keysPerStep), false, s.sampled[:0])
	var k store.Key
	for _, sampled := range s.sampled {
		sampled.Open(&k)
		s.draw(&k)
	}
	if s.seenInDB >= wanted {
		s.extrapolate(db)
	}
}

func (s *survey) extrapolate(db *store.DB) {
	s.whole = false
	s.endDB(float64(db.Len()) / float64(max(s.seenInDB, 1)))
}

func (s *survey) endDB(weight float64) {
	if s.seenInDB > 0 {
		s.strata = append(s.strata, stratum{len(s.drawn), weight})
	}
	s.db, s.seenInDB, s.cursor = s.db+1, 0, 0
}

func (s *survey) draw(k *store.Key) {
	s.seen++
	s.seenInDB++
	s.key = appendKey(s.key[:0], k.DB().ID(), k.Name())
	if _, counted := s.known[Key(s.key)]; !counted {
		s.add(k)
	}
}

func (s *survey) add(k *store.Key) {
	bytes := measure.Bytes(k, measure.UsualSamples)
	s.big.offer(k, bytes)
	s.prefixes = append(s.prefixes, prefixOf(k.Name(), s.depth)...)
	s.drawn = append(s.drawn, drawnKey{len(s.prefixes), int64(bytes), k.Deadline()})
}

// share is the part of the keys that were looked at. It is 1 only if all were.
func (s *survey) share() float64 {
	if s.whole {
		return 1
	}
	return min(float64(s.seen)/float64(max(s.total, 1)), almostAll)
}

// each passes the drawn keys, with the number that each stands for.
func (s *survey) each(visit func(prefix []byte, key drawnKey, weight float64)) {
	at, prefixStart := 0, 0
	for _, stratum := range s.strata {
		for ; at < stratum.end; at++ {
			key := s.drawn[at]
			visit(s.prefixes[prefixStart:key.prefixEnd], key, stratum.weight)
			prefixStart = key.prefixEnd
		}
	}
}
