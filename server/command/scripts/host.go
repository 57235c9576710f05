package scripts

import (
	"errors"
	"time"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/routing"
	"github.com/kermes-db/kermes/store/effect"
)

// host is the handlers' state, and the server as scripts see it.
type host struct {
	*executor.Executor
	// client is who a script's commands are run for. Its SELECT does not reach the caller.
	client       client.Client
	running      running
	adminAllowed bool
}

// running is the script or function in progress. Its program is nil if there is none.
type running struct {
	program    *scripting.Program
	args       [][]byte
	began      time.Duration
	slot       int // in a cluster, that of the keys so far
	readOnly   bool
	wrote      bool
	slow       bool // It has passed busy-reply-threshold.
	killed     bool
	replicated bool
}

// run runs a program whose keys have been counted.
func (h *host) run(c *command.Call, program *scripting.Program, keyCount int) error {
	if program.Flags&scripting.NoCluster != 0 {
		if err := c.NotInCluster("ERR Can not run script on cluster, 'no-cluster' flag is set."); err != nil {
			return err
		}
	}
	if err := h.WriteRefusal(); err != nil && program.Flags&(scripting.NoWrites|scripting.Undeclared) == 0 {
		return err
	}
	readOnlyCall := c.Spec.Flags&command.ReadOnly != 0
	if readOnlyCall && program.Flags&(scripting.NoWrites|scripting.Undeclared) == 0 {
		return command.Error("ERR Can not execute a script with write flag using *_ro command.")
	}
	if h.Stale() && program.Flags&scripting.AllowStale == 0 {
		return executor.ErrStale
	}
	h.client.DB = c.DB
	h.running = running{
		program: program, args: c.Args, began: h.Began(), replicated: h.Connection().Is(client.Primary),
		readOnly: readOnlyCall || program.Flags&scripting.NoWrites != 0,
	}
	const firstKey = 3
	h.running.slot = h.ScriptSlot(c.Args[firstKey : firstKey+keyCount])
	if !h.Scripts.Run(program, c.Args[firstKey:firstKey+keyCount], c.Args[firstKey+keyCount:], c.Reply) {
		c.Spec.Stats.Failed++
	}
	h.running, h.Store.Effects.Muted = running{}, 0
	return nil
}

