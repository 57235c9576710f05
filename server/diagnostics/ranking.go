package diagnostics

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// rankedMax is how many keys a Ranking holds, and keyBytesMax how much of
	// each, which bounds it to about 2 MB.
	rankedMax   = 2048
	keyBytesMax = 1 << 10
)

// Ranking finds the heaviest keys of an endless series in bounded memory.
//
// When it is full it drops the lighter half. A key that comes later may have been
// among those, so it competes with the heaviest dropped weight as a head start.
// The weights that it reports leave that out, and so are never too high.
type Ranking struct {
	places    map[string]int
	keys      []Ranked
	headStart int64
}

// Ranked is a key and its weight since it last entered the Ranking.
type Ranked struct {
	Key       string
	Weight    int64
	headStart int64
}

func (r Ranked) bound() int64 { return r.Weight + r.headStart }

// NewRanking returns an empty one.
func NewRanking() *Ranking { return &Ranking{places: map[string]int{}} }

// Add adds to a key's weight.
func (r *Ranking) Add(key []byte, weight int64) {
	key = key[:min(len(key), keyBytesMax)]
	if place, known := r.places[string(key)]; known {
		r.keys[place].Weight += weight
		return
	}
	if len(r.keys) == rankedMax {
		r.dropLighterHalf()
	}
	name := string(key)
	r.places[name], r.keys = len(r.keys), append(r.keys, Ranked{name, weight, r.headStart})
}

func (r *Ranking) dropLighterHalf() {
	slices.SortFunc(r.keys, func(a, b Ranked) int { return cmp.Compare(b.bound(), a.bound()) })
	r.headStart, r.keys = r.keys[rankedMax/2].bound(), r.keys[:rankedMax/2]
	clear(r.places)
	for place, ranked := range r.keys {
		r.places[ranked.Key] = place
	}
}

// Top returns up to count keys, heaviest first.
func (r *Ranking) Top(count int) []Ranked {
	sorted := slices.SortedFunc(slices.Values(r.keys), func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), strings.Compare(a.Key, b.Key))
	})
	return sorted[:min(len(sorted), count)]
}
