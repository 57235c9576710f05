// Package spell turns a key into the commands that rebuild it on any server.
// A type that no plain command rebuilds exactly goes as RESTORE.
package spell

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/str"
	"github.com/kermes-db/kermes/store/zset"
)

// A large collection is cut into commands of about these sizes, which are quick to parse.
const (
	commandArgsMax  = 98
	commandBytesMax = 256 << 10
)

// Speller needs only Emit to be set.
type Speller struct {
	// Emit takes one command. The arguments are valid until it returns.
	Emit func(name string, args ...[]byte)

	name string // of the command being gathered
	key  []byte
	text []byte // its further arguments, end to end
	ends []int
	args [][]byte
	room listpack.Scratch
}

// Spell emits the commands that make a key, with its deadline, where there is none of its name.
func (s *Speller) Spell(k *store.Key) {
	s.key = k.Name()
	switch k.Type() {
	case store.TypeString:
		s.Emit("SET", s.key, str.Bytes(k))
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
		s.Emit("RESTORE", s.key, []byte("0"), rdbcodec.Seal(w.Bytes(), w.Needed()))
	}
	s.endItems()
	if k.Deadline() != store.NoDeadline {
		s.Emit("PEXPIREAT", s.key, number.AppendInt(nil, k.Deadline()))
	}
}

// item adds one element's arguments to a command on the present key.
func (s *Speller) item(name string, args ...[]byte) {
	if name != s.name || len(s.ends)+len(args) >= commandArgsMax || len(s.text) >= commandBytesMax {
		s.endItems()
	}
	s.name = name
	for _, arg := range args {
		s.text = append(s.text, arg...)
		s.ends = append(s.ends, len(s.text))
	}
}

func (s *Speller) endItems() {
	if len(s.ends) == 0 {
		return
	}
	s.args = append(s.args[:0], s.key)
	start := 0
	for _, end := range s.ends {
		s.args, start = append(s.args, s.text[start:end]), end
	}
	s.Emit(s.name, s.args...)
	s.text, s.ends = s.text[:0], s.ends[:0]
}

func (s *Speller) spellList(l *list.List) {
	cursor := l.From(list.Head)
	for range l.Len() {
		s.item("RPUSH", cursor.Next().Text(&s.room))
	}
}

func (s *Speller) spellSet(members set.View) {
	for member := range members.All {
		s.item("SADD", member.Bytes(&s.room))
	}
}

func (s *Speller) spellZset(k *store.Key) {
	z, _ := zset.Of(k) // The type is known.
	var digits []byte
	z.Range(0, z.Len(), false, func(member []byte, score float64) {
		digits = number.AppendFloat(digits[:0], score)
		s.item("ZADD", digits, member)
	})
}

func (s *Speller) spellHash(k *store.Key) {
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
			s.Emit("HPEXPIREAT", s.key, number.AppendInt(nil, field.Deadline()), []byte("FIELDS"), []byte("1"), name.Bytes(&nameRoom))
		}
	}
}
