// Package roles makes a server a primary or a replica, and takes it from one to the other.
//
// A replica connects and receives a snapshot on a goroutine of its own (attempt.go),
// which also loads it, into a second store. The executor meanwhile serves as
// usual, and then exchanges the two. The stream that follows is a connection like
// a client's (link.go). Everything else here belongs to the executor's goroutine.
package roles

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/persistence"
	"github.com/kermes-db/kermes/server/replicas"
	"github.com/kermes-db/kermes/server/snapshots"
)

// Node is a server's part in replication.
type Node struct {
	e      *executor.Executor
	feeder *replicas.Feeder
	saver  *snapshots.Saver
	keeper *persistence.Keeper

	started    bool
	attempt    *attempt // from connecting until the link is lost
	link       *link    // nil unless the stream is being applied
	retryAt    time.Time
	setbacks   int // in a row, of the kind that another try is unlikely to mend
	goroutines sync.WaitGroup

	downSince time.Time
	dataFrom  time.Time // see Link
	failover  failover
	// tookOverFrom is the id of the history whose primary handed over to this server, until that follows another.
	tookOverFrom string
	local        localDeadlines
	stats        stats
}

type stats struct {
	attempts, attemptsInAll int
	downTime                time.Duration
	spooledPeak             int64
	unexpectedErrors        int
}

// New adds a Node to an executor that is not running yet.
func New(e *executor.Executor, saver *snapshots.Saver, keeper *persistence.Keeper) *Node {
	n := &Node{e: e, saver: saver, keeper: keeper, feeder: replicas.New(e, saver.Walker, keeper), local: localDeadlines{e: e}}
	n.feeder.Admit, saver.Position, keeper.Resuming = n.admitReplica, n.position, n.resumeFrom
	replaced := saver.Replaced
	saver.Replaced = func() {
		replaced()
		n.ForgetHistory()
	}
	e.AddJob(&n.local)
	e.Hooks.Tick = append(e.Hooks.Tick, n.tick, n.local.tick)
	e.Hooks.BeforeReplies = append(e.Hooks.BeforeReplies, n.endTurn)
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, n.local.review)
	e.Hooks.RoleChanged = append(e.Hooks.RoleChanged, n.local.review)
	e.Hooks.Reset = append(e.Hooks.Reset, n.noteClosed)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { n.stats.unexpectedErrors = 0 })
	e.Hooks.UncountedBytes = append(e.Hooks.UncountedBytes, executor.Gauge{Name: "replica.fullsync.buffer", Bytes: n.syncBytes})
	e.Info.Add(info.Replication, n.report)
	e.Info.Add(info.Persistence, n.reportLoading)
	e.Info.Add(info.Memory, func(w *info.Writer) { w.Count("mem_replica_full_sync_buffer", n.syncBytes()) })
	e.Info.Add(info.Stats, n.reportStats)
	return n
}

// Families returns the commands of replication.
func (n *Node) Families() []command.Family {
	const changes = command.Admin | command.NoScript | command.Stale
	return append(n.feeder.Families(), command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "replicaof", Since: "5.0.0", Summary: "Follow a primary, or with NO ONE become one.", Syntax: "host port",
		Arity: 3, Flags: changes | command.NoAsyncLoading, Run: n.replicaOf,
	}, {
		Name: "slaveof", Since: "1.0.0", Summary: "The older name of REPLICAOF.", Syntax: "host port",
		Arity: 3, Flags: changes | command.NoAsyncLoading, Run: n.replicaOf,
	}, {
		Name: "failover", Since: "6.2.0", Summary: "Change places with a replica, without losing a write.",
		Syntax: "[TO host port:int [FORCE]] [ABORT] [TIMEOUT milliseconds:int]", Arity: -1, Flags: changes, Run: n.startFailover,
	}, {
		Name: "replconf", Since: "3.0.0", Summary: "Pass a word between a replica and its primary.",
		Arity: -1, Flags: changes | command.Loading | command.AllowBusy, Run: n.replconf,
	}, {
		Name: "role", Since: "2.8.12", Summary: "Say what part this server has in replication.", Arity: 1,
		Flags: command.Loading | command.Stale | command.NoScript | command.Fast, ACL: command.ACLAdmin | command.ACLDangerous, Run: n.role,
	}}})
}

