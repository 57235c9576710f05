package stream

import (
	"math"
	"slices"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
)

// frozen is a stream as it was: a copy of its box, whose blocks stay untouched.
type frozen struct {
	saver
	was     box
	fresh   map[arena.Ref]struct{} // the blocks made since
	retired []arena.Ref            // the old blocks that the stream has let go of
}

// Freeze implements store.Type.
func (Type) Freeze(v store.Value) store.Frozen {
	f := &frozen{was: *arena.At[box](v.Store.Arena, v.Box)}
	f.saver = saver{heap: heap{arena: v.Store.Arena, box: &f.was}, configured: windowOf(&v.Store.Settings)}
	return f
}

func (f *frozen) adopt(ref arena.Ref) {
	if f.fresh == nil {
		f.fresh = map[arena.Ref]struct{}{}
	}
	f.fresh[ref] = struct{}{}
}

func (f *frozen) reads(ref arena.Ref) bool {
	_, fresh := f.fresh[ref]
	return !fresh && !f.finished()
}

// retire takes over the freeing of a block, if it is an old one.
func (f *frozen) retire(ref arena.Ref) bool {
	if !f.reads(ref) {
		delete(f.fresh, ref)
		return false
	}
	f.arena.HoldBlock(ref)
	f.retired = append(f.retired, ref)
	return true
}

// Save implements store.Frozen.
func (f *frozen) Save(w *rdbcodec.Writer, limit int) bool {
	if !f.save(w, limit) {
		return false
	}
	kept := max(len(f.retired)-freedBlocksMax, 0)
	for _, ref := range f.retired[kept:] {
		f.arena.FreeHeld(ref)
	}
	f.retired = f.retired[:kept]
	return kept == 0
}

// Save implements store.Type.
func (Type) Save(v store.Value, w *rdbcodec.Writer) {
	s := saver{heap: heapOf(v.Store.Arena, v.Box), configured: windowOf(&v.Store.Settings)}
	s.save(w, math.MaxInt)
}

// saver writes a stream's nested lists in steps, from a stack of what is left to do.
type saver struct {
	heap
	configured Window
	w          *rdbcodec.Writer
	code       rdbcodec.Code // 0 before the first step
	tasks      []func()
}

func (s *saver) finished() bool { return s.code != 0 && len(s.tasks) == 0 }

func (s *saver) save(w *rdbcodec.Writer, limit int) (done bool) {
	if s.w = w; s.code == 0 {
		s.begin()
	}
	for len(s.tasks) > 0 {
		task := s.tasks[len(s.tasks)-1]
		s.tasks = s.tasks[:len(s.tasks)-1]
		if task(); w.Len() >= limit {
			break
		}
	}
	return s.finished()
}

// then makes tasks the next things to do.
func (s *saver) then(tasks ...func()) {
	for _, task := range slices.Backward(tasks) {
		s.tasks = append(s.tasks, task)
	}
}

// list writes a count and makes it the next thing to do to write that many of a
// tree's first items, each with whatever it leaves to do.
func list[T any](s *saver, t *tree[T], count int, write func(*item[T])) {
	if s.w.Length(uint64(count)); count == 0 {
		return
	}
	run := t.from(&s.heap, ID{})
	var step func()
	step = func() {
		it := &run[0]
		if count--; count > 0 {
			if run = run[1:]; len(run) == 0 {
				run = t.after(&s.heap, it.key)
			}
			s.tasks = append(s.tasks, step)
		}
		write(it)
	}
	s.tasks = append(s.tasks, step)
}

// chooseCode returns the lowest code that holds the stream. Only figures that
// change no behaviour are given up for an older format; for the rest Begin fails.
func (s *saver) chooseCode() rdbcodec.Code {
	b, released := s.box, false
	b.groups.each(&s.heap, ID{}, func(g *item[named[group]]) bool {
		released = g.value.value.released > 0
		return !released
	})
	stock := store.DefaultSettings()
	switch {
	case released:
		return rdbcodec.TypeStreamListpacks5
	case b.tokens > 0, b.window != s.configured && b.window != windowOf(&stock),
		(b.window != s.configured || b.recorded|b.duplicates != 0) && s.w.Format.Holds(rdbcodec.TypeStreamListpacks4):
		return rdbcodec.TypeStreamListpacks4
	case b.groups.count > 0 && s.w.Format.Holds(rdbcodec.TypeStreamListpacks3):
		return rdbcodec.TypeStreamListpacks3
	}
	return rdbcodec.TypeStreamListpacks2
}

func (s *saver) begin() {
	s.code = s.chooseCode()
	s.w.Begin(s.code)
	if s.code >= rdbcodec.TypeStreamListpacks4 {
		s.then(s.producers)
	}
	s.then(s.groups)
	list(s, &s.box.nodes, s.box.nodes.count, s.entries)
}

func (s *saver) id(id ID) {
	s.w.Length(id.Ms)
	s.w.Length(id.Seq)
}

func (s *saver) rawID(id ID) {
	raw := id.raw()
	s.w.Raw(raw[:])
}

func (s *saver) entries(it *item[node]) {
	s.w.Length(rawIDSize)
	s.rawID(it.key)
	n := &it.value
	live, deleted := n.counts()
	var counts [2 * elementOverheadMax]byte
	size := live.Put(counts[:])
	size += deleted.Put(counts[size:])
	header, end := listpack.FrameOfSize(size+int(n.size), int(n.elements)+2)
	s.w.StringOf(header[:], counts[:size], s.body(n), end[:])
}

func (s *saver) groups() {
	b := s.box
	s.w.Length(uint64(b.length))
	s.id(b.lastID)
	s.id(b.firstID)
	s.id(b.maxDeletedID)
	s.w.Length(uint64(b.added))
	list(s, &b.groups.tree, b.groups.count, s.group)
}

func (s *saver) group(it *item[named[group]]) {
	g := &it.value.value
	s.w.String(s.text(it.value.name))
	s.id(g.lastID)
	s.w.Length(uint64(g.read))
	if s.code >= rdbcodec.TypeStreamListpacks5 {
		s.then(func() { list(s, &g.queue, g.released, func(it *item[ID]) { s.rawID(it.value) }) })
	}
	s.then(func() { list(s, &g.consumers.tree, g.consumers.count, s.consumer) })
	list(s, &g.pending, g.pending.count, func(it *item[Delivery]) {
		s.rawID(it.key)
		s.w.Millis(it.value.Time)
		s.w.Length(uint64(it.value.Count))
	})
}

func (s *saver) consumer(it *item[named[consumer]]) {
	c := &it.value.value
	s.w.String(s.text(it.value.name))
	if s.w.Millis(c.seen); s.code >= rdbcodec.TypeStreamListpacks3 {
		s.w.Millis(c.active)
	}
	list(s, &c.pending, c.pending.count, func(it *item[struct{}]) { s.rawID(it.key) })
}

func (s *saver) producers() {
	b := s.box
	s.w.Length(uint64(b.window.Seconds))
	s.w.Length(uint64(b.window.Tokens))
	s.then(func() {
		s.w.Length(uint64(b.recorded))
		s.w.Length(uint64(b.duplicates))
	})
	list(s, &b.producers.tree, b.producers.count, func(it *item[named[producer]]) {
		p := &it.value.value
		s.w.String(s.text(it.value.name))
		list(s, &p.queue, p.queue.count, func(it *item[handle]) {
			token := p.tokens.find(&s.heap, it.value.key())
			s.w.String(s.text(token.name))
			s.id(token.value)
		})
	})
}
