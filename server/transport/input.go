package transport

// Input is read into blocks that the whole turn shares, so an idle connection
// holds no memory and a busy server keeps reusing the same few cache lines.
// What is unread when the turn ends moves to a buffer of the connection's own;
// a large frame goes on growing there, and is read straight into it.
//
// Arguments alias the input. Once Next has lent some, the bytes stay where they
// are until the turn ends: a buffer that is outgrown meanwhile is retired to
// the turn instead of released. Nested sets the whole turn aside in that way.
// Marks are offsets in the connection's stream, so they survive any move.

import (
	"errors"
	"io"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// readBytesMax is one connection's share of a turn, unless it is in the
	// middle of a larger argument.
	readBytesMax = 64 << 10
	// blockBytes is the size of a turn's shared blocks.
	blockBytes = 4 * readBytesMax
	// carryBytesMax is the most unread input that is copied back into a shared
	// block to join the next read.
	carryBytesMax = 32 << 10
	// trustFactor bounds a buffer by the bytes that have really arrived, whatever
	// length they claim. It lets a value of 1 MB find its final place after one
	// read, and one of 512 MB after three moves.
	trustFactor = 32
	// unauthenticatedQueryBytesMax is Redis's query limit before a login.
	unauthenticatedQueryBytesMax = 1 << 20

	unpinned = -1
)

type input struct {
	data    []byte // data[:taken] has been through Next; the capacity is ours only with a buffer
	taken   int
	start   int64 // stream offset of data[0]
	framer  resp.Framer
	touched bool // in the turn's list
	lent    bool // Next has run in this turn

	parsed   []redcon.Command // consecutive frames that a link has already sliced
	parsedAt int64            // stream offset of the first

	buffer      *resp.Buffer // nil if data lies in a turn's memory
	pinnedAt    int64        // how far a suspended turn has read
	offsetAtEOF int64        // how far the executor had read at the last look since the half-close
}

// A turn holds the memory that arguments point into.
type turn struct {
	free    []byte // the rest of the newest block
	retired []*resp.Buffer
	conns   []*Conn
}

// A Mark is the position of a command in its connection's input.
type Mark struct{ offset int64 }

// Offset is how many bytes came before the command.
func (m Mark) Offset() int64 { return m.offset }

// Next appends the arguments of the next whole command, or nothing if there is
// none yet or the connection is closing. They and the mark are valid until
// Flush. An error is a resp.ProtocolError and consumes nothing.
func (c *Conn) Next(args [][]byte) (extended [][]byte, at Mark, err error) {
	if !c.lent {
		c.lent = true
		c.touch()
	}
	for c.taken < len(c.data) && c.state == stateOpen {
		at = Mark{c.offset()}
		if len(c.parsed) > 0 && c.parsedAt <= at.offset {
			if command := c.takeParsed(); command != nil {
				return append(args, command...), at, nil
			}
		}
		var size int
		extended, size, err = c.framer.Next(args, c.data[c.taken:])
		c.taken += size
		if size == 0 || len(extended) > len(args) {
			return extended, at, err
		}
	}
	return args, Mark{c.offset()}, nil
}

// takeParsed returns the next command if a link has sliced it. A link does not
// know where frames start, so its work counts only if it began at the right
// byte.
func (c *Conn) takeParsed() [][]byte {
	command := &c.parsed[0]
	if c.parsedAt != c.offset() || !c.framer.Allows(len(command.Args), len(command.Raw)) {
		c.parsed = nil
		return nil
	}
	c.parsed = c.parsed[1:]
	c.taken += len(command.Raw)
	c.parsedAt = c.offset()
	return command.Args
}

// Rewind puts back the command at the mark and all after it. Readable is not
// called for them again.
func (c *Conn) Rewind(at Mark) {
	if at.offset < c.offset() && c.state == stateOpen {
		c.taken = int(at.offset - c.start)
		c.framer.Reset()
	}
}

// SetAuthenticated lifts or restores Redis's tight limits on requests from a
// client that has yet to log in. A new connection is under them.
func (c *Conn) SetAuthenticated(authenticated bool) { c.framer.Authenticated = authenticated }

// InputLen returns how many bytes have arrived and not been taken by Next.
func (c *Conn) InputLen() int { return len(c.data) - c.taken }

// InputCap returns the size of the memory that holds this connection's input,
// which is never less than InputLen.
func (c *Conn) InputCap() int {
	if c.buffer != nil {
		return len(c.buffer.Bytes)
	}
	return len(c.data)
}

// BytesIn returns how many bytes of input have arrived.
func (c *Conn) BytesIn() int64 { return c.start + int64(len(c.data)) }

func (c *Conn) offset() int64 { return c.start + int64(c.taken) }

// pinned reports whether a suspended turn may still use or rewind commands.
func (c *Conn) pinned() bool { return c.offset() <= c.pinnedAt }

func (c *Conn) touch() {
	if !c.touched {
		c.touched = true
		c.hub.turn.conns = append(c.hub.turn.conns, c)
	}
}

