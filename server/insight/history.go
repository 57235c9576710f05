package insight

import (
	"sort"
	"time"

	"github.com/kermes-db/kermes/server/diagnostics"
)

const (
	// HistorySpan is how far back the history goes, with a point for each pointPeriod.
	HistorySpan = time.Hour
	pointPeriod = time.Second
	// shownPointsMax is about as many as a chart has room for.
	shownPointsMax = 120
)

// Point is what happened in the Span that ended At.
type Point struct {
	At   time.Time
	Span time.Duration
	Counts
	// P50 and P99 are of the commands' own durations, and 0 if none was timed.
	// For a Span of several seconds they are the worst second's.
	P50, P99 time.Duration
	Memory   int64 // used_memory at the end
}

// Counts are the growth of INFO's counters.
type Counts struct {
	Commands, Hits, Misses, Evicted, Expired int64
}

func (c *Counts) add(other Counts, sign int64) {
	c.Commands, c.Hits, c.Misses = c.Commands+sign*other.Commands, c.Hits+sign*other.Hits, c.Misses+sign*other.Misses
	c.Evicted, c.Expired = c.Evicted+sign*other.Evicted, c.Expired+sign*other.Expired
}

type history struct {
	last   counters
	points []Point // oldest first
}

type counters struct {
	at time.Time
	Counts
	durations diagnostics.Histogram
}

// Durations adds up the histograms of all commands.
func (o *Observer) Durations() (all diagnostics.Histogram) {
	o.ChargeTrustedCalls()
	for _, spec := range o.Commands.ByID() {
		if spec.Stats.Histogram != nil {
			all.Merge(spec.Stats.Histogram, 1)
		}
	}
	return all
}

func (o *Observer) readCounters() counters {
	data := &o.Store.Stats
	return counters{time.Now(), Counts{o.Stats.Commands, data.Hits, data.Misses, data.EvictedKeys, data.ExpiredKeys}, o.Durations()}
}

// restartCounting is for CONFIG RESETSTAT, after which all counters are 0.
func (o *Observer) restartCounting() {
	if o.history != nil {
		o.history.last = counters{at: time.Now()}
	}
}

func (o *Observer) recordIfDue() {
	h := o.history
	if time.Since(h.last.at) < pointPeriod-o.TickPeriod()/2 {
		return
	}
	before := h.last
	h.last = o.readCounters()
	grown := h.last
	grown.add(before.Counts, -1)
	grown.durations.Merge(&before.durations, -1)
	h.points = append(h.points, Point{
		At: grown.at, Span: grown.at.Sub(before.at), Counts: grown.Counts,
		P50: grown.durations.Percentile(50), P99: grown.durations.Percentile(99), Memory: o.Memory.Used() + o.UncountedBytes(),
	})
	for grown.at.Sub(h.points[0].At) > HistorySpan {
		h.points = h.points[1:]
	}
}

// History returns the latest span, oldest first, with neighbouring points merged if they are many.
func (o *Observer) History(span time.Duration) []Point {
	if o.history == nil {
		return nil
	}
	return o.history.since(time.Now().Add(-span))
}

func (h *history) since(from time.Time) (merged []Point) {
	first := sort.Search(len(h.points), func(i int) bool { return h.points[i].At.After(from) })
	points := h.points[first:]
	// Steps are aligned to the clock, so that a chart's shape stays as it moves.
	seconds := int64((len(points) + shownPointsMax - 1) / shownPointsMax)
	for i, p := range points {
		if i > 0 && seconds > 1 && p.At.Unix()/seconds == points[i-1].At.Unix()/seconds {
			last := merged[len(merged)-1]
			p.add(last.Counts, 1)
			p.Span, p.P50, p.P99 = p.Span+last.Span, max(p.P50, last.P50), max(p.P99, last.P99)
			merged = merged[:len(merged)-1]
		}
		merged = append(merged, p)
	}
	return merged
}
