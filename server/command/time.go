package command

import (
	"math"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/store"
)

// TimeForm is how a command gives a deadline.
type TimeForm uint8

// The forms, named after SET's options. The zero TimeForm is none.
const (
	EX TimeForm = iota + 1
	PX
	EXAT
	PXAT
)

// TimeFormOf returns the form that a keyword in lower case names, or 0.
func TimeFormOf(keyword []byte) TimeForm {
	switch string(keyword) {
	case "ex":
		return EX
	case "px":
		return PX
	case "exat":
		return EXAT
	case "pxat":
		return PXAT
	}
	return 0
}

// InSeconds reports whether the form counts seconds rather than milliseconds.
func (f TimeForm) InSeconds() bool { return f == EX || f == EXAT }

// Relative reports whether the form counts from now rather than from 1970.
func (f TimeForm) Relative() bool { return f == EX || f == PX }

// Deadline turns an amount into Unix milliseconds, unless that overflows.
func (f TimeForm) Deadline(amount, now int64) (deadline int64, ok bool) {
	if f.InSeconds() {
		if amount > math.MaxInt64/1000 || amount < math.MinInt64/1000 {
			return 0, false
		}
		amount *= 1000
	}
	if f.Relative() {
		return amount + now, amount <= math.MaxInt64-now
	}
	return amount, true
}

// Deadline parses the argument of an option such as SET's EX, which must be positive.
func (c *Call) Deadline(form TimeForm, arg []byte) (int64, error) {
	amount, err := Int(arg)
	if err != nil {
		return 0, err
	}
	if deadline, ok := form.Deadline(amount, c.Now()); ok && amount > 0 {
		return deadline, nil
	}
	return 0, c.Spec.ExpireTimeError()
}

const errTimeoutRange Error = "ERR timeout is out of range"

// Timeout parses the seconds of a blocking command into the deadline of a Wait.
func (c *Call) Timeout(arg []byte) (int64, error) {
	if seconds, ok := number.ParseInt(arg); ok && seconds >= 0 && seconds <= math.MaxInt32 {
		return c.waitDeadline(seconds * 1000)
	}
	seconds, ok := number.ParseFloat(arg)
	if !ok {
		return 0, Error("ERR timeout is not a float or out of range")
	}
	millis := math.Ceil(seconds * 1000)
	if millis >= math.MaxInt64 {
		return 0, errTimeoutRange
	}
	return c.waitDeadline(int64(max(millis, -1)))
}

// TimeoutMillis is Timeout for whole milliseconds.
func (c *Call) TimeoutMillis(arg []byte) (int64, error) {
	millis, ok := number.ParseInt(arg)
	if !ok {
		return 0, Error("ERR timeout is not an integer or out of range")
	}
	return c.waitDeadline(millis)
}

func (c *Call) waitDeadline(millis int64) (int64, error) {
	switch {
	case millis < 0:
		return 0, Error("ERR timeout is negative")
	case millis == 0:
		return store.NoDeadline, nil
	case millis > math.MaxInt64-c.Now():
		return 0, errTimeoutRange
	}
	return c.Now() + millis, nil
}
