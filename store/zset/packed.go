package zset

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/kermes-db/kermes/store"
)

// packed is a small sorted set, inline in its key. The members are in order,
// and each part of theirs is in a column:
//
//	head      2 bytes: count << 4 | width
//	tags      a byte of a hash of each member
//	lengths   a byte each
//	scores    width bytes each: integers of 1, 2, 4 or 6 bytes, or doubles
//	members   back to back
//
// That is about the size of a listpack, which would have to be decoded from the
// start for everything. Here a member is found by a vector search of the tags,
// and a score by bisection. The width is that of the widest score so far.
type packed struct {
	data         []byte
	count, width int
}

const (
	headSize  = 2
	widthBits = 4

	// What the head and a length can express. Beyond them a set is boxed, even
	// if the thresholds still let it count as a listpack.
	packedCountMax  = 1<<(8*headSize-widthBits) - 1
	packedMemberMax = math.MaxUint8
)

func openPacked(data []byte) packed {
	head := int(binary.LittleEndian.Uint16(data))
	return packed{data, head >> widthBits, head & (1<<widthBits - 1)}
}

func packedSize(count, width, memberBytes int) int { return headSize + count*(2+width) + memberBytes }

func newPacked(data []byte, count, width int) packed {
	binary.LittleEndian.PutUint16(data, uint16(count<<widthBits|width))
	return packed{data, count, width}
}

func (p *packed) lengthsAt() int { return headSize + p.count }
func (p *packed) scoresAt() int  { return headSize + 2*p.count }
func (p *packed) membersAt() int { return packedSize(p.count, p.width, 0) }

func (p *packed) length(rank int) int { return int(p.data[p.lengthsAt()+rank]) }

// spot is where a member is, or would be: its rank and the offset of its bytes.
type spot struct{ rank, offset int }

func (p *packed) member(at spot) []byte { return p.data[at.offset:][:p.length(at.rank)] }

func (p *packed) spotOf(rank int) spot {
	if rank > p.count/2+8 {
		return spot{rank, len(p.data) - p.bytesBetween(rank, p.count)}
	}
	return spot{rank, p.membersAt() + p.bytesBetween(0, rank)}
}

// bytesBetween adds up the lengths of some members, eight at a time. The last
// word is masked, since a loop of uneven length would be mispredicted.
func (p *packed) bytesBetween(from, end int) (sum int) {
	rest, count := p.data[p.lengthsAt()+from:], end-from
	for ; count >= 8; rest, count = rest[8:], count-8 {
		sum += sumOfBytes(binary.LittleEndian.Uint64(rest))
	}
	if len(rest) >= 8 {
		return sum + sumOfBytes(binary.LittleEndian.Uint64(rest)&(1<<(8*count&63)-1))
	}
	for _, length := range rest[:count] {
		sum += int(length)
	}
	return sum
}

func sumOfBytes(word uint64) int {
	const evenBytes, eachLane = 0x00ff00ff00ff00ff, 0x0001000100010001
	return int((word&evenBytes + word>>8&evenBytes) * eachLane >> 48)
}

// tagOf needs no seed: members with equal tags only make a search linear.
func tagOf(member []byte) byte {
	const spread = 0x9e3779b97f4a7c15
	hash := uint64(len(member))
	if len(member) < 8 {
		for _, b := range member {
			hash = hash<<8 | uint64(b)
		}
		return byte(hash * spread >> 56)
	}
	for rest := member; len(rest) > 8; rest = rest[8:] {
		hash = (hash ^ binary.BigEndian.Uint64(rest)) * spread
	}
	return byte((hash ^ binary.BigEndian.Uint64(member[len(member)-8:])) * spread >> 56)
}

func (p *packed) find(member []byte) (at spot, found bool) {
	tag, tags := tagOf(member), p.data[headSize:p.lengthsAt()]
	at.offset = p.membersAt()
	for from := 0; ; from = at.rank + 1 {
		skipped := bytes.IndexByte(tags[from:], tag)
		if skipped < 0 {
			return spot{}, false
		}
		at = spot{from + skipped, at.offset + p.bytesBetween(at.rank, from+skipped)}
		if string(p.member(at)) == string(member) {
			return at, true
		}
	}
}

