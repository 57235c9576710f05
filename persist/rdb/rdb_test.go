package rdb_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/crc64"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/storetest"
	"github.com/kermes-db/kermes/store/str"
	"github.com/kermes-db/kermes/store/stream"
	"github.com/kermes-db/kermes/store/zset"
)

func newStore(t testing.TB) *store.Store {
	return storetest.New(t, str.Type{}, list.Type{}, set.Type{}, zset.Type{}, hash.Type{}, stream.Type{})
}

func load(s *store.Store, file []byte) (rdb.Loaded, error) {
	return rdb.Load(s, rdbcodec.NewReader(file, rdbcodec.Format{}), rdb.Options{Size: int64(len(file))})
}

// fileOf frames a body, without a checksum.
func fileOf(signature, body string) []byte {
	return []byte(signature + body + "\xff\x00\x00\x00\x00\x00\x00\x00\x00")
}

func millis(n int64) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

// Records of each type, in layouts that need no checksum or size of their own.
var (
	plainRecords = "\x00\x01s\x05value" + "\x01\x01l\x02\x01a\xc0\x07" + "\x02\x01t\x02\x01a\x01b" + "\x02\x01i\x01\x011" +
		"\x03\x01z\x01\x01m\x031.5" + "\xfe\x02\xfc" + millis(storetest.Now+5) + "\x04\x01h\x01\x01f\x01v" +
		"\x0f\x01x\x00\x00\x05\x00\x01\x01g\x00\x00\x00\x00"
	fieldTTLRecord = "\x18\x03ttl" + millis(storetest.Now+9) + "\x01\x01\x01f\x01v"
)

func storeOf(t testing.TB, body string) *store.Store {
	s := newStore(t)
	_, err := load(s, fileOf("REDIS0012", body))
	require.NoError(t, err)
	return s
}

type patchable struct{ bytes.Buffer }

func (p *patchable) WriteAt(data []byte, offset int64) (int, error) {
	return copy(p.Bytes()[offset:], data), nil
}

func saveTo(dst io.Writer, s *store.Store, contents rdb.Contents, fields ...rdb.Field) error {
	encoder := rdb.NewEncoder(s, contents)
	for done := false; !done; {
		done = encoder.Step(encoder.Out.Len() + 100)
	}
	w, err := rdb.NewWriter(dst, rdb.Header{Format: contents.Format, Fields: fields}, true)
	body := new(rdbcodec.Compressor).Append(nil, encoder.Out.Chunk())
	return errors.Join(err, encoder.Out.Err(), w.Body(body), w.End(encoder.Out.Needed()))
}

func save(t testing.TB, s *store.Store, contents rdb.Contents, fields ...rdb.Field) []byte {
	var file patchable
	require.NoError(t, saveTo(&file, s, contents, fields...))
	return file.Bytes()
}

func TestFilesStateTheLowestOrTheChosenVersion(t *testing.T) {
	for _, test := range []struct {
		body      string
		version   int
		signature string
	}{
		{"", 0, "REDIS0011"},
		{plainRecords, 0, "REDIS0011"},
		{plainRecords + fieldTTLRecord, 0, "REDIS0012"},
		{plainRecords, 10, "REDIS0010"},
		{plainRecords, 14, "REDIS0014"},
		{plainRecords + fieldTTLRecord, 80, "VALKEY080"},
	} {
		s, copied := storeOf(t, test.body), newStore(t)
		file := save(t, s, rdb.Contents{Format: rdbcodec.Format{Version: test.version}})
		assert.Equal(t, test.signature, string(file[:9]))
		end := len(file) - 8
		assert.Equal(t, crc64.Update(0, file[:end]), binary.LittleEndian.Uint64(file[end:]))
		_, err := load(copied, file)
		require.NoError(t, err)
		assert.Equal(t, storetest.Contents(s), storetest.Contents(copied))
	}
}

