// Package sentinel is a server in Sentinel mode. It gives the protocol of
// replication/sentinel a clock, connections, a file and scripts, and has the commands.
//
// The protocol runs on the executor. Whatever may wait (a connection, a lookup, a
// script) has a goroutine that posts its result there. Only the file is written
// on the executor, because a vote has to wait for it anyway.
package sentinel

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	protocol "github.com/kermes-db/kermes/replication/sentinel"
	"github.com/kermes-db/kermes/server/command/admin"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/logging"
)

const (
	// hzMin is the rate of ticks that the protocol's periods assume.
	hzMin = 10
	// lookupTimeMax leaves a resolver time to try its second name server.
	lookupTimeMax = 10 * time.Second
	// After a save, the next that nobody waits for comes no sooner than this many times its
	// duration, so that discovering a thousand groups does not keep the executor on the disk.
	savePauseFactor = 9
	saveRetryPause  = time.Second
	// votingTimeMax is the saving that votes may cause between two ticks. When hundreds of
	// primaries fail together, the other votes share a later save and are asked for again.
	votingTimeMax = 100 * time.Millisecond
	// crashExitCode is Redis's, after SENTINEL SIMULATE-FAILURE.
	crashExitCode = 99
)

// Shell runs a Sentinel in a server.
type Shell struct {
	*executor.Executor
	state       *protocol.Sentinel
	ownsProcess bool
	started     time.Time
	nextSave    time.Time
	savingTime  time.Duration // since the last tick
	links       map[protocol.LinkID]*link
	scripts     []*script

	ctx  context.Context // ends when the server stops
	stop context.CancelFunc
}

// New reads the configuration. Nothing happens before Start.
func New(e *executor.Executor, ownsProcess bool) (*Shell, error) {
	cfg := e.Config
	if cfg.File == "" {
		return nil, errors.New("Sentinel needs config file on disk to save state. Exiting...")
	}
	if cfg.ClusterEnabled || cfg.Replication.Primary != nil {
		return nil, errors.New("a Sentinel holds no data, so it takes neither cluster-enabled nor replicaof")
	}
	if cfg.Hz < hzMin {
		e.Log.Warningf("The setting 'hz' is raised to %d, which a Sentinel needs.", hzMin)
		cfg.Hz = hzMin
	}
	s := &Shell{Executor: e, ownsProcess: ownsProcess, started: time.Now(), links: map[protocol.LinkID]*link{}}
	host := protocol.Host{
		Port: cfg.MainPort(), Password: cfg.RequirePass, Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Runnable: s.runnable,
	}
	if cfg.TLS.Replication && cfg.TLSPort != 0 {
		host.Port = cfg.TLSPort
	}
	directives := withoutOutdated(cfg)
	words := make([][]string, len(directives))
	for i, d := range directives {
		words[i] = d.Words
	}
	state, err := protocol.New(host, s.now(), words)
	if err != nil {
		d := directives[err.Index]
		return nil, &config.Error{Origin: d.Origin, Directive: "sentinel " + d.Words[0], Cause: err}
	}
	s.state = state
	return s, nil
}

