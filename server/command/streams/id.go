package streams

import (
	"bytes"
	"math"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/stream"
)

const errInvalidID command.Error = "ERR Invalid stream ID specified as stream command argument"

// idBytesMax is Redis's limit, which only leading zeros or spaces can reach.
const idBytesMax = 127

// idBuffer holds the IDs of most commands without an allocation.
type idBuffer [16]stream.ID

func isSymbol(arg []byte, symbol byte) bool { return len(arg) == 1 && arg[0] == symbol }

// parseIDOr reads "ms-seq", or "ms" with the given sequence number.
func parseIDOr(arg []byte, seq uint64) (stream.ID, error) {
	if id, plain := parsePlainID(arg, seq); plain {
		return id, nil
	}
	if len(arg) > idBytesMax {
		return stream.ID{}, errInvalidID
	}
	arg, _, _ = bytes.Cut(arg, []byte{0})
	msText, seqText, hasSeq := bytes.Cut(arg, []byte{'-'})
	ms, ok := number.ParseUint(msText)
	if ok && hasSeq {
		seq, ok = number.ParseUint(seqText)
	}
	if !ok {
		return stream.ID{}, errInvalidID
	}
	return stream.ID{Ms: ms, Seq: seq}, nil
}

// parsePlainID is one pass for the usual ID: only digits, and too few to overflow.
func parsePlainID(arg []byte, seq uint64) (id stream.ID, plain bool) {
	ms, rest, plain := leadingNumber(arg)
	if plain && len(rest) > 0 && rest[0] == '-' {
		seq, rest, plain = leadingNumber(rest[1:])
	}
	return stream.ID{Ms: ms, Seq: seq}, plain && len(rest) == 0
}

func leadingNumber(text []byte) (value uint64, rest []byte, ok bool) {
	const safeDigitsMax = 19
	digits := 0
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		value = value*10 + uint64(text[digits]-'0')
	}
	return value, text[digits:], digits > 0 && digits <= safeDigitsMax
}

func parseID(arg []byte) (stream.ID, error) { return parseIDOr(arg, 0) }

// parseIDs appends all of args, so that a command can refuse before it has changed anything.
func parseIDs(ids []stream.ID, args [][]byte) ([]stream.ID, error) {
	for _, arg := range args {
		id, err := parseID(arg)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// parseBound is parseIDOr with "-" and "+" for the least and the greatest ID.
func parseBound(arg []byte, seq uint64) (stream.ID, error) {
	switch {
	case isSymbol(arg, '-'):
		return stream.ID{}, nil
	case isSymbol(arg, '+'):
		return stream.MaxID(), nil
	}
	return parseIDOr(arg, seq)
}

func isExclusive(arg []byte) bool { return len(arg) > 1 && arg[0] == '(' }

// parseStart returns the first ID of an interval.
func parseStart(arg []byte) (stream.ID, error) {
	if !isExclusive(arg) {
		return parseBound(arg, 0)
	}
	id, err := parseID(arg[1:])
	if next, ok := id.Next(); ok {
		return next, err
	}
	return id, command.Error("ERR invalid start ID for the interval")
}

// parseEnd returns the last ID of an interval.
func parseEnd(arg []byte) (stream.ID, error) {
	if !isExclusive(arg) {
		return parseBound(arg, math.MaxUint64)
	}
	id, err := parseIDOr(arg[1:], math.MaxUint64)
	if previous, ok := id.Previous(); ok || err != nil {
		return previous, err
	}
	return id, command.Error("ERR invalid end ID for the interval")
}

func parseInterval(startArg, endArg []byte) (start, end stream.ID, err error) {
	if start, err = parseStart(startArg); err == nil {
		end, err = parseEnd(endArg)
	}
	return start, end, err
}