func keyCount(c *command.Call, notInteger error) (int, error) {
	switch count, ok := number.ParseInt(c.Args[2]); {
	case !ok:
		return 0, notInteger
	case count > int64(len(c.Args)-3):
		return 0, command.Error("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return 0, command.Error("ERR Number of keys can't be negative")
	default:
		return int(count), nil
	}
}

func (h *host) Call(args [][]byte, reply *resp.Writer) {
	spec := h.Commands.Resolve(args)
	if err := h.check(spec, args); err != nil {
		if spec != nil {
			spec.Stats.Rejected++
		}
		h.ReplyError(reply, err)
		return
	}
	h.running.wrote = h.running.wrote || spec.Flags&command.Write != 0
	h.Executor.Call(&h.client, spec, args, reply)
}

func (h *host) check(spec *command.Spec, args [][]byte) error {
	switch {
	case spec == nil:
		return command.Error("ERR Unknown Redis command called from script")
	case !spec.Accepts(len(args)):
		return command.Error("ERR Wrong number of args calling Redis command from script")
	case spec.Flags&command.NoScript != 0 && (!h.adminAllowed || spec.Flags&command.Admin == 0):
		return command.Error("ERR This Redis command is not allowed from script")
	case h.Stale() && spec.Flags&command.Stale == 0:
		return command.Error("ERR Can not execute the command on a stale replica")
	}
	if verdict, denied := h.Denies(h.Connection(), spec, args, acl.InScript); denied {
		return command.Error("ERR ACL failure in script: " + verdict.Message(h.Connection().User, spec))
	}
	switch {
	case spec.Flags&(command.Write|command.MayReplicate) != 0 && h.running.readOnly:
		return command.Error("ERR Write commands are not allowed from read-only scripts.")
	case h.outOfMemoryFor(spec):
		return executor.ErrOutOfMemory
	case spec.Flags&command.Write != 0 && !h.running.wrote && h.WriteRefusal() != nil:
		return h.WriteRefusal()
	case h.Routes != nil:
		return h.checkSlot(spec, args)
	}
	return nil
}

// checkSlot keeps a script on this node's keys, and within one slot unless its flags say otherwise.
func (h *host) checkSlot(spec *command.Spec, args [][]byte) error {
	r := &h.running
	slot, err := h.RouteInScript(spec, args)
	switch {
	case err != nil || slot == routing.NoSlot || r.program.Flags&(scripting.AllowCrossSlotKeys|scripting.Undeclared) != 0:
		return err
	case r.slot != routing.NoSlot && r.slot != slot:
		return command.Error("ERR Script attempted to access keys that do not hash to the same slot")
	}
	r.slot = slot
	return nil
}

// allowAdmin opens the administrative commands. Redis opens all, but the others need a connection or run scripts.
func (h *host) allowAdmin(c *command.Call) error {
	on, _ := number.ParseInt(c.Args[2])
	h.adminAllowed = on != 0
	return c.ReplyOK()
}

func (h *host) Permits(args [][]byte) (bool, error) {
	spec := h.Commands.Resolve(args)
	if spec == nil {
		return false, errors.New("Invalid command passed to redis.acl_check_cmd()")
	}
	if !spec.Accepts(len(args)) {
		return false, errors.New("Wrong number of args for redis.acl_check_cmd()")
	}
	caller := h.Connection()
	return !caller.Is(client.Restricted) || caller.User.Allows(spec, args), nil
}

func (h *host) Replicate(aof, replicas bool) {
	muted := effect.All
	if aof {
		muted &^= effect.AOF
	}
	if replicas {
		muted &^= effect.Replicas
	}
	h.Store.Effects.Muted = muted
}

func (h *host) Log(level int, message string) {
	h.Executor.Log.Logf(logging.Level(level), "%s", message)
}

func (h *host) MemoryLimit() int { return h.Config.ScriptMemoryLimit }

func (r *running) killCommand() string {
	if r.program.IsFunction {
		return "FUNCTION KILL"
	}
	return "SCRIPT KILL"
}

func (r *running) busy() error {
	return command.Error("BUSY Redis is busy running a script. You can only call " + r.killCommand() + " or SHUTDOWN NOSAVE.")
}

func (h *host) Interrupt() error {
	r, threshold := &h.running, int64(h.Config.BusyReplyThreshold)
	if elapsed := h.Since(r.began).Milliseconds(); !r.slow && threshold > 0 && elapsed >= threshold {
		r.slow = true
		h.Executor.Log.Warningf("Slow script detected: still in execution after %d milliseconds. "+
			"You can try killing the script using the %s command. Script name is: %s.", elapsed, r.killCommand(), r.program.Name)
	}
	if r.slow {
		h.ServeOthers(r.busy())
	}
	switch {
	case r.killed:
		return errors.New("Script killed by user with SCRIPT KILL...")
	case h.Stopping() && (r.slow || threshold == 0 || !r.wrote):
		// A script that has written gets until the threshold to finish.
		h.Abandon()
		return errors.New("Script ended because the server is shutting down")
	}
	return nil
}

func (h *host) kill(c *command.Call, function bool) error {
	switch r := &h.running; {
	case r.program == nil:
		return command.Error("NOTBUSY No scripts in execution right now.")
	case r.replicated:
		return command.Error("UNKILLABLE The busy script was sent by a master instance in the context of replication and cannot be killed.")
	case r.wrote:
		return command.Error("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
			"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
	case r.program.IsFunction != function:
		return r.busy()
	}
	h.running.killed = true
	return c.ReplyOK()
}
