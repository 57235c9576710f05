package zset

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

func savedString(code rdbcodec.Code, text []byte) []byte {
	var w rdbcodec.Writer
	w.Begin(code)
	w.StringOf(text)
	return w.Bytes()
}

func savedListpack(elements ...string) []byte {
	var body []byte
	for _, e := range elements {
		body = listpack.Append(body, listpack.FromBytes([]byte(e)))
	}
	return savedString(rdbcodec.TypeZSetListpack, listpack.Wrap(nil, body, len(elements)))
}

func savedPairs(pairs ...pair) []byte {
	var w rdbcodec.Writer
	layout{}.Head(&w, len(pairs))
	for _, p := range pairs {
		saveMember(&w, []byte(p.member), p.score)
	}
	return w.Bytes()
}

func load(s *store.Store, saved []byte) (Set, error) {
	z := open(s, "loaded")
	z.key.Delete()
	r := rdbcodec.NewReader(saved, rdbcodec.Format{Version: rdbcodec.VersionLatest})
	return z, z.key.Load(rdbcodec.Code(r.Byte()), r)
}

// savedSamples all hold the same set.
func savedSamples() map[string][]byte {
	return map[string][]byte{
		"text scores": []byte("\x03\x03\x01b\xfe\x01a\x031.5\xc0\x07\x02-2"),
		"doubles":     savedPairs(pair{"a", 1.5}, pair{"b", math.Inf(1)}, pair{"7", -2}),
		"listpack":    savedListpack("7", "-2", "a", "1.5", "b", "inf"),
		"ziplist": savedString(rdbcodec.TypeZSetZiplist,
			[]byte("\x20\x00\x00\x00\x1a\x00\x00\x00\x06\x00\x00\xf8\x02\xfe\xfe\x03\x01a\x03\x031.5\x05\x01b\x03\x03inf\xff")),
	}
}

func TestLoadsEveryEncoding(t *testing.T) {
	s := storetest.New(t, Type{})
	for entries, encoding := range map[int]string{3: "listpack", 2: "skiplist"} {
		s.Settings.ZsetMaxListpackEntries = entries
		for name, saved := range savedSamples() {
			z, err := load(s, saved)
			require.NoError(t, err, name)
			require.Equal(t, []pair{{"7", -2}, {"a", 1.5}, {"b", math.Inf(1)}}, all(z), name)
			require.Equal(t, encoding, z.key.Encoding(), name)
			for cut := 1; cut < len(saved); cut++ {
				z, err = load(s, saved[:cut])
				require.Error(t, err, name)
				require.False(t, z.key.Exists())
			}
		}
	}
}

func TestLoadRefusesDamage(t *testing.T) {
	s := storetest.New(t, Type{})
	for _, entries := range []int{128, 0} {
		s.Settings.ZsetMaxListpackEntries = entries
		for _, c := range []struct {
			reason string
			saved  []byte
		}{
			{"duplicate member", savedPairs(pair{"a", 1}, pair{"b", 2}, pair{"a", 3})},
			{"duplicate member", savedListpack("a", "1", "a", "1")},
			{"NaN score", savedPairs(pair{"a", 1}, pair{"b", math.NaN()})},
			{"NaN score", []byte("\x03\x01\x01a\xfd")},
			{"invalid score", savedListpack("a", "nan")},
			{"without a score", savedListpack("a", "1", "b")},
			{"out of order", savedListpack("a", "2", "b", "1")},
			{"out of order", savedListpack("2", "1", "10", "1")},
		} {
			z, err := load(s, c.saved)
			require.ErrorContains(t, err, c.reason)
			require.False(t, z.key.Exists())
		}
		for _, empty := range [][]byte{savedPairs(), savedListpack()} {
			z, err := load(s, empty)
			require.NoError(t, err)
			require.False(t, z.key.Exists())
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, saved := range savedSamples() {
		f.Add(saved, uint8(2))
		f.Add(saved, uint8(128))
	}
	s := store.New(1, Type{})
	f.Cleanup(s.Close)
	f.Fuzz(func(t *testing.T, saved []byte, entries uint8) {
		s.Settings.ZsetMaxListpackEntries = int(entries)
		z, err := load(s, saved)
		if err != nil || !z.key.Exists() {
			require.False(t, z.key.Exists())
			return
		}
		pairs := all(z)
		for want, p := range pairs {
			rank, _, found := z.Rank([]byte(p.member))
			require.True(t, found && rank == want && (want == 0 || comparePairs(pairs[want-1], p) < 0))
		}
		var w rdbcodec.Writer
		z.key.Save(&w)
		z, err = load(s, w.Bytes())
		require.NoError(t, err)
		require.Equal(t, pairs, all(z))
	})
}
