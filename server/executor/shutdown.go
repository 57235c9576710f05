package executor

import (
	"math"
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
)

// ShutdownRequest is a wish to stop that does not come from a command. It is
// called on the executor, to read the options from the settings.
type ShutdownRequest func(*config.Config) config.ShutdownOptions

// Shutdown runs the BeforeShutdown hooks and stops the server. If one of them
// fails the server goes on, unless the options force it. Half-loaded data is never saved.
func (e *Executor) Shutdown(options config.ShutdownOptions) error {
	if e.Loading() {
		options = config.ShutdownNoSave | config.ShutdownForce
	}
	for _, hook := range e.Hooks.BeforeShutdown {
		if err := hook(options); err != nil && options&config.ShutdownForce == 0 {
			e.Log.Warningf("Errors trying to shut down the server. Check the logs for more information.")
			e.AbortShutdown()
			return err
		}
	}
	// A command that ran from here on would be acknowledged, and not saved.
	for c := range e.Clients {
		c.Flags |= client.Closing
	}
	e.Stop()
	return nil
}

// ErrShutdownFailed is what those who asked for a shutdown are told if the server goes on.
const ErrShutdownFailed command.Error = "ERR Errors trying to SHUTDOWN. Check logs."

// farewell is a shutdown that waits for replicas.
type farewell struct {
	options config.ShutdownOptions
	until   time.Time
}

// PutOffShutdown reports whether replicas are to catch up first. Writes are then
// paused, and Shutdown follows by itself, after shutdown-timeout at the latest.
func (e *Executor) PutOffShutdown(options config.ShutdownOptions) bool {
	timeout := time.Duration(e.Config.Replication.ShutdownTimeout) * time.Second
	switch {
	case options&config.ShutdownNow != 0 || timeout == 0 || e.busy != nil || e.Loading():
		return false
	case e.farewell != nil:
		e.farewell.options = options
	case !e.replicasLag(true):
		return false
	default:
		e.Log.Noticef("Waiting for replicas before shutting down.")
		e.farewell = &farewell{options, time.Now().Add(timeout)}
		e.Pause(ForShutdown, PauseWrites, math.MaxInt64)
	}
	return true
}

func (e *Executor) replicasLag(ask bool) bool {
	return slices.ContainsFunc(e.Hooks.Lagging, func(lagging func(bool) bool) bool { return lagging(ask) })
}

func (e *Executor) finishShutdownIfDue() {
	if f := e.farewell; !e.Stopping() && (!e.replicasLag(false) || time.Now().After(f.until)) {
		_ = e.Shutdown(f.options) // It answers those who wait.
	}
}

// ShutdownTimeLeft is how long a shutdown that was put off may still wait, if there is one.
func (e *Executor) ShutdownTimeLeft() (left time.Duration, waiting bool) {
	if e.farewell == nil {
		return 0, false
	}
	return max(time.Until(e.farewell.until), 0), true
}

// AbortShutdown calls off one that was put off, and reports whether there was one.
func (e *Executor) AbortShutdown() bool {
	if e.farewell == nil {
		return false
	}
	e.farewell = nil
	e.Unpause(ForShutdown)
	for c := range e.Clients {
		if w := e.Waiting.Of(c); w != nil && w.Spec.FullName == "shutdown" {
			e.Unblock(c, ErrShutdownFailed)
		}
	}
	return true
}

// RequestShutdown has the executor call Shutdown between commands. Any goroutine may call it.
func (e *Executor) RequestShutdown(request ShutdownRequest) {
	e.shutdown.Store(&request)
	e.Post(func() {
		if request := e.shutdown.Swap(nil); request != nil && !e.Stopping() {
			if options := (*request)(e.Config); !e.PutOffShutdown(options) {
				_ = e.Shutdown(options) // It is logged, and nobody waits for it.
			}
		}
	})
}

// ShutdownRequested reports whether a command that only passes time should end.
func (e *Executor) ShutdownRequested() bool { return e.shutdown.Load() != nil || e.Stopping() }

// stopIfRequested answers a request in the middle of a long command or of the
// start-up, when the data is not fit to be saved. A command is waited for if
// the request is to save.
func (e *Executor) stopIfRequested() {
	request := e.shutdown.Load()
	if request == nil || e.Stopping() {
		return
	}
	options := (*request)(e.Config)
	if e.loading || options&config.ShutdownForce != 0 || !e.Config.SavesAtShutdown(options) {
		_ = e.Shutdown(config.ShutdownNoSave | config.ShutdownForce) // Forced, it cannot fail.
	}
}
