package aof

// A base of commands is made from the same RDB stream as any other: a goroutine
// loads it into a store of its own, a few keys at a time, and spells those out.
// So value types need no second way to be frozen, at the price of a copy of the
// largest key.

import (
	"bufio"
	"io"
	"runtime"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/persist/spell"
	"github.com/kermes-db/kermes/store"
)

// CommandForm is what it takes to write a base as commands.
type CommandForm struct {
	Databases int
	Types     []store.Type
	Settings  store.Settings
	// Timestamp, in Unix seconds, opens the file unless it is 0.
	Timestamp int64
}

type translator struct {
	*io.PipeWriter
	file Destination
	done chan error
}

func (f *CommandForm) translateInto(file Destination) Destination {
	snapshot, input := io.Pipe()
	t := &translator{PipeWriter: input, file: file, done: make(chan error, 1)}
	go func() {
		err := f.translate(snapshot, file)
		snapshot.CloseWithError(err)
		t.done <- err
	}()
	return t
}

func (t *translator) wait() error {
	_ = t.Close() // A pipe's cannot fail.
	return <-t.done
}

func (t *translator) Commit() error {
	if err := t.wait(); err != nil {
		t.file.Abort()
		return err
	}
	return t.file.Commit()
}

func (t *translator) Abort() {
	_ = t.wait()
	t.file.Abort()
}

func (f *CommandForm) translate(snapshot io.Reader, file io.Writer) error {
	s := &transcriber{store: store.New(f.Databases, f.Types...), out: bufio.NewWriterSize(file, blockBytes), selected: -1}
	defer s.store.Close()
	s.keys.Emit = s.command
	s.store.Settings, s.store.KeepExpired = f.Settings, true
	if f.Timestamp != 0 {
		s.write(annotation(f.Timestamp))
	}
	loaded, err := rdb.Load(s.store, rdbcodec.NewStreamReader(snapshot, rdbcodec.UnknownSize), rdb.Options{Progress: s.drain})
	if err != nil {
		return err
	}
	for _, source := range loaded.Libraries {
		s.command("FUNCTION", []byte("LOAD"), []byte(source))
	}
	return s.out.Flush()
}

type transcriber struct {
	store    *store.Store
	out      *bufio.Writer
	err      error
	selected int
	spelt    []byte
	keys     spell.Speller
}

func (s *transcriber) write(data []byte) { _, s.err = s.out.Write(data) }

func (s *transcriber) command(name string, args ...[]byte) {
	s.spelt = resp.AppendCommand(s.spelt[:0], append([][]byte{[]byte(name)}, args...))
	s.write(s.spelt)
}

// drain writes the keys that have been loaded, and drops them.
func (s *transcriber) drain(int64, int) error {
	for _, db := range s.store.DBs() {
		if db.Len() == 0 {
			continue
		}
		if db.ID() != s.selected {
			s.selected = db.ID()
			s.command("SELECT", number.AppendInt(nil, int64(db.ID())))
		}
		for name := range db.Names {
			k := db.Peek(name)
			s.keys.Spell(&k)
		}
		s.store.Flush(db)
	}
	s.store.ReapAll()
	runtime.Gosched()
	return s.err
}