// dropTaken forgets the commands that can no longer be rewound.
func (c *Conn) dropTaken() {
	if !c.lent && !c.pinned() {
		c.data, c.start, c.taken = c.data[c.taken:], c.offset(), 0
	}
}

// move copies the input to the front of to, which lies in buffer or, if that is
// nil, in the turn's memory.
func (c *Conn) move(to []byte, buffer *resp.Buffer) {
	c.data = append(to[:0], c.data...)
	if c.lent {
		c.retireBuffer()
	}
	c.buffer.Release()
	c.buffer = buffer
}

func (c *Conn) moveToOwnBuffer(size int) {
	buffer := c.hub.pool.Get(size)
	c.move(buffer.Bytes, buffer)
}

func (c *Conn) retireBuffer() {
	if c.buffer != nil {
		c.hub.turn.retired = append(c.hub.turn.retired, c.buffer)
		c.buffer = nil
	}
}

// roomySize returns the buffer size for input that is expected to grow.
func (c *Conn) roomySize() int {
	claimed := c.taken + c.framer.Needed() + carryBytesMax
	return max(2*len(c.data), min(claimed, trustFactor*len(c.data)))
}

// space returns where the next read goes. Report what it brought to filled
// before asking for any other connection's space.
func (c *Conn) space() []byte {
	c.touch()
	c.dropTaken()
	held := len(c.data)
	if held <= carryBytesMax {
		t := &c.hub.turn
		if len(t.free) < held+readBytesMax {
			block := c.hub.pool.Get(blockBytes)
			t.free, t.retired = block.Bytes, append(t.retired, block)
		}
		c.move(t.free, nil)
		t.free = t.free[held:]
		return t.free[:readBytesMax]
	}
	if c.buffer == nil || held == cap(c.data) {
		c.moveToOwnBuffer(c.roomySize())
	}
	wanted := max(held+readBytesMax, c.taken+c.framer.Needed())
	return c.data[held:min(wanted, cap(c.data))]
}

// filled adds the first n bytes of the last space to the input.
func (c *Conn) filled(n int) {
	c.hub.stats.BytesIn += int64(n)
	if c.state != stateOpen {
		// Reading goes on, or a client that is still writing would never get to
		// read its last replies.
		return
	}
	if c.data = c.data[:len(c.data)+n]; c.Tee != nil {
		c.Tee(c.data[len(c.data)-n:])
	}
	if c.buffer == nil {
		c.hub.turn.free = c.hub.turn.free[n:]
	}
}

// take is for input that was read elsewhere.
func (c *Conn) take(data []byte) {
	for len(data) > 0 {
		n := copy(c.space(), data)
		c.filled(n)
		data = data[n:]
	}
	c.received()
}

// received finishes a read that filled some space.
func (c *Conn) received() {
	c.hub.stats.Reads++
	unread := int64(c.InputLen())
	switch {
	case c.state != stateOpen:
	case unread > c.hub.settings.QueryBufferMax && !c.trusted, unread > unauthenticatedQueryBytesMax && !c.framer.Authenticated:
		c.fail(ErrQueryLimit)
	default:
		c.hub.handler.Readable(c)
	}
}

// readFailed records why there will be no more input.
func (c *Conn) readFailed(err error) {
	if !errors.Is(err, io.EOF) {
		c.fail(err)
		return
	}
	c.eof, c.offsetAtEOF = true, c.offset()
	c.WantFlush()
	if c.state == stateOpen && c.InputLen() > 0 {
		c.hub.handler.Readable(c)
	}
}

func (c *Conn) dropInput() {
	c.buffer.Release()
	c.start = c.BytesIn()
	c.data, c.taken, c.buffer, c.parsed = nil, 0, nil, nil
}

// endTurn moves unread input out of the turn's memory and releases that.
func (h *Hub) endTurn() {
	t := &h.turn
	for _, c := range t.conns {
		c.touched, c.lent, c.parsed = false, false, nil
		if h.depth == 0 {
			c.pinnedAt = unpinned
		}
		c.dropTaken()
		switch {
		case len(c.data) == 0:
			c.dropInput()
		case c.buffer == nil, len(c.buffer.Bytes) > max(4*c.roomySize(), readBytesMax):
			c.moveToOwnBuffer(c.roomySize())
		}
	}
	for _, buffer := range t.retired {
		buffer.Release()
	}
	t.free, t.retired, t.conns = nil, emptied(t.retired), emptied(t.conns)
}

func (h *Hub) suspendTurn() turn {
	for _, c := range h.turn.conns {
		if c.lent {
			c.retireBuffer()
			c.pinnedAt = c.offset()
		}
		c.touched, c.lent = false, false
	}
	outer := h.turn
	h.turn = turn{}
	h.depth++
	return outer
}

func (h *Hub) resumeTurn(outer turn) {
	h.endTurn()
	h.depth--
	h.turn = outer
	for _, c := range outer.conns {
		c.touched = true
	}
}
