package zset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/storetest"
)

func TestAlgebraAgainstMaps(t *testing.T) {
	s, r := storetest.New(t, Type{}, set.Type{}), rand.New(rand.NewPCG(9, 10))
	models := make([]map[string]float64, 16)
	for i := range models {
		models[i] = map[string]float64{}
		z := open(s, fmt.Sprint(i))
		for range []int{0, 40, 100, 3000}[i%4] {
			member, score := fmt.Sprint(r.IntN(1<<r.IntN(12))), float64(r.IntN(100))
			if i >= 12 {
				member += "x"[:r.IntN(2)]
			}
			if i/4%2 == 0 {
				z.Add([]byte(member), score, 0)
			} else {
				score = 1
				set.AddAll(z.key, [][]byte{[]byte(member)})
			}
			models[i][member] = score
		}
	}
	var a Algebra
	for range 300 {
		a.Reset()
		op, inputs, first := Operation(r.IntN(3)), 1+r.IntN(5), r.IntN(len(models))
		a.Aggregate = Aggregate(r.IntN(4))
		want, seen := map[string]float64{}, map[string]int{}
		for i, chosen := 0, first; i < inputs; i, chosen = i+1, r.IntN(len(models)) {
			weight := float64(1 + r.IntN(3))
			a.Inputs = append(a.Inputs, Input{Key: *open(s, fmt.Sprint(chosen)).key, Weight: weight})
			for member, score := range models[chosen] {
				old := want[member]
				want[member] = [...]float64{old + score*weight, min(old, score*weight), max(old, score*weight), old + weight}[a.Aggregate]
				if seen[member]++; seen[member] == 1 && a.Aggregate == Min {
					want[member] = score * weight
				}
			}
		}
		for member, times := range seen {
			_, inFirst := models[first][member]
			if op == Intersection && times < inputs || op == Difference && (times > 1 || !inFirst) {
				delete(want, member)
			}
		}
		got, items := map[string]float64{}, a.Combine(op)
		for _, item := range items {
			got[string(item.Member)] = item.Score
		}
		require.Len(t, items, len(want))
		require.Equal(t, want, got)
		if op == Intersection {
			require.Equal(t, len(want), a.CountCommon(0))
			require.Equal(t, min(len(want), 5), a.CountCommon(5))
		}
	}
}
