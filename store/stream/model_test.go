package stream

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

// model is a stream in plain slices and maps.
type model struct {
	entries []entry
	groups  map[string]*modelGroup
	tokens  map[string][]entry // by producer; the content is the token
}

type entry struct {
	id      ID
	content string
}

type modelGroup struct {
	lastID ID
	queue  []pending // in the order of Oldest
}

type pending struct {
	id          ID
	owner       string
	time, count int64
}

func compareIDs(a, b ID) int { return cmp.Or(cmp.Compare(a.Ms, b.Ms), cmp.Compare(a.Seq, b.Seq)) }

func (m *model) position(id ID) (int, bool) {
	return slices.BinarySearchFunc(m.entries, id, func(e entry, id ID) int { return compareIDs(e.id, id) })
}

func (g *modelGroup) ack(id ID) bool {
	before := len(g.queue)
	g.queue = slices.DeleteFunc(g.queue, func(p pending) bool { return p.id == id })
	return len(g.queue) < before
}

func (g *modelGroup) deliver(p pending) {
	g.ack(p.id)
	g.queue = append(g.queue, p)
	slices.SortStableFunc(g.queue, func(a, b pending) int { return cmp.Compare(a.time, b.time) })
}

func (m *model) needed(id ID) bool {
	for _, g := range m.groups {
		if g.lastID.Less(id) || slices.ContainsFunc(g.queue, func(p pending) bool { return p.id == id }) {
			return true
		}
	}
	return false
}

func contentAt(c *Cursor) string {
	var scratch listpack.Scratch
	content := c.Content()
	parts := make([]string, content.Len)
	for i := range parts {
		parts[i] = string(content.Next().Text(&scratch))
	}
	return strings.Join(parts, " ")
}

func words(text string) (list [][]byte) {
	for word := range strings.SplitSeq(text, " ") {
		list = append(list, []byte(word))
	}
	return list
}

// modelOf audits a stream and reads all of it.
func modelOf(s *Stream) *model {
	audit(s.heap)
	m, c := &model{groups: map[string]*modelGroup{}, tokens: map[string][]entry{}}, s.Cursor()
	for more := c.Seek(ID{}); more; more = c.Next() {
		m.entries = append(m.entries, entry{c.ID, contentAt(&c)})
	}
	for g := range s.Groups {
		copied := &modelGroup{lastID: g.LastID()}
		for id, time := range g.Oldest {
			d, _ := g.Delivery(id)
			copied.queue = append(copied.queue, pending{id, string(g.Owner(d)), time, d.Count})
		}
		m.groups[string(g.Name())] = copied
	}
	for _, it := range s.box.producers.sorted(&s.heap, nil) {
		name, p := string(s.text(it.value.name)), &it.value.value
		p.queue.each(&s.heap, ID{}, func(it *item[handle]) bool {
			token := p.tokens.find(&s.heap, it.value.key())
			m.tokens[name] = append(m.tokens[name], entry{token.value, string(s.text(token.name))})
			return true
		})
	}
	return m
}

// describe gives a model as text. A saved stream does not keep the order among equal delivery times.
func (m *model) describe(saved bool) string {
	text := fmt.Sprintln(m.entries, m.tokens)
	for _, name := range slices.Sorted(maps.Keys(m.groups)) {
		queue := slices.Clone(m.groups[name].queue)
		slices.SortStableFunc(queue, func(a, b pending) int {
			if saved && a.time == b.time && a.owner != "" {
				return compareIDs(a.id, b.id)
			}
			return cmp.Compare(a.time, b.time)
		})
		text += fmt.Sprintln(name, m.groups[name].lastID, queue)
	}
	return text
}

// workout makes the same random changes to a stream and its model.
type workout struct {
	*rand.Rand
	model
	t     *testing.T
	store *store.Store
	name  []byte
}

func open(t testing.TB, st *store.Store, name []byte) *Stream {
	t.Helper()
	var s Stream
	require.NoError(t, s.Open(st.DBs()[0], name, 0))
	if !s.Exists() {
		s.Create()
	}
	return &s
}

func newWorkout(t *testing.T, seed uint64) *workout {
	t.Helper()
	w := &workout{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, store: storetest.New(t, Type{}), name: []byte("a")}
	w.store.Settings.StreamNodeMaxEntries = []int{1, 5, 100, 0}[seed%4]
	w.store.Settings.StreamNodeMaxBytes = []int{4096, 300, 0}[seed%3]
	w.store.Settings.StreamIdmpMaxSize = 5
	w.model = *modelOf(open(t, w.store, w.name))
	return w
}

func (w *workout) someID() ID {
	if len(w.entries) == 0 || w.IntN(8) == 0 {
		return ID{w.Uint64N(3000), w.Uint64N(3)}
	}
	return w.entries[w.IntN(len(w.entries))].id
}

func (w *workout) step() {
	s := open(w.t, w.store, w.name)
	switch choice := w.IntN(100); {
	case choice < 40:
		w.add(s)
	case choice < 46:
		id := w.someID()
		at, found := w.position(id)
		if require.Equal(w.t, found, s.Delete(id)); found {
			w.entries = slices.Delete(w.entries, at, at+1)
		}
	case choice < 49:
		w.trim(s)
	case choice < 50:
		w.relocate(s)
	case choice < 60:
		w.seek(s)
	default:
		w.changeGroup(s, "g"+strconv.Itoa(w.IntN(3)))
	}
}

