package lease

import (
	"math"

	"github.com/cespare/xxhash/v2"
)

// filter spares most writes a search of the leases. It counts the leased names by
// their hash, and may count too many but never too few.
type filter struct {
	counts [1 << 14]uint8
	// inexact is set when a count is stuck at its maximum, or a flush has left its names in.
	inexact bool
}

func (f *filter) countOf(name []byte) *uint8 {
	return &f.counts[xxhash.Sum64(name)%uint64(len(f.counts))]
}

func (f *filter) mayHold(name []byte) bool { return *f.countOf(name) != 0 }

func (f *filter) add(name []byte) {
	if count := f.countOf(name); *count < math.MaxUint8 {
		*count++
	}
}

func (f *filter) remove(name []byte) {
	if count := f.countOf(name); *count < math.MaxUint8 {
		*count--
	} else {
		f.inexact = true
	}
}

// emptied is called when no lease is left.
func (f *filter) emptied() {
	if f.inexact {
		*f = filter{}
	}
}
