package zsets

import (
	"bytes"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/zset"
)

// measure is what the bounds of a range are.
type measure uint8

const (
	byRank measure = iota
	byScore
	byLex
)

// interval is the bounds of a range, and the end from which it is read.
type interval struct {
	by      measure
	reverse bool

	start, stop int64
	scores      zset.ScoreRange
	members     zset.LexRange
	texts       [2][]byte // of the scores
}

// parse takes the bounds as a command gives them: in reverse, the highest first.
func (v *interval) parse(from, to []byte) (err error) {
	if v.by == byRank {
		if v.start, err = command.Int(from); err == nil {
			v.stop, err = command.Int(to)
		}
		return err
	}
	if v.reverse {
		from, to = to, from
	}
	if v.by == byLex {
		if !parseLexBound(from, &v.members.Min) || !parseLexBound(to, &v.members.Max) {
			return command.Error("ERR min or max not valid string range item")
		}
		return nil
	}
	if !parseScoreBound(from, &v.scores.Min, &v.scores.MinOpen) || !parseScoreBound(to, &v.scores.Max, &v.scores.MaxOpen) {
		return command.Error("ERR min or max is not a float")
	}
	v.texts = [2][]byte{from, to}
	return nil
}

func parseScoreBound(arg []byte, score *float64, open *bool) (ok bool) {
	if *open = len(arg) > 0 && arg[0] == '('; *open {
		arg = arg[1:]
	}
	*score, ok = number.ParseFloatLenient(arg)
	return ok
}

func parseLexBound(arg []byte, bound *zset.LexBound) (ok bool) {
	if len(arg) == 0 {
		return false
	}
	switch arg[0] {
	case '[', '(':
		bound.Member, bound.Open = arg[1:], arg[0] == '('
		return true
	case '-':
		bound.Infinite = -1
	case '+':
		bound.Infinite = 1
	default:
		return false
	}
	return len(arg) == 1 || arg[1] == 0 // Redis reads the sign as a C string.
}

// in returns the lowest rank and the number of the members that z has in the interval.
func (v *interval) in(z zset.Set) (first, count int) {
	switch v.by {
	case byScore:
		return z.ByScore(v.scores)
	case byLex:
		return z.ByLex(v.members, v.reverse)
	}
	length := z.Len()
	if first, count = command.Range(v.start, v.stop, length); v.reverse {
		first = length - first - count
	}
	return first, count
}

// mayDifferIn reports whether a replica might refuse the bounds or find other members in them.
func (v *interval) mayDifferIn(c *command.Call, z zset.Set) bool {
	switch {
	case v.by == byRank || !c.Propagating():
		return false
	case v.by == byScore:
		isPlain := func(bound []byte) bool { return number.IsPlainFloat(bytes.TrimPrefix(bound, []byte("("))) }
		return !isPlain(v.texts[0]) || !isPlain(v.texts[1])
	case z.Len() == 0:
		return false
	}
	// Names are in order only among equal scores.
	var lowest, highest float64
	z.Range(0, 1, false, func(_ []byte, score float64) { lowest = score })
	z.Range(z.Len()-1, 1, false, func(_ []byte, score float64) { highest = score })
	return lowest != highest
}
