// Package arena allocates memory outside the Go heap, so that the collector
// has nothing to scan and the bytes in use are known exactly.
//
// Terms, from large to small:
//
//   - A region is one 256 MB mapping, made when first needed. One reservation
//     for the whole address range would save a load per access, but fails under
//     an address-space limit and with many servers in one process.
//   - A page is 64 KB of a region, described by a struct on the Go heap.
//   - A slab is a few pages cut into blocks of one size class. Its free blocks
//     form a list through their first four bytes.
//   - A run is a block too large for a slab: whole pages, or for the very
//     largest a mapping of its own.
//
// Blocks have no header and never move by themselves. An Arena belongs to one
// goroutine.
package arena

import (
	"sync"
	"unsafe"

	"github.com/kermes-db/kermes/store/invariants"
)

// Ref is the address of a byte in an Arena. The zero Ref is no block.
type Ref uint64

// RefBits is how many low bits of a Ref are used: five bytes, reaching 1 TB.
const RefBits = 40

const (
	pageShift      = 16
	pageSize       = 1 << pageShift
	regionShift    = 28
	regionSize     = 1 << regionShift
	pagesPerRegion = regionSize / pageSize
	regionsMax     = 1 << (RefBits - regionShift)

	poison = 0xDB
)

// Arena is a heap of blocks.
type Arena struct {
	bases          [regionsMax]unsafe.Pointer
	regions        []*region
	classes        [classCount]class
	used           int64
	active         int64
	relocatedBytes int64
	relocated      int64
	held           int64
	noHugePages    bool
	background     sync.WaitGroup // what is too slow for the owner to wait for
	touching       sync.Mutex
}

// New returns an empty arena, which maps nothing until it is used.
func New() *Arena {
	a := &Arena{}
	for i := range a.classes {
		a.classes[i] = newClass(i)
	}
	return a
}

// DisableHugePages keeps the system from backing the arena with huge pages.
func (a *Arena) DisableHugePages() {
	for index, r := range a.regions {
		if r != nil {
			a.setDense(index, false)
		}
	}
	a.noHugePages = true
}

// Resemble takes over the setting and the counts of an arena that this one is to replace.
func (a *Arena) Resemble(other *Arena) {
	a.noHugePages, a.relocated, a.relocatedBytes = other.noHugePages, other.relocated, other.relocatedBytes
}

// Close unmaps everything. Every Ref and slice of the arena becomes invalid.
func (a *Arena) Close() {
	a.background.Wait()
	for index, r := range a.regions {
		if r != nil {
			a.unmapRegion(index)
		}
	}
	a.background.Wait()
}

// Used is the size of all live blocks, each rounded up as by RoundSize.
func (a *Arena) Used() int64 { return a.used }

// Active is the size of the slabs and runs that hold those blocks.
func (a *Arena) Active() int64 { return a.active }

// Held is the part of Used that is old data, kept only until a snapshot has passed it.
func (a *Arena) Held() int64 { return a.held }

// Hold adds to Held, or with a negative size takes from it.
func (a *Arena) Hold(size int) { a.held += int64(size) }

// HoldBlock counts a block as Held until FreeHeld.
func (a *Arena) HoldBlock(ref Ref) { a.Hold(a.Size(ref)) }

// FreeHeld is Free after HoldBlock.
func (a *Arena) FreeHeld(ref Ref) {
	a.Hold(-a.Size(ref))
	a.Free(ref)
}

// Alloc returns a block of at least size bytes with undefined content. A size
// that is a multiple of 8, or of 64, gets that alignment. Like Go's own
// allocator it panics when the system refuses memory.
func (a *Arena) Alloc(size int) Ref {
	if size > slabBlockMax {
		return a.allocRun(size)
	}
	c := &a.classes[classOf(size)]
	if c.open == nil {
		a.addSlab(c)
	}
	slab := c.open
	ref := slab.start()
	if slab.free == noBlock {
		// With no holes, the live blocks are the first ones.
		ref += Ref(slab.live * c.size)
	} else {
		ref += Ref(slab.free)
		slab.free = *At[uint32](a, ref)
		// The next allocation reads that block's link, and holes are seldom in the cache.
		if slab.free != noBlock {
			a.Prefetch(slab.start() + Ref(slab.free))
		}
	}
	slab.live++
	c.live++
	if slab.live == c.capacity {
		a.unlink(c, slab)
	}
	a.used += int64(c.size)
	return ref
}

