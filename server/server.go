// Package server runs a Kermes server inside a Go program.
package server

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server/clustering"
	"github.com/kermes-db/kermes/server/command/users"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/insight"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/memory"
	"github.com/kermes-db/kermes/server/persistence"
	"github.com/kermes-db/kermes/server/roles"
	"github.com/kermes-db/kermes/server/service"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/server/web"
	"github.com/kermes-db/kermes/store"
)

const (
	// Version is Kermes's own version.
	Version = info.Version
	// RedisVersion is the version of Redis that it behaves as.
	RedisVersion = info.RedisVersion
)

// Options say how to start a server.
type Options struct {
	// Args are redis-server's command-line arguments.
	Args []string
	// Stdin holds further configuration, which is read if Args has "-".
	Stdin io.Reader
	// Log gets the log unless the logfile setting names a file; nil discards it.
	Log io.Writer
	// MemoryLimit is the bytes that the server may take, a safe share of which is
	// the default of maxmemory. With 0 it is the limit of the process's container.
	MemoryLimit uint64
	// OwnsProcess is for a program that does little else. It lets the server obey
	// daemonize, supervised, syslog-enabled and oom-score-adj, and make Go's
	// collector run so that the buffers of a burst soon go back to the system.
	OwnsProcess bool
	// Disk holds the dump and the append-only log; nil is the real one.
	Disk disk.FS
}

// Server is a running server.
type Server struct {
	executor *executor.Executor
	process  *process
	saver    *snapshots.Saver
	keeper   *persistence.Keeper
	node     *roles.Node
	loaded   chan struct{}
	loadErr  error // set before loaded is closed
	done     chan struct{}
}

