package config

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
)

// value is a kind with its Go type hidden, so that one table holds them all.
type value interface {
	// set checks args, fills the field if there is one, and returns the canonical text.
	set(args []string) (string, error)
	// get returns the field's canonical text.
	get() string
	hasField() bool
	isList() bool
	describe() string
}

// kind is how one type of setting is read and printed. Error texts are Redis's,
// because CONFIG SET replies with them.
type kind[T any] struct {
	about  string // the accepted values, for the docs
	list   bool   // whether it takes any number of arguments rather than one
	parse  func(args []string) (T, error)
	format func(T) string
	field  *T
}

var errArgumentCount = errors.New("wrong number of arguments")

func (k kind[T]) set(args []string) (string, error) {
	if !k.list && len(args) != 1 {
		return "", errArgumentCount
	}
	v, err := k.parse(args)
	if err != nil {
		return "", err
	}
	if k.field != nil {
		*k.field = v
	}
	return k.format(v), nil
}

func (k kind[T]) get() string      { return k.format(*k.field) }
func (k kind[T]) hasField() bool   { return k.field != nil }
func (k kind[T]) isList() bool     { return k.list }
func (k kind[T]) describe() string { return k.about }

// in makes field the home of the setting's value.
func (k kind[T]) in(field *T) kind[T] {
	k.field = field
	return k
}

// then adds a step that checks or adjusts a parsed value.
func (k kind[T]) then(step func(T) (T, error)) kind[T] {
	parse := k.parse
	k.parse = func(args []string) (T, error) {
		v, err := parse(args)
		if err != nil {
			return v, err
		}
		return step(v)
	}
	return k
}

// where refuses, with the given message, the values that ok does not accept.
func (k kind[T]) where(ok func(T) bool, message string) kind[T] {
	return k.then(func(v T) (T, error) {
		if !ok(v) {
			return v, errors.New(message)
		}
		return v, nil
	})
}

func text() kind[string] {
	return kind[string]{
		about:  "text",
		parse:  func(args []string) (string, error) { return args[0], nil },
		format: func(s string) string { return s },
	}
}

func boolean() kind[bool] {
	return kind[bool]{
		about: "yes, no",
		parse: func(args []string) (bool, error) {
			yes := strings.EqualFold(args[0], "yes")
			if !yes && !strings.EqualFold(args[0], "no") {
				return false, errors.New("argument must be 'yes' or 'no'")
			}
			return yes, nil
		},
		format: func(yes bool) string {
			if yes {
				return "yes"
			}
			return "no"
		},
	}
}

// The bounds that Redis's C types give most settings.
const (
	int32Min  = math.MinInt32
	int32Max  = math.MaxInt32
	uint32Max = math.MaxUint32
	int64Max  = math.MaxInt64
	portMax   = math.MaxUint16
)

func integer(low, high int) kind[int] {
	return kind[int]{
		about: describeRange(low, high),
		parse: func(args []string) (int, error) {
			n, ok := number.ParseInt([]byte(args[0]))
			if !ok {
				return 0, errors.New("argument couldn't be parsed into an integer")
			}
			return int(n), checkRange(int(n), low, high)
		},
		format: strconv.Itoa,
	}
}

func checkRange(n, low, high int) error {
	if n < low || n > high {
		return fmt.Errorf("argument must be between %d and %d inclusive", low, high)
	}
	return nil
}

func describeRange(low, high int) string {
	switch {
	case low == int32Min:
		return "integer"
	case high >= int32Max:
		return fmt.Sprintf("%d or more", low)
	}
	return fmt.Sprintf("%d to %d", low, high)
}

func permissions() kind[int] {
	return kind[int]{
		about: "octal, 0 to 777",
		parse: func(args []string) (int, error) {
			n, err := strconv.ParseInt(args[0], 8, 64)
			if err != nil {
				return 0, errors.New("argument couldn't be parsed as an octal number")
			}
			if n < 0 || n > 0o777 {
				return 0, errors.New("argument must be between 0 and 777 inclusive")
			}
			return int(n), nil
		},
		format: func(n int) string { return strconv.FormatInt(int64(n), 8) },
	}
}

var errNotSize = errors.New("argument must be a memory value")

// size is a number of bytes, of at least low, with an optional unit.
func size(low int) kind[int] {
	about := "size"
	if low > 0 {
		about += ", " + describeRange(low, int64Max)
	}
	return kind[int]{
		about: about,
		parse: func(args []string) (int, error) {
			n, ok := parseSize(args[0])
			if !ok {
				return 0, errNotSize
			}
			return int(n), checkRange(int(n), low, int64Max) // 2^63 and above turn negative
		},
		format: strconv.Itoa,
	}
}

// unsignedSize is a size that may use all 64 bits.
func unsignedSize() kind[uint64] {
	return kind[uint64]{
		about: "size",
		parse: func(args []string) (uint64, error) {
			n, ok := parseSize(args[0])
			if !ok {
				return 0, errNotSize
			}
			return n, nil
		},
		format: func(n uint64) string { return strconv.FormatUint(n, 10) },
	}
}

// parseSize reads digits and a unit. As in Redis, no digits at all mean zero.
func parseSize(s string) (uint64, bool) {
	unit := strings.TrimLeft(s, "0123456789")
	n, err := strconv.ParseUint("0"+s[:len(s)-len(unit)], 10, 64)
	scale, known := map[string]uint64{
		"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30,
	}[strings.ToLower(unit)]
	overflow, n := bits.Mul64(n, scale)
	return n, err == nil && known && overflow == 0
}

// enum is one of the space-separated names; its value is the name's position.
func enum[T ~int](spaced string) kind[T] {
	names := strings.Fields(spaced)
	about := strings.Join(names, ", ")
	return kind[T]{
		about: about,
		parse: func(args []string) (T, error) {
			i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, args[0]) })
			if i < 0 {
				return 0, errors.New("argument(s) must be one of the following: " + about)
			}
			return T(i), nil
		},
		format: func(i T) string { return names[i] },
	}
}

func choice(spaced string) kind[int] { return enum[int](spaced) }

// name is a choice whose value is the name, in lower case.
func name(spaced string) kind[string] {
	positions := choice(spaced)
	return kind[string]{
		about: positions.about,
		parse: func(args []string) (string, error) {
			position, err := positions.parse(args)
			return positions.format(position), err
		},
		format: func(name string) string { return name },
	}
}

func access() kind[Access] { return enum[Access]("no yes local") }

// choices is any of the space-separated names. The first stands for none of the
// others; name i is bit i-1 of the value.
func choices(spaced string) kind[uint] {
	one, names := choice(spaced), strings.Fields(spaced)
	return kind[uint]{
		about: "any of " + one.about,
		list:  true,
		parse: func(args []string) (uint, error) {
			if len(args) == 0 {
				args = []string{""}
			}
			var set uint
			for j := range args {
				i, err := one.parse(args[j:])
				if err != nil {
					return 0, err
				}
				set |= 1 << i >> 1
			}
			return set, nil
		},
		format: func(set uint) string {
			if set == 0 {
				return names[0]
			}
			var chosen []string
			for i, name := range names[1:] {
				if set&(1<<i) != 0 {
					chosen = append(chosen, name)
				}
			}
			return strings.Join(chosen, " ")
		},
	}
}

// wordList is any number of words.
func wordList(about string) kind[[]string] {
	return kind[[]string]{
		about:  about,
		list:   true,
		parse:  func(args []string) ([]string, error) { return slices.Clone(args), nil },
		format: func(list []string) string { return strings.Join(list, " ") },
	}
}
