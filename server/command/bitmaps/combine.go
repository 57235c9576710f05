package bitmaps

import (
	"bytes"

	"github.com/kermes-db/kermes/encoding/bitmap"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func combineSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "bitop", Since: "2.6.0", Summary: "Combine strings bit by bit and store the result.",
		Syntax: "<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey:key key...",
		Arity:  -4, Flags: write, Keys: command.KeyAt(2, command.OW|command.Update).And(command.KeysFrom(3, reads)),
		Run: bitOp,
	}}
}

var operationNames = [...]string{
	bitmap.And: "AND", bitmap.Or: "OR", bitmap.Xor: "XOR", bitmap.Not: "NOT",
	bitmap.Diff: "DIFF", bitmap.Diff1: "DIFF1", bitmap.AndOr: "ANDOR", bitmap.One: "ONE",
}

func parseOperation(arg []byte, sourceCount int) (bitmap.Operation, error) {
	for i, name := range operationNames {
		switch operation := bitmap.Operation(i); {
		case !command.Is(arg, name):
		case sourceCount > 1 && operation == bitmap.Not:
			return 0, command.Error("ERR BITOP NOT must be called with a single source key.")
		case sourceCount < 2 && (operation == bitmap.Diff || operation == bitmap.Diff1 || operation == bitmap.AndOr):
			return 0, command.Error("ERR BITOP " + name + " must be called with at least two source keys.")
		default:
			return operation, nil
		}
	}
	return 0, command.ErrSyntax
}

func bitOp(c *command.Call) error {
	names := c.Args[3:]
	operation, err := parseOperation(c.Args[1], len(names))
	if err != nil {
		return err
	}
	sources, length := make([][]byte, 0, 16), 0
	for _, name := range names {
		source, err := read(c, name)
		if err != nil {
			return err
		}
		sources, length = append(sources, source), max(length, len(source))
	}
	if length == 0 {
		changes := c.DB.Store().Changes()
		if c.DB.DeleteDestination(c.Args[2]); c.DB.Store().Changes() != changes {
			propagateCombination(c, operation)
		}
		return c.ReplyInt(0)
	}
	k := c.DB.Write(c.Args[2])
	str.Build(&k, length, func(result []byte) { bitmap.Combine(result, operation, sources) })
	k.Notify(event.String, "set")
	propagateCombination(c, operation)
	return c.ReplyInt(length)
}

// propagateCombination puts the operations of Redis 8.2 in terms of the old ones,
// which is far shorter than the result. That takes the destination as a register.
func propagateCombination(c *command.Call, operation bitmap.Operation) {
	destination, sources := c.Args[2], c.Args[3:]
	first, others := sources[0], sources[1:]
	step := func(operation string) effect.Builder { return c.PropagateAs("BITOP").Word(operation).Arg(destination) }
	switch {
	case operation == bitmap.And, operation == bitmap.Or, operation == bitmap.Xor, operation == bitmap.Not:
	case operation == bitmap.One && len(sources) <= 2:
		step("XOR").Args(sources)
	case operation == bitmap.AndOr && len(sources) == 2:
		step("AND").Args(sources)
	case operation == bitmap.Diff && len(sources) == 2 && !bytes.Equal(destination, others[0]):
		step("OR").Args(sources)
		step("XOR").Arg(destination).Args(others)
	case operation == bitmap.One, bytes.Equal(destination, first):
		c.PropagateValue(destination)
	case operation == bitmap.Diff1:
		step("OR").Args(sources)
		step("XOR").Arg(destination).Arg(first)
	default:
		step("OR").Args(others)
		if step("AND").Arg(destination).Arg(first); operation == bitmap.Diff {
			step("XOR").Arg(destination).Arg(first)
		}
	}
}
