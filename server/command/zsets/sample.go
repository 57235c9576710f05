package zsets

import (
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/sample"
	"github.com/kermes-db/kermes/store/table"
	"github.com/kermes-db/kermes/store/zset"
)

func sampleSpecs() []*command.Spec {
	tips := []string{command.TipRandomOutput}
	return []*command.Spec{{
		Name: "zrandmember", Since: "6.2.0", Summary: "Read members of a sorted set at random.", Syntax: "key [count:int [WITHSCORES]]",
		Arity: -2, Flags: command.ReadOnly | command.Brief, Tips: tips, Keys: command.KeyAt(1, reads), Run: randomMembers,
	}, {
		Name: "zscan", Since: "2.8.0", Summary: "Go through the members and scores of a sorted set, a few at a time.",
		Syntax: "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
		Arity:  -3, Flags: command.ReadOnly, Tips: tips, Keys: command.KeyAt(1, reads), Run: scan,
	}}
}

func randomMembers(c *command.Call) (err error) {
	var count int64
	counted, withScores := len(c.Args) > 2, false
	if counted {
		if count, withScores, err = command.RandomCount(c.Args[2:], "withscores"); err != nil {
			return err
		}
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	switch l := newListing(c, withScores); {
	case !counted && !k.Exists():
		c.Reply.Null()
	case !counted:
		l.addRandom(z)
	case !k.Exists() || count >= int64(z.Len()):
		l.replyRange(z, 0, z.Len(), true) // Redis's order
	case count < 0:
		return c.ReplyRepeated(l.length(int(-count)), int(-count), func() { l.addRandom(z) })
	default:
		l.replyDistinct(z, int(count))
	}
	return nil
}

func (l listing) addRandom(z zset.Set) {
	if t, ok := z.Table(); ok {
		l.add(zset.Member(t.Random()))
	} else {
		z.Range(rand.IntN(z.Len()), 1, false, l.add)
	}
}

func (l listing) replyDistinct(z zset.Set, count int) {
	l.reply.Array(l.length(count))
	if t, ok := z.Table(); ok {
		var room [32]table.Entry
		for _, e := range sample.Entries(t, count, room[:0]) {
			l.add(zset.Member(e))
		}
		return
	}
	selector := sample.NewSelector(count, z.Len())
	z.Range(0, z.Len(), false, func(member []byte, score float64) {
		if !selector.Done() && selector.Take() {
			l.add(member, score)
		}
	})
}

func scan(c *command.Call) error {
	cursor, err := command.ParseCursor(c.Args[2])
	if err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	var options command.ScanOptions
	if k.Exists() {
		if options, err = c.ScanOptions(c.Args[3:]); err != nil {
			return err
		}
	}
	var room [128]zset.Item
	found := room[:0]
	keep := func(member []byte, score float64) {
		if options.Matches(member) {
			found = append(found, zset.Item{Member: member, Score: score})
		}
	}
	if t, large := z.Table(); large {
		c.ReplyCursor(collection.Scan(t, cursor, options.Count, func(e table.Entry) { keep(zset.Member(e)) }))
	} else {
		z.Range(0, z.Len(), false, keep)
		c.ReplyCursor(0)
	}
	c.Reply.Array(2 * len(found))
	var text [number.FloatLenMax]byte
	for _, item := range found {
		c.Reply.Bulk(item.Member)
		c.Reply.Bulk(appendScannedScore(text[:0], item.Score, z.IsSkiplist()))
	}
	return nil
}

// appendScannedScore prints as ZSCAN does in Redis, which for a skiplist is
// with "%.17g". For infinities and most integers that is the usual text.
func appendScannedScore(dst []byte, score float64, skiplist bool) []byte {
	if !skiplist || score == math.Trunc(score) && (math.Abs(score) < 1e17 || math.IsInf(score, 0)) {
		return number.AppendFloat(dst, score)
	}
	return strconv.AppendFloat(dst, score, 'g', 17, 64)
}