// withoutOutdated drops a monitor line from an included file or the command line
// once the file itself has one of that name, which is where failovers are recorded.
func withoutOutdated(cfg *config.Config) []config.SentinelDirective {
	monitors := func(d config.SentinelDirective) bool {
		return len(d.Words) > 1 && strings.EqualFold(d.Words[0], "monitor")
	}
	recorded := map[string]bool{}
	for _, d := range cfg.Sentinel.Directives {
		if monitors(d) && d.Origin.Source == cfg.File {
			recorded[d.Words[1]] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(cfg.Sentinel.Directives), func(d config.SentinelDirective) bool {
		return monitors(d) && d.Origin.Source != cfg.File && recorded[d.Words[1]]
	})
}

// Start is called once the server has its users, who are saved with the rest.
func (s *Shell) Start() error {
	if err := s.save(); err != nil {
		return fmt.Errorf("Sentinel config file %s is not writable: %w. Exiting...", s.Config.File, err)
	}
	s.Log.Noticef("Sentinel ID is %s", s.state.ID())
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.Info.Only = []info.Section{info.Server, info.Clients, info.Stats, info.CPU, info.Sentinel}
	s.Info.Add(info.Sentinel, s.report)
	s.Hooks.Tick = append(s.Hooks.Tick, s.tick)
	s.Hooks.BeforeReplies = append(s.Hooks.BeforeReplies, s.endTurn)
	s.Hooks.Stopped = append(s.Hooks.Stopped, s.stop, s.saveChanges)
	return nil
}

// now is monotonic, and starts at the Unix time so that it is above zero.
func (s *Shell) now() protocol.Millis {
	return protocol.Millis(s.started.UnixMilli() + time.Since(s.started).Milliseconds())
}

// machine is the way to the protocol for anything that depends on the time.
func (s *Shell) machine() *protocol.Sentinel {
	s.state.SetTime(s.now())
	return s.state
}

func (s *Shell) tick() {
	s.savingTime = 0
	s.machine().Tick(protocol.Millis(time.Now().UnixMilli()))
	s.startScripts()
}

// endTurn sends before it saves: the sooner a request for votes leaves, the less likely a rival is.
func (s *Shell) endTurn() {
	for _, action := range s.state.TakeActions() {
		if !s.Stopping() {
			s.perform(action)
		}
	}
	if time.Now().After(s.nextSave) {
		s.saveChanges()
	}
}

func (s *Shell) perform(action protocol.Action) {
	switch a := action.(type) {
	case protocol.Dial:
		s.links[a.Link] = s.dial(a)
	case protocol.Send:
		s.links[a.Link].send(a.Args)
	case protocol.HangUp:
		s.links[a.Link].close()
		delete(s.links, a.Link)
	case protocol.Resolve:
		go s.resolve(a.Name)
	case protocol.Event:
		s.emit(logging.Level(a.Level), a.Name, a.Text)
	case protocol.Log:
		s.Log.Logf(logging.Level(a.Level), "%s", a.Text)
	case protocol.RunScript:
		s.queueScript(a.Args)
	case protocol.Crash:
		s.crash()
	}
}

func (s *Shell) emit(level logging.Level, name, text string) {
	s.Log.Logf(level, "%s %s", name, text)
	if level != logging.Debug {
		s.Broker.Publish([]byte(name), []byte(text))
	}
}

func (s *Shell) resolve(name string) {
	ctx, cancel := context.WithTimeout(s.ctx, lookupTimeMax)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // The protocol logs a lookup without results.
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	s.Post(func() { s.machine().Resolved(name, ips) })
}

// crash spares the program that a server is embedded in.
func (s *Shell) crash() {
	s.saveChanges()
	s.Log.Warningf("Sentinel CRASH because of SENTINEL simulate-failure")
	if s.ownsProcess {
		os.Exit(crashExitCode)
	}
	s.Stop()
}

func (s *Shell) saveChanges() {
	if s.state.Unsaved() {
		_ = s.save() // It is logged and tried again, and until then the protocol withholds its votes.
	}
}

func (s *Shell) save() error {
	var directives []config.SentinelDirective
	for _, words := range s.state.Directives() {
		directives = append(directives, config.SentinelDirective{Words: words})
	}
	s.Config.Sentinel.Directives = directives
	began := time.Now()
	err := admin.RewriteFile(s.Executor)
	took := time.Since(began)
	if s.savingTime += took; err != nil {
		s.nextSave = time.Now().Add(saveRetryPause)
		s.Log.Warningf("WARNING: Sentinel was not able to save the new configuration on disk!!!: %v", err)
		return err
	}
	s.nextSave = time.Now().Add(savePauseFactor * took)
	s.state.Saved()
	s.Log.Noticef("Sentinel new configuration saved on disk")
	return nil
}

func (s *Shell) report(w *info.Writer) {
	groups := s.state.Summaries()
	duration, tilted, tilts := s.machine().Tilt()
	seconds := int64(-1)
	if tilted {
		seconds = int64(duration / 1000)
	}
	w.Count("sentinel_masters", len(groups))
	w.Bool("sentinel_tilt", tilted)
	w.Int("sentinel_tilt_since_seconds", seconds)
	w.Count("sentinel_total_tilt", tilts)
	w.Count("sentinel_running_scripts", s.runningScripts())
	w.Count("sentinel_scripts_queue_length", len(s.scripts))
	w.Count("sentinel_simulate_failure_flags", int(s.state.Faults))
	for i, summary := range groups {
		w.Text(fmt.Sprint("master", i), summary)
	}
}
