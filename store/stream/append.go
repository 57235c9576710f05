package stream

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store/arena"
)

// ContentBytesMax bounds the fields and values of one entry, and also a node
// whatever the settings, so that sizes fit a listpack's 32 bits. It is Redis's.
const ContentBytesMax = 1 << 30

// ContentSize is the bytes of an entry's fields and values.
func ContentSize(content [][]byte) (size int) {
	for _, text := range content {
		size += len(text)
	}
	return size
}

// Append adds an entry whose ID is above LastID. content is one field and its
// value or more, within ContentBytesMax.
func (s *Stream) Append(id ID, content [][]byte) {
	s.edit()
	b, size := s.box, ContentSize(content)
	var tail *item[node]
	if b.length == 0 {
		b.firstID, tail = id, s.startNode(id, content, 0)
	} else if tail = s.editTail(); s.isFull(&tail.value, size) {
		tail = s.startNode(id, content, s.seal(&tail.value))
	}
	s.appendTo(tail, id, content, size)
	b.lastID = id
	b.length++
	b.added = OneMore(b.added)
}

// editTail returns the last node with its header writable.
func (h *heap) editTail() *item[node] {
	if nodes := &h.box.nodes; h.frozen != nil {
		nodes.edit(h, nodes.last(h).key)
	}
	return h.box.nodes.last(h)
}

func (s *Stream) isFull(n *node, contentSize int) bool {
	settings := &s.Key.Store().Settings
	return n.listpackSize()+contentSize >= s.nodeBytesMax() ||
		settings.StreamNodeMaxEntries > 0 && n.entries() >= settings.StreamNodeMaxEntries
}

func (s *Stream) nodeBytesMax() int {
	if limit := s.Key.Store().Settings.StreamNodeMaxBytes; limit > 0 {
		return min(limit, ContentBytesMax)
	}
	return ContentBytesMax
}

// seal gives back the room that the last node has not used, and returns how much
// the next one should start with: nodes tend to be alike.
func (s *Stream) seal(tail *node) (room int) {
	size := int(tail.size)
	if arena.RoundSize(size) < s.box.tailRoom {
		s.moveTail(tail, size)
	}
	if size > s.nodeBytesMax()+entryOverheadMax {
		return 0
	}
	return size
}

// startNode adds a last node with the fields of content as its master.
func (s *Stream) startNode(id ID, content [][]byte, room int) *item[node] {
	fields := listpack.FromInt(int64(len(content) / 2))
	size := fields.Size() + listpack.FromInt(0).Size()
	for i := 0; i < len(content); i += 2 {
		size += listpack.FromBytes(content[i]).Size()
	}
	n := node{size: uint32(size), head: uint32(size)}
	n.addElements(len(content)/2 + 2)
	body := s.addNode(id, n, max(room, size+entrySize(ID{}, content, true)))
	at := fields.Put(body)
	for i := 0; i < len(content); i += 2 {
		at += listpack.FromBytes(content[i]).Put(body[at:])
	}
	listpack.FromInt(0).Put(body[at:])
	return s.box.nodes.last(&s.heap)
}

// addNode adds a last node and returns its body for the caller to write.
func (h *heap) addNode(master ID, n node, room int) []byte {
	n.block, h.box.tailRoom = h.alloc(room), arena.RoundSize(room)
	slot, _ := h.box.nodes.put(h, master)
	*slot = n
	return h.body(slot)
}

// moveTail copies the last node's body to a block of another size.
func (h *heap) moveTail(tail *node, room int) {
	old, body := tail.block, h.body(tail)
	tail.block, h.box.tailRoom = h.alloc(room), arena.RoundSize(room)
	copy(h.body(tail), body)
	h.free(old)
}

// The most that an element adds to its text, and an entry to its content.
const (
	elementOverheadMax = 10
	entryOverheadMax   = (idElements + 2) * elementOverheadMax
)

func (s *Stream) appendTo(tail *item[node], id ID, content [][]byte, contentSize int) {
	n := &tail.value
	same, start := hasFields(s.body(n), content), int(n.size)
	delta := ID{id.Ms - tail.key.Ms, id.Seq - tail.key.Seq}
	if room := s.box.tailRoom; start+contentSize+len(content)*elementOverheadMax+entryOverheadMax > room {
		if size := start + entrySize(delta, content, same); size > room {
			s.moveTail(n, max(size, min(room+room/2, s.nodeBytesMax())))
		}
	}
	s.own(&n.block)
	body := s.arena.Bytes(n.block, s.box.tailRoom)

	flags, first, step, elements := entryShape(content, same)
	at := putInt(body, start, flags)
	at = putInt(body, at, int64(delta.Ms))
	at = putInt(body, at, int64(delta.Seq))
	if !same {
		at = putInt(body, at, int64(len(content)/2))
	}
	for i := first; i < len(content); i += step {
		at += listpack.FromBytes(content[i]).Put(body[at:])
	}
	n.size = uint32(putInt(body, at, elements))
	n.addElements(int(elements) + 1)
	n.mark(start)
	n.live++
}

// hasFields reports whether the fields of content are the master's.
func hasFields(body []byte, content [][]byte) bool {
	fields, at := intAt(body, 0)
	if int(fields) != len(content)/2 {
		return false
	}
	for i := 0; i < len(content); i += 2 {
		var field listpack.Element
		var scratch listpack.Scratch
		if field, at = listpack.At(body, at); string(field.Text(&scratch)) != string(content[i]) {
			return false
		}
	}
	return true
}

// entryShape says which parts of content an entry stores, and its element count.
func entryShape(content [][]byte, sameFields bool) (flags int64, first, step int, elements int64) {
	if sameFields {
		return flagSameFields, 1, 2, int64(idElements + len(content)/2)
	}
	return 0, 0, 1, int64(idElements + 1 + len(content))
}

func entrySize(delta ID, content [][]byte, sameFields bool) int {
	_, first, step, elements := entryShape(content, sameFields)
	size := flagsSize + intSize(int64(delta.Ms)) + intSize(int64(delta.Seq)) + intSize(elements)
	if !sameFields {
		size += intSize(int64(len(content) / 2))
	}
	for i := first; i < len(content); i += step {
		size += listpack.FromBytes(content[i]).Size()
	}
	return size
}

func intSize(value int64) int { return listpack.FromInt(value).Size() }

func putInt(body []byte, offset int, value int64) (next int) {
	return offset + listpack.FromInt(value).Put(body[offset:])
}
