package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/service"
)

// ErrDetached is Open's result when, as daemonize asks, the server now runs in
// another process. The caller has nothing left to do.
var ErrDetached = errors.New("the server runs in the background")

// daemonPIDFile is where Redis puts a daemon's pid file unless it is told otherwise.
const daemonPIDFile = "/var/run/redis.pid"

// takeProcess obeys the settings that concern the whole process.
func takeProcess(cfg *config.Config, log *logging.Logger, stdin []byte) (service.Supervisor, error) {
	supervisor := service.FindSupervisor(cfg.Supervised, log)
	if cfg.Daemonize && supervisor == service.None {
		if !service.IsDaemon() {
			return supervisor, cmp.Or(service.Detach(stdin), ErrDetached)
		}
		cfg.PIDFile = cmp.Or(cfg.PIDFile, daemonPIDFile)
	}
	if cfg.SyslogEnabled {
		if err := log.UseSyslog(cfg.SyslogIdent, cfg.SyslogFacility); err != nil {
			log.Warningf("syslog-enabled has no effect, as the system's log cannot be reached: %v", err)
		}
	}
	// Every user of the machine can read a command line.
	if masked := cfg.Masked(os.Args); !slices.Equal(masked, os.Args) {
		if err := service.ShowArguments(masked); err != nil {
			log.Warningf("Other users can see the secrets on the command line (%v). Put them in a configuration file.", err)
		}
	}
	return supervisor, nil
}

// refuseProcessSettings keeps an embedded server from acting on its host's process.
func refuseProcessSettings(cfg *config.Config) error {
	for name, asked := range map[string]bool{
		"daemonize": cfg.Daemonize, "supervised": cfg.Supervised != string(service.None),
		"syslog-enabled": cfg.SyslogEnabled, "oom-score-adj": cfg.OOMScoreAdj != config.OOMScoreUnchanged,
	} {
		if asked {
			return fmt.Errorf("%s needs a server that owns its process", name)
		}
	}
	return nil
}

// adjustOOMScore uses the first of oom-score-adj-values, which is a primary's.
func (p *process) adjustOOMScore() error {
	cfg := p.Config
	if !p.owned {
		return refuseProcessSettings(cfg)
	}
	if cfg.OOMScoreAdj == config.OOMScoreUnchanged {
		return p.oomScore.Restore()
	}
	value := cfg.OOMScoreAdjValues[0]
	if p.Following() {
		value = cfg.OOMScoreAdjValues[1]
	}
	score, err := strconv.Atoi(value)
	return cmp.Or(err, p.oomScore.Set(score, cfg.OOMScoreAdj != config.OOMScoreAbsolute))
}

func (p *process) tellSupervisor(tell func(service.Supervisor) error) {
	if err := tell(p.supervisor); err != nil {
		p.Log.Warningf("Failed to notify %s: %v", p.supervisor, err)
	}
}
