package arena

import "math/bits"

// page describes the slab or run that starts at it. The later pages of a slab
// use only back.
type page struct {
	number           uint32 // position in the arena
	pages            uint32
	live             uint32 // blocks in use
	free             uint32 // offset of the first free block, or noBlock
	previous, next   uint32 // neighbours among the class's open slabs
	isSlab, draining bool
	class            uint8
	back             uint8 // distance to the first page of the slab
}

func (p *page) start() Ref { return Ref(p.number) << pageShift }

func (a *Arena) page(number uint32) *page {
	return &a.regions[number/pagesPerRegion].pages[number%pagesPerRegion]
}

// owner returns the first page of the slab or run that holds ref.
func (a *Arena) owner(ref Ref) *page {
	number := uint32(ref >> pageShift)
	p := a.page(number)
	if p.back != 0 {
		return a.page(number - uint32(p.back))
	}
	return p
}

func (a *Arena) allocRun(size int) Ref {
	run := a.allocPages(RoundSize(size) / pageSize)
	run.class, run.live = runClass, 1
	a.used += int64(run.pages) * pageSize
	return run.start()
}

func (a *Arena) freeRun(run *page) {
	a.used -= int64(run.pages) * pageSize
	run.live = 0
	a.freePages(run)
}

// allocPages takes the lowest free pages, which keeps the data dense.
func (a *Arena) allocPages(count int) *page {
	a.active += int64(count) * pageSize
	if count > sharedRunPagesMax {
		// At index 0 the block would get the zero Ref.
		return a.claim(a.mapRegion(count*pageSize, 1), 0, count)
	}
	for index, r := range a.regions {
		if r == nil || r.longestFree < count {
			continue
		}
		if first := r.free.findRun(count); first >= 0 {
			return a.claim(index, first, count)
		}
		r.longestFree = count - 1
	}
	index := a.addSharedRegion()
	return a.claim(index, a.regions[index].free.findRun(count), count)
}

func (a *Arena) claim(index, first, count int) *page {
	r := a.regions[index]
	if count <= sharedRunPagesMax {
		hugePage := (first + count - 1) / pagesPerHugePage
		unused := r.free.hugePage(hugePage) == wholeHugePage
		r.free.clear(first, count)
		r.justFreed.clear(first, count)
		r.idle.clear(first, count)
		if r.changed = true; unused {
			a.prefaultAfter(index, hugePage)
		}
	}
	r.pages[first] = page{number: uint32(index*pagesPerRegion + first), pages: uint32(count)}
	return &r.pages[first]
}

func (a *Arena) freePages(p *page) {
	index, first, count := int(p.number/pagesPerRegion), int(p.number%pagesPerRegion), int(p.pages)
	a.active -= int64(count) * pageSize
	if count > sharedRunPagesMax {
		a.unmapRegion(index)
		return
	}
	r := a.regions[index]
	r.free.set(first, count)
	r.justFreed.set(first, count)
	r.longestFree, r.changed = pagesPerRegion, true
}

// pageSet has a bit for each page of a region.
type pageSet [pagesPerRegion / 64]uint64

func (s *pageSet) set(first, count int) {
	for i := first; i < first+count; i++ {
		s[i/64] |= 1 << (i % 64)
	}
}

func (s *pageSet) clear(first, count int) {
	for i := first; i < first+count; i++ {
		s[i/64] &^= 1 << (i % 64)
	}
}

func (s *pageSet) count() (members int) {
	for _, word := range s {
		members += bits.OnesCount64(word)
	}
	return members
}

// scattered counts the members that share a huge page with pages that are not.
func (s *pageSet) scattered() (members int) {
	for _, word := range s {
		members += bits.OnesCount32(uint32(word))%pagesPerHugePage + bits.OnesCount32(uint32(word>>32))%pagesPerHugePage
	}
	return members
}

// seek returns the first page from start on whose bit differs from skipped's,
// or pagesPerRegion.
func (s *pageSet) seek(start int, skipped uint64) int {
	for ; start < pagesPerRegion; start = start&^63 + 64 {
		if word := (s[start/64] ^ skipped) >> (start % 64); word != 0 {
			return start + bits.TrailingZeros64(word)
		}
	}
	return pagesPerRegion
}

// nextRun returns the first stretch of members from start on. It is empty when there is none.
func (s *pageSet) nextRun(start int) (first, end int) {
	first = s.seek(start, 0)
	return first, s.seek(first, ^uint64(0))
}

// findRun returns where count members follow each other, or -1.
func (s *pageSet) findRun(count int) int {
	for first, end := s.nextRun(0); first < end; first, end = s.nextRun(end) {
		if end-first >= count {
			return first
		}
	}
	return -1
}
