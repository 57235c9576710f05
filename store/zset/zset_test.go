package zset

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

type pair struct {
	member string
	score  float64
}

func comparePairs(a, b pair) int {
	return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member))
}

// model is a sorted set as a sorted slice.
type model struct {
	pairs  []pair
	scores map[string]float64
}

func (m *model) rank(member string) (int, bool) {
	score, found := m.scores[member]
	rank, _ := slices.BinarySearchFunc(m.pairs, pair{member, score}, comparePairs)
	return rank, found
}

func (m *model) removeRange(first, count int) {
	for _, p := range m.pairs[first : first+count] {
		delete(m.scores, p.member)
	}
	m.pairs = slices.Delete(m.pairs, first, first+count)
}

func (m *model) remove(member string) bool {
	rank, found := m.rank(member)
	if found {
		m.removeRange(rank, 1)
	}
	return found
}

func (m *model) add(member string, score float64) {
	m.remove(member)
	m.scores[member] = score
	rank, _ := m.rank(member)
	m.pairs = slices.Insert(m.pairs, rank, pair{member, score})
}

func (m *model) where(inside func(pair) bool) []pair {
	return slices.DeleteFunc(append([]pair{}, m.pairs...), func(p pair) bool { return !inside(p) })
}

func open(s *store.Store, name string) Set {
	k := s.DBs()[0].Write([]byte(name))
	return Set{key: &k}
}

func read(z Set, first, count int, reverse bool) []pair {
	pairs := []pair{}
	z.Range(first, count, reverse, func(member []byte, score float64) { pairs = append(pairs, pair{string(member), score}) })
	if reverse {
		slices.Reverse(pairs)
	}
	return pairs
}

func all(z Set) []pair { return read(z, 0, z.Len(), false) }

func anyScore(r *rand.Rand) float64 {
	if r.IntN(50) == 0 {
		return []float64{math.Inf(1), math.Inf(-1), 0.5, -1e300, 5e-324, -5e-324, 0}[r.IntN(7)]
	}
	return float64(r.Int64N(2<<r.IntN(50)) - r.Int64N(2<<r.IntN(50)))
}

func fewScores(r *rand.Rand) float64 { return float64(r.IntN(5) - 2) }
func oneScore(*rand.Rand) float64    { return 0 }

type workload struct {
	name             string
	members, padding int
	entries, value   int
	score            func(*rand.Rand) float64
}

func (w workload) member(r *rand.Rand) string {
	n := r.IntN(w.members)
	if n == 0 {
		return ""
	}
	return strings.Repeat("x", n*7%w.padding) + fmt.Sprint(n)
}

func TestAgainstModel(t *testing.T) {
	for _, w := range []workload{
		{"tiny", 4, 3, 128, 64, anyScore},
		{"packed", 120, 40, 128, 64, anyScore},
		{"packed ties", 120, 40, 128, 64, fewScores},
		{"packed lexical", 120, 12, 128, 64, oneScore},
		{"converting", 300, 66, 128, 64, anyScore},
		{"boxed listpack", 100, 300, 1000, 1000, anyScore},
		{"tiny boxed", 4, 3, 0, 0, fewScores},
		{"large", 20000, 9, 128, 64, anyScore},
		{"large ties", 20000, 9, 128, 64, fewScores},
		{"large lexical", 20000, 80, 128, 64, oneScore},
	} {
		t.Run(w.name, func(t *testing.T) {
			s, r, m := storetest.New(t, Type{}), rand.New(rand.NewPCG(1, 2)), &model{scores: map[string]float64{}}
			s.Settings.ZsetMaxListpackEntries, s.Settings.ZsetMaxListpackValue = w.entries, w.value
			for phase := range 4 {
				for step := range max(w.members, 2000) {
					w.change(t, open(s, "z"), m, r, phase%2 == 0)
					storetest.Stir(s, step)
					if step%(1+w.members/50) == 0 {
						w.query(t, open(s, "z"), m, r)
					}
				}
				z := open(s, "z")
				require.Equal(t, append([]pair{}, m.pairs...), all(z))
				if z.Len() > 0 && z.key.Boxed() {
					z.boxed().audit()
				}
			}
		})
	}
}

