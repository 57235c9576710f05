// Package storetest helps to test value types.
package storetest

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/invariants"
)

// Now is the time at which a new test store stands.
const Now = 1_800_000_000_000

// New returns a store with three databases. When the test ends it is flushed,
// which must release every byte.
func New(t testing.TB, types ...store.Type) *store.Store {
	t.Helper()
	return checked(t, store.New(3, types...), types[0])
}

// NewBySlot is New for a cluster node's store.
func NewBySlot(t testing.TB, types ...store.Type) *store.Store {
	t.Helper()
	return checked(t, store.NewBySlot(types...), types[0])
}

func checked(t testing.TB, s *store.Store, anyType store.Type) *store.Store {
	t.Helper()
	s.SetNow(Now)
	empty := s.Arena.Used()
	t.Cleanup(func() {
		defer s.Close()
		if t.Failed() {
			return
		}
		s.Scratch()
		for _, db := range s.DBs() {
			// An empty database is not flushed, and its tables may have grown.
			k := db.Write([]byte("storetest"))
			k.ReplaceInline(anyType.ID(), 0, 0, store.NoDeadline)
		}
		s.Flush(s.DBs()...)
		s.ReapAll()
		require.Equal(t, empty, s.Arena.Used(), "leaked bytes")
		require.Zero(t, s.Arena.Held())
	})
	return s
}

// Place is a key's database and name.
type Place struct {
	DB   int
	Name string
}

// Content is what a key holds, in a form that does not depend on its encoding.
type Content struct {
	Digest   digest.Sum
	Deadline int64
}

// Contents reads every key that has not expired.
func Contents(s *store.Store) map[Place]Content {
	contents := map[Place]Content{}
	for _, db := range s.DBs() {
		for name := range db.Names {
			var k store.Key
			k.Open(db, name, 0)
			content := Content{Deadline: k.Deadline()}
			k.Digest(&content.Digest)
			contents[Place{db.ID(), string(name)}] = content
		}
	}
	return contents
}

// Compact moves every block of a store, and requires that none was missed and nothing changed.
func Compact(t testing.TB, s *store.Store) {
	t.Helper()
	s.ReapAll()
	before, used, compaction := s.Digest(), s.Arena.Used(), s.BeginCompaction(true)
	compaction.Finish()
	require.Zero(t, compaction.Missed(), "slabs that the walk did not empty")
	require.Equal(t, before, s.Digest())
	require.Equal(t, used, s.Arena.Used())
}

// Stir follows each step of a model test. In the invariants build it moves every
// block, so that a stale reference meets poison. The larger a store, the more
// steps are skipped, to keep the tests quick.
func Stir(s *store.Store, step int) {
	const smallBytes = 32 << 10
	if size := int(s.Arena.Used() / smallBytes); invariants.Enabled && step%(1+size*size) == 0 {
		s.BeginCompaction(true).Finish()
	}
}

// Snapshot takes a snapshot of s in steps of random size, calls change and
// compacts a little before each, and returns a new store that it was loaded into.
func Snapshot(t testing.TB, s *store.Store, random *rand.Rand, change func(), types ...store.Type) *store.Store {
	t.Helper()
	loaded := New(t, types...)
	loaded.Settings = s.Settings
	loaded.SetNow(s.Now())
	var records []store.Record
	w, snapshot := rdbcodec.NewWriter(rdbcodec.Format{}), s.BeginSnapshot()
	compaction := s.BeginCompaction(true)
	for done := false; !done; {
		change()
		for range random.IntN(8) {
			if compaction.Step() {
				compaction = s.BeginCompaction(true)
			}
		}
		done = snapshot.Step(w, w.Len()+1+random.IntN(1<<random.IntN(15)), func(r store.Record) { records = append(records, r) })
	}
	compaction.Finish()
	Compact(t, s)
	require.NoError(t, w.Err())
	r := rdbcodec.NewReader(w.Bytes(), rdbcodec.Format{Version: rdbcodec.VersionLatest})
	for _, record := range records {
		code := rdbcodec.Code(r.Byte())
		k := loaded.DBs()[record.DB].Write(r.AppendString(nil))
		require.False(t, k.Exists(), "key %q is in the snapshot twice", k.Name())
		require.NoError(t, k.Load(code, r))
		if k.Exists() && record.Deadline != store.NoDeadline {
			k.SetDeadline(record.Deadline)
		}
	}
	require.EqualValues(t, w.Len(), r.Offset())
	return loaded
}

// CheckSnapshot requires that a snapshot holds what s holds now, though change
// is called between its steps. It returns the store that the snapshot loaded into.
func CheckSnapshot(t testing.TB, s *store.Store, random *rand.Rand, change func(), types ...store.Type) *store.Store {
	t.Helper()
	want := Contents(s)
	loaded := Snapshot(t, s, random, change, types...)
	require.Equal(t, want, Contents(loaded))
	return loaded
}
