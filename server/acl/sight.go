package acl

import (
	"bytes"
	"slices"

	"github.com/kermes-db/kermes/server/command"
)

// Runs reports whether the user may call a command that names no key or channel.
func (u *User) Runs(spec *command.Spec) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowed[spec.ID] })
}

// Sees reports whether a selector that allows a command also lets it read a key that it comes across.
func (u *User) Sees(spec *command.Spec, key []byte) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowed[spec.ID] && s.keys.allow(key, read) })
}

// SeesAllUnder is Sees for every key that starts with a prefix.
func (u *User) SeesAllUnder(spec *command.Spec, prefix []byte) bool {
	return slices.ContainsFunc(u.selectors, func(s *Selector) bool { return s.allowed[spec.ID] && s.keys.cover(prefix) })
}

// cover knows only patterns of the shape "app:*", so it may refuse what others would allow.
func (p *patterns) cover(prefix []byte) (covered bool) {
	covers := func(one *pattern) {
		covered = covered || one.grants&read != 0 && string(one.text[len(one.literal):]) == "*" && bytes.HasPrefix(prefix, one.literal)
	}
	if p.index != nil {
		p.index.Visit(prefix, covers)
		return covered
	}
	for i := range p.list {
		covers(&p.list[i])
	}
	return covered || p.all
}
