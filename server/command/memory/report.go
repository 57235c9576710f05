package memory

import (
	"math"
	"time"

	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

type reporter struct {
	*executor.Executor
	startup, peak int64
	peakTime      time.Time
	movedAtReset  int64
}

func startReporting(e *executor.Executor) *reporter {
	r := &reporter{Executor: e, startup: e.Memory.Used()}
	e.Hooks.Tick = append(e.Hooks.Tick, r.notePeak)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() {
		e.Memory.OverTime, e.Compactor.Time, r.movedAtReset = 0, 0, e.Store.Arena.Relocated()
	})
	e.Info.Add(info.Memory, r.memoryInfo)
	e.Info.Add(info.Stats, r.statsInfo)
	return r
}

func (r *reporter) used() int64 { return r.Memory.Used() + r.UncountedBytes() }

func (r *reporter) notePeak() {
	if used := r.used(); used > r.peak {
		r.peak, r.peakTime = used, time.Now()
	}
}

// figures are in bytes.
type figures struct {
	used, overhead, clients, held int64
	allocated, active, retained   int64 // of the arena
	goHeap, goAllocations         int64
	resident                      int64 // 0 where the system does not tell
}

func (r *reporter) figures() figures {
	a := r.Store.Arena
	f := figures{
		clients: r.MeasureClients(), used: r.used(), held: int64(r.Store.HeldBytes()),
		allocated: a.Used(), active: a.Active(), retained: a.Retained(), resident: residentBytes(),
	}
	r.notePeak()
	f.overhead = f.used - f.allocated + f.held
	for _, db := range r.Store.DBs() {
		f.overhead += int64(db.Overhead())
	}
	f.goHeap, f.goAllocations = r.Memory.Heap.Stats()
	return f
}

// ratio is 0 when there is nothing to divide by.
func ratio(part, whole int64) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func (r *reporter) memoryInfo(w *info.Writer) {
	f := r.figures()
	w.Size("used_memory", f.used)
	if f.resident > 0 {
		w.Size("used_memory_rss", f.resident)
		w.Textf("mem_fragmentation_ratio", "%.2f", ratio(f.resident, f.used))
		w.Int("mem_fragmentation_bytes", f.resident-f.used)
		w.Textf("rss_overhead_ratio", "%.2f", ratio(f.resident, f.active+f.retained))
		w.Int("rss_overhead_bytes", f.resident-f.active-f.retained)
	}
	w.Size("used_memory_peak", r.peak)
	w.Int("used_memory_peak_time", r.peakTime.Unix())
	w.Textf("used_memory_peak_perc", "%.2f%%", 100*ratio(f.used, r.peak))
	w.Int("used_memory_overhead", f.overhead)
	w.Int("used_memory_startup", r.startup)
	w.Int("used_memory_dataset", f.used-f.overhead)
	w.Textf("used_memory_dataset_perc", "%.2f%%", 100*ratio(f.used-f.overhead, f.used))
	w.Size("used_memory_go_heap", f.goHeap)
	w.Int("go_heap_allocations", f.goAllocations)
	w.Int("allocator_allocated", f.allocated)
	w.Int("allocator_active", f.active)
	w.Int("allocator_resident", f.active+f.retained)
	w.Textf("allocator_frag_ratio", "%.2f", ratio(f.active, f.allocated))
	w.Int("allocator_frag_bytes", f.active-f.allocated)
	w.Textf("allocator_rss_ratio", "%.2f", ratio(f.active+f.retained, f.active))
	w.Int("allocator_rss_bytes", f.retained)
	if total := systemBytes(); total > 0 {
		w.Size("total_system_memory", total)
	}
	w.Size("maxmemory", int64(min(r.Config.MaxMemory, math.MaxInt64)))
	w.Text("maxmemory_policy", r.Config.MaxMemoryPolicy)
	w.Int("mem_not_counted_for_evict", f.used-r.Memory.Counted())
	w.Int("mem_clients_normal", f.clients)
	w.Text("mem_allocator", "kermes-arena")
	w.Bool("active_defrag_running", r.Compactor.Running())
	w.Count("lazyfree_pending_objects", r.Store.GarbageCount())
	w.Int("lazyfreed_objects", r.Store.Stats.FreedLazily)
}

func (r *reporter) statsInfo(w *info.Writer) {
	w.Int("evicted_keys", r.Store.Stats.EvictedKeys)
	w.Int("evicted_clients", r.Stats.EvictedClients)
	w.Int("total_eviction_exceeded_time", (r.Memory.OverTime + r.Memory.OverFor()).Milliseconds())
	w.Int("current_eviction_exceeded_time", r.Memory.OverFor().Milliseconds())
	w.Int("active_defrag_hits", r.Store.Arena.Relocated()-r.movedAtReset)
	w.Int("total_active_defrag_time", r.Compactor.Time.Milliseconds())
}
