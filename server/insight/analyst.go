package insight

import (
	"cmp"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/store"
)

const (
	// trafficWindow is how far back the figures about lookups go, in steps of surveyPeriod.
	trafficWindow = time.Minute
	// hotSamplesMin keeps out the keys that a sample of even traffic meets more than once by chance.
	hotSamplesMin = 6
)

// analyst turns samples into reports, away from the executor.
type analyst struct {
	periods []*period            // oldest first
	ranking *diagnostics.Ranking // of the last period
	spotter spotter
	coming  []expiry // kept for its room
}

// period is the traffic of about one surveyPeriod.
type period struct {
	from           time.Time
	groups         groups
	hot            []diagnostics.Ranked
	samples, total int64
}

func (a *analyst) complete(r *Report, s *survey, sample *lookups, stampedeKeys int) {
	a.addTraffic(sample, s.depth)
	r.Window, r.hot = sample.to.Sub(a.periods[0].from), a.hotKeys()

	all := groups{}
	for _, p := range a.periods {
		for prefix, sums := range p.groups {
			all.at([]byte(prefix)).add(sums)
		}
	}
	s.each(func(prefix []byte, key drawnKey, weight float64) {
		drawn := Sums{Keys: weight, Bytes: weight * float64(key.bytes)}
		if key.deadline != store.NoDeadline {
			drawn.Expiring = weight
		}
		all.at(prefix).add(&drawn)
	})
	all.fold()

	rows := map[*Sums]*Prefix{}
	for name, sums := range all {
		rows[sums] = &Prefix{Name: name, Sums: *sums}
		r.prefixes = append(r.prefixes, rows[sums])
	}
	slices.SortFunc(r.prefixes, func(x, y *Prefix) int {
		return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(y.Lookups, x.Lookups), cmp.Compare(x.Name, y.Name))
	})

	now, coming := r.At.UnixMilli(), a.coming[:0]
	s.each(func(prefix []byte, key drawnKey, weight float64) {
		if key.deadline >= now {
			row := rows[all.home(prefix)]
			row.addExpiry(key.deadline-now, weight)
			coming = append(coming, expiry{key.deadline, weight, row})
		}
	})
	r.stampedes, a.coming = a.spotter.spot(coming, now, float64(stampedeKeys)), coming
}

func (a *analyst) addTraffic(sample *lookups, depth int) {
	if len(a.periods) == 0 || sample.from.Sub(a.periods[len(a.periods)-1].from) >= surveyPeriod/2 {
		a.periods, a.ranking = append(a.periods, &period{from: sample.from, groups: groups{}}), diagnostics.NewRanking()
	}
	p, keyStart := a.periods[len(a.periods)-1], int32(0)
	for _, l := range sample.list {
		key, weight := sample.keys[keyStart:l.keyEnd], float64(l.weight)
		keyStart = l.keyEnd
		a.ranking.Add(key, int64(l.weight))
		sums := p.groups.at(prefixOf(key[keyHeaderSize:], depth))
		if sums.Lookups += weight; l.hit {
			sums.Hits += weight
		} else if l.miss {
			sums.Misses += weight
		}
	}
	// No sooner, since a prefix that is rare in the traffic may hold much of the data.
	if len(p.groups) > 4*groupsMax {
		p.groups.fold()
	}
	p.hot = slices.Clone(a.ranking.Top(2 * RankedMax))
	p.samples, p.total = p.samples+int64(len(sample.list)), p.total+sample.total
	for len(a.periods) > 1 && sample.to.Sub(a.periods[1].from) >= trafficWindow {
		a.periods = slices.Delete(a.periods, 0, 1)
	}
}

func (a *analyst) hotKeys() (hot []HotKey) {
	merged, gap := diagnostics.NewRanking(), 1.0
	for _, p := range a.periods {
		for _, ranked := range p.hot {
			merged.Add([]byte(ranked.Key), ranked.Weight)
		}
		gap = max(gap, float64(p.total)/float64(max(p.samples, 1)))
	}
	for _, ranked := range merged.Top(RankedMax) {
		if float64(ranked.Weight) >= hotSamplesMin*(gap-1) {
			hot = append(hot, HotKey{Key(ranked.Key), ranked.Weight})
		}
	}
	return hot
}
