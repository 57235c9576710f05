package arena

import "math/bits"

// Size classes step by 1 byte up to 64, since rounding is most of what a tiny
// key could waste, then by 4 up to 128, then by an eighth of a power of two.
const (
	blockMin     = 4 // room for the free list's link
	tinyMax      = 64
	smallMax     = 128
	slabBlockMax = 512 << 10

	tinyClasses      = tinyMax + 1
	smallClasses     = tinyClasses + (smallMax-tinyMax)/4
	stepsPerDoubling = 8
	smallMaxShift    = 7
	slabBlockShift   = 19
	classCount       = smallClasses + (slabBlockShift-smallMaxShift)*stepsPerDoubling

	runClass = 255

	// slabWasteShare bounds a slab's unusable tail to one part in this many.
	slabWasteShare = 32

	noBlock = ^uint32(0)
	noPage  = 0
)

// class is the slabs of one block size.
type class struct {
	open        *page // first of the slabs that have a free block
	live, slabs int
	size        uint32
	capacity    uint32 // blocks in a slab
	pages       uint32 // pages in a slab
	index       uint8
}

func classOf(size int) int {
	switch {
	case size <= tinyMax:
		return max(size, blockMin)
	case size <= smallMax:
		return tinyClasses + (size-tinyMax-1)>>2
	}
	shift := bits.Len(uint(size-1)) - 1
	return smallClasses + (shift-smallMaxShift-1)*stepsPerDoubling + (size-1)>>(shift-3)
}

func classSize(index int) int {
	switch {
	case index < tinyClasses:
		return max(index, blockMin)
	case index < smallClasses:
		return tinyMax + (index-tinyClasses+1)*4
	}
	doubling, step := (index-smallClasses)/stepsPerDoubling, (index-smallClasses)%stepsPerDoubling
	return (stepsPerDoubling + step + 1) << (smallMaxShift - 3 + doubling)
}

// RoundSize is the size of the block that Alloc(size) returns.
func RoundSize(size int) int {
	step := pageSize
	switch {
	case size <= tinyMax:
		return max(size, blockMin)
	case size <= smallMax:
		step = 4
	case size <= slabBlockMax:
		step = 1 << (bits.Len(uint(size-1)) - 4)
	}
	return (size + step - 1) &^ (step - 1)
}

func newClass(index int) class {
	size, pages := classSize(index), 1
	for pages*pageSize%size*slabWasteShare > pages*pageSize {
		pages++
	}
	return class{size: uint32(size), capacity: uint32(pages * pageSize / size), pages: uint32(pages), index: uint8(index)}
}

// ClassUse is how one size class is used.
type ClassUse struct{ BlockSize, Slabs, Blocks, Capacity int }

// Classes yields the size classes that have slabs.
func (a *Arena) Classes(yield func(ClassUse) bool) {
	for i := range a.classes {
		if c := &a.classes[i]; c.slabs > 0 && !yield(ClassUse{int(c.size), c.slabs, c.live, c.slabs * int(c.capacity)}) {
			return
		}
	}
}

func (a *Arena) addSlab(c *class) {
	slab := a.allocPages(int(c.pages))
	slab.isSlab, slab.class, slab.free = true, c.index, noBlock
	c.slabs++
	for back := uint32(1); back < c.pages; back++ {
		a.page(slab.number + back).back = uint8(back)
	}
	a.link(c, slab)
}

// retire frees an empty slab. The class keeps its last small one, or adding and
// deleting one key would set up a slab each time.
func (a *Arena) retire(c *class, slab *page) {
	if !slab.draining {
		if slab.pages == 1 && slab.previous == noPage && slab.next == noPage {
			return
		}
		a.unlink(c, slab)
	}
	a.freeSlab(c, slab)
}

// freeEmptySlabs takes the slabs that retire has left to classes with no blocks.
func (a *Arena) freeEmptySlabs() {
	for i := range a.classes {
		if c := &a.classes[i]; c.live == 0 && c.open != nil {
			slab := c.open
			a.unlink(c, slab)
			a.freeSlab(c, slab)
		}
	}
}

func (a *Arena) freeSlab(c *class, slab *page) {
	c.slabs--
	slab.isSlab, slab.draining = false, false
	a.freePages(slab)
}

// link puts a slab first in its class. A slab that just stopped being full is
// both dense and in the cache, so it is the best one to allocate from.
func (a *Arena) link(c *class, slab *page) {
	slab.previous, slab.next = noPage, noPage
	if c.open != nil {
		slab.next, c.open.previous = c.open.number, slab.number
	}
	c.open = slab
}

func (a *Arena) unlink(c *class, slab *page) {
	var next *page
	if slab.next != noPage {
		next = a.page(slab.next)
		next.previous = slab.previous
	}
	if slab.previous == noPage {
		c.open = next
	} else {
		a.page(slab.previous).next = slab.next
	}
}
