package command

import (
	"math"
	"strconv"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/table"
)

func lower(b byte) byte {
	if b-'A' <= 'Z'-'A' {
		return b + 'a' - 'A'
	}
	return b
}

// Is reports whether an argument is a keyword, in any letter case.
func Is(arg []byte, keyword string) bool {
	if len(arg) != len(keyword) {
		return false
	}
	for i, b := range arg {
		if lower(b) != lower(keyword[i]) {
			return false
		}
	}
	return true
}

// Keyword is room for an argument in lower case, to switch on without allocating:
//
//	var word command.Keyword
//	switch string(word.Of(arg)) { case "nx": ...
type Keyword [32]byte

// Of returns the argument in lower case, or nothing if it is too long for a keyword.
func (k *Keyword) Of(arg []byte) []byte {
	if len(arg) > len(k) {
		return nil
	}
	return appendLower(k[:0], arg)
}

// Int parses an integer argument.
func Int(arg []byte) (int64, error) {
	if n, ok := number.ParseInt(arg); ok {
		return n, nil
	}
	return 0, ErrNotInteger
}

// IntIn parses an integer argument that has Redis's usual error for a range.
func IntIn(arg []byte, least, most int64) (int64, error) {
	n, err := Int(arg)
	if err == nil && (n < least || n > most) {
		return 0, Error("ERR value is out of range, value must between " +
			strconv.FormatInt(least, 10) + " and " + strconv.FormatInt(most, 10))
	}
	return n, err
}

// IntAtLeast parses an integer argument that has one error for all that is wrong with it.
func IntAtLeast(arg []byte, least int64, refusal error) (int64, error) {
	if n, ok := number.ParseInt(arg); ok && n >= least {
		return n, nil
	}
	return 0, refusal
}

// Float parses a floating-point argument.
func Float(arg []byte) (float64, error) {
	if f, ok := number.ParseFloat(arg); ok {
		return f, nil
	}
	return 0, ErrNotFloat
}

// FloatTextMax is room for the text of any everyday sum; longer ones go to the Go heap.
const FloatTextMax = 64

// AddInts is a+b for the commands that increment.
func AddInts(a, b int64) (int64, error) {
	if sum := a + b; (sum > a) == (b > 0) {
		return sum, nil
	}
	return 0, ErrOverflow
}

// Range turns two inclusive indexes, which count from the end if negative, into
// the first position and the number of those that exist.
func Range(start, stop int64, length int) (first, count int) {
	if start < 0 {
		start = max(start+int64(length), 0)
	}
	if stop < 0 {
		stop += int64(length)
	}
	if stop = min(stop, int64(length)-1); start > stop {
		return 0, 0
	}
	return int(start), int(stop-start) + 1
}

// Slot parses the number of a cluster's slot.
func Slot(arg []byte) (int, error) {
	n, err := Int(arg)
	if err != nil || n < 0 || n >= slot.Count {
		return 0, Error("ERR Invalid or out of range slot")
	}
	return int(n), nil
}

// DBAt parses a database number.
func (c *Call) DBAt(arg []byte) (*store.DB, error) {
	id, err := IntIn(arg, math.MinInt32, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	if dbs := c.DB.Store().DBs(); id >= 0 && id < int64(len(dbs)) {
		return dbs[id], nil
	}
	return nil, ErrDBIndex
}

// CheckStringLen refuses to make a string of offset+length bytes if no client could send one.
func (c *Call) CheckStringLen(offset, length int64) error {
	if offset > table.LenMax-length || offset > int64(c.Config.ProtoMaxBulkLen)-length && !c.Replayed() {
		return ErrTooLong
	}
	return nil
}

// RandomCount parses "count [keyword]" for SRANDMEMBER and its kin. A negative
// count allows repeats, and with the keyword the reply has pairs.
func RandomCount(args [][]byte, keyword string) (count int64, pairs bool, err error) {
	pairs = len(args) == 2 && Is(args[1], keyword)
	switch count, err = IntIn(args[0], -math.MaxInt64, math.MaxInt64); {
	case err != nil:
	case len(args) > 1 && !pairs:
		err = ErrSyntax
	case pairs && (count < -math.MaxInt64/2 || count > math.MaxInt64/2):
		err = Error("ERR value is out of range")
	}
	return count, pairs, err
}

// MultiPop is the arguments of LMPOP, ZMPOP and their blocking forms.
type MultiPop struct {
	Keys     [][]byte
	FromLast bool // the second of the two ends was named
	Count    int64
}

// ParseMultiPop parses "numkeys key... <first|last> [COUNT count]".
func ParseMultiPop(args [][]byte, first, last string) (MultiPop, error) {
	keyCount, err := IntAtLeast(args[0], 1, Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return MultiPop{}, err
	}
	if keyCount >= int64(len(args)-1) {
		return MultiPop{}, ErrSyntax
	}
	end, rest := args[1+keyCount], args[2+keyCount:]
	pop := MultiPop{Keys: args[1 : 1+keyCount], FromLast: Is(end, last), Count: 1}
	if !pop.FromLast && !Is(end, first) {
		return MultiPop{}, ErrSyntax
	}
	if len(rest) >= 2 && Is(rest[0], "count") {
		if pop.Count, err = IntAtLeast(rest[1], 1, Error("ERR count should be greater than 0")); err != nil {
			return MultiPop{}, err
		}
		rest = rest[2:]
	}
	if len(rest) > 0 {
		return MultiPop{}, ErrSyntax
	}
	return pop, nil
}
