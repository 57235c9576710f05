package replicas

import (
	"cmp"
	"errors"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/snapshots"
)

const (
	// unsentBytesMax is how much a replica's connection is given ahead. It is more than a busy turn makes.
	unsentBytesMax = 4 << 20
	// readBytes is how much is taken from a spool at once.
	readBytes = 512 << 10
	// spillBytes is the lag from which the stream of a full sync goes to its spool,
	// and spillBatchBytesMax how much of it at once.
	spillBytes         = 1 << 20
	spillBatchBytesMax = 8 << 20
	// keepAlivePeriod is the time between the empty lines that tell a replica to wait on.
	keepAlivePeriod = time.Second
	// unacknowledged is the offset of a replica that has not yet said that it has any data.
	unacknowledged = -1
)

type state int

const (
	awaitingStart state = iota // of its snapshot
	awaitingSnapshot
	sendingSnapshot
	online
)

type replica struct {
	replication.Peer
	client *client.Client
	state  state
	// acknowledges is false for one that came by SYNC.
	acknowledges bool

	next           int64 // the offset from which it needs the backlog
	acked, logged  int64
	heard, spoke   time.Time
	bytesIn        int64
	bytesOut       int64
	moved          time.Time // when its output was last empty or being read
	overSoftSince  time.Time
	full           *fullSync // nil once it has caught up after one
	mustSpeakFirst bool      // since it finds the snapshot's end by there being nothing after it
}

// fullSync is what a replica is sent before the backlog: the snapshot, and then the spooled stream.
type fullSync struct {
	asked    time.Time
	job      *snapshots.Job
	mark     string // empty for a snapshot with a length
	snapshot *replication.Spool
	stream   *replication.Spool
	spooled  int64 // the unread bytes of stream

	block, batch     []byte
	reading, writing bool
	made             bool // the snapshot
}

func (r *replica) host() string {
	host, _, _ := net.SplitHostPort(r.client.Conn.RemoteAddr()) // Every address has a port.
	return cmp.Or(r.Host, host)
}

func (r *replica) name() string {
	if r.Port == 0 {
		return r.client.Conn.RemoteAddr()
	}
	return net.JoinHostPort(r.host(), strconv.Itoa(r.Port))
}

// follows reports whether next means anything.
func (r *replica) follows() bool { return r.state != awaitingStart && !r.SnapshotOnly }

func (r *replica) lagSeconds() int64 { return time.Now().Unix() - r.heard.Unix() }

func (r *replica) release() {
	if s := r.full; s != nil {
		if s.job != nil {
			s.job.Cancel()
		}
		s.snapshot.Close()
		s.stream.Close()
		r.full = nil
	}
}

func (f *Feeder) send(r *replica, data []byte) {
	r.client.Conn.Out.Raw(data)
	r.client.Conn.WantFlush()
	f.e.Stats.ReplicationOut += int64(len(data))
}

// canFeed reports whether feed would send something, or ask a spool for it.
func (f *Feeder) canFeed(r *replica) bool {
	switch s, conn := r.full, r.client.Conn; {
	case conn.Closing() || r.state < sendingSnapshot:
		return false
	case s != nil && (r.state == sendingSnapshot || s.spooled > 0 || s.writing):
		return !s.reading && conn.OutputLen() <= readBytes && (r.state == sendingSnapshot || s.spooled > 0 && !r.mustSpeakFirst)
	default:
		return r.next < f.Offset() && !r.mustSpeakFirst && conn.OutputLen() <= unsentBytesMax/2
	}
}

func (f *Feeder) feed(r *replica) {
	s, offset := r.full, f.Offset()
	switch {
	case !f.canFeed(r):
	case r.state == sendingSnapshot:
		f.readSpool(r, s.snapshot)
	case s != nil && s.spooled > 0:
		f.readSpool(r, s.stream)
	default:
		end := min(offset, r.next+int64(unsentBytesMax-r.client.Conn.OutputLen()))
		f.backlog.Between(r.next, end, func(piece []byte) { f.send(r, piece) })
		r.next = end
	}
	r.client.Conn.WakeWhenSent(s != nil || r.next < offset)
	switch {
	case s == nil || s.writing || !r.follows():
	case offset-r.next >= f.spillFrom():
		f.spill(r)
	case r.state == online && s.spooled == 0 && r.next == offset && (r.acked != unacknowledged || !r.acknowledges):
		r.release()
	}
}

