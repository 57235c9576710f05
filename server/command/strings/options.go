package strings

import (
	"encoding/binary"
	"encoding/hex"

	"github.com/zeebo/xxh3"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

// condition is what must be true of a key for a command to go ahead.
type condition uint8

const (
	always condition = iota
	ifMissing
	ifPresent
	ifEqual
	ifNotEqual
	ifDigestEqual
	ifDigestNotEqual
)

func matchConditionOf(keyword []byte) condition {
	switch string(keyword) {
	case "ifeq":
		return ifEqual
	case "ifne":
		return ifNotEqual
	case "ifdeq":
		return ifDigestEqual
	case "ifdne":
		return ifDigestNotEqual
	}
	return always
}

func (c condition) holds(k *store.Key, operand []byte) (bool, error) {
	switch {
	case c == always:
		return true, nil
	case !k.Exists():
		return c == ifMissing || c == ifNotEqual || c == ifDigestNotEqual, nil
	case c == ifMissing || c == ifPresent:
		return c == ifPresent, nil
	case k.Type() != store.TypeString:
		return false, store.ErrWrongType
	case c == ifEqual || c == ifNotEqual:
		return (string(str.Bytes(k)) == string(operand)) == (c == ifEqual), nil
	case len(operand) != digestLen:
		return false, command.Error("ERR must be exactly 16 hexadecimal characters")
	}
	text := digestOf(str.Bytes(k))
	return command.Is(operand, string(text[:])) == (c == ifDigestEqual), nil
}

const digestLen = 16

func digestOf(value []byte) (text [digestLen]byte) {
	var sum [digestLen / 2]byte
	binary.BigEndian.PutUint64(sum[:], xxh3.Hash(value))
	hex.Encode(text[:], sum[:])
	return text
}

// allowed is the options that a command takes besides the four deadlines.
type allowed uint8

const (
	allowPresence allowed = 1 << iota // NX and XX
	allowMatch
	allowGet
	allowKeepTTL
	allowPersist
)

// options is what may follow SET, MSETEX and GETEX.
type options struct {
	operand  []byte    // of the match
	amount   []byte    // of the deadline
	presence condition // NX or XX
	match    condition
	form     command.TimeForm
	get      bool
	keepTTL  bool
	persist  bool
}

// parse lets an option be repeated but not contradicted. As in Redis, NX or XX may
// follow a match and not precede it.
func (o *options) parse(args [][]byte, allow allowed) error {
	var buffer command.Keyword
	for i := 0; i < len(args); i++ {
		word, hasValue := buffer.Of(args[i]), i+1 < len(args)
		var ok bool
		switch form := command.TimeFormOf(word); {
		case form != 0:
			if ok = hasValue && (o.form == 0 || o.form == form) && !o.keepTTL && !o.persist; ok {
				i++
				o.form, o.amount = form, args[i]
			}
		case string(word) == "nx":
			ok = allow&allowPresence != 0 && o.setPresence(ifMissing)
		case string(word) == "xx":
			ok = allow&allowPresence != 0 && o.setPresence(ifPresent)
		case string(word) == "get":
			ok, o.get = allow&allowGet != 0, true
		case string(word) == "keepttl":
			ok, o.keepTTL = allow&allowKeepTTL != 0 && o.form == 0, true
		case string(word) == "persist":
			ok, o.persist = allow&allowPersist != 0 && o.form == 0, true
		default:
			match := matchConditionOf(word)
			fits := o.presence == always && (o.match == always || o.match == match)
			if ok = allow&allowMatch != 0 && match != always && hasValue && fits; ok {
				i++
				o.match, o.operand = match, args[i]
			}
		}
		if !ok {
			return command.ErrSyntax
		}
	}
	return nil
}

func (o *options) setPresence(c condition) bool {
	ok := o.presence == always || o.presence == c
	o.presence = c
	return ok
}

func (o *options) allow(k *store.Key) (bool, error) {
	if holds, _ := o.presence.holds(k, nil); !holds {
		return false, nil
	}
	return o.match.holds(k, o.operand)
}

// deadline is that of the command's one key.
func (o *options) deadline(c *command.Call) (int64, error) {
	deadline, err := o.exactDeadline(c)
	return c.Jitter(o.form, c.Args[1], deadline), err
}

// ParseExpiry parses what ExpirySyntax describes, or nothing, into the deadline of the command's one key.
func ParseExpiry(c *command.Call, args [][]byte) (int64, error) {
	var o options
	if err := o.parse(args, 0); err != nil {
		return 0, err
	}
	return o.deadline(c)
}

func (o *options) exactDeadline(c *command.Call) (int64, error) {
	if o.form == 0 {
		return store.NoDeadline, nil
	}
	return c.Deadline(o.form, o.amount)
}
