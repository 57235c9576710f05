package executor

import (
	"github.com/kermes-db/kermes/server/client"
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

// RequestShutdown has the executor call Shutdown between commands. Any goroutine may call it.
func (e *Executor) RequestShutdown(request ShutdownRequest) {
	e.shutdown.Store(&request)
	e.Post(func() {
		if request := e.shutdown.Swap(nil); request != nil && !e.Stopping() {
			_ = e.Shutdown((*request)(e.Config)) // It is logged, and nobody waits for it.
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
