package insight

// A stampede is a stretch in which far more keys expire than before and after it.
//
// Both sides count, because a cache in a steady state has deadlines at an even rate
// that ends abruptly at its TTL, and one that was just filled has a rate that begins
// abruptly. Keys whose TTL is renewed on each use look like a stampede too, but one
// that moves away as time passes, so each is compared with the earlier surveys'.

import (
	"cmp"
	"slices"
	"time"
)

// All in milliseconds.
const (
	burstSpan = 10_000
	// flankSpan on each side gives the usual rate.
	flankSpan = 120_000
	// settleSpan is how long a burst that has moved must stay put to count again.
	settleSpan = 30_000
)

const (
	// A burst has burstFactor times the usual rate, in a sample of burstSamplesMin or more.
	burstFactor     = 4
	burstSamplesMin = 12
	// burstsMax is how many are followed for one prefix, soonest first.
	burstsMax = 8
)

// Stampede is many keys that expire together.
type Stampede struct {
	// Prefix is empty if the keys have none in common.
	Prefix   string
	From, To time.Time
	Keys     float64
}

type expiry struct {
	at     int64
	weight float64
	prefix *Prefix
}

type burst struct {
	from, middle, to int64
	keys             float64

	anchor  int64 // its middle when it came to this place
	movedAt int64 // 0 if it never has
}

func (b burst) near(other burst) bool {
	return max(b.middle-other.anchor, other.anchor-b.middle) <= burstSpan
}

// spotter remembers the bursts of the last survey, by prefix.
type spotter struct{ bursts map[string][]burst }

func (s *spotter) spot(coming []expiry, now int64, keysMin float64) (found []Stampede) {
	slices.SortFunc(coming, func(a, b expiry) int { return cmp.Compare(a.at, b.at) })
	byPrefix := map[string][]expiry{"": coming}
	for _, e := range coming {
		if e.prefix.Name != "" {
			byPrefix[e.prefix.Name] = append(byPrefix[e.prefix.Name], e)
		}
	}
	earlier := s.bursts
	s.bursts = map[string][]burst{}
	for prefix, expiries := range byPrefix {
		s.bursts[prefix] = follow(findBursts(expiries, now, keysMin), earlier[prefix], now)
	}
	for prefix, bursts := range s.bursts {
		for _, b := range bursts {
			if now-b.movedAt >= settleSpan && (prefix != "" || !s.explained(b)) {
				found = append(found, Stampede{prefix, time.UnixMilli(b.from), time.UnixMilli(b.to), b.keys})
			}
		}
	}
	slices.SortFunc(found, func(a, b Stampede) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Prefix, b.Prefix)) })
	return found
}

// explained reports whether the bursts of single prefixes make up most of one of all keys.
func (s *spotter) explained(all burst) bool {
	var keys float64
	for prefix, bursts := range s.bursts {
		for _, b := range bursts {
			if prefix != "" && b.from <= all.to && all.from <= b.to {
				keys += b.keys
			}
		}
	}
	return keys >= all.keys/2
}

// findBursts takes expiries in order.
func findBursts(expiries []expiry, now int64, keysMin float64) (bursts []burst) {
	sums := make([]float64, len(expiries)+1) // of the weights before each
	for i, e := range expiries {
		sums[i+1] = sums[i] + e.weight
	}
	advance := func(index *int, to int64) {
		for *index < len(expiries) && expiries[*index].at < to {
			*index++
		}
	}
	var stretches [][2]int
	var before, start, end, after int
	for _, e := range expiries {
		if e.at-now > Horizons()[horizonCount-1].Milliseconds() {
			break
		}
		advance(&before, e.at-flankSpan)
		advance(&start, e.at)
		advance(&end, e.at+burstSpan)
		advance(&after, e.at+burstSpan+flankSpan)
		keys := sums[end] - sums[start]
		usual := max((sums[start]-sums[before])/float64(min(max(e.at-now, burstSpan), flankSpan)), (sums[after]-sums[end])/flankSpan)
		if keys < keysMin || keys < burstFactor*usual*burstSpan || end-start < burstSamplesMin && keys > float64(end-start) {
			continue
		}
		if last := len(stretches) - 1; last >= 0 && start < stretches[last][1] {
			stretches[last][1] = end
		} else {
			stretches = append(stretches, [2]int{start, end})
		}
	}
	for _, stretch := range stretches[:min(len(stretches), burstsMax)] {
		keys := sums[stretch[1]] - sums[stretch[0]]
		// The stretch reaches into the usual expiries at both ends, so those are left off.
		at := func(share float64) int64 {
			index, _ := slices.BinarySearch(sums[stretch[0]+1:stretch[1]], sums[stretch[0]]+share*keys)
			return expiries[stretch[0]+index].at
		}
		bursts = append(bursts, burst{from: at(0.05), middle: at(0.5), to: at(0.95), keys: keys})
	}
	return bursts
}

// follow gives bursts the history of the earlier ones that they continue.
func follow(bursts, earlier []burst, now int64) (followed []burst) {
	for _, b := range bursts {
		b.anchor = b.middle
		if at := slices.IndexFunc(earlier, b.near); at >= 0 {
			b.anchor, b.movedAt = earlier[at].anchor, earlier[at].movedAt
		} else if b.from < now+burstSpan {
			continue // With nothing before it to compare with, it may be the usual rate of a short TTL.
		} else if slices.ContainsFunc(earlier, func(old burst) bool {
			return now < old.anchor && old.anchor < b.middle && b.middle-old.anchor < flankSpan &&
				!slices.ContainsFunc(bursts, func(other burst) bool { return other.near(old) })
		}) {
			b.movedAt = now
		}
		followed = append(followed, b)
	}
	return followed
}
