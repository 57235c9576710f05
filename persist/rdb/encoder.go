package rdb

import (
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// Contents says what goes into a body besides the keys.
type Contents struct {
	Format rdbcodec.Format
	// Libraries are the sources of the function libraries.
	Libraries []string
	// NoKeys leaves only the libraries.
	NoKeys bool
	// IdleTimes keeps each key's last use, for servers that evict by it. Use
	// counters are kept whenever the store has them.
	IdleTimes bool
}

// Encoder writes a body that holds the store as it was when the Encoder was made.
type Encoder struct {
	// Out gathers the body. The caller empties it with Swap.
	Out rdbcodec.Writer
	// Keys counts those that were begun, out of KeysTotal.
	Keys, KeysTotal int

	snapshot  *store.Snapshot // nil when no key is left
	before    func(store.Record)
	idleTimes bool
	counters  bool
	selected  int
	sizes     map[int]dbSize // of the databases that have not been selected yet
}

type dbSize struct{ keys, deadlines int }

// NewEncoder fixes the moment. Unless the store has no keys, it must not have a
// snapshot under way, and the Encoder must be stepped to its end.
func NewEncoder(s *store.Store, contents Contents) *Encoder {
	e := &Encoder{idleTimes: contents.IdleTimes, counters: s.Usage() == store.Frequency, selected: -1, sizes: map[int]dbSize{}}
	e.Out.Format, e.before = contents.Format, e.beginKey
	writeLibraries(&e.Out, contents.Libraries)
	for _, db := range s.DBs() {
		if db.Len() > 0 && !contents.NoKeys {
			e.sizes[db.ID()] = dbSize{db.Len(), db.DeadlineCount()}
			e.KeysTotal += db.Len()
		}
	}
	if e.KeysTotal > 0 {
		e.snapshot = s.BeginSnapshot()
	}
	return e
}

func writeLibraries(w *rdbcodec.Writer, sources []string) {
	for _, source := range sources {
		w.Opcode(rdbcodec.OpFunction2)
		w.String([]byte(source))
	}
}

// Step writes until Out holds about limit bytes, or for about a hundred
// microseconds, and reports whether the body is complete. Data that the format
// cannot hold fails Out.
func (e *Encoder) Step(limit int) (done bool) {
	if e.snapshot != nil && e.snapshot.Step(&e.Out, limit, e.before) {
		e.snapshot = nil
	}
	return e.snapshot == nil
}

func (e *Encoder) beginKey(record store.Record) {
	e.Keys++
	if record.DB != e.selected {
		e.selectDB(record.DB)
	}
	if record.Deadline != store.NoDeadline {
		e.Out.Byte(byte(rdbcodec.OpExpireMillis))
		e.Out.Millis(record.Deadline)
	}
	if e.counters {
		e.Out.Byte(byte(rdbcodec.OpFreq))
		e.Out.Byte(record.Frequency)
	} else if e.idleTimes {
		e.Out.Byte(byte(rdbcodec.OpIdle))
		e.Out.Length(uint64(record.IdleSeconds))
	}
}

func (e *Encoder) selectDB(db int) {
	e.selected = db
	e.Out.Opcode(rdbcodec.OpSelectDB)
	e.Out.Length(uint64(db))
	if size, first := e.sizes[db]; first {
		delete(e.sizes, db)
		e.Out.Opcode(rdbcodec.OpResizeDB)
		e.Out.Length(uint64(size.keys))
		e.Out.Length(uint64(size.deadlines))
	}
}
