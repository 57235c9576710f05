package hash

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/table"
)

type content struct {
	value    string
	deadline int64
}

type model map[string]content

func text(t Text) string { return string(t.Bytes(new(listpack.Scratch))) }

func textOf(s string) Text { return collection.FromBytes([]byte(s)) }

// contents includes the expired fields.
func contents(t testing.TB, k *store.Key) model {
	v, found := Read(k), model{}
	v.each(func(name, value Text, deadline int64) bool {
		found[text(name)] = content{text(value), deadline}
		return true
	})
	require.Len(t, found, v.Len())
	return found
}

// world is a few keys beside their models. Each key draws its fields so that it favours one encoding.
type world struct {
	t      *testing.T
	store  *store.Store
	random *rand.Rand
	models [5]model
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, store: storetest.New(t, Type{}), random: rand.New(rand.NewPCG(seed, 1))}
	w.store.Settings.HashMaxListpackEntries = 150
	for i := range w.models {
		w.models[i] = model{}
	}
	return w
}

func (w *world) key(i int) store.Key { return w.store.DBs()[0].Write([]byte{byte(i)}) }

func (w *world) word(among int) string {
	n := w.random.IntN(among)
	if n%3 == 0 {
		return strconv.Itoa(n * n)
	}
	return strings.Repeat(fmt.Sprint("f", n), n%3+n%2-1)
}

func (w *world) name(i int) string { return w.word([]int{3, 10, 170, 400, 8000}[i]) }

func (w *world) value() string {
	if w.random.IntN(3000) == 0 {
		return strings.Repeat("long", 100)
	}
	return w.word(1000)
}

func (w *world) deadline() int64 {
	if w.random.IntN(3) == 0 {
		return store.NoDeadline
	}
	return w.store.Now() + 1 + w.random.Int64N(1<<w.random.IntN(12))
}

func (w *world) change() {
	i := w.random.IntN(len(w.models))
	k, want, name := w.key(i), w.models[i], w.name(i)
	old, existed := want[name]
	var f Field
	f.Find(&k, []byte(name))
	require.Equal(w.t, existed, f.Exists())
	require.Equal(w.t, old.deadline, f.Deadline())
	if existed {
		require.Equal(w.t, old.value, text(f.Value()))
	}
	switch value, deadline, choice := w.value(), w.deadline(), w.random.IntN(1000); {
	case choice < 250:
		f.Set(&k, textOf(value), deadline)
		want[name] = content{value, deadline}
	case choice < 400:
		f.Update(&k, textOf(value))
		want[name] = content{value, old.deadline}
	case choice < 500:
		w.setAll(&k, i)
	case choice < 750 && existed:
		f.SetDeadline(&k, deadline)
		want[name] = content{old.value, deadline}
	case choice < 990 && existed:
		f.Delete(&k)
		delete(want, name)
	case choice == 990:
		k.Delete()
		clear(want)
	case choice > 996 && i > 0 && k.Exists():
		other := w.key(i - 1)
		if w.models[i-1] = maps.Clone(want); choice == 999 {
			other.CopyFrom(&k, store.NoDeadline)
		} else {
			other.Take(&k, store.NoDeadline)
			clear(want)
		}
	}
	require.Equal(w.t, len(want), Len(&k))
	DeleteIfEmpty(&k)
}

func (w *world) setAll(k *store.Key, i int) {
	var args [][]byte
	before := len(w.models[i])
	for range 1 + w.random.IntN(3<<i) {
		name, value := w.name(i), w.value()
		args, w.models[i][name] = append(args, []byte(name), []byte(value)), content{value: value}
	}
	require.Equal(w.t, len(w.models[i])-before, SetAll(k, args))
}

func (w *world) live(i int) map[string]string {
	live := map[string]string{}
	for name, c := range w.models[i] {
		if !w.store.Expired(c.deadline) {
			live[name] = c.value
		}
	}
	return live
}