func (f *Feeder) spillFrom() int64 {
	hard, soft := f.limits()
	return min(spillBytes, cmp.Or(hard/4, spillBytes), cmp.Or(soft/4, spillBytes))
}

// readSpool reads on another goroutine, because the disk may be slow and the walk behind.
func (f *Feeder) readSpool(r *replica, spool *replication.Spool) {
	s := r.full
	if s.reading = true; s.block == nil {
		s.block = make([]byte, readBytes)
	}
	go func() {
		n, err := spool.Read(s.block)
		f.e.Post(func() {
			if s.reading = false; r.full != s {
				return
			}
			if f.send(r, s.block[:n]); spool == s.stream {
				s.spooled -= int64(n)
			}
			if errors.Is(err, io.EOF) {
				f.finishSnapshot(r)
			} else if err != nil {
				f.e.Log.Warningf("Reading what replica %s is to get failed: %v", r.name(), err)
				r.client.Close()
			}
		})
	}()
}

func (f *Feeder) spill(r *replica) {
	s := r.full
	s.writing, s.batch = true, s.batch[:0]
	f.backlog.Between(r.next, min(f.Offset(), r.next+spillBatchBytesMax), func(piece []byte) { s.batch = append(s.batch, piece...) })
	go func() {
		n, _ := s.stream.Write(s.batch) // It fails only once the replica is gone.
		f.e.Post(func() { s.writing, s.spooled, r.next = false, s.spooled+int64(n), r.next+int64(n) })
	}()
}

// limits are those of the replica class. What the backlog holds anyway never counts against the hard one.
func (f *Feeder) limits() (hard, soft int64) {
	limit := f.e.Config.ClientOutputBufferLimit.Replica
	if limit.Hard > 0 {
		const slackBytes = 64 << 10 // The backlog is trimmed by blocks.
		hard = max(int64(limit.Hard), int64(f.e.Config.Replication.BacklogSize)+slackBytes)
	}
	return hard, int64(limit.Soft)
}

// owed is the part of the stream that waits in memory for a replica.
func (f *Feeder) owed(r *replica) (bytes int64) {
	if !r.follows() {
		return 0
	}
	if r.full == nil {
		bytes = int64(r.client.Conn.OutputLen())
	}
	return bytes + f.Offset() - r.next
}

func (f *Feeder) enforceLimit(r *replica) {
	hard, soft := f.limits()
	owed := f.owed(r)
	r.client.Owed = int(max(owed-int64(r.client.Conn.OutputLen()), 0))
	if soft == 0 || owed < soft {
		r.overSoftSince = time.Time{}
	} else if r.overSoftSince.IsZero() {
		r.overSoftSince = time.Now()
	}
	patience := seconds(f.e.Config.ClientOutputBufferLimit.Replica.SoftSeconds)
	if hard > 0 && owed >= hard || !r.overSoftSince.IsZero() && time.Since(r.overSoftSince) > max(patience, time.Second) {
		r.client.Conn.CloseOverOutputLimit()
	}
}

// tend keeps a replica waiting, or gives it up.
func (f *Feeder) tend(r *replica, now time.Time) {
	conn, timeout := r.client.Conn, seconds(f.e.Config.Replication.Timeout)
	// Even an empty line is a sign of life, as from a replica that is loading.
	if conn.BytesIn() != r.bytesIn {
		r.bytesIn, r.heard = conn.BytesIn(), now
	}
	if sent := conn.BytesOut() + int64(conn.Out.Len()-conn.OutputLen()); sent != r.bytesOut || conn.OutputLen() == 0 {
		r.bytesOut, r.moved = sent, now
	}
	switch {
	case conn.Failed():
	case r.state < sendingSnapshot && now.Sub(r.spoke) >= keepAlivePeriod:
		r.spoke = now
		f.send(r, []byte("\n"))
	case r.state == online && r.acknowledges && now.Sub(r.heard) > timeout && now.Sub(r.spoke) > timeout:
		f.e.Log.Warningf("Disconnecting timedout replica (streaming sync): %s", r.name())
		r.client.Close()
	case (r.state == sendingSnapshot || !r.acknowledges) && now.Sub(r.moved) > timeout:
		f.e.Log.Warningf("Disconnecting timedout replica (full sync): %s", r.name())
		r.client.Close()
	}
}
