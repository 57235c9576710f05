package persistence

import (
	"time"

	"github.com/kermes-db/kermes/server/info"
)

func status(failed bool) string {
	if failed {
		return "err"
	}
	return "ok"
}

func (k *Keeper) report(w *info.Writer) {
	// Clients wait for both of these to be 0 before they count on a log that was switched on.
	scheduled := k.rewrite == nil && (k.rewrites.scheduled || k.state == starting)
	seconds := int64(-1)
	if k.rewrite != nil {
		seconds = int64(time.Since(k.rewrite.began).Seconds())
	}
	w.Bool("loading", k.e.Loading())
	w.Bool("async_loading", k.e.Role().LoadingBeside)
	w.Bool("aof_enabled", k.e.Config.AppendOnly)
	w.Bool("aof_rewrite_in_progress", k.rewrite != nil)
	w.Bool("aof_rewrite_scheduled", scheduled)
	w.Int("aof_last_rewrite_time_sec", k.rewrites.lastSeconds)
	w.Int("aof_current_rewrite_time_sec", seconds)
	w.Text("aof_last_bgrewrite_status", status(k.rewrites.failuresInARow > 0))
	w.Count("aof_rewrites", k.rewrites.count)
	w.Count("aof_rewrites_consecutive_failures", k.rewrites.failuresInARow)
	w.Text("aof_last_write_status", status(k.state == broken))
	w.Int("aof_last_cow_size", k.rewrites.lastRetained)
	if k.effects != nil {
		w.Int("aof_current_size", k.size())
		w.Int("aof_base_size", k.sizes.base)
		w.Bool("aof_pending_rewrite", scheduled)
		w.Count("aof_buffer_length", len(k.buffered()))
		w.Bool("aof_pending_bio_fsync", k.syncing.Load())
		w.Count("aof_delayed_fsync", k.delayedSyncs)
	}
	if l := k.load; l != nil {
		ReportProgress(w, l.began, l.done, l.total)
	}
}

// ReportProgress writes how far a load is, in bytes. A total of 0 is not known.
func ReportProgress(w *info.Writer, began time.Time, done, total int64) {
	w.Int("loading_start_time", began.Unix())
	w.Int("loading_total_bytes", total)
	w.Int("loading_loaded_bytes", done)
	w.Textf("loading_loaded_perc", "%.2f", 100*float64(min(done, total))/float64(max(total, 1)))
	w.Int("loading_eta_seconds", int64(time.Since(began).Seconds()*float64(max(total-done, 0))/float64(max(done, 1))))
}
