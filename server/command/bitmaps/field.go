package bitmaps

import (
	"bytes"

	"github.com/kermes-db/kermes/encoding/bitmap"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func fieldSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "bitfield", Since: "3.2.0", Summary: "Read, write and increment integers of any width inside a string.",
		Syntax: "key [GET encoding offset:int|[OVERFLOW <WRAP|SAT|FAIL>] <SET encoding offset:int value:int|INCRBY encoding offset:int increment:int>]...",
		Arity:  -2, Flags: write | command.Brief, Keys: command.KeyAt(1, updates|command.VariableFlags),
		FindKeys: bitFieldKeys, Run: bitField,
	}, {
		Name: "bitfield_ro", Since: "6.0.0", Summary: "Read integers of any width inside a string.",
		Syntax: "key [GET encoding offset:int]...",
		Arity:  -2, Flags: command.ReadOnly | command.Fast, Keys: command.KeyAt(1, reads), Run: bitField,
	}}
}

type action uint8

const (
	invalid action = iota
	get
	set
	increment
	chooseOverflow
)

// nextAction identifies the subcommand that args start with, and splits off its arguments.
func nextAction(args [][]byte) (a action, own, rest [][]byte) {
	var word command.Keyword
	count := len(args)
	switch string(word.Of(args[0])) {
	case "get":
		a, count = get, 2
	case "set":
		a, count = set, 3
	case "incrby":
		a, count = increment, 3
	case "overflow":
		a, count = chooseOverflow, 1
	}
	if count >= len(args) {
		return invalid, nil, nil
	}
	return a, args[1 : 1+count], args[1+count:]
}

// bitFieldKeys asks only for read access if the call has nothing but reads.
func bitFieldKeys(args [][]byte, found []command.KeyRef) []command.KeyRef {
	for rest := args[2:]; len(rest) > 0; {
		var a action
		if a, _, rest = nextAction(rest); a != get && a != chooseOverflow {
			return append(found, command.KeyRef{Position: 1, Flags: updates})
		}
	}
	return append(found, command.KeyRef{Position: 1, Flags: reads})
}

// A step is one GET, SET or INCRBY.
type step struct {
	field    bitmap.Field
	operand  int64
	action   action
	overflow bitmap.Overflow
}

func appendSteps(c *command.Call, steps []step) ([]step, error) {
	overflow := bitmap.Wrap
	for rest := c.Args[2:]; len(rest) > 0; {
		var args [][]byte
		var err error
		s := step{overflow: overflow}
		switch s.action, args, rest = nextAction(rest); s.action {
		case invalid:
			err = command.ErrSyntax
		case chooseOverflow:
			overflow, err = parseOverflow(args[0])
		default:
			if s.field, err = parseField(c, args[0], args[1]); err == nil && s.action != get {
				s.operand, err = command.Int(args[2])
			}
			steps = append(steps, s)
		}
		if err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func parseOverflow(arg []byte) (bitmap.Overflow, error) {
	switch {
	case command.Is(arg, "wrap"):
		return bitmap.Wrap, nil
	case command.Is(arg, "sat"):
		return bitmap.Saturate, nil
	case command.Is(arg, "fail"):
		return bitmap.Fail, nil
	}
	return 0, command.Error("ERR Invalid OVERFLOW type specified")
}

// parseField parses a type such as "u8", and an offset in bits or, after "#", in fields.
func parseField(c *command.Call, kind, offset []byte) (f bitmap.Field, err error) {
	const errType = command.Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	if len(kind) == 0 || kind[0] != 'i' && kind[0] != 'u' {
		return f, errType
	}
	f.Signed = kind[0] == 'i'
	width, ok := number.ParseInt(kind[1:])
	if !ok || width < 1 || width > 64 || width == 64 && !f.Signed {
		return f, errType
	}
	f.Width = int(width)
	unit := 1
	if index, found := bytes.CutPrefix(offset, []byte("#")); found {
		offset, unit = index, f.Width
	}
	f.Offset, err = parseOffset(c, offset, unit)
	return f, err
}

func bitField(c *command.Call) error {
	steps, err := appendSteps(c, make([]step, 0, 8))
	if err != nil {
		return err
	}
	length := 0 // that the writes need
	for _, s := range steps {
		if offset, size := s.field.Span(); s.action != get {
			length = max(length, offset+size)
		}
	}
	switch {
	case length == 0:
		return readFields(c, steps)
	case c.Spec.Flags&command.Write == 0:
		return command.Error("ERR BITFIELD_RO only supports the GET subcommand")
	}
	return writeFields(c, steps, length)
}

func readFields(c *command.Call, steps []step) error {
	data, err := read(c, c.Args[1])
	if err != nil {
		return err
	}
	c.Reply.Array(len(steps))
	for _, s := range steps {
		c.Reply.Int(s.field.Get(data))
	}
	return nil
}

func writeFields(c *command.Call, steps []step, length int) error {
	k := c.DB.Write(c.Args[1])
	if err := k.Expect(store.TypeString); err != nil {
		return err
	}
	data, changed := str.Bytes(&k), false
	grows := len(data) < length
	c.Reply.Array(len(steps))
	for _, s := range steps {
		old := s.field.Get(data)
		value, reply, ok := s.apply(old)
		if !ok {
			c.Reply.Null()
			continue
		}
		c.Reply.Int(reply)
		if value != old || grows && s.action != get {
			offset, size := s.field.Span()
			data, changed = str.Patch(&k, offset, size), true
			s.field.Set(data, value)
		}
	}
	if len(data) < length { // Even a write that fails grows the string.
		str.Patch(&k, length, 0)
	}
	str.MarkPatched(&k)
	if changed {
		k.Notify(event.String, "setbit")
	}
	return nil
}

// apply returns the field's next value and the reply, or false if the step fails.
func (s *step) apply(old int64) (value, reply int64, ok bool) {
	switch s.action {
	case set:
		value, ok = s.field.Fit(s.operand, s.overflow)
		return value, old, ok
	case increment:
		value, ok = s.field.Add(old, s.operand, s.overflow)
		return value, value, ok
	}
	return old, old, true
}
