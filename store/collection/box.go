package collection

import (
	"iter"
	"math/bits"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// NewTable returns a box that is an empty table with room for count entries,
// which must be about to be added; see Expected.
func NewTable(a *arena.Arena, count int) (arena.Ref, table.Table) {
	box, header := arena.Make[table.Header](a)
	t := table.Init(a, header)
	t.Reserve(count)
	return box, t
}

// Expected is how many entries to make room for when a command names count
// members, which may all be the same.
func Expected(count int) int { return min(count, 1<<10) }

// Claimed is how many entries to make room for on the word of a saved value,
// whose count has only been held against the bytes that follow: 40 MB at most.
func Claimed(count int) int { return min(count, 1<<22) }

// OpenTable returns the table of a box that starts with its Header.
func OpenTable(a *arena.Arena, box arena.Ref) table.Table {
	return table.Open(a, arena.At[table.Header](a, box))
}

// TableOf returns the table of a boxed key.
func TableOf(k *store.Key) table.Table { return OpenTable(k.Store().Arena, k.Box()) }

// BoxedTable has the methods of store.Type and store.Indexed that deal with a
// box which starts with a table.Header. A type whose box leads to more than the
// table sees to the rest first.
type BoxedTable struct{}

// Index implements store.Indexed.
func (BoxedTable) Index(a *arena.Arena, box arena.Ref) table.Table { return OpenTable(a, box) }

// Free implements store.Type.
func (BoxedTable) Free(s *store.Store, box arena.Ref) bool {
	done := OpenTable(s.Arena, box).Free(nil)
	if done {
		s.Arena.Free(box)
	}
	return done
}

// Copy implements store.Type.
func (BoxedTable) Copy(s *store.Store, box arena.Ref) arena.Ref {
	clone := s.Arena.Clone(box)
	OpenTable(s.Arena, box).Clone(arena.At[table.Header](s.Arena, clone))
	return clone
}

// Compact implements store.Type.
func (BoxedTable) Compact(s *store.Store, box arena.Ref, cursor uint64) uint64 {
	return uint64(OpenTable(s.Arena, box).Compact(table.Cursor(cursor), nil))
}

// Size implements store.Type.
func (BoxedTable) Size(s *store.Store, box arena.Ref, samples int) int {
	return s.Arena.Size(box) + OpenTable(s.Arena, box).Size(samples)
}

// Layout is how a table is saved.
type Layout interface {
	// Head writes all that comes before the entries, starting with w.Begin.
	Head(w *rdbcodec.Writer, count int)
	Entry(w *rdbcodec.Writer, e table.Entry)
}

// SaveTable writes a whole table.
func SaveTable(t table.Table, layout Layout, w *rdbcodec.Writer) {
	layout.Head(w, t.Len())
	for e := range t.All {
		layout.Entry(w, e)
	}
}

// FreezeTable is SaveTable in steps, between which the table may change.
func FreezeTable(t table.Table, layout Layout) store.Frozen {
	t.Freeze()
	return &frozenTable{table: t, layout: layout, count: t.Len()}
}

type frozenTable struct {
	table  table.Table
	layout Layout
	count  int
	begun  bool
}

func (f *frozenTable) Save(w *rdbcodec.Writer, limit int) bool {
	if !f.begun {
		f.begun = true
		f.layout.Head(w, f.count)
	}
	// One segment a call, since passing entries that are newer than the walk writes nothing.
	f.table.Walk(func(e table.Entry) bool {
		f.layout.Entry(w, e)
		return w.Len() < limit
	})
	return !f.table.Walking()
}

// BatchMax is how many lookups in one table overlap their cache misses.
const BatchMax = 32

// LookAhead warms the cache for a loop that looks up every stride-th of args in
// a key's table, if it has one. The loop calls it each time, with its index.
func LookAhead(k *store.Key, args [][]byte, index, stride int) {
	if len(args) > stride && index%BatchMax == 0 {
		warmArgs(k, args[index:], stride)
	}
}

func warmArgs(k *store.Key, args [][]byte, stride int) {
	if !k.Exists() || !k.Boxed() {
		return
	}
	var probes [BatchMax]table.Probe
	t, count := TableOf(k), 0
	for i := 0; i < min(len(args), BatchMax); i += stride {
		probes[count].Start(t, t.Hash(args[i]))
		count++
	}
	follow(t, probes[:count])
}

// worthWarming reports whether a long series of lookups gains by prefetching. The first
// few bring most of a small table into the cache, and cutting up the others only costs.
func worthWarming(t table.Table) bool {
	const cachedEntriesMax = 4 << 10
	return t.Len() > cachedEntriesMax
}

// Warm warms the cache for looking up every stride-th text, up to BatchMax of them, as part of a long series.
func Warm(t table.Table, texts []Text, stride int) {
	if worthWarming(t) {
		new(Probes).Start(t, texts, stride)
	}
}

// Probes is room for Warm, for a caller that goes on to Finish the lookups.
type Probes [BatchMax]table.Probe

// Start is Warm.
func (p *Probes) Start(t table.Table, texts []Text, stride int) {
	var scratch listpack.Scratch
	count, warming := 0, worthWarming(t)
	for i := 0; i < len(texts) && count < BatchMax; i += stride {
		if hash := t.Hash(texts[i].Bytes(&scratch)); warming {
			p[count].Start(t, hash)
		} else {
			p[count].Aim(hash)
		}
		count++
	}
	if warming {
		follow(t, p[:count])
	}
}

// FindAll looks up to BatchMax texts up, and returns a bit for each that the table has,
// whose entry is then in entries. Ruling most others out first makes the branches of
// the searches predictable, even if every other text is missing.
func (p *Probes) FindAll(t table.Table, texts []Text, entries *[BatchMax]table.Entry) (found uint64) {
	p.Start(t, texts, 1)
	for i := range texts {
		found |= p[i].Guess(t) << i
	}
	var scratch listpack.Scratch
	for rest := found; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		if entries[i], _ = p[i].Finish(t, texts[i].Bytes(&scratch)); !entries[i].Exists() {
			found &^= 1 << i
		}
	}
	return found
}

// Those yields the places among the first count whose bit in found says present.
func Those(found uint64, count int, present bool) iter.Seq[int] {
	if !present {
		found ^= 1<<count - 1
	}
	return func(yield func(int) bool) {
		for rest := found; rest != 0 && yield(bits.TrailingZeros64(rest)); {
			rest &= rest - 1
		}
	}
}

func follow(t table.Table, probes []table.Probe) {
	for waiting := uint64(1)<<len(probes) - 1; waiting != 0; {
		for rest := waiting; rest != 0; rest &= rest - 1 {
			if i := bits.TrailingZeros64(rest); !probes[i].Step(t) {
				waiting &^= 1 << i
			}
		}
	}
}

// Scan passes about count entries from cursor on to visit, and returns the next cursor.
func Scan(t table.Table, cursor table.Cursor, count int, visit func(table.Entry)) table.Cursor {
	const step = 128
	var room [step + step/2]table.Entry
	for {
		var found []table.Entry
		found, cursor = t.Scan(cursor, min(count, step), room[:0])
		for _, e := range found {
			visit(e)
		}
		if count -= len(found); count <= 0 || cursor == 0 {
			return cursor
		}
	}
}
