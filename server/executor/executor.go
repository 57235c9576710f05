// Package executor is the one goroutine that runs every command.
//
// A turn of its loop is: poll the connections; read a window of commands across
// clients and prefetch their keys; run them; give timers and background jobs a
// short slice; send the replies. Everything here, and everything that a handler
// reaches, belongs to that goroutine, except Post and Stop.
package executor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/expire"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/blocking"
	"github.com/kermes-db/kermes/server/certificates"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/lease"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/memory"
	"github.com/kermes-db/kermes/server/pubsub"
	"github.com/kermes-db/kermes/server/routing"
	"github.com/kermes-db/kermes/server/tracking"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/server/watch"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/table"
)

// Executor runs a server's commands.
type Executor struct {
	Config    *config.Config
	Log       *logging.Logger
	Store     *store.Store
	Commands  *command.Table
	Hub       *transport.Hub
	Waiting   *blocking.Room
	Watches   *watch.Registry
	Leases    lease.Table
	Broker    *pubsub.Broker
	Tracker   *tracking.Tracker
	Expiry    *expire.Cycle
	Memory    *memory.Governor
	Compactor *memory.Compactor
	Scripts   *scripting.Engine // set by the family of scripting commands
	Users     *acl.Registry     // set once all commands are there
	Routes    *routing.Table    // nil outside a cluster
	TLS       *certificates.Store
	Denials   acl.Log
	SlowLog   diagnostics.SlowLog
	Spikes    diagnostics.Spikes
	// TicksPaused stops all that is done hz times a second, for tests.
	TicksPaused bool
	Hooks       Hooks
	Info        info.Registry
	Stats       Stats
	// GatherFor is how long a turn that has changed data may go on taking commands
	// that have arrived meanwhile, for when each turn ends with a sync.
	GatherFor time.Duration

	clients      clients
	clientMemory clientMemory
	ready        []*client.Client // those with input to read, from readyAt on
	readyAt      int
	window       *window
	queueChunks  resp.Pool // for long transactions
	frames       frames
	clock        clock
	timing       timing
	turn         turn
	busy         error // what others are told while a command lets them be served
	pacing       pacing

	loading      bool
	abandoned    bool
	guarded      command.Flags // the commands that never take the short path
	writeRefusal func() error
	// DataHidden extends RefuseWrites to the commands that read data.
	DataHidden bool
	receipts   []receipt // of this turn
	writers    []*client.Client
	role       Role
	primary    *PrimaryLink    // nil unless there is one
	router     *routing.Router // nil outside a cluster
	dropper    *routing.Dropper
	lastError  string

	jobs     []Job
	nextTick time.Duration

	farewell *farewell // nil unless a shutdown waits for replicas

	stopping atomic.Bool
	shutdown atomic.Pointer[ShutdownRequest]
	posted   atomic.Bool
	postLock sync.Mutex
	posts    []func()
}

// Hooks let the packages above take part. They are added to before Run.
type Hooks struct {
	// Tick is called hz times a second.
	Tick []func()
	// Reconfigure is called at the start and after each change of Config.
	Reconfigure []func()
	// Reset is called when a client sends RESET and when it goes away.
	Reset []func(*client.Client)
	// RoleChanged is called when a primary becomes a replica, or the reverse.
	RoleChanged []func()
	// BeforeReplies is called once a turn, before any of its replies is sent.
	BeforeReplies []func()
	// BeforeShutdown is called by Shutdown. An error keeps the server running.
	BeforeShutdown []func(config.ShutdownOptions) error
	// Lagging reports whether a replica lacks some of the stream. With ask, it has them all say so soon.
	Lagging []func(ask bool) bool
	// Stopped is called when Run ends.
	Stopped []func()
	// ResetStats is called by CONFIG RESETSTAT.
	ResetStats []func()
	// SlotsMoved is called with the slots that this node has gained or lost, or that have begun or ceased to move.
	SlotsMoved []func(slots []int)
	// CountedBytes are memory outside the arena that is held against maxmemory.
	CountedBytes []Gauge
	// UncountedBytes are buffers of effects. They are not, since each eviction would add to them.
	UncountedBytes []Gauge
	// ScriptFlags is what the script or function that a call runs has declared.
	ScriptFlags func(*command.Spec, [][]byte) scripting.Flags
	// DescribeClient returns a line of CLIENT LIST, without its end.
	DescribeClient func(*client.Client) string
	// Publish, in a cluster, passes a message on to other nodes.
	Publish func(kind pubsub.Kind, channel, message []byte) error
	// Debug is the subcommands of DEBUG.
	Debug []*command.Spec
}

// Stats are counters for INFO.
type Stats struct {
	Commands            int64
	Connections         int64
	RejectedConnections int64
	EvictedClients      int64
	ErrorReplies        int64
	ReplicationIn       int64 // bytes
	ReplicationOut      int64
	ErrorsByCode        map[string]int64

	Requests           int64 // commands that connections sent
	Turns              diagnostics.Tally
	Waits              diagnostics.Tally // one for each batch of requests that a connection sent
	SlowCalls          diagnostics.Tally
	CommandTime        time.Duration
	LogTime            time.Duration // of writing the append-only log
	BackgroundTime     time.Duration // of ticks and jobs
	CommandsInATurnMax int64
}

