package stream

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

// backlog returns a stream whose entries are all pending, each with a token.
func backlog(t testing.TB, st *store.Store, entries, consumers int) *Stream {
	t.Helper()
	s := open(t, st, []byte("a"))
	s.CreateGroup([]byte("g"), ID{}, 0)
	g, _ := s.EditGroup([]byte("g"))
	for i := range entries {
		id, name := ID{storetest.Now + uint64(i), 0}, []byte(strconv.Itoa(i%consumers))
		s.Append(id, words("f v"))
		s.Record(name, []byte(strconv.Itoa(i)), id)
		c, _ := g.Visit(name, storetest.Now)
		g.Assign(id, c, storetest.Now, 1)
	}
	return s
}

func TestWriteToFrozenStreamCopiesOnlyItsPath(t *testing.T) {
	st := storetest.New(t, Type{})
	backlog(t, st, 50_000, 5000)
	before, written := st.Arena.Used(), false
	storetest.CheckSnapshot(t, st, rand.New(rand.NewPCG(1, 1)), func() {
		if !written {
			s := open(t, st, []byte("a"))
			g, _ := s.EditGroup([]byte("g"))
			id := ID{storetest.Now + 30_000, 0}
			require.True(t, g.Ack(id) && s.Delete(id))
			require.Less(t, st.Arena.Used()-before, int64(64<<10))
			written = true
		}
	}, Type{})
}

func TestLargeStreamIsFreedInSteps(t *testing.T) {
	st := storetest.New(t, Type{})
	backlog(t, st, 50_000, 5000).Key.Delete()
	steps := 0
	for st.Reap() {
		steps++
	}
	require.Greater(t, steps, 50)
}

func TestLargePendingListsAreFreedInSteps(t *testing.T) {
	const entries = 50_000
	for _, remove := range []func(*Stream, *Group){
		func(s *Stream, _ *Group) { require.True(t, s.DestroyGroup([]byte("g"))) },
		func(s *Stream, g *Group) {
			pending, _ := s.DeleteConsumer(g, []byte("0"))
			require.Equal(t, []int{entries - 1, 1}, []int{pending, g.PendingCount()})
		},
	} {
		st := storetest.New(t, Type{})
		s := backlog(t, st, entries, 1)
		g, _ := s.EditGroup([]byte("g"))
		g.Release(ID{storetest.Now + entries/2, 0}, 1)
		elsewhere := st.Arena.Used() - int64(s.box.bytes)
		remove(s, &g)
		require.True(t, st.HasGarbage())
		st.ReapAll()
		require.Equal(t, elsewhere, st.Arena.Used()-int64(s.box.bytes))
	}
}

func TestTrimmingGoesPastADeletedEntryWithAGreaterID(t *testing.T) {
	st := storetest.New(t, Type{})
	st.Settings.StreamNodeMaxEntries = 2
	s := open(t, st, []byte("a"))
	s.Append(ID{1, 0}, words("f v"))
	s.Append(ID{9, 0}, words("f v"))
	s.Delete(ID{9, 0})
	s.SetHistory(ID{1, 0}, ID{}, 1)
	for ms := range uint64(5) {
		s.Append(ID{2 + ms, 0}, words("f v"))
	}
	require.Equal(t, 4, s.Trim(&Trim{ByID: true, MinID: ID{5, 0}}))
	require.Equal(t, ID{5, 0}, s.FirstID())
}

func TestTokensExpire(t *testing.T) {
	st := storetest.New(t, Type{})
	backlog(t, st, 3000, 1000)
	for _, step := range []struct{ millis, producers, tokens int }{{99_000, 1000, 3000}, {101_499, 1000, 1500}, {102_749, 250, 250}, {104_000, 0, 0}} {
		st.SetNow(storetest.Now + int64(step.millis))
		for range 20 {
			st.DBs()[0].SweepTimers(func() bool { return true })
		}
		s := open(t, st, []byte("a"))
		audit(s.heap)
		require.Equal(t, ProducerStats{step.producers, step.tokens, 3000, 0}, s.ProducerStats())
		require.Equal(t, step.tokens == 0, s.Key.Timer() == store.NoDeadline)
	}
}

