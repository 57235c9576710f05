// Package replicas feeds the clients that sent SYNC: first a snapshot, then
// every effect from that snapshot's moment on.
//
// The snapshot goes through a file that has no name. SYNC must state its length
// first, and its version depends on the data; besides, a slow replica then holds
// up neither the walk nor any writer. Effects wait in memory meanwhile, within
// the replica's output limit.
package replicas

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store/effect"
)

const (
	// blockBytes is how much of the file is read at once, and how much may be unsent before the next read.
	blockBytes = 256 << 10
	// drainPause is how often a full connection is looked at, since not every transport says when it has room.
	drainPause = time.Millisecond
	// keepAlivePeriod is the time between the empty lines that tell a replica to wait on.
	keepAlivePeriod = time.Second
	// retainedBytesMax is the largest effect buffer that is kept once it is sent.
	retainedBytesMax = 1 << 20
)

// state is named as in INFO.
type state string

const (
	awaitingSnapshot state = "wait_bgsave"
	sendingSnapshot  state = "send_bulk"
	online           state = "online"
)

type replica struct {
	client  *client.Client
	state   state
	job     *snapshots.Job
	effects *effect.Log // nil until the snapshot begins
	spoke   time.Time

	file    *os.File // the walk's goroutine has it until the job is done
	unsent  int64
	block   []byte
	waiting bool // for a read or a pause
	gone    bool
}

type feeder struct {
	*executor.Executor
	walker   *snapshots.Walker
	replicas []*replica
	syncs    int
}

// Family returns SYNC, and adds the replicas to INFO.
func Family(e *executor.Executor, walker *snapshots.Walker) command.Family {
	f := &feeder{Executor: e, walker: walker}
	e.Hooks.BeforeReplies = append(e.Hooks.BeforeReplies, f.feed)
	e.Hooks.Reset = append(e.Hooks.Reset, f.drop)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { f.syncs = 0 })
	e.Hooks.Stopped = append(e.Hooks.Stopped, func() {
		for len(f.replicas) > 0 {
			r := f.replicas[0]
			f.drop(r.client)
			_ = r.job.Wait() // It closes the file.
		}
	})
	e.Hooks.UncountedBytes = append(e.Hooks.UncountedBytes, executor.Gauge{Name: "clients.slaves", Bytes: f.bufferBytes})
	e.Info.Add(info.Memory, func(w *info.Writer) { w.Count("mem_clients_slaves", f.bufferBytes()) })
	e.Info.Add(info.Replication, f.report)
	e.Info.Add(info.Stats, func(w *info.Writer) { w.Count("sync_full", f.syncs) })
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "sync", Since: "1.0.0", Summary: "Send a snapshot, and from then on every change.",
		Arity: 1, Flags: command.Admin | command.NoScript | command.NoAsyncLoading | command.NoMulti, Run: f.sync,
	}}}
}

func (f *feeder) sync(*command.Call) error {
	c, dir := f.Client(), f.Config.Dir
	if c.Is(client.Replica) {
		return nil
	}
	f.Log.Noticef("Replica %s asks for synchronization", c.Conn.RemoteAddr())
	// Nothing but the stream may reach it from here on.
	c.Flags |= client.Replica | client.ReplyOff
	f.Tracker.Disable(c)
	f.ApplyOutputLimit(c)
	r := &replica{client: c, state: awaitingSnapshot, spoke: time.Now()}
	f.replicas, f.syncs = append(f.replicas, r), f.syncs+1
	r.job = f.walker.Start(snapshots.Request{
		Begin: func() ([]rdb.Field, error) {
			r.effects = f.Store.Effects.Attach(effect.Replicas)
			return nil, nil
		},
		Open: func() (_ snapshots.Destination, err error) {
			if r.file, err = os.CreateTemp(dir, "temp-sync-*.rdb"); err != nil {
				return nil, err
			}
			return spool{r.file}, os.Remove(r.file.Name())
		},
		Done: func(err error) { f.startSending(r, err) },
	})
	return nil
}

// spool is a file that its replica closes, and that need not outlast a crash.
type spool struct{ *os.File }

func (spool) Commit() error { return nil }
func (spool) Abort()        {}

