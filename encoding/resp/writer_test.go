package resp

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

var replies = []struct {
	write        func(*Writer)
	resp2, resp3 string
}{
	{(*Writer).OK, "+OK\r\n", ""},
	{func(w *Writer) { w.Status("a\r\nb") }, "+a  b\r\n", ""},
	{func(w *Writer) { w.Error("ERR \xff\n") }, "-ERR \xff \r\n", ""},
	{func(w *Writer) { w.Int(math.MinInt64) }, ":-9223372036854775808\r\n", ""},
	{func(w *Writer) { w.Int(42) }, ":42\r\n", ""},
	{func(w *Writer) { w.Bool(true) }, ":1\r\n", "#t\r\n"},
	{func(w *Writer) { w.Bool(false) }, ":0\r\n", "#f\r\n"},
	{func(w *Writer) { w.Bulk(nil) }, "$0\r\n\r\n", ""},
	{func(w *Writer) { w.BulkString("hello\r\nworld") }, "$12\r\nhello\r\nworld\r\n", ""},
	{func(w *Writer) { w.BulkInt(-12) }, "$3\r\n-12\r\n", ""},
	{func(w *Writer) { w.Double(1.5) }, "$3\r\n1.5\r\n", ",1.5\r\n"},
	{func(w *Writer) { w.Double(math.Inf(-1)) }, "$4\r\n-inf\r\n", ",-inf\r\n"},
	{func(w *Writer) { w.DoubleText([]byte("2.50")) }, "$4\r\n2.50\r\n", ",2.50\r\n"},
	{func(w *Writer) { w.BigNumber("123") }, "$3\r\n123\r\n", "(123\r\n"},
	{func(w *Writer) { w.Verbatim("md", []byte("hi")) }, "$2\r\nhi\r\n", "=6\r\nmd :hi\r\n"},
	{(*Writer).Null, "$-1\r\n", "_\r\n"},
	{(*Writer).NullArray, "*-1\r\n", "_\r\n"},
	{func(w *Writer) { w.Array(100) }, "*100\r\n", ""},
	{func(w *Writer) { w.Map(5) }, "*10\r\n", "%5\r\n"},
	{func(w *Writer) { w.Set(2) }, "*2\r\n", "~2\r\n"},
	{func(w *Writer) { w.Push(3) }, "*3\r\n", ">3\r\n"},
	{func(w *Writer) { w.Attribute(1) }, "|1\r\n", ""},
	{func(w *Writer) { d := w.Defer(); w.OK(); w.SetSet(d, 1) }, "*1\r\n+OK\r\n", "~1\r\n+OK\r\n"},
	{func(w *Writer) { w.SetMap(w.Defer(), 6) }, "*12\r\n", "%6\r\n"},
	{func(w *Writer) { w.Int(1); m := w.Mark(); w.Defer(); w.OK(); w.Truncate(m) }, ":1\r\n", ""},
}

func tokens(tape *Tape) (all []string) {
	for i := range tape.Len() {
		token := tape.At(i)
		all = append(all, fmt.Sprintf("%c %d %g %s", token.Kind, token.Int, token.Float, token.Bytes))
	}
	return all
}

func TestRepliesAtEveryBufferBoundary(t *testing.T) {
	for _, reply := range replies {
		for protocol := 2; protocol <= 3; protocol++ {
			want := reply.resp2
			if protocol == 3 && reply.resp3 != "" {
				want = reply.resp3
			}
			var w Writer
			for filled := firstChunkBytes - 50; filled <= firstChunkBytes; filled++ {
				w = Writer{}
				w.SetProtocol(protocol)
				w.Raw(make([]byte, filled))
				reply.write(&w)
				require.Equal(t, want, string(w.Bytes()[filled:]))
			}

			var direct, parsed Tape
			pending := w.Len()
			w.Record(&direct)
			reply.write(&w)
			w.Record(&parsed)
			w.Raw([]byte(want))
			require.Equal(t, tokens(&parsed), tokens(&direct), want)
			require.Equal(t, pending, w.Len())
		}
	}
}

func TestTape(t *testing.T) {
	var w Writer
	var tape Tape
	w.SetProtocol(3)
	w.Record(&tape)
	d := w.Defer()
	w.BulkString("k")
	w.Double(0.5)
	w.SetMap(d, 1)
	w.Verbatim("txt", []byte("v"))
	require.Equal(t, []string{"% 1 0 ", "$ 0 0 k", ", 0 0.5 ", "= 0 0 txt:v"}, tokens(&tape))

	w.SetLimit(1000)
	for !w.Overflowed() {
		w.Int(1)
	}
	require.True(t, tape.Overflowed())
	tape.Reset()
	require.Zero(t, tape.Len())
	require.False(t, w.Overflowed())
}

// writeRandomly writes one random value and returns its encoding.
func writeRandomly(r *rand.Rand, w *Writer, depth int) []byte {
	switch choice := r.IntN(8); {
	case choice < 2 && depth > 0:
		d, n := w.Defer(), r.IntN(12)
		want := redcon.AppendArray(nil, n)
		for range n {
			want = append(want, writeRandomly(r, w, depth-1)...)
		}
		w.SetArray(d, n)
		return want
	case choice == 2:
		m := w.Mark()
		writeRandomly(r, w, depth)
		w.Truncate(m)
		return nil
	case choice == 3:
		w.pool.Settle()
	}
	value := bytes.Repeat([]byte{byte(r.Uint32())}, r.IntN(1<<r.IntN(18)))
	w.BulkBorrowed(value)
	return redcon.AppendBulk(nil, value)
}

