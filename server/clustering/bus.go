// Package clustering connects the cluster's state machine (replication/cluster) to
// sockets, nodes.conf, replication and the routing table, and has the CLUSTER command.
//
// The machine belongs to the executor. Each link has two goroutines for its socket,
// which reach the executor through an inbox. Every event and command goes the same
// way: observe, tell the machine, settle.
package clustering

import (
	"cmp"
	"context"
	crand "crypto/rand"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/pubsub"
	"github.com/kermes-db/kermes/server/roles"
	"github.com/kermes-db/kermes/server/routing"
)

const (
	// tickPeriodMin keeps a high hz from multiplying the attempts to reach a dead node.
	tickPeriodMin = 80 * time.Millisecond
	// timeoutMax, 24 days, keeps multiples of cluster-node-timeout from overflowing.
	timeoutMax = math.MaxInt32
)

// Bus is a server's membership of a cluster. Outside cluster mode it has no node.
type Bus struct {
	*executor.Executor
	roles *roles.Node
	files disk.FS
	node  *cluster.Node
	file  *nodesFile

	origin                time.Time
	lastTick, lastWarning time.Time

	conns    map[*cluster.Link]*conn
	unsent   []*conn // those with messages that their writers have not been told of
	incoming wire.Message
	pool     resp.Pool
	inbox    inbox
	started  chan struct{}
	closing  context.Context
	stop     func()
	running  sync.WaitGroup
	// linkBytes is the memory of all links' buffers.
	linkBytes   atomic.Int64
	overflows   int64
	droppedType int64 // see DEBUG DROP-CLUSTER-PACKET-FILTER

	endpoints   map[*cluster.Member]*routing.Node
	leader      *cluster.Member // as the routes have it
	following   wire.Address    // as replication has it
	pausedUntil cluster.Millis
	// These wait while the executor is busy with a load or a script.
	lost               []int
	reshard, postponed bool
}

// New returns a Bus that does nothing until Open.
func New(e *executor.Executor, node *roles.Node, files disk.FS) *Bus {
	b := &Bus{
		Executor: e, roles: node, files: files, origin: time.Now(), started: make(chan struct{}), droppedType: -1,
		conns: map[*cluster.Link]*conn{},
	}
	b.closing, b.stop = context.WithCancel(context.Background())
	return b
}

// Open locks and reads nodes.conf, in cluster mode.
func (b *Bus) Open() (err error) {
	if !b.Config.ClusterEnabled {
		return nil
	}
	if err := b.Check(); err != nil {
		return err
	}
	path := b.Config.Path(b.Config.Cluster.File)
	var text []byte
	if b.file, text, err = openNodesFile(b.files, path, b.Log); err != nil {
		return fmt.Errorf("Can't use the cluster configuration file %s: %w", path, err)
	}
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // It cannot fail.
	if b.node, err = cluster.Load(text, b.settings(), rand.New(rand.NewChaCha8(seed)), b.Log, b.now()); err != nil {
		return fmt.Errorf("The cluster configuration file %s %w", path, err)
	}
	b.file.content = b.node.File
	b.Hooks.Reconfigure = append(b.Hooks.Reconfigure, func() {
		b.observe()
		b.node.Configure(b.settings())
		b.settle()
		b.refreshEndpoints()
	})
	b.Hooks.Tick = append(b.Hooks.Tick, b.tick)
	b.Hooks.BeforeReplies = append(b.Hooks.BeforeReplies, b.endTurn)
	b.Hooks.Publish = b.publish
	b.settle()
	return b.file.unkept
}

// Start is called once the data is loaded. Until then other nodes get no answer, so
// that they replace a primary that takes long.
func (b *Bus) Start() {
	if b.node == nil {
		return
	}
	b.observe()
	for number := range slot.Count {
		if b.Store.DBs()[0].SlotLen(number) > 0 {
			b.node.Shelter(number)
		}
	}
	b.settle()
	close(b.started)
}

// Close ends all links and releases nodes.conf.
func (b *Bus) Close() {
	b.stop()
	b.running.Wait()
	if b.file != nil {
		b.file.close()
	}
}

// Check says whether the settings leave the bus a place to listen.
func (b *Bus) Check() error {
	switch cfg := b.Config; {
	case !cfg.ClusterEnabled:
	case cfg.Sentinel.On:
		return errors.New("A Sentinel cannot be a cluster node.")
	case b.node == nil && len(cfg.Replication.Primary) > 0:
		return errors.New("replicaof directive not allowed in cluster mode")
	case len(cfg.Bind) == 0:
		return errors.New("No bind address is configured, but it is required for the Cluster bus.")
	case b.clientPort() == 0:
		return errors.New("Cluster mode needs a port, or with tls-cluster a tls-port.")
	case b.Port() > math.MaxUint16:
		return fmt.Errorf("The cluster bus port is %d above the port, so that must be %d or less, unless cluster-port is set.",
			cluster.BusPortOffset, math.MaxUint16-cluster.BusPortOffset)
	}
	return nil
}

