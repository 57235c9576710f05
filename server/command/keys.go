package command

import (
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/store"
)

// KeyFlags say what a command does with a key.
type KeyFlags uint32

// The key flags, in the order of COMMAND.
const (
	RO KeyFlags = 1 << iota // reads it
	RW                      // changes it, depending on what it holds
	OW                      // overwrites it
	RM                      // removes it
	Access
	Update
	Insert
	Delete
	NotKey
	Incomplete
	VariableFlags
)

// Names lists the flags.
func (f KeyFlags) Names() []string {
	return namesOf(uint32(f), "RO", "RW", "OW", "RM", "access", "update", "insert", "delete",
		"not_key", "incomplete", "variable_flags")
}

// KeySpec is Redis's description of where some of a command's keys are.
type KeySpec struct {
	Flags KeyFlags

	// The search begins at Index or, with a Keyword, after that word, which is
	// looked for from Index on (backwards from the end if Index is negative).
	// Index is 0 when only FindKeys can tell.
	Index   int
	Keyword string

	// With Counted, the argument there is the number of keys that follow it.
	// Otherwise the keys go from there to Last, which is relative to the first
	// or, if negative, to the end. A Limit of 2 takes the first half of those.
	Counted           bool
	Last, Step, Limit int
}

// Keys is all of a command's KeySpecs.
type Keys []KeySpec

// KeyAt is one key.
func KeyAt(index int, flags KeyFlags) Keys { return KeyRange(index, 0, 1, flags) }

// KeysFrom is all arguments from index on.
func KeysFrom(index int, flags KeyFlags) Keys { return KeyRange(index, -1, 1, flags) }

// KeyRange is every step-th argument from index to last, as in KeySpec.
func KeyRange(index, last, step int, flags KeyFlags) Keys {
	return Keys{{Flags: flags, Index: index, Last: last, Step: step}}
}

// KeysCountedAt is a number at index, and then that many keys.
func KeysCountedAt(index int, flags KeyFlags) Keys {
	return Keys{{Flags: flags, Index: index, Counted: true, Step: 1}}
}

// And joins two descriptions.
func (k Keys) And(more Keys) Keys { return append(k[:len(k):len(k)], more...) }

// KeyRef is one key of one call.
type KeyRef struct {
	Position int
	Flags    KeyFlags
}

// KeysOf appends the keys of a call whose arity is right. It reports false if
// the arguments announce no keys, or more than they hold.
func (s *Spec) KeysOf(args [][]byte, found []KeyRef) ([]KeyRef, bool) {
	if s.FindKeys != nil {
		return s.FindKeys(args, found), true
	}
	for i := range s.Keys {
		key := &s.Keys[i]
		first, last, ok := key.span(args)
		if !ok {
			return found, false
		}
		for position := first; position <= last; position += key.Step {
			found = append(found, KeyRef{position, key.Flags})
		}
	}
	return found, true
}

// RoutedKeys is KeysOf for what decides on which node of a cluster a call runs.
// Shard channels do, except when they are being left.
func (s *Spec) RoutedKeys(args [][]byte, found []KeyRef) ([]KeyRef, bool) {
	if len(s.Keys) == 0 || s.Keys[0].Flags&NotKey != 0 && s.Channels == NoChannels {
		return found, true
	}
	return s.KeysOf(args, found)
}

// span returns the first and last position, which cross if there are no keys.
func (k *KeySpec) span(args [][]byte) (first, last int, ok bool) {
	if first = k.begin(args); first == 0 {
		return 0, -1, true
	}
	switch {
	case k.Counted:
		if first >= len(args) {
			return 0, 0, false
		}
		count, isInt := number.ParseInt(args[first])
		if !isInt || count < 1 || count > int64(len(args)) {
			return 0, 0, false
		}
		first, last = first+1, first+1+(int(count)-1)*k.Step
	case k.Last >= 0:
		last = first + k.Last
	case k.Limit > 0:
		last = first + (len(args)-first)/k.Limit + k.Last
	default:
		last = len(args) + k.Last
	}
	return first, last, last < len(args)
}

func (k *KeySpec) begin(args [][]byte) int {
	if k.Keyword == "" {
		return k.Index
	}
	position, step := k.Index, 1
	if position < 0 {
		position, step = len(args)+position, -1
	}
	for ; position > 0 && position < len(args)-1; position += step {
		if Is(args[position], k.Keyword) {
			return position + 1
		}
	}
	return 0
}

// movable reports whether a first key, a last key and a step cannot describe the keys.
func (k Keys) movable() bool {
	for _, key := range k {
		if key.Index == 0 || key.Keyword != "" || key.Counted || key.Flags&Incomplete != 0 {
			return true
		}
	}
	return false
}

// prefetchPlan is the common cases of Keys, worked out once.
type prefetchPlan struct {
	onlyKey int // the position, if there is exactly one key
	values  bool
}

func planPrefetch(keys Keys, collections bool) prefetchPlan {
	plan := prefetchPlan{values: collections}
	if len(keys) == 1 && !keys.movable() && keys[0].Last == 0 && keys[0].Flags&NotKey == 0 {
		plan.onlyKey = keys[0].Index
	}
	return plan
}

// KeyPosition is where a command has its one key, or 0 if its keys are not so simple.
func (s *Spec) KeyPosition() int { return s.prefetch.onlyKey }

// OnlyKey returns the position of a command's one key, with the most that a call
// may do with it, or 0 if its keys are not so simple.
func (s *Spec) OnlyKey() (position int, flags KeyFlags) {
	if s.prefetch.onlyKey == 0 || s.FindKeys != nil && s.Keys[0].Flags&VariableFlags == 0 {
		return 0, 0
	}
	if flags = s.Keys[0].Flags; flags&VariableFlags != 0 {
		flags |= Access | Update
	}
	return s.prefetch.onlyKey, flags
}

// Prefetch gives p the keys of a call whose arity is right.
func (s *Spec) Prefetch(p *store.Prefetcher, db *store.DB, args [][]byte) {
	switch at := s.prefetch.onlyKey; {
	case at == 0 || at >= len(args):
		s.prefetchAll(p, db, args)
	case !s.prefetch.values:
		p.Add(db, args[at])
	case s.Member > 0 && s.Member < len(args):
		p.AddValue(db, args[at], args[s.Member])
	default:
		p.AddValue(db, args[at], nil)
	}
}

func (s *Spec) prefetchAll(p *store.Prefetcher, db *store.DB, args [][]byte) {
	for i := range s.Keys {
		key := &s.Keys[i]
		first, last, ok := key.span(args)
		for at := first; ok && at <= last && !p.Full(); at += key.Step {
			if s.prefetch.values {
				p.AddValue(db, args[at], nil)
			} else {
				p.Add(db, args[at])
			}
		}
	}
}
