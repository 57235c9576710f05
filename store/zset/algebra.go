package zset

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/table"
)

// Operation is a way to combine sets.
type Operation uint8

// The operations.
const (
	Union Operation = iota
	Intersection
	Difference
)

// Aggregate is how the weighted scores of one member combine.
type Aggregate uint8

// The aggregates. Count is Sum with every score taken as 1.
const (
	Sum Aggregate = iota
	Min
	Max
	Count
)

func (g Aggregate) weigh(score, weight float64) float64 {
	if g == Count {
		return weight
	}
	return float64(score * weight) // The conversion forbids a fused multiply-add.
}

// merge leaves total as it is if Min or Max meets a NaN.
func (g Aggregate) merge(total, score float64) float64 {
	switch {
	case g == Sum || g == Count:
		return zeroIfNaN(total + score)
	case g == Min && score < total, g == Max && score > total:
		return score
	}
	return total
}

func zeroIfNaN(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// Input is a key that is missing or holds a sorted set, or a plain set, whose
// members count as having the score 1.
type Input struct {
	Key    store.Key
	Weight float64

	length       int
	repeatsFirst bool // it is the same key as the first input
}

func (in *Input) plain() bool { return in.Key.Exists() && in.Key.Type() == store.TypeSet }

// Algebra combines sets. It is the room to do so in, which Reset keeps for the next use.
type Algebra struct {
	Inputs    []Input
	Aggregate Aggregate

	result []Item
	index  itemIndex
	batch  [collection.BatchMax]Item
	totals [collection.BatchMax]float64 // the combined scores of a batch that is being filtered
	digits []byte                       // the text of members that plain sets hold as integers

	// Room for lookUp.
	texts   [collection.BatchMax]collection.Text
	probes  collection.Probes
	entries [collection.BatchMax]table.Entry
	scores  [collection.BatchMax]float64
}

// Reset forgets the inputs and the result.
func (a *Algebra) Reset() {
	a.Inputs, a.Aggregate = recycled(a.Inputs), Sum
	a.result, a.digits = recycled(a.result), recycled(a.digits)
	a.index.reset()
	clear(a.batch[:])
}

// recycled empties a slice, and drops it if it is too large to hold on to.
func recycled[T any](used []T) []T {
	const retainedMax = 1 << 14
	if cap(used) > retainedMax {
		return nil
	}
	clear(used)
	return used[:0]
}

// Combine returns the result in no order. It is valid until Reset, or until an input changes.
func (a *Algebra) Combine(op Operation) []Item {
	a.measure(op)
	keep := func(batch []Item) bool {
		a.result = append(a.result, batch...)
		return true
	}
	switch op {
	case Union:
		a.unite(a.Inputs)
	case Intersection:
		a.filterFirst(true, keep)
	default:
		return a.subtract(keep)
	}
	return a.result
}

// CountCommon counts the intersection, up to a limit unless that is 0.
func (a *Algebra) CountCommon(limit int64) (count int) {
	if limit == 0 {
		limit = math.MaxInt64
	}
	a.measure(Intersection)
	last := len(a.Inputs) - 1
	a.batches(&a.Inputs[0], func(batch []Item) bool {
		for i := 1; i < last && len(batch) > 0; i++ {
			batch = a.filter(batch, &a.Inputs[i], true)
		}
		if last == 0 {
			count += len(batch)
		} else {
			count += bits.OnesCount64(a.lookUp(batch, &a.Inputs[last]))
		}
		return int64(count) < limit
	})
	return int(min(int64(count), limit))
}

// measure also puts the smallest inputs first, where their order is free. That
// is the cheap way to intersect, and Redis's order of adding up scores.
func (a *Algebra) measure(op Operation) {
	for i := range a.Inputs {
		if in := &a.Inputs[i]; in.plain() {
			view := set.Read(&in.Key)
			in.length = view.Len()
		} else {
			in.length = Set{key: &in.Key}.Len()
		}
	}
	if op != Difference {
		slices.SortStableFunc(a.Inputs, func(x, y Input) int { return x.length - y.length })
	}
	for i := 1; i < len(a.Inputs); i++ {
		a.Inputs[i].repeatsFirst = string(a.Inputs[i].Key.Name()) == string(a.Inputs[0].Key.Name())
	}
}

// batches passes an input's members to use until it returns false.
func (a *Algebra) batches(in *Input, use func([]Item) bool) {
	batch := a.batch[:0]
	add := func(member []byte, score float64) { batch = append(batch, Item{member, score}) }
	if !in.plain() {
		for first, more := 0, true; more && first < in.length; first += len(a.batch) {
			Set{key: &in.Key}.Range(first, min(in.length-first, len(a.batch)), false, add)
			more, batch = use(batch), batch[:0]
		}
		return
	}
	view := set.Read(&in.Key)
	for member := range view.All {
		if add(a.textOf(member), 1); len(batch) == len(a.batch) {
			if !use(batch) {
				return
			}
			batch = batch[:0]
		}
	}
	use(batch)
}

func (a *Algebra) textOf(member set.Member) []byte {
	if text, _ := member.Form(); text != nil {
		return text
	}
	const chunkSize = 4 << 10
	var scratch listpack.Scratch
	if cap(a.digits)-len(a.digits) < len(scratch) {
		a.digits = make([]byte, 0, chunkSize) // Items keep the old chunk alive.
	}
	start := len(a.digits)
	a.digits = append(a.digits, member.Bytes(&scratch)...)
	return a.digits[start:]
}

// filter keeps the items of a batch that an input has, merging their scores
// into the totals, or those that it lacks.
func (a *Algebra) filter(batch []Item, in *Input, present bool) []Item {
	if in.repeatsFirst {
		for i, item := range batch {
			a.totals[i] = a.Aggregate.merge(a.totals[i], a.Aggregate.weigh(item.Score, in.Weight))
		}
		return batch
	}
	kept := batch[:0]
	for i := range collection.Those(a.lookUp(batch, in), len(batch), present) {
		total := a.totals[i]
		if present {
			total = a.Aggregate.merge(total, a.Aggregate.weigh(a.scores[i], in.Weight))
		}
		a.totals[len(kept)] = total
		kept = append(kept, batch[i])
	}
	return kept
}

// lookUp returns a bit for each item that an input has, and puts its score there into scores.
func (a *Algebra) lookUp(batch []Item, in *Input) (found uint64) {
	plain := in.plain()
	if in.Key.Exists() && in.Key.Boxed() {
		for i, item := range batch {
			a.texts[i] = collection.FromBytes(item.Member)
		}
		found = a.probes.FindAll(collection.TableOf(&in.Key), a.texts[:len(batch)], &a.entries)
		for i := range collection.Those(found, len(batch), true) {
			if a.scores[i] = 1; !plain {
				a.scores[i] = scoreOf(a.entries[i])
			}
		}
		return found
	}
	var view set.View
	if plain {
		view = set.Read(&in.Key)
	}
	for i, item := range batch {
		var has bool
		if plain {
			a.scores[i], has = 1, view.Has(collection.FromBytes(item.Member))
		} else {
			a.scores[i], has = Set{key: &in.Key}.Score(item.Member)
		}
		if has {
			found |= 1 << i
		}
	}
	return found
}

// weighFirst weighs a score that may become a total as it is.
func (a *Algebra) weighFirst(score float64, in *Input) float64 {
	return zeroIfNaN(a.Aggregate.weigh(score, in.Weight))
}

func (a *Algebra) filterFirst(present bool, use func([]Item) bool) {
	a.batches(&a.Inputs[0], func(batch []Item) bool {
		for i, item := range batch {
			a.totals[i] = a.weighFirst(item.Score, &a.Inputs[0])
		}
		for i := 1; i < len(a.Inputs) && len(batch) > 0; i++ {
			batch = a.filter(batch, &a.Inputs[i], present)
		}
		for i := range batch {
			batch[i].Score = a.totals[i]
		}
		return use(batch)
	})
}

func (a *Algebra) unite(inputs []Input) {
	longest, total := 0, 0
	for i := range inputs {
		longest, total = max(longest, inputs[i].length), total+inputs[i].length
	}
	a.result = slices.Grow(a.result, longest)
	a.index.reserve(min(total, 2*longest))
	var hashes [collection.BatchMax]uint32
	for i := range inputs {
		in := &inputs[i]
		a.batches(in, func(batch []Item) bool {
			a.index.reserve(len(a.result) + len(batch))
			a.index.hashAll(batch, hashes[:])
			for i, item := range batch {
				item.Score = a.weighFirst(item.Score, in)
				if slot := a.index.find(a.result, item.Member, hashes[i]); slot.used() {
					known := &a.result[slot.item()]
					known.Score = a.Aggregate.merge(known.Score, item.Score)
				} else {
					*slot, a.result = newIndexSlot(hashes[i], len(a.result)), append(a.result, item)
				}
			}
			return true
		})
	}
}

// subtract looks each member of the first input up in all others or, if they
// are many and small, in their union.
func (a *Algebra) subtract(keep func([]Item) bool) []Item {
	others, othersLength := a.Inputs[1:], 0
	for i := range others {
		if others[i].repeatsFirst {
			return nil
		}
		othersLength += others[i].length
	}
	if a.Inputs[0].length*(len(others)-1) <= othersLength {
		a.filterFirst(false, keep)
		return a.result
	}
	a.unite(others)
	united := len(a.result)
	var hashes [collection.BatchMax]uint32
	a.batches(&a.Inputs[0], func(batch []Item) bool {
		a.index.hashAll(batch, hashes[:])
		for i, item := range batch {
			if !a.index.find(a.result, item.Member, hashes[i]).used() {
				a.result = append(a.result, Item{item.Member, a.weighFirst(item.Score, &a.Inputs[0])})
			}
		}
		return true
	})
	return a.result[united:]
}
