package zsets

import (
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/zset"
)

func memberSpecs() []*command.Spec {
	const fastRead = command.ReadOnly | command.Fast
	room := new(zset.ScoreRoom)
	return []*command.Spec{{
		Name: "zadd", Since: "1.2.0", Summary: "Add members to a sorted set, or change their scores.",
		Syntax: "key [NX|XX] [GT|LT] [CH] [INCR] <score:float member>...",
		Arity:  -4, Flags: grows | command.Fast, Keys: command.KeyAt(1, command.RW|command.Update), Member: 3,
		Run: func(c *command.Call) error { return add(c, 0, room) },
	}, {
		Name: "zincrby", Since: "1.2.0", Summary: "Add to the score of a member, which starts at zero.",
		Syntax: "key increment:float member",
		Arity:  4, Flags: grows | command.Fast, Keys: command.KeyAt(1, command.RW|command.Access|command.Update), Member: 3,
		Run: func(c *command.Call) error { return add(c, zset.Increment, room) },
	}, {
		Name: "zrem", Since: "1.2.0", Summary: "Remove members from a sorted set.", Syntax: "key member...",
		Arity: -3, Flags: command.Write | command.Fast, Keys: command.KeyAt(1, command.RW|command.Delete), Member: 2, Run: remove,
	}, {
		Name: "zcard", Since: "1.2.0", Summary: "Count the members of a sorted set.", Syntax: "key",
		Arity: 2, Flags: fastRead, Keys: command.KeyAt(1, command.RO), Run: cardinality,
	}, {
		Name: "zscore", Since: "1.2.0", Summary: "Read the score of a member.", Syntax: "key member",
		Arity: 3, Flags: fastRead, Keys: command.KeyAt(1, reads), Member: 2,
		Run: func(c *command.Call) error { return scores(c, false) },
	}, {
		Name: "zmscore", Since: "6.2.0", Summary: "Read the scores of several members.", Syntax: "key member...",
		Arity: -3, Flags: fastRead, Keys: command.KeyAt(1, reads), Member: 2,
		Run: func(c *command.Call) error { return scores(c, true) },
	}, {
		Name: "zrank", Since: "2.0.0", Summary: "Find a member's position, counting from the lowest score.",
		Syntax: "key member [WITHSCORE]", Arity: -3, Flags: fastRead, Keys: command.KeyAt(1, reads), Member: 2,
		Run: func(c *command.Call) error { return rank(c, false) },
	}, {
		Name: "zrevrank", Since: "2.0.0", Summary: "Find a member's position, counting from the highest score.",
		Syntax: "key member [WITHSCORE]", Arity: -3, Flags: fastRead, Keys: command.KeyAt(1, reads), Member: 2,
		Run: func(c *command.Call) error { return rank(c, true) },
	}}
}

// addOptions are the words before the first score of ZADD.
type addOptions struct {
	mode         zset.Mode
	countUpdates bool
}

// parse returns the scores and members that follow the options.
func (o *addOptions) parse(args [][]byte) (pairs [][]byte, err error) {
	for len(args) > 0 && len(args[0]) > 0 && args[0][0] > '9' && o.take(args[0]) {
		args = args[1:]
	}
	conditions := o.mode & (zset.OnlyNew | zset.OnlyGreater | zset.OnlyLess)
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return nil, command.ErrSyntax
	case o.mode&zset.OnlyNew != 0 && o.mode&zset.OnlyExisting != 0:
		return nil, command.Error("ERR XX and NX options at the same time are not compatible")
	case conditions&(conditions-1) != 0:
		return nil, command.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.mode&zset.Increment != 0 && len(args) > 2:
		return nil, command.Error("ERR INCR option supports a single increment-element pair")
	}
	return args, nil
}

