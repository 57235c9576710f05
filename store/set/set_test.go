package set

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/table"
)

type model map[string]bool

func member(text string) Member { return collection.FromBytes([]byte(text)) }

func text(m Member) string { return string(m.Bytes(new(listpack.Scratch))) }

func modelOf(t testing.TB, members []Member) model {
	found := model{}
	for _, m := range members {
		found[text(m)] = true
	}
	require.Len(t, found, len(members), "a member came twice")
	return found
}

func contents(t testing.TB, k *store.Key) model {
	v := Read(k)
	found := modelOf(t, slices.Collect(v.All))
	require.Len(t, found, v.Len())
	return found
}

// world is a few keys beside their models. Each key draws its members so that it favours one encoding.
type world struct {
	t      *testing.T
	db     *store.DB
	random *rand.Rand
	models [6]model
}

func newWorld(t *testing.T, seed uint64) *world {
	s := storetest.New(t, Type{})
	s.Settings.SetMaxListpackEntries = 150
	w := &world{t: t, db: s.DBs()[0], random: rand.New(rand.NewPCG(seed, 1))}
	for i := range w.models {
		w.models[i] = model{}
	}
	return w
}

func (w *world) key(i int) store.Key { return w.db.Write([]byte{byte(i)}) }

func (w *world) member(i int) string {
	n := w.random.IntN([]int{10, 300, 10, 140, 300, 6000}[i])
	switch {
	case i < 2:
		return strconv.Itoa((n - 5) << (n % 4 * 12))
	case n%3 == 0:
		return strconv.Itoa(n)
	case i == 4 && n == 1:
		return strings.Repeat("long", 20)
	}
	return strings.Repeat(fmt.Sprint("m", n), n%3+n%2-1)
}

func (w *world) change() {
	i := w.random.IntN(len(w.models))
	k, want := w.key(i), w.models[i]
	switch m, choice := w.member(i), w.random.IntN(1000); {
	case choice < 500:
		require.Equal(w.t, !want[m], Add(&k, member(m)))
		want[m] = true
	case choice < 600:
		var members [][]byte
		before := len(want)
		for range 1 + w.random.IntN(1<<i*3) {
			m = w.member(i)
			members, want[m] = append(members, []byte(m)), true
		}
		require.Equal(w.t, len(want)-before, AddAll(&k, members))
	case choice < 980:
		require.Equal(w.t, want[m], Remove(&k, member(m)))
		delete(want, m)
	case choice < 994 && len(want) > 1:
		Pop(&k, 1+w.random.IntN(len(want)-1), func(m Member) {
			require.True(w.t, want[text(m)])
			delete(want, text(m))
		})
	case choice < 997:
		k.Delete()
		clear(want)
	case i > 0 && k.Exists():
		other := w.key(i - 1)
		if w.models[i-1] = maps.Clone(want); choice == 999 {
			other.CopyFrom(&k, store.NoDeadline)
		} else {
			other.Take(&k, store.NoDeadline)
			clear(want)
		}
	}
	v, m := Read(&k), w.member(i)
	require.Equal(w.t, len(want), v.Len())
	require.Equal(w.t, want[m], v.Has(member(m)))
	if len(want) == 0 {
		k.Delete()
	}
}

func (w *world) checkReads(i int) {
	k, want := w.key(i), w.models[i]
	require.Equal(w.t, want, contents(w.t, &k))
	v := Read(&k)
	var scanned []Member
	for cursor, first := table.Cursor(0), true; first || cursor != 0; first = false {
		scanned, cursor = v.Scan(cursor, 1+w.random.IntN(300), scanned)
	}
	require.Equal(w.t, want, modelOf(w.t, scanned))
	count := w.random.IntN(2 << w.random.IntN(10))
	picked := modelOf(w.t, v.Sample(count, nil))
	require.Len(w.t, picked, min(count, len(want)))
	if len(want) > 0 {
		picked[text(v.Random())] = true
	}
	for m := range picked {
		require.True(w.t, want[m])
	}
}

func (w *world) checkAlgebra() {
	var sets []View
	var first model
	seen, count := map[string]int{}, 1+w.random.IntN(5)
	for n := range count {
		i := w.random.IntN(len(w.models))
		k := w.key(i)
		if sets = append(sets, Read(&k)); n == 0 {
			first = w.models[i]
		}
		for m := range w.models[i] {
			seen[m]++
		}
	}
	var a Algebra
	intersect := func(_ *store.Store, sets []View, visit func([]Member) bool) { a.Intersect(sets, visit) }
	for _, operation := range []struct {
		build func(*store.Key, []View)
		visit func(*store.Store, []View, func([]Member) bool)
		holds func(string) bool
	}{
		{a.BuildUnion, a.Union, func(string) bool { return true }},
		{a.BuildIntersection, intersect, func(m string) bool { return seen[m] == count }},
		{a.BuildDifference, a.Difference, func(m string) bool { return first[m] && seen[m] == 1 }},
	} {
		want, result := model{}, w.db.Store().Scratch()
		for m := range seen {
			if operation.holds(m) {
				want[m] = true
			}
		}
		operation.build(&result, slices.Clone(sets))
		require.Equal(w.t, want, contents(w.t, &result))
		var visited []Member
		operation.visit(w.db.Store(), slices.Clone(sets), func(members []Member) bool {
			for _, m := range members {
				visited = append(visited, member(text(m)))
			}
			return true
		})
		require.Equal(w.t, want, modelOf(w.t, visited))
	}
}

