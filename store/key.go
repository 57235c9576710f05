package store

import (
	"encoding/binary"

	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

// Key is a handle on one name in one database, whether or not a value is there.
// It stays valid while other keys change, but not once the same key is changed
// through another handle: a command that may name a key twice opens it again.
type Key struct {
	db       *DB
	name     []byte
	hash     table.Hash
	entry    table.Entry
	body     body
	observed bool
}

// Open points the handle at a key, deleting it first if it has expired.
func (k *Key) Open(db *DB, name []byte, access Access) {
	s := db.store
	if s.tapIn > 0 {
		if s.tapIn--; s.tapIn == 0 {
			s.callTap(db, name, access)
		}
	}
	k.db, k.name, k.observed = db, name, false
	if probe := s.Prefetcher.take(db.keys, name); probe != nil {
		k.entry, k.hash = probe.Finish(db.keys, name)
	} else {
		k.hash = db.keys.HashOf(name)
		k.entry = db.keys.Find(name, k.hash)
	}
	if k.entry.Exists() {
		k.body = k.entry.Value()
		if !k.entry.HasDeadline() || !s.Expired(k.entry.Deadline()) || access&EvenExpired != 0 {
			if access&Touch != 0 && s.usage.special {
				s.usage.touchSpecially(k.body)
			} else if access&Touch != 0 {
				k.body.setAccess(s.usage.fresh)
			}
			if access&Count != 0 {
				s.Stats.Hits++
			}
			return
		}
		if s.HoldExpired {
			k.entry = table.Entry{}
		} else {
			k.expire()
		}
	}
	k.body = nil
	if access&Count != 0 {
		s.Stats.Misses++
		k.Notify(event.KeyMiss, "keymiss")
	}
}

// DB is the key's database.
func (k *Key) DB() *DB { return k.db }

// Store is the key's store.
func (k *Key) Store() *Store { return k.db.store }

// Name is the slice that the key was opened with.
func (k *Key) Name() []byte { return k.name }

// Exists reports whether the key has a value. The accessors below need one.
func (k *Key) Exists() bool { return k.entry.Exists() }

// Expect returns ErrWrongType if the key exists with another type.
func (k *Key) Expect(id TypeID) error {
	if k.Exists() && k.Type() != id {
		return ErrWrongType
	}
	return nil
}

// Type is the type of the value.
func (k *Key) Type() TypeID { return k.body.typeID() }

// Variant is what the type stored with the value.
func (k *Key) Variant() Variant { return k.body.variant() }

// Boxed reports whether the value is in a box rather than inline.
func (k *Key) Boxed() bool { return k.body.boxed() }

// Box is the box of a boxed value. Call Edit before changing what it holds.
func (k *Key) Box() arena.Ref { return k.body.box() }

// Inline is the data of an inline value, valid until the key next changes.
// Call Edit before writing to it.
func (k *Key) Inline() []byte { return k.body[metaSize:] }

// Value is the value as its Type takes it.
func (k *Key) Value() Value { return k.body.value(k.db.store) }

// Deadline is when the key expires, or NoDeadline, which a missing key has too.
func (k *Key) Deadline() int64 {
	if !k.Exists() {
		return NoDeadline
	}
	return k.entry.Deadline()
}

// Notify sends a keyspace event about the key.
func (k *Key) Notify(class event.Class, name string) { k.db.Notify(class, name, k.name) }

// NotifySubkeys sends a keyspace event about some fields of the key.
func (k *Key) NotifySubkeys(class event.Class, name string, subkeys [][]byte) {
	if k.db.store.Notifies(class) {
		k.db.notify(class, name, k.name, subkeys)
	}
}

// Edit announces one change to the key. Every method that changes it does so
// itself; a type calls it before it writes to inline data or into a box, and
// only if something will really change.
func (k *Key) Edit() {
	s := k.db.store
	k.CountChanges(1)
	if s.snapshot != nil || len(s.observers) > 0 && !k.observed {
		k.Announce()
	}
	if s.usage.kind == LastChange && k.Exists() {
		k.body.setAccess(s.usage.fresh)
	}
}

// CountChanges adjusts the store's Changes, for a step that changed many
// elements or none that counts. What happens to the scratch key never does.
func (k *Key) CountChanges(delta int) {
	if k.db.id != scratchID {
		k.db.store.CountChanges(delta)
	}
}

// Preserve is Edit for a change that WATCH and client tracking do not see, as to
// a stream's consumer groups. Only a running snapshot is told; the caller counts it.
func (k *Key) Preserve() {
	if n := k.db.store.snapshot; n != nil && k.Exists() && k.db.keys.Pending(k.entry) {
		n.displace(k)
	}
}

// Wake tells the clients that are blocked on the key of such a change.
func (k *Key) Wake() {
	for _, o := range k.db.store.observers {
		if w, ok := o.(Waker); ok {
			w.KeyReady(k.db, k.name)
		}
	}
}

// Announce is Edit without counting a change, so nothing is propagated for it.
func (k *Key) Announce() {
	s := k.db.store
	k.Preserve()
	if !k.observed && k.db.id != scratchID {
		k.observed = true
		for _, o := range s.observers {
			o.KeyChanging(k.db, k.name)
		}
	}
}

// Splice replaces remove bytes of inline data, from offset on, by room for
// insert bytes, and returns that room.
func (k *Key) Splice(offset, remove, insert int) []byte {
	k.Edit()
	if remove != insert {
		k.setEntry(k.db.keys.Splice(k.entry, k.hash, metaSize+offset, remove, insert))
	}
	return k.body[metaSize+offset:][:insert]
}

func (k *Key) setEntry(e table.Entry) { k.entry, k.body = e, e.Value() }

// SetVariant changes the variant of a value that is being edited.
func (k *Key) SetVariant(variant Variant) {
	k.body[0] = byte(k.body.kind()&^variantMask | kindOf(0, variant))
}

// SetDeadline sets or removes the deadline of a key that exists.
func (k *Key) SetDeadline(deadline int64) {
	k.Edit()
	k.setEntry(k.db.keys.SetDeadline(k.entry, k.hash, deadline))
}

// PutInline creates the key, or gives its value another representation, and
// returns size bytes for the caller to fill. The deadline and timer stay; an
// old box is freed.
func (k *Key) PutInline(id TypeID, variant Variant, size int) []byte {
	return k.put(kindOf(id, variant), size, k.Deadline())
}

// PutBox is PutInline for a new box, which the key then owns.
func (k *Key) PutBox(id TypeID, variant Variant, box arena.Ref) {
	putRef(k.put(kindOf(id, variant)|boxedBit, boxSize, k.Deadline()), box)
}

// ReplaceInline is PutInline for a new value, as in SET: whatever the key held
// is gone, and the events for overwriting are sent.
func (k *Key) ReplaceInline(id TypeID, variant Variant, size int, deadline int64) []byte {
	return k.replace(kindOf(id, variant), size, deadline)
}

// ReplaceBox is ReplaceInline for a new box, which the key then owns.
func (k *Key) ReplaceBox(id TypeID, variant Variant, box arena.Ref, deadline int64) {
	putRef(k.replace(kindOf(id, variant)|boxedBit, boxSize, deadline), box)
}

func putRef(dst []byte, box arena.Ref) { binary.LittleEndian.PutUint64(dst, uint64(box)) }

func (k *Key) replace(newKind kind, size int, deadline int64) []byte {
	if k.Exists() {
		k.clearTimer()
		if k.db.store.Notifies(event.Overwritten | event.TypeChanged) {
			k.notifyOverwrite(k.Type(), TypeID(newKind&typeMask))
		}
	}
	return k.put(newKind, size, deadline)
}

// Recreate deletes the key and has create make it anew. Unlike with a
// replacement, the key is announced as new and the events for overwriting come
// last, as Redis has it for RENAME, COPY and RESTORE.
func (k *Key) Recreate(create func()) {
	if !k.Exists() {
		create()
		return
	}
	old := k.Type()
	k.Delete()
	k.CountChanges(-1)
	create()
	k.notifyOverwrite(old, k.Type())
}

func (k *Key) notifyOverwrite(old, current TypeID) {
	k.Notify(event.Overwritten, "overwritten")
	if old != current {
		k.Notify(event.TypeChanged, "type_changed")
	}
}

func (k *Key) put(newKind kind, size int, deadline int64) []byte {
	k.Edit()
	keys, access := k.db.keys, k.db.store.usage.fresh
	if k.Exists() {
		access = k.body.access()
		k.freeBox()
		newKind |= k.body.kind() & timerBit
		if len(k.body) != metaSize+size || deadline != k.entry.Deadline() {
			k.setEntry(keys.Rewrite(k.entry, k.hash, 0, len(k.body), metaSize+size, deadline))
		}
	} else {
		if k.db.store.HoldExpired {
			k.expireHidden()
		}
		k.setEntry(keys.Insert(k.name, k.hash, metaSize+size, deadline))
		k.db.countInSlot(k.hash, 1)
		k.Notify(event.NewKey, "new")
	}
	k.body.setMeta(newKind, access)
	return k.body[metaSize:]
}

func (k *Key) freeBox() {
	if k.Boxed() {
		k.db.store.FreeBox(k.Type(), k.Box())
	}
}

// Delete removes the key and reports whether it existed. It sends no event.
func (k *Key) Delete() bool {
	if !k.Exists() {
		return false
	}
	k.Edit()
	k.freeBox()
	k.unlink()
	return true
}

// DeleteAndNotify is Delete with the "del" event.
func (k *Key) DeleteAndNotify() bool {
	deleted := k.Delete()
	if deleted {
		k.Notify(event.Generic, "del")
	}
	return deleted
}

// DeleteEmptied is DeleteAndNotify for a collection that has lost its last
// element. That was the change, so this is not another.
func (k *Key) DeleteEmptied() {
	k.DeleteAndNotify()
	k.CountChanges(-1)
}

// unlink removes the entry and leaves its box alone.
func (k *Key) unlink() {
	k.clearTimer()
	k.db.keys.Delete(k.entry, k.hash)
	k.db.countInSlot(k.hash, -1)
	k.entry, k.body = table.Entry{}, nil
}

// Take replaces the key's value by that of another key, which is deleted.
func (k *Key) Take(source *Key, deadline int64) {
	source.Announce()
	k.imitate(source, deadline)
	if source.db.id != scratchID && k.db.store.usage.kind != LastChange {
		k.body.setAccess(source.body.access())
	}
	source.unlink()
}

// Become is PutInline or PutBox with the representation that was built on the scratch key.
func (k *Key) Become(scratch *Key) {
	data := scratch.Inline()
	copy(k.put(scratch.body.kind()&^timerBit, len(data), k.Deadline()), data)
	scratch.unlink()
}

// CopyFrom replaces the key's value by a copy of another key's.
func (k *Key) CopyFrom(source *Key, deadline int64) {
	k.imitate(source, deadline)
	if k.Boxed() {
		putRef(k.Inline(), k.valueType().Copy(k.db.store, source.Box()))
	}
}

func (k *Key) imitate(source *Key, deadline int64) {
	data := source.Inline()
	copy(k.replace(source.body.kind()&^timerBit, len(data), deadline), data)
	k.SetTimer(source.Timer())
}
