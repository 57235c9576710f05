package zset

import "bytes"

// ScoreRange is the scores between two bounds, neither of them NaN.
type ScoreRange struct {
	Min, Max         float64
	MinOpen, MaxOpen bool // the bound itself is left out
}

// orders returns the lowest order in the range, and the lowest above it.
func (r ScoreRange) orders() (from, end order) {
	from, end = orderOf(r.Min), orderOf(r.Max)
	if r.MinOpen {
		from++
	}
	if !r.MaxOpen {
		end++
	}
	return from, end
}

// LexRange is the members between two bounds. It is meant for sets whose scores
// are all equal.
type LexRange struct{ Min, Max LexBound }

// LexBound is one end of a LexRange.
type LexBound struct {
	Member []byte
	Open   bool // the member itself is left out
	// Infinite is -1 for a bound below all members and 1 for one above.
	Infinite int
}

func (b *LexBound) compare(member []byte) int {
	if b.Infinite != 0 {
		return b.Infinite
	}
	return bytes.Compare(b.Member, member)
}

func (b *LexBound) admitsAsMin(member []byte) bool {
	sign := b.compare(member)
	return sign < 0 || sign == 0 && !b.Open
}

func (b *LexBound) admitsAsMax(member []byte) bool {
	sign := b.compare(member)
	return sign > 0 || sign == 0 && !b.Open
}

func (b boxed) countBefore(bound LexBound, orEqual bool) int {
	switch bound.Infinite {
	case -1:
		return 0
	case 1:
		return b.len()
	}
	return b.countMembers(bound.Member, orEqual)
}