func (w workload) change(t *testing.T, z Set, m *model, r *rand.Rand, growing bool) {
	member, changes, changed := w.member(r), z.key.Store().Changes(), false
	switch choice := r.IntN(100); {
	case choice < 20 || growing && choice < 90:
		score, mode := w.score(r), Mode(0)
		old, had := m.scores[member]
		want := score
		if r.IntN(3) == 0 {
			mode, want = Increment, old+score
		}
		got, outcome := z.Add([]byte(member), score, mode)
		if math.IsNaN(want) {
			require.Equal(t, NotANumber, outcome)
			break
		}
		require.True(t, got == want && (outcome == Added) != had)
		changed = !had || want != old
		m.add(member, want)
	case choice < 96:
		changed = m.remove(member)
		require.Equal(t, changed, z.Remove([]byte(member)))
	default:
		count := min(r.IntN(3), z.Len())
		if !growing && r.IntN(20) == 0 {
			count = min(r.IntN(200), z.Len())
		}
		first := []int{0, z.Len() - count, r.IntN(z.Len() - count + 1)}[r.IntN(3)]
		z.RemoveRange(first, count)
		m.removeRange(first, count)
		changed = count > 0
	}
	require.True(t, z.Len() == len(m.pairs) && z.key.Exists() == (z.Len() > 0))
	require.True(t, changed == (z.key.Store().Changes() > changes))
}

func (w workload) query(t *testing.T, z Set, m *model, r *rand.Rand) {
	member := w.member(r)
	wantRank, wantFound := m.rank(member)
	rank, score, found := z.Rank([]byte(member))
	require.True(t, found == wantFound && (!found || rank == wantRank && score == m.scores[member]))
	score, found = z.Score([]byte(member))
	require.True(t, found == wantFound && score == m.scores[member])

	scores := ScoreRange{w.score(r), w.score(r), r.IntN(2) == 0, r.IntN(2) == 0}
	want := m.where(func(p pair) bool {
		return (p.score > scores.Min || p.score == scores.Min && !scores.MinOpen) &&
			(p.score < scores.Max || p.score == scores.Max && !scores.MaxOpen)
	})
	first, count := z.ByScore(scores)
	require.True(t, slices.Equal(want, read(z, first, count, r.IntN(2) == 0)), "%+v", scores)
	var placed []pair
	z.Scores(scores, func(score float64, place Place) bool {
		member, _ := z.At(place)
		placed = append(placed, pair{string(member), score})
		return true
	})
	require.True(t, slices.Equal(want, placed), "%+v", scores)

	if len(m.pairs) > 0 && m.pairs[0].score == m.pairs[len(m.pairs)-1].score {
		bound := func() LexBound { return LexBound{[]byte(w.member(r)), r.IntN(2) == 0, (r.IntN(9) - 4) / 4} }
		members, reverse := LexRange{bound(), bound()}, r.IntN(2) == 0
		want = m.where(func(p pair) bool {
			return members.Min.admitsAsMin([]byte(p.member)) && members.Max.admitsAsMax([]byte(p.member))
		})
		first, count = z.ByLex(members, reverse)
		require.True(t, slices.Equal(want, read(z, first, count, reverse)), "%+v", members)
	}
}

func TestSnapshotUnderWrites(t *testing.T) {
	s, r := storetest.New(t, Type{}), rand.New(rand.NewPCG(3, 4))
	sizes := []int{3, 100, 200, 6000}
	change := func() {
		key := r.IntN(2 * len(sizes))
		z, member := open(s, fmt.Sprint(key)), fmt.Append(nil, r.IntN(sizes[key/2]))
		switch choice := r.IntN(10000); {
		case choice < 7000:
			z.Add(member, anyScore(r), 0)
		case choice < 9500:
			z.Remove(member)
		case choice < 9995:
			z.RemoveRange(0, min(z.Len(), r.IntN(4)))
		case z.Len() == 0:
		case choice < 9997:
			open(s, fmt.Sprint(key^1)).key.CopyFrom(z.key, store.NoDeadline)
		case choice < 9999:
			open(s, fmt.Sprint(key^1)).key.Take(z.key, store.NoDeadline)
		default:
			z.key.Delete()
		}
	}
	for range 8 {
		for range 10000 {
			change()
		}
		storetest.CheckSnapshot(t, s, r, func() {
			for range 100 {
				change()
			}
		}, Type{})
	}
}

