package memory

import (
	"fmt"

	"github.com/kermes-db/kermes/evict"
	"github.com/kermes-db/kermes/server/command"
)

// noteworthyBytes is the least waste that the doctor mentions, and then only if
// it is also a tenth of the memory in use.
const noteworthyBytes = 16 << 20

func (r *reporter) doctor(c *command.Call) error {
	var text []byte
	f := r.figures()
	finding := func(bytes int64, what, advice string) {
		if bytes >= max(noteworthyBytes, f.used/10) {
			text = fmt.Appendf(text, " * %d MB %s. %s\n", bytes>>20, what, advice)
		}
	}
	advice := "Compaction will return them."
	if !r.Config.ActiveDefrag {
		advice = "Set activedefrag yes, or run MEMORY PURGE."
	}
	finding(r.Store.Arena.Reclaimable(), "are gaps between values", advice)
	finding(f.clients, "are in clients' buffers", "Find the clients with CLIENT LIST (tot-mem), and consider maxmemory-clients.")
	finding(f.held, "are old data that a running snapshot needs", "They go when it ends.")
	finding(f.goHeap-f.clients, "are on the Go heap", "That is scripts, tracked keys, and buffers that the collector has yet to take.")
	if limit := r.Memory.Limit(); limit > 0 && f.used > limit/10*9 && evict.PolicyNamed(r.Config.MaxMemoryPolicy).Order == evict.Never {
		text = append(text, " * Over 90% of maxmemory is used, and with maxmemory-policy noeviction writes fail at 100%.\n"...)
	}
	if len(text) == 0 {
		text = []byte("No memory problems found.\n")
	}
	c.Reply.Verbatim("txt", text)
	return nil
}

func (r *reporter) allocatorStats(c *command.Call) error {
	text := []byte("block bytes      slabs     blocks   full\n")
	for class := range r.Store.Arena.Classes {
		text = fmt.Appendf(text, "%11d %10d %10d %5.1f%%\n", class.BlockSize, class.Slabs, class.Blocks,
			100*ratio(int64(class.Blocks), int64(class.Capacity)))
	}
	c.Reply.Verbatim("txt", text)
	return nil
}
