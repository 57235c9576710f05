package stream

// RefPolicy says what deleting an entry does about the groups.
type RefPolicy uint8

// The policies, named after the commands' options.
const (
	// KeepRef leaves the entry's ID pending wherever it is.
	KeepRef RefPolicy = iota
	// DelRef removes it from all pending lists.
	DelRef
	// Acked spares an entry that some group has yet to read or acknowledge.
	Acked
)

// Delete removes an entry and reports whether it was there.
func (s *Stream) Delete(id ID) bool {
	c := s.Cursor()
	if !c.Find(id) {
		return false
	}
	s.edit()
	if c.node.live == 1 {
		s.dropNode(c.master)
	} else {
		end := c.end()
		n, body := s.editNode(c.master)
		n.bury(body, c.offset, end)
	}
	b := s.box
	b.length--
	if b.maxDeletedID.Less(id) {
		b.maxDeletedID = id
	}
	if id == b.firstID {
		s.findFirstID()
	}
	return true
}

func (h *heap) editNode(master ID) (*node, []byte) {
	n := h.box.nodes.edit(h, master)
	h.own(&n.block)
	return n, h.body(n)
}

func (h *heap) dropNode(master ID) {
	var n node
	nodes := &h.box.nodes
	nodes.remove(h, master, &n)
	if h.free(n.block); nodes.count > 0 {
		if tail := nodes.last(h); tail.key.Less(master) {
			h.box.tailRoom = h.arena.Size(tail.value.block)
		}
	}
}

func (h *heap) findFirstID() {
	h.box.firstID = ID{}
	if run := h.box.nodes.from(h, ID{}); len(run) > 0 {
		c := Cursor{heap: *h}
		c.enter(&run[0])
		c.forward(int(c.node.head))
		h.box.firstID = c.ID
	}
}

// Trim says which of the oldest entries to delete.
type Trim struct {
	// Entries go while there are more than MaxLen or, with ByID, those below MinID.
	MaxLen int64
	MinID  ID
	ByID   bool
	// Approximate deletes only whole nodes, under KeepRef.
	Approximate bool
	// Limit, unless 0, stops before a node that could take the count above it.
	Limit  int64
	Policy RefPolicy

	// Deleted, if set, is told each ID that goes under Acked.
	Deleted func(ID)
	// Unlisted, if set, is told each ID that DelRef takes off a group's pending list.
	Unlisted func(group []byte, id ID)
}

// covers reports whether the entry id is to go, being the oldest of length.
func (t *Trim) covers(id ID, length int) bool {
	if t.ByID {
		return id.Less(t.MinID)
	}
	return int64(length) > t.MaxLen
}

// Trim deletes entries and returns how many. It counts as one change.
func (s *Stream) Trim(t *Trim) int {
	b := s.box
	if b.length == 0 || !t.covers(b.firstID, b.length) {
		return 0
	}
	before, readByAll := b.length, MaxID()
	if t.Policy == Acked {
		readByAll = s.readByAll()
	}
	edited := false
	for run := b.nodes.from(&s.heap, ID{}); len(run) > 0; {
		master, n := run[0].key, &run[0].value
		if t.Limit > 0 && int64(before-b.length)+int64(n.live) > t.Limit || readByAll.Less(master) {
			break
		}
		var last ID
		if t.ByID {
			body := s.body(n)
			last, _ = idAt(body, entryBefore(body, len(body)), master)
		}
		whole := t.covers(last, b.length-int(n.live)+1)
		switch {
		case t.Policy != KeepRef || !whole && !t.Approximate:
			s.trimInside(master, n, t, readByAll, &edited)
		case whole:
			s.editOnce(&edited)
			b.length -= int(n.live)
			s.dropNode(master)
		}
		run = b.nodes.after(&s.heap, master)
		// Once the last ID has been set back, a node may end in a deleted entry that is beyond the next node.
		nextIsCovered := t.ByID && !t.Approximate && len(run) > 0 && run[0].key.Less(t.MinID)
		if !whole && !nextIsCovered {
			// As in Redis, even if entries that Acked spared leave more than MaxLen.
			break
		}
	}
	if edited {
		s.findFirstID()
	}
	return before - b.length
}

func (s *Stream) editOnce(edited *bool) {
	if !*edited {
		s.edit()
		*edited = true
	}
}

// trimInside deletes entries of one node one by one.
func (s *Stream) trimInside(master ID, n *node, t *Trim, readByAll ID, edited *bool) {
	body := s.body(n)
	for offset, end, owned := int(n.head), 0, false; offset < len(body); offset = end {
		id, content := idAt(body, offset, master)
		if end = entryEnd(body, body[offset], content); body[offset]&flagDeleted != 0 {
			continue
		}
		if !t.covers(id, s.box.length) || readByAll.Less(id) {
			break
		}
		if t.Policy == Acked && s.pendingAnywhere(id) {
			continue
		}
		if !owned {
			s.editOnce(edited)
			n, body = s.editNode(master)
			owned = true
		}
		if t.Policy == DelRef {
			s.AckEverywhere(id, t.Unlisted)
		}
		n.bury(body, offset, end)
		s.box.length--
		if t.Deleted != nil {
			t.Deleted(id)
		}
	}
	// Redis keeps a node that is emptied this way, and then cannot load its own dump.
	if n.live == 0 {
		s.dropNode(master)
	}
}

// readByAll is the ID up to which every group has read.
func (s *Stream) readByAll() ID {
	least := MaxID()
	s.box.groups.each(&s.heap, ID{}, func(g *item[named[group]]) bool {
		if g.value.value.lastID.Less(least) {
			least = g.value.value.lastID
		}
		return true
	})
	return least
}

func (s *Stream) pendingAnywhere(id ID) (pending bool) {
	s.box.groups.each(&s.heap, ID{}, func(g *item[named[group]]) bool {
		pending = g.value.value.pending.find(&s.heap, id) != nil
		return !pending
	})
	return pending
}

// Needed reports whether some group has yet to read or acknowledge an ID.
func (s *Stream) Needed(id ID) bool { return s.readByAll().Less(id) || s.pendingAnywhere(id) }

// AckEverywhere removes an ID from all pending lists, and reports whether it was in any.
// It tells unlisted, if that is set, of each.
func (s *Stream) AckEverywhere(id ID, unlisted func(group []byte, id ID)) (acked bool) {
	s.prepare()
	s.box.groups.each(&s.heap, ID{}, func(g *item[named[group]]) bool {
		if g.value.value.pending.find(&s.heap, id) != nil {
			edited := s.box.groups.edit(&s.heap, g.key)
			edited.value.ack(&s.heap, id)
			if acked = true; unlisted != nil {
				unlisted(s.text(edited.name), id)
			}
		}
		return true
	})
	return acked
}