// Start returns once the server has loaded its data and serves it.
func Start(options Options) (*Server, error) {
	s, err := Open(options)
	if err == nil {
		err = s.Loaded()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Open returns once the server accepts connections, while it may still be loading.
func Open(options Options) (*Server, error) {
	s, err := open(options)
	if options.OwnsProcess && service.IsDaemon() {
		service.Report(err)
	}
	return s, err
}

func open(options Options) (*Server, error) {
	var stdin bytes.Buffer // for a daemon, which reads it again
	if options.Stdin != nil {
		options.Stdin = io.TeeReader(options.Stdin, &stdin)
	}
	cfg, notices, err := config.Load(options.Args, options.Stdin)
	if err != nil {
		return nil, err
	}
	log, err := openLog(cfg, options.Log)
	if err != nil {
		return nil, err
	}
	supervisor := service.None
	if options.OwnsProcess {
		supervisor, err = takeProcess(cfg, log, stdin.Bytes())
	} else {
		err = refuseProcessSettings(cfg)
	}
	if err != nil {
		return nil, err
	}
	// Scripts and test harnesses wait for " PID: " and for the lines that Redis has too.
	log.Noticef("Kermes %s is starting as Redis version=%s, %s, PID: %d", Version, RedisVersion, runtime.Version(), os.Getpid())
	log.Noticef("Configuration loaded")
	for _, notice := range notices {
		log.Warningf("%s", notice)
	}

	fitContainer(cfg, log, options.MemoryLimit)
	data := newStore(cfg)
	if cfg.DisableTHP {
		data.Arena.DisableHugePages()
	}
	e, err := executor.New(cfg, log, data)
	if err != nil {
		data.Close()
		return nil, err
	}
	site := web.New(insight.New(e))
	if cfg.Sentinel.On {
		return openSentinel(&process{Executor: e, web: site, bus: clustering.New(e, nil, nil), owned: options.OwnsProcess, supervisor: supervisor})
	}
	files := cmp.Or[disk.FS](options.Disk, disk.OS{})
	s := &Server{executor: e, saver: snapshots.NewSaver(e, files), loaded: make(chan struct{}), done: make(chan struct{})}
	s.keeper = persistence.New(e, s.saver, files, valueTypes())
	s.node = roles.New(e, s.saver, s.keeper)
	s.process = &process{Executor: e, web: site, keeper: s.keeper, bus: clustering.New(e, s.node, files), owned: options.OwnsProcess, supervisor: supervisor}
	if err := s.open(); err != nil {
		s.release()
		return nil, err
	}
	if options.OwnsProcess {
		e.Memory.Heap.Tend(s.done)
	}
	go s.run()
	return s, nil
}

func newStore(cfg *config.Config) *store.Store {
	if cfg.ClusterEnabled {
		return store.NewBySlot(valueTypes()...)
	}
	return store.New(cfg.Databases, valueTypes()...)
}

// fitContainer has clients get an error where the kernel would kill the server.
func fitContainer(cfg *config.Config, log *logging.Logger, limit uint64) {
	if cfg.Named("maxmemory") {
		return
	}
	if limit == 0 {
		limit = memory.ContainerLimit()
	}
	if limit > 0 {
		cfg.MaxMemory = memory.SafeShare(limit)
		log.Noticef("maxmemory is not set and this container has %d MB, so it is %d MB with the policy %s. "+
			"Set maxmemory to choose otherwise; 0 is no limit.", limit>>20, cfg.MaxMemory>>20, cfg.MaxMemoryPolicy)
	}
}

func openLog(cfg *config.Config, w io.Writer) (*logging.Logger, error) {
	if cfg.LogFile != "" {
		w = logging.File(cfg.Path(cfg.LogFile))
		if _, err := w.Write(nil); err != nil {
			return nil, fmt.Errorf("Can't open the log file: %w", err)
		}
	} else if w == nil {
		w = io.Discard
	}
	log := logging.New(w, cfg.LogLevel)
	if cfg.Sentinel.On {
		log.SetSentinel()
	}
	return log, nil
}

func (s *Server) open() error {
	e := s.executor
	e.Commands.Add(families(e, s.process, s.saver, s.keeper, s.node)...)
	return s.openDoors()
}

// openDoors follows the declaration of the commands.
func (s *Server) openDoors() error {
	e := s.executor
	for _, rename := range e.Config.RenamedCommands {
		if err := e.Commands.Rename(rename.From, rename.To); err != nil {
			return &config.Error{Origin: rename.Origin, Directive: "rename-command", Cause: err}
		}
	}
	if err := users.Open(e); err != nil {
		return err
	}
	if err := s.process.bus.Open(); err != nil {
		return err
	}
	if err := s.process.open(); err != nil {
		return err
	}
	e.Reconfigure()
	e.Log.Noticef("Running mode=%s, port=%d.", e.Config.Mode(), e.Config.MainPort())
	e.Log.Noticef("Server initialized")
	return nil
}

func (s *Server) run() {
	defer close(s.done)
	e := s.executor
	s.process.tellSupervisor(service.Supervisor.Loading)
	if s.loadErr = s.node.Start(); s.loadErr != nil {
		e.Log.Warningf("Fatal error loading the DB, exiting: %v", s.loadErr)
		s.release()
		close(s.loaded)
		return
	}
	s.serve()
}

func (s *Server) serve() {
	e := s.executor
	if !e.Stopping() {
		s.process.bus.Start()
		for _, kind := range s.process.listenerKinds() {
			e.Log.Noticef("Ready to accept connections %s", kind)
		}
		s.process.tellSupervisor(service.Supervisor.Ready)
	}
	close(s.loaded)
	e.Run()
	s.process.tellSupervisor(service.Supervisor.Stopping)
	s.release()
	e.Log.Warningf("Kermes is now ready to exit, bye bye...")
}

// Loaded waits for the start-up to end. After an error the server has stopped.
func (s *Server) Loaded() error {
	<-s.loaded
	return s.loadErr
}

func (s *Server) release() {
	s.process.bus.Close()
	s.process.http.close()
	if !s.executor.Config.Sentinel.On {
		s.node.Close()
		s.keeper.Close()
		s.saver.Close()
	}
	s.executor.Hub.Close()
	s.process.removePIDFile()
	s.executor.Store.Close()
}

// Shutdown asks the server to stop as on the signal that cause names, "SIGTERM"
// or "SIGINT", and returns without waiting for Done. If the data cannot be saved,
// the server logs why and goes on.
func (s *Server) Shutdown(cause string) {
	s.executor.Log.Warningf("Received %s scheduling shutdown...", cause)
	s.executor.RequestShutdown(func(cfg *config.Config) config.ShutdownOptions {
		if cause == "SIGINT" {
			return cfg.ShutdownOnSigint
		}
		return cfg.ShutdownOnSigterm
	})
}

// Done is closed once the server has stopped and freed its memory, which the
// SHUTDOWN command can cause too.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close is SHUTDOWN FORCE, and returns once the server has freed its memory. If
// it has to interrupt a script or a load, the dump is left as it is.
func (s *Server) Close() {
	s.executor.RequestShutdown(func(*config.Config) config.ShutdownOptions { return config.ShutdownForce })
	<-s.done
}