// AllocZeroed is Alloc with the first size bytes cleared.
func (a *Arena) AllocZeroed(size int) Ref {
	ref := a.Alloc(size)
	clear(a.Bytes(ref, size))
	return ref
}

// Free releases a block.
func (a *Arena) Free(ref Ref) {
	slab := a.owner(ref)
	if invariants.Enabled {
		a.spoil(slab, ref)
	}
	if slab.class == runClass {
		a.freeRun(slab)
		return
	}
	c := &a.classes[slab.class]
	a.used -= int64(c.size)
	if slab.live == c.capacity && !slab.draining {
		a.link(c, slab)
	}
	slab.live--
	c.live--
	*At[uint32](a, ref) = slab.free
	slab.free = uint32(ref - slab.start())
	if slab.live == 0 {
		a.retire(c, slab)
	}
}

// Realloc returns a block of size bytes that starts with the first keep bytes
// of ref. The block is ref itself when the size class stays the same.
func (a *Arena) Realloc(ref Ref, keep, size int) Ref {
	if RoundSize(size) == a.Size(ref) {
		return ref
	}
	moved := a.Alloc(size)
	copy(a.Bytes(moved, keep), a.Bytes(ref, keep))
	a.Free(ref)
	return moved
}

// Clone returns a copy of a block.
func (a *Arena) Clone(ref Ref) Ref {
	size := a.Size(ref)
	clone := a.Alloc(size)
	copy(a.Bytes(clone, size), a.Bytes(ref, size))
	return clone
}

// Size is how many bytes of a block may be used.
func (a *Arena) Size(ref Ref) int {
	slab := a.owner(ref)
	if slab.class == runClass {
		return int(slab.pages) * pageSize
	}
	return int(a.classes[slab.class].size)
}

// Pointer returns the address of ref, valid until its block is freed.
func (a *Arena) Pointer(ref Ref) unsafe.Pointer {
	return unsafe.Add(a.bases[ref>>regionShift%regionsMax], ref%regionSize)
}

// Bytes returns length bytes from ref on, valid until the block is freed.
func (a *Arena) Bytes(ref Ref, length int) []byte {
	return unsafe.Slice((*byte)(a.Pointer(ref)), length)
}

// At views the bytes at ref as a T, which must hold no Go pointers.
func At[T any](a *Arena, ref Ref) *T { return (*T)(a.Pointer(ref)) }

// Slice views the bytes at ref as length values of T, which must hold no Go pointers.
func Slice[T any](a *Arena, ref Ref, length int) []T {
	return unsafe.Slice(At[T](a, ref), length)
}

// SizeOf is the size of a T in bytes.
func SizeOf[T any]() int {
	var value *T
	return int(unsafe.Sizeof(*value))
}

// Make allocates a zeroed T, which must hold no Go pointers.
func Make[T any](a *Arena) (Ref, *T) {
	ref := a.AllocZeroed(SizeOf[T]())
	return ref, At[T](a, ref)
}

// Prefetch starts to load the cache line of ref.
func (a *Arena) Prefetch(ref Ref) { Prefetch(a.Pointer(ref)) }

// spoil makes a use after free, or a free of something else than a block, show.
func (a *Arena) spoil(slab *page, ref Ref) {
	size := a.Size(ref)
	if slab.live == 0 || int(ref-slab.start())%size != 0 {
		panic("arena: free of something that is not a live block")
	}
	block := a.Bytes(ref, min(size, slabBlockMax))
	for i := range block {
		block[i] = poison
	}
}
