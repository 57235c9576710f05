package resp

import (
	"math/bits"
	"sync"
)

const (
	// Buffer sizes rise in quarters of a power of two, so a value of 1 MB and
	// its header take 1.25 MB rather than 2.
	classStepBits     = 2
	smallestClassBits = 9
	// Buffers above 2^largestClassBits bytes are left to the collector: they
	// are rare, and filling one costs far more than allocating it.
	largestClassBits = 24
	classCount       = (largestClassBits-smallestClassBits)<<classStepBits + 1
)

// A Pool recycles the buffers of one server's connections; the collector trims
// what stays unused. Get and Release may be called from any goroutine. Settle,
// like BulkBorrowed on the pool's Writers, belongs to a single one.
type Pool struct {
	classes   [classCount]sync.Pool
	borrowers []*Writer
}

// A Buffer is memory on loan from a Pool.
type Buffer struct {
	Bytes []byte
	home  *sync.Pool
	users int
}

// Get returns a buffer of at least size bytes. A nil Pool allocates.
func (p *Pool) Get(size int) *Buffer {
	if p == nil || size > 1<<largestClassBits {
		return &Buffer{Bytes: make([]byte, size), users: 1}
	}
	class, size := sizeClass(size)
	home := &p.classes[class]
	b, ok := home.Get().(*Buffer)
	if !ok {
		b = &Buffer{Bytes: make([]byte, size), home: home}
	}
	b.users = 1
	return b
}

func sizeClass(size int) (class, rounded int) {
	last := max(size, 1<<smallestClassBits) - 1
	shift := bits.Len(uint(last)) - 1 - classStepBits
	steps := last>>shift + 1
	return (shift+classStepBits-smallestClassBits-1)<<classStepBits + steps, steps << shift
}

// Release ends the loan. It does nothing to a nil Buffer.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	if b.users--; b.users == 0 && b.home != nil {
		b.home.Put(b)
	}
}

// Settle settles every Writer of the pool. With nothing borrowed it costs one
// comparison.
func (p *Pool) Settle() {
	if len(p.borrowers) > 0 {
		p.settleBorrowers()
	}
}

func (p *Pool) settleBorrowers() {
	for _, w := range p.borrowers {
		w.Settle()
		w.listed = false
	}
	clear(p.borrowers)
	p.borrowers = p.borrowers[:0]
}
