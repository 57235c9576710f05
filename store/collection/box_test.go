package collection

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

func TestFindAllInTablesThatAreWarmedAndThatAreNot(t *testing.T) {
	for _, size := range []int{0, 100, 10_000} {
		a := arena.New()
		t.Cleanup(a.Close)
		_, evens := NewTable(a, 0)
		for i := range size {
			key := []byte(strconv.Itoa(2 * i))
			evens.Insert(key, evens.Hash(key), table.NoValue, table.NoDeadline)
		}
		var probes Probes
		var entries [BatchMax]table.Entry
		for first := 0; first < 2*size+BatchMax; first += BatchMax {
			var texts []Text
			var present, absent []int
			for i := range 1 + first/BatchMax%BatchMax {
				if texts = append(texts, FromInt(int64(first+i))); i%2 == 0 && first+i < 2*size {
					present = append(present, i)
				} else {
					absent = append(absent, i)
				}
			}
			found := probes.FindAll(evens, texts, &entries)
			require.Equal(t, present, slices.Collect(Those(found, len(texts), true)))
			require.Equal(t, absent, slices.Collect(Those(found, len(texts), false)))
			for _, i := range present {
				require.Equal(t, strconv.Itoa(first+i), string(entries[i].Key()))
			}
		}
	}
}
