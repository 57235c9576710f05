package table

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"

	"github.com/kermes-db/kermes/store/arena"
)

const (
	bucketSize  = 64
	bucketSlots = 10
	emptyTag    = 0
)

// bucket is one cache line.
type bucket struct {
	tags      [bucketSlots]uint8
	deadlines uint16 // a bit for each slot whose entry has one
	// Entries that found the bucket full and went on: how many, and a one-byte
	// Bloom filter of them, which ends most failed searches here.
	overflowCount  uint8
	overflowFilter uint8
	refsHigh       [bucketSlots]uint8
	refsLow        [bucketSlots]uint32
}

var (
	_ [bucketSize]byte = [unsafe.Sizeof(bucket{})]byte{}
	_ [40]byte         = [arena.RefBits]byte{}
)

func (h Hash) tag() uint8       { return max(uint8(h), emptyTag+1) }
func (h Hash) filterBit() uint8 { return 1 << (h >> 8 & 7) }

// slotSet has bit 8i+7 for each slot i below 8, and bit 8(i-8)+6 for the rest.
type slotSet uint64

const (
	lowBits      = 0x0101010101010101
	lowSevenBits = 0x7f7f7f7f7f7f7f7f

	allSlots slotSet = 0x808080808080c0c0
)

func (s slotSet) rest() slotSet { return s & (s - 1) }

func (s slotSet) first() uint {
	bit := uint(bits.TrailingZeros64(uint64(s)))
	return bit>>3 | (^bit&1)<<3
}

// zeroBytes has the top bit of each byte that is zero in word.
func zeroBytes(word uint64) uint64 { return ^(word&lowSevenBits + lowSevenBits | word | lowSevenBits) }

func (b *bucket) match(tag uint8) slotSet {
	spread := lowBits * uint64(tag)
	return slotSet(zeroBytes(binary.LittleEndian.Uint64(b.tags[:])^spread) |
		zeroBytes(uint64(binary.LittleEndian.Uint16(b.tags[8:]))^spread)>>1&0x4040)
}

func (b *bucket) occupied() slotSet { return b.match(emptyTag) ^ allSlots }

func (b *bucket) ref(slot uint) arena.Ref {
	return arena.Ref(b.refsHigh[slot])<<32 | arena.Ref(b.refsLow[slot])
}

func (b *bucket) put(slot uint, tag uint8, ref arena.Ref, hasDeadline bool) {
	b.tags[slot], b.refsHigh[slot], b.refsLow[slot] = tag, uint8(ref>>32), uint32(ref)
	b.deadlines &^= 1 << slot
	if hasDeadline {
		b.deadlines |= 1 << slot
	}
}

func (b *bucket) remove(slot uint) {
	b.tags[slot] = emptyTag
	b.deadlines &^= 1 << slot
}

// A count that reaches its maximum stays there until the segment is rebuilt.
func (b *bucket) noteOverflow(hash Hash) {
	b.overflowFilter |= hash.filterBit()
	if b.overflowCount < math.MaxUint8 {
		b.overflowCount++
	}
}

func (b *bucket) forgetOverflow() {
	if b.overflowCount < math.MaxUint8 {
		b.overflowCount--
	}
	if b.overflowCount == 0 {
		b.overflowFilter = 0
	}
}

func (t Table) prefetchEntries(b *bucket, reach uintptr) {
	for used := b.occupied(); used != 0; used = used.rest() {
		arena.PrefetchPair(t.arena.Pointer(b.ref(used.first())), reach)
	}
}

// keyReach is how far into an entry a usual key ends, and entryReach a usual entry.
const (
	keyReach   = 24
	entryReach = 63
)
