package config

import "strings"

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

// PersistenceDirectives is all that a configuration file must say about save
// and appendonly for the next start to be in the present mode. Naming either
// turns the default mode off, so it is neither or both, default value or not.
func (c *Config) PersistenceDirectives() []Pair {
	if c.PersistsByDefault() {
		return nil
	}
	return []Pair{{"save", strings.Join(c.Save, " ")}, c.Get([]string{"appendonly"})[0]}
}

// IgnoresReplayErrors reports whether a command of the log may fail. Unlike in
// Redis that has to be asked for, since the data is then not what it was.
func (c *Config) IgnoresReplayErrors() bool {
	return c.Named("propagation-error-behavior") && c.PropagationErrorBehavior != "panic"
}
