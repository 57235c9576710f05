package streams

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

func producerSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "xcfgset", Since: "8.6.0", Summary: "Set how many idempotent IDs a stream remembers, and for how long.",
		Syntax: "key [IDMP-DURATION idmp-duration:int] [IDMP-MAXSIZE idmp-maxsize:int]",
		Arity:  -2, Flags: fastWrite, Keys: command.KeyAt(1, updates), Run: xcfgset,
	}, {
		Name: "xidmprecord", Since: "8.6.2", Summary: "Give an entry a producer's idempotent ID, as a log does.",
		Syntax: "key pid iid stream-id",
		Arity:  5, Flags: fastWrite | command.DenyOOM, Keys: command.KeyAt(1, updates), Run: xidmprecord,
	}}
}

// tokenOf is IDMPAUTO's idempotent ID: a hash of the pairs, whatever their
// order. Dumps hold these, so it has to be Redis's.
func tokenOf(content [][]byte) (token [16]byte) {
	var sum, xor xxh3.Uint128
	var hasher xxh3.Hasher
	for i := 0; i < len(content); i += 2 {
		var length [8]byte
		binary.LittleEndian.PutUint64(length[:], uint64(len(content[i])))
		hasher.Reset()
		for _, part := range [...][]byte{content[i], length[:], content[i+1]} {
			_, _ = hasher.Write(part) // It cannot fail.
		}
		pair := hasher.Sum128()
		sum.Lo, sum.Hi, xor.Lo, xor.Hi = sum.Lo+pair.Lo, sum.Hi+pair.Hi, xor.Lo^pair.Lo, xor.Hi^pair.Hi
	}
	binary.LittleEndian.PutUint64(token[:], sum.Lo^bits.RotateLeft64(xor.Hi, 1))
	binary.LittleEndian.PutUint64(token[8:], sum.Hi^bits.RotateLeft64(xor.Lo, 1))
	return token
}

// replyIfRepeated answers an XADD whose entry was added before. Nothing is
// propagated: a replica that has forgotten the token would add the entry again.
func replyIfRepeated(c *command.Call, s *stream.Stream, producer, token []byte) bool {
	if !s.Exists() {
		return false
	}
	id, repeated := s.Recall(producer, token)
	if repeated {
		s.CountDuplicate()
		countChanges(c, 1)
		c.Rewritten = true
		replyID(c, id)
	}
	return repeated
}

func xcfgset(c *command.Call) error {
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[1], uncounted); err != nil {
		return err
	}
	var w stream.Window
	for args := c.Args[2:]; len(args) > 0; args = args[2:] {
		var err error = command.ErrSyntax
		if len(args) > 1 && command.Is(args[0], "idmp-duration") {
			err = parseWindowOption(&w.Seconds, args[1], "IDMP-DURATION", stream.WindowSecondsMax, "seconds")
		} else if len(args) > 1 && command.Is(args[0], "idmp-maxsize") {
			err = parseWindowOption(&w.Tokens, args[1], "IDMP-MAXSIZE", stream.WindowTokensMax, "entries")
		}
		if err != nil {
			return err
		}
	}
	if w == (stream.Window{}) {
		return command.Error("ERR At least one parameter must be specified")
	}
	old := s.Window()
	if w = (stream.Window{Seconds: cmp.Or(w.Seconds, old.Seconds), Tokens: cmp.Or(w.Tokens, old.Tokens)}); w != old {
		s.SetWindow(w)
		countChanges(c, 1)
	}
	return c.ReplyOK()
}

func parseWindowOption(option *int32, arg []byte, name string, most int64, unit string) error {
	if *option != 0 {
		return command.Error("ERR " + name + " specified multiple times")
	}
	value, err := command.Int(arg)
	if err == nil && (value < 1 || value > most) {
		return command.Error(fmt.Sprintf("ERR %s must be between 1 and %d %s", name, most, unit))
	}
	*option = int32(value)
	return err
}

func xidmprecord(c *command.Call) error {
	producer, token := c.Args[2], c.Args[3]
	id, err := parseID(c.Args[4])
	switch {
	case err != nil:
		return err
	case len(producer) == 0:
		return command.Error("ERR producer ID must be non-empty")
	case len(token) == 0:
		return command.Error("ERR idempotent ID must be non-empty")
	}
	var s stream.Stream
	if err := openExisting(c, &s, c.Args[1], uncounted); err != nil {
		return err
	}
	if !s.Has(id) {
		return command.Error("ERR No such message in stream")
	}
	if recorded, known := s.Recall(producer, token); !known || recorded != id && c.Replayed() {
		s.Record(producer, token, id)
		countChanges(c, 1)
	} else if recorded != id {
		return command.Error("ERR IID already exists for this producer with a different stream ID")
	}
	return c.ReplyOK()
}
