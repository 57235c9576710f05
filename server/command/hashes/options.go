package hashes

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/hash"
)

const (
	errFieldsTwice   command.Error = "ERR FIELDS keyword specified multiple times"
	errFieldsMissing command.Error = "ERR missing FIELDS argument"
	errFieldsShort   command.Error = "ERR wrong number of arguments"

	fieldsSyntax = "<FIELDS numfields:int field...>"
	expirySyntax = "EX seconds:int|PX milliseconds:int|EXAT unix-time-seconds:time|PXAT unix-time-milliseconds:time"
)

func unknownArgument(arg []byte) error {
	return command.Error("ERR unknown argument: " + command.Excerpt(arg, len(arg)))
}

// parseDeadline differs from the one for keys: it takes 0, and has a lower limit.
func parseDeadline(c *command.Call, form command.TimeForm, arg []byte) (int64, error) {
	amount, err := command.Int(arg)
	if err != nil {
		return 0, err
	}
	if amount < 0 {
		return 0, command.Error("ERR invalid expire time, must be >= 0")
	}
	// Valkey has no limit, and sends whatever it was given.
	if deadline, ok := form.Deadline(amount, c.Now()); ok && (deadline <= hash.DeadlineMax || c.Replayed()) {
		// The start of 1970 has passed, rather than being no deadline.
		return min(max(deadline, 1), hash.SavedDeadlineMax), nil
	}
	return 0, c.Spec.ExpireTimeError()
}

// parseOnlyFields parses the arguments of a command that has no options.
func parseOnlyFields(args [][]byte) ([][]byte, error) {
	if !command.Is(args[0], "fields") {
		return nil, command.Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	count, err := command.IntAtLeast(args[1], 1, command.Error("ERR Number of fields must be a positive integer"))
	if err == nil && count != int64(len(args)-2) {
		err = command.Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return args[2:], err
}

// cutFields splits what follows FIELDS into the fields, of width arguments each, and the rest.
func cutFields(args [][]byte, width int64, badCount error) (fields, rest [][]byte, err error) {
	count, err := command.IntAtLeast(args[0], 1, badCount)
	switch {
	case err != nil || count > math.MaxInt32:
		return nil, nil, badCount
	case count*width > int64(len(args)-1):
		return nil, nil, errFieldsShort
	}
	return args[1 : 1+count*width], args[1+count*width:], nil
}

// condition is the keyword of one of HEXPIRE's conditions, or empty.
type condition string

// earlierThanExisting is XX and LT together, for which Redis has no word.
const earlierThanExisting condition = "XX LT"

// and combines XX with GT or LT.
func (when condition) and(other condition) condition {
	if when == "GT" || other == "GT" {
		return "GT"
	}
	return earlierThanExisting
}

// parseExpire parses what follows the time in HEXPIRE and its kin.
// Valkey takes XX together with GT or LT, and sends both.
func parseExpire(args [][]byte, replayed bool) (fields [][]byte, when condition, err error) {
	var word command.Keyword
	conflict := false
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		var named condition
		switch string(word.Of(arg)) {
		case "nx":
			named = "NX"
		case "xx":
			named = "XX"
		case "gt":
			named = "GT"
		case "lt":
			named = "LT"
		case "fields":
			if fields != nil {
				return nil, "", errFieldsTwice
			}
			if len(args) < 2 {
				return nil, "", command.Error("ERR FIELDS requires at least numfields and one field argument")
			}
			if fields, args, err = cutFields(args, 1, command.Error("ERR Parameter `numFields` should be greater than 0")); err != nil {
				return nil, "", err
			}
			continue
		default:
			return nil, "", unknownArgument(arg)
		}
		if when != "" && when != named {
			conflict = true
			if replayed {
				named = when.and(named)
			}
		}
		when = named
	}
	switch {
	case fields == nil:
		err = errFieldsMissing
	case conflict && !replayed:
		err = command.Error("ERR Multiple condition flags specified")
	}
	return fields, when, err
}

// options are those of HGETEX and HSETEX.
type options struct {
	// fields has the values too, for HSETEX, and tail also all arguments after them.
	fields, tail [][]byte
	deadline     int64
	// special is PERSIST for HGETEX and KEEPTTL for HSETEX.
	special              bool
	ifMissing, ifPresent bool
}

func (o *options) parse(c *command.Call, sets bool) (err error) {
	width, special := int64(1), "PERSIST"
	if sets {
		width, special = 2, "KEEPTTL"
	}
	var word command.Keyword
	for args := c.Args[2:]; len(args) > 0 && err == nil; {
		arg, keyword := args[0], word.Of(args[0])
		args = args[1:]
		switch form := command.TimeFormOf(keyword); {
		case string(keyword) == "fields":
			if o.fields != nil {
				return errFieldsTwice
			}
			if len(args) == 0 {
				return c.Spec.ArityError()
			}
			o.tail = args[1:]
			o.fields, args, err = cutFields(args, width, command.Error("ERR invalid number of fields"))
		case form != 0 || command.Is(arg, special):
			if o.special || o.deadline != 0 {
				return command.Error("ERR Only one of EX, PX, EXAT, PXAT or " + special + " arguments can be specified")
			}
			if o.special = form == 0; o.special {
				continue
			}
			if len(args) == 0 {
				return command.Error("ERR missing expire time")
			}
			o.deadline, err = parseDeadline(c, form, args[0])
			args = args[1:]
		case sets && (string(keyword) == "fnx" || string(keyword) == "fxx"):
			if o.ifMissing || o.ifPresent {
				return command.Error("ERR Only one of FXX or FNX arguments can be specified")
			}
			o.ifMissing, o.ifPresent = string(keyword) == "fnx", string(keyword) == "fxx"
		default:
			return unknownArgument(arg)
		}
	}
	if err == nil && o.fields == nil {
		return errFieldsMissing
	}
	return err
}