// New returns an executor with no commands and no listeners yet.
func New(cfg *config.Config, log *logging.Logger, s *store.Store) (*Executor, error) {
	e := &Executor{
		Config: cfg, Log: log, Store: s, Commands: command.NewTable(),
		Waiting: blocking.NewRoom(s), Watches: watch.NewRegistry(s), Expiry: expire.NewCycle(s),
		Broker: pubsub.NewBroker(), TLS: certificates.NewStore(log), window: &window{}, guarded: command.Protected,
	}
	hub, err := transport.NewHub((*connections)(e))
	if err != nil {
		return nil, err
	}
	if cfg.ClusterEnabled {
		e.startRouting()
	}
	e.Hub, s.BeforeStringChange = hub, hub.Settle
	e.Tracker, e.frames = tracking.New(s, e), e.newFrames()
	e.clock.start(s)
	e.timing.pulse.init()
	e.Spikes = diagnostics.Spikes{}
	e.Memory = memory.NewGovernor(s, cfg)
	e.Compactor = memory.NewCompactor(s, cfg, e.Memory)
	e.Hooks.CountedBytes = append(e.Hooks.CountedBytes, Gauge{"tracking.table", e.Tracker.Bytes}, Gauge{"leases", e.Leases.Bytes})
	e.Leases.Init(s, e.Waiting)
	e.AddJob(&e.Leases)
	e.AddJob(e.Expiry)
	e.AddJob(e.Memory)
	e.AddJob(e.Compactor)
	e.AddJob(&reaper{store: s})
	e.AddJob(&shedder{e.Tracker, cfg})
	pages := &pageReleaser{store: s}
	e.AddJob(pages)
	e.Hooks.Tick = append(e.Hooks.Tick, pages.tick, e.Leases.Tick)
	return e, nil
}

// Reconfigure makes a changed Config take effect.
func (e *Executor) Reconfigure() {
	cfg := e.Config
	e.Log.SetLevel(cfg.LogLevel)
	e.Store.Settings = store.Settings{
		HashMaxListpackEntries: cfg.HashMaxListpackEntries, HashMaxListpackValue: cfg.HashMaxListpackValue,
		ListMaxListpackSize:   cfg.ListMaxListpackSize,
		SetMaxIntsetEntries:   cfg.SetMaxIntsetEntries,
		SetMaxListpackEntries: cfg.SetMaxListpackEntries, SetMaxListpackValue: cfg.SetMaxListpackValue,
		ZsetMaxListpackEntries: cfg.ZSetMaxListpackEntries, ZsetMaxListpackValue: cfg.ZSetMaxListpackValue,
		StreamNodeMaxBytes: cfg.StreamNodeMaxBytes, StreamNodeMaxEntries: cfg.StreamNodeMaxEntries,
		StreamIdmpDuration: cfg.StreamIdmpDuration, StreamIdmpMaxSize: cfg.StreamIdmpMaxSize,
	}
	e.Hub.Configure(transport.Settings{
		BulkLenMax:     min(int64(cfg.ProtoMaxBulkLen), table.LenMax),
		QueryBufferMax: int64(cfg.ClientQueryBufferLimit),
		KeepAlive:      time.Duration(cfg.TCPKeepAlive) * time.Second,
	})
	for c := range e.Clients {
		e.ApplyOutputLimit(c)
	}
	e.configureMemory()
	e.configureTiming()
	e.reviewGuards()
	for _, hook := range e.Hooks.Reconfigure {
		hook()
	}
}

// Run serves until Stop.
func (e *Executor) Run() {
	defer e.timing.pulse.start()()
	for !e.Stopping() {
		e.Hub.Poll(e.idleTime())
		e.wake()
		e.resumeIfDue()
		if e.serveReady(); e.GatherFor > 0 {
			e.gather(e.turn.began)
		}
		if e.posted.Load() {
			e.runPosts()
		}
		e.runTimers()
		e.runJobs()
		if e.farewell != nil {
			e.finishShutdownIfDue()
		}
		e.reviewPacing()
		e.sendReplies()
		e.endTurn()
	}
	for _, hook := range e.Hooks.Stopped {
		hook()
	}
}

func (e *Executor) sendReplies() {
	e.Tracker.Broadcast()
	for _, hook := range e.Hooks.BeforeReplies {
		hook()
	}
	e.dropReceipts()
	if e.clientMemory.watched {
		e.flushAndMeasure()
	} else {
		e.Hub.Flush()
	}
}

// Stop makes Run return at the end of its turn. Any goroutine may call it.
func (e *Executor) Stop() {
	e.stopping.Store(true)
	e.Hub.Wake()
}

// Stopping reports whether Stop was called. A command that lets others be served
// must then give up.
func (e *Executor) Stopping() bool { return e.stopping.Load() }

// Busy is what clients are told while a long command lets them be served, or nil.
func (e *Executor) Busy() error { return e.busy }

// Post has the executor call f between commands, unless it stops first. Any
// goroutine may call it.
func (e *Executor) Post(f func()) {
	e.postLock.Lock()
	e.posts = append(e.posts, f)
	e.posted.Store(true)
	e.postLock.Unlock()
	e.Hub.Wake()
}

func (e *Executor) runPosts() {
	e.postLock.Lock()
	posts := e.posts
	e.posts = nil
	e.posted.Store(false)
	e.postLock.Unlock()
	for _, f := range posts {
		f()
		e.settle()
	}
	e.clock.sync()
}
