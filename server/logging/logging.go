// Package logging writes the server's log in Redis's line format, which
// start-up scripts and log shippers already parse:
//
//	4711:M 02 Jan 2027 10:29:43.273 * Ready to accept connections tcp
//
// The fields are the process id, the role, the local time and a level mark.
package logging

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"
)

// Level says how much a line matters. A Logger drops lines below its own level.
type Level int

// The levels, in the order of the loglevel setting's values.
const (
	Debug Level = iota
	Verbose
	Notice
	Warning
	Nothing
)

const (
	levelMarks = ".-*#"
	timeLayout = "02 Jan 2006 15:04:05.000"

	// messageBytesMax keeps a client's long argument from filling the disk.
	messageBytesMax = 4096
)

// Logger is safe for use from any goroutine.
type Logger struct {
	level atomic.Int32
	pid   int
	role  atomic.Int32 // a letter

	mu     sync.Mutex
	w      io.Writer
	system []func(string) error // by level, once UseSyslog has been called
}

// New returns a Logger that hands w each line in one Write.
func New(w io.Writer, level Level) *Logger {
	l := &Logger{w: w, pid: os.Getpid()}
	l.SetLevel(level)
	l.SetReplica(false)
	return l
}

// SetLevel changes the lowest level that is written.
func (l *Logger) SetLevel(level Level) { l.level.Store(int32(level)) }

// SetSentinel chooses a Sentinel's letter for the role.
func (l *Logger) SetSentinel() { l.role.Store('X') }

// SetReplica chooses the letter for the role.
func (l *Logger) SetReplica(replica bool) {
	if l.role.Store('M'); replica {
		l.role.Store('S')
	}
}

// Enabled lets a busy path skip preparing a line that would be dropped.
func (l *Logger) Enabled(level Level) bool { return level >= Level(l.level.Load()) }

// Debugf logs what only a developer needs.
func (l *Logger) Debugf(format string, args ...any) { l.Logf(Debug, format, args...) }

// Verbosef logs routine events, such as connections that come and go.
func (l *Logger) Verbosef(format string, args ...any) { l.Logf(Verbose, format, args...) }

// Noticef logs what an operator normally wants to see.
func (l *Logger) Noticef(format string, args ...any) { l.Logf(Notice, format, args...) }

// Warningf logs what needs an operator's attention.
func (l *Logger) Warningf(format string, args ...any) { l.Logf(Warning, format, args...) }

// Logf writes one line at a level from Debug to Warning. Control characters are
// escaped, so text from a client can neither forge a line nor steer a terminal.
func (l *Logger) Logf(level Level, format string, args ...any) {
	if !l.Enabled(level) {
		return
	}
	message := fmt.Sprintf(format, args...)
	if len(message) > messageBytesMax {
		message = message[:messageBytesMax] + "..."
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	line := fmt.Appendf(nil, "%d:%c %s %c ", l.pid, l.role.Load(), time.Now().Format(timeLayout), levelMarks[level])
	line = append(appendEscaped(line, message), '\n')
	_, _ = l.w.Write(line) // A failing log has nowhere to report, and must not stop the server.
	if l.system != nil {
		_ = l.system[level](string(appendEscaped(nil, message)))
	}
}

func appendEscaped(dst []byte, text string) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && r != utf8.RuneError {
			dst = append(dst, text[:size]...)
		} else {
			quoted := strconv.Quote(text[:size])
			dst = append(dst, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
	return dst
}

// File is the path of a log file. Each Write opens it afresh, so that logrotate
// can move the file away without signalling the server.
type File string

// Write appends p, creating the file if needed. An empty p tests that it can.
func (path File) Write(p []byte) (int, error) {
	f, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return 0, err
	}
	n, err := f.Write(p)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return n, err
}
