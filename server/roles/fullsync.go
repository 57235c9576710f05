package roles

// A full sync has three stages. The snapshot is received into a spool, and loaded
// from there into a second store; if it is streamed, the two overlap. From the
// snapshot's last byte until that store is in place, the primary's stream goes into
// another spool. The link then catches up with that, and takes over the socket.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store"
)

const (
	copyBytes = 256 << 10
	// injectBytes is how much of the spooled stream the executor gets in one turn.
	injectBytes = 128 << 10
)

// plan is how a snapshot is to be taken.
type plan struct {
	// streamed has it loaded as it arrives, and beside has the old data kept until that is over.
	streamed, beside bool
	// serving has the old data served meanwhile, which is right only if it is an earlier state of the new.
	serving bool
	// trial, unless nil, is an empty store for checking the snapshot as it arrives.
	trial *store.Store
}

func (n *Node) planFor(grant replication.Grant) plan {
	empty := n.e.Store.Len() == 0 && len(n.e.Scripts.Libraries()) == 0
	switch mode := n.e.Config.Replication.DisklessLoad; {
	case mode == config.LoadBeside:
		return plan{streamed: true, beside: true, serving: grant.ID == n.feeder.History().ID}
	case mode == config.LoadOver, mode == config.LoadIfEmpty && empty:
		return plan{streamed: true}
	case empty:
		return plan{}
	}
	return plan{trial: n.e.Store.Sibling()}
}

// route is as Redis logs it.
func (p plan) route() (to, from string) {
	if p.streamed {
		return "parser", "socket"
	}
	return "disk", "disk"
}

// load is a snapshot on its way into a second store.
type load struct {
	serving bool
	began   time.Time
	// These are in bytes.
	done, used atomic.Int64
}

// fullSync belongs to its attempt's goroutine.
type fullSync struct {
	*attempt
	plan
	grant     replication.Grant
	snapshot  *replication.Spool
	libraries []string // that the trial found

	loadEnded  chan struct{}
	reassuring sync.WaitGroup
}

func (a *attempt) syncFully(grant replication.Grant) error {
	n, log := a.n, a.n.e.Log
	log.Noticef("Full resync from master: %s:%d", grant.ID, grant.Offset)
	a.size.Store(rdbcodec.UnknownSize)
	a.phase.Store(int32(transferring))
	if err := a.do(n.endFailover); err != nil {
		return err
	}
	body, size, err := a.session.Snapshot()
	if err != nil {
		return err
	}
	a.size.Store(size)
	s := &fullSync{attempt: a, grant: grant, loadEnded: make(chan struct{})}
	if err := a.do(func() { s.plan = n.planFor(grant) }); err != nil {
		return err
	}
	l, err := s.take(body)
	if err != nil {
		return err
	}
	log.Noticef("MASTER <-> REPLICA sync: Finished with success")
	return s.catchUp(l)
}

// take replaces the data by the snapshot's, and opens the link.
func (s *fullSync) take(body io.Reader) (l *link, err error) {
	n, size := s.n, int64(rdbcodec.UnknownSize)
	to, from := s.route()
	n.e.Log.Noticef("MASTER <-> REPLICA sync: receiving the snapshot from master to %s", to)
	s.snapshot = replication.NewSpool(replication.SpoolOptions{Dir: s.config.Dir, Whole: !s.streamed})
	defer s.snapshot.Close()
	if s.streamed {
		n.goroutines.Go(func() { s.receive(body) })
	} else {
		s.receive(body)
		size = s.snapshot.Len()
		s.size.Store(size)
	}

	var data *store.Store
	if err := s.call(func() (err error) { data, err = s.beginLoad(); return err }); err != nil {
		return nil, err
	}
	defer func() {
		if data != nil {
			data.Close()
		}
	}()
	loaded, err := s.loadInto(data, size)
	if err != nil {
		n.e.Log.Warningf("Failed trying to load the MASTER synchronization DB from %s", from)
		return nil, err
	}
	close(s.loadEnded)
	s.reassuring.Wait()
	err = s.call(func() (err error) {
		if err := n.adopt(data, loaded, s.grant); err != nil {
			return err
		}
		data = nil
		l, err = n.openLink(s.socket, s.grant.ID)
		return err
	})
	return l, err
}

// receive spools the snapshot, and has the stream spooled after it. If it fails, so does the attempt.
func (s *fullSync) receive(body io.Reader) {
	err := s.check(&source{Reader: io.TeeReader(body, (*receiver)(s))})
	if err != nil {
		s.cancel(err) // What has arrived is not worth loading.
	} else {
		s.whole.Store(true)
		s.n.goroutines.Go(s.spoolStream)
		s.reassuring.Go(s.reassure)
	}
	s.snapshot.End(err)
}

// receiver is where the snapshot's bytes go.
type receiver fullSync

func (r *receiver) Write(data []byte) (int, error) {
	r.received.Add(int64(len(data)))
	r.uncounted.Add(int64(len(data)))
	n, err := r.snapshot.Write(data)
	if err != nil {
		err = &setback{fmt.Errorf("its snapshot cannot be kept in %s ('repl-diskless-load swapdb' needs no disk): %w", r.config.Dir, err)}
	}
	return n, err
}