func (w *world) pairsOf(texts []Text) map[string]string {
	found := map[string]string{}
	for i := 0; i < len(texts); i += 2 {
		found[text(texts[i])] = text(texts[i+1])
	}
	require.Len(w.t, found, len(texts)/2, "a field came twice")
	return found
}

func (w *world) checkReads(i int) {
	k := w.key(i)
	require.Equal(w.t, w.models[i], contents(w.t, &k))
	v, live := Read(&k), w.live(i)
	require.Equal(w.t, len(live), v.LiveLen())
	var scanned []Text
	for cursor, first := table.Cursor(0), true; first || cursor != 0; first = false {
		scanned, cursor = v.Scan(cursor, 1+w.random.IntN(300), true, scanned)
	}
	require.Equal(w.t, live, w.pairsOf(scanned))
	count := w.random.IntN(2 << w.random.IntN(10))
	picked := w.pairsOf(v.Sample(count, true, nil))
	require.Len(w.t, picked, min(count, v.Len()))
	if v.Len() > 0 {
		name, value := v.Random()
		picked[text(name)] = text(value)
	}
	for name, value := range picked {
		require.Equal(w.t, w.models[i][name].value, value)
	}
}

// expire removes all expired fields, by their timers or as a command would.
func (w *world) expire() {
	changes, count := w.store.Changes(), w.store.Stats.ExpiredSubkeys
	for i, want := range w.models {
		count += int64(len(want) - len(w.live(i)))
		maps.DeleteFunc(want, func(_ string, c content) bool { return w.store.Expired(c.deadline) })
		if k := w.key(i); w.random.IntN(2) == 0 {
			ExpireDue(&k)
		}
	}
	for due := true; due; {
		due = w.store.DBs()[0].SweepTimers(func() bool { return true }).Due
	}
	require.Equal(w.t, count, w.store.Stats.ExpiredSubkeys)
	require.Equal(w.t, changes, w.store.Changes())
}

func TestAgainstModel(t *testing.T) {
	w, encodings := newWorld(t, 1), map[string]bool{}
	for step := range 40_000 {
		storetest.Stir(w.store, step)
		if w.change(); step%100 != 0 {
			continue
		}
		w.store.SetNow(w.store.Now() + w.random.Int64N(20))
		if step%300 == 0 {
			w.expire()
		}
		i := w.random.IntN(len(w.models))
		w.checkReads(i)
		if k := w.key(i); k.Exists() {
			encodings[k.Encoding()] = true
		}
	}
	require.Len(t, encodings, 3)
}

func TestSnapshotUnderChanges(t *testing.T) {
	w := newWorld(t, 2)
	changes := func() {
		for range w.random.IntN(100) {
			w.change()
		}
		w.store.SetNow(w.store.Now() + 1)
		w.expire()
	}
	for range 25 {
		changes()
		var want [len(w.models)]model
		for i := range want {
			want[i] = maps.Clone(w.models[i])
		}
		// The digests do not cover the deadlines.
		loaded := storetest.CheckSnapshot(t, w.store, w.random, changes, Type{})
		for i := range want {
			k := loaded.DBs()[0].Write([]byte{byte(i)})
			require.Equal(t, want[i], contents(t, &k))
		}
	}
}

func TestActiveExpiryTakesBoundedSteps(t *testing.T) {
	const fields, stepMax = 50_000, 2600
	s := storetest.New(t, Type{})
	db := s.DBs()[0]
	k := db.Write([]byte("big"))
	var f Field
	for i := range fields {
		f.Find(&k, []byte(strconv.Itoa(i)))
		f.Set(&k, textOf("v"), s.Now()+1)
	}
	s.SetNow(s.Now() + 2)
	for db.Len() > 0 {
		before := s.Stats.ExpiredSubkeysActive
		require.True(t, db.SweepTimers(func() bool { return true }).Due)
		require.LessOrEqual(t, s.Stats.ExpiredSubkeysActive-before, int64(stepMax))
	}
	require.EqualValues(t, fields, s.Stats.ExpiredSubkeysActive)
	require.Zero(t, db.TimerCount(store.TypeHash))
}
