package geo

import (
	"math"
	"slices"

	"github.com/kermes-db/kermes/encoding/geohash"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/zset"
)

// hit is a member inside the area. Only those that make the reply are ever read.
type hit struct {
	metres float64
	place  zset.Place
	number int // in the order of finding, which settles ties
}

// finder is the room that one search after another works in.
type finder struct{ hits []hit }

func (f *finder) search(c *command.Call, form form) (err error) {
	source, eventName := c.Args[1], "georadiusstore"
	if form == general|storing {
		source, eventName = c.Args[2], "geosearchstore"
	}
	k, q := c.DB.Read(source), query{form: form, takesPolygon: c.Replayed()}
	if q.set, err = zset.Of(&k); err != nil {
		return err
	}
	if err := q.parse(c.Args); err != nil {
		return err
	}
	hits := f.hits[:0]
	if k.Exists() {
		hits = q.find(hits)
	}
	const retainedHitsMax = 1 << 14
	if cap(hits) <= retainedHitsMax {
		f.hits = hits
	}
	if q.destination == nil {
		c.Reply.Array(len(hits))
		extras := q.extras()
		q.each(hits, func(member []byte, score, distance float64) { q.replyHit(c.Reply, extras, member, score, distance) })
		return nil
	}
	b := zset.NewBuilder(k.Store(), len(hits))
	q.each(hits, func(member []byte, score, distance float64) {
		if q.storeDistances {
			score = distance
		}
		b.Add(member, score)
	})
	result, length := b.Result()
	// Distances differ in their last bits between servers, and ties in their order.
	return c.StoreOwnResult(q.destination[0], &result, length, event.SortedSet, eventName)
}

// find returns the hits of the reply, in its order.
func (q *query) find(hits []hit) []hit {
	area, found := q.area(), 0
	// Once count hits are known, those that would sort after them can be dropped.
	cutoff := math.Inf(1)
	consider := func(score float64, place zset.Place) (more bool) {
		metres, inside := area.Contains(score)
		if !inside || metres*q.direction >= cutoff || q.polygon != nil && !q.polygon.Contains(geohash.Decode(score)) {
			return true
		}
		hits = append(hits, hit{metres, place, found})
		if found++; q.anyWillDo {
			return int64(found) < q.count
		}
		if int64(len(hits)/2) > q.count {
			hits = q.keepBest(hits)
			if cutoff = hits[len(hits)-1].metres * q.direction; q.direction > 0 {
				area.Narrow(cutoff)
			}
		}
		return true
	}
	var room [geohash.RangesMax]geohash.Range
	for _, r := range area.AppendRanges(room[:0]) {
		if !q.set.Scores(zset.ScoreRange{Min: r.Min, Max: r.Max, MaxOpen: true}, consider) {
			break
		}
	}
	return q.keepBest(hits)
}

func (q *query) keepBest(hits []hit) []hit {
	if direction := int(q.direction); direction != 0 {
		slices.SortFunc(hits, func(a, b hit) int {
			switch {
			case a.metres < b.metres:
				return -direction
			case a.metres > b.metres:
				return direction
			}
			return a.number - b.number
		})
	}
	return hits[:min(int64(len(hits)), q.count)]
}

func (q *query) each(hits []hit, visit func(member []byte, score, distance float64)) {
	const lead = 16 // members on their way from memory
	for _, h := range hits[:min(lead, len(hits))] {
		q.set.Prefetch(h.place)
	}
	for i, h := range hits {
		if i+lead < len(hits) {
			q.set.Prefetch(hits[i+lead].place)
		}
		member, score := q.set.At(h.place)
		visit(member, score, h.metres/q.unit)
	}
}

func (q *query) replyHit(w *resp.Writer, extras int, member []byte, score, distance float64) {
	if extras > 0 {
		w.Array(1 + extras)
	}
	if w.Bulk(member); q.withDistance {
		replyDistance(w, distance)
	}
	if q.withHash {
		w.Int(int64(score))
	}
	if q.withPoint {
		replyPoint(w, score)
	}
}