func widthOf(score float64) int {
	if math.Abs(score) >= 1<<47 {
		return scoreSize
	}
	switch whole := int64(score); {
	case math.Float64bits(float64(whole)) != math.Float64bits(score):
		return scoreSize
	case whole == int64(int8(whole)):
		return 1
	case whole == int64(int16(whole)):
		return 2
	case whole == int64(int32(whole)):
		return 4
	}
	return 6
}

func (p *packed) score(rank int) float64 {
	src := p.data[p.scoresAt()+rank*p.width:]
	switch p.width {
	case 1:
		return float64(int8(src[0]))
	case 2:
		return float64(int16(binary.LittleEndian.Uint16(src)))
	case 4:
		return float64(int32(binary.LittleEndian.Uint32(src)))
	case 6:
		return float64(int64(int16(binary.LittleEndian.Uint16(src[4:])))<<32 | int64(binary.LittleEndian.Uint32(src)))
	}
	return getScore(src)
}

func (p *packed) setScore(rank int, score float64) {
	switch dst := p.data[p.scoresAt()+rank*p.width:]; p.width {
	case 1:
		dst[0] = byte(int64(score))
	case 2:
		binary.LittleEndian.PutUint16(dst, uint16(int64(score)))
	case 4:
		binary.LittleEndian.PutUint32(dst, uint32(int64(score)))
	case 6:
		binary.LittleEndian.PutUint32(dst, uint32(int64(score)))
		binary.LittleEndian.PutUint16(dst[4:], uint16(int64(score)>>32))
	default:
		putScore(dst, score)
	}
}

func (p *packed) set(at spot, member []byte, score float64) {
	p.data[headSize+at.rank], p.data[p.lengthsAt()+at.rank] = tagOf(member), byte(len(member))
	p.setScore(at.rank, score)
	copy(p.data[at.offset:], member)
}

// countScores counts the members whose score's order is below end.
func (p *packed) countScores(end order) int {
	low := 0
	for left := p.count; left > 1; left -= left / 2 {
		low += left / 2 & -int(less(orderOf(p.score(low+left/2-1)), end))
	}
	return low + int(less(orderOf(p.score(low)), end))
}

// spotFor is the spot of the first member that does not come before the given one.
func (p *packed) spotFor(member []byte, score float64) spot {
	o := orderOf(score)
	low := p.countScores(o)
	if low == p.count || p.score(low) != score {
		return p.spotOf(low)
	}
	at := p.spotOf(low)
	for high := p.countScores(o + 1); at.rank < high; {
		middle := (at.rank + high) / 2
		offset := at.offset + p.bytesBetween(at.rank, middle)
		if other := p.member(spot{middle, offset}); bytes.Compare(other, member) < 0 {
			at = spot{middle + 1, offset + len(other)}
		} else {
			high = middle
		}
	}
	return at
}

// widen makes the scores of k's set wide enough for another.
func (p *packed) widen(k *store.Key, score float64) {
	width := widthOf(score)
	if width <= p.width {
		return
	}
	k.Splice(p.membersAt(), 0, p.count*(width-p.width))
	narrow := packed{k.Inline(), p.count, p.width}
	*p = newPacked(k.Inline(), p.count, width)
	for rank := p.count - 1; rank >= 0; rank-- {
		p.setScore(rank, narrow.score(rank))
	}
}

// cuts are the offsets at which a rank divides the tags, lengths and scores.
func (p *packed) cuts(rank int) (tag, length, score int) {
	return headSize + rank, p.lengthsAt() + rank, p.scoresAt() + rank*p.width
}

func (p *packed) insert(k *store.Key, member []byte, score float64) {
	p.widen(k, score)
	at, growth := p.spotFor(member, score), 2+p.width
	tagAt, lengthAt, scoreAt := p.cuts(at.rank)
	k.Splice(at.offset, 0, growth+len(member))
	data := k.Inline()
	copy(data[scoreAt+growth:], data[scoreAt:at.offset])
	copy(data[lengthAt+2:], data[lengthAt:scoreAt])
	copy(data[tagAt+1:], data[tagAt:lengthAt])
	*p = newPacked(data, p.count+1, p.width)
	p.set(spot{at.rank, at.offset + growth}, member, score)
}

