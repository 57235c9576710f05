package rdbcodec

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShortestForms(t *testing.T) {
	var w Writer
	for _, n := range []uint64{63, 64, 16383, 16384, 1<<32 - 1, 1 << 32} {
		w.Length(n)
	}
	require.Equal(t, "\x3f\x40\x40\x7f\xff\x80\x00\x00\x40\x00\x80\xff\xff\xff\xff\x81\x00\x00\x00\x01\x00\x00\x00\x00", string(w.Bytes()))
	w.Reset()
	for _, text := range []string{"-128", "128", "-32769", "2147483648", "01"} {
		w.String([]byte(text))
	}
	require.Equal(t, "\xc0\x80\xc1\x80\x00\xc2\xff\x7f\xff\xff\x0a2147483648\x0201", string(w.Bytes()))
}

func TestKeyFollowsTheNextTypeOnly(t *testing.T) {
	var w Writer
	w.SetKey(nil)
	w.Opcode(OpFreq)
	w.Begin(TypeSet)
	w.Begin(TypeList)
	require.Equal(t, "\xf9\x02\x00\x01", string(w.Bytes()))
}

func TestNeededVersion(t *testing.T) {
	const refused = 0
	for _, c := range []struct {
		version int
		codes   []Code
		needed  int
	}{
		{14, nil, 11},
		{10, []Code{TypeStreamListpacks2, OpFunction2}, 10},
		{10, []Code{TypeSetListpack}, refused},
		{11, []Code{TypeHashMetadata}, refused},
		{14, []Code{TypeHashListpackEx, TypeString}, 12},
		{14, []Code{TypeStreamListpacks4}, 13},
		{0, []Code{TypeStreamListpacks5}, 14},
		{80, []Code{TypeStreamListpacks3}, 11},
		{80, []Code{TypeHashValkey}, 80},
		{80, []Code{TypeHashValkey, TypeStreamListpacks4}, refused},
	} {
		w, held := NewWriter(Format{c.version}), true
		for _, code := range c.codes {
			w.Begin(code)
			held = held && w.Format.Holds(code)
		}
		require.Equal(t, c.needed != refused, held, c)
		require.Equal(t, held, w.Err() == nil, c)
		if held {
			require.Equal(t, c.needed, w.Needed(), c)
		}
	}
}

func TestNamesFollowTheDialect(t *testing.T) {
	redis, valkey := Format{VersionLatest}, Format{VersionValkey}
	require.Equal(t, "array (RDB type 28)", TypeArray.Describe(redis))
	require.Equal(t, "unknown value (RDB type 28)", TypeArray.Describe(valkey))
	require.Equal(t, "module key metadata (RDB opcode 243)", OpKeyMeta.Describe(redis))
	require.Equal(t, "slot import in progress (RDB opcode 243)", OpSlotImport.Describe(valkey))
	require.Equal(t, "vectorset", ModuleName(0xbde72da2bb1eb400))
}

func TestSwapInsideAString(t *testing.T) {
	var w Writer
	var c Compressor
	text := bytes.Repeat([]byte("ab"), 500)
	w.String(text)
	w.StringHeader(len(text))
	w.Raw(text[:400])
	first := w.Swap(Chunk{})
	w.Raw(text[400:])
	w.String(text)
	data := c.Append(c.Append(nil, first), w.Swap(first))
	require.Zero(t, w.Len())
	require.Less(t, len(data), len(text)+100)
	r := NewReader(data, Format{})
	for range 3 {
		require.Equal(t, text, r.String())
	}
}

func TestPayload(t *testing.T) {
	for version, accepted := range map[int]bool{0: true, 11: true, 14: true, 15: false, 79: false, 80: true, 81: false} {
		body, format, err := Open(Seal([]byte("\x00\x01a"), version))
		if !accepted {
			require.ErrorIs(t, err, ErrPayload, version)
			continue
		}
		require.NoError(t, err, version)
		require.Equal(t, "\x00\x01a", string(body))
		require.Equal(t, version, format.Version)
	}
	payload := Seal([]byte("\x00\x01a"), VersionCommon)
	for i := range payload {
		_, _, err := Open(payload[:i])
		require.ErrorIs(t, err, ErrPayload)
		payload[i] ^= 1
		_, _, err = Open(payload)
		require.ErrorIs(t, err, ErrPayload)
		payload[i] ^= 1
	}
	clear(payload[len(payload)-checksumBytes:])
	_, _, err := Open(payload)
	require.NoError(t, err)
}

func TestValuesCostNoAllocation(t *testing.T) {
	var w Writer
	var c Compressor
	var out []byte
	require.Zero(t, testing.AllocsPerRun(10, func() {
		var onStack [40]byte
		w.Reset()
		w.SetKey(onStack[:3])
		w.Begin(TypeString)
		w.String(onStack[:])
		w.StringOf(onStack[:], onStack[:1])
		w.Int(12345)
		out = Seal(c.Append(out[:0], w.Chunk()), w.Needed())
	}))

	r := NewStreamReader(bytes.NewReader(bytes.Repeat(out, 20)), UnknownSize)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		r.Byte()
		for range 4 {
			r.String()
		}
		r.Raw(versionBytes + checksumBytes)
	}))
	require.NoError(t, r.Err())
}

func BenchmarkKey(b *testing.B) {
	const keys = 4096
	var w Writer
	var c Compressor
	key, value := []byte("key:000001234567"), []byte("q8Zr1LmX0aPw7Ty3VbN6sDk2HcJ9uEf4")
	write := func() {
		w.Reset()
		for range keys {
			w.SetKey(key)
			w.Begin(TypeString)
			w.String(value)
		}
	}
	write()
	out := c.Append(nil, w.Chunk())
	for name, run := range map[string]func(){
		"write":    write,
		"compress": func() { out = c.Append(out[:0], w.Chunk()) },
		"read": func() {
			r := NewReader(out, Format{})
			for range keys {
				r.Byte()
				r.String()
				r.String()
			}
			r.Checksum()
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
		})
	}
}

func TestShortStringsAreCompressedAgainOnceOneShrinks(t *testing.T) {
	var w Writer
	for range 100 {
		w.String([]byte("0123456789abcdefghijklmnopqrstuv"))
	}
	incompressible := w.Len()
	for range 100 {
		w.String(make([]byte, 100))
	}
	packed := new(Compressor).Append(nil, w.Chunk())
	require.Less(t, len(packed)-incompressible, (sampleStride+20)*100)
}
