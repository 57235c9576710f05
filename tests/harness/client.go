// Package harness starts Kermes, Redis and Valkey for tests and talks to them.
//
// Its client shares no code with the server, so that a fault in the server's codec cannot hide itself.
package harness

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"
)

// Patience bounds each wait for a server. Only a failure waits it out, so it suits a loaded machine.
const Patience = 30 * time.Second

// Client is one connection. Error replies are replies: an error means that the connection failed.
type Client struct {
	Conn    net.Conn      // For tests that write raw bytes or half-close.
	Timeout time.Duration // For each read from and write to the socket.
	in      *bufio.Reader
	out     []byte
}

// Dial connects to a "tcp" or "unix" address.
func Dial(network, address string) (*Client, error) {
	conn, err := net.DialTimeout(network, address, Patience)
	if err != nil {
		return nil, err
	}
	return newClient(conn), nil
}

func newClient(conn net.Conn) *Client {
	c := &Client{Conn: conn, Timeout: Patience}
	c.in = bufio.NewReaderSize(patientReader{c}, 64<<10)
	return c
}

// patientReader renews the deadline only when the buffer runs dry, not for every reply.
type patientReader struct{ *Client }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.Conn.SetReadDeadline(time.Now().Add(r.Timeout)); err != nil {
		return 0, err
	}
	return r.Conn.Read(p)
}

// Close ends the connection.
func (c *Client) Close() error { return c.Conn.Close() }

// AppendCommand appends the RESP form of a command.
func AppendCommand(out []byte, args ...string) []byte {
	out = append(strconv.AppendInt(append(out, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		out = append(strconv.AppendInt(append(out, '$'), int64(len(arg)), 10), "\r\n"...)
		out = append(append(out, arg...), "\r\n"...)
	}
	return out
}

// Queue buffers a command until the next Flush, Send, Do or Read.
func (c *Client) Queue(args ...string) { c.out = AppendCommand(c.out, args...) }

// Flush writes the queued commands.
func (c *Client) Flush() error {
	if len(c.out) == 0 {
		return nil
	}
	if err := c.Conn.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	_, err := c.Conn.Write(c.out)
	c.out = c.out[:0]
	return err
}

// Send writes a command without reading its reply.
func (c *Client) Send(args ...string) error {
	c.Queue(args...)
	return c.Flush()
}

// Do sends a command and reads one reply.
func (c *Client) Do(args ...string) (Reply, error) {
	c.Queue(args...)
	return c.Read()
}

// Call is Do for a command that must succeed: an error reply is an error too.
func (c *Client) Call(args ...string) (Reply, error) {
	reply, err := c.Do(args...)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		err = fmt.Errorf("%.200s: %w", Quote(args), err)
	}
	return reply, err
}

// Pipeline sends all the commands and then reads one reply for each.
func (c *Client) Pipeline(commands ...[]string) ([]Reply, error) {
	for _, args := range commands {
		c.Queue(args...)
	}
	return c.readItems(len(commands))
}

// IsClosed reports whether err means that the server ended the connection.
func IsClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Read returns the next reply or pushed message.
func (c *Client) Read() (Reply, error) {
	if err := c.Flush(); err != nil {
		return Reply{}, err
	}
	line, err := c.readLine()
	if err != nil {
		return Reply{}, err
	}
	marker, text := line[0], line[1:]
	kind := kindOf(marker)
	switch kind {
	case Closed:
		return Reply{}, fmt.Errorf("unknown reply type in %.100q", line)
	case Status, Error, Double, Bool, BigNumber, Null:
		return Reply{Kind: kind, Text: string(text)}, nil
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case err != nil:
		return Reply{}, fmt.Errorf("bad number in reply: %w", err)
	case kind == Integer:
		return Reply{Kind: Integer, Int: n}, nil
	case n == -1 && kind == Bulk:
		return Reply{Kind: NullBulk}, nil
	case n == -1 && kind == Array:
		return Reply{Kind: NullArray}, nil
	case n < 0 || n > replyLengthMax:
		return Reply{}, fmt.Errorf("bad length in reply %q", line)
	case kind == Bulk || kind == Verbatim:
		body, err := c.readBody(int(n))
		return Reply{Kind: kind, Text: body}, err
	case kind == Map || kind == Attribute:
		n *= 2
	}
	items, err := c.readItems(int(n))
	return Reply{Kind: kind, Items: items}, err
}

// replyLengthMax, in bytes or items, is twice Redis's largest value. More means a garbled reply.
const replyLengthMax = 1 << 30

func kindOf(marker byte) Kind {
	return [256]Kind{
		'+': Status, '-': Error, ':': Integer, '$': Bulk, '_': Null, ',': Double, '#': Bool,
		'(': BigNumber, '=': Verbatim, '*': Array, '%': Map, '~': Set, '>': Push, '|': Attribute,
	}[marker]
}

// readLine returns a line of at least one byte, without its CRLF, valid until the next read.
func (c *Client) readLine() ([]byte, error) {
	line, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		var rest []byte
		line = bytes.Clone(line)
		rest, err = c.in.ReadBytes('\n')
		line = append(line, rest...)
	}
	if err != nil {
		return nil, err
	}
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return nil, fmt.Errorf("malformed reply line %.100q", line)
	}
	return line[:len(line)-2], nil
}

func (c *Client) readBody(size int) (string, error) {
	body := make([]byte, size+2)
	if _, err := io.ReadFull(c.in, body); err != nil {
		return "", err
	}
	if string(body[size:]) != "\r\n" {
		return "", fmt.Errorf("no CRLF after the %d bytes of %.100q", size, body)
	}
	return string(body[:size]), nil
}

func (c *Client) readItems(count int) ([]Reply, error) {
	items := make([]Reply, 0, min(count, 1024))
	for range count {
		item, err := c.Read()
		if err != nil {
			return items, err
		}
		items = append(items, item)
	}
	return items, nil
}
