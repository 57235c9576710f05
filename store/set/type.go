package set

import (
	"github.com/kermes-db/kermes/encoding/intset"
	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/table"
)

// Type registers sets with a store.
type Type struct{ collection.BoxedTable }

// ID implements store.Type.
func (Type) ID() store.TypeID { return store.TypeSet }

// Name implements store.Type.
func (Type) Name() string { return "set" }

// Encoding implements store.Type.
func (Type) Encoding(k *store.Key) string {
	switch {
	case k.Boxed():
		return "hashtable"
	case k.Variant() == listed:
		return "listpack"
	}
	return "intset"
}

// Digest implements store.Type.
func (Type) Digest(value store.Value, sum *digest.Sum) {
	var scratch listpack.Scratch
	v := viewOf(value)
	for m := range v.All {
		sum.Xor(m.Bytes(&scratch))
	}
}

// layout is rdbcodec.TypeSet.
type layout struct{}

func (layout) Head(w *rdbcodec.Writer, count int) {
	w.Begin(rdbcodec.TypeSet)
	w.Length(uint64(count))
}

func (layout) Entry(w *rdbcodec.Writer, e table.Entry) { w.String(e.Key()) }

// Save implements store.Type.
func (Type) Save(value store.Value, w *rdbcodec.Writer) {
	switch s, v := value.Store, viewOf(value); {
	case v.width != 0:
		w.Begin(rdbcodec.TypeSetIntset)
		whole := intset.Wrap(s.Buffer[:0], v.body, v.width)
		w.StringOf(whole)
		collection.KeepBuffer(s, whole)
	case !v.boxed && w.Format.Holds(rdbcodec.TypeSetListpack):
		w.Begin(rdbcodec.TypeSetListpack)
		w.Listpack(v.body, v.count)
	default:
		layout{}.Head(w, v.count)
		for m := range v.All {
			m.Save(w)
		}
	}
}

// Freeze implements store.Type.
func (Type) Freeze(value store.Value) store.Frozen {
	return collection.FreezeTable(viewOf(value).table, layout{})
}

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, _ rdbcodec.Format) bool {
	return code == rdbcodec.TypeSet || code == rdbcodec.TypeSetIntset || code == rdbcodec.TypeSetListpack
}

// Load implements store.Type.
func (Type) Load(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	switch s := k.Store(); code {
	case rdbcodec.TypeSetIntset:
		body, width, err := intset.Unwrap(r.String())
		if err != nil {
			r.Corrupt(err.Error())
			return
		}
		copy(k.PutInline(store.TypeSet, variantOf(width), len(body)), body)
		if !fitsIntset(s, intset.Count(body, width)) {
			toTable(k, 0)
		}
	case rdbcodec.TypeSetListpack:
		if pack := collection.LoadPack(r, 1); pack.Count > 0 {
			if pack.Put(k, store.TypeSet, listed); pack.Count > s.Settings.SetMaxListpackEntries {
				toTable(k, 0)
			}
		}
	default:
		loadMembers(k, r)
	}
}

func loadMembers(k *store.Key, r *rdbcodec.Reader) {
	count := r.Count()
	if count == 0 {
		return
	}
	if fitsIntset(k.Store(), count) {
		putIntset(k, nil)
	} else {
		toTable(k, collection.Claimed(count))
	}
	var batch collection.Batch
	batch.Borrow(k.Store())
	defer batch.Return(k.Store())
	for ; count > 0 && r.Err() == nil; batch.Reset() {
		for ; count > 0 && !batch.Full(); count-- {
			batch.Read(r)
		}
		if members := batch.Texts(); r.Err() == nil && addBatch(k, members) < len(members) {
			r.Corrupt("set with a duplicate member")
		}
	}
}

// addBatch adds at most collection.BatchMax members to a set that exists, and
// returns how many were new.
func addBatch(k *store.Key, members []Member) (added int) {
	if k.Boxed() {
		return addBatchToTable(k, members)
	}
	for _, m := range members {
		if Add(k, m) {
			added++
		}
	}
	return added
}

func addBatchToTable(k *store.Key, members []Member) (added int) {
	var probes collection.Probes
	var scratch listpack.Scratch
	t := collection.TableOf(k)
	probes.Start(t, members, 1)
	for i, m := range members {
		member := m.Bytes(&scratch)
		if e, hash := probes[i].Finish(t, member); !e.Exists() {
			k.Edit()
			t.Insert(member, hash, table.NoValue, table.NoDeadline)
			added++
		}
	}
	return added
}
