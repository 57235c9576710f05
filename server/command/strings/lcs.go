package strings

import (
	"math/bits"
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

func lcsSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "lcs", Since: "7.0.0", Summary: "Find the longest subsequence that two strings share.",
		Syntax: "key1:key key2:key [LEN] [IDX] [MINMATCHLEN min-match-len:int] [WITHMATCHLEN]",
		Arity:  -3, Flags: command.ReadOnly, Keys: command.KeyRange(1, 1, 1, reads), Run: lcs,
	}}
}

type lcsOptions struct {
	onlyLength, indexes, withMatchLength bool
	matchLengthMin                       int64
}

func parseLCSOptions(args [][]byte) (o lcsOptions, err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch {
		case command.Is(args[i], "len"):
			o.onlyLength = true
		case command.Is(args[i], "idx"):
			o.indexes = true
		case command.Is(args[i], "withmatchlen"):
			o.withMatchLength = true
		case command.Is(args[i], "minmatchlen") && i+1 < len(args):
			i++
			o.matchLengthMin, err = command.Int(args[i])
		default:
			err = command.ErrSyntax
		}
	}
	if err == nil && o.onlyLength && o.indexes {
		err = command.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, err
}

func lcs(c *command.Call) error {
	keyA, keyB := c.DB.Read(c.Args[1]), c.DB.Read(c.Args[2])
	if keyA.Expect(store.TypeString) != nil || keyB.Expect(store.TypeString) != nil {
		return command.Error("ERR The specified keys must contain string values")
	}
	o, err := parseLCSOptions(c.Args[3:])
	if err != nil {
		return err
	}
	a, b := str.Bytes(&keyA), str.Bytes(&keyB)
	// Redis's limit, which counts four bytes a cell. Here it bounds the time.
	if high, cells := bits.Mul64(uint64(len(a)+1), uint64(len(b)+1)); high != 0 || cells > uint64(c.Config.ProtoMaxBulkLen)/4 {
		return command.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	var common []byte
	matches := commonRuns(a, b)
	for _, m := range slices.Backward(matches) {
		common = append(common, a[m.inA:m.inA+m.length]...)
	}
	switch {
	case o.onlyLength:
		c.Reply.Int(int64(len(common)))
	case o.indexes:
		replyMatches(c, matches, len(common), o)
	default:
		c.Reply.Bulk(common)
	}
	return nil
}

func replyMatches(c *command.Call, matches []match, total int, o lcsOptions) {
	matches = slices.DeleteFunc(matches, func(m match) bool { return int64(m.length) < o.matchLengthMin })
	c.Reply.Map(2)
	c.Reply.BulkString("matches")
	c.Reply.Array(len(matches))
	for _, m := range matches {
		if o.withMatchLength {
			c.Reply.Array(3)
		} else {
			c.Reply.Array(2)
		}
		for _, start := range [...]int{m.inA, m.inB} {
			c.Reply.Array(2)
			c.Reply.Int(int64(start))
			c.Reply.Int(int64(start + m.length - 1))
		}
		if o.withMatchLength {
			c.Reply.Int(int64(m.length))
		}
	}
	c.Reply.BulkString("len")
	c.Reply.Int(int64(total))
}

// match is a stretch of the subsequence that is contiguous in both strings.
type match struct{ inA, inB, length int }

// commonRuns returns the subsequence that Redis picks, last stretch first.
//
// Walking back through the usual table of prefix lengths, Redis drops a byte of
// b unless that would lose length. So one bit for each cell is enough, and they
// are computed 64 at a time (the bit-parallel recurrence of Crochemore and
// others): bit j of row i is clear if a[:i] has more in common with b[:j+1]
// than with b[:j].
func commonRuns(a, b []byte) (matches []match) {
	words := (len(b) + 63) / 64
	var positions [256][]uint64
	for _, char := range a {
		if positions[char] == nil {
			positions[char] = make([]uint64, words)
		}
	}
	for j, char := range b {
		if positions[char] != nil {
			positions[char][j/64] |= 1 << (j % 64)
		}
	}
	rows := make([]uint64, words*(len(a)+1))
	for w := range words {
		rows[w] = ^uint64(0)
	}
	for i, char := range a {
		var sum, carry uint64
		for w, where := range positions[char] {
			above := rows[i*words+w]
			sum, carry = bits.Add64(above, above&where, carry)
			rows[(i+1)*words+w] = sum | above&^where
		}
	}
	for i, j := len(a), len(b); i > 0 && j > 0; {
		switch {
		case a[i-1] == b[j-1]:
			i, j = i-1, j-1
			if last := len(matches) - 1; last >= 0 && matches[last].inA == i+1 && matches[last].inB == j+1 {
				matches[last] = match{i, j, matches[last].length + 1}
			} else {
				matches = append(matches, match{i, j, 1})
			}
		case rows[i*words+(j-1)/64]>>((j-1)%64)&1 == 0:
			i--
		default:
			j--
		}
	}
	return matches
}
