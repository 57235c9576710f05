package resp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
)

const (
	// replyDepthMax is twice the nesting of Redis's deepest replies.
	replyDepthMax = 16
	// elementBytes is what an element counts for against a reply's limit: about its size in memory.
	elementBytes = 64
)

// The errors of ReadReply that are not the connection's.
var (
	ErrMalformedReply = errors.New("the reply is not RESP2")
	ErrReplyTooLarge  = errors.New("the reply is too large")
)

// Reply is another server's answer, in RESP2. Both nulls are KindNull.
type Reply struct {
	Kind     Kind
	Text     string // of a status, an error or a bulk string
	Int      int64
	Elements []Reply
}

// IsError reports whether the reply is an error that starts with the prefix.
func (r Reply) IsError(prefix string) bool {
	return r.Kind == KindError && strings.HasPrefix(r.Text, prefix)
}

// ReadReply reads a reply of up to about bytesMax. It takes memory as the bytes
// arrive, not as they are announced. A line may be as long as the reader's buffer.
func ReadReply(in *bufio.Reader, bytesMax int64) (Reply, error) {
	r := replyReader{in, bytesMax}
	return r.read(0)
}

type replyReader struct {
	in     *bufio.Reader
	budget int64
}

func (r *replyReader) read(depth int) (reply Reply, err error) {
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return reply, err
	}
	text, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, isNumber := number.ParseInt(text)
	r.budget -= elementBytes + int64(len(text))
	switch reply.Kind = Kind(line[0]); {
	case !ended:
		err = ErrMalformedReply
	case r.budget < 0:
		err = ErrReplyTooLarge
	case reply.Kind == KindStatus, reply.Kind == KindError:
		reply.Text = string(text)
	case isNumber && reply.Kind == KindInt:
		reply.Int = n
	case !isNumber, reply.Kind != KindBulk && reply.Kind != KindArray, n < -1:
		err = ErrMalformedReply
	case n == -1:
		reply.Kind = KindNull
	case n > r.budget, depth == replyDepthMax:
		err = ErrReplyTooLarge
	case reply.Kind == KindBulk:
		r.budget -= n
		reply.Text, err = r.readBulk(int(n))
	default:
		for ; n > 0 && err == nil; n-- {
			var element Reply
			element, err = r.read(depth + 1)
			reply.Elements = append(reply.Elements, element)
		}
	}
	return reply, err
}

func (r *replyReader) readBulk(length int) (string, error) {
	var bulk strings.Builder
	for missing := length + len("\r\n"); missing > 0; {
		part, err := r.in.Peek(min(missing, r.in.Size()))
		if errors.Is(err, io.EOF) {
			return "", io.ErrUnexpectedEOF
		} else if err != nil {
			return "", err
		}
		bulk.Write(part)
		discarded, _ := r.in.Discard(len(part)) // They are in the buffer.
		missing -= discarded
	}
	text, ended := strings.CutSuffix(bulk.String(), "\r\n")
	if !ended {
		return "", ErrMalformedReply
	}
	return text, nil
}
