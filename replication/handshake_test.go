package replication

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/rdb"
)

const (
	oneID   = "1111111111111111111111111111111111111111"
	otherID = "2222222222222222222222222222222222222222"
	greeted = "+PONG\r\n+OK\r\n+OK\r\n-ERR Unrecognized REPLCONF option: version\r\n"
)

func sessionWith(answers io.Reader) (*Session, *bytes.Buffer) {
	sent := &bytes.Buffer{}
	return NewSession(struct {
		io.Reader
		io.Writer
	}{answers, sent}), sent
}

func TestHandshake(t *testing.T) {
	from := Request{From: Position{ID: oneID, Offset: 9}}
	for answer, want := range map[string]Grant{
		"+CONTINUE\r\n":                          {ID: oneID, Offset: 9},
		"+CONTINUE " + otherID + "\r\n":          {ID: otherID, Offset: 9},
		"\n\n+FULLRESYNC " + otherID + " 77\r\n": {Full: true, ID: otherID, Offset: 77},
	} {
		s, sent := sessionWith(strings.NewReader(greeted + answer))
		grant, err := s.Handshake(from)
		require.NoError(t, err)
		assert.Equal(t, want, grant)
		assert.True(t, bytes.HasSuffix(sent.Bytes(), AppendCommand(nil, "PSYNC", oneID, "10")))
	}
}

func TestHandshakeRefusesNonsense(t *testing.T) {
	for answers, want := range map[string]string{
		"HTTP/1.1 400 Bad Request\r\n":                        "not Redis's protocol",
		"-LOADING later\r\n":                                  "answered PING with: LOADING",
		strings.Repeat("x", 2*readBytes):                      "a line of over",
		greeted + "+CONTINUE\r\n":                             "not Redis's protocol", // There is nothing to continue.
		greeted + "+FULLRESYNC short 1\r\n":                   "not Redis's protocol",
		greeted + "+FULLRESYNC " + oneID + " -1\r\n":          "not Redis's protocol",
		greeted + "+FULLRESYNC " + oneID + " " + oneID + "\n": "not Redis's protocol",
		greeted: "EOF",
	} {
		s, _ := sessionWith(strings.NewReader(answers))
		_, err := s.Handshake(Request{})
		assert.ErrorContains(t, err, want)
	}
}

func TestASnapshotEndsExactlyWhereTheStreamBegins(t *testing.T) {
	// It ends with most of the mark, which must not be taken for it.
	body := string(randomBytes(3, 3*readBytes)) + oneID[1:] + "2"
	for _, wire := range []string{MarkLine(oneID) + body + oneID, "\n$786472\r\n" + body} {
		for _, source := range []io.Reader{
			strings.NewReader(wire + "stream"),
			unevenly{strings.NewReader(wire + "stream"), rand.New(rand.NewPCG(1, 2))},
			iotest.OneByteReader(strings.NewReader(wire + "stream")),
		} {
			s, _ := sessionWith(source)
			snapshot, _, err := s.Snapshot()
			require.NoError(t, err)
			got, err := io.ReadAll(snapshot)
			require.NoError(t, err)
			require.True(t, body == string(got))
			rest, _ := io.ReadAll(s)
			assert.Equal(t, "stream", string(rest))
		}
		s, _ := sessionWith(strings.NewReader(wire[:len(wire)-1]))
		snapshot, _, _ := s.Snapshot()
		_, err := io.ReadAll(snapshot)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func FuzzPrimarysAnswers(f *testing.F) {
	f.Add(greeted + "+FULLRESYNC " + oneID + " 0\r\n$3\r\nabc")
	f.Add(greeted + "+FULLRESYNC " + oneID + " 5\r\n" + MarkLine(otherID) + "abc" + otherID)
	f.Add(greeted + "+CONTINUE " + otherID + "\r\n")
	f.Fuzz(func(t *testing.T, answers string) {
		s, _ := sessionWith(strings.NewReader(answers))
		grant, err := s.Handshake(Request{From: Position{ID: oneID}})
		if err != nil {
			return
		}
		require.True(t, validID(grant.ID) && grant.Offset >= 0)
		if snapshot, _, err := s.Snapshot(); err == nil {
			got, _ := io.ReadAll(snapshot)
			require.Contains(t, answers, string(got))
		}
	})
}

func TestAHistoryIncludesItsParentUpToTheBranch(t *testing.T) {
	h := HistoryOf(oneID).Branch(otherID, 100)
	assert.True(t, h.Includes(Position{ID: oneID, Offset: 100}))
	assert.False(t, h.Includes(Position{ID: oneID, Offset: 101}))
	assert.True(t, h.Includes(Position{ID: otherID, Offset: 101}))
	assert.False(t, NewHistory().Includes(Position{ID: strings.Repeat("0", IDLength)}))

	at := Position{ID: oneID, Offset: 7, DB: 9}
	read, complete := PositionIn(rdb.Header{Fields: at.Fields()}, 16)
	assert.True(t, complete)
	assert.Equal(t, at, read)
	_, complete = PositionIn(rdb.Header{Fields: at.Fields()}, 9)
	assert.False(t, complete)
}
