package arena

import (
	"sync/atomic"
	"unsafe"
)

// The first touch of a huge page makes the kernel find and clear 2 MB, which on
// a virtual machine can take milliseconds. So when the arena grows, the huge
// pages that come next are touched on another thread. They count as just freed,
// and go back to the system like any others if the growth stops.
//
// MADV_POPULATE_WRITE would do the same, but holds a lock that the owner needs
// to map its next region.

const (
	// At most prefaultMax huge pages are kept ready, and one part in prefaultShare of the arena.
	prefaultMax   = 4
	prefaultShare = 32

	wholeHugePage = 1<<pagesPerHugePage - 1
)

// hugePage returns the members within a huge page.
func (s *pageSet) hugePage(number int) uint32 {
	return uint32(s[number/2] >> (number % 2 * pagesPerHugePage))
}

// prefaultAfter follows a claim that has reached into a huge page that was all free.
func (a *Arena) prefaultAfter(index, hugePage int) {
	r, wanted := a.regions[index], min(a.active/prefaultShare/hugePageSize, prefaultMax)
	for ; wanted > 0 && r.dense; wanted-- {
		if hugePage++; hugePage == pagesPerRegion/pagesPerHugePage {
			if index == len(a.regions)-1 {
				a.addSharedRegion()
			}
			if r, hugePage = a.regions[index+1], 0; r == nil || !r.dense {
				return
			}
		}
		if r.free.hugePage(hugePage) != wholeHugePage || r.justFreed.hugePage(hugePage)|r.idle.hugePage(hugePage) != 0 {
			continue
		}
		r.justFreed.set(hugePage*pagesPerHugePage, pagesPerHugePage)
		r.changed = true
		word := (*uint32)(unsafe.Pointer(&r.memory[hugePage*hugePageSize]))
		a.background.Go(func() { a.touch(word) })
	}
}

// touch changes nothing, even if the owner is writing there by now. One at a time leaves the owner a processor.
func (a *Arena) touch(word *uint32) {
	a.touching.Lock()
	defer a.touching.Unlock()
	atomic.AddUint32(word, 0)
}
