package table

import (
	"unsafe"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/store/arena"
)

// directory names the segment of each hash that starts with the same base bits.
// A table has one with a base of 0, its root; slots.go says when it has more.
type directory struct {
	numbers arena.Ref // 1<<depth segment numbers
	deepest uint32    // segments that have only one of them
	depth   uint8
	base    uint8
}

func (t Table) numbers(d *directory) []uint32 {
	return arena.Slice[uint32](t.arena, d.numbers, 1<<d.depth)
}

// numberOf is kept small enough to be inlined. It shifts twice because one shift by 64 would need a branch.
func (t Table) numberOf(hash Hash) (number uint32) {
	for d := &t.h.root; ; hash <<= slot.Bits {
		number = *(*uint32)(unsafe.Add(t.arena.Pointer(d.numbers), hash>>1>>(^d.depth&63)*4))
		if number < deepSlot {
			return number
		}
		d = &(*SlotHeader)(unsafe.Pointer(t.h)).deep[number%slot.Count]
	}
}

func (t Table) segment(number uint32) *segment {
	return (*segment)(unsafe.Add(t.arena.Pointer(t.h.segments), uintptr(number)*unsafe.Sizeof(segment{})))
}

// segmentOf costs a call, which the busiest callers spare by spelling it out.
func (t Table) segmentOf(hash Hash) *segment { return t.segment(t.numberOf(hash)) }

// directoryOf returns the directory that lists a segment.
func (t Table) directoryOf(s *segment) *directory {
	if t.h.bySlot && s.depth > slot.Bits {
		return &t.slotHeader().deep[s.start.Slot()]
	}
	return &t.h.root
}

// resolves reports whether a segment is as deep as the directory goes.
func (d *directory) resolves(s *segment) bool { return s.depth == d.base+d.depth }

// install stores a segment under a number and points its hash range there.
func (t Table) install(number uint32, s segment) {
	t.segments()[number] = s
	d := t.directoryOf(&s)
	span := t.numbers(d)[s.start<<d.base>>(64-d.depth):][:1<<(d.base+d.depth-s.depth)]
	for i := range span {
		span[i] = number
	}
}

func (t Table) resizeDirectory(d *directory, depth uint8) {
	old, oldRef, oldDepth := t.numbers(d), d.numbers, d.depth
	d.numbers, d.depth, d.deepest = t.arena.Alloc(arena.SizeOf[uint32]()<<depth), depth, 0
	numbers := t.numbers(d)
	for i := range numbers {
		if numbers[i] = old[i<<oldDepth>>depth]; i%2 == 1 && numbers[i] != numbers[i-1] {
			d.deepest += 2
		}
	}
	t.arena.Free(oldRef)
}

// directories yields the root and all others.
func (t Table) directories(yield func(*directory) bool) {
	if !yield(&t.h.root) || !t.h.bySlot || t.slotHeader().deep == nil {
		return
	}
	for i, deep := 0, t.slotHeader().deep; i < len(deep); i++ {
		if deep[i].numbers != 0 && !yield(&deep[i]) {
			return
		}
	}
}
