// Package leases is LEASE.GET, LEASE.SET and LEASE.RELEASE. Package lease says why no stale fill lands.
package leases

import (
	"math"
	"math/rand/v2"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/command/strings"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/lease"
	"github.com/kermes-db/kermes/store"
)

type handlers struct {
	*executor.Executor
	hit    []byte // what comes before the value
	counts counts
}

type counts struct{ refreshes, waits, refused int64 }

// Family returns the commands, and adds their figures to INFO.
//
// LEASE.GET is not Write, so that its hits go on while writes are paused, paced or
// refused. It is not ReadOnly either, or cluster clients would send it to replicas.
func Family(e *executor.Executor) command.Family {
	h := &handlers{Executor: e, hit: []byte("*2\r\n$3\r\nhit\r\n")}
	e.Hooks.RoleChanged = append(e.Hooks.RoleChanged, e.Leases.VoidAll)
	e.Hooks.SlotsMoved = append(e.Hooks.SlotsMoved, e.Leases.VoidSlots)
	e.Info.Add(info.Stats, h.report)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() {
		h.counts, e.Leases.Stats = counts{}, lease.Stats{}
	})
	return command.Family{Group: "string", ACL: command.ACLString | command.ACLWrite, Specs: []*command.Spec{{
		Name: "lease.get", Since: info.Version, Summary: "Read a string, or else get the sole right to fill it.",
		Syntax: "key lease-ms:int [BLOCK milliseconds:int] [EARLY recompute-ms:float]",
		Arity:  -3, Flags: command.Fast | command.Blocking | command.Tracked, Tips: []string{command.TipRandomOutput},
		Keys: command.KeyAt(1, command.RW|command.Access|command.Update), Run: h.get,
	}, {
		Name: "lease.set", Since: info.Version, Summary: "Store a string if the lease on its key still stands.",
		Syntax: "key token value [" + strings.ExpirySyntax + "]",
		Arity:  -4, Flags: command.Write | command.DenyOOM | command.Fast | command.KeepsLeases,
		Keys: command.KeyAt(1, command.OW|command.Update), Run: h.set,
	}, {
		Name: "lease.release", Since: info.Version, Summary: "Give up a lease without filling its key.", Syntax: "key token",
		Arity: 3, Flags: command.Fast, Keys: command.KeyAt(1, command.RW|command.Update), Run: h.release,
	}}}
}

func (h *handlers) report(w *info.Writer) {
	stats := h.Leases.Stats
	w.Count("leases_active", h.Leases.Len())
	w.Count("leases_bytes", h.Leases.Bytes())
	w.Int("leases_granted", stats.Granted)
	w.Int("leases_granted_early", h.counts.refreshes)
	w.Int("leases_waited_for", h.counts.waits)
	w.Int("leases_refused", h.counts.refused)
	w.Int("leases_filled", stats.Filled)
	w.Int("leases_released", stats.Released)
	w.Int("leases_voided", stats.Voided)
	w.Int("leases_lapsed", stats.Lapsed)
	w.Int("leases_shed", stats.Shed)
}

type getOptions struct {
	block, early bool
	giveUpAt     int64
	recompute    float64 // milliseconds
}

func (o *getOptions) parse(c *command.Call) (err error) {
	for args := c.Args[3:]; len(args) > 0 && err == nil; args = args[2:] {
		switch hasValue := len(args) > 1; {
		case hasValue && !o.block && command.Is(args[0], "block"):
			o.block = true
			o.giveUpAt, err = c.TimeoutMillis(args[1])
		case hasValue && !o.early && command.Is(args[0], "early"):
			o.early = true
			if o.recompute, err = command.Float(args[1]); o.recompute < 0 || o.recompute > math.MaxInt64 {
				err = command.Error("ERR recompute time is out of range")
			}
		default:
			return command.ErrSyntax
		}
	}
	return err
}