// Start takes the role that the settings name, loads the data, and then connects to the primary, if there is one.
func (n *Node) Start() error {
	n.publishRole()
	if err := n.keeper.Start(); err != nil {
		return err
	}
	n.started = true
	n.connectIfDue()
	return nil
}

// Close is for a server that has stopped.
func (n *Node) Close() {
	if n.attempt != nil {
		n.attempt.cancel(errStopped)
	}
	n.goroutines.Wait()
}

func (n *Node) following() bool { return len(n.e.Config.Replication.Primary) > 0 }

func (n *Node) primaryAddress() string {
	host, port, _ := n.e.Config.Replication.PrimaryAddress()
	return net.JoinHostPort(host, strconv.Itoa(port))
}

func (n *Node) publishRole() {
	role := executor.Role{Following: n.following()}
	role.LinkDown = role.Following && n.link == nil
	if a := n.attempt; a != nil && a.load != nil {
		role.Loading, role.LoadingBeside = !a.load.serving, a.load.serving
	}
	n.e.SetRole(role)
	n.feeder.ReviewWrites()
}

func (n *Node) replicaOf(c *command.Call) error {
	if c.Config.ClusterEnabled {
		return command.Error("ERR REPLICAOF not allowed in cluster mode.")
	}
	if n.failover.state != noFailover {
		return command.Error("ERR REPLICAOF not allowed while failing over.")
	}
	caller := n.e.Connection()
	if command.Is(c.Args[1], "no") && command.Is(c.Args[2], "one") {
		if n.following() {
			n.Lead()
			n.e.Log.Noticef("MASTER MODE enabled (user request from '%s')", n.e.Hooks.DescribeClient(caller))
		}
		return c.ReplyOK()
	}
	if caller.Is(client.Replica) {
		return command.Error("ERR Command is not valid when client is a replica.")
	}
	const portMax, hostBytesMax = 65535, 255
	port, err := command.IntIn(c.Args[2], 0, portMax)
	if err != nil {
		return command.Error("ERR Invalid master port")
	}
	host := string(c.Args[1])
	if host == "" || len(host) > hostBytesMax || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' }) {
		return command.Error("ERR Invalid master host")
	}
	if oldHost, oldPort, _ := n.e.Config.Replication.PrimaryAddress(); strings.EqualFold(host, oldHost) && int(port) == oldPort {
		c.Reply.Status("OK Already connected to specified master")
		return nil
	}
	n.Follow(host, int(port))
	n.e.Log.Noticef("REPLICAOF %s enabled (user request from '%s')", n.primaryAddress(), n.e.Hooks.DescribeClient(caller))
	return c.ReplyOK()
}

// Follow makes the server a replica. It keeps its data and its own replicas until a full sync proves necessary.
func (n *Node) Follow(host string, port int) {
	n.e.Store.Effects.Commit()
	// The rest of such a transaction would change the data, but not the offset.
	if c := n.e.Connection(); c != nil && n.e.Nested() && c.Queue.Flags()&(command.Write|command.MayReplicate) != 0 {
		n.feeder.ForgetHistory()
	}
	n.disconnect()
	n.feeder.Halt()
	n.e.Config.SetPrimary(host, port)
	n.stats.attempts, n.setbacks, n.retryAt, n.tookOverFrom = 0, 0, time.Time{}, ""
	for c := range n.e.Clients {
		if n.e.Unblock(c, command.Error("UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)")) {
			c.CloseAfterReply()
		}
	}
	n.publishRole()
	n.connectIfDue()
}

