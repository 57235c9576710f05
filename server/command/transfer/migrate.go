package transfer

import (
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/dialing"
	"github.com/kermes-db/kermes/store"
)

const (
	keyPosition, firstOption = 3, 6

	defaultTimeout = time.Second
	// timeoutMax, a year, keeps a deadline from overflowing.
	timeoutMax = 365 * 24 * time.Hour

	errConnecting command.Error = "IOERR error or timeout connecting to the client"
	errWriting    command.Error = "IOERR error or timeout writing to target instance"
	errReading    command.Error = "IOERR error or timeout reading to target instance"
)

// migratedKeys returns where MIGRATE's keys are, without checking its options.
func migratedKeys(args [][]byte) (first, end int) {
	for i := firstOption; i < len(args); i++ {
		var word command.Keyword
		switch string(word.Of(args[i])) {
		case "auth":
			i++
		case "auth2":
			i += 2
		case "keys":
			if len(args[keyPosition]) > 0 {
				return 0, 0
			}
			return i + 1, len(args)
		}
	}
	return keyPosition, keyPosition + 1
}

// migration is one call of MIGRATE.
type migration struct {
	*command.Call
	address       string
	db            int64
	timeout       time.Duration
	keep, replace bool
	login         [][]byte // the arguments of AUTH
	names         [][]byte

	answered bool     // the target has replied about a key, so there is no second try
	refusal  error    // its first
	moved    [][]byte // the keys that it has, and that are gone here
}

func (m *migration) parse() error {
	m.names = m.Args[keyPosition : keyPosition+1]
	for rest := m.Args[firstOption:]; len(rest) > 0; rest = rest[1:] {
		var word command.Keyword
		switch option := string(word.Of(rest[0])); {
		case option == "copy":
			m.keep = true
		case option == "replace":
			m.replace = true
		case option == "auth" && len(rest) > 1:
			m.login, rest = rest[1:2], rest[1:]
		case option == "auth2" && len(rest) > 2:
			m.login, rest = rest[1:3], rest[2:]
		case option == "keys" && len(m.Args[keyPosition]) > 0:
			return command.Error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")
		case option == "keys":
			m.names, rest = rest[1:], rest[:1]
		default:
			return command.ErrSyntax
		}
	}
	millis, err := command.Int(m.Args[5])
	if err != nil {
		return err
	}
	if m.timeout = defaultTimeout; millis > 0 {
		m.timeout = time.Duration(min(millis, timeoutMax.Milliseconds())) * time.Millisecond
	}
	m.address = net.JoinHostPort(string(m.Args[1]), string(m.Args[2]))
	m.db, err = command.Int(m.Args[4])
	return err
}

func (h *handlers) migrate(c *command.Call) error {
	m := migration{Call: c}
	if err := m.parse(); err != nil {
		return err
	}
	var present [][]byte
	for _, name := range m.names {
		if k := c.DB.Read(name); k.Exists() {
			present = append(present, name)
		}
	}
	if m.names = present; len(present) == 0 {
		c.Reply.Status("NOKEY")
		return nil
	}
	// A kept connection may have been closed at the other end since its last use.
	retry, err := h.attempt(&m)
	if retry {
		_, err = h.attempt(&m)
	}
	if c.Rewritten = true; len(m.moved) > 0 {
		c.PropagateAs("DEL").Args(m.moved)
	}
	if err != nil {
		return err
	}
	return c.ReplyOK()
}

func (h *handlers) attempt(m *migration) (retry bool, err error) {
	t, err := h.targets.connect(m.address, m.timeout, dialing.For(m.Config, h.TLS, m.Config.TLS.Cluster))
	if err != nil {
		return false, errConnecting
	}
	if m.prepare(t); m.refusal == nil && t.err == nil {
		if err := h.sendKeys(m, t); err != nil {
			h.targets.close(m.address)
			return false, err
		}
		m.readReceipts(t)
	}
	if t.err != nil {
		h.targets.close(m.address)
	}
	switch {
	case m.refusal != nil:
		t.selected = unknownDB
		return false, m.refusal
	case t.err != nil:
		return !m.answered && !errors.Is(t.err, os.ErrDeadlineExceeded), t.failure()
	}
	t.selected = m.db
	return false, nil
}

// prepare waits for the answer to a SELECT: after a refusal the keys would land in another
// database. A connection that has just worked needs none, so its login travels with the keys.
func (m *migration) prepare(t *target) {
	if m.login != nil {
		t.send("AUTH", m.login...)
	}
	if t.selected != m.db || m.db == unknownDB {
		t.send("SELECT", strconv.AppendInt(nil, m.db, 10))
		m.readPreliminaries(t, 0)
	}
}

// sendKeys fails only for a value that the rdb-version setting cannot hold.
func (h *handlers) sendKeys(m *migration, t *target) error {
	restore := "RESTORE"
	if m.Config.ClusterEnabled {
		restore = "RESTORE-ASKING"
	}
	for _, name := range m.names {
		var k store.Key
		k.Open(m.DB, name, 0)
		payload, err := h.dumper.Key(&k)
		if err != nil {
			return err
		}
		var ttl int64
		if k.Deadline() != store.NoDeadline {
			ttl = max(k.Deadline()-time.Now().UnixMilli(), 1)
		}
		args := [][]byte{name, strconv.AppendInt(nil, ttl, 10), payload}
		if m.replace {
			args = append(args, []byte("REPLACE"))
		}
		t.send(restore, args...)
	}
	return nil
}

// read reports whether the next reply is a receipt.
func (m *migration) read(t *target) bool {
	text, ok := t.readStatus()
	if !ok && t.err == nil && m.refusal == nil {
		m.refusal = command.Error("ERR Target instance replied with error: " + text)
	}
	return ok
}

// readPreliminaries sends what is left, and reads all replies but those about some keys.
func (m *migration) readPreliminaries(t *target, keys int) {
	for t.flush(); t.unanswered > keys && t.err == nil; {
		m.read(t)
	}
}

// readReceipts deletes each key that the target has taken.
func (m *migration) readReceipts(t *target) {
	m.readPreliminaries(t, len(m.names))
	loggedIn := m.refusal == nil
	for _, name := range m.names {
		taken := m.read(t)
		m.answered = m.answered || t.err == nil
		if taken && loggedIn && !m.keep {
			if k := m.DB.Write(name); k.DeleteAndNotify() {
				m.moved = append(m.moved, name)
			}
		}
	}
}
