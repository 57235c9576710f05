package store

import (
	"fmt"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/table"
)

// TypeID is a value type's number. These are Redis's, because digests include them.
type TypeID uint8

// The types.
const (
	TypeString TypeID = 0
	TypeList   TypeID = 1
	TypeSet    TypeID = 2
	TypeZset   TypeID = 3
	TypeHash   TypeID = 4
	TypeStream TypeID = 6

	typesMax = 16
)

// Variant is a number from 0 to 3 that a type keeps with each value, to tell
// its representations apart.
type Variant uint8

// Error is a refusal that goes to the client as it is, starting with its code.
type Error string

func (e Error) Error() string { return string(e) }

// ErrWrongType is the error for a key that holds another type than the command needs.
const ErrWrongType Error = "WRONGTYPE Operation against a key holding the wrong kind of value"

// Value is what a key holds, as its Type sees it.
type Value struct {
	Store   *Store
	Inline  []byte    // the data, when Box is 0
	Box     arena.Ref // the block that holds or leads to the data
	Type    TypeID
	Variant Variant
}

// Type is what the store needs to know of a kind of value. Methods that take a
// box are never called for inline values.
type Type interface {
	ID() TypeID
	// Name is the reply of TYPE.
	Name() string
	// Encoding is the reply of OBJECT ENCODING.
	Encoding(k *Key) string

	// Free releases part of a box, some tens of microseconds' worth, and reports
	// whether it is all gone. It is called again until it is.
	Free(s *Store, box arena.Ref) (done bool)
	// Copy returns an independent, unfrozen copy of a box.
	Copy(s *Store, box arena.Ref) arena.Ref
	// Compact passes some tens of microseconds' worth of the blocks that an
	// unfrozen box leads to through Arena.Relocate (for a table, Table.Compact),
	// and returns the cursor for the next call, or 0 when it has passed them all.
	// Since the last call the box may have moved or changed, or be another one.
	Compact(s *Store, box arena.Ref, cursor uint64) (next uint64)
	// Size is the bytes that a box takes, estimated from samples elements, or
	// measured on all when samples is 0. The box may just have been emptied.
	Size(s *Store, box arena.Ref, samples int) int
	// Digest adds the value to sum as Redis does.
	Digest(v Value, sum *digest.Sum)

	// Save writes a whole value, starting with w.Begin.
	Save(v Value, w *rdbcodec.Writer)
	// Freeze starts to save a boxed value as it is now, in steps between which
	// it may change. It must be quick whatever the size. A box is frozen once at
	// a time, and is not freed while it is.
	Freeze(v Value) Frozen
	// Loads reports whether Load understands a type code.
	Loads(code rdbcodec.Code, format rdbcodec.Format) bool
	// Load reads a value from untrusted bytes into k, which does not exist, and
	// leaves it so if the value is empty. Errors go to r; k may then hold anything
	// that Free can release.
	Load(k *Key, code rdbcodec.Code, r *rdbcodec.Reader)
}

// Frozen is a value on its way into a snapshot.
type Frozen interface {
	// Save writes the next part, until w.Len() reaches about limit, and reports
	// whether that was the last. The first call starts with w.Begin. It is called
	// until done, and by then has released what it held.
	Save(w *rdbcodec.Writer, limit int) (done bool)
}

// Indexed is a Type whose boxes find members through a table, which lets the
// store prefetch them.
type Indexed interface {
	Index(a *arena.Arena, box arena.Ref) table.Table
}

// Addressed is a Type whose boxes compute where a member is, which lets the store prefetch it.
type Addressed interface {
	// Locate returns the box itself for a member that is not there.
	Locate(a *arena.Arena, box arena.Ref, member []byte) arena.Ref
}

// Timed is a Type whose values have deadlines inside.
type Timed interface {
	// OnTimer is called once the time given to Key.SetTimer has passed. It does a
	// bounded amount of work, then deletes the key or sets its timer again.
	OnTimer(k *Key)
}

// TypeNamed returns the first type whose name is accepted.
func (s *Store) TypeNamed(accept func(name string) bool) (id TypeID, found bool) {
	for _, t := range s.types {
		if t != nil && accept(t.Name()) {
			return t.ID(), true
		}
	}
	return 0, false
}

// TypeOf returns the type with the given number.
func (s *Store) TypeOf(id TypeID) Type { return s.types[id] }

// Frozen returns what Freeze made of a box, if a snapshot is not done with it.
func (s *Store) Frozen(box arena.Ref) Frozen {
	if s.snapshot == nil {
		return nil
	}
	return s.snapshot.held[box].frozen
}

// Load reads a saved value into a key that does not exist. After an error, or
// an empty value, it still does not.
func (k *Key) Load(code rdbcodec.Code, r *rdbcodec.Reader) error {
	for _, t := range k.db.store.types {
		if t != nil && t.Loads(code, r.Format) {
			if t.Load(k, code, r); r.Err() != nil {
				k.Delete()
			}
			return r.Err()
		}
	}
	return fmt.Errorf("values of type %s are not supported", code.Describe(r.Format))
}

// Save writes the value of a key that exists.
func (k *Key) Save(w *rdbcodec.Writer) { k.valueType().Save(k.Value(), w) }

// TypeName is the reply of TYPE.
func (k *Key) TypeName() string {
	if !k.Exists() {
		return "none"
	}
	return k.valueType().Name()
}

// Encoding is the reply of OBJECT ENCODING for a key that exists.
func (k *Key) Encoding() string { return k.valueType().Encoding(k) }

// Size is the bytes that a key takes, with samples as in Type.Size.
func (k *Key) Size(samples int) int {
	size := k.db.keys.EntrySize(k.entry)
	if k.Boxed() {
		size += k.valueType().Size(k.db.store, k.Box(), samples)
	}
	return size
}

func (k *Key) valueType() Type { return k.db.store.types[k.Type()] }

// Digest adds the type, the value and whether there is a deadline to sum.
func (k *Key) Digest(sum *digest.Sum) {
	sum.MixNumber(uint32(k.Type()))
	k.valueType().Digest(k.Value(), sum)
	if k.Deadline() != NoDeadline {
		sum.Xor([]byte("!!expire!!"))
	}
}

// Digest is the reply of DEBUG DIGEST.
func (s *Store) Digest() (total digest.Sum) {
	for _, db := range s.dbs {
		if db.Len() == 0 {
			continue
		}
		total.MixNumber(uint32(db.id))
		for e := range db.keys.All {
			var sum digest.Sum
			k := Key{db: db, entry: e, body: e.Value()}
			sum.Mix(e.Key())
			k.Digest(&sum)
			total.Xor(sum[:])
		}
	}
	return total
}
