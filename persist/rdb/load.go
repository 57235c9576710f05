package rdb

// Inserting a key misses the cache on its bucket, and that is most of the cost
// of loading. So the loader first reads ahead, on a Reader of its own over the
// bytes at hand, through a batch of keys whose values are a single string; it
// prefetches their buckets and only then loads the values. Whatever ends a batch
// (another kind of record, the end of the buffer, damage) is read in the plain
// way, which alone reports errors.

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

// reservedKeyBytes is the input that must exist for each key that a file's
// claim makes room for, which keeps that room smaller than the file.
const reservedKeyBytes = 12

// Options say how to load. The zero value is right for a whole file.
type Options struct {
	// Size is the input's size in bytes, which its own claims must not decide. If it is given, tables are sized in advance.
	Size int64
	// Merge lets a key replace one that exists, which is otherwise an error.
	Merge bool
	// Trial drops each key once it is loaded, to find out whether the file would load.
	Trial bool
	// SkipChecksum accepts any checksum.
	SkipChecksum bool
	// Progress, if set, is called between keys, after at most some dozens of them.
	// It may serve commands that leave the data alone. An error stops the load.
	Progress func(offset int64, keys int) error
}

// Loaded says what a file held.
type Loaded struct {
	Header
	// Libraries are the sources of the function libraries, for the caller to compile.
	Libraries []string
	// Keys were stored, Expired ones dropped, and Empty ones had no elements.
	Keys, Expired, Empty int
}

// record is what comes before a value.
type record struct {
	code     rdbcodec.Code
	name     []byte
	deadline int64
	idle     int64
	counter  int   // or noCounter
	valueAt  int64 // the offset in the input
}

const noCounter = -1

type loader struct {
	Options
	Loaded
	store      *store.Store
	db         *store.DB
	r          *rdbcodec.Reader
	reservable int64 // keys

	ahead rdbcodec.Reader
	batch [store.PrefetchMax]record
	names []byte
	key   store.Key // here, since a local one would be allocated for each key
}

// Load reads a file into a store, and leaves r after its last byte. Expired keys
// are dropped unless the store keeps them. Loading sends no events and counts as
// no change. After an error the store holds the keys before it.
func Load(s *store.Store, r *rdbcodec.Reader, options Options) (Loaded, error) {
	defer s.Quietly()()
	l := &loader{Options: options, store: s, db: s.DBs()[0], r: r, reservable: options.Size / reservedKeyBytes}
	l.Format = readSignature(r)
	for more := true; more && r.Err() == nil; {
		if l.loadBatch() < len(l.batch) && r.Err() == nil {
			more = l.loadRecord()
		}
		if l.Progress != nil && r.Err() == nil {
			r.Fail(l.Progress(r.Offset(), l.Keys+l.Expired))
		}
	}
	if errors.Is(r.Err(), io.ErrUnexpectedEOF) {
		return l.Loaded, fmt.Errorf("the data ends too soon, after offset %d: %w", r.Offset(), r.Err())
	}
	return l.Loaded, r.Err()
}

// isOneString reports whether values of a type are saved as a single string.
func isOneString(code rdbcodec.Code) bool {
	switch code {
	case rdbcodec.TypeString, rdbcodec.TypeSetIntset, rdbcodec.TypeSetListpack, rdbcodec.TypeHashListpack,
		rdbcodec.TypeZSetListpack, rdbcodec.TypeHashZiplist, rdbcodec.TypeZSetZiplist, rdbcodec.TypeListZiplist:
		return true
	}
	return false
}

// skipValue passes over a small value, and reports whether it was one.
func skipValue(r *rdbcodec.Reader, code rdbcodec.Code) bool {
	if code == rdbcodec.TypeListQuicklist2 {
		if nodes := r.Length(); nodes != 1 {
			return false
		}
		r.Length()
	} else if !isOneString(code) {
		return false
	}
	r.SkipString()
	return r.Err() == nil
}

func (l *loader) loadBatch() (count int) {
	l.ahead = *rdbcodec.NewReader(l.r.Buffered(), l.Format)
	ahead, prefetcher, start := &l.ahead, &l.store.Prefetcher, l.r.Offset()
	prefetcher.Reset()
	defer prefetcher.Reset()
	for l.names = l.names[:0]; count < len(l.batch); count++ {
		next := &l.batch[count]
		if next.readOpcodes(ahead); !next.code.IsType(l.Format) {
			break
		}
		l.readName(next, ahead)
		if next.valueAt = start + ahead.Offset(); !skipValue(ahead, next.code) {
			break
		}
		prefetcher.Add(l.db, next.name)
	}
	prefetcher.Run()
	for i := 0; i < count && l.r.Err() == nil; i++ {
		l.r.Raw(int(l.batch[i].valueAt - l.r.Offset()))
		l.loadKey(&l.batch[i])
	}
	return count
}

