package zsets

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/zset"
)

func algebraSpecs() []*command.Spec {
	const (
		inputs  = "numkeys:int key..."
		weighed = inputs + " [WEIGHTS weight:float...] [AGGREGATE <SUM|MIN|MAX|COUNT>]"
	)
	read, stored := command.KeysCountedAt(1, reads), command.KeyAt(1, overwrites).And(command.KeysCountedAt(2, reads))
	algebra := &zset.Algebra{}
	run := func(op zset.Operation, to outlet) func(*command.Call) error {
		return func(c *command.Call) error { return combine(c, algebra, op, to) }
	}
	return []*command.Spec{{
		Name: "zunion", Since: "6.2.0", Summary: "Read the members that any of some sorted sets has.",
		Syntax: weighed + " [WITHSCORES]", Arity: -3, Flags: command.ReadOnly, Keys: read, Run: run(zset.Union, toReply),
	}, {
		Name: "zinter", Since: "6.2.0", Summary: "Read the members that all of some sorted sets have.",
		Syntax: weighed + " [WITHSCORES]", Arity: -3, Flags: command.ReadOnly, Keys: read, Run: run(zset.Intersection, toReply),
	}, {
		Name: "zdiff", Since: "6.2.0", Summary: "Read the members that only the first of some sorted sets has.",
		Syntax: inputs + " [WITHSCORES]", Arity: -3, Flags: command.ReadOnly, Keys: read, Run: run(zset.Difference, toReply),
	}, {
		Name: "zintercard", Since: "7.0.0", Summary: "Count the members that all of some sorted sets have.",
		Syntax: inputs + " [LIMIT limit:int]", Arity: -3, Flags: command.ReadOnly, Keys: read, Run: run(zset.Intersection, toCount),
	}, {
		Name: "zunionstore", Since: "2.0.0", Summary: "Store the members that any of some sorted sets has.",
		Syntax: "destination:key " + weighed, Arity: -4, Flags: grows, Keys: stored, Run: run(zset.Union, toKey),
	}, {
		Name: "zinterstore", Since: "2.0.0", Summary: "Store the members that all of some sorted sets have.",
		Syntax: "destination:key " + weighed, Arity: -4, Flags: grows, Keys: stored, Run: run(zset.Intersection, toKey),
	}, {
		Name: "zdiffstore", Since: "6.2.0", Summary: "Store the members that only the first of some sorted sets has.",
		Syntax: "destination:key " + inputs, Arity: -4, Flags: grows, Keys: stored, Run: run(zset.Difference, toKey),
	}}
}

// outlet is what becomes of a combination.
type outlet uint8

const (
	toReply outlet = iota
	toKey
	toCount
)

func combine(c *command.Call, algebra *zset.Algebra, op zset.Operation, to outlet) error {
	defer algebra.Reset()
	args := c.Args[1:]
	if to == toKey {
		args = args[1:]
	}
	rest, err := openInputs(c, algebra, args)
	if err != nil {
		return err
	}
	options, err := parseCombination(algebra, rest, op != zset.Difference && to != toCount, to)
	if err != nil {
		return err
	}
	if to == toCount {
		return c.ReplyInt(algebra.CountCommon(options.limit))
	}
	s, items := c.DB.Store(), algebra.Combine(op)
	if to == toReply {
		l := newListing(c, options.withScores)
		c.Reply.Array(l.length(len(items)))
		zset.Ordered(s.Arena, items, l.add)
		return nil
	}
	b := zset.NewBuilder(s, len(items))
	for _, item := range items {
		b.Add(item.Member, item.Score)
	}
	result, length := b.Result()
	if options.rare {
		return c.StoreOwnResult(c.Args[1], &result, length, event.SortedSet, c.Spec.Name)
	}
	return c.StoreResult(c.Args[1], &result, length, event.SortedSet, c.Spec.Name)
}

// openInputs takes "numkeys key..." and returns the arguments after them.
func openInputs(c *command.Call, algebra *zset.Algebra, args [][]byte) (rest [][]byte, err error) {
	switch count, err := command.Int(args[0]); {
	case err != nil:
		return nil, err
	case count < 1:
		return nil, command.Error("ERR at least 1 input key is needed for '" + c.Spec.Name + "' command")
	case count >= int64(len(args)):
		return nil, command.ErrSyntax
	default:
		args, rest = args[1:1+count], args[1+count:]
	}
	for _, name := range args {
		k := c.DB.Read(name)
		if k.Exists() && k.Type() != store.TypeZset && k.Type() != store.TypeSet {
			return nil, store.ErrWrongType
		}
		algebra.Inputs = append(algebra.Inputs, zset.Input{Key: k, Weight: 1})
	}
	return rest, nil
}

type combinationOptions struct {
	withScores bool
	limit      int64
	rare       bool // COUNT, or a weight, is one that not every server takes
}

func parseCombination(algebra *zset.Algebra, args [][]byte, weighed bool, to outlet) (o combinationOptions, err error) {
	for used := 0; len(args) > 0 && err == nil; args = args[used:] {
		switch word := args[0]; {
		case weighed && len(args) > len(algebra.Inputs) && command.Is(word, "weights"):
			used, err = 1+len(algebra.Inputs), parseWeights(algebra.Inputs, args[1:])
			o.rare = o.rare || slices.ContainsFunc(args[1:used], func(text []byte) bool { return !number.IsPlainFloat(text) })
		case weighed && len(args) > 1 && command.Is(word, "aggregate"):
			algebra.Aggregate, err = parseAggregate(args[1])
			o.rare = o.rare || algebra.Aggregate == zset.Count
			used = 2
		case to == toReply && command.Is(word, "withscores"):
			used, o.withScores = 1, true
		case to == toCount && len(args) > 1 && command.Is(word, "limit"):
			o.limit, err = command.IntAtLeast(args[1], 0, command.Error("ERR LIMIT can't be negative"))
			used = 2
		default:
			return o, command.ErrSyntax
		}
	}
	return o, err
}

func parseWeights(inputs []zset.Input, args [][]byte) error {
	for i := range inputs {
		var ok bool
		if inputs[i].Weight, ok = number.ParseFloat(args[i]); !ok {
			return command.Error("ERR weight value is not a float")
		}
	}
	return nil
}

func parseAggregate(arg []byte) (zset.Aggregate, error) {
	var word command.Keyword
	switch string(word.Of(arg)) {
	case "sum":
		return zset.Sum, nil
	case "min":
		return zset.Min, nil
	case "max":
		return zset.Max, nil
	case "count":
		return zset.Count, nil
	}
	return 0, command.ErrSyntax
}