func (w *workout) add(s *Stream) {
	id, _ := s.LastID().Next()
	if w.IntN(2) == 0 {
		id = ID{id.Ms + 1 + w.Uint64N(1<<w.IntN(3)), w.Uint64N(3)}
	}
	content := "f " + strconv.Itoa(w.IntN(1<<w.IntN(40))) + " 7 " + strings.Repeat("v", w.IntN(1<<w.IntN(9)))
	if w.IntN(5) == 0 {
		content += " other -1"
	}
	s.Append(id, words(content))
	w.entries = append(w.entries, entry{id, content})
	producer, token := "p"+strconv.Itoa(w.IntN(4)), strconv.Itoa(w.IntN(12))
	_, known := s.Recall([]byte(producer), []byte(token))
	tokens := w.tokens[producer]
	if require.Equal(w.t, slices.ContainsFunc(tokens, func(e entry) bool { return e.content == token }), known); !known {
		s.Record([]byte(producer), []byte(token), id)
		w.tokens[producer] = append(tokens[max(len(tokens)+1-int(s.Window().Tokens), 0):], entry{id, token})
	}
}

func (w *workout) trim(s *Stream) {
	t := Trim{MaxLen: int64(max(len(w.entries)-w.IntN(8), 0)), Policy: RefPolicy(w.IntN(3)), Approximate: w.IntN(2) == 0}
	if t.ByID = w.IntN(2) == 0 && len(w.entries) > 0; t.ByID {
		t.MinID = w.entries[w.IntN(min(len(w.entries), 12))].id
	}
	length, deleted := len(w.entries), s.Trim(&t)
	mayStopEarly := t.Policy == KeepRef && t.Approximate || t.Policy == Acked && !t.ByID
	w.entries = slices.DeleteFunc(w.entries, func(e entry) bool {
		if !t.covers(e.id, length) || t.Policy == Acked && w.needed(e.id) || mayStopEarly && deleted == 0 {
			return false
		}
		for _, g := range w.groups {
			if t.Policy == DelRef {
				g.ack(e.id)
			}
		}
		length, deleted = length-1, deleted-1
		return true
	})
	require.Zero(w.t, deleted)
	if length > 0 {
		require.Equal(w.t, w.entries[0].id, s.FirstID())
	}
}

// relocate goes on with the stream, or a copy of it, under another name.
func (w *workout) relocate(s *Stream) {
	w.name = []byte{'a' + 'b' - w.name[0]}
	if target := w.store.DBs()[0].Write(w.name); w.IntN(2) == 0 {
		target.Take(&s.Key, store.NoDeadline)
	} else {
		target.CopyFrom(&s.Key, store.NoDeadline)
	}
}

func (w *workout) seek(s *Stream) {
	id, c := w.someID(), s.Cursor()
	at, found := w.position(id)
	more, move, by := c.Seek(id), c.Next, 1
	if w.IntN(2) == 0 {
		if more, move, by = c.SeekBack(id), c.Previous, -1; !found {
			at--
		}
	}
	for left := 12; left > 0 && more; left, at, more = left-1, at+by, move() {
		require.Equal(w.t, w.entries[at], entry{c.ID, contentAt(&c)})
	}
	require.Equal(w.t, at >= 0 && at < len(w.entries), more)
	require.Equal(w.t, w.needed(id), s.Needed(id))
}

func (w *workout) changeGroup(s *Stream, name string) {
	g, found := s.EditGroup([]byte(name))
	want, id, consumer := w.groups[name], w.someID(), "c"+strconv.Itoa(w.IntN(1<<w.IntN(8)))
	switch choice := w.IntN(300); {
	case !found:
		require.True(w.t, s.CreateGroup([]byte(name), id, UnknownCount))
		w.groups[name] = &modelGroup{lastID: id}
	case choice == 0:
		require.True(w.t, s.DestroyGroup([]byte(name)))
		delete(w.groups, name)
	case choice < 5:
		before := len(want.queue)
		want.queue = slices.DeleteFunc(want.queue, func(p pending) bool { return p.owner == consumer })
		count, _ := s.DeleteConsumer(&g, []byte(consumer))
		require.Equal(w.t, before-len(want.queue), count)
	case choice < 20:
		g.SetPosition(id, UnknownCount)
		want.lastID = id
	case choice < 50:
		g.Release(id, 3)
		want.deliver(pending{id, "", 0, 3})
	case choice < 120:
		require.Equal(w.t, want.ack(id), g.Ack(id))
	default:
		p := pending{id, consumer, 1 + w.Int64N(50), w.Int64N(9)}
		c, _ := g.Visit([]byte(consumer), p.time)
		g.Assign(id, c, p.time, p.count)
		want.deliver(p)
	}
}

func (w *workout) run(steps int) {
	for range steps {
		w.step()
	}
}

func TestAgainstModelThroughSnapshots(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorkout(t, seed)
			for range 4 {
				for step := range 500 {
					w.step()
					storetest.Stir(w.store, step)
				}
				want, name := w.describe(true), w.name
				loaded := storetest.CheckSnapshot(t, w.store, w.Rand, func() { w.run(w.IntN(20)) }, Type{})
				require.Equal(t, want, modelOf(open(t, loaded, name)).describe(true))
				require.Equal(t, w.describe(false), modelOf(open(t, w.store, w.name)).describe(false))
			}
		})
	}
}
