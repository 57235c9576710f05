package store_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
)

func set(db *store.DB, name, value string, deadline int64) {
	k := db.Write([]byte(name))
	str.Set(&k, []byte(value), deadline)
}

// changeAtRandom makes every kind of change that the door offers.
func changeAtRandom(s *store.Store, random *rand.Rand, keys int) {
	pick := func() (*store.DB, []byte) {
		return s.DBs()[random.IntN(len(s.DBs()))], strconv.AppendInt(nil, int64(random.IntN(keys)), 10)
	}
	db, name := pick()
	otherDB, otherName := pick()
	value := bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(50))
	if random.IntN(40) == 0 {
		value = bytes.Repeat(value, 1000)
	}
	k := db.Write(name)
	switch operation := random.IntN(10_000); {
	case operation < 2:
		s.Flush(db)
	case operation < 10:
		s.Swap(db, otherDB)
	case operation < 50:
		s.SetNow(s.Now() + 10)
		db.SweepKeys(func() bool { return false })
		s.Reap()
	case operation < 4000:
		str.Set(&k, value, int64(random.IntN(2))*(s.Now()+random.Int64N(1000)))
	case operation < 5000:
		k.Delete()
	case operation < 6500 && k.Expect(store.TypeString) == nil:
		offset := random.IntN(len(str.Bytes(&k)) + 10)
		copy(str.Patch(&k, offset, len(value))[offset:], value)
	case operation < 8000 && k.Expect(store.TypeList) == nil:
		l := list.List{Key: k}
		l.Push(list.End(random.IntN(2)), value, value)
	case !k.Exists() || db == otherDB && bytes.Equal(name, otherName):
	case operation < 8500:
		k.SetDeadline(int64(random.IntN(2)) * (s.Now() + 500))
	case operation < 9500:
		other := otherDB.Write(otherName)
		other.Take(&k, k.Deadline())
	default:
		other := otherDB.Write(otherName)
		other.CopyFrom(&k, k.Deadline())
	}
}

func TestSnapshotIsOneMomentUnderAnyChange(t *testing.T) {
	types := []store.Type{str.Type{}, list.Type{}}
	for seed, keys := range []int{3, 50, 4000} {
		s, random := storetest.New(t, types...), rand.New(rand.NewPCG(uint64(seed), 2))
		for range 8 {
			for range 5 * keys {
				changeAtRandom(s, random, keys)
			}
			storetest.CheckSnapshot(t, s, random, func() {
				for range random.IntN(30) {
					changeAtRandom(s, random, keys)
				}
			}, types...)
			require.False(t, s.Snapshotting())
		}
	}
}

func TestAWriteToAFrozenStringCopiesOnePage(t *testing.T) {
	s, random := storetest.New(t, str.Type{}), rand.New(rand.NewPCG(1, 2))
	set(s.DBs()[0], "big", strings.Repeat("abc", 1<<20), store.NoDeadline)
	resting, steps := s.Arena.Used(), 0
	storetest.CheckSnapshot(t, s, random, func() {
		if steps++; steps <= 3 {
			k := s.DBs()[0].Write([]byte("big"))
			offset := steps * 900_000
			str.Patch(&k, offset, 1)[offset] = '!'
			require.Less(t, s.Arena.Used()-resting, int64(64<<10))
		}
	}, str.Type{})
}

type recorder struct{ lines []string }

func (r *recorder) KeyChanging(db *store.DB, key []byte) {
	r.lines = append(r.lines, fmt.Sprintf("changing %d %s", db.ID(), key))
}

func (r *recorder) Flushing(dbs []*store.DB) {
	r.lines = append(r.lines, fmt.Sprint("flushing ", len(dbs)))
}

func (r *recorder) Swapping(_, _ *store.DB) { r.lines = append(r.lines, "swapping") }

func (r *recorder) Notify(_ event.Class, name string, _ int, key []byte, _ [][]byte) {
	r.lines = append(r.lines, name+" "+string(key))
}

