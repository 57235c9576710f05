package replication

// A snapshot comes after "$<length>\r\n". If the primary sends it while it is
// being made, it comes after "$EOF:<mark>\r\n" and ends with that mark.

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
)

const markPrefix = "$EOF:"

// MarkLine opens a snapshot that ends with mark, which is like an id.
func MarkLine(mark string) string { return markPrefix + mark + "\r\n" }

// Snapshot waits for the snapshot of a full sync to begin. The reader ends where
// it does, and fails if the connection ends first. size may be rdbcodec.UnknownSize.
func (s *Session) Snapshot() (body io.Reader, size int64, err error) {
	line, err := s.line()
	if err != nil {
		return nil, 0, err
	}
	if mark, marked := strings.CutPrefix(line, markPrefix); marked && len(mark) == IDLength {
		return &markedBody{in: s.in, mark: []byte(mark)}, rdbcodec.UnknownSize, nil
	}
	if size, ok := parseOffset(line[1:]); ok && line[0] == '$' {
		return &sizedBody{s.in, size}, size, nil
	}
	if line[0] == '-' {
		return nil, 0, &Refusal{"PSYNC", line[1:]}
	}
	return nil, 0, unexpected("PSYNC", line)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

type sizedBody struct {
	in   io.Reader
	left int64
}

func (b *sizedBody) Read(dst []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.in.Read(dst[:min(int64(len(dst)), b.left)])
	b.left -= int64(n)
	return n, cutShort(err)
}

type markedBody struct {
	in    *bufio.Reader
	mark  []byte
	clear int // how many of the buffered bytes are known to come before the mark
	ended bool
}

func (b *markedBody) Read(dst []byte) (int, error) {
	if b.clear == 0 && !b.ended {
		if _, err := b.in.Peek(len(b.mark)); err != nil {
			return 0, cutShort(err)
		}
		buffered, _ := b.in.Peek(b.in.Buffered()) // They are there.
		switch b.clear = bytes.Index(buffered, b.mark); {
		case b.clear < 0:
			b.clear = len(buffered) - len(b.mark) + 1
		case b.clear == 0:
			_, _ = b.in.Discard(len(b.mark))
			b.ended = true
		}
	}
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.in.Read(dst[:min(len(dst), b.clear)])
	b.clear -= n
	return n, err
}
