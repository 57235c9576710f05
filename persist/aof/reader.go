package aof

// A reader hands out only whole commands, and those of a transaction only once
// it has seen the EXEC. So whatever has been run when the file ends early, or
// turns out damaged, is a state that the server once had.

import (
	"bytes"
	"errors"
	"io"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/store"
)

const (
	// blockBytes stays in the processor's cache between reading and running.
	blockBytes = 256 << 10
	// headerBytesMax is a marker, the longest number and CRLF.
	headerBytesMax = 1 + number.IntLenMax + 2
	// annotationBytesMax is far more than a timestamp, the only kind there is.
	annotationBytesMax = 64 << 10
)

var (
	errShort  = errors.New("Unexpected end of file reading the append only file")
	errFormat = errors.New("Bad file format reading the append only file")
)

type reader struct {
	file   io.ReaderAt
	end    int64 // of the commands in the file
	buffer []byte
	base   int64 // the file offset of buffer[0]
	at     int   // the next command

	inTransaction bool // whose EXEC is known to be in buffer

	args     [][]byte
	commands [][][]byte
	offsets  []int64 // of commands
}

func (r *reader) offset() int64 { return r.base + int64(r.at) }

// next sets commands to some more, which are valid until the next call. At the
// end it returns io.EOF. After errShort or errFormat, offset is the end of the last whole unit.
func (r *reader) next() error {
	r.args, r.commands, r.offsets = r.args[:0], r.commands[:0], r.offsets[:0]
	for {
		err := r.gather()
		switch unread := r.end - r.base - int64(len(r.buffer)); {
		case len(r.commands) > 0:
			return nil // An error comes again.
		case !errors.Is(err, errShort):
			return err
		case unread > 0:
			if err := r.fill(unread); err != nil {
				return err
			}
		case r.at == len(r.buffer):
			return io.EOF
		case hidesCommands(r.buffer[r.at:]):
			return errFormat
		default:
			return errShort
		}
	}
}

// fill at least doubles what is at hand, so that a large unit is parsed in linear time.
func (r *reader) fill(unread int64) error {
	kept := r.buffer[r.at:]
	size := len(kept) + int(min(int64(max(blockBytes, len(kept))), unread))
	buffer := r.buffer[:0]
	if cap(buffer) < size || cap(buffer) > 4*max(size, blockBytes) {
		buffer = make([]byte, 0, size+blockBytes)
	}
	r.buffer, r.base, r.at = append(buffer, kept...)[:size], r.offset(), 0
	if _, err := r.file.ReadAt(r.buffer[len(kept):], r.base+int64(len(kept))); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	return nil
}

func (r *reader) gather() error {
	for len(r.commands) < store.PrefetchMax {
		first := len(r.args)
		extended, size := resp.SlicePlain(r.args, r.buffer[r.at:])
		if size == 0 {
			var err error
			if extended, size, err = parse(r.args, r.buffer[r.at:]); err != nil {
				return err
			}
		}
		switch command := extended[first:len(extended):len(extended)]; {
		case len(command) > 1 || len(command) == 1 && !isWord(command, "multi") && !isWord(command, "exec"):
			r.args, r.commands, r.offsets = extended, append(r.commands, command), append(r.offsets, r.offset())
		case isWord(command, "multi"):
			if _, err := findExec(r.buffer[r.at+size:], extended[len(extended):]); err != nil {
				return err
			}
			r.inTransaction = true
		case isWord(command, "exec"):
			if !r.inTransaction {
				return errFormat
			}
			r.inTransaction = false
		}
		r.at += size
	}
	return nil
}

func isWord(command [][]byte, word string) bool {
	return len(command) == 1 && bytes.EqualFold(command[0], []byte(word))
}

// findExec checks that input goes on to the end of a transaction. Otherwise it returns what it could not parse.
func findExec(input []byte, scratch [][]byte) (rest []byte, err error) {
	for {
		var size int
		switch scratch, size, err = parse(scratch[:0], input); {
		case err != nil:
			return input, err
		case isWord(scratch, "multi"):
			return input, errFormat
		case isWord(scratch, "exec"):
			return nil, nil
		}
		input = input[size:]
	}
}

// parse appends the arguments of the command that starts input; an annotation
// has none. errShort means that more input could complete it.
func parse(args [][]byte, input []byte) (extended [][]byte, size int, err error) {
	if extended, size = resp.SlicePlain(args, input); size > 0 {
		return extended, size, nil
	}
	if len(input) > 0 && input[0] == '#' {
		switch end := bytes.IndexByte(input[:min(len(input), annotationBytesMax)], '\n'); {
		case end >= 0:
			return args, end + 1, nil
		case len(input) < annotationBytesMax:
			return args, 0, errShort
		}
	}
	count, rest, err := parseHeader(input, '*')
	if err == nil && count == 0 {
		err = errFormat
	}
	for ; count > 0 && err == nil; count-- {
		var length int64
		if length, rest, err = parseHeader(rest, '$'); err != nil {
			break
		}
		end := int(min(length, int64(len(rest))))
		args = append(args, rest[:end:end])
		rest, err = cutLineEnd(rest[end:])
	}
	return args, len(input) - len(rest), err
}

func parseHeader(input []byte, marker byte) (n int64, rest []byte, err error) {
	if len(input) == 0 {
		return 0, nil, errShort
	}
	end := 1
	for end < min(len(input), headerBytesMax) && input[end]-'0' <= 9 {
		end++
	}
	n, ok := number.ParseInt(input[1:end])
	if input[0] != marker || !ok && len(input) > 1 {
		return 0, nil, errFormat
	}
	rest, err = cutLineEnd(input[end:])
	return n, rest, err
}

func cutLineEnd(input []byte) (rest []byte, err error) {
	if rest, ok := bytes.CutPrefix(input, []byte("\r\n")); ok {
		return rest, nil
	}
	if len(input) == 0 || string(input) == "\r" {
		return nil, errShort
	}
	return nil, errFormat
}

// hidesCommands tells a damaged length from a torn write. Both leave a command
// that the file is too short for, but only after the first does the file still
// end with a whole command.
func hidesCommands(tail []byte) bool {
	const triesMax = 64 // Each may parse all that follows.
	if command, size, err := parse(nil, tail); err == nil && isWord(command, "multi") {
		tail, _ = findExec(tail[size:], nil)
	}
	before := tail
	for range triesMax {
		at := bytes.LastIndex(before, []byte("\r\n*"))
		if at < 0 {
			break
		}
		if _, size, err := parse(nil, tail[at+2:]); err == nil && at+2+size == len(tail) {
			return true
		}
		before = before[:at]
	}
	return false
}

// endOfContent is a file's size without the zeros that a power cut can leave at its end.
func endOfContent(file io.ReaderAt, size int64) (int64, error) {
	block := make([]byte, min(size, 64<<10))
	for size > 0 {
		block = block[:min(size, int64(len(block)))]
		size -= int64(len(block))
		if _, err := file.ReadAt(block, size); err != nil {
			return 0, err
		}
		if content := bytes.TrimRight(block, "\x00"); len(content) > 0 {
			return size + int64(len(content)), nil
		}
	}
	return 0, nil
}
