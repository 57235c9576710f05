package zsets

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/zset"
)

func rangeSpecs() []*command.Spec {
	const limitSyntax = " [LIMIT offset:int count:int]"
	read, removes := command.KeyAt(1, reads), command.KeyAt(1, command.RW|command.Delete)
	fixed := func(by measure, reverse bool) func(*command.Call) error {
		return func(c *command.Call) error {
			return readRange(c, &rangeQuery{interval: interval{by: by, reverse: reverse}})
		}
	}
	return []*command.Spec{{
		Name: "zrange", Since: "1.2.0", Summary: "Read the members between two positions, scores or names.",
		Syntax: "key start stop [BYSCORE|BYLEX] [REV]" + limitSyntax + " [WITHSCORES]", Arity: -4,
		Flags: command.ReadOnly | command.Brief, Keys: read,
		Run: func(c *command.Call) error { return readRange(c, &rangeQuery{general: true}) },
	}, {
		Name: "zrevrange", Since: "1.2.0", Summary: "Read the members between two positions, from the highest score down.",
		Syntax: "key start:int stop:int [WITHSCORES]", Arity: -4, Flags: command.ReadOnly, Keys: read, Run: fixed(byRank, true),
	}, {
		Name: "zrangebyscore", Since: "1.0.5", Summary: "Read the members between two scores.",
		Syntax: "key min:float max:float [WITHSCORES]" + limitSyntax, Arity: -4, Flags: command.ReadOnly, Keys: read, Run: fixed(byScore, false),
	}, {
		Name: "zrevrangebyscore", Since: "2.2.0", Summary: "Read the members between two scores, from the highest down.",
		Syntax: "key max:float min:float [WITHSCORES]" + limitSyntax, Arity: -4, Flags: command.ReadOnly, Keys: read, Run: fixed(byScore, true),
	}, {
		Name: "zrangebylex", Since: "2.8.9", Summary: "Read the members between two names, where all scores are equal.",
		Syntax: "key min max" + limitSyntax, Arity: -4, Flags: command.ReadOnly, Keys: read, Run: fixed(byLex, false),
	}, {
		Name: "zrevrangebylex", Since: "2.8.9", Summary: "Read the members between two names, from the last back.",
		Syntax: "key max min" + limitSyntax, Arity: -4, Flags: command.ReadOnly, Keys: read, Run: fixed(byLex, true),
	}, {
		Name: "zrangestore", Since: "6.2.0", Summary: "Copy a range of a sorted set to another key.",
		Syntax: "dst:key src:key min max [BYSCORE|BYLEX] [REV]" + limitSyntax,
		Arity:  -5, Flags: grows, Keys: command.KeyAt(1, overwrites).And(command.KeyAt(2, reads)), Run: storeRange,
	}, {
		Name: "zcount", Since: "2.0.0", Summary: "Count the members between two scores.", Syntax: "key min:float max:float",
		Arity: 4, Flags: command.ReadOnly | command.Fast, Keys: read,
		Run: func(c *command.Call) error { return countRange(c, byScore) },
	}, {
		Name: "zlexcount", Since: "2.8.9", Summary: "Count the members between two names.", Syntax: "key min max",
		Arity: 4, Flags: command.ReadOnly | command.Fast, Keys: read,
		Run: func(c *command.Call) error { return countRange(c, byLex) },
	}, {
		Name: "zremrangebyrank", Since: "2.0.0", Summary: "Remove the members between two positions.",
		Syntax: "key start:int stop:int", Arity: 4, Flags: command.Write, Keys: removes,
		Run: func(c *command.Call) error { return removeRange(c, byRank) },
	}, {
		Name: "zremrangebyscore", Since: "1.2.0", Summary: "Remove the members between two scores.",
		Syntax: "key min:float max:float", Arity: 4, Flags: command.Write, Keys: removes,
		Run: func(c *command.Call) error { return removeRange(c, byScore) },
	}, {
		Name: "zremrangebylex", Since: "2.8.9", Summary: "Remove the members between two names.",
		Syntax: "key min max", Arity: 4, Flags: command.Write, Keys: removes,
		Run: func(c *command.Call) error { return removeRange(c, byLex) },
	}}
}

// rangeQuery is the arguments of ZRANGE and its kin.
type rangeQuery struct {
	interval
	general bool // options choose the measure and the direction
	storing bool

	withScores    bool
	offset, limit int64
}

const noLimit = -1

// parse takes the bounds and what follows them.
func (q *rangeQuery) parse(args [][]byte) (err error) {
	q.limit = noLimit
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case !q.storing && command.Is(arg, "withscores"):
			q.withScores = true
		case len(rest) > 2 && command.Is(arg, "limit"):
			if q.offset, err = command.Int(rest[1]); err != nil {
				return err
			}
			if q.limit, err = command.Int(rest[2]); err != nil {
				return err
			}
			rest = rest[2:]
		case q.general && !q.reverse && command.Is(arg, "rev"):
			q.reverse = true
		case q.general && q.by == byRank && command.Is(arg, "byscore"):
			q.by = byScore
		case q.general && q.by == byRank && command.Is(arg, "bylex"):
			q.by = byLex
		default:
			return command.ErrSyntax
		}
	}
	switch {
	case q.by == byRank && q.limit != noLimit:
		return command.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		return command.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return q.interval.parse(args[0], args[1])
}

// in is interval.in after LIMIT, whose offset means nothing for ranks.
func (q *rangeQuery) in(z zset.Set) (first, count int) {
	if first, count = q.interval.in(z); q.by == byRank {
		return first, count
	}
	if q.offset < 0 || q.offset >= int64(count) {
		return 0, 0
	}
	kept := count - int(q.offset)
	if q.limit >= 0 {
		kept = int(min(q.limit, int64(kept)))
	}
	if q.reverse {
		return first + count - int(q.offset) - kept, kept
	}
	return first + int(q.offset), kept
}

func readRange(c *command.Call, q *rangeQuery) error {
	if err := q.parse(c.Args[2:]); err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	first, count := q.in(z)
	newListing(c, q.withScores).replyRange(z, first, count, q.reverse)
	return nil
}

func storeRange(c *command.Call) error {
	q := rangeQuery{general: true, storing: true}
	if err := q.parse(c.Args[3:]); err != nil {
		return err
	}
	k := c.DB.Read(c.Args[2])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	first, count := q.in(z)
	mayDiffer := q.mayDifferIn(c, z)
	b := zset.NewBuilder(k.Store(), count)
	z.Range(first, count, false, b.Add)
	result, length := b.Result()
	if mayDiffer {
		return c.StoreOwnResult(c.Args[1], &result, length, event.SortedSet, "zrangestore")
	}
	return c.StoreResult(c.Args[1], &result, length, event.SortedSet, "zrangestore")
}

func countRange(c *command.Call, by measure) error {
	v := interval{by: by}
	if err := v.parse(c.Args[2], c.Args[3]); err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	_, count := v.in(z)
	return c.ReplyInt(count)
}

func removeRange(c *command.Call, by measure) error {
	v := interval{by: by}
	if err := v.parse(c.Args[2], c.Args[3]); err != nil {
		return err
	}
	k := c.DB.Write(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	first, count := v.in(z)
	if count > 0 {
		if v.mayDifferIn(c, z) {
			c.PropagateAs("ZREMRANGEBYRANK").Arg(c.Args[1]).Int(int64(first)).Int(int64(first + count - 1))
		}
		z.RemoveRange(first, count)
		z.Notify(c.Spec.Name)
	}
	return c.ReplyInt(count)
}
