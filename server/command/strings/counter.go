package strings

import (
	"math"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func counterSpecs() []*command.Spec {
	counter := command.KeyAt(1, updates)
	return []*command.Spec{{
		Name: "incr", Since: "1.0.0", Summary: "Add one to an integer, counting a missing key as 0.", Syntax: "key",
		Arity: 2, Flags: fastWrite, Keys: counter, Run: func(c *command.Call) error { return add(c, 1) },
	}, {
		Name: "decr", Since: "1.0.0", Summary: "Take one from an integer, counting a missing key as 0.", Syntax: "key",
		Arity: 2, Flags: fastWrite, Keys: counter, Run: func(c *command.Call) error { return add(c, -1) },
	}, {
		Name: "incrby", Since: "1.0.0", Summary: "Add to an integer, counting a missing key as 0.", Syntax: "key increment:int",
		Arity: 3, Flags: fastWrite, Keys: counter, Run: incrBy,
	}, {
		Name: "decrby", Since: "1.0.0", Summary: "Take from an integer, counting a missing key as 0.", Syntax: "key decrement:int",
		Arity: 3, Flags: fastWrite, Keys: counter, Run: decrBy,
	}, {
		Name: "incrbyfloat", Since: "2.6.0", Summary: "Add to a decimal number, counting a missing key as 0.",
		Syntax: "key increment:float",
		Arity:  3, Flags: fastWrite, Keys: counter, Run: incrByFloat,
	}}
}

func incrBy(c *command.Call) error {
	increment, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	return add(c, increment)
}

func decrBy(c *command.Call) error {
	decrement, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if decrement == math.MinInt64 {
		return command.Error("ERR decrement would overflow")
	}
	return add(c, -decrement)
}

func intValue(k *store.Key) (int64, error) {
	if err := k.Expect(store.TypeString); err != nil || !k.Exists() {
		return 0, err
	}
	return command.Int(str.Bytes(k))
}

func floatValue(k *store.Key) (number.Extended, error) {
	if err := k.Expect(store.TypeString); err != nil || !k.Exists() {
		return number.ExtendedFromInt(0), err
	}
	return parseExtended(str.Bytes(k), command.ErrNotFloat)
}

func parseExtended(text []byte, refusal error) (number.Extended, error) {
	value, ok := number.ParseExtended(text)
	if !ok {
		return value, refusal
	}
	return value, nil
}

func add(c *command.Call, increment int64) error {
	var k store.Key
	k.Open(c.DB, c.Args[1], store.ForWriting)
	value, err := intValue(&k)
	if err != nil {
		return err
	}
	if value, err = command.AddInts(value, increment); err != nil {
		return err
	}
	str.UpdateInt(&k, value)
	k.Notify(event.String, "incrby")
	c.Reply.Int(value)
	return nil
}

func incrByFloat(c *command.Call) error {
	k := c.DB.Write(c.Args[1])
	value, err := floatValue(&k)
	if err != nil {
		return err
	}
	increment, err := parseExtended(c.Args[2], command.ErrNotFloat)
	if err != nil {
		return err
	}
	if value = value.Add(increment); value.IsInf() || value.IsNaN() {
		return command.ErrNaNOrInf
	}
	var buffer [command.FloatTextMax]byte
	text := value.Append(buffer[:0])
	str.UpdateText(&k, text)
	k.Notify(event.String, "incrbyfloat")
	// Another machine's arithmetic may round differently.
	c.PropagateAs("SET").Arg(k.Name()).Arg(text).Word("KEEPTTL")
	c.Reply.Bulk(text)
	return nil
}