func (f *feeder) startSending(r *replica, err error) {
	r.state = sendingSnapshot
	var stat os.FileInfo
	if err == nil {
		stat, err = r.file.Stat()
	}
	switch out := &r.client.Conn.Out; {
	case r.gone:
		r.closeFile()
	case err != nil:
		f.Log.Warningf("SYNC failed for replica %s: %v", r.client.Conn.RemoteAddr(), err)
		f.ReplyError(out, fmt.Errorf("the snapshot failed, so replication can't continue: %w", err))
		r.client.CloseAfterReply()
		f.forget(r)
	default:
		r.unsent, r.block = stat.Size(), make([]byte, min(stat.Size(), blockBytes))
		r.send(fmt.Appendf(nil, "$%d\r\n", r.unsent))
		_, err = r.file.Seek(0, io.SeekStart)
		f.closeOnError(r, err)
	}
}

func (f *feeder) closeOnError(r *replica, err error) {
	if err != nil {
		f.Log.Warningf("Reading the snapshot for replica %s failed: %v", r.client.Conn.RemoteAddr(), err)
		r.client.Close()
	}
}

func (r *replica) send(data []byte) {
	r.client.Conn.Out.Raw(data)
	r.client.Conn.WantFlush()
}

func (r *replica) closeFile() {
	if r.file != nil {
		_ = r.file.Close() // It has no name, so nothing can be lost.
		r.file, r.block = nil, nil
	}
}

func (f *feeder) feed() {
	for _, r := range f.replicas {
		switch {
		case r.client.Is(client.Closing):
		case r.state == online:
			r.sendEffects()
		case f.overLimit(r):
			f.Log.Warningf("Replica %s closed for overcoming of output buffer limits.", r.client.Conn.RemoteAddr())
			r.client.Close()
		case r.state == sendingSnapshot:
			f.sendBlock(r)
		case time.Since(r.spoke) >= keepAlivePeriod:
			r.spoke = time.Now()
			r.send([]byte("\n"))
		}
	}
}

func (f *feeder) bufferBytes() (total int) {
	for _, r := range f.replicas {
		if total += f.MemoryOf(r.client) + len(r.block); r.effects != nil {
			total += cap(r.effects.Bytes)
		}
	}
	return total
}

func (f *feeder) overLimit(r *replica) bool {
	limit := f.Config.ClientOutputBufferLimit.Replica.Hard
	return limit > 0 && r.effects != nil && len(r.effects.Bytes) >= limit
}

func (r *replica) sendEffects() {
	if log := r.effects; len(log.Bytes) > 0 {
		r.send(log.Bytes)
		if log.Bytes = log.Bytes[:0]; cap(log.Bytes) > retainedBytesMax {
			log.Bytes = nil
		}
	}
}

// sendBlock reads on another goroutine, because the disk may be slow.
func (f *feeder) sendBlock(r *replica) {
	if r.waiting {
		return
	}
	r.waiting = true
	if r.client.Conn.OutputLen() >= blockBytes {
		time.AfterFunc(drainPause, func() { f.Post(func() { r.waiting = false }) })
		return
	}
	file, block := r.file, r.block
	go func() {
		n, err := file.Read(block)
		f.Post(func() {
			if r.waiting = false; !r.gone {
				f.closeOnError(r, err)
				f.sendRead(r, block[:n])
			}
		})
	}()
}

func (f *feeder) sendRead(r *replica, data []byte) {
	r.send(data)
	if r.unsent -= int64(len(data)); r.unsent == 0 {
		r.closeFile()
		r.state = online
		f.Log.Noticef("Synchronization with replica %s succeeded", r.client.Conn.RemoteAddr())
	}
}

// drop ends the connection too, which matters after RESET: no reply can follow a part of the stream.
func (f *feeder) drop(c *client.Client) {
	if at := slices.IndexFunc(f.replicas, func(r *replica) bool { return r.client == c }); at >= 0 {
		f.Log.Noticef("Connection with replica %s lost.", c.Conn.RemoteAddr())
		c.Close()
		f.forget(f.replicas[at])
	}
}

func (f *feeder) forget(r *replica) {
	f.replicas = slices.DeleteFunc(f.replicas, func(other *replica) bool { return other == r })
	if r.gone = true; r.effects != nil {
		f.Store.Effects.Detach(r.effects)
	}
	if r.state == awaitingSnapshot {
		r.job.Cancel()
	} else {
		r.closeFile()
	}
}

// report gives port 0 and no offset, as Redis does for replicas that use SYNC and so state neither.
func (f *feeder) report(w *info.Writer) {
	w.Count("connected_slaves", len(f.replicas))
	for i, r := range f.replicas {
		ip, _, _ := net.SplitHostPort(r.client.Conn.RemoteAddr()) // Every address has a port.
		w.Textf(fmt.Sprint("slave", i), "ip=%s,port=0,state=%s,offset=0", ip, r.state)
	}
}
