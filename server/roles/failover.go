package roles

import (
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/replicas"
	"github.com/kermes-db/kermes/store"
)

// failoverState is named as in INFO.
type failoverState int

const (
	noFailover failoverState = iota
	// catchingUp has writes paused until a replica is level.
	catchingUp
	// handingOver has this server ask that replica to take over, as its replica.
	handingOver
)

func (s failoverState) String() string {
	return [...]string{"no-failover", "waiting-for-sync", "failover-in-progress"}[s]
}

// failover is a call of FAILOVER.
type failover struct {
	state    failoverState
	host     string // empty for any replica
	port     int
	deadline int64 // Unix milliseconds, or store.NoDeadline
	force    bool
}

func (f *failover) names(t replicas.Target) bool {
	return f.host == "" || strings.EqualFold(t.Host, f.host) && t.Port == f.port
}

func parseFailover(c *command.Call) (f failover, err error) {
	for rest := c.Args[1:]; len(rest) > 0; rest = rest[1:] {
		switch {
		case command.Is(rest[0], "timeout") && len(rest) > 1 && f.deadline == store.NoDeadline:
			timeout, err := command.Int(rest[1])
			if err != nil {
				return f, err
			} else if timeout <= 0 {
				return f, command.Error("ERR FAILOVER timeout must be greater than 0")
			}
			f.deadline, rest = c.Now()+min(timeout, math.MaxInt64-c.Now()), rest[1:]
		case command.Is(rest[0], "to") && len(rest) > 2 && f.host == "":
			port, err := command.Int(rest[2])
			if err != nil {
				return f, err
			}
			f.host, f.port, rest = string(rest[1]), int(port), rest[2:]
		case command.Is(rest[0], "force") && !f.force:
			f.force = true
		default:
			return f, command.ErrSyntax
		}
	}
	return f, nil
}

func (n *Node) startFailover(c *command.Call) error {
	if c.Config.ClusterEnabled {
		return command.Error("ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.")
	}
	if len(c.Args) == 2 && command.Is(c.Args[1], "abort") {
		if n.failover.state == noFailover {
			return command.Error("ERR No failover in progress.")
		}
		n.abortFailover("Failover manually aborted")
		return c.ReplyOK()
	}
	f, err := parseFailover(c)
	targets := n.feeder.Targets()
	switch named := slices.IndexFunc(targets, f.names); {
	case err != nil:
		return err
	case n.failover.state != noFailover:
		return command.Error("ERR FAILOVER already in progress.")
	case n.following():
		return command.Error("ERR FAILOVER is not valid when server is a replica.")
	case len(targets) == 0:
		return command.Error("ERR FAILOVER requires connected replicas.")
	case f.force && (f.deadline == store.NoDeadline || f.host == ""):
		return command.Error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
	case named < 0:
		return command.Error("ERR FAILOVER target HOST and PORT is not a replica.")
	case f.host != "" && !targets[named].Online:
		return command.Error("ERR FAILOVER target replica is not online.")
	}
	f.state = catchingUp
	n.failover = f
	n.e.Log.Noticef("FAILOVER requested to %s.", f.target())
	n.feeder.AskForAcks()
	n.e.Pause(executor.ForFailover, executor.PauseWrites, math.MaxInt64)
	return c.ReplyOK()
}

func (f *failover) target() string {
	if f.host == "" {
		return "any replica"
	}
	return net.JoinHostPort(f.host, strconv.Itoa(f.port))
}

func (n *Node) advanceFailover() {
	if n.e.Busy() != nil {
		return
	}
	f, targets := &n.failover, n.feeder.Targets()
	level := slices.IndexFunc(targets, func(t replicas.Target) bool { return t.Level && t.Online && t.Port != 0 && f.names(t) })
	switch late := f.deadline != store.NoDeadline && f.deadline <= n.e.Store.Now(); {
	case level >= 0:
		f.host, f.port = targets[level].Host, targets[level].Port
		n.e.Log.Noticef("Failover target %s is synced, failing over.", f.target())
	case late && f.force:
		n.e.Log.Noticef("FAILOVER to %s time out exceeded, failing over.", f.target())
	case late:
		n.abortFailover("Replica never caught up before timeout")
		return
	default:
		return
	}
	f.state = handingOver
	n.Follow(f.host, f.port)
}

func (n *Node) abortFailover(why string) {
	n.e.Log.Noticef("FAILOVER to %s aborted: %s", n.failover.target(), why)
	n.Lead()
	n.endFailover()
}

func (n *Node) endFailover() {
	if n.failover.state != noFailover {
		n.failover = failover{}
		n.e.Unpause(executor.ForFailover)
	}
}
