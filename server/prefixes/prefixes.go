// Package prefixes finds, among many prefixes, those that a name starts with.
//
// It has a hash map of the prefixes and a list of their different lengths, so a
// search is one lookup for each length, however many prefixes there are. That
// is less code than a radix tree, and real prefixes have few lengths.
package prefixes

import "slices"

// lengthMax bounds the lookups of one search. A longer prefix is filed under
// its start, so the caller must check what it finds.
const lengthMax = 96

// Index holds values under prefixes. The zero Index is empty.
type Index[T comparable] struct {
	values  map[string][]T
	places  map[T]int // in its slice of values
	lengths []int     // ascending
	counts  [lengthMax + 1]int
}

// Add files a value, which the index must not hold already.
func (x *Index[T]) Add(prefix []byte, value T) {
	if x.values == nil {
		x.values, x.places = map[string][]T{}, map[T]int{}
	}
	key := string(prefix[:min(len(prefix), lengthMax)])
	x.places[value] = len(x.values[key])
	x.values[key] = append(x.values[key], value)
	if x.counts[len(key)]++; x.counts[len(key)] == 1 {
		at, _ := slices.BinarySearch(x.lengths, len(key))
		x.lengths = slices.Insert(x.lengths, at, len(key))
	}
}

// Remove takes out a value that was added under that prefix.
func (x *Index[T]) Remove(prefix []byte, value T) {
	key := string(prefix[:min(len(prefix), lengthMax)])
	values, place := x.values[key], x.places[value]
	last := len(values) - 1
	values[place], x.places[values[last]] = values[last], place
	delete(x.places, value)
	if x.values[key] = slices.Delete(values, last, last+1); last == 0 {
		delete(x.values, key)
	}
	if x.counts[len(key)]--; x.counts[len(key)] == 0 {
		x.lengths = slices.DeleteFunc(x.lengths, func(length int) bool { return length == len(key) })
	}
}

// Visit passes every value whose prefix name may start with.
func (x *Index[T]) Visit(name []byte, visit func(T)) {
	for _, length := range x.lengths {
		if length > len(name) {
			return
		}
		for _, value := range x.values[string(name[:length])] {
			visit(value)
		}
	}
}