func TestEntriesMayFollowDeletedOnesWithGreaterIDs(t *testing.T) {
	st := storetest.New(t, Type{})
	s := open(t, st, []byte("a"))
	for round := range uint64(2) {
		for ms := range uint64(40) {
			s.Append(ID{2 + ms, round}, words("f v"))
		}
		for ms := range 39 * (1 - round) {
			s.Delete(ID{3 + ms, 0})
		}
		if round == 0 {
			s.SetHistory(ID{2, 0}, ID{}, 1)
		}
	}
	for ms := range uint64(40) {
		require.True(t, s.Has(ID{2 + ms, 1}))
	}
	storetest.CheckSnapshot(t, st, rand.New(rand.NewPCG(1, 1)), func() {}, Type{})
}

func save(s *Stream, version int) *rdbcodec.Writer {
	w := rdbcodec.NewWriter(rdbcodec.Format{Version: version})
	s.Key.Save(w)
	return w
}

func load(st *store.Store, payload []byte) (*Stream, error) {
	s := &Stream{Key: st.Scratch()}
	r := rdbcodec.NewReader(payload, rdbcodec.Format{})
	if err := s.Key.Load(rdbcodec.Code(r.Byte()), r); err != nil {
		return nil, err
	}
	return s, s.attach()
}

func TestSaveChoosesTheLowestCode(t *testing.T) {
	st := storetest.New(t, Type{})
	s := open(t, st, []byte("a"))
	const refused = 0
	expect := func(codes ...rdbcodec.Code) {
		t.Helper()
		for i, version := range []int{rdbcodec.VersionRedis70, rdbcodec.VersionValkey, rdbcodec.VersionRedis86, rdbcodec.VersionLatest} {
			w := save(s, version)
			if require.Equal(t, codes[i] == refused, w.Err() != nil, version); w.Err() == nil {
				require.EqualValues(t, codes[i], w.Bytes()[0], version)
				loaded, err := load(st, w.Bytes())
				require.NoError(t, err)
				require.Equal(t, modelOf(s), modelOf(loaded))
			}
		}
	}
	expect(19, 19, 19, 19)
	backlog(t, st, 3, 2).SetWindow(s.Window())
	expect(19, 21, 26, 26)
	s.box.recorded = 0
	expect(19, 21, 21, 21)
	s.SetWindow(Window{5, 5})
	expect(refused, refused, 26, 26)
	g, _ := s.EditGroup([]byte("g"))
	g.Release(s.LastID(), 1)
	expect(refused, refused, refused, 27)
}

// A stream as Redis 8.8 dumps it, without the footer: the entries 1-0 and 2-0
// with 1-0 deleted, and a group in which 1-0 is released and c has 2-0.
const (
	dumpedNode = "\x10" + "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00" +
		"\x28\x28\x00\x00\x00\x0f\x00\x01\x01\x01\x01\x01\x01\x81a\x02\x00\x01" +
		"\x03\x01\x00\x01\x00\x01\x81b\x02\x04\x01" + "\x02\x01\x01\x01\x00\x01\x81c\x02\x04\x01\xff"
	dumpedFirst  = "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00"
	dumpedSecond = "\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00"
	dumpedTime   = "\x09\x00\x00\x00\x00\x00\x00\x00"
	dumpedGroup  = "\x01g\x02\x00\x02" + "\x02" + dumpedFirst + "\x00\x00\x00\x00\x00\x00\x00\x00\x01" + dumpedSecond + dumpedTime + "\x01" +
		"\x01\x01c" + dumpedTime + dumpedTime + "\x01" + dumpedSecond + "\x01" + dumpedFirst
	dumped = "\x1b\x01" + dumpedNode + "\x01\x02\x00\x02\x00\x01\x00\x02" + "\x01" + dumpedGroup + "\x40\x64\x40\x64\x00\x00\x00"
)

func TestLoadAndSaveRedisBytes(t *testing.T) {
	s, err := load(storetest.New(t, Type{}), []byte(dumped))
	require.NoError(t, err)
	require.Equal(t, "[{{2 0} a c}] map[]\ng {2 0} [{{1 0}  0 1} {{2 0} c 9 1}]\n", modelOf(s).describe(false))
	require.Equal(t, dumped, string(save(s, rdbcodec.VersionLatest).Bytes()))
}

