package compare

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// silenceMax is how long a server may take to accept, or to send its next bytes.
	silenceMax = 30 * time.Second
	// replyBytesMax allows a page with dozens of the largest elements that Redis takes by default.
	replyBytesMax = 16 << 30
	readBytes     = 64 << 10

	unknownCommand = "ERR unknown command"
)

// Server says how to reach one.
type Server struct {
	Network, Address string
	User, Password   string
	TLS              *tls.Config // nil for none
}

type connection struct {
	address string
	conn    net.Conn
	in      *bufio.Reader
	// selected stays as it was when the server has no database of the number asked for.
	selected            int
	lacksFieldDeadlines bool
}

func (s Server) connect() (*connection, error) {
	c := &connection{address: s.Address}
	dialer := &net.Dialer{Timeout: silenceMax}
	var err error
	if s.TLS != nil {
		c.conn, err = tls.DialWithDialer(dialer, s.Network, s.Address, s.TLS)
	} else {
		c.conn, err = dialer.Dial(s.Network, s.Address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", s.Address, err)
	}
	c.in = bufio.NewReaderSize(c, readBytes)
	if s.User != "" || s.Password != "" {
		if _, err := c.call("AUTH", cmp.Or(s.User, "default"), s.Password); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *connection) close() { _ = c.conn.Close() } // Nothing is left to send.

func (c *connection) Read(dst []byte) (int, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(silenceMax)); err != nil {
		return 0, err
	}
	return c.conn.Read(dst)
}

// pipeline returns a reply for each command, and the zero Reply for a nil one.
func (c *connection) pipeline(commands ...command) (replies []resp.Reply, err error) {
	var request []byte
	for _, words := range commands {
		if words != nil {
			request = redcon.AppendArray(request, len(words))
		}
		for _, word := range words {
			request = redcon.AppendBulkString(request, word)
		}
	}
	// A server may stop reading until its replies are read. A failure shows in the reads too.
	go func() { _, _ = c.conn.Write(request) }()
	replies = make([]resp.Reply, len(commands))
	for i, words := range commands {
		if words == nil {
			continue
		}
		if replies[i], err = resp.ReadReply(c.in, replyBytesMax); err != nil {
			return nil, fmt.Errorf("%s did not answer %s: %w", c.address, words[0], err)
		}
	}
	return replies, nil
}

func (c *connection) refused(words command, reply resp.Reply) error {
	return fmt.Errorf("%s answered %s with %.300q", c.address, words[0], reply.Text)
}

// call also returns the reply when that is an error.
func (c *connection) call(words ...string) (resp.Reply, error) {
	replies, err := c.pipeline(words)
	if err != nil {
		return resp.Reply{}, err
	}
	if replies[0].Kind == resp.KindError {
		err = c.refused(words, replies[0])
	}
	return replies[0], err
}

// state is what INFO tells.
type state struct {
	runID     string
	clustered bool
	databases map[int]bool // those with keys
	history   string       // the replication ID
	offset    int64
}

func (c *connection) state() (state, error) {
	reply, err := c.call("INFO")
	s, listsKeys := state{databases: map[int]bool{}}, false
	for line := range strings.Lines(reply.Text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch name {
		case "# Keyspace":
			listsKeys = true
		case "run_id":
			s.runID = value
		case "cluster_enabled":
			s.clustered = value == "1"
		case "master_replid":
			s.history = value
		case "master_repl_offset":
			s.offset, _ = strconv.ParseInt(value, 10, 64) // Without one there is nothing to wait for.
		}
		if digits, found := strings.CutPrefix(name, "db"); found {
			if db, err := strconv.Atoi(digits); err == nil {
				s.databases[db] = true
			}
		}
	}
	if err == nil && !listsKeys {
		err = fmt.Errorf("%s does not list its databases in INFO", c.address)
	}
	return s, err
}

// prepare lets a cluster's replica answer, and keeps the reads from making keys
// look recently used. A server or user that cannot have these is read all the same.
func (c *connection) prepare(s state) error {
	commands := []command{{"CLIENT", "NO-TOUCH", "ON"}}
	if s.clustered {
		commands = append(commands, command{"READONLY"})
	}
	_, err := c.pipeline(commands...)
	return err
}

func (c *connection) use(db int) error {
	if db == c.selected {
		return nil
	}
	reply, err := c.call("SELECT", strconv.Itoa(db))
	if reply.IsError("ERR DB index is out of range") || reply.IsError("ERR SELECT is not allowed in cluster mode") {
		return nil
	}
	c.selected = db
	return err
}

// scan returns the next keys of a database. The first cursor is empty, and the last is "0".
func (c *connection) scan(db int, cursor string) (keys []string, next string, err error) {
	if err := c.use(db); err != nil || c.selected != db {
		return nil, "0", err
	}
	words := command{"SCAN", cmp.Or(cursor, "0"), "COUNT", strconv.Itoa(keysPerBatch)}
	reply, err := c.call(words...)
	if err == nil && at(reply, 0).Text == "" {
		err = c.refused(words, reply)
	}
	return texts(at(reply, 1).Elements, 1), at(reply, 0).Text, err
}

// lacking returns those of the keys that the server does not have.
func (c *connection) lacking(db int, keys []string) (missing []string, err error) {
	if err := c.use(db); err != nil || c.selected != db {
		return keys, err
	}
	commands := make([]command, len(keys))
	for i, key := range keys {
		commands[i] = command{"EXISTS", key}
	}
	replies, err := c.pipeline(commands...)
	for i, reply := range replies {
		if reply.Kind == resp.KindError {
			return nil, c.refused(commands[i], reply)
		}
		if reply.Int == 0 {
			missing = append(missing, keys[i])
		}
	}
	return missing, err
}
