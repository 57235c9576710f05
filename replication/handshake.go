package replication

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

const (
	// readBytes is also the longest line that a primary may answer with.
	readBytes = 256 << 10
	// valkeyVersion is announced because Valkey sends its fields' deadlines only to its like.
	valkeyVersion = "9.0.0"
)

// Request is what a replica tells its primary.
type Request struct {
	User, Password string
	// Host, which may be empty, and Port are where clients reach the replica.
	Host string
	Port int
	// From is where its data stands. Without an ID it asks for a full sync.
	From Position
	// Failover has a replica that is level with From take over first.
	Failover bool
}

// Grant is the primary's answer.
type Grant struct {
	// Full says that a snapshot comes first.
	Full bool
	// ID and Offset are where the stream goes on.
	ID     string
	Offset int64
}

// Refusal is an error reply of the primary.
type Refusal struct{ Command, Text string }

func (r *Refusal) Error() string {
	return fmt.Sprintf("the primary answered %s with: %s", r.Command, r.Text)
}

// Session is a replica's end of a connection, up to the start of the stream.
type Session struct {
	in  *bufio.Reader
	out io.Writer
}

// NewSession starts on a new connection.
func NewSession(conn io.ReadWriter) *Session {
	return &Session{in: bufio.NewReaderSize(conn, readBytes), out: conn}
}

// AppendCommand encodes a command.
func AppendCommand(dst []byte, words ...string) []byte {
	dst = redcon.AppendArray(dst, len(words))
	for _, word := range words {
		dst = redcon.AppendBulkString(dst, word)
	}
	return dst
}

// line passes over the empty lines with which a primary says that it is still there.
func (s *Session) line() (string, error) {
	for {
		line, err := s.in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return "", fmt.Errorf("the primary sent a line of over %d bytes", readBytes)
		} else if err != nil {
			return "", err
		}
		if text := strings.TrimRight(string(line), "\r\n"); text != "" {
			return text, nil
		}
	}
}

// ask returns a status without its sign, or a Refusal.
func (s *Session) ask(words ...string) (string, error) {
	if _, err := s.out.Write(AppendCommand(nil, words...)); err != nil {
		return "", err
	}
	line, err := s.line()
	switch {
	case err != nil:
		return "", err
	case line[0] == '-':
		return "", &Refusal{words[0], line[1:]}
	case line[0] != '+':
		return "", unexpected(words[0], line)
	}
	return line[1:], nil
}

func unexpected(after, line string) error {
	return fmt.Errorf("the primary answered %s with %.100q, which is not Redis's protocol", after, line)
}

// unless drops a Refusal whose text starts with one of the prefixes.
func unless(err error, prefixes ...string) error {
	var refusal *Refusal
	for _, prefix := range prefixes {
		if errors.As(err, &refusal) && strings.HasPrefix(refusal.Text, prefix) {
			return nil
		}
	}
	return err
}

// Handshake logs in and asks for the stream.
func (s *Session) Handshake(r Request) (Grant, error) {
	if _, err := s.ask("PING"); unless(err, "NOAUTH", "NOPERM") != nil {
		return Grant{}, err
	}
	if r.Password != "" {
		login := []string{"AUTH", r.User, r.Password}
		if r.User == "" {
			login = []string{"AUTH", r.Password}
		}
		if _, err := s.ask(login...); err != nil {
			return Grant{}, fmt.Errorf("Unable to AUTH to MASTER: %w", err)
		}
	}
	for _, words := range [][]string{
		{"REPLCONF", "listening-port", strconv.Itoa(r.Port)},
		{"REPLCONF", "ip-address", r.Host},
		{"REPLCONF", "capa", "eof", "capa", "psync2", "capa", kermesCapability},
		{"REPLCONF", "version", valkeyVersion},
	} {
		if words[2] == "" {
			continue
		}
		// No primary knows them all.
		if _, err := s.ask(words...); unless(err, "") != nil {
			return Grant{}, err
		}
	}
	return s.requestStream(r)
}

func (s *Session) requestStream(r Request) (Grant, error) {
	words := []string{"PSYNC", "?", "-1"}
	if r.From.ID != "" {
		words = []string{"PSYNC", r.From.ID, strconv.FormatInt(r.From.Offset+1, 10)}
	}
	if r.Failover {
		words = append(words, "FAILOVER")
	}
	status, err := s.ask(words...)
	if err != nil {
		return Grant{}, err
	}
	switch answer := strings.Fields(status); {
	case len(answer) == 3 && answer[0] == "FULLRESYNC" && validID(answer[1]):
		if offset, ok := parseOffset(answer[2]); ok {
			return Grant{Full: true, ID: answer[1], Offset: offset}, nil
		}
	case r.From.ID == "":
	case status == "CONTINUE":
		return Grant{ID: r.From.ID, Offset: r.From.Offset}, nil
	case len(answer) == 2 && answer[0] == "CONTINUE" && validID(answer[1]):
		return Grant{ID: answer[1], Offset: r.From.Offset}, nil
	}
	return Grant{}, unexpected("PSYNC", status)
}

// Read gives the stream, after the handshake and any snapshot.
func (s *Session) Read(dst []byte) (int, error) { return s.in.Read(dst) }

// Buffered is how many bytes Read has without using the connection.
func (s *Session) Buffered() int { return s.in.Buffered() }
