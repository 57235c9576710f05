package roles

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store"
)

const copyBytes = 256 << 10

// load is a snapshot on its way into a second store.
type load struct {
	transfer
	began time.Time
	// These are in bytes.
	done, used atomic.Int64
}

// transfer is how a snapshot is to be taken.
type transfer struct {
	// streamed has it loaded as it arrives, and beside has the old data kept until that is over.
	streamed, beside bool
	// serving has the old data served meanwhile, which is right only if it is an earlier state of the new.
	serving bool
	// trial, unless nil, is an empty store for checking the snapshot as it arrives.
	trial *store.Store
}

func (n *Node) planTransfer(grant replication.Grant) transfer {
	empty := n.e.Store.Len() == 0 && len(n.e.Scripts.Libraries()) == 0
	switch mode := n.e.Config.Replication.DisklessLoad; {
	case mode == config.LoadBeside:
		return transfer{streamed: true, beside: true, serving: grant.ID == n.feeder.History().ID}
	case mode == config.LoadOver, mode == config.LoadIfEmpty && empty:
		return transfer{streamed: true}
	case empty:
		return transfer{}
	}
	return transfer{trial: n.e.Store.Sibling()}
}

func (a *attempt) syncFully(grant replication.Grant) error {
	n, log := a.n, a.n.e.Log
	log.Noticef("Full resync from master: %s:%d", grant.ID, grant.Offset)
	a.size.Store(rdbcodec.UnknownSize)
	a.phase.Store(int32(transferring))
	if err := a.call(func() error { n.endFailover(); return nil }); err != nil {
		return err
	}
	body, size, err := a.session.Snapshot()
	if err != nil {
		return err
	}
	a.size.Store(size)
	var plan transfer
	if err := a.call(func() error { plan = n.planTransfer(grant); return nil }); err != nil {
		return err
	}
	log.Noticef("MASTER <-> REPLICA sync: receiving the snapshot from master to %s", map[bool]string{true: "parser", false: "disk"}[plan.streamed])

	snapshot := replication.NewSpool(replication.SpoolOptions{Dir: a.config.Dir, Whole: !plan.streamed})
	defer snapshot.Close()
	loadEnded, silent := make(chan struct{}), make(chan (<-chan struct{}), 1)
	receive := func() error {
		err := a.receive(body, snapshot, plan.trial)
		if snapshot.End(err); err != nil {
			close(silent)
			return err
		}
		a.whole.Store(true)
		silent <- a.spoolStream(loadEnded)
		return nil
	}
	size = rdbcodec.UnknownSize
	if plan.streamed {
		n.goroutines.Go(func() {
			if err := receive(); err != nil {
				a.cancel(err) // What has arrived is not worth loading.
			}
		})
	} else if err := receive(); err != nil {
		return err
	} else {
		size = snapshot.Len()
		a.size.Store(size)
	}

	data, loaded, err := a.loadSnapshot(snapshot, size, plan)
	if close(loadEnded); err != nil {
		log.Warningf("Failed trying to load the MASTER synchronization DB from %s", map[bool]string{true: "socket", false: "disk"}[plan.streamed])
		return err
	}
	<-<-silent
	var l *link
	err = a.call(func() (err error) {
		if err := n.adopt(data, loaded, grant); err != nil {
			return err
		}
		data = nil
		l, err = n.openLink(a.socket, grant.ID)
		return err
	})
	if data != nil {
		data.Close()
	}
	if err != nil {
		return err
	}
	log.Noticef("MASTER <-> REPLICA sync: Finished with success")
	return a.catchUp(l)
}

// counting notes a snapshot's progress, and tells a failure to get it from a fault in it.
type counting struct {
	io.Reader
	count func(int)
	err   error
}

func (c *counting) Read(dst []byte) (n int, err error) {
	n, err = c.Reader.Read(dst)
	if c.count(n); err != nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}

func (c *counting) blame(err error) error {
	if err == nil || c.err != nil {
		return c.err
	}
	return &unfitError{err}
}

// receive copies a snapshot to its spool. With a trial store it also loads every
// key and drops it again, which proves that the old data can be given up for it.
func (a *attempt) receive(body io.Reader, snapshot io.Writer, trial *store.Store) error {
	source := &counting{Reader: io.TeeReader(body, snapshot), count: func(n int) {
		a.received.Add(int64(n))
		a.uncounted.Add(int64(n))
	}}
	if trial != nil {
		defer trial.Close()
		options := rdb.Options{Trial: true, SkipChecksum: !a.config.RDBChecksum}
		if _, err := rdb.Load(trial, rdbcodec.NewStreamReader(source, rdbcodec.UnknownSize), options); err != nil {
			return source.blame(err)
		}
	}
	return drain(source)
}

func drain(source io.Reader) error {
	for block := make([]byte, copyBytes); ; {
		if _, err := source.Read(block); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// credibleSize bounds the room that is made for the keys a snapshot announces. Growing
// the tables instead nearly doubles the work, so a snapshot of unknown size gets some credit.
func (a *attempt) credibleSize(size int64) int64 {
	const creditBytes, shareOfLimit = 512 << 20, 4 // for about 45 million keys
	switch limit := a.config.MaxMemory; {
	case size != rdbcodec.UnknownSize:
		return size
	case limit > 0:
		return int64(min(creditBytes, limit/shareOfLimit))
	}
	return creditBytes
}

// loadSnapshot returns a store that the caller must adopt or close.
func (a *attempt) loadSnapshot(snapshot io.Reader, size int64, plan transfer) (data *store.Store, loaded rdb.Loaded, err error) {
	n, l := a.n, &load{transfer: plan, began: time.Now()}
	err = a.call(func() error {
		if a.load, data = l, n.e.Store.Sibling(); !plan.beside {
			n.e.Log.Noticef("MASTER <-> REPLICA sync: Flushing old data")
			n.dropData()
		}
		n.publishRole()
		return nil
	})
	if err != nil {
		return nil, loaded, err
	}
	n.e.Log.Noticef("MASTER <-> REPLICA sync: Loading DB in memory")
	source := &counting{Reader: snapshot, count: func(int) {}}
	loaded, err = rdb.Load(data, rdbcodec.NewStreamReader(source, size), snapshots.LoadOptions(a.config, rdb.Options{
		Size: a.credibleSize(size),
		Progress: func(offset int64, _ int) error {
			l.done.Store(offset)
			l.used.Store(data.Arena.Used())
			return a.ctx.Err()
		},
	}))
	if err == nil {
		err = drain(source) // It must have ended as its sender meant it to.
	}
	if err != nil {
		data.Close()
		if a.ctx.Err() != nil {
			err, source.err = context.Cause(a.ctx), context.Cause(a.ctx)
		}
		if !errors.Is(err, errStopped) {
			n.e.Log.Warningf("Internal error in RDB reading offset %d: %v", l.done.Load(), err)
		}
		return nil, loaded, source.blame(err)
	}
	return data, loaded, nil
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
		return &unfitError{err}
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
