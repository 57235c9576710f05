package vm

// Time and memory are metered together. Compiled loops and calls, and builtins
// whose cost grows with their input, draw on a budget, and only when it runs out
// (about once a millisecond) are the clock and the heap looked at. A short script
// pays a few subtractions.
//
// Memory is read from the Go heap, which holds no user data, rather than counted:
// the VM allocates numbers and closures without telling anyone, and only the
// collector knows what is garbage. Large blocks are announced before they are made.

import (
	"fmt"
	"runtime"
	"runtime/metrics"

	lua "github.com/yuin/gopher-lua"
)

const (
	// InstructionWork is the cost of a VM instruction. The unit is a byte copied or scanned.
	InstructionWork = 8
	// sliceWork is the budget between two checkpoints.
	sliceWork = 1 << 20
	// heavyBytes is how much a run must allocate for its remains to be worth clearing.
	heavyBytes = 32 << 20
)

// Limits bound one Run.
type Limits struct {
	// MemoryBytes is the most that it may hold at once.
	MemoryBytes int
	// Interrupt, if not nil, is called at checkpoints. An error aborts the run with that text.
	Interrupt func() error
}

type meter struct {
	budget  int
	limits  Limits
	samples [2]metrics.Sample

	checked   bool // A checkpoint has happened, and start is set.
	start     int  // The process's cumulative allocation at the first checkpoint.
	allocated int  // Bytes allocated since then.
	measured  bool // A collection has been forced, and others is set.
	others    int  // Live bytes that are not the script's.
	collectAt int  // The heap size at which to force the next collection.
}

func (m *meter) initMeter() {
	m.samples[0].Name = "/gc/heap/allocs:bytes"
	m.samples[1].Name = "/memory/classes/heap/objects:bytes"
	m.budget = sliceWork
}

func (m *meter) startMeter(limits Limits) {
	m.budget, m.limits = sliceWork, limits
	m.checked, m.measured, m.allocated = false, false, 0
}

func (m *meter) stopMeter() (heavy bool) {
	m.budget, m.limits = sliceWork, Limits{}
	return m.allocated > heavyBytes
}

// heap returns the bytes ever allocated, and those not yet freed.
func (m *meter) heap() (cumulative, held int) {
	metrics.Read(m.samples[:])
	return int(m.samples[0].Value.Uint64()), int(m.samples[1].Value.Uint64())
}

// Work accounts for time, and may abort the run.
func (m *Machine) Work(units int) {
	if m.budget -= units; m.budget < 0 {
		m.checkpoint(0)
	}
}

// Allocate accounts for memory that is about to be allocated, and may abort the run.
func (m *Machine) Allocate(bytes int) {
	if m.budget -= bytes; m.budget < 0 {
		m.checkpoint(bytes)
	}
}

func (m *Machine) checkpoint(wanted int) {
	m.budget = sliceWork
	if m.limits.Interrupt != nil {
		if err := m.limits.Interrupt(); err != nil {
			m.Abort(err.Error())
		}
	}
	if !m.fits(wanted) {
		m.OutOfMemory()
	}
}

// OutOfMemory aborts the run for its memory limit.
func (m *Machine) OutOfMemory() {
	m.Abort(fmt.Sprintf("Script exceeded the memory limit of %d bytes (script-memory-limit)", m.limits.MemoryBytes))
}

// Abort ends the run with an error that no script can catch.
func (m *Machine) Abort(message string) {
	m.aborted = true
	throw(lua.LString(message))
}

func (m *meter) fits(wanted int) bool {
	limit := m.limits.MemoryBytes
	if wanted > limit {
		return false
	}
	cumulative, held := m.heap()
	if !m.checked {
		m.checked, m.start = true, cumulative
	}
	m.allocated = cumulative - m.start + wanted
	if !m.measured && m.allocated < limit/4 || m.measured && held+wanted <= m.collectAt {
		return true
	}
	runtime.GC()
	_, held = m.heap()
	if !m.measured {
		// All that the script allocated is taken to be live, which errs on the safe side.
		m.measured, m.others = true, max(0, held-(cumulative-m.start))
	}
	// The margin keeps a script just under the limit from collecting all the time.
	m.collectAt = max(m.others+limit, held+wanted+limit/8)
	return held+wanted <= m.others+limit
}

// HeapBytes returns the size of the Go heap, which is where Lua's values live.
func (m *Machine) HeapBytes() int {
	_, held := m.heap()
	return held
}

// A Buffer builds a string within the memory limit. Call Reserve before appending to Bytes.
type Buffer struct {
	Bytes []byte
	m     *Machine
}

// Buffer returns an empty buffer.
func (m *Machine) Buffer() Buffer {
	bytes := m.scratch
	m.scratch = nil // A callback may need a buffer while this one is in use.
	return Buffer{bytes, m}
}

// Reserve makes room for n more bytes.
func (b *Buffer) Reserve(n int) {
	if n > cap(b.Bytes)-len(b.Bytes) {
		b.grow(n)
	}
}

func (b *Buffer) grow(n int) {
	size := max(len(b.Bytes)+n, cap(b.Bytes)+cap(b.Bytes)/2, 512)
	b.m.Allocate(size)
	b.Bytes = append(make([]byte, 0, size), b.Bytes...)
}

// Add appends text.
func (b *Buffer) Add(text string) {
	b.Reserve(len(text))
	b.Bytes = append(b.Bytes, text...)
}

// AddByte appends one byte.
func (b *Buffer) AddByte(c byte) {
	b.Reserve(1)
	b.Bytes = append(b.Bytes, c)
}

// Finish returns the contents and gives the buffer up.
func (b *Buffer) Finish() lua.LString {
	b.m.Allocate(len(b.Bytes))
	text := lua.LString(b.Bytes)
	b.Release()
	return text
}

// Release gives the buffer up.
func (b *Buffer) Release() {
	const keptBytesMax = 64 << 10
	if cap(b.Bytes) <= keptBytesMax {
		b.m.scratch = b.Bytes[:0]
	}
	b.Bytes = nil
}
