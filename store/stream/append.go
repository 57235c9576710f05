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
	if b.length == 0 {
		b.firstID = id
	}
	if b.length == 0 || s.tailIsFull(size) {
		s.startNode(id, content)
	}
	s.appendToTail(id, content, size)
	b.lastID = id
	b.length++
	b.added++
}

func (s *Stream) tailIsFull(contentSize int) bool {
	settings := &s.Key.Store().Settings
	n := arena.At[node](s.arena, s.box.tail.value)
	return n.listpackSize()+contentSize >= s.nodeBytesMax() ||
		settings.StreamNodeMaxEntries > 0 && n.entries() >= settings.StreamNodeMaxEntries
}

func (s *Stream) nodeBytesMax() int {
	if limit := s.Key.Store().Settings.StreamNodeMaxBytes; limit > 0 {
		return min(limit, ContentBytesMax)
	}
	return ContentBytesMax
}

// startNode adds a last node with the fields of content as its master.
func (s *Stream) startNode(id ID, content [][]byte) {
	b, fields := s.box, listpack.FromInt(int64(len(content)/2))
	size := fields.Size() + listpack.FromInt(0).Size()
	for i := 0; i < len(content); i += 2 {
		size += listpack.FromBytes(content[i]).Size()
	}
	room := size + entrySize(ID{}, content, true)
	if b.length > 0 {
		// Nodes tend to be alike, so the next one will rarely have to move.
		previous := int(arena.At[node](s.arena, b.tail.value).size)
		if previous <= s.nodeBytesMax()+entryOverheadMax {
			room = max(room, previous)
		}
		if arena.RoundSize(nodeBlockSize(previous)) < nodeHeaderSize+b.tailRoom {
			s.moveTail(previous)
		}
	}
	ref := s.addNode(id, node{size: uint32(size), head: uint32(size), fields: uint32(fields.Int()), elements: uint32(fields.Int()) + 2}, room)
	_, body := s.node(ref)
	at := fields.Put(body)
	for i := 0; i < len(content); i += 2 {
		at += listpack.FromBytes(content[i]).Put(body[at:])
	}
	listpack.FromInt(0).Put(body[at:])
}

// addNode adds a last node whose body the caller writes.
func (h *heap) addNode(master ID, n node, room int) arena.Ref {
	ref := h.alloc(nodeBlockSize(room))
	*arena.At[node](h.arena, ref) = n
	slot, _ := h.box.nodes.put(h, master)
	*slot = ref
	h.setTail(item[arena.Ref]{ref, master})
	return ref
}

func (h *heap) setTail(tail item[arena.Ref]) {
	h.box.tail, h.box.tailRoom = tail, h.arena.Size(tail.value)-nodeHeaderSize
}

// moveTail copies the last node to a block with room for a body of that size.
func (h *heap) moveTail(room int) {
	old := h.box.tail
	_, body := h.node(old.value)
	ref, size := h.alloc(nodeBlockSize(room)), nodeHeaderSize+len(body)
	copy(h.arena.Bytes(ref, size), h.arena.Bytes(old.value, size))
	h.free(old.value)
	*h.box.nodes.edit(h, old.key) = ref
	h.setTail(item[arena.Ref]{ref, old.key})
}

// The most that an element adds to its text, and an entry to its content.
const (
	elementOverheadMax = 10
	entryOverheadMax   = (idElements + 2) * elementOverheadMax
)

func (s *Stream) appendToTail(id ID, content [][]byte, contentSize int) {
	b := s.box
	n, body := s.node(b.tail.value)
	same, start := n.hasFields(body, content), len(body)
	delta := ID{id.Ms - b.tail.key.Ms, id.Seq - b.tail.key.Seq}
	if start+contentSize+len(content)*elementOverheadMax+entryOverheadMax > b.tailRoom || s.frozen != nil {
		s.reserve(start + entrySize(delta, content, same))
		n, _ = s.node(b.tail.value)
	}
	body = s.arena.Bytes(b.tail.value+nodeHeaderSize, b.tailRoom)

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
	n.elements += uint32(elements) + 1
	n.mark(start)
	n.live++
}

// reserve makes the last node writable up to a body of that size.
func (s *Stream) reserve(size int) {
	switch b := s.box; {
	case size > b.tailRoom:
		s.moveTail(max(size, min(b.tailRoom+b.tailRoom/2, s.nodeBytesMax())))
	case s.shared(b.tail.value):
		s.moveTail(b.tailRoom)
	}
}

// hasFields reports whether the fields of content are the master's.
func (n *node) hasFields(body []byte, content [][]byte) bool {
	if int(n.fields) != len(content)/2 {
		return false
	}
	_, at := intAt(body, 0)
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
