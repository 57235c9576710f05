package service

import (
	"os"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/kermes-db/kermes/server/logging"
)

// Supervisor is the program that waits to hear that the server is ready.
type Supervisor string

// The supervisors, by their names in the supervised setting.
const (
	None    Supervisor = "no"
	Systemd Supervisor = "systemd"
	Upstart Supervisor = "upstart"
)

// FindSupervisor returns the one that the setting asks for, if it is really there.
func FindSupervisor(setting string, log *logging.Logger) Supervisor {
	for _, candidate := range [...]struct {
		supervisor Supervisor
		variable   string
	}{{Upstart, "UPSTART_JOB"}, {Systemd, "NOTIFY_SOCKET"}} {
		asked, present := Supervisor(setting) == candidate.supervisor, os.Getenv(candidate.variable) != ""
		if present && (asked || setting == "auto") {
			log.Noticef("Supervised by %s. Its timeouts must allow for loading and saving the data.", candidate.supervisor)
			return candidate.supervisor
		}
		if asked {
			log.Warningf("%s supervision requested, but %s not found!", setting, candidate.variable)
		}
	}
	return None
}

// Loading is called once the server listens.
func (s Supervisor) Loading() error { return s.notify("STATUS=Loading the data") }

// Ready is called once it has loaded its data.
func (s Supervisor) Ready() error {
	if s == Upstart {
		return syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	return s.notify("STATUS=Ready to accept connections\n" + daemon.SdNotifyReady)
}

// Stopping is called once nothing can keep it from ending.
func (s Supervisor) Stopping() error { return s.notify(daemon.SdNotifyStopping) }

func (s Supervisor) notify(state string) (err error) {
	if s == Systemd {
		_, err = daemon.SdNotify(false, state)
	}
	return err
}
