package hash

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/storetest"
)

// example is a saved value, and either what it holds or what is wrong with it.
type example struct {
	data     []byte
	version  int
	encoding string
	want     model
	problem  string
}

// part writes a piece of a saved value.
type part func(w *rdbcodec.Writer)

func millis(n int64) part  { return func(w *rdbcodec.Writer) { w.Millis(n) } }
func length(n uint64) part { return func(w *rdbcodec.Writer) { w.Length(n) } }

func texts(all ...string) part {
	return func(w *rdbcodec.Writer) {
		for _, s := range all {
			w.String([]byte(s))
		}
	}
}

func packed(all ...string) part {
	var body []byte
	for _, s := range all {
		body = listpack.Append(body, listpack.FromBytes([]byte(s)))
	}
	return texts(string(listpack.Wrap(nil, body, len(all))))
}

func saved(code rdbcodec.Code, parts ...part) []byte {
	var w rdbcodec.Writer
	w.Byte(byte(code))
	for _, write := range parts {
		write(&w)
	}
	return w.Bytes()
}

func examples() []example {
	const valkey = rdbcodec.VersionValkey
	plain, timed := model{"a": {"1", 0}, "b": {"x", 0}}, model{"a": {"1", 500}, "b": {"x", 0}}
	three := model{"a": {"1", 500}, "b": {"x", 0}, "c": {"", 0}}
	ziplist := "\x16\x00\x00\x00\x12\x00\x00\x00\x04\x00" + "\x00\x01a" + "\x03\xf2" + "\x02\x01b" + "\x03\x01x" + "\xff"
	return []example{
		{data: saved(rdbcodec.TypeHash, length(2), texts("a", "1", "b", "x")), encoding: "listpack", want: plain},
		{data: saved(rdbcodec.TypeHash, length(1), texts("a", "too long")), encoding: "hashtable", want: model{"a": {"too long", 0}}},
		{data: saved(rdbcodec.TypeHashListpack, packed("a", "1", "b", "x")), encoding: "listpack", want: plain},
		{data: saved(rdbcodec.TypeHashZiplist, texts(ziplist)), encoding: "listpack", want: plain},
		{data: saved(rdbcodec.TypeHashZipmap, texts("\x02\x01a\x01\x001\x01b\x01\x00x\xff")), encoding: "listpack", want: plain},
		{data: saved(rdbcodec.TypeHashZipmap, texts("\x01\x01a\x08\x00too long\xff")), encoding: "hashtable", want: model{"a": {"too long", 0}}},
		{data: saved(rdbcodec.TypeHashListpackEx, millis(500), packed("a", "1", "500", "b", "x", "0")), encoding: "listpackex", want: timed},
		{data: saved(rdbcodec.TypeHashListpackExPreGA, packed("a", "1", "500", "b", "x", "0", "c", "", "0")), encoding: "hashtable", want: three},
		{data: saved(rdbcodec.TypeHashMetadata, millis(400), length(2), length(0), texts("b", "x"), length(101), texts("a", "1")), encoding: "listpackex", want: timed},
		{data: saved(rdbcodec.TypeHashMetadataPreGA, length(2), length(0), texts("b", "x"), length(500), texts("a", "1")), encoding: "listpackex", want: timed},
		{data: saved(rdbcodec.TypeHashValkey, length(2), texts("a", "1"), millis(500), texts("b", "x"), millis(-1)), version: valkey, encoding: "listpackex", want: timed},
		{data: saved(rdbcodec.TypeHashValkey, length(1), texts("a", "1"), millis(math.MaxInt64)), version: valkey, encoding: "listpackex", want: model{"a": {"1", SavedDeadlineMax}}},
		{data: saved(rdbcodec.TypeHash, length(0)), want: model{}},
		{data: saved(rdbcodec.TypeHashListpack, packed()), want: model{}},

		{data: saved(rdbcodec.TypeHash, length(2), texts("a", "1", "a", "2")), problem: "duplicate"},
		{data: saved(rdbcodec.TypeHash, length(3), texts("a", "1", "b", "2", "a", "3")), problem: "duplicate"},
		{data: saved(rdbcodec.TypeHash, length(1<<40), texts("a", "1")), problem: "unexpected EOF"},
		{data: saved(rdbcodec.TypeHashListpack, packed("a", "1", "a", "2")), problem: "duplicate"},
		{data: saved(rdbcodec.TypeHashListpack, packed("a", "1", "b")), problem: "incomplete"},
		{data: saved(rdbcodec.TypeHashListpackEx, millis(5), packed("a", "1", "6", "b", "1", "5")), problem: "deadlines"},
		{data: saved(rdbcodec.TypeHashListpackEx, millis(5), packed("a", "1", "0", "b", "1", "5")), problem: "deadlines"},
		{data: saved(rdbcodec.TypeHashListpackEx, millis(5), packed("a", "1", "-5")), problem: "deadlines"},
		{data: saved(rdbcodec.TypeHashListpackEx, millis(5), packed("a", "1", "soon")), problem: "deadlines"},
		{data: saved(rdbcodec.TypeHashMetadata, millis(-1), length(1), length(3), texts("a", "1")), problem: "invalid deadline"},
		{data: saved(rdbcodec.TypeHashValkey, length(1), texts("a", "1"), millis(-2)), version: valkey, problem: "invalid deadline"},
		{data: saved(rdbcodec.TypeHashMetadata, millis(1), length(0)), version: valkey, problem: "not supported"},
	}
}

