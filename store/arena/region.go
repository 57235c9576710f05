package arena

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// sharedRunPagesMax is the longest run that shares a region with others.
	sharedRunPagesMax = pagesPerRegion / 2

	// smallArenaSize is how much is served from ordinary pages. Beyond it huge
	// pages spare most TLB misses; below it they would be most of the footprint.
	smallArenaSize = 16 << 20

	pagesPerHugePage = 32
	hugePageSize     = pagesPerHugePage * pageSize

	// scatteredPagesMax is how many free pages of a region may share huge pages
	// with used ones. The kernel would fill such holes in again, so beyond that
	// the region stops asking for huge pages.
	scatteredPagesMax = 2 * pagesPerHugePage
)

// region is one mapping. That of a very large run spans several region
// indexes, of which only the first has a region.
type region struct {
	mapping     []byte
	memory      []byte // the part of it that starts on a huge page
	longestFree int    // no stretch of free pages is longer
	dense       bool   // it asks for huge pages
	changed     bool   // since the last Age
	free        pageSet
	justFreed   pageSet // free and still resident, since the last Age
	idle        pageSet // free and still resident, since before it
	pages       [pagesPerRegion]page
}

func (a *Arena) addSharedRegion() int {
	index := a.mapRegion(regionSize, 0)
	r := a.regions[index]
	r.longestFree = pagesPerRegion
	r.free.set(0, pagesPerRegion)
	if index == 0 {
		r.free.clear(0, 1) // The zero Ref and noPage mean nothing.
	}
	return index
}

// mapRegion maps size bytes at the first free region indexes from lowest on.
func (a *Arena) mapRegion(size, lowest int) int {
	span := regionSpan(size)
	index := a.findFreeIndexes(lowest, span)
	mapping, err := unix.Mmap(-1, 0, size+hugePageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		panic(fmt.Sprintf("out of memory: mapping %d bytes: %v", size, err))
	}
	memory := mapping[-uintptr(unsafe.Pointer(&mapping[0]))%hugePageSize:][:size]
	for i := range span {
		a.bases[index+i] = unsafe.Pointer(&memory[i*regionSize])
	}
	for len(a.regions) <= index {
		a.regions = append(a.regions, nil)
	}
	a.regions[index] = &region{mapping: mapping, memory: memory}
	// Said outright, for systems that use huge pages unless told otherwise.
	adviseHugePages(mapping, false)
	a.setDense(index, true)
	return index
}

func (a *Arena) setDense(index int, dense bool) {
	r := a.regions[index]
	if r.dense == dense || a.noHugePages {
		return
	}
	if r.dense = dense; index == 0 {
		adviseHugePages(r.memory[smallArenaSize:], dense)
	} else {
		adviseHugePages(r.memory, dense)
	}
}

func regionSpan(size int) int { return (size + regionSize - 1) / regionSize }

func (a *Arena) findFreeIndexes(first, span int) int {
	for index := first; index < regionsMax; index++ {
		if a.bases[index] != nil {
			first = index + 1
		} else if index+1-first == span {
			return first
		}
	}
	panic("out of memory: the arena's 1 TB are in use")
}

func (a *Arena) unmapRegion(index int) {
	r := a.regions[index]
	clear(a.bases[index : index+regionSpan(len(r.memory))])
	a.regions[index] = nil
	a.background.Go(func() {
		if err := unix.Munmap(r.mapping); err != nil {
			panic(fmt.Sprintf("arena: unmapping its own region: %v", err))
		}
	})
}

// Age lets Release have the pages that are free now. The owner calls it now and
// then, so that pages in steady reuse never go to the system and back.
func (a *Arena) Age() {
	a.freeEmptySlabs()
	for index, r := range a.regions {
		if r == nil || !r.changed {
			continue
		}
		r.changed = false
		a.setDense(index, r.free.scattered() <= scatteredPagesMax)
		for i, word := range r.justFreed {
			r.idle[i] |= word
		}
		r.justFreed = pageSet{}
	}
}

// Retained is the size of the free pages that have not gone back to the system yet.
func (a *Arena) Retained() int64 {
	var pages int
	for _, r := range a.regions {
		if r != nil {
			pages += r.justFreed.count() + r.idle.count()
		}
	}
	return int64(pages) * pageSize
}

// Release gives a few aged pages back to the system and reports whether it found any.
func (a *Arena) Release() bool {
	for _, r := range a.regions {
		if r == nil {
			continue
		}
		if first, end := r.idle.nextRun(0); first < end {
			// A huge page at a time keeps the call short, and lets whole ones go unsplit.
			end = min(end, (first/pagesPerHugePage+1)*pagesPerHugePage)
			r.idle.clear(first, end-first)
			// If the system declines, the pages just stay resident.
			_ = unix.Madvise(r.memory[first*pageSize:end*pageSize], releaseAdvice)
			return true
		}
	}
	return false
}
