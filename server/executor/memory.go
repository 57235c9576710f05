package executor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/transport"
)

// ErrOutOfMemory refuses a command that could add data.
const ErrOutOfMemory command.Error = "OOM command not allowed when used memory > 'maxmemory'."

// outOfMemoryFor evicts if it must, and reports whether that was too little for a command.
func (e *Executor) outOfMemoryFor(c *client.Client, spec *command.Spec, args [][]byte) bool {
	// Keys must not vanish under a command that is still running.
	if !e.Memory.Over() || e.busy != nil || e.Paused() || e.makeRoom(c) {
		return false
	}
	if c.Is(client.InMulti) && spec.FullName == "exec" {
		for spec, args := range c.Queue.All {
			if e.needsMemory(spec, args) {
				return true
			}
		}
	}
	return e.needsMemory(spec, args)
}

func (e *Executor) needsMemory(spec *command.Spec, args [][]byte) bool {
	const excused = scripting.Undeclared | scripting.NoWrites | scripting.AllowOOM
	return spec.Flags&command.DenyOOM != 0 || RunsScript(spec) && e.Hooks.ScriptFlags(spec, args)&excused == 0
}

func (e *Executor) makeRoom(c *client.Client) bool {
	if e.timing.spikeAt != never {
		defer func(began time.Duration) { e.NoteLatency(diagnostics.EvictionCycle, e.Since(began)) }(e.clock.read())
	}
	return e.Memory.MakeRoom(e.clientMemory.total - int64(c.Charged))
}

// clientMemory is the sum over the clients. While a limit is set it is brought
// up to date whenever a client is read from or written to; otherwise only by
// the clients' regular check.
type clientMemory struct {
	total   int64
	limit   int64 // maxmemory-clients, or 0
	watched bool
	sending []*transport.Conn
	tables  int64 // what Hooks.CountedBytes last came to
}

const (
	// clientLimitMin keeps a tiny maxmemory-clients from locking everyone out.
	clientLimitMin = 128 << 10
	// bulkyBytes is more than one read brings. Without Bulky a large value would
	// count twice, as input and as data, for the rest of its turn.
	bulkyBytes = 96 << 10
	// connectionBytes is about what the structures of an idle connection take.
	connectionBytes = 1 << 10
)

func (e *Executor) configureMemory() {
	e.Memory.Reconfigure(e.role.Following && e.Config.Replication.IgnoreMaxMemory)
	e.Leases.FitInto(e.Memory.Limit())
	m := &e.clientMemory
	if m.limit = e.Config.MaxMemoryClients.Of(int64(min(e.Config.MaxMemory, math.MaxInt64))); m.limit > 0 {
		m.limit = max(m.limit, clientLimitMin)
	}
	m.watched = m.limit > 0 || e.Memory.Limit() > 0
	e.EnforceClientLimit()
}

// EnforceClientLimit applies maxmemory-clients now rather than at the end of the turn.
func (e *Executor) EnforceClientLimit() {
	e.MeasureClients()
	e.evictClients()
}

// MemoryOf estimates all that the server holds for a client.
func (e *Executor) MemoryOf(c *client.Client) int {
	size := connectionBytes + c.BufferBytes() + len(c.Name) + len(c.LibName) + len(c.LibVersion) + e.Watches.MemoryOf(c)
	if c.Is(client.Subscribed) {
		size += e.Broker.MemoryOf(c)
	}
	if c.Is(client.Blocked) {
		size += e.Waiting.MemoryOf(c)
	}
	if c.Is(client.Tracking) {
		size += e.Tracker.MemoryOf(c)
	}
	return size
}

// MeasureClients brings used memory up to date, and returns the clients' share of it.
func (e *Executor) MeasureClients() int64 {
	e.measureTables()
	for c := range e.Clients {
		e.measure(c)
	}
	return e.clientMemory.total
}

// Gauge is some memory outside the arena, under its name in MEMORY STATS.
type Gauge struct {
	Name  string
	Bytes func() int
}

func sum(gauges []Gauge) (total int64) {
	for _, gauge := range gauges {
		total += int64(gauge.Bytes())
	}
	return total
}

func (e *Executor) measureTables() {
	size := sum(e.Hooks.CountedBytes)
	e.Memory.Charge(size - e.clientMemory.tables)
	e.clientMemory.tables = size
}

// UncountedBytes is the memory that is in use besides Memory.Used.
func (e *Executor) UncountedBytes() int64 { return sum(e.Hooks.UncountedBytes) }

func (e *Executor) measureAndEvict(c *client.Client) {
	e.measure(c)
	e.evictClients()
}

func (e *Executor) measure(c *client.Client) {
	if c.Conn.Failed() || c.Conn.Out.Overflowed() || c.Is(client.Replica|client.Primary) {
		e.charge(c, 0)
	} else {
		e.charge(c, e.MemoryOf(c))
	}
}

func (e *Executor) charge(c *client.Client, size int) {
	if growth := int64(size - c.Charged); growth != 0 {
		if c.Charged, c.Flags = size, c.Flags&^client.Bulky; size > bulkyBytes {
			c.Flags |= client.Bulky
		}
		e.clientMemory.total += growth
		e.Memory.Charge(growth)
	}
}

// flushAndMeasure is Hub.Flush for when memory is limited.
func (e *Executor) flushAndMeasure() {
	m := &e.clientMemory
	m.sending = e.Hub.AppendMarked(m.sending)
	e.Hub.Flush()
	for _, conn := range m.sending {
		if conn.Owner != noOwner && !conn.Failed() {
			e.measure(e.clients.slots[conn.Owner])
		}
	}
	m.sending = slices.Delete(m.sending, 0, len(m.sending))
	e.measureTables()
	e.evictClients()
}

// evictClients closes the largest clients until the rest are within maxmemory-clients.
func (e *Executor) evictClients() {
	m := &e.clientMemory
	if m.limit == 0 || m.total <= m.limit || e.MeasureClients() <= m.limit {
		return
	}
	evictable, size := []*client.Client{}, int64(0)
	for c := range e.Clients {
		if !c.NoEvict {
			evictable, size = append(evictable, c), size+int64(c.Charged)
		}
	}
	slices.SortFunc(evictable, func(a, b *client.Client) int { return cmp.Compare(b.Charged, a.Charged) })
	for ; size > m.limit; evictable = evictable[1:] {
		c := evictable[0]
		e.Log.Noticef("Evicting client: id=%d addr=%s name=%s tot-mem=%d", c.ID, c.Conn.RemoteAddr(), c.Name, c.Charged)
		e.Stats.EvictedClients++
		size -= int64(c.Charged)
		c.Close()
		e.measure(c)
	}
}

// releaseArguments drops what is left of past commands, which would keep the largest input buffer alive.
func (e *Executor) releaseArguments() {
	clear(e.window.args[:cap(e.window.args)])
	for i := range e.frames.stack {
		e.frames.stack[i].call.Args = nil
	}
	e.Store.ReleaseScratch()
}
