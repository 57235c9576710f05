package stream

// A tree is a B+tree from IDs to values of one size. Everything in a stream
// that is looked up or ordered is one.
//
// A page is a header and an array of items, of which a run in the middle is in
// use, so that a queue adds at one end and removes at the other without moving
// any. A leaf's items are the tree's; an inner page's are its children.
//
// Invariants: no page is empty, an inner item's key is the least key below it,
// and an inner root has two children or more.
//
// Pages do not point to their neighbours or parents, so a write to a frozen
// tree copies one path. Nor do they merge: a sparse page moves to a smaller
// block instead, which bounds memory just as well and also keeps a tree of one
// item small. The height is at most logarithmic in the items ever added.

import (
	"github.com/kermes-db/kermes/store/arena"
)

// pageItemsMax is one short of a power of two, so that a full page with its
// header just fits a size class.
const pageItemsMax = 63

type tree[T any] struct {
	root  arena.Ref
	count int
}

// The key comes last because Go pads a struct that ends in an empty field.
type item[T any] struct {
	value T
	key   ID
}

type page struct {
	start, count, capacity uint16
	height                 uint16 // 0 for a leaf
}

const pageHeaderSize = 8

func (h *heap) page(ref arena.Ref) *page { return arena.At[page](h.arena, ref) }

func slotsOf[T any](h *heap, ref arena.Ref) []item[T] {
	return arena.At[[pageItemsMax]item[T]](h.arena, ref+pageHeaderSize)[:h.page(ref).capacity]
}

func itemsOf[T any](h *heap, ref arena.Ref) []item[T] {
	p := h.page(ref)
	return arena.At[[pageItemsMax]item[T]](h.arena, ref+pageHeaderSize)[p.start : p.start+p.count]
}

func (h *heap) children(ref arena.Ref) []item[arena.Ref] { return itemsOf[arena.Ref](h, ref) }

func newPage[T any](h *heap, height uint16, capacity int, items []item[T]) arena.Ref {
	ref := h.alloc(pageHeaderSize + capacity*arena.SizeOf[item[T]]())
	*h.page(ref) = page{count: uint16(len(items)), capacity: uint16(capacity), height: height}
	copy(itemsOf[T](h, ref), items)
	return ref
}

func resizePage[T any](h *heap, ref *arena.Ref, capacity int) {
	old := *ref
	*ref = newPage(h, h.page(old).height, capacity, itemsOf[T](h, old))
	h.free(old)
}