func TestWriterMatchesOneSlice(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var pool Pool
	var w, side Writer
	w.SetPool(&pool)
	side.SetPool(&pool)
	var want []byte
	for range 5000 {
		switch r.IntN(4) {
		case 0:
			want = append(want, writeRandomly(r, &w, 3)...)
		case 1:
			want = append(want, writeRandomly(r, &side, 2)...)
			side.MoveTo(&w)
			require.Zero(t, side.Len())
		default:
			sent := bytes.Join(w.Pending(make([][]byte, 0, 1+r.IntN(40))), nil)
			sent = sent[:min(len(sent), r.IntN(2*len(sent)+1))]
			require.True(t, bytes.HasPrefix(want, sent))
			w.Discard(len(sent))
			want = want[len(sent):]
		}
		require.Equal(t, len(want), w.Len())
	}
	require.True(t, bytes.Equal(want, w.Bytes()))
	w.Discard(w.Len())
	require.Nil(t, w.buffer, "an idle writer holds no buffer")
}

func TestDeferredInAnyOrder(t *testing.T) {
	var w Writer
	outer, inner := w.Defer(), w.Defer()
	w.Int(1)
	w.SetArray(outer, 1)
	w.SetArray(inner, 1)
	require.Equal(t, "*1\r\n*1\r\n:1\r\n", string(w.Bytes()))
}

func TestBorrowedUntilSettled(t *testing.T) {
	var pool Pool
	var w Writer
	w.SetPool(&pool)
	value := make([]byte, BorrowBytesMin)
	want := redcon.AppendBulk(nil, value)
	w.BulkBorrowed(value)
	require.Same(t, &value[0], &w.Pending(make([][]byte, 0, 3))[1][0])
	pool.Settle()
	value[0] = 1
	require.Equal(t, want, w.Bytes())
}

func TestRepeatsOfABorrowedValueShareOneCopy(t *testing.T) {
	const repeats = 16
	var w Writer
	var want []byte
	w.SetPool(&Pool{})
	value := make([]byte, 1<<20)
	for range repeats {
		for _, part := range [][]byte{value, value[:len(value)/2]} {
			w.BulkBorrowed(part)
			want = append(append(appendHeader(want, KindBulk, int64(len(part))), part...), crlf...)
		}
	}
	w.Settle()
	value[0] = 1
	copies := map[*byte]bool{}
	for _, data := range w.Pending(make([][]byte, 0, 8*repeats)) {
		if len(data) >= BorrowBytesMin {
			copies[&data[0]] = true
		}
	}
	require.Len(t, copies, 2)

	// A copy must stay out of the pool until its last use is sent.
	sent := len(want) / 2
	w.Discard(sent)
	w.pool.Get(len(value)).Bytes[0] = 1
	require.Zero(t, bytes.Compare(want[sent:], w.Bytes()))
}

func TestLimit(t *testing.T) {
	var w Writer
	w.SetLimit(100_000)
	w.OK()
	m, d := w.Mark(), w.Defer()
	for range 100_000 {
		w.BulkString("member")
		w.SetArray(w.Defer(), 0)
	}
	w.SetArray(d, 200_000)
	require.True(t, w.Overflowed())
	require.Less(t, w.Len(), 100_000+laterChunkBytes)
	w.Truncate(m)
	w.Int(1)
	require.False(t, w.Overflowed())
	require.Equal(t, "+OK\r\n:1\r\n", string(w.Bytes()))
}

func TestArgumentsStayOnTheStack(t *testing.T) {
	var w Writer
	var tape Tape
	w.SetProtocol(3)
	for _, target := range []*Tape{nil, &tape} {
		w.Record(target)
		require.Zero(t, testing.AllocsPerRun(10, func() {
			digits := [...]byte{'1', '2'}
			d := w.Defer()
			w.Bulk(digits[:])
			w.BulkString(string(digits[:]))
			w.Status(string(digits[:]))
			w.DoubleText(digits[:])
			w.Verbatim("txt", digits[:])
			w.BulkInt(12345)
			w.Double(0.1)
			w.SetArray(d, 7)
			w.Reset()
			tape.Reset()
		}))
	}
}

func TestSizeClasses(t *testing.T) {
	sizes := map[int]int{}
	for size := 1; size <= 1<<largestClassBits; size += 1 + size/64 {
		class, rounded := sizeClass(size)
		require.GreaterOrEqual(t, rounded, size)
		require.Contains(t, []int{0, rounded}, sizes[class])
		sizes[class] = rounded
	}
	require.Len(t, sizes, classCount)
	require.Equal(t, 1<<largestClassBits, sizes[classCount-1])
}

func BenchmarkBulk(b *testing.B) {
	var w Writer
	value := make([]byte, 32)
	for i := range b.N {
		if w.Bulk(value); i%64 == 0 {
			w.Reset()
		}
	}
}

func BenchmarkBulkRedcon(b *testing.B) {
	var out []byte
	value := make([]byte, 32)
	for i := range b.N {
		if out = redcon.AppendBulk(out, value); i%64 == 0 {
			out = out[:0]
		}
	}
}
