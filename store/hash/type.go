package hash

import (
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/table"
)

// Type registers hashes with a store.
type Type struct{ collection.BoxedTable }

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeHash }

// Name implements store.Type.
func (Type) Name() string { return "hash" }

// Encoding implements store.Type.
func (Type) Encoding(k *store.Key) string {
	switch {
	case k.Boxed():
		return "hashtable"
	case k.Variant() == pairs:
		return "listpack"
	}
	return "listpackex"
}

// Digest implements store.Type.
func (Type) Digest(value store.Value, sum *digest.Sum) {
	var scratch listpack.Scratch
	v := viewOf(value)
	v.each(func(name, value Text, deadline int64) bool {
		var field digest.Sum
		field.Mix(name.Bytes(&scratch))
		if field.Mix(value.Bytes(&scratch)); deadline != store.NoDeadline {
			field.Xor([]byte("!!hexpire!!"))
		}
		sum.Xor(field[:])
		return true
	})
}

// valkeyNoDeadline is how rdbcodec.TypeHashValkey says that a field has none.
const valkeyNoDeadline = -1

// layout is the formats that list the fields one by one.
type layout struct {
	earliest int64 // no deadline is earlier; store.NoDeadline if there are none
}

func (l layout) Head(w *rdbcodec.Writer, count int) {
	switch {
	case l.earliest == store.NoDeadline:
		w.Begin(rdbcodec.TypeHash)
	case w.Format.Valkey():
		w.Begin(rdbcodec.TypeHashValkey)
	default:
		w.Begin(rdbcodec.TypeHashMetadata)
		w.Millis(l.earliest)
	}
	w.Length(uint64(count))
}

func (l layout) Entry(w *rdbcodec.Writer, e table.Entry) {
	l.field(w, collection.FromBytes(e.Key()), collection.FromBytes(e.Value()), e.Deadline())
}

func (l layout) field(w *rdbcodec.Writer, name, value Text, deadline int64) {
	timed, valkey := l.earliest != store.NoDeadline, w.Format.Valkey()
	if timed && !valkey {
		if deadline != store.NoDeadline {
			deadline += 1 - l.earliest
		}
		w.Length(uint64(deadline))
	}
	name.Save(w)
	if value.Save(w); timed && valkey {
		if deadline == store.NoDeadline {
			deadline = valkeyNoDeadline
		}
		w.Millis(deadline)
	}
}

// Save implements store.Type.
func (Type) Save(value store.Value, w *rdbcodec.Writer) {
	switch v := viewOf(value); {
	case v.boxed():
		collection.SaveTable(v.table, layout{v.table.Earliest()}, w)
	case value.Variant != triples:
		w.Begin(rdbcodec.TypeHashListpack)
		w.Listpack(v.body, v.count*v.stride)
	case v.hasDeadlines() && !w.Format.Valkey():
		w.Begin(rdbcodec.TypeHashListpackEx)
		w.Millis(firstDeadline(v.body))
		w.Listpack(v.body, v.count*v.stride)
	default:
		l := layout{firstDeadline(v.body)}
		l.Head(w, v.count)
		v.each(func(name, value Text, deadline int64) bool {
			l.field(w, name, value, deadline)
			return true
		})
	}
}

// Freeze implements store.Type.
func (Type) Freeze(value store.Value) store.Frozen {
	t := viewOf(value).table
	return collection.FreezeTable(t, layout{t.Earliest()})
}
