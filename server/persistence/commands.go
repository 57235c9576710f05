package persistence

import (
	"errors"
	"time"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
)

// Family returns BGREWRITEAOF, and adds the log's subcommands to DEBUG.
func (k *Keeper) Family() command.Family {
	k.e.Hooks.Debug = append(k.e.Hooks.Debug, []*command.Spec{
		{Name: "loadaof", Summary: "Drop all data and load the append-only log.", Arity: 2, Run: k.debugLoad},
		{Name: "aof-flush-sleep", Summary: "Wait before each write to the log.", Syntax: "microseconds", Arity: 3, Run: k.debugFlushSleep},
	}...)
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "bgrewriteaof", Since: "1.0.0", Summary: "Replace the append-only log with a compact one, in the background.",
		Arity: 1, Flags: command.Admin | command.NoScript | command.NoAsyncLoading, Run: k.backgroundRewrite,
	}}}
}

func (k *Keeper) backgroundRewrite(c *command.Call) error {
	switch {
	case k.rewrite != nil:
		return command.Error("ERR Background append only file rewriting already in progress")
	case k.saver.Saving() || k.e.Nested():
		k.rewrites.scheduled = true
		c.Reply.Status("Background append only file rewriting scheduled")
		return nil
	}
	if err := k.startRewrite(); err != nil {
		k.noteFailure(err, 0)
		return command.Error("ERR Can't execute an AOF background rewriting. Please check the server logs for more information.")
	}
	c.Reply.Status("Background append only file rewriting started")
	return nil
}

func (k *Keeper) debugFlushSleep(c *command.Call) error {
	microseconds, _ := number.ParseInt(c.Args[2]) // As in Redis, what is not a number is zero.
	k.flushDelay = time.Duration(microseconds) * time.Microsecond
	return c.ReplyOK()
}

func (k *Keeper) debugLoad(c *command.Call) error {
	if k.e.Nested() {
		return command.Error("ERR DEBUG LOADAOF is not allowed inside a transaction or script")
	}
	if err := k.reload(); err != nil {
		k.e.Log.Warningf("DEBUG LOADAOF failed: %v", err)
		return command.Error("ERR Error trying to load the AOF files, check server logs.")
	}
	k.e.Log.Noticef("Append Only File loaded by DEBUG LOADAOF")
	return c.ReplyOK()
}

func (k *Keeper) reload() error {
	if k.rewrite != nil {
		_ = k.rewrite.job.Wait() // Either way the files then stand still.
	}
	if k.effects != nil {
		k.flush()
	}
	if k.state == off {
		if err := k.lock(); err != nil {
			return err
		}
		defer k.release()
	} else if k.state != on {
		return errors.New("the log does not hold all of the data yet")
	}
	if err := k.dir.Read(); err != nil {
		return err
	} else if !k.dir.Exists() {
		return errors.New("there is no log")
	}

	k.closeLog()
	k.saver.DropData()
	err := k.loadLog()
	if err == nil && k.state == on {
		err = k.resume()
	}
	if err != nil {
		// The next save or rewrite would make the loss final.
		_ = k.e.Shutdown(config.ShutdownNoSave | config.ShutdownForce)
		return err
	}
	k.e.Post(k.reconfigure) // CONFIG SET is allowed during a load.
	return nil
}
