package command

import (
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/effect"
	"github.com/kermes-db/kermes/store/event"
)

// Call is one run of a command. It and its arguments are valid until the handler returns.
type Call struct {
	Args   [][]byte // the name comes first
	DB     *store.DB
	Reply  *resp.Writer
	Spec   *Spec
	Config *config.Config

	// MayBlock is false inside a transaction or script, where a blocking command
	// answers at once.
	MayBlock bool
	// Wait is what Block asked for.
	Wait *Wait
	// Rewritten says that the handler has seen to its own effects. Otherwise a
	// Write command that changed anything is propagated as it came.
	Rewritten bool
	// Unclustered is set by NotInCluster. Whoever reads it clears it before the call.
	Unclustered bool
}

// Now is the time in Unix milliseconds. It stands still during a command,
// transaction or script.
func (c *Call) Now() int64 { return c.DB.Store().Now() }

// Replayed reports whether the command comes from a log. It was accepted once, so
// today's limits do not apply, and Redis logs some forms that it refuses from a client.
func (c *Call) Replayed() bool { return c.DB.Store().KeepExpired }

// NotInCluster is for a call that a cluster does not allow. It returns the refusal there, and nil elsewhere.
func (c *Call) NotInCluster(refusal Error) error {
	if c.Unclustered = true; c.Config.ClusterEnabled {
		return refusal
	}
	return nil
}

// RequestBytes is the size of the command in RESP.
func (c *Call) RequestBytes() int64 {
	header := func(n int) (size int) {
		for size = len("$0\r\n"); n >= 10; n /= 10 {
			size++
		}
		return size
	}
	size := header(len(c.Args))
	for _, arg := range c.Args {
		size += header(len(arg)) + len(arg) + len("\r\n")
	}
	return int64(size)
}

// PropagateAs begins an effect that replicas and the log get instead of the
// command itself. It may be called several times.
func (c *Call) PropagateAs(name string) effect.Builder {
	c.Rewritten = true
	return c.DB.Store().Effects.Begin(c.DB.ID(), name)
}

// CommitExpiries is for a command that comes across keys which have nothing to do
// with each other. Unless it is part of a transaction, their expiry is not one.
func (c *Call) CommitExpiries() {
	if c.MayBlock {
		c.DB.Store().Effects.CommitEach()
	}
}

// DeleteKey removes a key that exists, with the event and the effect of DEL.
func (c *Call) DeleteKey(k *store.Key) {
	k.DeleteAndNotify()
	k.Wake() // Even under WakesNobody.
	c.PropagateAs("DEL").Arg(k.Name())
}

// DropKey is DeleteKey for a value that may be large. With lazyfree-lazy-server-del
// its effect is UNLINK, which a Redis that replays it frees in the background.
func (c *Call) DropKey(k *store.Key) {
	if !c.Config.LazyServerDel {
		c.DeleteKey(k)
		return
	}
	k.DeleteAndNotify()
	c.PropagateAs("UNLINK").Arg(k.Name())
}

// ExpireAt gives a key that exists a deadline, with the events and the effect
// of PEXPIREAT, or deletes it if that time has come.
func (c *Call) ExpireAt(k *store.Key, deadline int64) {
	if k.Store().Lapsed(deadline) {
		c.DeleteKey(k)
		return
	}
	// While a log is replayed even a deadline before 1970 is kept, as a passed one.
	deadline = max(deadline, store.NoDeadline+1)
	k.SetDeadline(deadline)
	k.Notify(event.Generic, "expire")
	c.PropagateAs("PEXPIREAT").Arg(k.Name()).Int(deadline)
}

// Persist is PERSIST, and reports whether the key had a deadline.
func (c *Call) Persist(k *store.Key) bool {
	if k.Deadline() == store.NoDeadline {
		return false
	}
	k.SetDeadline(store.NoDeadline)
	k.Notify(event.Generic, "persist")
	c.PropagateAs("PERSIST").Arg(k.Name())
	return true
}

// Wait is what a blocked client waits for. Its command runs again whenever one
// of the keys has changed and holds the type, and may then block again, which
// keeps its place in line and its deadline.
type Wait struct {
	Keys     [][]byte
	Type     store.TypeID
	Deadline int64 // Unix milliseconds, or store.NoDeadline

	// Args, if set, is the command to run instead of the original one.
	Args [][]byte
	// EvenIfGone runs it again also when a key is deleted or changes its type.
	EvenIfGone bool
	// InTurn says that when it blocks again, those behind it with InTurn would too, and need not run.
	InTurn bool
	// Resume, if set, is run instead of the command's handler. Such a wait is
	// part of the command's work, so CLIENT UNBLOCK does not end it.
	Resume func(*Call) error
	// RetryAt, if set, is a time at which it runs again even though nothing changed.
	RetryAt int64
	// GiveUp, if set, writes the reply in place of the null array when the time is up.
	GiveUp func(db *store.DB, args [][]byte, reply *resp.Writer)
}

// Block makes the client wait; the handler returns its result without having
// replied. Where blocking is not possible, and when the deadline passes, the
// reply is a null array.
func (c *Call) Block(wait Wait) error {
	if c.MayBlock {
		blocked := wait
		c.Wait = &blocked
	} else {
		c.Reply.NullArray()
	}
	return nil
}

// ReplyBool replies 1 or 0, which is an integer in RESP3 too.
func (c *Call) ReplyBool(yes bool) error {
	if yes {
		return c.ReplyInt(1)
	}
	return c.ReplyInt(0)
}

// ReplyInt replies with an integer. Like the next ones it is for a handler's last line.
func (c *Call) ReplyInt(n int) error {
	c.Reply.Int(int64(n))
	return nil
}

// ReplyOK replies OK.
func (c *Call) ReplyOK() error {
	c.Reply.OK()
	return nil
}

// ReplyNull replies that there is no value.
func (c *Call) ReplyNull() error {
	c.Reply.Null()
	return nil
}

// repeatedBytesMax bounds a reply whose size comes from a client's count rather
// than from the data, as with a negative count for SRANDMEMBER.
const repeatedBytesMax = 512 << 20

// ReplyRepeated writes an array of length elements through count calls of
// write, unless that takes more memory than such a reply may.
func (c *Call) ReplyRepeated(length, count int, write func()) error {
	// Counted too, since a reply that goes to a script has no size in bytes.
	const elementBytesMin = 6
	// From this much on the start shows whether the whole is hopeless, which spares building it.
	const sampleBytes, sampleCount = 16 << 20, 32
	mark, before := c.Reply.Mark(), c.Reply.Len()
	c.Reply.Array(length)
	for i := 0; i < count && !c.Reply.Overflowed(); i++ {
		size := max(c.Reply.Len()-before, i*elementBytesMin)
		if size > sampleBytes && (size > repeatedBytesMax || i >= sampleCount && count > 2*repeatedBytesMax/(size/i)) {
			c.Reply.Truncate(mark)
			return Error("ERR value is out of range, the reply would exceed 512 MB")
		}
		write()
	}
	return nil
}
