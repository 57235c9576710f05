package memory

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// heapFloorBytes keeps the collector from running every few megabytes, which it
	// would since the data is not on the Go heap. The floor is never touched, so it
	// takes no real memory.
	heapFloorBytes = 16 << 20

	trimPeriod = time.Second
	// trimGainMin is the least that is worth a collection.
	trimGainMin = 1 << 20
	// trimPeriodsMax is the longest wait for another try at a heap that is all in use.
	trimPeriodsMax = 32
	// poolCollections is how many collections a pooled buffer outlives.
	poolCollections = 2
)

// Heap is Go's own heap, which holds buffers, connections and scripts.
type Heap struct{ floor []byte }

// Stats returns the bytes of its objects, garbage included, and how many were ever made.
func (h *Heap) Stats() (bytes, allocations int64) {
	// Unlike runtime.ReadMemStats this does not stop the world.
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/allocs:objects"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()) - int64(len(h.floor)), int64(samples[1].Value.Uint64())
}

// Tend gives the heap its floor and returns what a burst has left on it
// to the system, until stop is closed. By itself the runtime would take minutes,
// since nothing makes an idle program collect. It affects the whole process.
func (h *Heap) Tend(stop <-chan struct{}) {
	h.floor = make([]byte, heapFloorBytes)
	go trimUntil(stop)
}

func trimUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(trimPeriod)
	defer ticker.Stop()
	size, collections := readHeap()
	for t := (trimmer{empty: size, size: size, collections: collections}); ; {
		select {
		case <-stop:
			return
		case <-ticker.C:
			t.tick()
		}
	}
}

type trimmer struct {
	empty, size, collections int64
	fruitless                int // trims in a row that won nothing
	rest                     int // periods
}

func (t *trimmer) tick() {
	size, collections := readHeap()
	collecting := collections != t.collections
	if t.collections, t.rest = collections, t.rest-1; size > t.size+trimGainMin {
		t.fruitless, t.rest = 0, 0
	}
	// A heap that is collected anyway is in steady use, and would only fault its pages in again.
	if collecting || t.rest > 0 || size < t.empty+trimGainMin {
		return
	}
	debug.FreeOSMemory()
	if t.size, t.collections = readHeap(); t.size < size-trimGainMin {
		t.fruitless = 0
	} else if t.fruitless++; t.fruitless >= poolCollections {
		t.rest = min(t.fruitless*t.fruitless, trimPeriodsMax)
	}
}

// readHeap returns the bytes of the heap that have not gone back to the system, and how often it was collected.
func readHeap() (size, collections int64) {
	samples := []metrics.Sample{
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	for _, class := range samples[1:] {
		size += int64(class.Value.Uint64())
	}
	return size, int64(samples[0].Value.Uint64())
}
