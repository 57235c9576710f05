// Package bitmaps is the commands that treat a string as bits.
package bitmaps

import (
	"math"
	"slices"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

const (
	write = command.Write | command.DenyOOM

	reads   = command.RO | command.Access
	updates = command.RW | command.Access | command.Update
)

// Family returns the commands.
func Family() command.Family {
	return command.Family{
		Group: "bitmap", ACL: command.ACLBitmap, Collections: true,
		Specs: slices.Concat(bitSpecs(), rangeSpecs(), combineSpecs(), fieldSpecs()),
	}
}

// read returns the string at a key, or nil if there is none.
func read(c *command.Call, name []byte) ([]byte, error) {
	k := c.DB.Read(name)
	if err := k.Expect(store.TypeString); err != nil {
		return nil, err
	}
	return str.Bytes(&k), nil
}

// parseOffset parses a position that is counted in units of so many bits. It
// must lie within the longest string that there may be.
func parseOffset(c *command.Call, arg []byte, unit int) (int, error) {
	n, ok := number.ParseInt(arg)
	if !ok || n < 0 || n > math.MaxInt64/64 || c.CheckStringLen(n*int64(unit)/8, 1) != nil {
		return 0, command.Error("ERR bit offset is not an integer or out of range")
	}
	return int(n) * unit, nil
}
