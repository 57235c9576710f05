package store

import (
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/table"
)

// expire deletes a key whose deadline has passed.
func (k *Key) expire() {
	k.db.store.Stats.ExpiredKeys++
	k.discard(event.Expired, "expired")
}

// expireHidden makes way for a new key, if HoldExpired has kept one of its name.
func (k *Key) expireHidden() {
	if e := k.db.keys.Find(k.name, k.hash); e.Exists() {
		k.setEntry(e)
		k.expire()
	}
}

// discard deletes a key that no command asked to delete.
func (k *Key) discard(class event.Class, eventName string) {
	k.db.store.discarding = true
	k.Announce()
	k.db.store.discarding = false
	k.freeBox()
	k.unlink()
	k.observed = false
	k.Notify(class, eventName)
	k.db.PropagateExpiry("DEL").Arg(k.name)
}

// Discarding tells an Observer that the key is expiring or being evicted.
func (s *Store) Discarding() bool { return s.discarding }

// ownName copies a name out of an entry that is about to be freed.
func (s *Store) ownName(e table.Entry) []byte {
	s.name = append(s.name[:0], e.Key()...)
	return s.name
}

func (db *DB) expireEntry(e table.Entry) {
	name := db.store.ownName(e)
	k := Key{db: db, name: name, hash: db.keys.HashOf(name), entry: e, body: e.Value()}
	k.expire()
}

// Sweep is the outcome of one step of active expiry.
type Sweep struct {
	Examined int  // deadlines looked at
	Expired  int  // those among them that had passed
	Due      bool // false when no deadline in the database can have passed
}

// HasDeadlines reports whether a key, or anything inside a value, has a deadline.
func (db *DB) HasDeadlines() bool { return db.keys.DeadlineCount()+db.timers.Len() > 0 }

// SweepKeys deletes the expired keys in the next part of the database that may
// have some: at most a few thousand. It leaves the rest of them for later once
// more returns false, since subscribers and observers can make each one costly.
func (db *DB) SweepKeys(more func() bool) Sweep {
	const keysPerLook = 64
	s := db.store
	sweep := s.findExpired(db.keys)
	s.garbage.deferAll = true
	for i, e := range s.entries {
		if i > 0 && i%keysPerLook == 0 && !more() {
			db.keys.Postpone(s.entries[i:])
			break
		}
		db.expireEntry(e)
		s.Stats.ExpiredKeysActive++
	}
	s.garbage.deferAll = false
	s.Effects.CommitEach()
	return sweep
}

func (s *Store) findExpired(t table.Table) (sweep Sweep) {
	s.entries = s.entries[:0]
	if !s.KeepExpired && !s.HoldExpired {
		s.entries, sweep.Examined, sweep.Due = t.Expired(s.now, s.entries)
	}
	sweep.Expired = len(s.entries)
	return sweep
}

// SweepTimers is SweepKeys for the deadlines inside values.
func (db *DB) SweepTimers(more func() bool) Sweep {
	s := db.store
	sweep := s.findExpired(db.timers)
	for i, e := range s.entries {
		if i > 0 && !more() {
			db.timers.Postpone(s.entries[i:])
			break
		}
		var k Key
		if k.Open(db, s.ownName(e), 0); k.Exists() {
			k.clearTimer()
			if timed, ok := k.valueType().(Timed); ok {
				timed.OnTimer(&k)
			}
		}
		s.Effects.CommitEach()
	}
	return sweep
}

// Timer is when the type's OnTimer is due for the key, or NoDeadline.
func (k *Key) Timer() int64 {
	if k.body.kind()&timerBit == 0 {
		return NoDeadline
	}
	return k.db.timers.Get(k.name).Deadline()
}

// SetTimer asks for the type's OnTimer to be called once a time has passed, or
// with NoDeadline for it not to be. The timer follows the value when that is
// renamed, moved or copied. Setting it is no change to the key.
func (k *Key) SetTimer(when int64) {
	if when == NoDeadline {
		k.clearTimer()
		return
	}
	timers := k.db.timers
	hash := timers.Hash(k.name)
	if k.body.kind()&timerBit != 0 {
		timers.SetDeadline(timers.Find(k.name, hash), hash, when)
		return
	}
	timers.Insert(k.name, hash, 0, when)
	k.body[0] |= byte(timerBit)
	k.db.timerCounts[k.Type()]++
}

func (k *Key) clearTimer() {
	if k.body.kind()&timerBit != 0 {
		k.removeTimer()
	}
}

func (k *Key) removeTimer() {
	timers := k.db.timers
	hash := timers.Hash(k.name)
	timers.Delete(timers.Find(k.name, hash), hash)
	k.body[0] &^= byte(timerBit)
	k.db.timerCounts[k.Type()]--
}