// readOpcodes reads up to a code that says nothing about the next key's deadline or use.
func (k *record) readOpcodes(r *rdbcodec.Reader) {
	for k.deadline, k.idle, k.counter = store.NoDeadline, 0, noCounter; ; {
		switch k.code = rdbcodec.Code(r.Byte()); k.code {
		case rdbcodec.OpExpireMillis:
			k.deadline = deadlineAt(r.Millis())
		case rdbcodec.OpExpireSeconds:
			k.deadline = deadlineAt(r.Seconds() * 1000)
		case rdbcodec.OpIdle:
			k.idle = int64(min(r.Length(), math.MaxInt64))
		case rdbcodec.OpFreq:
			k.counter = int(r.Byte())
		default:
			return
		}
	}
}

func deadlineAt(unixMillis int64) int64 {
	const none = -1
	if unixMillis == none {
		return store.NoDeadline
	}
	return max(unixMillis, store.NoDeadline+1)
}

func (l *loader) readName(k *record, r *rdbcodec.Reader) {
	start := len(l.names)
	l.names = append(l.names, r.String()...)
	k.name = l.names[start:]
}

// loadRecord reports whether more follow.
func (l *loader) loadRecord() (more bool) {
	r, next := l.r, &l.batch[0]
	if next.readOpcodes(r); r.Err() != nil {
		return false
	}
	switch next.code {
	case rdbcodec.OpEOF:
		l.verifyChecksum()
		return false
	case rdbcodec.OpAux:
		l.readField(r)
	case rdbcodec.OpSelectDB:
		l.selectDB(r.Length())
	case rdbcodec.OpResizeDB:
		keys := min(r.Length(), uint64(l.reservable))
		r.Length()
		l.reservable -= int64(keys)
		l.db.Reserve(int(keys))
	case rdbcodec.OpSlotInfo:
		_, _, _ = r.Length(), r.Length(), r.Length()
	case rdbcodec.OpFunction2:
		l.Libraries = append(l.Libraries, string(r.String()))
	default:
		if !next.code.IsType(l.Format) {
			refuseRecord(r, next.code)
			return false
		}
		l.names = l.names[:0]
		if l.readName(next, r); r.Err() == nil {
			l.loadKey(next)
		}
	}
	return true
}

func (l *loader) selectDB(id uint64) {
	if dbs := l.store.DBs(); id < uint64(len(dbs)) {
		l.db = dbs[id]
	} else if l.store.BySlot() {
		l.r.Fail(fmt.Errorf("it has data in database %d, but a cluster node has only database 0", id))
	} else {
		l.r.Fail(fmt.Errorf("it has data in database %d, but the setting 'databases' is %d", id, len(dbs)))
	}
}

func (l *loader) verifyChecksum() {
	const versionWithChecksum = 5
	if l.Format.Version < versionWithChecksum {
		return
	}
	computed := l.r.Checksum()
	if stored := uint64(l.r.Millis()); stored != 0 && stored != computed && !l.SkipChecksum {
		l.r.Fail(fmt.Errorf("RDB CRC error: the checksum is %016x, but the data's is %016x", stored, computed))
	}
}

func (l *loader) loadKey(next *record) {
	k := &l.key
	if k.Open(l.db, next.name, 0); k.Exists() {
		if !l.Merge {
			l.r.Corrupt("a second key " + rdbcodec.Quote(next.name))
			return
		}
		k.Delete()
	}
	if next.code == rdbcodec.TypeString {
		// With its deadline at once, which spares moving the entry.
		if value := l.r.String(); l.r.Err() == nil {
			str.Set(k, value, next.deadline)
		}
	} else if loadValue(k, next.code, l.r); k.Exists() && next.deadline != store.NoDeadline {
		k.SetDeadline(next.deadline)
	}
	switch {
	case l.r.Err() != nil:
		l.r.Blame(next.name)
	case !k.Exists():
		l.Empty++
	case l.store.Expired(next.deadline):
		k.Delete()
		l.Expired++
		l.db.PropagateExpiry("DEL").Arg(next.name) // Replicas that go on from this file still have it.
		l.store.Effects.CommitEach()
	case l.Trial:
		k.Delete()
		l.store.ReapAll()
	default:
		l.Keys++
		if next.idle != 0 {
			k.SetIdleSeconds(next.idle)
		}
		if next.counter != noCounter {
			k.SetFrequency(uint8(next.counter))
		}
	}
}
