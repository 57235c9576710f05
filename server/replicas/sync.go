package replicas

import (
	"errors"
	"fmt"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/snapshots"
)

func (f *Feeder) sync(*command.Call) error {
	r, err := f.admit("")
	if r != nil {
		f.startFullSync(r)
	}
	return err
}

func (f *Feeder) psync(c *command.Call) error {
	var failoverID string
	if len(c.Args) > 3 && command.Is(c.Args[3], "failover") {
		failoverID = string(c.Args[1])
	}
	next, err := command.Int(c.Args[2])
	if err != nil {
		f.e.Log.Noticef("Replica %s asks for synchronization but with a wrong offset", f.e.Client().Conn.RemoteAddr())
		return err
	}
	r, err := f.admit(failoverID)
	if r == nil {
		return err
	}
	r.acknowledges = true
	from := replication.Position{ID: string(c.Args[1]), Offset: next - 1}
	if err := f.checkPartial(r, from); err != nil {
		if from.ID == "?" {
			f.e.Log.Noticef("Full resync requested by replica %s", r.name())
		} else {
			f.e.Log.Noticef("Partial resynchronization not accepted: %v", err)
			f.stats.partialRefused++
		}
		f.startFullSync(r)
		return nil
	}
	if r.Branches {
		c.Reply.Status("CONTINUE " + f.history.ID)
	} else {
		c.Reply.Status("CONTINUE")
	}
	f.stats.partial++
	r.next, r.state = from.Offset, online
	f.ReviewWrites()
	f.e.Log.Noticef("Partial resynchronization request from %s accepted. Sending %d bytes of backlog starting from offset %d.",
		r.name(), f.Offset()-from.Offset, next)
	return nil
}

// admit makes the caller a replica. One that is already gets no answer.
func (f *Feeder) admit(failoverID string) (*replica, error) {
	c := f.e.Client()
	if c.Is(client.Replica | client.Monitor) {
		return nil, nil
	}
	if err := f.Admit(failoverID); err != nil {
		return nil, err
	}
	now := time.Now()
	r := &replica{client: c, acked: unacknowledged, logged: unacknowledged, heard: now, spoke: now, moved: now}
	if peer := f.peers[c]; peer != nil {
		r.Peer = *peer
	}
	if c.Is(client.Subscribed) {
		return nil, command.Error("ERR A subscriber cannot become a replica")
	}
	f.e.Log.Noticef("Replica %s asks for synchronization", r.name())
	c.Flags |= client.Replica
	f.e.Tracker.Disable(c)
	f.e.ApplyOutputLimit(c)
	if f.e.Config.Replication.DisableNoDelay {
		c.Conn.AllowDelay()
	}
	if len(f.replicas) == 0 {
		f.pinged = now
	}
	f.replicas = append(f.replicas, r)
	return r, nil
}

func (f *Feeder) checkPartial(r *replica, from replication.Position) error {
	switch h := f.history; {
	case r.SnapshotOnly:
		return errors.New("it wants only a snapshot")
	case !f.kept || !h.Includes(from):
		return fmt.Errorf("Replication ID mismatch (Replica asked for '%.40s' at offset %d, my replication IDs are '%s' and, up to %d, '%s')",
			from.ID, from.Offset+1, h.ID, h.BranchedAt+1, h.ParentID)
	case from.Offset < f.backlog.Start() || from.Offset > f.Offset():
		return fmt.Errorf("Unable to partial resync with replica %s for lack of backlog (Replica request was: %d).", r.name(), from.Offset+1)
	}
	return nil
}

func (f *Feeder) startFullSync(r *replica) {
	cfg := f.e.Config
	f.stats.full++
	// A tool gets a file with a length, whose version can be the lowest that holds the data.
	diskless := cfg.Replication.DisklessSync && r.Streams && r.acknowledges && !r.SnapshotOnly
	r.full = &fullSync{
		asked:    time.Now(),
		snapshot: replication.NewSpool(replication.SpoolOptions{Dir: cfg.Dir, Whole: !diskless}),
		stream:   replication.NewSpool(replication.SpoolOptions{Dir: cfg.Dir, FileMax: replication.SpoolLimit(f.e.Memory.Used())}),
	}
	if diskless {
		r.full.mark = replication.NewID()
	}
	if r.SnapshotOnly || f.e.Following() {
		return
	}
	if !f.kept {
		f.begin()
		f.e.Log.Noticef("Replication backlog created, my new replication IDs are '%s' and '%s'", f.history.ID, f.history.ParentID)
	}
	if r.acknowledges && !cfg.AppendOnly && len(cfg.Save) == 0 && !f.warnedOfWiping {
		f.warnedOfWiping = true
		f.e.Log.Warningf("Persistence is off, and this primary has a replica. If it restarts by itself it comes back empty, " +
			"and its replicas then drop their data too. Turn persistence on, or keep it from restarting automatically.")
	}
}

