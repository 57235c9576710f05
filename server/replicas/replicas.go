// Package replicas is the stream of a server's effects, and the replicas that it feeds.
//
// On a primary the stream is made here. On a replica it is the primary's, byte
// for byte, so that offsets mean the same along a chain and after a promotion.
//
// All replicas read from one backlog, and each has only a little in its
// connection. One that lags holds on to the backlog, within its output limit.
// During a full sync neither the snapshot nor the stream waits in memory but in
// a replication.Spool, so a slow replica holds up no writer and meets no limit.
package replicas

import (
	"slices"
	"time"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/persistence"
	"github.com/kermes-db/kermes/server/snapshots"
)

// Feeder belongs to the executor's goroutine.
type Feeder struct {
	stream
	// Admit is asked before a sync, and may refuse it. With a failover it is told the id that was presented.
	Admit func(failoverID string) error

	e        *executor.Executor
	walker   *snapshots.Walker
	keeper   *persistence.Keeper
	peers    map[*client.Client]*replication.Peer // those that have sent REPLCONF
	replicas []*replica
	waiters  map[*client.Client]*waiter

	pinged, lonelySince time.Time
	acksWanted          bool
	warnedOfWiping      bool
	stats               struct{ full, partial, partialRefused int }
}

// New adds a Feeder to an executor that is not running yet. The caller sets Admit.
func New(e *executor.Executor, walker *snapshots.Walker, keeper *persistence.Keeper) *Feeder {
	f := &Feeder{
		stream: stream{history: replication.NewHistory(), store: e.Store}, e: e, walker: walker, keeper: keeper,
		peers: map[*client.Client]*replication.Peer{}, waiters: map[*client.Client]*waiter{}, lonelySince: time.Now(),
	}
	e.AddJob(f)
	e.Hooks.BeforeReplies = append(e.Hooks.BeforeReplies, f.endTurn)
	e.Hooks.Tick = append(e.Hooks.Tick, f.tick)
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, f.ReviewWrites)
	e.Hooks.RoleChanged = append(e.Hooks.RoleChanged, func() { f.lonelySince = time.Now() })
	e.Hooks.Reset = append(e.Hooks.Reset, f.forget)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { f.stats.full, f.stats.partial, f.stats.partialRefused = 0, 0, 0 })
	e.Hooks.Lagging = append(e.Hooks.Lagging, f.lagging)
	e.Hooks.BeforeShutdown = append(e.Hooks.BeforeShutdown, f.warnOfLag)
	e.Hooks.UncountedBytes = append(e.Hooks.UncountedBytes,
		executor.Gauge{Name: "replication.backlog", Bytes: f.backlogBytes}, executor.Gauge{Name: "clients.slaves", Bytes: f.replicaBytes})
	e.Hooks.Debug = append(e.Hooks.Debug, f.debugSpecs()...)
	e.Info.Add(info.Memory, f.reportMemory)
	e.Info.Add(info.Stats, f.reportStats)
	return f
}

// Families returns the commands that replicas send, and those that wait for them.
func (f *Feeder) Families() []command.Family {
	const syncs = command.Admin | command.NoScript | command.NoAsyncLoading | command.NoMulti
	tips := []string{command.TipAllShards, "response_policy:agg_min"}
	return []command.Family{{Group: "server", Specs: []*command.Spec{{
		Name: "sync", Since: "1.0.0", Summary: "Send a snapshot, and from then on every change.",
		Arity: 1, Flags: syncs, Run: f.sync,
	}, {
		Name: "psync", Since: "2.8.0", Summary: "Send every change from an offset on, or else a snapshot first.",
		Syntax: "replicationid offset:int", Arity: -3, Flags: syncs, Run: f.psync,
	}}}, {Group: "generic", ACL: command.ACLConnection, Specs: []*command.Spec{{
		Name: "wait", Since: "3.0.0", Summary: "Wait until replicas have this connection's writes.",
		Syntax: "numreplicas:int timeout:int", Arity: 3, Flags: command.Blocking, Tips: tips, Run: f.wait,
	}, {
		Name: "waitaof", Since: "7.2.0", Summary: "Wait until this connection's writes are synced to logs.",
		Syntax: "numlocal:int numreplicas:int timeout:int", Arity: 4, Flags: command.Blocking, Tips: tips, Run: f.waitForLogs,
	}}}}
}

func (f *Feeder) debugSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "change-repl-id", Summary: "Take a new replication id, so that no partial sync is possible.", Arity: 2,
		Run: func(c *command.Call) error {
			f.history = replication.NewHistory()
			return c.ReplyOK()
		},
	}, {
		Name: "replicate", Summary: "Send replicas a command without running it.", Syntax: "word...", Arity: -3,
		Run: func(c *command.Call) error {
			var words []string
			for _, arg := range c.Args[2:] {
				words = append(words, string(arg))
			}
			f.say(words...)
			return c.ReplyOK()
		},
	}}
}