// check reads a snapshot to its end. With a trial store it also loads every key
// and drops it again, which proves that the old data can be given up for it.
func (s *fullSync) check(from *source) error {
	if s.trial != nil {
		defer s.trial.Close()
		options := rdb.Options{Trial: true, SkipChecksum: !s.config.RDBChecksum}
		loaded, err := rdb.Load(s.trial, rdbcodec.NewStreamReader(from, rdbcodec.UnknownSize), options)
		if err != nil {
			return from.blame(err)
		}
		s.libraries = loaded.Libraries
	}
	return from.drain()
}

// source tells a failure to get a snapshot from a fault in it.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(dst []byte) (int, error) {
	n, err := s.Reader.Read(dst)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

func (s *source) blame(err error) error {
	if s.err != nil {
		return s.err
	}
	return unfit(err)
}

func (s *source) drain() error {
	for block := make([]byte, copyBytes); ; {
		if _, err := s.Read(block); err != nil {
			return s.err
		}
	}
}

// spoolStream keeps the primary's buffers empty until catchUp interrupts it.
func (s *fullSync) spoolStream() {
	// A failure of the socket shows again when the link reads it.
	_, _ = io.CopyBuffer(s.stream, s.session, make([]byte, injectBytes))
	s.stream.End(nil)
}

// reassure makes a primary start the stream and keep its patience, yet vouches for no data.
func (s *fullSync) reassure() {
	nothingYet := replication.AppendCommand(nil, "REPLCONF", "ACK", "-1")
	for pause := 10 * time.Millisecond; ; pause = min(4*pause, ackPeriod) {
		_, _ = s.Write(nothingYet)
		select {
		case <-time.After(pause):
		case <-s.loadEnded:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// beginLoad runs on the executor, and returns the store to load into.
func (s *fullSync) beginLoad() (*store.Store, error) {
	n := s.n
	if s.trial != nil {
		if err := n.saver.ReplaceLibraries(s.libraries); err != nil {
			return nil, unfit(err)
		}
	}
	if s.load = (&load{serving: s.serving, began: time.Now()}); !s.beside {
		n.e.Log.Noticef("MASTER <-> REPLICA sync: Flushing old data")
		n.dropData()
	}
	n.publishRole()
	return n.e.Store.Sibling(), nil
}

// credibleSize bounds the room that is made for the keys a snapshot announces. Growing
// the tables instead nearly doubles the work, so a snapshot of unknown size gets some credit.
func (s *fullSync) credibleSize(size int64) int64 {
	const creditBytes, shareOfLimit = 512 << 20, 4 // for about 45 million keys
	switch limit := s.config.MaxMemory; {
	case size != rdbcodec.UnknownSize:
		return size
	case limit > 0:
		return int64(min(creditBytes, limit/shareOfLimit))
	}
	return creditBytes
}

func (s *fullSync) loadInto(data *store.Store, size int64) (rdb.Loaded, error) {
	log, from := s.n.e.Log, &source{Reader: s.snapshot}
	log.Noticef("MASTER <-> REPLICA sync: Loading DB in memory")
	loaded, err := rdb.Load(data, rdbcodec.NewStreamReader(from, size), snapshots.LoadOptions(s.config, rdb.Options{
		Size: s.credibleSize(size),
		Progress: func(offset int64, _ int) error {
			s.load.done.Store(offset)
			s.load.used.Store(data.Arena.Used())
			return s.ctx.Err()
		},
	}))
	if err == nil {
		return loaded, from.drain() // It must have ended as its sender meant it to.
	}
	if s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	}
	if !errors.Is(err, errStopped) {
		log.Warningf("Internal error in RDB reading offset %d: %v", s.load.done.Load(), err)
	}
	return loaded, from.blame(err)
}

// dropData leaves the files as they are: until new ones are written, a restart finds the old data.
func (n *Node) dropData() {
	n.feeder.ForgetHistory()
	n.dataFrom = time.Time{}
	n.keeper.Suspend()
	n.saver.Exchange(n.e.Store.Sibling())
	n.e.Scripts.FlushLibraries()
}

// adopt puts a loaded snapshot in place of the data.
func (n *Node) adopt(data *store.Store, loaded rdb.Loaded, grant replication.Grant) error {
	if err := n.saver.TakeLibraries(loaded); err != nil {
		return unfit(err)
	}
	n.feeder.DropReplicas()
	n.keeper.Suspend()
	n.saver.Exchange(data)
	n.local.forget()
	at, _ := replication.PositionIn(loaded.Header, len(n.e.Store.DBs()))
	n.feeder.Restart(replication.Position{ID: grant.ID, Offset: grant.Offset, DB: at.DB})
	n.attempt.load = nil
	n.publishRole()
	n.keeper.Resume()
	n.saver.SaveSoon()
	return nil
}

// catchUp passes the spooled stream to the link, and then the socket itself.
func (s *fullSync) catchUp(l *link) error {
	block := make([]byte, injectBytes)
	for {
		if s.stream.Len() <= injectBytes {
			_ = s.socket.SetReadDeadline(time.Unix(1, 0)) // It fails only once closed.
		}
		n, err := s.stream.Read(block)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := s.inject(l, block[:n]); err != nil {
			return err
		}
	}
	s.stream.Close()
	s.session, _ = nil, s.socket.SetReadDeadline(time.Time{})
	return s.do(l.Client.Conn.Listen)
}

// inject waits while the link is paused or paced.
func (s *fullSync) inject(l *link, data []byte) error {
	for ; ; time.Sleep(time.Millisecond) {
		var held bool
		err := s.do(func() {
			if held = l.Client.Is(client.Halted); !held {
				l.Client.Conn.Inject(data)
			}
		})
		if err != nil || !held {
			return err
		}
	}
}
