// Package diagnostics holds what a server remembers of its own work: durations,
// slow commands, latency spikes and hot keys. It reads no clock and knows no clients.
package diagnostics

import (
	"math"
	"math/bits"
	"time"
)

const (
	// stepBits splits each doubling into 32 buckets, so a figure is at most 3% high.
	stepBits = 5
	// durationBits reaches 18 minutes. Anything longer counts as that.
	durationBits = 40
)

// Histogram counts durations. The zero value is empty.
type Histogram struct {
	total  int64
	counts [(durationBits - stepBits + 1) << stepBits]int64
}

func bucketOf(d time.Duration) int {
	n := uint64(min(max(d, 0), 1<<durationBits-1))
	shift := max(bits.Len64(n)-stepBits-1, 0)
	return shift<<stepBits + int(n>>shift)
}

// highestIn is the longest duration in a bucket.
func highestIn(bucket int) time.Duration {
	shift := max(bucket>>stepBits-1, 0)
	return time.Duration(bucket-shift<<stepBits+1)<<shift - 1
}

// Add counts a duration several times.
func (h *Histogram) Add(d time.Duration, times int64) {
	h.counts[bucketOf(d)] += times
	h.total += times
}

// Merge adds another's counts, or with a sign of -1 takes them away.
func (h *Histogram) Merge(other *Histogram, sign int64) {
	for bucket, count := range &other.counts {
		h.counts[bucket] += sign * count
	}
	h.total += sign * other.total
}

// Below counts the durations under a bound, which is exact for a power of two.
func (h *Histogram) Below(bound time.Duration) (count int64) {
	for _, n := range h.counts[:bucketOf(bound)] {
		count += n
	}
	return count
}

// Total is the number of durations.
func (h *Histogram) Total() int64 { return h.total }

// Percentile is a duration that the given percentage did not exceed.
func (h *Histogram) Percentile(percent float64) time.Duration {
	left := min(max(int64(math.Round(percent/100*float64(h.total))), 1), h.total)
	for bucket, count := range &h.counts {
		if left -= count; left <= 0 {
			return highestIn(bucket)
		}
	}
	return 0
}

// Doublings yields bounds of 1, 2, 4 and so on times 1,024 ns, as Redis has them,
// each with the count below it. It leaves out those that add nothing.
func (h *Histogram) Doublings(yield func(bound time.Duration, below int64) bool) {
	var below, yielded int64
	for bound, bucket := time.Duration(1024), 0; yielded < h.total; bound *= 2 {
		for ; bucket < len(h.counts) && highestIn(bucket) < bound; bucket++ {
			below += h.counts[bucket]
		}
		if below > yielded && !yield(bound, below) {
			return
		}
		yielded = below
	}
}

// Tally sums up durations.
type Tally struct {
	Count    int64
	Sum, Max time.Duration
}

// Add counts one duration.
func (t *Tally) Add(d time.Duration) { t.Count, t.Sum, t.Max = t.Count+1, t.Sum+d, max(t.Max, d) }
