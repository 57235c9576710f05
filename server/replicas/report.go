package replicas

import (
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/info"
)

func (r *replica) stateName() string {
	if r.full != nil && !r.full.made {
		return "wait_bgsave" // Even if it is sent while it is made.
	}
	return [...]string{awaitingStart: "wait_bgsave", awaitingSnapshot: "wait_bgsave", sendingSnapshot: "send_bulk", online: "online"}[r.state]
}

// ReportReplicas writes their part of INFO replication.
func (f *Feeder) ReportReplicas(w *info.Writer) {
	w.Count("connected_slaves", len(f.replicas))
	if f.needsReplicas() {
		w.Count("min_slaves_good_slaves", f.goodReplicas())
	}
	for i, r := range f.replicas {
		var lag int64
		if r.state == online {
			lag = r.lagSeconds()
		}
		w.Textf(fmt.Sprint("slave", i), "ip=%s,port=%d,state=%s,offset=%d,lag=%d", r.host(), r.Port, r.stateName(), max(r.acked, 0), lag)
	}
}

// ReportStream writes the stream's part. Redis counts these offsets from 1.
func (f *Feeder) ReportStream(w *info.Writer) {
	var first int64
	if f.kept {
		first = f.backlog.Start() + 1
	}
	w.Text("master_replid", f.history.ID)
	w.Text("master_replid2", f.history.ParentID)
	w.Int("master_repl_offset", f.Offset())
	w.Int("second_repl_offset", f.history.BranchedAt+1)
	w.Bool("repl_backlog_active", f.kept)
	w.Count("repl_backlog_size", f.e.Config.Replication.BacklogSize)
	w.Int("repl_backlog_first_byte_offset", first)
	w.Int("repl_backlog_histlen", f.Offset()-f.backlog.Start())
}

// ListReplicas writes the last element of a primary's ROLE.
func (f *Feeder) ListReplicas(reply *resp.Writer) {
	listed := slices.Collect(f.online)
	reply.Array(len(listed))
	for _, r := range listed {
		reply.Array(3)
		reply.BulkString(r.host())
		reply.BulkInt(int64(r.Port))
		reply.BulkInt(max(r.acked, 0))
	}
}

func (f *Feeder) streamBytes() int {
	if f.effects == nil {
		return f.backlog.Size()
	}
	return f.backlog.Size() + cap(f.effects.Bytes)
}

// backlogBytes is the stream's memory, as far as it is not held for replicas that lag.
func (f *Feeder) backlogBytes() int {
	excess := f.backlog.End() - f.backlog.Start() - int64(f.e.Config.Replication.BacklogSize)
	if len(f.replicas) == 0 || excess < 0 {
		excess = 0
	}
	return f.streamBytes() - int(excess)
}

func (f *Feeder) replicaBytes() int {
	total := f.streamBytes() - f.backlogBytes()
	for _, r := range f.replicas {
		if total += f.e.MemoryOf(r.client); r.full != nil {
			total += len(r.full.block) + cap(r.full.batch) + r.full.snapshot.MemorySize() + r.full.stream.MemorySize()
		}
	}
	return total
}

func (f *Feeder) reportMemory(w *info.Writer) {
	w.Count("mem_replication_backlog", f.backlogBytes())
	w.Count("mem_total_replication_buffers", f.streamBytes())
	w.Count("mem_clients_slaves", f.replicaBytes())
}

func (f *Feeder) reportStats(w *info.Writer) {
	w.Count("sync_full", f.stats.full)
	w.Count("sync_partial_ok", f.stats.partial)
	w.Count("sync_partial_err", f.stats.partialRefused)
}