func (o *addOptions) take(arg []byte) (isOption bool) {
	var word command.Keyword
	switch string(word.Of(arg)) {
	case "nx":
		o.mode |= zset.OnlyNew
	case "xx":
		o.mode |= zset.OnlyExisting
	case "gt":
		o.mode |= zset.OnlyGreater
	case "lt":
		o.mode |= zset.OnlyLess
	case "incr":
		o.mode |= zset.Increment
	case "ch":
		o.countUpdates = true
	default:
		return false
	}
	return true
}

// add is ZINCRBY too, which in Redis also reads options where its increment is.
func add(c *command.Call, mode zset.Mode, room *zset.ScoreRoom) error {
	options := addOptions{mode: mode}
	pairs, err := options.parse(c.Args[2:])
	if err != nil {
		return err
	}
	scores := room[:0]
	for i := 0; i < len(pairs); i += 2 {
		score, err := command.Float(pairs[i])
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}
	k := c.DB.Write(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	if options.mode&zset.Increment != 0 {
		return increment(c, z, pairs, scores, options.mode)
	}
	added, updated := z.AddAll(scores, pairs[1:], 2, options.mode)
	if added+updated > 0 {
		z.Notify("zadd")
		propagatePlainScores(c, pairs, scores)
	}
	if options.countUpdates {
		added += updated
	}
	return c.ReplyInt(added)
}

// propagatePlainScores respells the scores, if another server might refuse one as it came.
func propagatePlainScores(c *command.Call, pairs [][]byte, scores []float64) {
	if !c.Propagating() {
		return
	}
	plain := true
	for i := 0; plain && i < len(pairs); i += 2 {
		plain = number.IsPlainFloat(pairs[i])
	}
	if plain {
		return
	}
	effect := c.PropagateAs(c.Spec.Name).Args(c.Args[1 : len(c.Args)-len(pairs)])
	for i, score := range scores {
		var digits [number.FloatLenMax]byte
		effect.Arg(number.AppendFloat(digits[:0], score)).Arg(pairs[2*i+1])
	}
}

func increment(c *command.Call, z zset.Set, pair [][]byte, amount []float64, mode zset.Mode) error {
	score, outcome := z.Add(pair[1], amount[0], mode)
	switch outcome {
	case zset.NotANumber:
		return command.Error("ERR resulting score is not a number (NaN)")
	case zset.Refused:
		return c.ReplyNull()
	case zset.Added, zset.Updated:
		z.Notify("zincr")
		propagatePlainScores(c, pair, amount)
	}
	c.Reply.Double(score)
	return nil
}

func remove(c *command.Call) error {
	k := c.DB.Write(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	removed, members := 0, c.Args[2:]
	for i, member := range members {
		if collection.LookAhead(&k, members, i, 1); z.Remove(member) {
			removed++
		}
	}
	if removed > 0 {
		z.Notify("zrem")
	}
	return c.ReplyInt(removed)
}

func cardinality(c *command.Call) error {
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	return c.ReplyInt(z.Len())
}

func scores(c *command.Call, asArray bool) error {
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	members := c.Args[2:]
	if asArray {
		c.Reply.Array(len(members))
	}
	for i, member := range members {
		collection.LookAhead(&k, members, i, 1)
		if score, found := z.Score(member); found {
			c.Reply.Double(score)
		} else {
			c.Reply.Null()
		}
	}
	return nil
}

func rank(c *command.Call, reverse bool) error {
	withScore := len(c.Args) == 4
	if len(c.Args) > 4 {
		return c.Spec.ArityError()
	}
	if withScore && !command.Is(c.Args[3], "withscore") {
		return command.ErrSyntax
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	position, score, found := z.Rank(c.Args[2])
	if reverse {
		position = z.Len() - 1 - position
	}
	switch {
	case !found && withScore:
		c.Reply.NullArray()
	case !found:
		c.Reply.Null()
	case withScore:
		c.Reply.Array(2)
		c.Reply.Int(int64(position))
		c.Reply.Double(score)
	default:
		c.Reply.Int(int64(position))
	}
	return nil
}
