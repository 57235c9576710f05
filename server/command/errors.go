package command

import (
	"bytes"
	"errors"
	"strings"

	"github.com/kermes-db/kermes/store"
)

// Error is a refusal that goes to the client as it is, starting with its code.
// Any other error is sent after "ERR ".
type Error = store.Error

// The errors that several families share.
const (
	ErrSyntax      Error = "ERR syntax error"
	ErrNotInteger  Error = "ERR value is not an integer or out of range"
	ErrNotFloat    Error = "ERR value is not a valid float"
	ErrNotPositive Error = "ERR value is out of range, must be positive"
	ErrOverflow    Error = "ERR increment or decrement would overflow"
	ErrNaNOrInf    Error = "ERR increment would produce NaN or Infinity"
	ErrNoSuchKey   Error = "ERR no such key"
	ErrDBIndex     Error = "ERR DB index is out of range"
	ErrNoCluster   Error = "ERR This instance has cluster support disabled"
	ErrTooLong     Error = "ERR string exceeds maximum allowed size (proto-max-bulk-len)"
)

// ErrorText is what a client is sent for an error.
func ErrorText(err error) string {
	if refusal, ok := errors.AsType[Error](err); ok {
		return string(refusal)
	}
	return "ERR " + err.Error()
}

// ArityError is the error for a wrong number of arguments.
func (s *Spec) ArityError() error {
	return Error("ERR wrong number of arguments for '" + s.FullName + "' command")
}

// SubcommandError is the error for arguments that a subcommand has no use for.
func (c *Call) SubcommandError() error {
	const shownBytesMax = 128
	return Error("ERR unknown subcommand or wrong number of arguments for '" + Excerpt(c.Args[1], shownBytesMax) +
		"'. Try " + strings.ToUpper(string(c.Args[0])) + " HELP.")
}

// ExpireTimeError is the error for a deadline that is out of range.
func (s *Spec) ExpireTimeError() error {
	return Error("ERR invalid expire time in '" + s.FullName + "' command")
}

// Excerpt is an argument as Redis quotes it in an error: up to its first zero
// byte, and at most limit bytes.
func Excerpt(arg []byte, limit int) string {
	arg, _, _ = bytes.Cut(arg[:min(len(arg), limit)], []byte{0})
	return string(arg)
}
