package roles

import (
	"time"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/persistence"
)

func (n *Node) transferring() bool {
	return n.link == nil && n.attempt != nil && phase(n.attempt.phase.Load()) == transferring
}

func (n *Node) role(c *command.Call) error {
	host, port, following := n.e.Config.Replication.PrimaryAddress()
	if !following {
		c.Reply.Array(3)
		c.Reply.BulkString("master")
		c.Reply.Int(n.Offset())
		n.feeder.ListReplicas(c.Reply)
		return nil
	}
	state, offset := "connect", int64(-1)
	if n.link != nil {
		state, offset = "connected", n.Offset()
	} else if n.attempt != nil {
		state = [...]string{connecting: "connecting", handshake: "handshake", transferring: "sync"}[n.attempt.phase.Load()]
	}
	c.Reply.Array(5)
	c.Reply.BulkString("slave")
	c.Reply.BulkString(host)
	c.Reply.Int(int64(port))
	c.Reply.BulkString(state)
	c.Reply.Int(offset)
	return nil
}

// secondsSince is -1 for a time that has not been.
func secondsSince(then time.Time) int64 {
	if then.IsZero() {
		return -1
	}
	return time.Now().Unix() - then.Unix()
}

func (n *Node) report(w *info.Writer) {
	if n.following() {
		w.Text("role", "slave")
		n.reportLink(w)
	} else {
		w.Text("role", "master")
	}
	n.feeder.ReportReplicas(w)
	w.Text("master_failover_state", n.failover.state.String())
	n.feeder.ReportStream(w)
}

func (n *Node) reportLink(w *info.Writer) {
	settings, link := &n.e.Config.Replication, n.Link()
	host, port, _ := settings.PrimaryAddress()
	w.Text("master_host", host)
	w.Count("master_port", port)
	w.Text("master_link_status", map[bool]string{true: "up", false: "down"}[link.Up])
	w.Int("master_last_io_seconds_ago", secondsSince(link.LastHeard))
	w.Bool("master_sync_in_progress", n.transferring())
	w.Int("slave_read_repl_offset", n.feeder.Received())
	w.Int("slave_repl_offset", n.Offset())
	var spooled int64
	if n.attempt != nil {
		spooled = n.attempt.stream.Len()
	}
	w.Int("replica_full_sync_buffer_size", spooled)
	w.Int("replica_full_sync_buffer_peak", max(n.stats.spooledPeak, spooled))
	w.Count("master_current_sync_attempts", n.stats.attempts)
	w.Count("master_total_sync_attempts", n.stats.attemptsInAll)
	if n.transferring() {
		size, received := max(n.attempt.size.Load(), 0), n.attempt.received.Load()
		w.Int("master_sync_total_bytes", size)
		w.Int("master_sync_read_bytes", received)
		w.Int("master_sync_left_bytes", max(size-received, 0))
		w.Textf("master_sync_perc", "%.2f", 100*float64(min(received, size))/float64(max(size, 1)))
		w.Int("master_sync_last_io_seconds_ago", secondsSince(n.attempt.lastHeard()))
	}
	down := n.stats.downTime
	if link.Up {
		w.Int("master_link_up_since_seconds", secondsSince(n.link.opened))
	} else if w.Int("master_link_down_since_seconds", secondsSince(link.DownSince)); !link.DownSince.IsZero() {
		down += time.Since(link.DownSince)
	}
	w.Int("total_disconnect_time_sec", int64(down.Seconds()))
	w.Count("slave_priority", settings.Priority)
	w.Bool("slave_read_only", settings.ReadOnly)
	w.Bool("replica_announced", settings.Announced)
}

func (n *Node) reportLoading(w *info.Writer) {
	if a := n.attempt; a != nil && a.load != nil {
		persistence.ReportProgress(w, a.load.began, a.load.done.Load(), max(a.size.Load(), 0))
	}
}

// syncBytes is the memory of a full sync, including the data that is loaded and not yet in place.
func (n *Node) syncBytes() int {
	a := n.attempt
	if a == nil {
		return 0
	}
	size := a.stream.MemorySize()
	if a.load != nil {
		size += int(a.load.used.Load())
	}
	return size
}

func (n *Node) reportStats(w *info.Writer) {
	w.Count("slave_expires_tracked_keys", len(n.local.keys))
	w.Count("unexpected_error_replies", n.stats.unexpectedErrors)
}