func TestTheDoorTellsOfEveryChange(t *testing.T) {
	s, r := storetest.New(t, str.Type{}), &recorder{}
	db, log := s.DBs()[1], s.Effects.Attach(effect.AOF)
	s.Observe(r)
	s.SetNotifier(r, ^event.Class(0))

	set(db, "a", "1", s.Now()+5)
	set(db, "a", "2", s.Now()+5)
	scratch := s.Scratch()
	str.Set(&scratch, []byte("unseen"), store.NoDeadline)
	scratch.CountChanges(-1)
	require.EqualValues(t, 2, s.Changes())

	s.SetNow(s.Now() + 6)
	k := db.Read([]byte("a"))
	require.False(t, k.Exists())
	require.EqualValues(t, 2, s.Changes(), "expiry is not a change")
	s.Effects.Commit()
	require.Equal(t, "*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n*2\r\n$3\r\nDEL\r\n$1\r\na\r\n", string(log.Bytes))

	s.Swap(db, s.DBs()[0])
	s.Flush(db)
	s.StopObserving(r)
	s.Flush(db)
	require.Equal(t, []string{
		"changing 1 a", "new a", "overwritten a", "changing 1 a",
		"changing 1 a", "expired a", "keymiss a", "swapping", "flushing 1",
	}, r.lines)
}

// timedStrings deletes a key when its timer is due.
type timedStrings struct{ str.Type }

func (timedStrings) OnTimer(k *store.Key) { k.Delete() }

func TestTimersFollowTheirValues(t *testing.T) {
	s := storetest.New(t, timedStrings{})
	from, to := s.DBs()[0], s.DBs()[1]
	for _, name := range []string{"moved", "overwritten", "deleted", "left"} {
		set(from, name, "v", store.NoDeadline)
		k := from.Write([]byte(name))
		k.SetTimer(s.Now() + 1)
	}
	source, target := from.Write([]byte("moved")), to.Write([]byte("arrived"))
	target.Take(&source, store.NoDeadline)
	set(from, "overwritten", "w", store.NoDeadline)
	deleted := from.Write([]byte("deleted"))
	deleted.Delete()
	require.Equal(t, 1, from.TimerCount(store.TypeString))
	require.Equal(t, 1, to.TimerCount(store.TypeString))

	s.SetNow(s.Now() + 2)
	for _, db := range s.DBs() {
		db.SweepTimers(func() bool { return true })
	}
	require.Len(t, storetest.Contents(s), 1)
	require.True(t, from.Contains([]byte("overwritten")))
}

func TestAPrefetchedKeyIsRightAfterAnyChange(t *testing.T) {
	const keys = 200
	s, random := storetest.New(t, str.Type{}, list.Type{}), rand.New(rand.NewPCG(3, 2))
	for round := range 500 {
		db := s.DBs()[round%3]
		var names [][]byte
		for !s.Prefetcher.Full() {
			names = append(names, []byte(strconv.Itoa(random.IntN(keys))))
			s.Prefetcher.AddValue(db, names[len(names)-1], []byte("member"))
		}
		s.Prefetcher.Run()
		for i, name := range names {
			if random.IntN(4) == 0 {
				changeAtRandom(s, random, keys)
			}
			s.Prefetcher.Expect(i)
			prefetched, searched := db.Write(name), db.Write(bytes.Clone(name))
			require.Equal(t, searched.Exists(), prefetched.Exists())
			if searched.Exists() {
				require.Equal(t, searched.Inline(), prefetched.Inline())
			}
		}
		s.Prefetcher.Reset()
	}
}

func TestCompactionReturnsWhatDeletionLeft(t *testing.T) {
	s, random := storetest.New(t, str.Type{}), rand.New(rand.NewPCG(4, 2))
	db := s.DBs()[0]
	for i := range 200_000 {
		set(db, strconv.Itoa(i), strings.Repeat("v", i%3*100), store.NoDeadline)
	}
	for i := range 200_000 {
		if k := db.Write([]byte(strconv.Itoa(i))); random.IntN(10) > 0 {
			k.Delete()
		}
	}
	before, reclaimable, digest := s.Arena.Active(), s.Arena.Reclaimable(), s.Digest()
	require.Greater(t, reclaimable, before*3/4)
	s.BeginCompaction(false).Finish()
	require.Zero(t, s.Arena.Reclaimable())
	require.LessOrEqual(t, s.Arena.Active(), before-reclaimable)
	require.Equal(t, digest, s.Digest())
}

func TestARandomNameAmongExpiredKeysDeletesFew(t *testing.T) {
	const keys = 20_000
	s := storetest.New(t, str.Type{})
	db := s.DBs()[0]
	for i := range keys {
		set(db, strconv.Itoa(i), "v", s.Now()+1)
	}
	s.SetNow(s.Now() + 2)
	_, found := db.RandomName()
	require.False(t, found)
	set(db, "alive", "v", s.Now()+1)
	for range 20 {
		name, _ := db.RandomName()
		require.Equal(t, "alive", string(name))
	}
	require.Greater(t, db.Len(), keys*8/10)
}
