package zset

import (
	"bytes"
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/ziplist"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
)

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, _ rdbcodec.Format) bool {
	switch code {
	case rdbcodec.TypeZSet, rdbcodec.TypeZSet2, rdbcodec.TypeZSetZiplist, rdbcodec.TypeZSetListpack:
		return true
	}
	return false
}

// Load implements store.Type.
func (Type) Load(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	switch code {
	case rdbcodec.TypeZSetListpack:
		if body, count, err := listpack.Unwrap(r.String()); err != nil {
			r.Corrupt("invalid listpack in a sorted set")
		} else {
			loadListpack(k, body, count, r)
		}
	case rdbcodec.TypeZSetZiplist:
		if entries, err := ziplist.Parse(r.String()); err != nil {
			r.Corrupt("invalid ziplist in a sorted set")
		} else {
			loadListpack(k, entries.AppendListpack(nil), entries.Len(), r)
		}
	default:
		loadPairs(k, code, r)
	}
}

func loadPairs(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	count := r.Count()
	b := NewBuilder(k.Store(), collection.Claimed(count))
	var room [packedMemberMax]byte
	member := room[:0]
	for range count {
		member = append(member[:0], r.String()...)
		var score float64
		if code == rdbcodec.TypeZSet {
			score = r.TextDouble()
		} else {
			score = r.Double()
		}
		if math.IsNaN(score) {
			r.Corrupt("NaN score in a sorted set")
		}
		if r.Err() != nil || b.duplicate {
			break
		}
		b.Add(member, score)
	}
	finishLoad(k, &b, r)
}

func loadListpack(k *store.Key, body []byte, elements int, r *rdbcodec.Reader) {
	if elements%2 != 0 {
		r.Corrupt("member without a score in a sorted set")
		return
	}
	b := NewBuilder(k.Store(), elements/2)
	b.valueMax = math.MaxInt // Redis only counts the members of a listpack.
	b.verbatim = true
	var texts [2]listpack.Scratch
	var last Item
	for i, offset := 0, 0; offset < len(body); i++ {
		var element, scoreElement listpack.Element
		element, offset = listpack.At(body, offset)
		scoreElement, offset = listpack.At(body, offset)
		member, score, valid := element.Text(&texts[i%2]), float64(scoreElement.Int()), true
		if !scoreElement.IsInt() {
			score, valid = number.ParseFloat(scoreElement.Bytes())
		}
		if !valid {
			r.Corrupt("invalid score in a sorted set")
			break
		}
		if i > 0 && (score < last.Score || score == last.Score && bytes.Compare(member, last.Member) < 0) {
			r.Corrupt("members out of order in a sorted set")
			break
		}
		b.Add(member, score)
		last = Item{member, score}
	}
	finishLoad(k, &b, r)
}

func finishLoad(k *store.Key, b *Builder, r *rdbcodec.Reader) {
	b.Finish(k)
	if b.duplicate || k.Exists() && !k.Boxed() && openPacked(k.Inline()).hasDuplicate() {
		r.Corrupt("duplicate member in a sorted set")
	}
}

// hasDuplicate searches only for the members whose tag has been seen before.
func (p packed) hasDuplicate() bool {
	var seen [math.MaxUint8 + 1]bool
	at := spot{0, p.membersAt()}
	for _, tag := range p.data[headSize:p.lengthsAt()] {
		member := p.member(at)
		if seen[tag] {
			if first, _ := p.find(member); first.rank != at.rank {
				return true
			}
		}
		seen[tag], at = true, spot{at.rank + 1, at.offset + len(member)}
	}
	return false
}