// endTurn comes after the log has taken the turn's effects, so a replica is never ahead of it.
func (f *Feeder) endTurn() {
	offset, logged := f.Offset(), f.keeper.Appended()
	f.e.TakeWriters(func(c *client.Client) { c.Replicated, c.Logged = offset, logged })
	if len(f.waiters) > 0 {
		f.releaseWaiters()
	}
	if !f.kept && len(f.replicas) == 0 {
		return
	}
	// A pause keeps the offset still.
	if f.acksWanted && !f.e.Paused() {
		f.acksWanted = false
		f.AskForAcks()
	}
	f.takeEffects()
	f.startDueSnapshots()
	for _, r := range f.replicas {
		f.feed(r)
		f.enforceLimit(r)
	}
	f.trim()
}

// AskForAcks has the replicas report their offsets now, and not within a second.
func (f *Feeder) AskForAcks() {
	if len(f.replicas) > 0 {
		f.say("REPLCONF", "GETACK", "*")
	}
}

func (f *Feeder) trim() {
	needed := f.Offset() - int64(f.e.Config.Replication.BacklogSize)
	for _, r := range f.replicas {
		if r.follows() {
			needed = min(needed, r.next)
		}
	}
	f.backlog.DropBefore(needed)
}

// Pending implements executor.Job.
func (f *Feeder) Pending() bool {
	for _, r := range f.replicas {
		if f.canFeed(r) {
			return true
		}
	}
	return false
}

// Run implements executor.Job. Having a turn is all that it takes: endTurn does the work.
func (f *Feeder) Run(func() bool) {}

func (f *Feeder) tick() {
	settings, now := &f.e.Config.Replication, time.Now()
	for _, r := range f.replicas {
		f.tend(r, now)
	}
	f.ReviewWrites()
	if len(f.replicas) > 0 {
		f.lonelySince = now
	} else {
		f.backlog.ReleaseSpare()
	}
	switch ttl := float64(settings.BacklogTTL); {
	case f.e.Following() || !f.kept:
	case len(f.replicas) == 0 && ttl > 0 && now.Sub(f.lonelySince).Seconds() > ttl:
		f.e.Log.Noticef("Replication backlog freed after %d seconds without connected replicas.", settings.BacklogTTL)
		f.ForgetHistory()
	// In a failover the replica is to catch up with an offset that stands still.
	case len(f.replicas) > 0 && now.Sub(f.pinged) >= seconds(settings.PingPeriod) && !f.e.PausedFor(executor.ForFailover):
		f.pinged = now
		f.say("ping")
	}
}

func seconds(count int) time.Duration { return time.Duration(count) * time.Second }

// ReviewWrites applies min-replicas-to-write.
func (f *Feeder) ReviewWrites() {
	role := f.e.Role()
	role.TooFewReplicas = !role.Following && f.needsReplicas() && f.goodReplicas() < f.e.Config.Replication.MinReplicas
	f.e.SetRole(role)
}

func (f *Feeder) needsReplicas() bool {
	settings := &f.e.Config.Replication
	return settings.MinReplicas > 0 && settings.MinLagMax > 0
}

func (f *Feeder) goodReplicas() (count int) {
	for r := range f.online {
		if r.lagSeconds() <= int64(f.e.Config.Replication.MinLagMax) {
			count++
		}
	}
	return count
}

func (f *Feeder) online(yield func(*replica) bool) {
	for _, r := range f.replicas {
		if r.state == online && !r.client.Conn.Failed() && !yield(r) {
			return
		}
	}
}

// DropReplicas closes their connections, so that they ask anew.
func (f *Feeder) DropReplicas() {
	for len(f.replicas) > 0 {
		f.forget(f.replicas[0].client)
	}
}

// forget ends a replica's connection too, which matters after RESET: no reply can follow a part of the stream.
func (f *Feeder) forget(c *client.Client) {
	delete(f.peers, c)
	delete(f.waiters, c)
	r := f.find(c)
	if r == nil {
		return
	}
	f.e.Log.Noticef("Connection with replica %s lost.", r.name())
	f.replicas = slices.DeleteFunc(f.replicas, func(other *replica) bool { return other == r })
	c.Close()
	r.release()
	f.ReviewWrites()
}

func (f *Feeder) find(c *client.Client) *replica {
	if c.Is(client.Replica) {
		for _, r := range f.replicas {
			if r.client == c {
				return r
			}
		}
	}
	return nil
}

// ForgetHistory is for data that no longer follows from the stream. Replicas,
// and this server if it is one, will need a full sync.
func (f *Feeder) ForgetHistory() {
	f.DropReplicas()
	f.end()
}
