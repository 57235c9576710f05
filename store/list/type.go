package list

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/ziplist"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/digest"
)

// Type registers lists with a store.
type Type struct{}

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeList }

// Name implements store.Type.
func (Type) Name() string { return "list" }

// Encoding implements store.Type.
func (Type) Encoding(k *store.Key) string {
	if k.Boxed() {
		return "quicklist"
	}
	return "listpack"
}

// Free implements store.Type.
func (Type) Free(s *store.Store, ref arena.Ref) bool {
	const nodesPerStep = 512
	c := openChain(s, ref)
	kept := max(c.nodeCount-nodesPerStep, 0)
	for _, n := range c.nodes()[kept:] {
		s.Arena.Free(n.block)
	}
	if c.nodeCount = kept; kept > 0 {
		return false
	}
	if c.array != 0 {
		s.Arena.Free(c.array)
	}
	s.Arena.Free(ref)
	return true
}

// Copy implements store.Type.
func (Type) Copy(s *store.Store, ref arena.Ref) arena.Ref {
	clone := newChain(s)
	for _, n := range openChain(s, ref).nodes() {
		copy(clone.grow(Tail, n.count, n.bytes), n.body(s.Arena))
	}
	return clone.ref
}

// Compact implements store.Type. The cursor is a node's place.
func (Type) Compact(s *store.Store, ref arena.Ref, cursor uint64) uint64 {
	const nodesPerStep = 64
	c := openChain(s, ref)
	c.array = s.Arena.Relocate(c.array)
	nodes := c.nodes()[min(cursor, uint64(c.nodeCount)):]
	for i := range nodes[:min(len(nodes), nodesPerStep)] {
		nodes[i].block = s.Arena.Relocate(nodes[i].block)
	}
	if len(nodes) <= nodesPerStep {
		return 0
	}
	return cursor + nodesPerStep
}

// Size implements store.Type.
func (Type) Size(s *store.Store, ref arena.Ref, samples int) int {
	c := openChain(s, ref)
	nodes, blocks := c.nodes(), 0
	if samples > 0 {
		nodes = nodes[:min(samples, len(nodes))]
	}
	for _, n := range nodes {
		blocks += n.capacity
	}
	return s.Arena.Size(ref) + s.Arena.Size(c.array) + blocks*c.nodeCount/max(len(nodes), 1)
}

// eachNode passes the nodes of a value in order.
func eachNode(v store.Value, visit func(body []byte, count int)) {
	if v.Box == 0 {
		visit(inlineNode(v.Inline))
		return
	}
	for _, n := range openChain(v.Store, v.Box).nodes() {
		visit(n.body(v.Store.Arena), n.count)
	}
}

// Digest implements store.Type.
func (Type) Digest(v store.Value, sum *digest.Sum) {
	var scratch listpack.Scratch
	eachNode(v, func(body []byte, _ int) {
		for offset := 0; offset < len(body); {
			var e listpack.Element
			e, offset = listpack.At(body, offset)
			sum.Mix(e.Text(&scratch))
		}
	})
}

// The two kinds of node in a saved list.
const (
	plainNode  = 1
	packedNode = 2
)

// Save implements store.Type.
func (Type) Save(v store.Value, w *rdbcodec.Writer) {
	w.Begin(rdbcodec.TypeListQuicklist2)
	if v.Box == 0 {
		w.Length(1)
	} else {
		w.Length(uint64(openChain(v.Store, v.Box).nodeCount))
	}
	eachNode(v, func(body []byte, count int) { saveNode(w, body, count) })
}

func saveNode(w *rdbcodec.Writer, body []byte, count int) {
	if count == 1 && len(body) > nodeBytesMax {
		e, _ := listpack.At(body, 0)
		w.Length(plainNode)
		w.String(e.Bytes())
		return
	}
	w.Length(packedNode)
	w.Listpack(body, count)
}

// frozenList has its own copy of the array. The chain leaves the blocks named
// there unchanged, and hands them over instead of freeing them.
type frozenList struct {
	arena   *arena.Arena
	array   arena.Ref
	left    []node
	begun   bool
	adopted []arena.Ref
}

// Freeze implements store.Type.
func (Type) Freeze(v store.Value) store.Frozen {
	a, c := v.Store.Arena, openChain(v.Store, v.Box)
	f := &frozenList{arena: a, array: a.Alloc(c.nodeCount * arena.SizeOf[node]())}
	f.left = arena.Slice[node](a, f.array, c.nodeCount)
	copy(f.left, c.nodes())
	c.epoch++
	return f
}

func (f *frozenList) Save(w *rdbcodec.Writer, limit int) bool {
	if !f.begun {
		f.begun = true
		w.Begin(rdbcodec.TypeListQuicklist2)
		w.Length(uint64(len(f.left)))
	}
	for more := true; more; more = len(f.left) > 0 && w.Len() < limit {
		saveNode(w, f.left[0].body(f.arena), f.left[0].count)
		f.left = f.left[1:]
	}
	if len(f.left) > 0 {
		return false
	}
	for _, block := range f.adopted {
		f.arena.FreeHeld(block)
	}
	f.arena.Free(f.array)
	return true
}

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, _ rdbcodec.Format) bool {
	return code == rdbcodec.TypeList || code == rdbcodec.TypeListZiplist ||
		code == rdbcodec.TypeListQuicklist || code == rdbcodec.TypeListQuicklist2
}

// Load implements store.Type.
func (Type) Load(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	l, parts := List{*k}, 1
	if code != rdbcodec.TypeListZiplist {
		parts = r.Count()
	}
	for ; parts > 0 && r.Err() == nil; parts-- {
		switch code {
		case rdbcodec.TypeList:
			l.Push(Tail, r.String())
		case rdbcodec.TypeListQuicklist2:
			l.loadNode(r)
		default:
			l.loadZiplist(r)
		}
	}
	*k = l.Key
}

func (l *List) loadNode(r *rdbcodec.Reader) {
	switch r.Length() {
	case plainNode:
		l.Push(Tail, r.String())
	case packedNode:
		body, count, err := listpack.Unwrap(r.String())
		if err != nil {
			r.Corrupt(err.Error())
		}
		l.appendBody(body, count)
	default:
		r.Corrupt("unknown kind of list node")
	}
}

func (l *List) loadZiplist(r *rdbcodec.Reader) {
	entries, err := ziplist.Parse(r.String())
	if err != nil {
		r.Corrupt(err.Error())
		return
	}
	s := l.Store()
	s.Buffer = entries.AppendListpack(s.Buffer[:0])
	l.appendBody(s.Buffer, entries.Len())
}

func (l *List) appendBody(body []byte, count int) {
	if count == 0 {
		return
	}
	if l.prepare(); !l.Boxed() {
		l.boxUnlessRoomFor(count, len(body))
	}
	copy(l.grow(Tail, count, len(body)), body)
}
