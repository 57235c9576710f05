package aof

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
)

// readAll returns the commands, encoded again, and where and why reading ended.
func readAll(log []byte) (commands []byte, offset int64, err error) {
	r := reader{file: bytes.NewReader(log), end: int64(len(log))}
	for err = r.next(); err == nil; err = r.next() {
		for _, command := range r.commands {
			commands = resp.AppendCommand(commands, command)
		}
	}
	return commands, r.offset(), err
}

func encode(words ...string) []byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return resp.AppendCommand(nil, args)
}

// boundary is the end of a whole unit, in the log and in the commands that it yields.
type boundary struct{ log, commands int }

func randomLog(random *rand.Rand, units, valueBytesMax int) (log, commands []byte, boundaries []boundary) {
	add := func() {
		command := encode("SET", "k", strings.Repeat("\x00\r\n", random.IntN(1+valueBytesMax>>random.IntN(20))/3))
		log, commands = append(log, command...), append(commands, command...)
	}
	for range units {
		boundaries = append(boundaries, boundary{len(log), len(commands)})
		switch random.IntN(4) {
		case 0:
			log = append(log, annotation(1)...)
		case 1:
			log = append(log, encode("multi")...)
			for range random.IntN(4) << random.IntN(units/10+1) {
				add()
			}
			log = append(log, encode("EXEC")...)
		default:
			add()
		}
	}
	return log, commands, append(boundaries, boundary{len(log), len(commands)})
}

func requireCut(t *testing.T, log, commands []byte, boundaries []boundary, cut int) {
	var want boundary
	for _, b := range boundaries {
		if b.log <= cut {
			want = b
		}
	}
	got, offset, err := readAll(log[:cut])
	require.EqualValues(t, want.log, offset)
	require.True(t, bytes.Equal(commands[:want.commands], got))
	if cut == want.log {
		require.Equal(t, io.EOF, err)
	} else {
		require.Equal(t, errShort, err)
	}
}

func TestALogCutAnywhereYieldsItsWholeUnits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	log, commands, boundaries := randomLog(random, 20, 100)
	for cut := range len(log) + 1 {
		requireCut(t, log, commands, boundaries, cut)
	}
	log, commands, boundaries = randomLog(random, 60, 2*blockBytes)
	require.Greater(t, len(log), 8*blockBytes)
	for range 20 {
		requireCut(t, log, commands, boundaries, random.IntN(len(log)))
	}
	requireCut(t, log, commands, boundaries, len(log))
}

func TestADamagedLengthIsNoTornTail(t *testing.T) {
	damaged := []byte("*2\r\n$3\r\nDEL\r\n$100000\r\nk\r\n")
	for _, log := range [][][]byte{{damaged, encode("DEL", "k")}, {encode("MULTI"), encode("DEL", "k"), damaged, encode("EXEC")}} {
		_, offset, err := readAll(bytes.Join(log, nil))
		require.Equal(t, errFormat, err)
		require.Zero(t, offset)
	}
}

func FuzzReader(f *testing.F) {
	log, _, _ := randomLog(rand.New(rand.NewPCG(1, 2)), 8, 20)
	f.Add(log)
	f.Fuzz(func(t *testing.T, log []byte) {
		commands, offset, err := readAll(log)
		require.Equal(t, offset == int64(len(log)), errors.Is(err, io.EOF))
		// What is left after a tail has been cut off loads cleanly, to the same.
		again, _, err := readAll(log[:offset])
		require.Equal(t, io.EOF, err)
		require.Equal(t, commands, again)
	})
}

func TestManifest(t *testing.T) {
	const clean = "file \"a \\n.rdb\" seq 2 type b\nfile old seq 1 type h\nfile b seq 2 type i\nfile c seq 5 type i\n"
	for _, text := range []string{
		clean, "\ufeff# comment\r\n" + strings.ReplaceAll(clean, "\n", " startoffset 7\r\n"),
		strings.TrimSuffix(strings.ReplaceAll(clean, "seq", "SEQ"), "\n"),
	} {
		m, err := parseManifest([]byte(text))
		require.NoError(t, err)
		require.Equal(t, []part{{"a \n.rdb", 2}, {"b", 2}, {"c", 5}}, m.parts())
		require.Equal(t, clean, string(m.encode()))
	}
	for text, says := range map[string]string{
		"":                              "empty",
		clean + "\n":                    "line 5: Invalid",
		"file a seq 0 type i\n":         "Invalid",
		"file a seq 1 type i odd\n":     "Invalid",
		"file ../a seq 1 type h\n":      "can't be a path",
		"file .. seq 1 type i\n":        "can't be a path",
		"file a seq 1 type x\n":         "Unknown",
		clean + "file d seq 3 type b\n": "duplicate base",
		clean + "file d seq 5 type i\n": "non-monotonic",
		strings.Repeat("file a ", 200):  "too long",
	} {
		_, err := parseManifest([]byte(text))
		require.ErrorContains(t, err, says)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte("file \"a\\x00\" seq 2 type b\nfile b seq 2 type i\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		// Escaping may make a name four times as long.
		if m, err := parseManifest(text); err == nil && len(text) < manifestLineBytesMax/5 {
			again, err := parseManifest(m.encode())
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}