func (b *Bus) clientPort() int {
	if b.Config.TLS.Cluster {
		return b.Config.TLSPort
	}
	return b.Config.Port
}

// Port is where the bus has to listen, or 0 outside cluster mode.
func (b *Bus) Port() int {
	if !b.Config.ClusterEnabled {
		return 0
	}
	return cmp.Or(b.Config.Cluster.BusPort, b.clientPort()+cluster.BusPortOffset)
}

func (b *Bus) settings() cluster.Settings {
	cfg, k := b.Config, &b.Config.Cluster
	s := cluster.Settings{
		Address: wire.Address{
			IP: k.AnnounceIP, BusPort: uint16(cmp.Or(k.AnnounceBusPort, b.Port())),
			Port: uint16(cmp.Or(k.AnnouncePort, cfg.Port)), OtherPort: uint16(cmp.Or(k.AnnounceTLSPort, cfg.TLSPort)),
		},
		Names: wire.Names{Host: k.AnnounceHost, Human: k.AnnounceName}, TLS: cfg.TLS.Cluster,
		Timeout: b.timeout().Milliseconds(), PingInterval: int64(k.PingInterval),
		NoFailover: k.NoFailover, FullCoverage: k.FullCoverage, ReplicaMigration: k.ReplicaMigration, MigrationBarrier: k.MigrationBarrier,
	}
	if s.TLS {
		s.Address.Port, s.Address.OtherPort = s.Address.OtherPort, s.Address.Port
	}
	if k.ReplicaValidityFactor > 0 {
		s.DataAgeMax = s.Timeout*int64(k.ReplicaValidityFactor) + int64(cfg.Replication.PingPeriod)*1000
	}
	return s
}

func (b *Bus) timeout() time.Duration {
	return time.Duration(min(b.Config.Cluster.NodeTimeout, timeoutMax)) * time.Millisecond
}

// millis is a time of day that a step of the system's clock does not affect.
func (b *Bus) millis(t time.Time) cluster.Millis {
	return b.origin.UnixMilli() + t.Sub(b.origin).Milliseconds()
}

func (b *Bus) now() cluster.Millis { return b.millis(time.Now()) }

// busy reports whether this turn was granted by a command that is still running.
func (b *Bus) busy() bool { return b.Busy() != nil }

func (b *Bus) observe() {
	link, loading := b.roles.Link(), b.Loading()
	if b.reshard { // The new primary cannot be followed yet, and another shard's data must win no election.
		link = roles.Link{}
	}
	data := cluster.Data{Streaming: link.Up, Busy: b.busy() || loading}
	if !loading && !b.reshard { // A replica at offset 0 is not offered to clients.
		data.Offset = b.roles.Offset()
	}
	if !link.DataFrom.IsZero() {
		data.HeardAt = b.millis(link.DataFrom)
	}
	b.node.Observe(b.now(), data)
}

func (b *Bus) tick() {
	if time.Since(b.lastTick) < tickPeriodMin {
		return
	}
	b.lastTick = time.Now()
	b.observe()
	b.enforceLimits(b.lastTick)
	b.node.Tick()
	b.settle()
	if b.file.catchUp() {
		b.reroute(nil)
	}
}

// endTurn also runs in the turns that a load or a long script grants, when posts do not.
func (b *Bus) endTurn() {
	if b.busy() {
		b.readInbox()
	} else if b.node.CatchingUp() {
		b.observe()
		b.settle()
	}
	for _, c := range b.unsent {
		c.flush()
	}
	clear(b.unsent)
	b.unsent = b.unsent[:0]
}

// settle does the machine's work.
func (b *Bus) settle() {
	work := b.node.Work()
	b.file.save(work.Save)
	b.lost, b.reshard = append(b.lost, work.Lost...), b.reshard || work.Reshard
	if work.Changed || work.Save == cluster.SaveFirst {
		b.reroute(work.Moved)
	}
	b.alignPause()
	for _, link := range work.Dial {
		b.dial(link)
	}
	if b.file.unkept == nil {
		for _, packet := range work.Send {
			b.send(packet)
		}
	}
	clear(work.Send)
	for _, link := range work.Close {
		b.conns[link].stop()
		delete(b.conns, link)
	}
}

func (b *Bus) publish(kind pubsub.Kind, channel, message []byte) error {
	switch {
	case len(channel)+len(message) > wire.PublicationBytesMax:
		return errors.New("the message is too large for the cluster bus")
	case kind == pubsub.Shard:
		b.node.Publish(wire.PublishShard, channel, message)
	default:
		b.node.Publish(wire.Publish, channel, message)
	}
	b.settle()
	return nil
}
