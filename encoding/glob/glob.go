// Package glob matches the patterns of KEYS, SCAN, PSUBSCRIBE and ACLs.
//
// A star matches any run of bytes, "?" one byte, "[a-c]" or "[^a-c]" one byte in
// or out of a class, and a backslash makes the next byte literal. No pattern is
// invalid. Redis's oddities are kept:
//
//   - Empty text matches only the empty pattern, not even "*". KEYS and SCAN
//     list an empty key because they skip matching for a lone star.
//   - An unclosed class runs to the end of the pattern; "[]" matches nothing.
//   - A range may be reversed, may end in "]", and orders bytes as signed.
//   - A backslash at the end of the pattern is literal.
//
// Everything but a star takes exactly one byte, so the earliest place at which
// the part between two stars fits is always as good as any later one. Only the
// latest star is ever retried, which bounds the work by pattern times text.
package glob

import "bytes"

// Match reports whether pattern matches all of text.
func Match(pattern, text []byte) bool { return match(pattern, text, false) }

// MatchFold is Match without regard to ASCII letter case, except, as in Redis,
// for an escaped letter inside a class.
func MatchFold(pattern, text []byte) bool { return match(pattern, text, true) }

// LiteralPrefix returns the part of pattern before its first special byte. Any
// text that Match accepts starts with it.
func LiteralPrefix(pattern []byte) []byte {
	for i, c := range pattern {
		if special(c) {
			return pattern[:i]
		}
	}
	return pattern
}

func special(c byte) bool { return c == '*' || c == '?' || c == '[' || c == '\\' }

func match(pattern, text []byte, fold bool) bool {
	if len(text) == 0 {
		return len(pattern) == 0
	}
	p, t := 0, 0
	afterStar, starEnd := -1, 0 // The latest star: what follows it in the pattern and in the text.
	for t < len(text) {
		if p < len(pattern) {
			c, next, ok := pattern[p], p+1, true
			switch c {
			case '*':
				if next == len(pattern) {
					return true
				}
				p, afterStar, starEnd = next, next, t
				continue
			case '?':
			case '[':
				next, ok = matchClass(pattern, next, text[t], fold)
			case '\\':
				if next < len(pattern) {
					c, next = pattern[next], next+1
				}
				fallthrough
			default:
				ok = equal(c, text[t], fold)
			}
			if ok {
				p, t = next, t+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		if c := pattern[afterStar]; !fold && !special(c) {
			distance := bytes.IndexByte(text[starEnd:], c)
			if distance < 0 {
				return false
			}
			starEnd += distance
		}
		p, t = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchClass tests c against the class whose "[" is just before p, and returns
// the position after the class.
func matchClass(pattern []byte, p int, c byte, fold bool) (next int, ok bool) {
	negated := p < len(pattern) && pattern[p] == '^'
	if negated {
		p++
	}
	for p < len(pattern) {
		switch rest := pattern[p:]; {
		case rest[0] == ']':
			return p + 1, ok != negated
		case rest[0] == '\\' && len(rest) >= 2:
			ok = ok || rest[1] == c
			p += 2
		case len(rest) >= 3 && rest[1] == '-':
			ok = ok || inRange(rest[0], rest[2], c, fold)
			p += 3
		default:
			ok = ok || equal(rest[0], c, fold)
			p++
		}
	}
	return p, ok != negated
}

func inRange(low, high, c byte, fold bool) bool {
	if int8(low) > int8(high) {
		low, high = high, low
	}
	if fold {
		low, high, c = lower(low), lower(high), lower(c)
	}
	return int8(low) <= int8(c) && int8(c) <= int8(high)
}

func equal(a, b byte, fold bool) bool { return a == b || fold && lower(a) == lower(b) }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}