func TestAStreamThatCannotBeCorrectedStatesTheHighestVersion(t *testing.T) {
	var socket bytes.Buffer
	require.NoError(t, saveTo(&socket, storeOf(t, plainRecords), rdb.Contents{}))
	loaded, err := load(newStore(t), socket.Bytes())
	require.NoError(t, err)
	assert.Equal(t, rdbcodec.VersionLatest, loaded.Format.Version)
}

func TestDataBeyondTheChosenVersionNamesItsKey(t *testing.T) {
	err := saveTo(io.Discard, storeOf(t, plainRecords+fieldTTLRecord), rdb.Contents{Format: rdbcodec.Format{Version: 10}})
	assert.ErrorContains(t, err, `key "ttl": RDB version 10 cannot hold this hash with field TTLs`)
}

func TestFieldsAndLibrariesAreKept(t *testing.T) {
	fields := []rdb.Field{{"repl-id", strings.Repeat("a", 40)}, {"repl-offset", "12345"}, {"repl-stream-db", "0"}}
	file := save(t, storeOf(t, plainRecords), rdb.Contents{Libraries: []string{"one", strings.Repeat("two", 99)}}, fields...)
	loaded, err := load(newStore(t), file)
	require.NoError(t, err)
	assert.Equal(t, fields, loaded.Fields)
	assert.Equal(t, []string{"one", strings.Repeat("two", 99)}, loaded.Libraries)
	header, err := rdb.ReadHeader(rdbcodec.NewReader(file, rdbcodec.Format{}))
	require.NoError(t, err)
	assert.Equal(t, loaded.Header, header)
}

func TestUseIsKept(t *testing.T) {
	through := func(usage store.Usage, opcode string) store.Key {
		first, second := newStore(t), newStore(t)
		first.TrackUsage(usage, 10, 1)
		second.TrackUsage(usage, 10, 1)
		_, err := load(first, fileOf("REDIS0011", opcode+"\x00\x01k\x01v"))
		require.NoError(t, err)
		_, err = load(second, save(t, first, rdb.Contents{IdleTimes: true}))
		require.NoError(t, err)
		return second.DBs()[0].Peek([]byte("k"))
	}
	idle, counted := through(store.LastUse, "\xf8\x2a"), through(store.Frequency, "\xf9\xc8")
	assert.EqualValues(t, 42, idle.IdleSeconds())
	assert.Equal(t, 200, counted.Frequency())
}

func TestExpiredAndEmptyKeysAreDropped(t *testing.T) {
	file := fileOf("REDIS0009", "\xfc"+millis(5)+"\x00\x01a\x01v"+"\xfd\x00\x00\x00\x00\x01\x01b\x01\x01v"+"\x02\x01c\x00"+"\x00\x01d\x01v")
	s := newStore(t)
	loaded, err := load(s, file)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2, 1, 1}, []int{loaded.Keys, loaded.Expired, loaded.Empty, s.Len()})
	assert.Zero(t, s.Changes())

	s = newStore(t)
	s.KeepExpired = true
	_, err = load(s, file)
	require.NoError(t, err)
	assert.Equal(t, 3, s.Len())
}

func TestAnOldSortedSetKeepsItsNegativeZero(t *testing.T) {
	const listpack = "\x0e\x00\x00\x00\x02\x00\x81m\x02\x82-0\x03\xff"
	file := save(t, storeOf(t, "\x11\x01z\x0e"+listpack), rdb.Contents{})
	assert.Contains(t, string(file), listpack)
}

