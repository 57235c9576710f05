package bitmaps

import (
	"github.com/kermes-db/kermes/encoding/bitmap"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

func rangeSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "bitcount", Since: "2.6.0", Summary: "Count the set bits in a string, or in part of it.",
		Syntax: "key [start:int end:int [BYTE|BIT]]",
		Arity:  -2, Flags: command.ReadOnly, Keys: command.KeyAt(1, reads), Run: bitCount,
	}, {
		Name: "bitpos", Since: "2.8.7", Summary: "Find the first set or clear bit in a string, or in part of it.",
		Syntax: "key bit:int [start:int [end:int [BYTE|BIT]]]",
		Arity:  -3, Flags: command.ReadOnly, Keys: command.KeyAt(1, reads), Run: bitPos,
	}}
}

// A span is an inclusive range of a string. Negative ends count from the back.
type span struct {
	start, end int64
	unit       int // in bits
}

func wholeString() span { return span{start: 0, end: -1, unit: 8} }

func parseUnit(arg []byte) (int, error) {
	switch {
	case command.Is(arg, "byte"):
		return 8, nil
	case command.Is(arg, "bit"):
		return 1, nil
	}
	return 0, command.ErrSyntax
}

// bits returns the first and last bit of the span in data. They cross if it has none.
func (s span) bits(data []byte) (first, last int) {
	// An end before the string stops at its first unit, as in GETRANGE.
	length := len(data) * 8 / s.unit
	first, count := command.Range(s.start, max(s.end, -int64(length)), length)
	return first * s.unit, (first+count)*s.unit - 1
}

func parseCountSpan(args [][]byte) (s span, err error) {
	s = wholeString()
	if len(args) == 0 {
		return s, nil
	}
	if len(args) != 2 && len(args) != 3 {
		return s, command.ErrSyntax
	}
	if s.start, err = command.Int(args[0]); err == nil {
		s.end, err = command.Int(args[1])
	}
	if err == nil && len(args) == 3 {
		s.unit, err = parseUnit(args[2])
	}
	return s, err
}

func bitCount(c *command.Call) error {
	s, err := parseCountSpan(c.Args[2:])
	if err != nil {
		return err
	}
	data, err := read(c, c.Args[1])
	if err != nil {
		return err
	}
	first, last := s.bits(data)
	if first > last || s.end < s.start && s.start < 0 {
		return c.ReplyInt(0)
	}
	return c.ReplyInt(bitmap.Count(data, first, last))
}

// parsePositionSpan checks the unit before the end, as Redis does for BITPOS alone.
func parsePositionSpan(args [][]byte) (s span, err error) {
	s = wholeString()
	if len(args) > 3 {
		return s, command.ErrSyntax
	}
	if len(args) > 0 {
		s.start, err = command.Int(args[0])
	}
	if err == nil && len(args) > 2 {
		s.unit, err = parseUnit(args[2])
	}
	if err == nil && len(args) > 1 {
		s.end, err = command.Int(args[1])
	}
	return s, err
}

func bitPos(c *command.Call) error {
	bit, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if bit != 0 && bit != 1 {
		return command.Error("ERR The bit argument must be 1 or 0.")
	}
	s, err := parsePositionSpan(c.Args[3:])
	if err != nil {
		return err
	}
	k := c.DB.Read(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	if !k.Exists() && bit == 0 {
		return c.ReplyInt(0)
	}
	data := str.Bytes(&k)
	first, last := s.bits(data)
	if first > last {
		return c.ReplyInt(-1)
	}
	position := bitmap.Position(data, int(bit), first, last)
	if hasEnd := len(c.Args) > 4; position < 0 && bit == 0 && !hasEnd {
		position = last + 1 // Without an end, the zeros past the string count.
	}
	return c.ReplyInt(position)
}
