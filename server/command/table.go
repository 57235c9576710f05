package command

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	// nameLenMax is in bytes. rename-command is often given a long random name.
	nameLenMax = 256
	// slotCount keeps the open-addressed index under half full with every Redis command.
	slotCount = 1024
)

// Table is one server's commands.
type Table struct {
	named []namedSpec      // by name
	gone  map[string]*Spec // by the names that Rename took away
	byID  []*Spec
	index [slotCount]namedSpec
	last  namedSpec // as the client spelled it; pipelines repeat themselves
	spell [nameLenMax]byte
}

type namedSpec struct {
	name []byte
	spec *Spec
}

// NewTable returns a table that Add fills.
func NewTable() *Table { return &Table{gone: map[string]*Spec{}} }

// Add takes over the families' Specs and completes them.
func (t *Table) Add(families ...Family) {
	for _, family := range families {
		for _, spec := range family.Specs {
			t.add(spec, family)
		}
	}
	t.reindex()
}

func (t *Table) add(spec *Spec, family Family) {
	subcommands := spec.Subcommands
	at, exists := t.position(spec.Name)
	switch {
	case !exists:
		spec.Subcommands = nil
		if spec.Run == nil {
			spec.complete(nil, Family{Group: family.Group})
		} else {
			spec.complete(nil, family)
		}
		t.number(spec)
		t.named = slices.Insert(t.named, at, namedSpec{[]byte(spec.Name), spec})
	case len(subcommands) == 0:
		panic("command: " + spec.Name + " is declared twice")
	case spec.Arity != 0:
		// The container itself, after a family that only adds to it.
		first := t.named[at].spec
		first.Since, first.Summary, first.Arity = spec.Since, spec.Summary, spec.Arity
	}
	container := t.named[at].spec
	for _, sub := range subcommands {
		sub.complete(container, family)
		t.number(sub)
	}
	container.Subcommands = append(container.Subcommands, subcommands...)
}

func (t *Table) number(spec *Spec) { spec.ID, t.byID = len(t.byID), append(t.byID, spec) }

// ByID returns every command and subcommand, renamed and removed ones too.
func (t *Table) ByID() []*Spec { return t.byID }

func (s *Spec) complete(parent *Spec, family Family) {
	s.FullName, s.Group, s.Parent = s.Name, family.Group, parent
	if parent != nil {
		s.FullName = parent.Name + "|" + s.Name
	}
	s.ACL = (s.ACL | family.ACL).withImplied(s.Flags)
	if s.Keys.movable() {
		s.Flags |= MovableKeys
	}
	s.prefetch = planPrefetch(s.Keys, family.Collections || s.Flags&OpensBoxes != 0)
}

func (t *Table) position(name string) (at int, exists bool) {
	return slices.BinarySearchFunc(t.named, name, func(s namedSpec, name string) int {
		return strings.Compare(string(s.name), name)
	})
}

func (t *Table) reindex() {
	t.index, t.last = [slotCount]namedSpec{}, namedSpec{}
	for _, s := range t.named {
		at := xxhash.Sum64(s.name)
		for t.index[at%slotCount].spec != nil {
			at++
		}
		t.index[at%slotCount] = s
	}
}

// Rename makes a command answer to another name only, or with an empty one to none.
func (t *Table) Rename(from, to string) error {
	from, to = string(appendLower(nil, []byte(from))), string(appendLower(nil, []byte(to)))
	at, exists := t.position(from)
	if !exists {
		return fmt.Errorf("there is no command %q", from)
	}
	if _, taken := t.position(to); taken && to != from {
		return fmt.Errorf("the name %q is taken", to)
	}
	if len(to) > nameLenMax {
		return fmt.Errorf("the new name is longer than %d bytes", nameLenMax)
	}
	spec := t.named[at].spec
	t.named, t.gone[from] = slices.Delete(t.named, at, at+1), spec
	if to != "" {
		at, _ = t.position(to)
		t.named = slices.Insert(t.named, at, namedSpec{[]byte(to), spec})
	}
	t.reindex()
	return nil
}

// All yields the commands, without their subcommands, in the order of their names.
func (t *Table) All(yield func(*Spec) bool) {
	for _, s := range t.named {
		if !yield(s.spec) {
			return
		}
	}
}

// WithSubcommands is All with each command's subcommands after it.
func (t *Table) WithSubcommands(yield func(*Spec) bool) {
	for top := range t.All {
		for _, spec := range append([]*Spec{top}, top.Subcommands...) {
			if !yield(spec) {
				return
			}
		}
	}
}

func appendLower(dst, word []byte) []byte {
	for _, b := range word {
		dst = append(dst, lower(b))
	}
	return dst
}

// Find returns the top-level command with a name in any letter case, or nil.
func (t *Table) Find(name []byte) *Spec {
	if string(name) == string(t.last.name) {
		return t.last.spec
	}
	return t.search(name)
}

// FindFull is Find for a name that may be a subcommand's, as "object|encoding" is.
func (t *Table) FindFull(fullName []byte) *Spec {
	name, subcommand, nested := bytes.Cut(fullName, []byte("|"))
	spec := t.Find(name)
	if nested && spec != nil {
		return spec.Subcommand(subcommand)
	}
	return spec
}

func (t *Table) search(name []byte) *Spec {
	if len(name) > nameLenMax {
		return nil
	}
	folded := appendLower(t.spell[:0], name)
	at := xxhash.Sum64(folded)
	for t.index[at%slotCount].spec != nil && string(t.index[at%slotCount].name) != string(folded) {
		at++
	}
	t.last = namedSpec{append(t.spell[:0], name...), t.index[at%slotCount].spec}
	return t.last.spec
}

// Subcommand returns the subcommand with a name in any letter case, or nil.
func (s *Spec) Subcommand(name []byte) *Spec {
	for _, sub := range s.Subcommands {
		if Is(name, sub.Name) {
			return sub
		}
	}
	return nil
}

// Resolve returns the command or subcommand that a call names, or nil.
func (t *Table) Resolve(args [][]byte) *Spec {
	return t.Find(args[0]).calledBy(args)
}

// ResolveLogged is Resolve for a log, in which renamed commands also have their old names.
func (t *Table) ResolveLogged(args [][]byte) *Spec {
	spec := t.Find(args[0])
	if spec == nil && len(args[0]) <= nameLenMax {
		spec = t.gone[string(appendLower(nil, args[0]))]
	}
	return spec.calledBy(args)
}

func (s *Spec) calledBy(args [][]byte) *Spec {
	if s != nil && s.Subcommands != nil && len(args) > 1 {
		return s.Subcommand(args[1])
	}
	return s
}

// Unknown is the error for a call that Resolve has no command for.
func (t *Table) Unknown(args [][]byte) error {
	const shownBytesMax = 128
	if t.Find(args[0]) != nil {
		return Error("ERR unknown subcommand '" + Excerpt(args[1], shownBytesMax) +
			"'. Try " + strings.ToUpper(string(args[0])) + " HELP.")
	}
	message := "ERR unknown command '" + Excerpt(args[0], shownBytesMax) + "'"
	// It starts as in Redis, since clients probe for features by that.
	if feature := lackingFeature(strings.ToLower(Excerpt(args[0], shownBytesMax))); feature != "" {
		return Error(message + ": Kermes does not have " + feature)
	}
	if len(args) == 1 {
		return Error(message)
	}
	shown := ""
	for i := 1; i < len(args) && len(shown) < shownBytesMax; i++ {
		shown += "'" + Excerpt(args[i], shownBytesMax-len(shown)) + "' "
	}
	return Error(message + ", with args beginning with: " + shown)
}
