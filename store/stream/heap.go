package stream

import (
	"github.com/kermes-db/kermes/store/arena"
)

// heap is the blocks of one stream. It counts their bytes, and keeps those that
// a snapshot still reads from being changed or freed.
type heap struct {
	arena *arena.Arena
	box   *box
	// frozen is set by whoever is about to write, while a snapshot holds the stream.
	frozen *frozen
}

func heapOf(a *arena.Arena, ref arena.Ref) heap { return heap{arena: a, box: arena.At[box](a, ref)} }

func (h *heap) alloc(size int) arena.Ref {
	ref := h.arena.Alloc(size)
	h.box.bytes += arena.RoundSize(size)
	if h.frozen != nil {
		h.frozen.adopt(ref)
	}
	return ref
}

func (h *heap) free(ref arena.Ref) {
	h.box.bytes -= h.arena.Size(ref)
	if h.frozen == nil || !h.frozen.retire(ref) {
		h.arena.Free(ref)
	}
}

func (h *heap) clone(ref arena.Ref) arena.Ref {
	size := h.arena.Size(ref)
	clone := h.alloc(size)
	copy(h.arena.Bytes(clone, size), h.arena.Bytes(ref, size))
	return clone
}

// own makes the block at *ref writable. Whatever holds *ref must already be.
func (h *heap) own(ref *arena.Ref) {
	if h.frozen != nil {
		h.unshare(ref)
	}
}

func (h *heap) unshare(ref *arena.Ref) {
	if old := *ref; h.frozen.reads(old) {
		*ref = h.clone(old)
		h.free(old)
	}
}
