// Package debug is DEBUG, which enable-debug-command guards.
//
// As in Redis, its subcommands are not commands of their own: COMMAND and the
// statistics do not show them. They are declared as Specs all the same, in
// Hooks.Debug, where other packages add theirs.
package debug

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/digest"
	"github.com/kermes-db/kermes/store/str"
)

type handlers struct{ *executor.Executor }

// Family returns the command.
func Family(e *executor.Executor) command.Family {
	h := handlers{e}
	e.Hooks.Debug = append(e.Hooks.Debug, []*command.Spec{
		{Name: "compact", Summary: "Move every block of memory, as compaction might.", Arity: 2, Run: h.compact},
		{Name: "digest", Summary: "Reply with a checksum of all data.", Arity: 2, Run: h.digest},
		{Name: "digest-value", Summary: "Reply with a checksum of each key's value.", Syntax: "[key...]", Arity: -2, Run: h.digestValue},
		{Name: "error", Summary: "Reply with this error.", Syntax: "message", Arity: 3, Run: replyError},
		{Name: "log", Summary: "Write a line to the log.", Syntax: "message", Arity: 3, Flags: command.Loading, Run: h.log},
		{Name: "object", Summary: "Say how a key is stored.", Syntax: "key", Arity: -3, Run: h.object},
		{Name: "pause-cron", Summary: "With 1, stop the work that is done hz times a second.", Syntax: "<0|1>", Arity: 3, Run: h.pauseTicks},
		{Name: "populate", Summary: "Create numbered strings, unless they exist.", Syntax: "count [prefix [size]]", Arity: -3, Run: h.populate},
		{Name: "protocol", Summary: "Reply with a sample of a RESP3 type.", Syntax: "type", Arity: 3, Run: h.protocol},
		{Name: "set-active-expire", Summary: "With 0, leave expired keys until they are asked for.", Syntax: "<0|1>", Arity: 3, Run: h.setActiveExpire},
		{Name: "sleep", Summary: "Stall the whole server.", Syntax: "seconds", Arity: 3, Run: h.sleep},
		{Name: "dict-resizing", Summary: "No effect: tables never have a rehash to put off.", Syntax: "<0|1>", Arity: 3, Run: (*command.Call).ReplyOK},
		{Name: "quicklist-packed-threshold", Summary: "No effect: lists have one kind of node.", Syntax: "size", Arity: 3, Run: (*command.Call).ReplyOK},
		{Name: "replybuffer", Summary: "No effect: there is no fixed reply buffer to resize.", Syntax: "option value", Arity: 4, Run: (*command.Call).ReplyOK},
		{Name: "help", Summary: "List the subcommands.", Arity: 2, Run: h.help},
	}...)
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "debug", Since: "1.0.0", Summary: "Tools for testing the server.",
		Arity: -2, Flags: command.Admin | command.NoScript | command.Loading | command.Stale | command.Protected, Run: h.dispatch,
	}}}
}

func (h handlers) dispatch(c *command.Call) error {
	for _, sub := range h.Hooks.Debug {
		if command.Is(c.Args[1], sub.Name) && sub.Accepts(len(c.Args)) {
			if h.Loading() && sub.Flags&command.Loading == 0 {
				return executor.ErrLoading
			}
			return sub.Run(c)
		}
	}
	return c.SubcommandError()
}

func (h handlers) help(c *command.Call) error { return c.ReplyHelp(h.Hooks.Debug) }

// replyError is no failure, so it stays out of the error counts.
func replyError(c *command.Call) error {
	c.Reply.Error(string(c.Args[2]))
	return nil
}

func (h handlers) log(c *command.Call) error {
	h.Log.Warningf("DEBUG LOG: %s", c.Args[2])
	return c.ReplyOK()
}

// setActiveExpire, like sleep, takes what is not a number for zero, as Redis does.
func (h handlers) setActiveExpire(c *command.Call) error {
	on, _ := number.ParseInt(c.Args[2])
	h.Expiry.Paused = on == 0
	return c.ReplyOK()
}

func (h handlers) pauseTicks(c *command.Call) error {
	paused, _ := number.ParseInt(c.Args[2])
	h.TicksPaused = paused != 0
	return c.ReplyOK()
}

func (h handlers) sleep(c *command.Call) error {
	const nap = 50 * time.Millisecond // how long a shutdown may have to wait
	seconds, _ := number.ParseFloatLenient(c.Args[2])
	for began := time.Now(); !h.ShutdownRequested(); {
		left := seconds - time.Since(began).Seconds()
		if left <= 0 {
			break
		}
		time.Sleep(time.Duration(min(left, nap.Seconds()) * float64(time.Second)))
	}
	return c.ReplyOK()
}

func (h handlers) compact(c *command.Call) error {
	h.Compactor.MoveEverything()
	return c.ReplyOK()
}

func (h handlers) digest(c *command.Call) error {
	sum := h.Store.Digest()
	c.Reply.Status(hex.EncodeToString(sum[:]))
	return nil
}

// inspect opens a key as it is stored: neither used, nor deleted if it has expired.
func (h handlers) inspect(db *store.DB, name []byte) (k store.Key) {
	kept := h.Store.KeepExpired
	h.Store.KeepExpired = true
	k.Open(db, name, 0)
	h.Store.KeepExpired = kept
	return k
}

func (h handlers) digestValue(c *command.Call) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, name := range c.Args[2:] {
		var sum digest.Sum
		if k := h.inspect(c.DB, name); k.Exists() {
			k.Digest(&sum)
		}
		c.Reply.Status(hex.EncodeToString(sum[:]))
	}
	return nil
}

func (h handlers) object(c *command.Call) error {
	k := h.inspect(c.DB, c.Args[2])
	if !k.Exists() {
		return command.ErrNoSuchKey
	}
	var saved rdbcodec.Writer
	k.Save(&saved)
	const typeCodeBytes = 1
	serialized := len(new(rdbcodec.Compressor).Append(nil, saved.Chunk())) - typeCodeBytes
	const lruClockMask = 1<<24 - 1
	idle := k.IdleSeconds()
	c.Reply.Status(fmt.Sprintf("Value at:%#x refcount:1 encoding:%s serializedlength:%d lru:%d lru_seconds_idle:%d",
		uint64(k.Value().Box), k.Encoding(), serialized, (c.Now()/1000-idle)&lruClockMask, idle))
	return nil
}

func (h handlers) populate(c *command.Call) error {
	if len(c.Args) > 5 {
		return c.SubcommandError()
	}
	count, err := command.IntAtLeast(c.Args[2], 0, command.ErrNotPositive)
	if err != nil {
		return err
	}
	prefix, size := []byte("key:"), int64(0)
	if len(c.Args) > 3 {
		prefix = slices.Concat(c.Args[3], []byte(":"))
	}
	if len(c.Args) > 4 {
		if size, err = command.IntAtLeast(c.Args[4], 0, command.ErrNotPositive); err != nil {
			return err
		}
		if err := c.CheckStringLen(0, size); err != nil {
			return err
		}
	}

	var name, value []byte
	padded := make([]byte, size)
	for i := int64(0); i < count && !h.Stopping(); i++ {
		name = strconv.AppendInt(append(name[:0], prefix...), i, 10)
		k := c.DB.Write(name)
		if k.Exists() {
			continue
		}
		value = strconv.AppendInt(append(value[:0], "value:"...), i, 10)
		if size == 0 {
			str.Set(&k, value, store.NoDeadline)
		} else {
			copy(padded, value) // The numbers only grow, so each covers the last.
			str.Set(&k, padded, store.NoDeadline)
		}
	}
	return c.ReplyOK()
}
