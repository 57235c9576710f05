package sorting

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/str"
)

// table is the elements being sorted. It holds copies, since looking up a
// pattern may expire a key or a field that earlier bytes came from.
type table struct {
	items []item
	bytes []byte
	// longWeights are by element.
	longWeights map[string]span
	batch       batch
}

// reset keeps the room for the next command, unless it is large.
func (t *table) reset() {
	const retainedItemsMax, retainedBytesMax = 1 << 12, 256 << 10
	if cap(t.items) > retainedItemsMax || cap(t.bytes)+cap(t.batch.bytes) > retainedBytesMax {
		*t = table{}
	}
	t.items, t.bytes, t.longWeights = t.items[:0], t.bytes[:0], nil
}

type span struct{ start, end int }

type item struct {
	// rank decides most comparisons: a number in a form that sorts as an
	// integer, or the first eight bytes of the text that not all items share.
	rank    uint64
	element span
	text    span // what decides among equal ranks; its start is -1 if a pattern found nothing
}

func (t *table) keep(text []byte) span {
	t.bytes = append(t.bytes, text...)
	return span{len(t.bytes) - len(text), len(t.bytes)}
}

// keepWeight keeps a long weight once, however often a list repeats its element.
func (t *table) keepWeight(element span, weight []byte) span {
	const repeatedBytesMax = 256
	if len(weight) <= repeatedBytesMax {
		return t.keep(weight)
	}
	kept, known := t.longWeights[string(t.at(element))]
	if !known {
		if t.longWeights == nil {
			t.longWeights = map[string]span{}
		}
		kept = t.keep(weight)
		t.longWeights[string(t.at(element))] = kept
	}
	return kept
}

func (t *table) at(s span) []byte { return t.bytes[s.start:s.end] }

func (t *table) add(element []byte) {
	kept := t.keep(element)
	t.items = append(t.items, item{element: kept, text: kept})
}

func (t *table) weigh(db *store.DB, r *request) (err error) {
	i := 0
	for weight, found := range t.lookUp(db, r.by) {
		switch it := &t.items[i]; {
		case !r.alpha:
			score, ok := number.ParseFloat(weight)
			if !found {
				score, ok = 0, true
			}
			if it.rank = rankOf(score); !ok {
				err = command.Error("ERR One or more scores can't be converted into double")
			}
		case !found:
			it.text.start = -1
		case r.by != nil:
			it.text = t.keepWeight(it.element, weight)
		}
		i++
	}
	if r.alpha {
		t.rankTexts()
	}
	return err
}

// rankTexts leaves the rank of an item without a text at 0, the lowest.
func (t *table) rankTexts() {
	// Looking no further keeps this linear when a list repeats an element with a long weight.
	const sharedBytesMax = 64
	var shared []byte
	first := true
	for i := range t.items {
		if at := t.items[i].text; at.start >= 0 {
			text := t.at(at)
			if first {
				shared, first = text[:min(len(text), sharedBytesMax)], false
			}
			for !bytes.HasPrefix(text, shared) {
				shared = shared[:len(shared)-1]
			}
		}
	}
	for i := range t.items {
		if it := &t.items[i]; it.text.start >= 0 {
			text := t.at(it.text)[len(shared):]
			for at, b := range text[:min(len(text), 8)] {
				it.rank |= uint64(b) << (56 - 8*at)
			}
		}
	}
}

func rankOf(score float64) uint64 {
	if score >= 0 {
		return math.Float64bits(score) | 1<<63
	}
	return ^math.Float64bits(score)
}

func (t *table) compare(a, b item) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	if a.text.start < 0 || b.text.start < 0 {
		if order := cmp.Compare(min(a.text.start, 0), min(b.text.start, 0)); order != 0 {
			return order
		}
	} else if order := bytes.Compare(t.at(a.text), t.at(b.text)); order != 0 {
		return order
	}
	// Redis leaves this order to chance, which would let a replica differ.
	return bytes.Compare(t.at(a.element), t.at(b.element))
}

