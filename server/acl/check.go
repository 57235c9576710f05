package acl

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
)

// Reason is why access was denied. Of several selectors' reasons the highest is reported.
type Reason uint8

// The reasons.
const (
	Allowed Reason = iota
	DeniedLogin
	DeniedCommand
	DeniedKey
	DeniedChannel
	DeniedCertificate

	reasonCount
)

func (r Reason) String() string {
	return [reasonCount]string{"allowed", "auth", "command", "key", "channel", "tls-cert"}[r]
}

// Verdict is the outcome of a check.
type Verdict struct {
	Reason   Reason
	Position int // of the key or channel that was denied
}

// shortcut says when the root selector is sure to allow a command.
type shortcut struct {
	always bool
	keyAt  uint8 // if not 0, the one key, which decides
	needed access
}

func (u *User) compile(specs []*command.Spec) {
	for _, s := range u.selectors {
		if s.allowed == nil {
			s.compile(specs)
		}
	}
	root := u.selectors[0]
	u.unrestricted = root.keys.all && root.channels.all && !slices.Contains(root.allowed, false)
	u.shortcuts = make([]shortcut, len(specs))
	for id, spec := range specs {
		switch position, flags := spec.OnlyKey(); {
		case !root.allowed[id], spec.Channels != command.NoChannels && !root.channels.all:
		case root.keys.all, len(spec.Keys) == 0 && spec.FindKeys == nil:
			u.shortcuts[id].always = true
		case position > 0:
			u.shortcuts[id] = shortcut{keyAt: uint8(position), needed: accessFor(flags)}
		}
	}
}

// Allows reports whether the user may make a call, whose arity is right.
func (u *User) Allows(spec *command.Spec, args [][]byte) bool {
	quick := u.shortcuts[spec.ID]
	if at := int(quick.keyAt); quick.always || at > 0 && at < len(args) && u.selectors[0].keys.allow(args[at], quick.needed) {
		return true
	}
	return u.Check(spec, args).Reason == Allowed
}

// Check is Allows with the reason.
func (u *User) Check(spec *command.Spec, args [][]byte) Verdict {
	keys := u.keysOf(spec, args)
	var worst Verdict
	for _, s := range u.selectors {
		v := s.check(spec, args, keys)
		if v.Reason == Allowed {
			return v
		}
		if v.Reason > worst.Reason || v.Reason == worst.Reason && v.Position > worst.Position {
			worst = v
		}
	}
	return worst
}

// retainedKeysMax bounds the list of keys that a user keeps after a huge call.
const retainedKeysMax = 1 << 10

// keysOf returns a list that is valid until the next call.
func (u *User) keysOf(spec *command.Spec, args [][]byte) []command.KeyRef {
	keys, ok := spec.KeysOf(args, u.foundKeys[:0])
	if cap(keys) <= retainedKeysMax {
		u.foundKeys = keys
	}
	if !ok {
		return nil // The command itself refuses such a call, and says why.
	}
	return keys
}

func (s *Selector) check(spec *command.Spec, args [][]byte, keys []command.KeyRef) Verdict {
	if !s.allowed[spec.ID] && !s.allowsFirstArg(spec, args) {
		return Verdict{Reason: DeniedCommand}
	}
	for _, key := range keys {
		if key.Flags&command.NotKey == 0 && !s.keys.allow(args[key.Position], accessFor(key.Flags)) {
			return Verdict{DeniedKey, key.Position}
		}
	}
	if spec.Channels == command.NoChannels {
		return Verdict{}
	}
	if spec.Channels == command.FirstIsChannel {
		args = args[:2]
	}
	for at := 1; at < len(args); at++ {
		if !s.allowsChannel(args[at], spec.Channels == command.AllArePatterns) {
			return Verdict{DeniedChannel, at}
		}
	}
	return Verdict{}
}

func (s *Selector) allowsFirstArg(spec *command.Spec, args [][]byte) bool {
	return len(args) > 1 && slices.ContainsFunc(s.firstArgs[spec.ID], func(word string) bool { return command.Is(args[1], word) })
}

func (s *Selector) allowsChannel(name []byte, isPattern bool) bool {
	if isPattern {
		return s.channels.include(name, readWrite)
	}
	return s.channels.allow(name, readWrite)
}

// MayListen reports whether the user may keep a subscription.
func (u *User) MayListen(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowsChannel(name, isPattern) })
}

// ReadsAnyKey reports whether a selector that allows a call also lets it read keys that it does not name.
func (u *User) ReadsAnyKey(spec *command.Spec, args [][]byte) bool {
	keys := u.keysOf(spec, args)
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool {
		return s.keys.include([]byte("*"), read) && s.check(spec, args, keys).Reason == Allowed
	})
}

// Writes reports whether a selector that allows a call without keys also lets it write a key that it comes across.
func (u *User) Writes(spec *command.Spec, args [][]byte, key []byte) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool {
		return s.keys.allow(key, write) && s.check(spec, args, nil).Reason == Allowed
	})
}

// Object is what a denial is about: the command's name, a key or a channel.
func (v Verdict) Object(spec *command.Spec, args [][]byte) []byte {
	if v.Reason == DeniedCommand {
		return []byte(spec.FullName)
	}
	return args[v.Position]
}

// Message is what the denied client is told. It names no key or channel.
func (v Verdict) Message(u *User, spec *command.Spec) string {
	if v.Reason == DeniedCommand {
		return v.Detail(u, spec, nil)
	}
	return "No permissions to access a " + v.Reason.String()
}

// Detail is what an administrator is told.
func (v Verdict) Detail(u *User, spec *command.Spec, args [][]byte) string {
	verb := "access"
	if v.Reason == DeniedCommand {
		verb = "run"
	}
	return "User " + u.Name + " has no permissions to " + verb + " the '" + string(v.Object(spec, args)) + "' " + v.Reason.String()
}
