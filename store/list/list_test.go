package list

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

type modelled struct {
	t      *testing.T
	store  *store.Store
	random *rand.Rand
	model  []string
	wide   bool // whether some elements are longer than a node
}

func (m *modelled) open() *List {
	l := &List{}
	require.NoError(m.t, l.Open(m.store.DBs()[0], []byte("list"), store.Touch))
	return l
}

func (m *modelled) value() string {
	n := m.random.IntN(6)
	switch kind := m.random.IntN(100); {
	case kind == 0 && m.wide:
		return strings.Repeat("w", 1<<(12+n))
	case kind < 30:
		return strconv.Itoa(n * n * 9999)
	}
	return strings.Repeat("x", n*n*n)
}

func (m *modelled) change(growPercent int) {
	l, value, end := m.open(), m.value(), End(m.random.IntN(2))
	switch operation := m.random.IntN(10); {
	case len(m.model) == 0 || m.random.IntN(100) < growPercent:
		m.push(l, end)
	case operation < 3:
		count := m.random.IntN(min(len(m.model), 1<<m.random.IntN(8)) + 1)
		l.Drop(end, count)
		from := end.of(len(m.model) - count)
		m.model = slices.Delete(m.model, from, from+count)
	case operation < 6:
		at := m.random.IntN(len(m.model) + 1)
		l.Insert(at, []byte(value))
		m.model = slices.Insert(m.model, at, value)
	case operation < 8:
		at := m.random.IntN(len(m.model))
		l.Set(at, []byte(value))
		m.model[at] = value
	default:
		require.Equal(m.t, slices.Index(m.model, value), l.Index([]byte(value)))
		m.remove(l, end, value)
	}
	if l.Settle(); l.Len() == 0 {
		l.Delete()
	}
}

func (m *modelled) push(l *List, end End) {
	var values [][]byte
	for range 1 + m.random.IntN(1<<m.random.IntN(6)) {
		value := m.value()
		values = append(values, []byte(value))
		m.model = slices.Insert(m.model, end.of(len(m.model)), value)
	}
	l.Push(end, values...)
}

func (m *modelled) remove(l *List, end End, value string) {
	limit, removed := 1<<m.random.IntN(9), 0
	if end == Tail {
		slices.Reverse(m.model)
	}
	m.model = slices.DeleteFunc(m.model, func(element string) bool {
		if element != value || removed == limit {
			return false
		}
		removed++
		return true
	})
	if end == Tail {
		slices.Reverse(m.model)
	}
	require.Equal(m.t, removed, l.Remove(end, []byte(value), limit))
}

func (m *modelled) check() {
	l := m.open()
	require.Equal(m.t, len(m.model), l.Len())
	if !l.Exists() {
		return
	}
	var scratch listpack.Scratch
	from := m.random.IntN(len(m.model) + 1)
	forward, backward := l.Before(from), l.Before(from)
	for i := range m.model {
		var got listpack.Element
		if i < from {
			i, got = from-1-i, backward.Previous()
		} else {
			got = forward.Next()
		}
		if string(got.Text(&scratch)) != m.model[i] {
			m.t.Fatalf("element %d of %d differs", i, len(m.model))
		}
	}
	if l.Boxed() {
		c := l.chain()
		next, bytes := c.nodes()[0].first, 0
		for _, n := range c.nodes() {
			require.True(m.t, n.count > 0 && n.first == next && n.start >= 0 && n.start+n.bytes <= n.capacity)
			next, bytes = next+n.count, bytes+n.bytes
		}
		require.Equal(m.t, bytes, c.bytes)
	}
}

func TestAgreesWithASlice(t *testing.T) {
	for seed, setting := range []int{-2, -5, 0, 5, 128, -1} {
		m := &modelled{t: t, store: storetest.New(t, Type{}), random: rand.New(rand.NewPCG(uint64(seed), 1)), wide: seed%2 == 1}
		m.store.Settings.ListMaxListpackSize = setting
		for _, growPercent := range []int{60, 0, 25, 80, 5} {
			for step := range 400 {
				m.change(growPercent)
				storetest.Stir(m.store, step)
				m.check()
			}
			storetest.CheckSnapshot(t, m.store, m.random, func() {
				for range 5 {
					m.change(growPercent)
				}
			}, Type{})
			m.check()
		}
	}
}

func TestCopyIsIndependent(t *testing.T) {
	m := &modelled{t: t, store: storetest.New(t, Type{}), random: rand.New(rand.NewPCG(9, 1)), wide: true}
	for range 300 {
		m.change(80)
	}
	clone := m.store.DBs()[1].Write([]byte("list"))
	clone.CopyFrom(&m.open().Key, store.NoDeadline)
	before := storetest.Contents(m.store)[storetest.Place{DB: 0, Name: "list"}]
	for range 300 {
		m.change(20)
	}
	require.Equal(t, before, storetest.Contents(m.store)[storetest.Place{DB: 1, Name: "list"}])
}

func TestManyEmptyElementsDoNotOverflowTheInlineCount(t *testing.T) {
	m := &modelled{t: t, store: storetest.New(t, Type{})}
	l := m.open()
	l.Push(Tail, make([][]byte, 70_000)...)
	require.Equal(t, 70_000, l.Len())
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte("\x01\x02\x01a\x01b"))
	f.Add([]byte("\x12\x02\x02\x0a\x0a\x00\x00\x00\x01\x00\x81a\x02\xff\x01\x01b"))
	f.Add([]byte("\x0a\x0d\x0d\x00\x00\x00\x0a\x00\x00\x00\x01\x00\x00\xf2\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := storetest.New(t, Type{})
		s.Settings.ListMaxListpackSize = 2
		r, k := rdbcodec.NewReader(data, rdbcodec.Format{}), s.DBs()[0].Write([]byte("list"))
		if k.Load(rdbcodec.Code(r.Byte()), r) == nil {
			storetest.CheckSnapshot(t, s, rand.New(rand.NewPCG(1, 1)), func() {}, Type{})
		}
	})
}