// sort leaves only the items that LIMIT keeps.
func (t *table) sort(r *request) {
	compare := t.compare
	if r.descending {
		compare = func(a, b item) int { return t.compare(b, a) }
	}
	first, count := r.window(len(t.items))
	// For a short page, only the items that beat the worst kept so far are sorted.
	const pageMin = 32
	if needed := max(first+count, pageMin); 4*needed < len(t.items) {
		best := t.items[:0]
		var worst *item
		for _, it := range t.items {
			if worst != nil && compare(it, *worst) >= 0 {
				continue
			}
			if best = append(best, it); len(best) == 2*needed {
				slices.SortFunc(best, compare)
				best, worst = best[:needed], &best[needed-1]
			}
		}
		t.items = best
	}
	slices.SortFunc(t.items, compare)
	t.items = append(t.items[:0], t.items[first:first+count]...)
}

// pattern is the argument of BY or GET: "#" for the element, or a key's name
// with a "*" for it and perhaps "->field" after that.
type pattern struct {
	before, after, field []byte
	namesKeys, isElement bool
}

func newPattern(arg []byte) pattern {
	var p pattern
	// Redis searches a pattern as a C string.
	searched, _, _ := bytes.Cut(arg, []byte{0})
	star := bytes.IndexByte(searched, '*')
	if p.isElement, p.namesKeys = string(searched) == "#", star >= 0; !p.namesKeys {
		return p
	}
	p.before, p.after = arg[:star], arg[star+1:]
	if arrow := bytes.Index(searched[star+1:], []byte("->")); arrow >= 0 && star+1+arrow+2 < len(searched) {
		p.after, p.field = p.after[:arrow], p.after[arrow+2:]
	}
	return p
}

// lookUp yields what each pattern gives for each item, valid until the next. No patterns give the elements.
func (t *table) lookUp(db *store.DB, patterns []pattern) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		b := &t.batch
		defer b.empty()
		for _, it := range t.items {
			if len(patterns) == 0 && !yield(t.at(it.element), true) {
				return
			}
			for i := range patterns {
				if b.add(&patterns[i], t.at(it.element)); b.full() && !b.drain(db, yield) {
					return
				}
			}
		}
		b.drain(db, yield)
	}
}

// batch is lookups whose keys are prefetched together.
type batch struct {
	count    int
	patterns [store.PrefetchMax]*pattern
	elements [store.PrefetchMax][]byte
	names    [][]byte // of the patterns that name keys
	bytes    []byte   // behind names
	scratch  listpack.Scratch
}

// batchBytesMax ends a batch early, since each name holds a copy of its element.
const batchBytesMax = 64 << 10

func (b *batch) full() bool { return b.count == store.PrefetchMax || len(b.bytes) > batchBytesMax }

func (b *batch) add(p *pattern, element []byte) {
	b.patterns[b.count], b.elements[b.count] = p, element
	if b.count++; p.namesKeys {
		start := len(b.bytes)
		b.bytes = append(append(append(b.bytes, p.before...), element...), p.after...)
		b.names = append(b.names, b.bytes[start:])
	}
}

func (b *batch) drain(db *store.DB, yield func([]byte, bool) bool) (more bool) {
	names := b.names
	db.Prefetch(names, 1)
	for i, p := range b.patterns[:b.count] {
		var value []byte
		found := p.isElement
		if found {
			value = b.elements[i]
		} else if p.namesKeys {
			value, found = p.read(db, names[0], &b.scratch)
			names = names[1:]
		}
		if !yield(value, found) {
			return false
		}
	}
	b.empty()
	return true
}

// empty also lets go of the command's arguments.
func (b *batch) empty() {
	clear(b.patterns[:b.count])
	b.count, b.names, b.bytes = 0, b.names[:0], b.bytes[:0]
}

func (p *pattern) read(db *store.DB, name []byte, scratch *listpack.Scratch) (value []byte, found bool) {
	switch k := db.Read(name); {
	case !k.Exists():
	case p.field == nil && k.Type() == store.TypeString:
		return str.Bytes(&k), true
	case p.field != nil && k.Type() == store.TypeHash:
		var field hash.Field
		field.Find(&k, p.field)
		if !k.Store().Expired(field.Deadline()) {
			if field.Exists() {
				return field.Value().Bytes(scratch), true
			}
		} else if !k.Store().HoldExpired {
			// Left in place, it would be found when the command is replayed.
			field.Expire(&k)
			k.NotifySubkeys(event.Hash, "hexpired", [][]byte{p.field})
			hash.DeleteIfEmpty(&k)
		}
	}
	return nil, false
}
