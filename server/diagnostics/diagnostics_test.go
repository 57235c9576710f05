package diagnostics

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPercentilesFollowASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h Histogram
	all := make([]time.Duration, 10_000)
	for i := range all {
		all[i] = time.Duration(random.Int64N(1 << random.IntN(durationBits)))
		h.Add(all[i], 1)
	}
	slices.Sort(all)
	for percent := range 101 {
		want, got := all[max(percent*len(all)/100-1, 0)], h.Percentile(float64(percent))
		require.GreaterOrEqual(t, got, want)
		require.LessOrEqual(t, got, want+want/32)
	}
}

func TestDoublingsAreCumulativeAndSkipEmptyRanges(t *testing.T) {
	var h Histogram
	h.Add(-1, 2)
	h.Add(1023, 1)
	h.Add(5000, 4)
	h.Add(math.MaxInt64, 1)
	require.Equal(t, map[time.Duration]int64{1024: 3, 8192: 7, 1 << durationBits: 8}, maps.Collect(h.Doublings))
}

func TestSpikesKeepTheWorstOfEachOfTheLatestSeconds(t *testing.T) {
	s := Spikes{}
	s.Add(Command, Spike{0, 900})
	for at := range int64(2 * spikesMax) {
		s.Add(Command, Spike{at, 7})
		s.Add(Command, Spike{at, 5})
	}
	require.Len(t, s[Command].Spikes, spikesMax)
	require.Equal(t, Spike{spikesMax, 7}, s[Command].Spikes[0])
	require.EqualValues(t, 900, s[Command].WorstMillis)
}

func TestRankingFindsAKeyThatTurnsHotLate(t *testing.T) {
	r := NewRanking()
	for i := range 50 * rankedMax {
		r.Add(fmt.Append(nil, "cold", i), 10)
		if i%100 == 0 {
			r.Add([]byte("early"), 10)
		}
		if i%100 == 0 && i >= 25*rankedMax {
			r.Add([]byte("late"), 10)
		}
	}
	top := r.Top(2)
	require.Equal(t, []string{"early", "late"}, []string{top[0].Key, top[1].Key})
	require.Equal(t, []int64{10240, 5120}, []int64{top[0].Weight, top[1].Weight})
	require.LessOrEqual(t, len(r.places), rankedMax)
}
