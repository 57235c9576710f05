package insight

const (
	// A prefix with over siblingsMax others under its parent is taken for an
	// identifier, unless it has notableShare of the keys, the bytes or the lookups.
	siblingsMax  = 32
	notableShare = 0.005
	// groupsMax bounds the prefixes of a report, and so a metric's labels.
	groupsMax = 128
)

// Sums are the estimates for the keys under a prefix.
type Sums struct {
	Keys, Bytes, Expiring float64
	// Lookups counts reads and writes in the Report's Window. The reads are Hits or Misses.
	Lookups, Hits, Misses float64
}

func (s *Sums) add(other *Sums) {
	s.Keys, s.Bytes, s.Expiring = s.Keys+other.Keys, s.Bytes+other.Bytes, s.Expiring+other.Expiring
	s.Lookups, s.Hits, s.Misses = s.Lookups+other.Lookups, s.Hits+other.Hits, s.Misses+other.Misses
}

func (s *Sums) shareOf(total *Sums) float64 {
	return max(s.Keys/max(total.Keys, 1), s.Bytes/max(total.Bytes, 1), s.Lookups/max(total.Lookups, 1))
}

// groups has Sums by prefix. A key counts under the longest prefix that is there,
// which may be the empty one.
type groups map[string]*Sums

func (g groups) at(prefix []byte) *Sums {
	sums := g[string(prefix)]
	if sums == nil {
		sums = &Sums{}
		g[string(prefix)] = sums
	}
	return sums
}

// home is the prefix that took over another's sums.
func (g groups) home(prefix []byte) *Sums {
	if sums := g[string(prefix)]; sums != nil {
		return sums
	}
	return g.home([]byte(parentOf(string(prefix))))
}

// fold merges small prefixes into their parents until few are left.
func (g groups) fold() {
	var total Sums
	for _, sums := range g {
		total.add(sums)
	}
	g.foldWhere(func(sums *Sums, siblings int) bool {
		return siblings > siblingsMax && sums.shareOf(&total) < notableShare
	})
	for least := notableShare / 8; len(g) > groupsMax; least *= 2 {
		g.foldWhere(func(sums *Sums, _ int) bool { return sums.shareOf(&total) < least })
	}
}

// foldWhere goes from the longest prefixes to the shortest, so a parent is judged with what it took over.
func (g groups) foldWhere(small func(sums *Sums, siblings int) bool) {
	levels := make([][]string, prefixBytesMax+1)
	for prefix := range g {
		depth := 0
		for rest := prefix; rest != ""; rest = parentOf(rest) {
			depth++
		}
		levels[depth] = append(levels[depth], prefix)
	}
	for depth := len(levels) - 1; depth > 0; depth-- {
		children := map[string]int{}
		for _, prefix := range levels[depth] {
			children[parentOf(prefix)]++
		}
		for _, prefix := range levels[depth] {
			if parent := parentOf(prefix); small(g[prefix], children[parent]) {
				if g[parent] == nil {
					levels[depth-1] = append(levels[depth-1], parent)
				}
				g.at([]byte(parent)).add(g[prefix])
				delete(g, prefix)
			}
		}
	}
}
