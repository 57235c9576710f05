package arena

// Compaction empties the slabs that a class could do without. The arena cannot
// move blocks, since it does not know who refers to them. It marks the slabs as
// draining and allocates nothing more from them; the owner then walks its
// structures and calls Relocate on every block; and a draining slab goes, like
// any other, with its last block.

// fullnessGrades is coarse, so that among similar slabs the address decides and
// the data gathers at the bottom of the arena.
const fullnessGrades = 4

// Reclaimable is the bytes that a complete compaction would free.
func (a *Arena) Reclaimable() int64 {
	var pages int64
	for i := range a.classes {
		c := &a.classes[i]
		pages += int64(c.spareSlabs()) * int64(c.pages)
	}
	return pages * pageSize
}

// spareSlabs leaves a class the one slab that Free would let it keep.
func (c *class) spareSlabs() int {
	return max(c.slabs-max((c.live+int(c.capacity)-1)/int(c.capacity), 1), 0)
}

func (c *class) grade(slab *page) int { return int(slab.live * fullnessGrades / c.capacity) }

// Compaction is one round of choosing slabs, and of taking back those that did not empty.
type Compaction struct {
	arena *Arena
	all   bool
	// quota is first how many open slabs a class has of each grade, then how many of them to drain.
	quota    [classCount][fullnessGrades]int
	counted  int // regions
	unmarked int // regions
	draining []uint32
	// toMove is the bytes in those slabs, and movedBefore the arena's count at the start.
	toMove, movedBefore int64
	chosen              int64 // the slabs' own size
}

// BeginCompaction returns a round that has yet to Plan. With all, every slab is
// drained, which tests the walk.
func (a *Arena) BeginCompaction(all bool) *Compaction {
	return &Compaction{arena: a, all: all, unmarked: len(a.regions), movedBefore: a.relocatedBytes}
}

// Plan looks at one region, and reports whether the walk can start.
func (c *Compaction) Plan() (done bool) {
	a := c.arena
	switch {
	case c.counted < c.unmarked:
		a.eachSlab(c.counted, func(slab *page, class *class) {
			if slab.live < class.capacity {
				c.quota[slab.class][class.grade(slab)]++
			}
		})
		if c.counted++; c.counted == c.unmarked {
			c.chooseSparsest()
		}
	case c.unmarked > 0:
		c.unmarked--
		a.eachSlab(c.unmarked, c.consider)
	}
	return c.unmarked == 0
}

func (c *Compaction) chooseSparsest() {
	for i := range c.quota {
		spare := c.arena.classes[i].spareSlabs()
		for grade := range c.quota[i] {
			c.quota[i][grade] = min(c.quota[i][grade], spare)
			spare -= c.quota[i][grade]
		}
	}
}

func (c *Compaction) consider(slab *page, class *class) {
	if slab.live < class.capacity {
		quota := &c.quota[slab.class][class.grade(slab)]
		if *quota <= 0 && !c.all {
			return
		}
		*quota--
		c.arena.unlink(class, slab)
	} else if !c.all {
		return
	}
	if slab.live == 0 {
		c.arena.freeSlab(class, slab)
		return
	}
	c.toMove += int64(slab.live) * int64(class.size)
	c.chosen += int64(slab.pages) * pageSize
	slab.draining, c.draining = true, append(c.draining, slab.number)
}

// eachSlab goes down from the top of a region.
func (a *Arena) eachSlab(index int, visit func(*page, *class)) {
	if r := a.regions[index]; r != nil {
		for i := pagesPerRegion - 1; i >= 0; i-- {
			if slab := &r.pages[i]; slab.isSlab {
				visit(slab, &a.classes[slab.class])
			}
		}
	}
}

// Progress goes from 0 to at most 1 as the blocks are moved.
func (c *Compaction) Progress() float64 {
	return min(float64(c.arena.relocatedBytes-c.movedBefore)/float64(c.toMove+1), 1)
}

// NearlyDone reports whether the slabs that have yet to empty are a small part of those that were chosen.
func (c *Compaction) NearlyDone() bool {
	const leftShareMax = 4 // one part in so many
	var left int64
	for _, number := range c.draining {
		if slab := c.arena.page(number); slab.draining {
			left += int64(slab.pages) * pageSize
		}
	}
	return !c.all && left <= c.chosen/leftShareMax
}

// End opens the draining slabs that still hold something, and returns their size.
func (c *Compaction) End() (missed int64) {
	for _, number := range c.draining {
		if slab := c.arena.page(number); slab.draining {
			slab.draining = false
			missed += int64(slab.pages) * pageSize
			if class := &c.arena.classes[slab.class]; slab.live < class.capacity {
				c.arena.link(class, slab)
			}
		}
	}
	c.draining = nil
	return missed
}

// Draining reports whether Relocate would move a block.
func (a *Arena) Draining(ref Ref) bool { return a.owner(ref).draining }

// Relocate moves a block out of a draining slab, and returns where it is now.
// The zero Ref stays as it is.
func (a *Arena) Relocate(ref Ref) Ref {
	if ref == 0 || !a.Draining(ref) {
		return ref
	}
	moved := a.CopyOut(ref)
	a.Free(ref)
	return moved
}

// CopyOut is the first half of relocating a draining block. The caller frees the old one.
func (a *Arena) CopyOut(ref Ref) Ref {
	a.relocated++
	a.relocatedBytes += int64(a.Size(ref))
	return a.Clone(ref)
}

// Relocated counts the blocks ever moved.
func (a *Arena) Relocated() int64 { return a.relocated }

// RelocatedBytes is their size.
func (a *Arena) RelocatedBytes() int64 { return a.relocatedBytes }
