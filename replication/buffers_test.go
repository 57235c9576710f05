package replication

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestBacklogAgainstASlice(t *testing.T) {
	random, source := rand.New(rand.NewPCG(1, 2)), randomBytes(1, 8*blockBytes)
	const origin = 12345
	var b Backlog
	var model []byte
	b.Restart(origin)
	held := func() int64 { return b.Start() + random.Int64N(b.End()-b.Start()+1) }
	for range 2000 {
		switch size := []int{0, 1, blockBytes, random.IntN(3 * blockBytes)}[random.IntN(4)]; random.IntN(5) {
		case 0:
			offset := held()
			b.DropBefore(offset)
			require.LessOrEqual(t, b.Start(), offset)
			require.Greater(t, b.Start(), offset-blockBytes)
		case 1:
			offset := held()
			b.Retract(offset)
			model = model[:offset-origin]
		default:
			data := source[random.IntN(blockBytes):][:size]
			b.Append(data)
			model = append(model, data...)
		}
		require.EqualValues(t, origin+len(model), b.End())
		from, to := held(), held()
		var got []byte
		b.Between(min(from, to), max(from, to), func(piece []byte) { got = append(got, piece...) })
		require.True(t, bytes.Equal(model[min(from, to)-origin:max(from, to)-origin], got))
	}
}

// unevenly hides any faster way to copy, and cuts reads short at random.
type unevenly struct {
	io.Reader
	random *rand.Rand
}

func (u unevenly) Read(dst []byte) (int, error) {
	return u.Reader.Read(dst[:1+u.random.IntN(len(dst))])
}

func TestSpoolKeepsTheOrderWhereverBytesWait(t *testing.T) {
	dir := t.TempDir()
	for name, options := range map[string]SpoolOptions{
		"file": {Dir: dir}, "small file": {Dir: dir, FileMax: 1 << 20}, "no file": {Dir: filepath.Join(dir, "missing")},
	} {
		t.Run(name, func(t *testing.T) {
			data, s := randomBytes(2, 6*spoolMemoryMax), NewSpool(options)
			defer s.Close()
			go func() {
				_, err := io.CopyBuffer(s, unevenly{bytes.NewReader(data), rand.New(rand.NewPCG(1, 1))}, make([]byte, 1<<20))
				s.End(err)
			}()
			var got bytes.Buffer
			_, err := io.CopyBuffer(struct{ io.Writer }{&got}, unevenly{s, rand.New(rand.NewPCG(2, 2))}, make([]byte, 8<<10))
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got.Bytes()))
			assert.Less(t, s.MemorySize(), 2*spoolMemoryMax)
		})
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestASpoolWithoutAFileWaitsUntilItIsHurriedOrClosed(t *testing.T) {
	for want, release := range map[error]func(*Spool){os.ErrNotExist: (*Spool).Hurry, ErrSpoolClosed: (*Spool).Close} {
		s, failed := NewSpool(SpoolOptions{Dir: filepath.Join(t.TempDir(), "missing")}), make(chan error)
		_, err := s.Write(make([]byte, spoolMemoryMax))
		require.NoError(t, err)
		go func() {
			_, err := s.Write([]byte("more"))
			failed <- err
		}()
		release(s)
		assert.ErrorIs(t, <-failed, want)
	}
}

func TestASpoolEndsWithItsWritersError(t *testing.T) {
	s, cause := NewSpool(SpoolOptions{}), errors.New("cut")
	_, _ = s.Write([]byte("REDIS0014 body"))
	s.Amend([]byte("REDIS0011"))
	s.End(cause)
	got, err := io.ReadAll(s)
	assert.Equal(t, "REDIS0011 body", string(got))
	assert.Equal(t, cause, err)
}
