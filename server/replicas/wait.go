package replicas

import (
	"math"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
)

const errNoLog command.Error = "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."

// waiter is a call of WAIT or WAITAOF.
type waiter struct {
	spec               *command.Spec
	forLogs            bool
	local, replicas    int64 // how many it wants
	replicated, logged int64 // as in client.Client
}

func (f *Feeder) wait(c *command.Call) error {
	if f.e.Following() {
		return command.Error("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica " +
			"is configured to be writable (which is not the default) writes to replicas are just local and are not propagated.")
	}
	replicas, err := command.Int(c.Args[1])
	if err != nil {
		return err
	}
	deadline, err := c.TimeoutMillis(c.Args[2])
	if err != nil {
		return err
	}
	return f.block(c, &waiter{replicas: replicas}, deadline)
}

func (f *Feeder) waitForLogs(c *command.Call) error {
	local, err := command.IntIn(c.Args[1], 0, 1)
	if err != nil {
		return err
	}
	replicas, err := command.IntAtLeast(c.Args[2], 0, command.Error("ERR value is out of range, must be positive"))
	if err != nil {
		return err
	}
	deadline, err := c.TimeoutMillis(c.Args[3])
	switch {
	case err != nil:
		return err
	case f.e.Following():
		return command.Error("ERR WAITAOF cannot be used with replica instances. " +
			"Please also note that writes to replicas are just local and are not propagated.")
	case local > 0 && !f.e.Config.AppendOnly:
		return errNoLog
	}
	return f.block(c, &waiter{forLogs: true, local: local, replicas: replicas}, deadline)
}

func (f *Feeder) block(c *command.Call, w *waiter, deadline int64) error {
	caller := f.e.Connection()
	w.spec, w.replicated, w.logged = c.Spec, min(caller.Replicated, f.Offset()), caller.Logged // It may be of an earlier history.
	if caller.Wrote {
		w.replicated, w.logged = f.Offset(), f.keeper.Appended()
	}
	// Writes earlier in this transaction or script have reached nobody.
	if f.e.Store.Effects.Pending() {
		w.replicated, w.logged = math.MaxInt64, math.MaxInt64
	}
	if !c.MayBlock || f.satisfies(w) {
		f.answer(w, c.Reply)
		return nil
	}
	f.waiters[caller], f.acksWanted = w, f.acksWanted || w.replicas > 0
	return c.Block(command.Wait{Deadline: deadline, GiveUp: func(_ *store.DB, _ [][]byte, reply *resp.Writer) { f.answer(w, reply) }})
}

func (f *Feeder) count(w *waiter) (local, replicas int64) {
	for r := range f.online {
		if w.forLogs && r.logged >= w.replicated || !w.forLogs && r.acked >= w.replicated {
			replicas++
		}
	}
	if w.forLogs && f.keeper.Synced() >= w.logged {
		local = 1
	}
	return local, replicas
}

func (f *Feeder) satisfies(w *waiter) bool {
	local, replicas := f.count(w)
	return local >= w.local && replicas >= w.replicas
}

func (f *Feeder) answer(w *waiter, reply *resp.Writer) {
	local, replicas := f.count(w)
	if w.forLogs {
		reply.Array(2)
		reply.Int(local)
	}
	reply.Int(replicas)
}

func (f *Feeder) releaseWaiters() {
	for c, w := range f.waiters {
		switch blocked := f.e.Waiting.Of(c); {
		case blocked == nil || blocked.Spec != w.spec:
		case w.local > 0 && !f.e.Config.AppendOnly:
			f.e.Unblock(c, errNoLog)
		case f.satisfies(w):
			f.e.Unblock(c, nil)
		default:
			continue
		}
		delete(f.waiters, c)
	}
}

// lagging reports whether a shutdown should wait for a replica, and asks them all if so.
func (f *Feeder) lagging(ask bool) bool {
	for _, r := range f.replicas {
		// As in Redis, a first sync is not waited for unless there have been writes since it was asked for.
		if f.lags(r) && f.Offset() > 0 {
			if ask {
				f.AskForAcks()
			}
			return true
		}
	}
	return false
}

func (f *Feeder) lags(r *replica) bool {
	return r.acknowledges && !r.SnapshotOnly && r.acked != f.Offset() && !r.client.Conn.Failed()
}

func (f *Feeder) warnOfLag(config.ShutdownOptions) error {
	level := 0
	for _, r := range f.replicas {
		if !f.lags(r) {
			level++
			continue
		}
		f.e.Log.Noticef("Lagging replica %s reported offset %d behind master, lag=%d, state=%s.",
			r.name(), f.Offset()-max(r.acked, 0), r.lagSeconds(), r.stateName())
	}
	if len(f.replicas) > 0 {
		f.e.Log.Noticef("%d of %d replicas are in sync when shutting down.", level, len(f.replicas))
	}
	return nil
}

// Target is a replica as FAILOVER sees it.
type Target struct {
	Host          string
	Port          int
	Online, Level bool
}

// Targets lists the replicas.
func (f *Feeder) Targets() (targets []Target) {
	for _, r := range f.replicas {
		targets = append(targets, Target{r.host(), r.Port, r.state == online, r.acked == f.Offset()})
	}
	return targets
}
