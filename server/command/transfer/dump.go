package transfer

import (
	"math"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
)

func (h *handlers) dump(c *command.Call) error {
	k := c.DB.Read(c.Args[1])
	if !k.Exists() {
		return c.ReplyNull()
	}
	payload, err := h.dumper.Key(&k)
	if err == nil {
		c.Reply.Bulk(payload)
	}
	return err
}

const absent = -1

type restoreOptions struct {
	replace, absolute bool
	idle, frequency   int64 // or absent
}

func parseRestoreOptions(args [][]byte) (o restoreOptions, err error) {
	o.idle, o.frequency = absent, absent
	for ; len(args) > 0 && err == nil; args = args[1:] {
		var word command.Keyword
		switch option := string(word.Of(args[0])); {
		case option == "replace":
			o.replace = true
		case option == "absttl":
			o.absolute = true
		case option == "idletime" && len(args) > 1 && o.frequency == absent:
			args = args[1:]
			if o.idle, err = command.Int(args[0]); o.idle < 0 {
				err = command.Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case option == "freq" && len(args) > 1 && o.idle == absent:
			args = args[1:]
			if o.frequency, err = command.Int(args[0]); o.frequency < 0 || o.frequency > math.MaxUint8 {
				err = command.Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = command.ErrSyntax
		}
	}
	return o, err
}

func (h *handlers) restore(c *command.Call) error {
	o, err := parseRestoreOptions(c.Args[4:])
	if err != nil {
		return err
	}
	k := c.DB.Write(c.Args[1])
	if k.Exists() && !o.replace {
		return command.Error("BUSYKEY Target key name already exists.")
	}
	deadline, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	if deadline < 0 {
		return command.Error("ERR Invalid TTL value, must be >= 0")
	}
	relative := deadline != store.NoDeadline && !o.absolute
	if relative {
		if deadline, err = command.AddInts(deadline, c.Now()); err != nil {
			return c.Spec.ExpireTimeError()
		}
		// A key that moves between cluster nodes has had its jitter.
		if c.Spec.Flags&command.Asking == 0 {
			deadline = c.Jitter(command.PX, c.Args[1], deadline)
		}
	}
	value := &h.restored
	*value = k.Store().Scratch()
	if err := h.restorer.Restore(value, c.Args[3]); err != nil {
		return err
	}
	if deadline != store.NoDeadline && k.Store().Lapsed(deadline) {
		if value.Delete(); k.Exists() {
			c.DropKey(&k)
		}
		k.Store().Stats.ExpiredKeys++
		return c.ReplyOK()
	}
	k.Recreate(func() {
		k.Take(value, deadline)
		k.Notify(event.Generic, "restore")
	})
	if o.idle != absent {
		k.SetIdleSeconds(o.idle)
	}
	if o.frequency != absent {
		k.SetFrequency(uint8(o.frequency))
	}
	if c.Propagating() {
		h.propagateRestored(c, &k, relative)
	}
	return c.ReplyOK()
}

// propagateRestored gives a payload that all servers take, where there is one.
func (h *handlers) propagateRestored(c *command.Call, k *store.Key, relative bool) {
	payload, ok := rdbcodec.AsOldest(c.Args[3])
	if !ok {
		var err error
		switch payload, err = h.oldest.Key(k); {
		case err == nil:
		case k.Type() == store.TypeHash: // Redis and Valkey each have a format of their own for its deadlines.
			c.PropagateValue(c.Args[1])
			return
		default:
			payload = c.Args[3]
		}
	}
	if effect := c.PropagateAs("RESTORE").Arg(c.Args[1]).Int(k.Deadline()).Arg(payload).Args(c.Args[4:]); relative {
		effect.Word("ABSTTL")
	}
}
