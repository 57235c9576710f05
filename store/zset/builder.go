package zset

import (
	"encoding/binary"

	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/arena"
	"github.com/kermes-db/kermes/store/table"
)

// Builder makes a whole set from members in any order, sorting them once. It
// uses Store.Buffer, and must be finished.
//
// Members wait in the buffer, each as its score, hash, length and bytes. Those
// of a small set stay there to the end. Those of a large one go into its table
// in batches, by which time their buckets have arrived from memory.
type Builder struct {
	store    *store.Store
	expected int
	valueMax int
	// verbatim keeps the sign of a zero in a packed set, as Redis does in a listpack from a file.
	verbatim bool

	slots    []slot // in the arena; a place is an offset in the buffer, or an entry
	slotsRef arena.Ref
	entered  int // slots whose members are in the table
	boxRef   arena.Ref

	longest, memberBytes int
	duplicate            bool
}

const (
	waitingHashAt   = scoreSize
	waitingLengthAt = waitingHashAt + 8
	waitingMemberAt = waitingLengthAt + 4

	batchMembers = 32
	// batchBytesMax keeps the buffer small when members are huge.
	batchBytesMax = 1 << 20
)

// NewBuilder starts a set of about expected members. Memory is reserved for
// them, so that must not be a number that a client or file merely claims.
func NewBuilder(s *store.Store, expected int) Builder {
	s.Buffer = s.Buffer[:0]
	b := Builder{store: s, expected: expected, valueMax: s.Settings.ZsetMaxListpackValue}
	b.reserveSlots(max(expected, 1))
	return b
}

func (b *Builder) reserveSlots(capacity int) {
	a := b.store.Arena
	ref := a.Alloc(capacity * arena.SizeOf[slot]())
	slots := arena.Slice[slot](a, ref, capacity)
	if b.slots = slots[:copy(slots, b.slots)]; b.slotsRef != 0 {
		a.Free(b.slotsRef)
	}
	b.slotsRef = ref
}

// Add adds a member that the set does not have yet, with a score that is not NaN.
func (b *Builder) Add(member []byte, score float64) {
	count := len(b.slots)
	if count == cap(b.slots) {
		b.reserveSlots(2 * count)
	}
	b.longest, b.memberBytes = max(b.longest, len(member)), b.memberBytes+len(member)
	var head [waitingMemberAt]byte
	putScore(head[:], score)
	binary.LittleEndian.PutUint32(head[waitingLengthAt:], uint32(len(member)))
	b.slots = b.slots[:count+1]
	b.slots[count] = slot{orderOf(score), uint64(len(b.store.Buffer))}
	b.store.Buffer = append(append(b.store.Buffer, head[:]...), member...)
	if !b.packable() && (count+1-b.entered >= batchMembers || len(b.store.Buffer) > batchBytesMax) {
		b.enterWaiting()
	}
}

func (b *Builder) variant() store.Variant {
	if len(b.slots) > b.store.Settings.ZsetMaxListpackEntries || b.longest > b.valueMax {
		return asSkiplist
	}
	return asListpack
}

func (b *Builder) packable() bool {
	return b.variant() == asListpack && len(b.slots) <= packedCountMax && b.longest <= packedMemberMax
}

func (b *Builder) waitingMember(place uint64) []byte {
	waiting := b.store.Buffer[place:]
	return waiting[waitingMemberAt:][:binary.LittleEndian.Uint32(waiting[waitingLengthAt:])]
}

func (b *Builder) enterWaiting() {
	a, buffer := b.store.Arena, b.store.Buffer
	if b.boxRef == 0 {
		var made *box
		b.boxRef, made = arena.Make[box](a)
		table.Init(a, &made.members).Reserve(max(b.expected, len(b.slots)))
	}
	box, waiting := openBox(a, b.boxRef), b.slots[b.entered:]
	t := box.table()
	for _, s := range waiting {
		hash := t.Hash(b.waitingMember(s.place))
		binary.LittleEndian.PutUint64(buffer[s.place+waitingHashAt:], uint64(hash))
		new(table.Probe).Start(t, hash)
	}
	for _, s := range waiting {
		member, hash := b.waitingMember(s.place), table.Hash(binary.LittleEndian.Uint64(buffer[s.place+waitingHashAt:]))
		if t.Find(member, hash).Exists() {
			b.duplicate = true
			continue
		}
		b.slots[b.entered] = slot{s.order, uint64(box.newEntry(member, hash, getScore(buffer[s.place:])))}
		b.entered++
	}
	if b.slots, b.store.Buffer = b.slots[:b.entered], buffer[:0]; cap(buffer) > 2*batchBytesMax {
		b.store.Buffer = nil
	}
}

func (b *Builder) finishBox() arena.Ref {
	a := b.store.Arena
	b.enterWaiting()
	sortSlots(a, b.slots, func(ref uint64) []byte { return table.EntryAt(a, arena.Ref(ref)).Key() })
	box := openBox(a, b.boxRef)
	box.list = newSkiplist(a, b.slots)
	box.changed()
	a.Free(b.slotsRef)
	return b.boxRef
}

// Finish gives the set to a key that does not exist, and leaves it so if the set is empty.
func (b *Builder) Finish(k *store.Key) {
	if len(b.slots) > 0 && (b.boxRef != 0 || !b.packable()) {
		k.PutBox(store.TypeZset, b.variant(), b.finishBox())
		return
	}
	if len(b.slots) > 0 {
		b.pack(k)
	}
	b.store.Arena.Free(b.slotsRef)
}

func (b *Builder) packedScore(s slot) float64 {
	if b.verbatim {
		return getScore(b.store.Buffer[s.place:])
	}
	return s.order.score()
}

func (b *Builder) pack(k *store.Key) {
	sortSlots(b.store.Arena, b.slots, b.waitingMember)
	count, width := len(b.slots), 0
	for _, s := range b.slots {
		width = max(width, widthOf(b.packedScore(s)))
	}
	p := newPacked(k.PutInline(store.TypeZset, asListpack, packedSize(count, width, b.memberBytes)), count, width)
	at := spot{0, p.membersAt()}
	for _, s := range b.slots {
		member := b.waitingMember(s.place)
		p.set(at, member, b.packedScore(s))
		at = spot{at.rank + 1, at.offset + len(member)}
	}
}

// Result is Finish on the store's scratch key, and returns that with the set's length.
func (b *Builder) Result() (built store.Key, length int) {
	built = b.store.Scratch()
	b.Finish(&built)
	return built, Set{key: &built}.Len()
}