func TestAgainstModel(t *testing.T) {
	w, encodings := newWorld(t, 1), map[string]bool{}
	for step := range 30_000 {
		storetest.Stir(w.db.Store(), step)
		if w.change(); step%200 == 0 {
			i := w.random.IntN(len(w.models))
			w.checkReads(i)
			w.checkAlgebra()
			if k := w.key(i); k.Exists() {
				encodings[k.Encoding()] = true
			}
		}
	}
	require.Len(t, encodings, 3)
}

func TestUnionOfManyIntsetsNeedsRoomOnlyForItsResult(t *testing.T) {
	k, want := storetest.New(t, Type{}).Scratch(), []int64{}
	for i := range int64(500) {
		Add(&k, collection.FromInt(i))
		want = append(want, i)
	}
	merged := new(Algebra).mergeIntsets(slices.Repeat([]View{Read(&k)}, 200))
	require.Equal(t, want, merged)
	require.Equal(t, integersMax, cap(merged))
}

func TestSnapshotUnderChanges(t *testing.T) {
	w := newWorld(t, 2)
	changes := func() {
		for range w.random.IntN(100) {
			w.change()
		}
	}
	for range 30 {
		changes()
		storetest.CheckSnapshot(t, w.db.Store(), w.random, changes, Type{})
	}
}

func saved(code rdbcodec.Code, write func(w *rdbcodec.Writer)) []byte {
	var w rdbcodec.Writer
	w.Begin(code)
	write(&w)
	return w.Bytes()
}

func savedListpack(members ...string) []byte {
	var body []byte
	for _, m := range members {
		body = listpack.Append(body, listpack.FromBytes([]byte(m)))
	}
	return saved(rdbcodec.TypeSetListpack, func(w *rdbcodec.Writer) { w.String(listpack.Wrap(nil, body, len(members))) })
}

func savedMembers(members ...string) []byte {
	return saved(rdbcodec.TypeSet, func(w *rdbcodec.Writer) {
		w.Length(uint64(len(members)))
		for _, m := range members {
			w.String([]byte(m))
		}
	})
}

func savedIntset(body ...byte) []byte {
	return saved(rdbcodec.TypeSetIntset, func(w *rdbcodec.Writer) { w.String(intset.Wrap(nil, body, intset.Width16)) })
}

func load(s *store.Store, data []byte) (store.Key, error) {
	k, r := s.Scratch(), rdbcodec.NewReader(data, rdbcodec.Format{})
	err := k.Load(rdbcodec.Code(r.Byte()), r)
	return k, err
}

func smallStore(t testing.TB) *store.Store {
	s := storetest.New(t, Type{})
	s.Settings.SetMaxIntsetEntries, s.Settings.SetMaxListpackEntries = 3, 3
	return s
}

func TestLoad(t *testing.T) {
	s := smallStore(t)
	for _, test := range []struct {
		data []byte
		want string
	}{
		{savedMembers("2", "1"), "intset"},
		{savedMembers("2", "a"), "listpack"},
		{savedMembers("1", "2", "3", "4"), "hashtable"},
		{savedListpack("1", "a"), "listpack"},
		{savedListpack("a", "b", "c", "d"), "hashtable"},
		{savedIntset(1, 0, 2, 0), "intset"},
		{savedIntset(1, 0, 2, 0, 3, 0, 4, 0), "hashtable"},
		{savedMembers(), "missing"},
		{savedListpack(), "missing"},
		{savedMembers("a", "a"), "duplicate"},
		{savedMembers("a", "b", "c", "d", "a"), "duplicate"},
		{savedListpack("a", "7", "7"), "duplicate"},
		{savedIntset(2, 0, 1, 0), "corrupt intset"},
		{savedMembers("a", "b")[:5], "unexpected EOF"},
	} {
		switch k, err := load(s, test.data); {
		case err != nil:
			require.ErrorContains(t, err, test.want)
			require.False(t, k.Exists())
		case k.Exists():
			require.Equal(t, test.want, k.Encoding())
		default:
			require.Equal(t, test.want, "missing")
		}
	}
}

func TestSaveForRedis70HasNoListpack(t *testing.T) {
	k, err := load(smallStore(t), savedListpack("a", "1"))
	require.NoError(t, err)
	w := rdbcodec.NewWriter(rdbcodec.Format{Version: rdbcodec.VersionRedis70})
	k.Save(w)
	require.NoError(t, w.Err())
	require.Equal(t, savedMembers("a", "1"), w.Bytes())
}

func FuzzLoad(f *testing.F) {
	f.Add(savedMembers("1", "a", "b", "c"))
	f.Add(savedListpack("1", "a"))
	f.Add(savedIntset(1, 0, 2, 0))
	s := smallStore(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		k, _ := load(s, data)
		if !k.Exists() {
			return
		}
		want := contents(t, &k)
		require.NotEmpty(t, want)
		var w rdbcodec.Writer
		k.Save(&w)
		k, err := load(s, bytes.Clone(w.Bytes()))
		require.NoError(t, err)
		require.Equal(t, want, contents(t, &k))
	})
}

func TestBuildingOnTheScratchKeyIsNoChange(t *testing.T) {
	s := storetest.New(t, Type{})
	k := s.Scratch()
	for i := range 200 {
		Add(&k, member(fmt.Sprint("m", i)))
	}
	require.Zero(t, s.Changes())
}
