package transfer

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/server/dialing"
)

const (
	// Connections are kept because a resharding tool sends one MIGRATE after another.
	targetsMax    = 64
	targetIdleMax = 10 * time.Second
	// writeBytesMax is how much must be sent within one timeout.
	writeBytesMax = 64 << 10
	// replyBytesMax is far above any status or error line.
	replyBytesMax = 16 << 10

	unknownDB = -1
)

// target is a connection to another server. After a failure its methods do nothing.
type target struct {
	conn     net.Conn
	dialer   dialing.Dialer // what it was made with
	in       *bufio.Reader
	out      []byte
	timeout  time.Duration
	selected int64
	used     time.Time
	err      error

	unanswered  int // commands
	writeFailed bool
}

// targets are the open connections, by address.
type targets map[string]*target

func (all targets) connect(address string, timeout time.Duration, dialer dialing.Dialer) (*target, error) {
	if t := all[address]; t != nil && t.dialer != dialer {
		all.close(address)
	}
	t := all[address]
	if t == nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		conn, err := dialer.Dial(ctx, address)
		if err != nil {
			return nil, err
		}
		for other := range all {
			if len(all) >= targetsMax {
				all.close(other)
			}
		}
		t = &target{conn: conn, dialer: dialer, in: bufio.NewReaderSize(conn, replyBytesMax), selected: unknownDB}
		all[address] = t
	}
	t.timeout, t.used = timeout, time.Now()
	return t, nil
}

func (all targets) close(address string) {
	conn := all[address].conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // TLS's own goodbye would wait for a target that has stalled.
	}
	_ = conn.Close() // Whatever mattered has been answered.
	delete(all, address)
}

func (all targets) closeIdle(idle time.Duration) {
	for address, t := range all {
		if time.Since(t.used) >= idle {
			all.close(address)
		}
	}
}

func (t *target) send(name string, args ...[]byte) {
	t.unanswered++
	t.out = redcon.AppendBulkString(redcon.AppendArray(t.out, 1+len(args)), name)
	for _, arg := range args {
		t.out = redcon.AppendBulk(t.out, arg)
	}
	if len(t.out) >= writeBytesMax {
		t.flush()
	}
}

func (t *target) flush() {
	for part := range slices.Chunk(t.out, writeBytesMax) {
		if t.allowTime() {
			_, t.err = t.conn.Write(part)
			t.writeFailed = t.err != nil
		}
	}
	if t.out = t.out[:0]; cap(t.out) > 2*writeBytesMax {
		t.out = nil
	}
}

// failure is err as the client is told.
func (t *target) failure() error {
	if t.writeFailed {
		return errWriting
	}
	return errReading
}

func (t *target) allowTime() (healthy bool) {
	if t.err == nil {
		t.err = t.conn.SetDeadline(time.Now().Add(t.timeout))
	}
	return t.err == nil
}

// readStatus reads a reply, and reports whether it is a status rather than an error or a failure.
func (t *target) readStatus() (text string, ok bool) {
	// Replies come in bursts, and a deadline costs more than reading one.
	if arrived, _ := t.in.Peek(t.in.Buffered()); t.err != nil || bytes.IndexByte(arrived, '\n') < 0 && !t.allowTime() {
		return "", false
	}
	var line []byte
	if line, t.err = t.in.ReadSlice('\n'); t.err != nil {
		return "", false
	}
	// Anything else is not a Redis, and must not be taken for a receipt.
	if line[0] != '+' && line[0] != '-' {
		t.err = errors.New("the reply is neither a status nor an error")
		return "", false
	}
	t.unanswered--
	return string(bytes.TrimRight(line[1:], "\r\n")), line[0] == '+'
}