func TestRefusals(t *testing.T) {
	const vectorSet = "\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00"
	for want, file := range map[string][]byte{
		"not an RDB file":                                          []byte("*1\r\n$4\r\nPING\r\n"),
		"Can't handle RDB format version 15":                       fileOf("REDIS0015", ""),
		"Can't handle RDB format version 0":                        fileOf("REDIS0000", ""),
		"Can't handle RDB format version 80":                       fileOf("REDIS0080", ""),
		"Can't handle RDB format version 11":                       fileOf("VALKEY011", ""),
		"RDB CRC error":                                            []byte("REDIS0011\xff12345678"),
		"database 3, but the setting 'databases' is 3":             fileOf("REDIS0011", "\xfe\x03"),
		`a second key "k"`:                                         fileOf("REDIS0011", "\x00\x01k\x01v\x00\x01k\x01v"),
		`key "k": values of type array (RDB type 28) are not`:      fileOf("REDIS0014", "\x1c\x01k\x00"),
		`key "k": values of the module type "vectorset" are not`:   fileOf("REDIS0012", "\x07\x01k"+vectorSet),
		`the data of the module type "vectorset" is not supported`: fileOf("REDIS0012", "\xf7"+vectorSet),
		`key "k": module key metadata (RDB opcode 243) is not`:     fileOf("REDIS0013", "\xf3\x01abcd\x02\x05\x05\x01x\x00\x00\x01k\x01v"),
		"slot import in progress (RDB opcode 243) is not":          fileOf("VALKEY080", "\xf3"),
		"pre-release function":                                     fileOf("REDIS0010", "\xf6"),
		"unknown value (RDB type 25) at offset 10":                 fileOf("VALKEY080", "\x19\x01k"),
		`key "a\n": invalid length encoding at offset 14`:          fileOf("REDIS0011", "\x00\x02a\n\x99"),
	} {
		_, err := load(newStore(t), file)
		assert.ErrorContains(t, err, want)
	}
}

func TestAClaimedSizeReservesNoMoreThanTheFileCouldFill(t *testing.T) {
	s := newStore(t)
	before := s.Arena.Used()
	_, err := load(s, fileOf("REDIS0011", "\xfb\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x00"))
	require.NoError(t, err)
	assert.Less(t, s.Arena.Used()-before, int64(1024))
}

func TestEveryCutAndEveryFlippedByteIsRefused(t *testing.T) {
	file, s := save(t, storeOf(t, plainRecords+fieldTTLRecord), rdb.Contents{}), newStore(t)
	for at := range file {
		s.Flush(s.DBs()...)
		_, err := load(s, file[:at])
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "cut at %d", at)

		s.Flush(s.DBs()...)
		file[at] ^= 0x10
		_, err = load(s, file)
		require.Error(t, err, "flipped at %d", at)
		file[at] ^= 0x10
	}
}

func TestLoadingDoesNotDependOnHowTheBytesArrive(t *testing.T) {
	s := storeOf(t, plainRecords)
	for i := range 20_000 {
		k := s.DBs()[i%2].Write(fmt.Append(nil, i, strings.Repeat("k", i%3*20)))
		str.Set(&k, fmt.Append(nil, strings.Repeat("v", i%100), i), int64(i%2)*(storetest.Now+int64(i)))
	}
	const tail = "*1\r\n"
	file := append(save(t, s, rdb.Contents{}), tail...)
	ahead := rdb.NewReadAhead(iotest.HalfReader(bytes.NewReader(file)))
	defer ahead.Close()
	for _, source := range []io.Reader{ahead, iotest.OneByteReader(bytes.NewReader(file))} {
		copied, r := newStore(t), rdbcodec.NewStreamReader(source, rdbcodec.UnknownSize)
		_, err := rdb.Load(copied, r, rdb.Options{})
		require.NoError(t, err)
		require.Equal(t, s.Digest(), copied.Digest())
		rest, err := io.ReadAll(source)
		require.NoError(t, err)
		assert.Equal(t, tail, string(r.Buffered())+string(rest))
	}
}

func TestProgressAndReadErrorsStopTheLoad(t *testing.T) {
	stop, file := errors.New("stop"), fileOf("REDIS0011", plainRecords)
	_, err := rdb.Load(newStore(t), rdbcodec.NewReader(file, rdbcodec.Format{}), rdb.Options{Progress: func(int64, int) error { return stop }})
	assert.ErrorIs(t, err, stop)

	ahead := rdb.NewReadAhead(io.MultiReader(bytes.NewReader(file[:20]), iotest.ErrReader(stop)))
	defer ahead.Close()
	_, err = rdb.Load(newStore(t), rdbcodec.NewStreamReader(ahead, int64(len(file))), rdb.Options{})
	assert.ErrorIs(t, err, stop)
}

