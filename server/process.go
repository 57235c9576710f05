package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/kermes-db/kermes/server/clustering"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/persistence"
	"github.com/kermes-db/kermes/server/service"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/server/web"
)

// reservedFiles is the descriptors kept for listeners, logs and data files.
const reservedFiles = 32

// process is what a server holds of the operating system: listeners, a share of
// the open-file limit and a pid file.
type process struct {
	*executor.Executor
	keeper     *persistence.Keeper
	bus        *clustering.Bus
	tcp, tls   listeners
	cluster    listeners
	http       listeners
	web        *web.Server
	owned      bool // see Options.OwnsProcess
	supervisor service.Supervisor
	oomScore   service.OOMScore
	pidFile    string // the path, once it is written

	acceptFailures int64 // those that were logged
}

func (p *process) open() error {
	cfg := p.Config
	if room := clientRoom(); room < 1 {
		return fmt.Errorf("'ulimit -n' must be above %d for the server to start", reservedFiles)
	} else if room < cfg.MaxClients {
		p.Log.Warningf("maxclients has been reduced to %d to fit the limit on open files. To serve %d clients, raise 'ulimit -n' to %d.",
			room, cfg.MaxClients, cfg.MaxClients+reservedFiles)
		cfg.MaxClients = room
	}

	if err := p.openNetwork(); err != nil {
		return err
	}
	if cfg.UnixSocket != "" {
		if _, err := p.Hub.Listen("unix", cfg.Path(cfg.UnixSocket), p.listenOptions()); err != nil {
			p.Log.Warningf("Failed opening Unix socket: %v", err)
			return err
		}
	}
	if len(p.listenerKinds()) == 0 {
		return errors.New("Configured to not listen anywhere, exiting.")
	}
	if !cfg.ProtectedMode && p.Users.Default.Open() && (len(p.tcp.open) > 0 || len(p.tls.open) > 0 && cfg.TLS.AuthClients != "yes") {
		p.Log.Warningf("Protected mode is off and there is no password: whoever can reach the port can read and change all data.")
	}
	followOOMScore := func() {
		if err := p.adjustOOMScore(); err != nil {
			p.Log.Warningf("Unable to set oom_score_adj: %v", err)
		}
	}
	followOOMScore()
	p.Hooks.RoleChanged = append(p.Hooks.RoleChanged, followOOMScore)
	p.Info.Add(info.Server, func(w *info.Writer) { w.Text("process_supervised", string(p.supervisor)) })
	p.Info.Add(info.Server, p.reportListeners)
	p.Hooks.Tick = append(p.Hooks.Tick, p.logAcceptFailures)
	p.writePIDFile()
	return nil
}

// Apply makes a setting take effect that the executor cannot see to by itself.
func (p *process) Apply(setting string) error {
	switch {
	case setting == "port", setting == "bind", setting == "http-port", strings.HasPrefix(setting, "tls-"):
		return p.applyNetwork(setting)
	case strings.HasPrefix(setting, "oom-score-adj"):
		if err := p.adjustOOMScore(); err != nil {
			return fmt.Errorf("Failed to set current oom_score_adj: %w", err)
		}
		return nil
	case setting == "maxclients":
		if room := clientRoom(); room < p.Config.MaxClients {
			return fmt.Errorf("The operating system is not able to handle the specified number of clients, try with %d", room)
		}
	}
	return p.keeper.Apply(setting)
}

// clientRoom is how many clients the open-file limit allows. Go has raised that
// limit to its ceiling before main runs.
func clientRoom() int {
	const unlimited = 1 << 40
	limit := syscall.Rlimit{Cur: unlimited}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a wrong argument.
	return int(min(limit.Cur, unlimited)) - reservedFiles
}

func (p *process) listenOptions() transport.ListenOptions {
	return transport.ListenOptions{
		Goroutines: p.Config.IOThreads > 1, Backlog: p.Config.TCPBacklog, UnixPerm: fs.FileMode(p.Config.UnixSocketPerm),
	}
}

func (p *process) logAcceptFailures() {
	if total := p.Hub.Stats().AcceptFailures; total > p.acceptFailures {
		p.Log.Warningf("Accepting client connection failed %d times; the process may be out of file descriptors.", total-p.acceptFailures)
		p.acceptFailures = total
	}
}

func (p *process) listenerKinds() []string {
	var kinds []string
	if len(p.tcp.open) > 0 {
		kinds = append(kinds, "tcp")
	}
	if p.Config.UnixSocket != "" {
		kinds = append(kinds, "unix")
	}
	if len(p.tls.open) > 0 {
		kinds = append(kinds, "tls")
	}
	return kinds
}

func (p *process) reportListeners(w *info.Writer) {
	p.tcp.report(w, "listener0")
	if p.Config.UnixSocket != "" {
		w.Textf("listener1", "name=unix,bind=%s", p.Config.UnixSocket)
	}
	p.tls.report(w, "listener2")
}

// writePIDFile only warns when it fails, because the stock redis.conf names a
// folder that few users may write to.
func (p *process) writePIDFile() {
	if p.Config.PIDFile == "" {
		return
	}
	path := p.Config.Path(p.Config.PIDFile)
	if err := os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
		p.Log.Warningf("Failed to write PID file: %v", err)
		return
	}
	p.pidFile = path
}

func (p *process) removePIDFile() {
	if p.pidFile == "" {
		return
	}
	if err := os.Remove(p.pidFile); err != nil {
		p.Log.Warningf("Failed to remove PID file: %v", err)
	}
}