func smallStore(t testing.TB) *store.Store {
	s := storetest.New(t, Type{})
	s.Settings.HashMaxListpackEntries, s.Settings.HashMaxListpackValue = 2, 4
	return s
}

func load(s *store.Store, data []byte, version int) (store.Key, error) {
	k, r := s.Scratch(), rdbcodec.NewReader(data, rdbcodec.Format{Version: version})
	err := k.Load(rdbcodec.Code(r.Byte()), r)
	return k, err
}

// checkSaving requires that each format either holds the hash or, if that has deadlines, refuses it.
func checkSaving(t *testing.T, k *store.Key) {
	want, v := contents(t, k), Read(k)
	timed := v.hasDeadlines()
	require.Equal(t, timed, k.Timer() != store.NoDeadline)
	for _, version := range []int{rdbcodec.VersionRedis70, rdbcodec.VersionLatest, rdbcodec.VersionValkey} {
		w := rdbcodec.NewWriter(rdbcodec.Format{Version: version})
		if k.Save(w); timed && version == rdbcodec.VersionRedis70 {
			require.Error(t, w.Err())
			continue
		}
		require.NoError(t, w.Err())
		require.Equal(t, timed, w.Needed() > rdbcodec.VersionCommon)
		loaded, err := load(k.Store(), bytes.Clone(w.Bytes()), version)
		require.NoError(t, err)
		require.Equal(t, want, contents(t, &loaded))
		*k = loaded
	}
}

func TestLoadAndSave(t *testing.T) {
	s := smallStore(t)
	for _, test := range examples() {
		k, err := load(s, test.data, test.version)
		if test.problem != "" {
			require.ErrorContains(t, err, test.problem, "%q", test.data)
			require.False(t, k.Exists())
			continue
		}
		require.NoError(t, err, "%q", test.data)
		require.Equal(t, test.want, contents(t, &k))
		if require.Equal(t, len(test.want) > 0, k.Exists()); k.Exists() {
			require.Equal(t, test.encoding, k.Encoding(), "%q", test.data)
			checkSaving(t, &k)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, test := range examples() {
		f.Add(test.data, test.version == rdbcodec.VersionValkey)
	}
	s := smallStore(f)
	f.Fuzz(func(t *testing.T, data []byte, valkey bool) {
		version := rdbcodec.VersionLatest
		if valkey {
			version = rdbcodec.VersionValkey
		}
		if k, _ := load(s, data, version); k.Exists() {
			require.Positive(t, Len(&k))
			checkSaving(t, &k)
		}
	})
}
