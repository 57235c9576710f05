package aof

// A base of commands is made from the same RDB stream as any other: a goroutine
// loads it into a store of its own, a few keys at a time, and spells those out.
// So value types need no second way to be frozen, at the price of a copy of the
// largest key. Types that no plain command rebuilds exactly go as RESTORE.

import (
	"bufio"
	"io"
	"runtime"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/str"
	"github.com/kermes-db/kermes/store/zset"
)

// commandArgsMax keeps the commands of a large collection quick to parse.
const commandArgsMax = 98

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
	s := &speller{store: store.New(f.Databases, f.Types...), out: bufio.NewWriterSize(file, blockBytes), selected: -1}
	defer s.store.Close()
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

type speller struct {
	store    *store.Store
	out      *bufio.Writer
	err      error
	selected int

	name  string // of the command being gathered
	key   []byte
	text  []byte // its further arguments, end to end
	ends  []int
	args  [][]byte
	spelt []byte
	room  listpack.Scratch
}

func (s *speller) write(data []byte) { _, s.err = s.out.Write(data) }

func (s *speller) command(name string, args ...[]byte) {
	s.spelt = resp.AppendCommand(s.spelt[:0], append([][]byte{[]byte(name)}, args...))
	s.write(s.spelt)
}

// drain writes the keys that have been loaded, and drops them.
func (s *speller) drain(int64, int) error {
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
			s.spellKey(&k)
		}
		s.store.Flush(db)
	}
	s.store.ReapAll()
	runtime.Gosched()
	return s.err
}

func (s *speller) spellKey(k *store.Key) {
	s.key = k.Name()
	switch k.Type() {
	case store.TypeString:
		s.command("SET", s.key, str.Bytes(k))
	case store.TypeList:
		s.spellList(&list.List{Key: *k})
	case store.TypeSet:
		s.spellSet(set.Read(k))
	case store.TypeZset:
		s.spellZset(k)
	case store.TypeHash:
		s.spellHash(k)
	default:
		var w rdbcodec.Writer
		k.Save(&w)
		s.command("RESTORE", s.key, []byte("0"), rdbcodec.Seal(w.Bytes(), w.Needed()))
	}
	s.endItems()
	if k.Deadline() != store.NoDeadline {
		s.command("PEXPIREAT", s.key, number.AppendInt(nil, k.Deadline()))
	}
}

// item adds one element's arguments to a command on the present key.
func (s *speller) item(name string, args ...[]byte) {
	if name != s.name || len(s.ends)+len(args) >= commandArgsMax || len(s.text) >= blockBytes {
		s.endItems()
	}
	s.name = name
	for _, arg := range args {
		s.text = append(s.text, arg...)
		s.ends = append(s.ends, len(s.text))
	}
}

func (s *speller) endItems() {
	if len(s.ends) == 0 {
		return
	}
	s.args = append(s.args[:0], s.key)
	start := 0
	for _, end := range s.ends {
		s.args, start = append(s.args, s.text[start:end]), end
	}
	s.command(s.name, s.args...)
	s.text, s.ends = s.text[:0], s.ends[:0]
}

func (s *speller) spellList(l *list.List) {
	cursor := l.From(list.Head)
	for range l.Len() {
		s.item("RPUSH", cursor.Next().Text(&s.room))
	}
}

func (s *speller) spellSet(members set.View) {
	for member := range members.All {
		s.item("SADD", member.Bytes(&s.room))
	}
}

func (s *speller) spellZset(k *store.Key) {
	z, _ := zset.Of(k) // The type is known.
	var digits []byte
	z.Range(0, z.Len(), false, func(member []byte, score float64) {
		digits = number.AppendFloat(digits[:0], score)
		s.item("ZADD", digits, member)
	})
}

func (s *speller) spellHash(k *store.Key) {
	var nameRoom listpack.Scratch
	fields := hash.Read(k)
	for name, value := range fields.All {
		s.item("HMSET", name.Bytes(&nameRoom), value.Bytes(&s.room))
	}
	if s.endItems(); k.Timer() == store.NoDeadline {
		return
	}
	for name := range fields.All {
		var field hash.Field
		if field.Find(k, name.Bytes(&nameRoom)); field.Deadline() != store.NoDeadline {
			s.command("HPEXPIREAT", s.key, number.AppendInt(nil, field.Deadline()), []byte("FIELDS"), []byte("1"), name.Bytes(&nameRoom))
		}
	}
}