// startDueSnapshots lets replicas that come at about the same time share one walk.
func (f *Feeder) startDueSnapshots() {
	settings := &f.e.Config.Replication
	var waiting []*replica
	due := false
	for _, r := range f.replicas {
		if s := r.full; s != nil && s.job == nil && !r.client.Conn.Failed() {
			waiting = append(waiting, r)
			due = due || s.mark == "" || time.Since(s.asked) >= seconds(settings.SyncDelay) || len(waiting) == settings.SyncReplicaMax
		}
	}
	if !due || f.e.Busy() != nil {
		return
	}
	requests := make([]snapshots.Request, len(waiting))
	for i, r := range waiting {
		requests[i] = f.request(r)
	}
	for i, job := range f.walker.StartTogether(requests) {
		waiting[i].full.job = job
	}
}

func (f *Feeder) request(r *replica) snapshots.Request {
	s := r.full
	request := snapshots.Request{
		Shape: snapshots.Shape{NoKeys: r.NoKeys, NoLibraries: r.NoLibraries},
		Begin: func() ([]rdb.Field, error) { return f.beginSnapshot(r), nil },
		Open:  func() (snapshots.Destination, error) { return destination{s.snapshot}, nil },
		Done:  func(err error) { f.endSnapshot(r, s, err) },
		Hurry: s.snapshot.Hurry, ForReplica: true,
	}
	if r.acknowledges && (!r.Anonymous() || f.e.Config.RDBVersion == 0) {
		request.Format, request.StatedVersion = r.Format()
	}
	return request
}

// destination is a spool whose version is corrected before it is read.
type destination struct{ *replication.Spool }

func (d destination) WriteAt(start []byte, _ int64) (int, error) {
	d.Amend(start)
	return len(start), nil
}

func (d destination) Commit() error {
	d.End(nil)
	return nil
}

func (d destination) Abort() {}

func (f *Feeder) beginSnapshot(r *replica) []rdb.Field {
	if f.takeEffects(); f.effects != nil {
		f.effects.Reselect()
	}
	at, known := f.Position()
	if r.next, r.state = at.Offset, awaitingSnapshot; r.acknowledges {
		f.send(r, fmt.Appendf(nil, "+FULLRESYNC %s %d\r\n", at.ID, at.Offset))
	}
	if mark := r.full.mark; mark != "" {
		f.e.Log.Noticef("Starting BGSAVE for SYNC with target: replicas sockets")
		f.send(r, []byte(replication.MarkLine(mark)))
		r.state = sendingSnapshot
	} else {
		f.e.Log.Noticef("Starting BGSAVE for SYNC with target: disk")
	}
	if !known {
		return nil
	}
	return at.Fields()
}

func (f *Feeder) endSnapshot(r *replica, s *fullSync, err error) {
	switch s.made = true; {
	case r.full != s:
	case err != nil:
		f.e.Log.Warningf("SYNC failed for replica %s: %v", r.name(), err)
		if errors.Is(err, rdbcodec.ErrTooNew) && r.acknowledges && r.Anonymous() {
			f.e.Log.Warningf("That replica does not say which formats it reads. If it is Redis 7.4, set 'rdb-version 12'.")
		}
		if r.state == sendingSnapshot {
			r.client.Close()
			return
		}
		f.e.ReplyError(&r.client.Conn.Out, fmt.Errorf("the snapshot failed, so replication can't continue: %w", err))
		r.client.CloseAfterReply()
	case s.mark == "":
		f.send(r, fmt.Appendf(nil, "$%d\r\n", s.snapshot.Len()))
		r.state = sendingSnapshot
	default:
		f.e.Log.Noticef("Background RDB transfer terminated with success")
	}
}

func (f *Feeder) finishSnapshot(r *replica) {
	s := r.full
	s.made = true // Its last byte may come before the news of that.
	s.snapshot.Close()
	f.send(r, []byte(s.mark))
	if r.SnapshotOnly {
		f.e.Log.Noticef("RDB transfer completed, rdb only replica (%s) should be disconnected asap", r.name())
		r.client.CloseAfterReply()
		return
	}
	r.state, r.mustSpeakFirst, r.heard, r.spoke = online, s.mark != "", time.Now(), time.Now()
	f.e.Log.Noticef("Synchronization with replica %s succeeded", r.name())
	f.ReviewWrites()
}
