package sample

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

func TestEntriesAreDistinctAndFair(t *testing.T) {
	a := arena.New()
	defer a.Close()
	const total, drawsPerKey = 100, 400
	members := table.Init(a, &table.Header{})
	for i := range total {
		key := []byte(strconv.Itoa(i))
		members.Insert(key, members.Hash(key), table.NoValue, table.NoDeadline)
	}
	require.Len(t, Entries(members, 2*total, nil), total)
	for _, count := range []int{5, 50} {
		draws := map[table.Entry]int{}
		for range total * drawsPerKey / count {
			distinct := map[table.Entry]bool{}
			for _, e := range Entries(members, count, nil) {
				distinct[e] = true
				draws[e]++
			}
			require.Len(t, distinct, count)
		}
		require.Len(t, draws, total)
		for _, n := range draws {
			require.InDelta(t, drawsPerKey, n, 140)
		}
	}
}
