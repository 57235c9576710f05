package store

import "math/rand/v2"

// Usage is what the three spare bytes of each key record, for eviction.
type Usage uint8

// The kinds of record. After a switch the old ones read as nonsense until the keys are next used.
const (
	// LastUse is the time of the last read or write.
	LastUse Usage = iota
	// LastChange is the time of the last write.
	LastChange
	// Frequency is a counter that grows with the logarithm of the uses and decays with time.
	Frequency
)

// stamp is 24 bits: for Frequency 16 of minutes and the counter, and otherwise
// seconds, which wrap after 194 days. Both are as in Redis, and so fit its files.
type stamp uint32

const (
	stampMask   = 1<<24 - 1
	counterBits = 8
	counterMax  = 1<<counterBits - 1
	minutesMask = stampMask >> counterBits
	// counterStart lets a new key live long enough to be used.
	counterStart = 5
)

// usage keeps the stamps.
type usage struct {
	kind Usage
	// special is whether a lookup does anything other than store fresh.
	special bool
	noTouch bool
	fresh   stamp // that of a key made now

	logFactor, decayMinutes int
}

// TrackUsage says what is recorded from now on. The numbers are lfu-log-factor and lfu-decay-time.
func (s *Store) TrackUsage(kind Usage, logFactor, decayMinutes int) {
	u := &s.usage
	u.kind, u.logFactor, u.decayMinutes = kind, logFactor, decayMinutes
	s.SetNoTouch(u.noTouch)
	s.SetNow(s.now)
}

// Usage is what is being recorded.
func (s *Store) Usage() Usage { return s.usage.kind }

// SetNoTouch makes lookups leave the records alone, or not, and returns what it was before.
func (s *Store) SetNoTouch(noTouch bool) (was bool) {
	u := &s.usage
	was, u.noTouch = u.noTouch, noTouch
	u.special = u.kind != LastUse || noTouch
	return was
}

func (u *usage) setNow(unixMillis int64) {
	if u.fresh = stamp(unixMillis/1000) & stampMask; u.kind == Frequency {
		u.fresh = stamp(unixMillis/60_000)&minutesMask<<counterBits | counterStart
	}
}

func (u *usage) touchSpecially(b body) {
	if u.kind != Frequency || u.noTouch {
		return
	}
	counter := u.frequency(b.access())
	odds := uint64(max(counter-counterStart, 0))*uint64(u.logFactor) + 1
	if counter < counterMax && (odds == 1 || rand.Uint64N(odds) == 0) {
		counter++
	}
	b.setAccess(u.withFrequency(counter))
}

func (u *usage) withFrequency(counter int) stamp { return u.fresh&^counterMax | stamp(counter) }

func (u *usage) idleMinutes(at stamp) int {
	return int((u.fresh>>counterBits - at>>counterBits) & minutesMask)
}

func (u *usage) frequency(at stamp) int {
	counter := int(at & counterMax)
	if minutes := u.idleMinutes(at); minutes > 0 && u.decayMinutes > 0 {
		return max(counter-minutes/u.decayMinutes, 0)
	}
	return counter
}

func (u *usage) idleSeconds(at stamp) int64 { return int64((u.fresh - at) & stampMask) }

// coldness is higher for a key that is less worth keeping.
func (u *usage) coldness(at stamp) int64 {
	if u.kind == Frequency {
		return int64(counterMax-u.frequency(at))<<16 | int64(u.idleMinutes(at))
	}
	return u.idleSeconds(at)
}

// IdleSeconds is the time since the key was last used. It means nothing under Frequency.
func (k *Key) IdleSeconds() int64 { return k.db.store.usage.idleSeconds(k.body.access()) }

// Frequency is the key's counter, from 0 to 255. It means something only under Frequency.
func (k *Key) Frequency() int { return k.db.store.usage.frequency(k.body.access()) }

// SetIdleSeconds backdates the key's last use, unless that is not recorded.
func (k *Key) SetIdleSeconds(seconds int64) {
	if u := &k.db.store.usage; u.kind != Frequency {
		k.body.setAccess((u.fresh - stamp(min(seconds, stampMask))) & stampMask)
	}
}

// SetFrequency sets the key's counter, unless that is not recorded.
func (k *Key) SetFrequency(counter uint8) {
	if u := &k.db.store.usage; u.kind == Frequency {
		k.body.setAccess(u.withFrequency(int(counter)))
	}
}
