package stream

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/kermes-db/kermes/store/arena"
)

// A directory finds values by name. It is a tree ordered by the names' hashes,
// so that a lookup compares one name and other structures can refer to a value
// by a small handle that survives its being moved.
type directory[T any] struct{ tree[named[T]] }

type named[T any] struct {
	name  text
	value T
}

// text is a string in a block of its own, which never changes.
type text struct {
	ref  arena.Ref
	size int
}

func (h *heap) text(t text) []byte { return h.arena.Bytes(t.ref, t.size) }

// A handle is a set top bit, 47 bits of a name's hash, and a number that tells
// apart the names that share them.
type handle uint64

const collisionMask handle = 1<<16 - 1

func (k handle) key() ID { return ID{Ms: uint64(k)} }

func (n *item[T]) handle() handle { return handle(n.key.Ms) }

var nameSeed = maphash.MakeSeed()

// lookup returns a name's handle and what it has, to read. For a missing name
// it returns a handle to add it under, and nil.
func (d *directory[T]) lookup(h *heap, name []byte) (handle, *named[T]) {
	if d.count == 1 {
		// Most streams have one group: spare the hash.
		if only := &itemsOf[named[T]](h, d.root)[0]; bytes.Equal(h.text(only.value.name), name) {
			return only.handle(), &only.value
		}
	}
	first := handle(maphash.Bytes(nameSeed, name))&^collisionMask | 1<<63
	for next := first; ; next++ {
		run := d.from(h, next.key())
		if len(run) == 0 || run[0].handle()&^collisionMask != first {
			return next, nil
		}
		if next = run[0].handle(); bytes.Equal(h.text(run[0].value.name), name) {
			return next, &run[0].value
		}
	}
}

// open is lookup for writing.
func (d *directory[T]) open(h *heap, name []byte) (handle, *named[T]) {
	at, found := d.lookup(h, name)
	if found != nil && h.frozen != nil {
		found = d.edit(h, at.key())
	}
	return at, found
}

// add gives a missing name a zero value, under the handle that lookup returned.
func (d *directory[T]) add(h *heap, at handle, name []byte) *named[T] {
	added, _ := d.put(h, at.key())
	*added = named[T]{name: text{h.alloc(len(name)), len(name)}}
	copy(h.text(added.name), name)
	return added
}

// delete removes a name whose value owns nothing any more.
func (d *directory[T]) delete(h *heap, at handle) {
	var old named[T]
	d.remove(h, at.key(), &old)
	h.free(old.name.ref)
}

// sorted lists the items that keep accepts in the order of their names.
func (d *directory[T]) sorted(h *heap, keep func(*T) bool) []*item[named[T]] {
	list := make([]*item[named[T]], 0, d.count)
	d.each(h, ID{}, func(it *item[named[T]]) bool {
		if keep == nil || keep(&it.value.value) {
			list = append(list, it)
		}
		return true
	})
	sortByName(h, list)
	return list
}

// sortByName sorts plain numbers, which is several times quicker than comparing
// names: each has the first bytes in which names differ, and an item's position.
func sortByName[T any](h *heap, list []*item[named[T]]) {
	byName := func(a, b *item[named[T]]) int { return bytes.Compare(h.text(a.value.name), h.text(b.value.name)) }
	const fewItems = 16
	if len(list) <= fewItems {
		slices.SortFunc(list, byName)
		return
	}
	common := h.text(list[0].value.name)
	for _, it := range list {
		common = common[:mismatch(common, h.text(it.value.name))]
	}
	positionMask := uint64(1)<<bits.Len(uint(len(list))) - 1
	keys, unsorted := make([]uint64, len(list)), slices.Clone(list)
	for i, it := range list {
		var start [8]byte
		copy(start[:], h.text(it.value.name)[len(common):])
		keys[i] = binary.BigEndian.Uint64(start[:])&^positionMask | uint64(i)
	}
	slices.Sort(keys)
	tied := 0
	for i, key := range keys {
		if list[i] = unsorted[key&positionMask]; i+1 == len(keys) || keys[i+1]^key > positionMask {
			if i > tied {
				slices.SortFunc(list[tied:i+1], byName)
			}
			tied = i + 1
		}
	}
}

func mismatch(a, b []byte) (at int) {
	for at < len(a) && at < len(b) && a[at] == b[at] {
		at++
	}
	return at
}

// drain is the tree's, with the names.
func (d *directory[T]) drain(h *heap, budget *int, release func(*T) bool) bool {
	return d.tree.drain(h, budget, func(n *named[T]) bool {
		if release != nil && !release(&n.value) {
			return false
		}
		h.free(n.name.ref)
		*budget--
		return true
	})
}

// detach is the tree's, with the names.
func (d *directory[T]) detach(h *heap, each func(*T)) {
	d.tree.detach(h, func(n *named[T]) {
		if n.name.ref = h.clone(n.name.ref); each != nil {
			each(&n.value)
		}
	})
}
