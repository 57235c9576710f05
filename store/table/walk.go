package table

import "github.com/kermes-db/kermes/store/arena"

// A walk yields the entries as they were at one moment, in steps, while the
// table goes on changing.
//
// Outside a walk every entry's mark equals the table's epoch. Freeze flips the
// epoch, which makes all entries pending at once; new entries are born not
// pending. An entry stops being pending when the walk passes it, or when it is
// about to change, in which case a copy is displaced to a list for the walk.
type walkState struct {
	pending   int
	cursor    Cursor
	displaced arena.Ref // each node is the next node's Ref and then an entry
}

const linkSize = 8

// Freeze starts a walk. It must be finished, by calling Walk or WalkDisplaced
// until Walking is false, before the next starts or the table is freed.
func (t Table) Freeze() {
	if t.Walking() {
		panic("table: frozen twice")
	}
	t.h.epoch ^= markBit
	t.h.walk = walkState{pending: t.h.count}
}

// Walking reports whether a walk has entries left to yield.
func (t Table) Walking() bool { return t.h.walk.pending > 0 || t.h.walk.displaced != 0 }

// Pending reports whether a walk still needs the entry as it is now.
func (t Table) Pending(e Entry) bool { return e.mark() != t.h.epoch }

func (t Table) preserve(e Entry) {
	if t.Pending(e) {
		t.Displace(e)
	}
}

// Displace sets a copy of a pending entry aside for the walk. Changes through
// the table do so by themselves.
func (t Table) Displace(e Entry) {
	w, size := &t.h.walk, t.arena.Size(e.ref)
	node := t.arena.Alloc((linkSize + size + linkSize - 1) &^ (linkSize - 1))
	*arena.At[arena.Ref](t.arena, node) = w.displaced
	copy(t.arena.Bytes(node+linkSize, size), e.view(0, size))
	w.displaced = node
	t.arena.HoldBlock(node)
	t.pass(e)
}

func (t Table) pass(e Entry) {
	e.setMark(t.h.epoch)
	t.h.walk.pending--
}

// WalkDisplaced passes displaced entries to visit until it returns false, and
// reports whether it never did. An entry is valid only during its visit, which
// must not change the table.
func (t Table) WalkDisplaced(visit func(Entry) bool) bool {
	for w := &t.h.walk; w.displaced != 0; {
		node := w.displaced
		more := visit(t.entry(node + linkSize))
		w.displaced = *arena.At[arena.Ref](t.arena, node)
		t.arena.FreeHeld(node)
		if !more {
			return false
		}
	}
	return true
}

// Walk takes one step of at most a segment, which visit can cut short by
// returning false. Displaced entries come first, since they hold memory.
func (t Table) Walk(visit func(Entry) bool) {
	w := &t.h.walk
	if !t.WalkDisplaced(visit) || w.pending == 0 {
		return
	}
	// After a merge or a cut step the segment is met again; the marks say what is left.
	s := t.segmentOf(Hash(w.cursor) << cursorShift)
	for e := range t.entriesReaching(s, entryReach) {
		if t.Pending(e) {
			t.pass(e)
			if !visit(e) {
				return
			}
		}
	}
	w.cursor = Cursor(s.firstHash(uint(s.bucketCount)) >> cursorShift)
}
