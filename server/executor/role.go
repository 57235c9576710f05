package executor

import (
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

const (
	errReadOnly       command.Error = "READONLY You can't write against a read only replica."
	errTooFewReplicas command.Error = "NOREPLICAS Not enough good replicas to write."
	// ErrStale refuses the commands that are not flagged Stale.
	ErrStale command.Error = "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."
)

// Role is what replication has to say about the commands that may run.
type Role struct {
	// Following is true on a replica.
	Following bool
	// LinkDown is true on a replica that is not applying its primary's stream.
	LinkDown bool
	// TooFewReplicas is true on a primary that misses min-replicas-to-write.
	TooFewReplicas bool
	// Loading is true while a primary's snapshot is loaded, or else LoadingBeside
	// if the old data is served meanwhile.
	Loading, LoadingBeside bool
}

// Role is the one that was set last.
func (e *Executor) Role() Role { return e.role }

// Following reports whether this server is a replica.
func (e *Executor) Following() bool { return e.role.Following }

// SetRole calls the RoleChanged hooks if a primary has become a replica, or the reverse.
func (e *Executor) SetRole(role Role) {
	before := e.role
	if role == before {
		return
	}
	e.role = role
	e.reviewGuards()
	if role.Following == before.Following {
		return
	}
	e.Log.SetReplica(role.Following)
	e.configureMemory()
	e.reviewPacing()
	for _, hook := range e.Hooks.RoleChanged {
		hook()
	}
}

// Stale reports whether the data is not to be served, for lack of a primary.
func (e *Executor) Stale() bool { return e.role.LinkDown && !e.Config.Replication.ServeStaleData }

func (e *Executor) readOnly() bool { return e.role.Following && e.Config.Replication.ReadOnly }

// reviewGuards keeps the commands that may be refused off the short path.
func (e *Executor) reviewGuards() {
	switch e.guarded = command.Protected; {
	case e.writeRefusal != nil, e.Stale(), e.role.Loading, e.role.LoadingBeside:
		e.guarded = ^command.Flags(0)
	case e.readOnly(), e.role.TooFewReplicas:
		e.guarded |= command.Write
	}
}

// RefuseWrites makes commands take the long path, on which why is asked about
// each write. With nil they take the short one again.
func (e *Executor) RefuseWrites(why func() error) {
	e.writeRefusal = why
	e.reviewGuards()
}

// WriteRefusal is why data cannot be changed now, or nil. A script must ask before it writes.
func (e *Executor) WriteRefusal() error {
	if c := e.Connection(); e.Loading() || c != nil && c.Is(client.Primary) {
		return nil
	}
	if e.writeRefusal != nil {
		if err := e.writeRefusal(); err != nil {
			return err
		}
	}
	switch {
	case e.role.TooFewReplicas:
		return errTooFewReplicas
	case e.readOnly():
		return errReadOnly
	}
	return nil
}

// flagsOf is a command's flags, amended by those that its script declares.
func (e *Executor) flagsOf(spec *command.Spec, args [][]byte) command.Flags {
	flags := spec.Flags
	if !RunsScript(spec) {
		return flags
	}
	declared := e.Hooks.ScriptFlags(spec, args)
	if declared&(scripting.Undeclared|scripting.NoWrites) == 0 {
		flags |= command.Write
	}
	if declared&(scripting.Undeclared|scripting.AllowStale) == 0 {
		flags &^= command.Stale
	}
	return flags
}

// checkData refuses a command that the data is not fit for.
func (e *Executor) checkData(c *client.Client, spec *command.Spec, args [][]byte) error {
	if e.guarded == command.Protected && !e.loading {
		return nil
	}
	some := e.flagsOf(spec, args)
	all := some
	if c.Is(client.InMulti) && spec.FullName == "exec" {
		for spec, args := range c.Queue.All {
			flags := e.flagsOf(spec, args)
			some, all = some|flags, all&flags
		}
	}
	if some&command.Write != 0 {
		if err := e.WriteRefusal(); err != nil {
			return err
		}
	}
	switch {
	case e.Stale() && all&command.Stale == 0:
		return ErrStale
	case e.Loading() && all&command.Loading == 0, e.role.LoadingBeside && some&command.NoAsyncLoading != 0:
		return ErrLoading
	case e.writeRefusal != nil && e.DataHidden && all&(command.Loading|command.Admin) == 0:
		return e.writeRefusal()
	// Health checks use PING.
	case e.writeRefusal != nil && spec.FullName == "ping" && !e.Loading():
		return e.writeRefusal()
	}
	return nil
}
