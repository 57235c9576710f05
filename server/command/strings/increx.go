package strings

import (
	"math"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

func increxSpecs() []*command.Spec {
	return []*command.Spec{{
		Name: "increx", Since: "8.8.0", Summary: "Add to a number within bounds, and set its deadline.",
		Syntax: "key [BYFLOAT float:float|BYINT integer:int] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [" +
			ExpirySyntax + "|PERSIST] [ENX]",
		Arity: -2, Flags: fastWrite, Keys: command.KeyAt(1, updates), Run: incrEx,
	}}
}

const errCrossedBounds command.Error = "ERR LBOUND can't be greater than UBOUND"

type increxOptions struct {
	intStep            int64
	floatStep          number.Extended
	hasStep, isFloat   bool
	lower, upper       []byte // parsed once it is known as what
	hasLower, hasUpper bool
	saturate           bool
	onlyNewDeadline    bool
	expiry             options
	deadline           int64
}

func (o *increxOptions) parse(args [][]byte) error {
	var buffer command.Keyword
	for len(args) > 0 {
		word := buffer.Of(args[0])
		if args = args[1:]; o.parseFlag(word) {
			continue
		}
		if len(args) == 0 {
			return command.ErrSyntax
		}
		if err := o.parseValue(word, args[0]); err != nil {
			return err
		}
		args = args[1:]
	}
	return nil
}

func (o *increxOptions) parseFlag(word []byte) bool {
	switch {
	case string(word) == "saturate" && !o.saturate:
		o.saturate = true
	case string(word) == "enx" && !o.onlyNewDeadline && !o.expiry.persist:
		o.onlyNewDeadline = true
	case string(word) == "persist" && !o.onlyNewDeadline && !o.expiry.persist && o.expiry.form == 0:
		o.expiry.persist = true
	default:
		return false
	}
	return true
}

func (o *increxOptions) parseValue(word, value []byte) (err error) {
	switch form := command.TimeFormOf(word); {
	case string(word) == "byint" && !o.hasStep:
		o.hasStep = true
		o.intStep, err = command.IntAtLeast(value, math.MinInt64, command.Error("ERR Increment is not an integer or out of range"))
	case string(word) == "byfloat" && !o.hasStep:
		o.hasStep, o.isFloat = true, true
		if o.floatStep, err = parseExtended(value, command.Error("ERR Increment is not a valid float")); err == nil && o.floatStep.IsInf() {
			return command.Error("ERR BYFLOAT increment cannot be Infinity")
		}
	case string(word) == "lbound" && !o.hasLower:
		o.hasLower, o.lower = true, value
	case string(word) == "ubound" && !o.hasUpper:
		o.hasUpper, o.upper = true, value
	case form != 0 && o.expiry.form == 0 && !o.expiry.persist:
		o.expiry.form, o.expiry.amount = form, value
	default:
		return command.ErrSyntax
	}
	return err
}

func (o *increxOptions) parseDeadline(c *command.Call) (err error) {
	if o.onlyNewDeadline && o.expiry.form == 0 {
		return command.Error("ERR ENX flag requires an expiration")
	}
	o.deadline, err = o.expiry.deadline(c)
	return err
}

func incrEx(c *command.Call) error {
	o := increxOptions{intStep: 1}
	if err := o.parse(c.Args[2:]); err != nil {
		return err
	}
	if o.isFloat {
		return incrExFloat(c, &o)
	}
	return incrExInt(c, &o)
}

func (o *increxOptions) intBounds() (lower, upper int64, err error) {
	lower, upper = math.MinInt64, math.MaxInt64
	if o.hasLower {
		lower, err = command.IntAtLeast(o.lower, math.MinInt64, command.Error("ERR LBOUND is not an integer or out of range"))
	}
	if o.hasUpper && err == nil {
		upper, err = command.IntAtLeast(o.upper, math.MinInt64, command.Error("ERR UBOUND is not an integer or out of range"))
	}
	if err == nil && lower > upper {
		err = errCrossedBounds
	}
	return lower, upper, err
}

func incrExInt(c *command.Call, o *increxOptions) error {
	lower, upper, err := o.intBounds()
	if err != nil {
		return err
	}
	if err := o.parseDeadline(c); err != nil {
		return err
	}
	k := c.DB.Write(c.Args[1])
	old, err := intValue(&k)
	if err != nil {
		return err
	}
	sum, overflow := command.AddInts(old, o.intStep)
	value := min(max(sum, lower), upper)
	if overflow != nil {
		if value = upper; o.intStep < 0 {
			value = lower
		}
	}
	applies := o.saturate || overflow == nil && value == sum
	if !applies {
		value = old
	}
	if (value-old < 0) != (value < old) {
		return command.Error("ERR applied increment would overflow")
	}
	c.Reply.Array(2)
	c.Reply.Int(value)
	c.Reply.Int(value - old)
	if applies && !o.deleteIfLapsed(c, &k) {
		str.UpdateInt(&k, value)
		o.finish(c, &k, "incrby")
	}
	return nil
}

func (o *increxOptions) floatBounds() (lower, upper number.Extended, err error) {
	lower, upper = number.MaxExtended().Neg(), number.MaxExtended()
	if o.hasLower {
		lower, err = parseExtended(o.lower, command.Error("ERR LBOUND is not a valid float"))
	}
	if o.hasUpper && err == nil {
		upper, err = parseExtended(o.upper, command.Error("ERR UBOUND is not a valid float"))
	}
	if err == nil && lower.Cmp(upper) > 0 {
		err = errCrossedBounds
	}
	return lower, upper, err
}

func incrExFloat(c *command.Call, o *increxOptions) error {
	lower, upper, err := o.floatBounds()
	if err != nil {
		return err
	}
	if err := o.parseDeadline(c); err != nil {
		return err
	}
	k := c.DB.Write(c.Args[1])
	old, err := floatValue(&k)
	if err != nil {
		return err
	}
	if old.IsInf() {
		return command.Error("ERR value cannot be Infinity")
	}
	value, applies := old.Add(o.floatStep), o.saturate
	switch {
	case value.Cmp(upper) > 0:
		value = upper
	case value.Cmp(lower) < 0:
		value = lower
	default:
		applies = true
	}
	if !applies {
		value = old
	}
	applied := value.Sub(old)
	if applied.IsInf() {
		return command.Error("ERR applied increment would be Infinity")
	}
	var valueBuffer, appliedBuffer [command.FloatTextMax]byte
	text := value.Append(valueBuffer[:0])
	c.Reply.Array(2)
	c.Reply.DoubleText(text)
	c.Reply.DoubleText(applied.Append(appliedBuffer[:0]))
	if applies && !o.deleteIfLapsed(c, &k) {
		str.UpdateText(&k, text)
		o.finish(c, &k, "incrbyfloat")
	}
	return nil
}

func (o *increxOptions) setsDeadline(k *store.Key) bool {
	return o.expiry.form != 0 && (!o.onlyNewDeadline || k.Deadline() == store.NoDeadline)
}

func (o *increxOptions) deleteIfLapsed(c *command.Call, k *store.Key) bool {
	lapsed := o.setsDeadline(k) && k.Store().Lapsed(o.deadline)
	if lapsed && k.Exists() {
		c.DeleteKey(k)
	}
	return lapsed
}

// finish follows the storing of the new value.
func (o *increxOptions) finish(c *command.Call, k *store.Key, eventName string) {
	k.Notify(event.String, eventName)
	effect := c.PropagateAs("SET").Arg(k.Name()).Arg(str.Bytes(k))
	switch {
	case o.setsDeadline(k):
		k.SetDeadline(o.deadline)
		k.Notify(event.Generic, "expire")
		effect.Word("PXAT").Int(o.deadline)
	case o.expiry.persist && k.Deadline() != store.NoDeadline:
		k.SetDeadline(store.NoDeadline)
		k.Notify(event.Generic, "persist")
	default:
		effect.Word("KEEPTTL")
	}
}
