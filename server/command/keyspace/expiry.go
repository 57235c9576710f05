package keyspace

import (
	"math"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

func expirySpecs() []*command.Spec {
	updates := command.KeyAt(1, command.RW|command.Update)
	setter := func(name, since, summary, argument string, form command.TimeForm) *command.Spec {
		return &command.Spec{
			Name: name, Since: since, Summary: summary, Syntax: "key " + argument + " [NX|XX|GT|LT]",
			Arity: -3, Flags: fastWrite | command.WakesNobody, Keys: updates, Run: func(c *command.Call) error { return expire(c, form) },
		}
	}
	getter := func(name, since, summary string, form command.TimeForm, tips ...string) *command.Spec {
		return &command.Spec{
			Name: name, Since: since, Summary: summary, Syntax: "key", Arity: 2, Flags: fastRead, Tips: tips,
			Keys: command.KeyAt(1, command.RO|command.Access), Run: func(c *command.Call) error { return ttl(c, form) },
		}
	}
	return []*command.Spec{
		setter("expire", "1.0.0", "Make a key expire in some seconds.", "seconds:int", command.EX),
		setter("pexpire", "2.6.0", "Make a key expire in some milliseconds.", "milliseconds:int", command.PX),
		setter("expireat", "1.2.0", "Make a key expire at a Unix time in seconds.", "unix-time-seconds:time", command.EXAT),
		setter("pexpireat", "2.6.0", "Make a key expire at a Unix time in milliseconds.", "unix-time-milliseconds:time", command.PXAT),
		getter("ttl", "1.0.0", "Tell the seconds that a key has left.", command.EX, command.TipRandomOutput),
		getter("pttl", "2.6.0", "Tell the milliseconds that a key has left.", command.PX, command.TipRandomOutput),
		getter("expiretime", "7.0.0", "Tell a key's deadline as a Unix time in seconds.", command.EXAT),
		getter("pexpiretime", "7.0.0", "Tell a key's deadline as a Unix time in milliseconds.", command.PXAT),
		{
			Name: "persist", Since: "2.2.0", Summary: "Take away a key's deadline.", Syntax: "key",
			Arity: 2, Flags: fastWrite | command.WakesNobody, Keys: updates, Run: persist,
		},
	}
}

type expireConditions struct{ nx, xx, gt, lt bool }

func parseExpireConditions(args [][]byte) (c expireConditions, err error) {
	var word command.Keyword
	for _, arg := range args {
		switch string(word.Of(arg)) {
		case "nx":
			c.nx = true
		case "xx":
			c.xx = true
		case "gt":
			c.gt = true
		case "lt":
			c.lt = true
		default:
			return c, command.Error("ERR Unsupported option " + command.Excerpt(arg, math.MaxInt))
		}
	}
	switch {
	case c.nx && (c.xx || c.gt || c.lt):
		err = command.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case c.gt && c.lt:
		err = command.Error("ERR GT and LT options at the same time are not compatible")
	}
	return c, err
}

// allow takes no deadline for one later than any.
func (c expireConditions) allow(current, wanted int64) bool {
	if current == store.NoDeadline {
		return !c.xx && !c.gt
	}
	return !c.nx && (!c.gt || wanted > current) && (!c.lt || wanted < current)
}

func expire(c *command.Call, form command.TimeForm) error {
	conditions, err := parseExpireConditions(c.Args[3:])
	if err != nil {
		return err
	}
	amount, err := command.Int(c.Args[2])
	if err != nil {
		return err
	}
	deadline, ok := form.Deadline(amount, c.Now())
	if !ok {
		return c.Spec.ExpireTimeError()
	}
	deadline = c.Jitter(form, c.Args[1], deadline)
	k := c.DB.Write(c.Args[1])
	if !k.Exists() || !conditions.allow(k.Deadline(), deadline) {
		return c.ReplyInt(0)
	}
	c.ExpireAt(&k, deadline)
	return c.ReplyInt(1)
}

func ttl(c *command.Call, form command.TimeForm) error {
	const missing, lasting = -2, -1
	k := c.DB.Peek(c.Args[1])
	if !k.Exists() {
		return c.ReplyInt(missing)
	}
	millis := k.Deadline()
	if millis == store.NoDeadline {
		return c.ReplyInt(lasting)
	}
	if form.Relative() {
		millis = max(millis-c.Now(), 0)
	}
	if form.InSeconds() {
		return c.ReplyInt(int((uint64(millis) + 500) / 1000))
	}
	return c.ReplyInt(int(millis))
}

func persist(c *command.Call) error {
	k := c.DB.Write(c.Args[1])
	return c.ReplyBool(c.Persist(&k))
}