// floor returns the position of the last item whose key is at most id, or -1.
// It tries the ends first, where a queue is used.
func floor[T any](items []item[T], id ID) int {
	low, high := 0, len(items)-1
	if !id.Less(items[high].key) {
		return high
	}
	if id.Less(items[0].key) {
		return -1
	}
	for middle := 1; high-low > 1; middle = (low + high) >> 1 {
		if id.Less(items[middle].key) {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}

// floorInLeaf is floor for the leaf at ref. In a large tree that is unlikely to
// be in the cache, so before a search inside it all its lines are asked for at once.
func (t *tree[T]) floorInLeaf(h *heap, ref arena.Ref, items []item[T], id ID) int {
	const cachedItemsMax, lineSize = 8192, 64
	if t.count > cachedItemsMax && items[0].key.Less(id) && id.Less(items[len(items)-1].key) {
		for offset := lineSize; offset < int(h.page(ref).capacity)*arena.SizeOf[item[T]](); offset += lineSize {
			h.arena.Prefetch(ref + arena.Ref(offset))
		}
	}
	return floor(items, id)
}

// upTo returns the items at or before id in the last leaf that has any.
func (t *tree[T]) upTo(h *heap, id ID) []item[T] {
	ref := t.root
	if ref == 0 {
		return nil
	}
	for h.page(ref).height > 0 {
		children := h.children(ref)
		ref = children[max(floor(children, id), 0)].value
	}
	items := itemsOf[T](h, ref)
	return items[:t.floorInLeaf(h, ref, items, id)+1]
}

// last returns the last item, to read, of a tree that has one.
func (t *tree[T]) last(h *heap) *item[T] {
	ref := t.root
	for h.page(ref).height > 0 {
		children := h.children(ref)
		ref = children[len(children)-1].value
	}
	items := itemsOf[T](h, ref)
	return &items[len(items)-1]
}

// from returns the items at or after id in the first leaf that has any.
func (t *tree[T]) from(h *heap, id ID) []item[T] {
	for ref := t.root; ref != 0; {
		var following arena.Ref
		for h.page(ref).height > 0 {
			children := h.children(ref)
			at := max(floor(children, id), 0)
			if ref = children[at].value; at+1 < len(children) {
				following = children[at+1].value
			}
		}
		items := itemsOf[T](h, ref)
		at := floor(items, id)
		if at < 0 || items[at].key != id {
			at++
		}
		if at < len(items) {
			return items[at:]
		}
		ref = following
	}
	return nil
}

// after is from without id itself.
func (t *tree[T]) after(h *heap, id ID) []item[T] {
	if next, ok := id.Next(); ok {
		return t.from(h, next)
	}
	return nil
}

// each visits the items from id on until visit returns false. Items may not be
// added or removed meanwhile.
func (t *tree[T]) each(h *heap, id ID, visit func(*item[T]) bool) {
	for run := t.from(h, id); len(run) > 0; run = t.after(h, run[len(run)-1].key) {
		for i := range run {
			if !visit(&run[i]) {
				return
			}
		}
	}
}

// find returns a value to read, or nil. Like all pointers into a tree it is
// valid until an item is added or removed.
func (t *tree[T]) find(h *heap, id ID) *T {
	if run := t.upTo(h, id); len(run) > 0 && run[len(run)-1].key == id {
		return &run[len(run)-1].value
	}
	return nil
}

// edit returns a value that exists, to write to.
func (t *tree[T]) edit(h *heap, id ID) *T {
	ref := &t.root
	for h.own(ref); h.page(*ref).height > 0; h.own(ref) {
		children := h.children(*ref)
		ref = &children[floor(children, id)].value
	}
	items := itemsOf[T](h, *ref)
	return &items[floor(items, id)].value
}

// put returns the value for id to write to. One that it added is not initialized.
func (t *tree[T]) put(h *heap, id ID) (value *T, added bool) {
	if t.root == 0 {
		t.root, t.count = newPage(h, 0, 1, []item[T]{{key: id}}), 1
		return &itemsOf[T](h, t.root)[0].value, true
	}
	before := t.count
	value, sibling := t.putBelow(h, &t.root, id, true)
	if sibling != 0 {
		children := [...]item[arena.Ref]{{t.root, t.leastKey(h, t.root)}, {sibling, t.leastKey(h, sibling)}}
		t.root = newPage(h, h.page(t.root).height+1, len(children), children[:])
	}
	return value, t.count != before
}

func (t *tree[T]) leastKey(h *heap, ref arena.Ref) ID {
	if h.page(ref).height > 0 {
		return h.children(ref)[0].key
	}
	return itemsOf[T](h, ref)[0].key
}

// putBelow also returns the page that was split off to the right, if any.
func (t *tree[T]) putBelow(h *heap, ref *arena.Ref, id ID, rightmost bool) (value *T, sibling arena.Ref) {
	if h.own(ref); h.page(*ref).height == 0 {
		items := itemsOf[T](h, *ref)
		at := floor(items, id)
		if at >= 0 && items[at].key == id {
			return &items[at].value, 0
		}
		t.count++
		added, sibling := insert[T](h, ref, at+1, rightmost)
		added.key = id
		return &added.value, sibling
	}
	children := h.children(*ref)
	at := floor(children, id)
	if at < 0 {
		at, children[0].key = 0, id
	}
	value, child := t.putBelow(h, &children[at].value, id, rightmost && at == len(children)-1)
	if child == 0 {
		return value, 0
	}
	added, sibling := insert[arena.Ref](h, ref, at+1, rightmost)
	*added = item[arena.Ref]{child, t.leastKey(h, child)}
	return value, sibling
}

// insert makes room for an item at a position in a page, which it may split.
func insert[T any](h *heap, ref *arena.Ref, at int, rightmost bool) (room *item[T], sibling arena.Ref) {
	switch p := h.page(*ref); {
	case p.count < p.capacity:
	case p.capacity < pageItemsMax:
		resizePage[T](h, ref, min(4*int(p.capacity)+3, pageItemsMax))
	default:
		kept := pageItemsMax / 2
		if rightmost && at == pageItemsMax {
			kept = at // Ascending keys leave full pages behind.
		}
		sibling = newPage(h, p.height, pageItemsMax, itemsOf[T](h, *ref)[kept:])
		if p.count = uint16(kept); at >= kept {
			return openGap[T](h, sibling, at-kept), sibling
		}
	}
	return openGap[T](h, *ref, at), sibling
}

func openGap[T any](h *heap, ref arena.Ref, at int) *item[T] {
	p, slots := h.page(ref), slotsOf[T](h, ref)
	start, count := int(p.start), int(p.count)
	if start+count == len(slots) {
		copy(slots, slots[start:])
		start, p.start = 0, 0
	}
	if at < count {
		copy(slots[start+at+1:], slots[start+at:start+count])
	}
	p.count++
	return &slots[start+at]
}

// remove takes an item out and reports whether it was there. Its value goes to
// old, unless that is nil.
func (t *tree[T]) remove(h *heap, id ID, old *T) bool {
	if t.root == 0 || !t.removeBelow(h, &t.root, id, old) {
		return false
	}
	t.count--
	for t.root != 0 && h.page(t.root).height > 0 && h.page(t.root).count == 1 {
		root := t.root
		t.root = h.children(root)[0].value
		h.free(root)
	}
	return true
}

func (t *tree[T]) removeBelow(h *heap, ref *arena.Ref, id ID, old *T) bool {
	if h.own(ref); h.page(*ref).height == 0 {
		items := itemsOf[T](h, *ref)
		at := t.floorInLeaf(h, *ref, items, id)
		if at < 0 || items[at].key != id {
			return false
		}
		if old != nil {
			*old = items[at].value
		}
		closeGap(h, ref, items, at)
		return true
	}
	children := h.children(*ref)
	at := floor(children, id)
	if at < 0 || !t.removeBelow(h, &children[at].value, id, old) {
		return false
	}
	if child := &children[at]; child.value == 0 {
		closeGap(h, ref, children, at)
	} else if child.key == id {
		child.key = t.leastKey(h, child.value)
	}
	return true
}

// closeGap removes one of a page's items. With the last one *ref becomes 0.
func closeGap[T any](h *heap, ref *arena.Ref, items []item[T], at int) {
	p := h.page(*ref)
	switch {
	case len(items) == 1:
		h.free(*ref)
		*ref = 0
		return
	case at == 0:
		p.start++
	case at < len(items)/2:
		copy(items[1:], items[:at])
		p.start++
	default:
		copy(items[at:], items[at+1:])
	}
	const sparseRatio = 8
	if p.count--; p.count*sparseRatio <= p.capacity {
		resizePage[T](h, ref, 2*int(p.count))
	}
}

// drain frees the tree from its end, one unit of budget for each block, and
// reports whether it is all gone. Until then it is good for nothing else.
// release, unless nil, does the same for what a value owns.
func (t *tree[T]) drain(h *heap, budget *int, release func(*T) bool) bool {
	return t.root == 0 || t.drainBelow(h, &t.root, budget, release)
}

func (t *tree[T]) drainBelow(h *heap, ref *arena.Ref, budget *int, release func(*T) bool) bool {
	if h.page(*ref).height > 0 || release != nil {
		h.own(ref)
		for p := h.page(*ref); p.count > 0; p.count-- {
			if *budget <= 0 ||
				p.height > 0 && !t.drainBelow(h, &h.children(*ref)[p.count-1].value, budget, release) ||
				p.height == 0 && !release(&itemsOf[T](h, *ref)[p.count-1].value) {
				return false
			}
		}
	}
	h.free(*ref)
	*ref = 0
	*budget--
	return true
}

// detach turns a copy of a tree's header into an independent tree. each, unless
// nil, does the same for what a value owns.
func (t *tree[T]) detach(h *heap, each func(*T)) {
	if t.root != 0 {
		t.detachBelow(h, &t.root, each)
	}
}

func (t *tree[T]) detachBelow(h *heap, ref *arena.Ref, each func(*T)) {
	if *ref = h.clone(*ref); h.page(*ref).height > 0 {
		children := h.children(*ref)
		for i := range children {
			t.detachBelow(h, &children[i].value, each)
		}
	} else if each != nil {
		items := itemsOf[T](h, *ref)
		for i := range items {
			each(&items[i].value)
		}
	}
}

// countPages counts a page and those below it, without visiting the leaves.
func (h *heap) countPages(ref arena.Ref) int {
	switch {
	case ref == 0:
		return 0
	case h.page(ref).height == 0:
		return 1
	case h.page(ref).height == 1:
		return 1 + int(h.page(ref).count)
	}
	count := 1
	for _, child := range h.children(ref) {
		count += h.countPages(child.value)
	}
	return count
}

// sizeBelow is countPages for their bytes.
func (h *heap) sizeBelow(ref arena.Ref) (size int) {
	if ref == 0 {
		return 0
	}
	if height := h.page(ref).height; height > 0 {
		for _, child := range h.children(ref) {
			if height == 1 {
				size += h.arena.Size(child.value)
			} else {
				size += h.sizeBelow(child.value)
			}
		}
	}
	return size + h.arena.Size(ref)
}
