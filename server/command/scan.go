package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/table"
)

// ParseCursor parses the cursor of the SCAN family, as leniently as Redis.
func ParseCursor(arg []byte) (table.Cursor, error) {
	if n, ok := number.ParseUint(arg); ok {
		return table.Cursor(n), nil
	}
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(bytes.TrimLeft(arg, " \t\n\v\f\r"), []byte("+"))), 10, 64)
	if err != nil {
		return 0, Error("ERR invalid cursor")
	}
	return table.Cursor(n), nil
}

// Pattern is a glob for filtering names. The zero Pattern lets all through.
type Pattern struct {
	glob    []byte
	filters bool
}

// NewPattern keeps the slice.
func NewPattern(glob []byte) Pattern { return Pattern{glob, string(glob) != "*"} }

// Matches reports whether a name passes.
func (p Pattern) Matches(name []byte) bool { return !p.filters || glob.Match(p.glob, name) }

// SlotOf returns the one slot of a cluster that can hold matches, or store.AllSlots.
func (c *Call) SlotOf(p Pattern) int {
	if number, single := slot.OfPattern(p.glob); single && p.filters && c.Config.ClusterEnabled {
		return number
	}
	return store.AllSlots
}

// ScanOptions is what follows the cursor in the SCAN family.
type ScanOptions struct {
	Pattern
	Count    int
	Type     []byte // SCAN's; nil for any
	NoValues bool   // HSCAN's
}

// ScanOptions parses the options of the running command, which start at args[0].
func (c *Call) ScanOptions(args [][]byte) (ScanOptions, error) {
	options := ScanOptions{Count: 10}
	for len(args) > 0 {
		switch hasValue := len(args) > 1; {
		case hasValue && Is(args[0], "count"):
			count, err := Int(args[1])
			if err != nil {
				return options, err
			}
			if count < 1 {
				return options, ErrSyntax
			}
			options.Count = int(min(count, math.MaxInt32))
		case hasValue && Is(args[0], "match"):
			options.Pattern = NewPattern(args[1])
		case hasValue && Is(args[0], "type") && c.Spec.Name == "scan":
			options.Type = append([]byte{}, args[1]...)
		case Is(args[0], "novalues"):
			if c.Spec.Name != "hscan" {
				return options, Error("ERR NOVALUES option can only be used in HSCAN")
			}
			options.NoValues, args = true, args[1:]
			continue
		default:
			return options, ErrSyntax
		}
		args = args[2:]
	}
	return options, nil
}

// ReplyCursor starts the reply of the SCAN family. An array of elements follows.
func (c *Call) ReplyCursor(next table.Cursor) {
	c.Reply.Array(2)
	c.Reply.BulkInt(int64(next))
}