// remove must leave a member.
func (p *packed) remove(k *store.Key, at spot, count int) {
	k.Edit()
	data, shrinkage := p.data, count*(2+p.width)
	memberBytes := p.bytesBetween(at.rank, at.rank+count)
	tagAt, lengthAt, scoreAt := p.cuts(at.rank)
	copy(data[tagAt:], data[tagAt+count:lengthAt])
	copy(data[lengthAt-count:], data[lengthAt+count:scoreAt])
	copy(data[scoreAt-2*count:], data[scoreAt+count*p.width:at.offset])
	newPacked(data, p.count-count, p.width)
	k.Splice(at.offset-shrinkage, shrinkage+memberBytes, 0)
}

// rescore moves the member at a spot, whose bytes the caller has elsewhere too.
func (p *packed) rescore(k *store.Key, from spot, member []byte, score float64) {
	k.Edit()
	from.offset -= p.membersAt()
	p.widen(k, score)
	from.offset += p.membersAt()
	to := p.spotFor(member, score)
	if to.rank > from.rank {
		to = spot{to.rank - 1, to.offset - len(member)}
	}
	if to.rank == from.rank {
		p.setScore(to.rank, score)
		return
	}
	fromTag, fromLength, fromScore := p.cuts(from.rank)
	toTag, toLength, toScore := p.cuts(to.rank)
	p.moveGap(fromTag, toTag, 1)
	p.moveGap(fromLength, toLength, 1)
	p.moveGap(fromScore, toScore, p.width)
	p.moveGap(from.offset, to.offset, len(member))
	p.set(to, member, score)
}

// moveGap shifts the bytes between two offsets, so that size unused bytes at
// the one end up at the other.
func (p *packed) moveGap(from, to, size int) {
	if from < to {
		copy(p.data[from:], p.data[from+size:to+size])
	} else {
		copy(p.data[to+size:], p.data[to:from])
	}
}

func (p *packed) each(first, count int, reverse bool, visit Visitor) {
	lengths := p.data[p.lengthsAt():p.scoresAt()]
	if reverse {
		end := p.spotOf(first + count).offset
		for rank := first + count - 1; rank >= first; rank-- {
			offset := end - int(lengths[rank])
			visit(p.data[offset:end], p.score(rank))
			end = offset
		}
		return
	}
	offset := p.spotOf(first).offset
	for rank := first; rank < first+count; rank++ {
		end := offset + int(lengths[rank])
		visit(p.data[offset:end], p.score(rank))
		offset = end
	}
}

func (p *packed) eachScore(from, end order, visit func(float64, Place) bool) bool {
	for rank := p.countScores(from); rank < p.count; rank++ {
		score := p.score(rank)
		if orderOf(score) >= end {
			break
		}
		if !visit(score, Place(rank)) {
			return false
		}
	}
	return true
}

// between scans from one end for the first run of members in a range. Where
// scores differ that is not a bisection's answer, but it is Redis's.
func (p *packed) between(r LexRange, reverse bool) (first, count int) {
	last := spot{p.count - 1, len(p.data) - p.length(p.count-1)}
	at := spot{0, p.membersAt()}
	if r.Min.admitsAsMin(p.member(last)) && r.Max.admitsAsMax(p.member(at)) {
		if reverse {
			return p.runFromEnd(r)
		}
		for !r.Min.admitsAsMin(p.member(at)) {
			at = spot{at.rank + 1, at.offset + p.length(at.rank)}
		}
		for first = at.rank; at.rank < p.count && r.Max.admitsAsMax(p.member(at)); {
			at = spot{at.rank + 1, at.offset + p.length(at.rank)}
		}
	}
	return first, at.rank - first
}

func (p *packed) runFromEnd(r LexRange) (first, count int) {
	end := len(p.data)
	for first = p.count; first > 0; first-- {
		member := p.data[end-p.length(first-1) : end]
		if end -= len(member); count == 0 && !r.Max.admitsAsMax(member) {
			continue
		}
		if !r.Min.admitsAsMin(member) {
			break
		}
		count++
	}
	return first, count
}