// TestFilesFromOtherServers reads a folder that is not part of the project: dump
// files, and digests.tsv with what DEBUG DIGEST gives for each in Redis.
func TestFilesFromOtherServers(t *testing.T) {
	dir := cmp.Or(os.Getenv("KERMES_RDB_SAMPLES"), "../../../shared/rdb")
	digests, err := os.ReadFile(filepath.Join(dir, "digests.tsv"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("no samples in %s; KERMES_RDB_SAMPLES names another folder", dir)
	}
	require.NoError(t, err)
	require.NotEmpty(t, digests)
	for line := range strings.Lines(string(digests)) {
		name, want, _ := strings.Cut(strings.TrimSpace(line), "\t")
		file, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		for _, pass := range []string{"as it is", "saved again"} {
			s := newStore(t)
			loaded, err := load(s, file)
			require.NoError(t, err, "%s, %s", name, pass)
			sum := s.Digest()
			assert.Equal(t, want, hex.EncodeToString(sum[:]), "%s, %s", name, pass)
			file = save(t, s, rdb.Contents{Libraries: loaded.Libraries})
		}
	}
}

// FuzzLoad requires that whatever loads can be saved, and loads again to the same data.
func FuzzLoad(f *testing.F) {
	f.Add(fileOf("REDIS0012", plainRecords+fieldTTLRecord))
	for _, version := range []int{0, 80} {
		f.Add(save(f, storeOf(f, plainRecords+fieldTTLRecord), rdb.Contents{Format: rdbcodec.Format{Version: version}, IdleTimes: true}))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		s, options := newStore(t), rdb.Options{Size: int64(len(file)), SkipChecksum: true}
		if _, err := rdb.Load(s, rdbcodec.NewReader(file, rdbcodec.Format{}), options); err != nil {
			return
		}
		copied := newStore(t)
		_, err := load(copied, save(t, s, rdb.Contents{}))
		require.NoError(t, err)
		require.Equal(t, storetest.Contents(s), storetest.Contents(copied))
	})
}

// FuzzPayloads is FuzzLoad for RESTORE and FUNCTION RESTORE.
func FuzzPayloads(f *testing.F) {
	var dumper rdb.Dumper
	add := func(payload []byte, err error) {
		require.NoError(f, err)
		f.Add(bytes.Clone(payload[:len(payload)-10]), false)
	}
	for _, db := range storeOf(f, plainRecords+fieldTTLRecord).DBs() {
		for name := range db.Names {
			k := db.Peek(name)
			add(dumper.Key(&k))
		}
	}
	add(dumper.Libraries([]string{"one", "two"}))
	f.Fuzz(func(t *testing.T, body []byte, valkey bool) {
		payload := rdbcodec.Seal(bytes.Clone(body), map[bool]int{false: rdbcodec.VersionLatest, true: rdbcodec.VersionValkey}[valkey])
		if sources, err := rdb.ReadLibraries(payload); err == nil {
			dumped, err := dumper.Libraries(sources)
			require.NoError(t, err)
			again, err := rdb.ReadLibraries(dumped)
			require.NoError(t, err)
			require.Equal(t, sources, again)
		}
		s, copied := newStore(t), newStore(t)
		k := s.DBs()[0].Write(nil)
		if err := new(rdb.Restorer).Restore(&k, payload); err != nil {
			require.False(t, k.Exists())
			return
		}
		dumped, err := dumper.Key(&k)
		require.NoError(t, err)
		again := copied.DBs()[0].Write(nil)
		require.NoError(t, new(rdb.Restorer).Restore(&again, dumped))
		require.Equal(t, s.Digest(), copied.Digest())
	})
}
