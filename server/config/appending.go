package config

// Fsync is the value of appendfsync.
type Fsync int

// The policies.
const (
	FsyncEverySecond Fsync = iota
	FsyncAlways
	FsyncNo
)

// PersistsByDefault reports whether neither save nor appendonly was given. The
// log is then on, and a dump that was put beside it is loaded instead of it.
func (c *Config) PersistsByDefault() bool { return !c.Named("save") && !c.Named("appendonly") }

// IgnoresReplayErrors reports whether a command of the log may fail. Unlike in
// Redis that has to be asked for, since the data is then not what it was.
func (c *Config) IgnoresReplayErrors() bool {
	return c.Named("propagation-error-behavior") && c.PropagationErrorBehavior != "panic"
}