// Lead makes the server a primary. Those who followed the same stream can go on from it.
func (n *Node) Lead() {
	if !n.following() {
		return
	}
	n.e.Store.Effects.Commit()
	n.disconnect()
	n.e.Config.SetPrimary("", 0)
	n.feeder.Lead()
	n.feeder.DropReplicas() // They learn of the new id when they come back.
	if _, known := n.feeder.Position(); known {
		h := n.feeder.History()
		n.e.Log.Noticef("Setting secondary replication ID to %s, valid up to offset: %d. New replication ID is %s", h.ParentID, h.BranchedAt+1, h.ID)
	}
	n.endDownTime()
	n.publishRole()
}

// ForgetHistory makes the next sync a full one, for this server and for its replicas.
func (n *Node) ForgetHistory() {
	n.disconnect()
	n.feeder.ForgetHistory()
	n.endDownTime()
}

func (n *Node) endDownTime() {
	if n.dataFrom = (time.Time{}); !n.downSince.IsZero() {
		n.stats.downTime, n.downSince = n.stats.downTime+time.Since(n.downSince), time.Time{}
	}
}

// Offset is how much of the stream the data shows, which on a replica without a history is none.
func (n *Node) Offset() int64 {
	at, known := n.feeder.Position()
	if !known && n.following() {
		return 0
	}
	return at.Offset
}

// Link is how a replica stands with its primary.
type Link struct {
	Following, Up bool
	// LastHeard is set while the link is up. DownSince is zero if it never was.
	LastHeard, DownSince time.Time
	// DataFrom is when the data was last known to be the primary's, or zero if it is no whole copy.
	DataFrom time.Time
}

// Link says how the server stands with its primary.
func (n *Node) Link() Link {
	if n.link == nil {
		return Link{Following: n.following(), DownSince: n.downSince, DataFrom: n.dataFrom}
	}
	return Link{Following: true, Up: true, LastHeard: n.link.heard, DataFrom: n.link.heard}
}

func (n *Node) admitReplica(failoverID string) error {
	switch {
	// The answer to the first request may have been lost, and a refusal would leave two primaries.
	case failoverID == "", !n.following() && strings.EqualFold(failoverID, n.tookOverFrom):
	case !n.following():
		return command.Error("ERR PSYNC FAILOVER can't be sent to a master.")
	case !strings.EqualFold(failoverID, n.feeder.History().ID):
		return command.Error("ERR PSYNC FAILOVER replid must match my replid.")
	default:
		n.Lead()
		n.tookOverFrom = failoverID
		n.e.Log.Noticef("MASTER MODE enabled (failover request from '%s')", n.e.Hooks.DescribeClient(n.e.Connection()))
	}
	switch {
	case n.failover.state != noFailover:
		return command.Error("NOMASTERLINK Can't SYNC while failing over")
	case n.following() && n.link == nil:
		return command.Error("NOMASTERLINK Can't SYNC while not connected with my master")
	}
	return nil
}

func (n *Node) replconf(c *command.Call) error {
	switch {
	case len(c.Args)%2 == 0:
		return command.ErrSyntax
	case len(c.Args) > 1 && command.Is(c.Args[1], "getack"):
		if n.link != nil {
			n.link.ackDue = true
		}
		return nil
	case n.e.Connection().Is(client.Primary):
		return nil // Newer primaries may have more to say.
	}
	return n.feeder.Configure(c)
}

// position is what a dump records, so that a restart from it can go on with a partial sync.
func (n *Node) position() []rdb.Field {
	if at, known := n.feeder.Position(); known {
		return at.Fields()
	}
	return nil
}

// resumeFrom is told the header of a dump that shows the data which is about to be loaded.
func (n *Node) resumeFrom(header rdb.Header) {
	at, complete := replication.PositionIn(header, len(n.e.Store.DBs()))
	if !complete {
		return
	}
	// A primary may have gone further before it stopped, so from here on its stream is another.
	if n.feeder.Restart(at); !n.following() {
		n.feeder.Lead()
	}
}