func TestLoadTheOldestLayout(t *testing.T) {
	s, err := load(storetest.New(t, Type{}), []byte("\x0f\x01"+dumpedNode+"\x01\x02\x00"+"\x01\x01g\x02\x00\x00\x01\x01c"+dumpedTime+"\x00"))
	require.NoError(t, err)
	g, _ := s.Group([]byte("g"))
	require.Equal(t, []int64{1, 1, 9}, []int64{s.Added(), g.EntriesRead(), g.Consumers(false)[0].Active()})
	require.Equal(t, ID{2, 0}, s.FirstID())
}

func TestLoadMendsAHistoryThatNoCommandCouldSet(t *testing.T) {
	st := storetest.New(t, Type{})
	s := open(t, st, []byte("a"))
	s.Append(ID{1, 0}, words("f v"))
	s.CreateGroup([]byte("g"), ID{}, math.MinInt64)
	for added, want := range map[int64]int64{0: 1, math.MinInt64: math.MaxInt64} {
		s.SetHistory(ID{1, 0}, ID{2, 0}, added)
		loaded, err := load(st, save(s, rdbcodec.VersionLatest).Bytes())
		require.NoError(t, err)
		g, _ := loaded.Group([]byte("g"))
		require.Equal(t, []int64{want, UnknownCount}, []int64{loaded.Added(), g.EntriesRead()})
		require.Equal(t, ID{1, 0}, loaded.MaxDeletedID())
	}
}

func TestLoadRefusesDamage(t *testing.T) {
	st := storetest.New(t, Type{})
	for _, damage := range []struct{ from, to, reason string }{
		{"\x01" + dumpedNode, "\x02" + dumpedNode + dumpedNode, "invalid stream node"},
		{"\x03\x01\x00\x01", "\x02\x01\x00\x01", "invalid stream node"},
		{"c\x02\x04\x01", "c\x02\x05\x01", "invalid stream node"},
		{"\x04\x01\xff", "\x04\x02\xff", "invalid listpack"},
		{"\xff\x01\x02\x00", "\xff\x02\x02\x00", "length differs"},
		{"\xff\x01\x02\x00", "\xff\x01\x01\x00", "beyond the last ID"},
		{"\x01" + dumpedGroup, "\x02" + dumpedGroup + dumpedGroup, "duplicate consumer group"},
		{"\x02" + dumpedFirst, "\x02" + dumpedSecond, "duplicate pending entry"},
		{dumpedSecond + "\x01" + dumpedFirst, dumpedSecond + "\x01" + dumpedSecond, "two owners"},
		{dumpedSecond + "\x01" + dumpedFirst, dumpedSecond + "\x00", "without a consumer"},
		{"\x40\x64\x40\x64", "\x40\x64\x00", "out of range"},
	} {
		_, err := load(st, []byte(strings.Replace(dumped, damage.from, damage.to, 1)))
		require.ErrorContains(t, err, damage.reason)
	}
	for size := 1; size < len(dumped); size++ {
		_, err := load(st, []byte(dumped[:size]))
		require.Error(t, err)
	}
}

func FuzzLoad(f *testing.F) {
	st := storetest.New(f, Type{})
	f.Add([]byte(dumped))
	long := open(f, st, []byte("long"))
	long.Append(ID{1, 0}, words("f "+strings.Repeat("v", 70)))
	f.Add(save(long, rdbcodec.VersionLatest).Bytes())
	f.Add(save(backlog(f, st, 14, 2), rdbcodec.VersionLatest).Bytes())
	f.Fuzz(func(t *testing.T, payload []byte) {
		s, err := load(st, payload)
		if err != nil {
			return
		}
		want := modelOf(s)
		backwards, c := 0, s.Cursor()
		for more := c.SeekBack(MaxID()); more; more = c.Previous() {
			backwards++
		}
		require.Len(t, want.entries, backwards)
		s, err = load(st, save(s, rdbcodec.VersionLatest).Bytes())
		require.NoError(t, err)
		require.Equal(t, want, modelOf(s))
	})
}