func TestBuilderSorts(t *testing.T) {
	s, r := storetest.New(t, Type{}), rand.New(rand.NewPCG(5, 6))
	for _, count := range []int{0, 1, 2, 25, 128, 129, nodeSlots * nodeSlots, nodeSlots*nodeSlots + 1} {
		for _, score := range []func(*rand.Rand) float64{anyScore, fewScores, oneScore} {
			for _, prefix := range []string{"", strings.Repeat("p", 70)} {
				want, b := []pair{}, NewBuilder(s, count/3)
				var items []Item
				for _, n := range r.Perm(count) {
					p := pair{prefix + fmt.Sprint(n/3) + strings.Repeat("\x00", n%3), score(r)}
					want, items = append(want, p), append(items, Item{[]byte(p.member), p.score})
					b.Add([]byte(p.member), p.score)
				}
				slices.SortFunc(want, comparePairs)
				built, length := b.Result()
				require.Equal(t, count, length)
				z := Set{key: &built}
				require.True(t, slices.Equal(want, all(z)))
				if count > 0 {
					require.Equal(t, count > 128 || prefix != "", z.key.Encoding() == "skiplist")
				}
				var ordered []pair
				Ordered(s.Arena, items, func(member []byte, score float64) { ordered = append(ordered, pair{string(member), score}) })
				require.True(t, slices.Equal(want, ordered))
			}
		}
	}
}

func TestNodesStayDense(t *testing.T) {
	const count = 30000
	r := rand.New(rand.NewPCG(7, 8))
	for name, score := range map[string]func(i int) int{
		"ascending":   func(i int) int { return i },
		"descending":  func(i int) int { return -i },
		"ten streams": func(i int) int { return i%10*count + i },
		"random":      func(int) int { return r.IntN(1 << 30) },
	} {
		z := open(storetest.New(t, Type{}), "z")
		check := func(stage string, bytesMax float64) {
			b := z.boxed()
			b.audit()
			require.Less(t, float64(sizeUnder(b.arena, b.list.top, b.list.height))/float64(z.Len()), bytesMax, "%s, %s", name, stage)
		}
		for i := range count {
			z.Add(fmt.Append(nil, i), float64(score(i)), 0)
		}
		check("filled", 18)
		for range count / 10 {
			z.Add(fmt.Append(nil, r.IntN(count)), float64(score(r.IntN(count))), 0)
		}
		check("rescored", 21)
		for _, i := range r.Perm(count)[:count*3/4] {
			z.Remove(fmt.Append(nil, i))
		}
		check("thinned", 22)
	}
}

func TestEncodingFollowsRedis(t *testing.T) {
	s := storetest.New(t, Type{})
	negativeZero := math.Copysign(0, -1)
	z := open(s, "z")
	z.Add([]byte("a"), negativeZero, 0)
	require.False(t, math.Signbit(all(z)[0].score), "a listpack drops the sign")

	changes := s.Changes()
	z.AddAll(make([]float64, 129), make([][]byte, 129), 1, OnlyExisting)
	require.Equal(t, "skiplist", z.key.Encoding())
	require.Equal(t, changes, s.Changes())
	z.Add([]byte("a"), 1, 0)
	z.Add([]byte("a"), negativeZero, 0)
	require.True(t, math.Signbit(all(z)[0].score))

	s.Settings.ZsetMaxListpackEntries = packedCountMax + 2
	z = open(s, "wide")
	for i := range packedCountMax + 2 {
		z.Add(fmt.Append(nil, i), float64(i), 0)
	}
	require.Equal(t, "listpack", z.key.Encoding())
	z.Add([]byte("last"), 0, 0)
	require.Equal(t, "skiplist", z.key.Encoding())
	require.Equal(t, packedCountMax+3, z.Len())
}
