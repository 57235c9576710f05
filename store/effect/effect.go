// Package effect is the one stream of deterministic commands that the
// append-only log and replicas are fed from.
//
// Effects gather while a client's command, transaction or script runs. Commit
// then appends them to each attached Log, as a transaction if there are several.
package effect

import (
	"github.com/kermes-db/kermes/encoding/number"
)

// Targets is a set of the readers of the stream.
type Targets uint8

// The readers.
const (
	AOF Targets = 1 << iota
	Replicas

	All = AOF | Replicas
)

// AnyDB is the database of an effect that needs no SELECT, such as PUBLISH.
const AnyDB = -1

// retainedBytesMax is the largest buffer kept from one commit to the next.
const retainedBytesMax = 1 << 20

// Log receives effects as RESP commands. Its owner takes them from Bytes.
type Log struct {
	Bytes []byte

	target   Targets
	selected int
}

// Reselect makes the next effect start with a SELECT, for a reader that joins there.
func (l *Log) Reselect() { l.selected = AnyDB }

// Selected is the database of the last SELECT, or AnyDB.
func (l *Log) Selected() int { return l.selected }

// Stream gathers effects. The zero Stream has no Log and drops them at no cost.
type Stream struct {
	// Muted are the targets that effects begun now do not reach.
	Muted Targets

	logs     []*Log
	attached Targets
	pending  []pending
	args     []byte // the arguments of all pending effects, encoded
}

type pending struct {
	db       int
	argCount int
	start    int
	targets  Targets
}

// Attach returns a new Log that gets the effects for target from now on.
func (s *Stream) Attach(target Targets) *Log {
	log := &Log{target: target, selected: AnyDB}
	s.logs = append(s.logs, log)
	s.attached |= target
	return log
}

// Detach stops feeding a Log.
func (s *Stream) Detach(log *Log) {
	kept := s.logs[:0]
	s.attached = 0
	for _, other := range s.logs {
		if other != log {
			kept, s.attached = append(kept, other), s.attached|other.target
		}
	}
	s.logs = kept
}

// Active reports whether an effect begun now would reach anyone.
func (s *Stream) Active() bool { return s.attached&^s.Muted != 0 }

// Builder adds arguments to the effect that was begun last. When nobody reads
// the stream its methods do nothing.
type Builder struct{ s *Stream }

// Begin starts an effect with the name of its command.
func (s *Stream) Begin(db int, name string) Builder {
	if !s.Active() {
		return Builder{}
	}
	return s.begin(db).Word(name)
}

// BeginUnmuted is Begin for an effect that Muted does not hold back.
func (s *Stream) BeginUnmuted(db int, name string) Builder {
	muted := s.Muted
	s.Muted = 0
	b := s.Begin(db, name)
	s.Muted = muted
	return b
}

// Repeat adds a command as it is.
func (s *Stream) Repeat(db int, args [][]byte) {
	if s.Active() {
		s.begin(db).Args(args)
	}
}

func (s *Stream) begin(db int) Builder {
	s.pending = append(s.pending, pending{db: db, start: len(s.args), targets: All &^ s.Muted})
	return Builder{s}
}

// Arg adds an argument.
func (b Builder) Arg(arg []byte) Builder {
	if b.s != nil {
		b.s.add(arg)
	}
	return b
}

// Args adds several arguments.
func (b Builder) Args(args [][]byte) Builder {
	if b.s != nil {
		for _, arg := range args {
			b.s.add(arg)
		}
	}
	return b
}

// Word adds a keyword.
func (b Builder) Word(word string) Builder {
	if b.s != nil {
		b.s.add([]byte(word))
	}
	return b
}

// Int adds an integer.
func (b Builder) Int(n int64) Builder {
	if b.s != nil {
		b.s.addInt(n)
	}
	return b
}

func (s *Stream) addInt(n int64) {
	var digits [20]byte
	s.add(number.AppendInt(digits[:0], n))
}

func (s *Stream) add(arg []byte) {
	s.pending[len(s.pending)-1].argCount++
	s.args = appendBulk(s.args, arg)
}

func appendHeader(dst []byte, kind byte, length int) []byte {
	return append(number.AppendInt(append(dst, kind), int64(length)), '\r', '\n')
}

func appendBulk(dst, arg []byte) []byte {
	return append(append(appendHeader(dst, '$', len(arg)), arg...), '\r', '\n')
}

// Pending reports whether there is anything to commit.
func (s *Stream) Pending() bool { return len(s.pending) > 0 }

// Commit hands the gathered effects to the logs as one atomic unit.
func (s *Stream) Commit() {
	if s.Pending() {
		s.commit(len(s.pending) > 1)
	}
}

// CommitEach hands them over one by one, for effects that have nothing to do
// with each other, such as the keys that one SCAN finds expired.
func (s *Stream) CommitEach() {
	if s.Pending() {
		s.commit(false)
	}
}

func (s *Stream) commit(atomic bool) {
	for _, log := range s.logs {
		s.feed(log, atomic)
	}
	s.Discard()
}

// Discard drops the gathered effects.
func (s *Stream) Discard() {
	s.pending, s.args = s.pending[:0], s.args[:0]
	if cap(s.args) > retainedBytesMax {
		s.pending, s.args = nil, nil
	}
}

func (s *Stream) feed(log *Log, atomic bool) {
	inTransaction := false
	for i, p := range s.pending {
		if p.targets&log.target == 0 {
			continue
		}
		if atomic && !inTransaction {
			log.Bytes, inTransaction = append(log.Bytes, "*1\r\n$5\r\nMULTI\r\n"...), true
		}
		if p.db != AnyDB && p.db != log.selected {
			var digits [20]byte
			log.Bytes = appendBulk(append(log.Bytes, "*2\r\n$6\r\nSELECT\r\n"...), number.AppendInt(digits[:0], int64(p.db)))
			log.selected = p.db
		}
		end := len(s.args)
		if i+1 < len(s.pending) {
			end = s.pending[i+1].start
		}
		log.Bytes = append(appendHeader(log.Bytes, '*', p.argCount), s.args[p.start:end]...)
	}
	if inTransaction {
		log.Bytes = append(log.Bytes, "*1\r\n$4\r\nEXEC\r\n"...)
	}
}
