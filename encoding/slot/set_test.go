package slot

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSetAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var set, copied Set
		var members []int
		in, runMax := random.IntN(2) == 0, 1<<random.IntN(17)
		for number := range Count {
			if in = in != (random.IntN(runMax) == 0); in {
				set.Add(number)
				members = append(members, number)
			}
		}
		require.True(t, slices.Equal(members, slices.Collect(set.All)))

		var spelled []int
		for first, last := range set.Ranges {
			require.False(t, first > 0 && set.Has(first-1))
			for number := first; number <= last; number++ {
				spelled = append(spelled, number)
			}
		}
		require.True(t, slices.Equal(members, spelled))

		copied.ReadBitmap(set.AppendBitmap(nil))
		require.Equal(t, set, copied)
		for number := range copied.All {
			copied.Remove(number)
		}
		require.Equal(t, copied, *set.Without(&set))
	}
}