// due draws whether to refresh a value that has so many milliseconds left.
func (o *getOptions) due(left int64) bool {
	// An exponential draw is -ln(random), which a float64 keeps below this.
	const drawMax = 40
	return float64(left) <= o.recompute*drawMax && float64(left) <= o.recompute*rand.ExpFloat64()
}

func (h *handlers) get(c *command.Call) error {
	deadline, err := c.Deadline(command.PX, c.Args[2])
	if err != nil {
		return err
	}
	var o getOptions
	if len(c.Args) > 3 {
		if err := o.parse(c); err != nil {
			return err
		}
	}
	// A waiter's command runs many times, but is one miss.
	woken, access := h.Client().Is(client.Blocked), store.ForReading
	if woken {
		access = store.Touch
	}
	var k store.Key
	switch k.Open(c.DB, c.Args[1], access); {
	case !k.Exists():
		return h.miss(c, &o, deadline, woken)
	case k.Type() != store.TypeString:
		return store.ErrWrongType
	case o.early && k.Deadline() != store.NoDeadline && o.due(k.Deadline()-c.Now()) &&
		h.refusal(k.Name()) == nil && h.Leases.Standing(c.DB, k.Name()) == nil:
		h.counts.refreshes++
		c.Reply.Array(3)
		c.Reply.BulkString("refresh")
		c.Reply.Bulk(h.Leases.Grant(c.DB, k.Name(), deadline))
	default:
		c.Reply.Raw(h.hit)
	}
	return strings.ReplyValue(c, &k)
}

// refusal is why a key cannot be leased, or nil.
func (h *handlers) refusal(name []byte) error {
	switch {
	// Also on a writable one: the primary does not pass on a DEL of a missing key.
	case h.Following():
		return command.Error("READONLY You can't take a lease on a replica.")
	case len(name) > lease.NameLenMax:
		return command.Error("ERR a key of more than 64 KB cannot be leased")
	}
	return nil
}

func (h *handlers) miss(c *command.Call, o *getOptions, deadline int64, woken bool) error {
	name := c.Args[1]
	if err := h.refusal(name); err != nil {
		return err
	}
	// Once the key's slot has begun to move, the fill would go to another node.
	if woken {
		if err := h.Reroute(c); err != nil {
			return err
		}
	}
	standing := h.Leases.Standing(c.DB, name)
	if standing == nil {
		c.Reply.Array(2)
		c.Reply.BulkString("fill")
		c.Reply.Bulk(h.Leases.Grant(c.DB, name, deadline))
		return nil
	}
	if !woken {
		h.counts.waits++
	}
	if o.block && c.MayBlock {
		// When a lease changes hands, only the first waiter learns the new deadline. Its
		// retry, or else the table's sweep, then ends the lapsed lease and wakes the line.
		return c.Block(command.Wait{
			Keys: c.Args[1:2], EvenIfGone: true, InTurn: true, Deadline: o.giveUpAt, RetryAt: standing.Deadline, GiveUp: h.replyWait,
		})
	}
	h.replyWait(c.DB, c.Args, c.Reply)
	return nil
}

func (h *handlers) replyWait(db *store.DB, args [][]byte, reply *resp.Writer) {
	left := int64(0)
	if standing := h.Leases.Standing(db, args[1]); standing != nil {
		left = standing.Deadline - h.Store.Now()
	}
	reply.Array(2)
	reply.BulkString("wait")
	reply.Int(left)
}

func (h *handlers) set(c *command.Call) error {
	name, token, value := c.Args[1], c.Args[2], c.Args[3]
	deadline, err := strings.ParseExpiry(c, c.Args[4:])
	if err != nil {
		return err
	}
	if !h.Leases.Redeem(c.DB, name, token) {
		h.counts.refused++
		return c.ReplyInt(0)
	}
	strings.Store(c, name, value, deadline)
	return c.ReplyInt(1)
}

func (h *handlers) release(c *command.Call) error {
	return c.ReplyBool(h.Leases.Release(c.DB, c.Args[1], c.Args[2]))
}
