package acl

import (
	"bytes"
	"maps"
	"slices"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/prefixes"
)

// access is what a pattern grants, or what a call needs of a key. A call that
// only asks whether a key exists, or for its size, needs any pattern at all.
type access uint8

const (
	read access = 1 << iota
	write
	readWrite = read | write
)

func accessFor(flags command.KeyFlags) (needed access) {
	if flags&command.Access != 0 {
		needed |= read
	}
	if flags&(command.Insert|command.Update|command.Delete) != 0 {
		needed |= write
	}
	return needed
}

// scannedMax is the most patterns for which trying each beats an index.
const scannedMax = 16

// patterns is the keys, or the channels, of a selector.
type patterns struct {
	all    bool
	list   []pattern
	places map[string]int            // in list
	index  *prefixes.Index[*pattern] // of a long list, once it is compiled
}

type pattern struct {
	text    []byte
	literal []byte // what every match starts with
	// prefixOnly is the usual shape, such as "app:*", which needs no glob matching.
	prefixOnly bool
	grants     access
}

func (p *patterns) clone() patterns {
	return patterns{all: p.all, list: slices.Clone(p.list), places: maps.Clone(p.places)}
}

func (p *patterns) add(text string, grants access) error {
	if splits(text) {
		return errSyntax
	}
	if place, known := p.places[text]; known {
		p.list[place].grants |= grants
		return nil
	}
	if p.places == nil {
		p.places = map[string]int{}
	}
	literal := glob.LiteralPrefix([]byte(text))
	p.places[text] = len(p.list)
	p.list = append(p.list, pattern{[]byte(text), literal, len(literal) > 0 && text[len(literal):] == "*", grants})
	return nil
}

func (p *patterns) compile() {
	if len(p.list) <= scannedMax {
		return
	}
	p.index = &prefixes.Index[*pattern]{}
	for i := range p.list {
		p.index.Add(p.list[i].literal, &p.list[i])
	}
}

func (p *pattern) allows(name []byte, needed access) bool {
	return p.grants&needed == needed && bytes.HasPrefix(name, p.literal) && (p.prefixOnly || glob.Match(p.text, name))
}

func (p *patterns) allow(name []byte, needed access) (allowed bool) {
	if p.index != nil {
		p.index.Visit(name, func(one *pattern) { allowed = allowed || one.allows(name, needed) })
		return allowed
	}
	for i := range p.list {
		if p.list[i].allows(name, needed) {
			return true
		}
	}
	return p.all
}

// include reports whether a pattern is there letter for letter.
func (p *patterns) include(text []byte, needed access) bool {
	place, known := p.places[string(text)]
	return p.all || known && p.list[place].grants&needed == needed
}

func (p *patterns) rules(signs [readWrite + 1]string) (rules []string) {
	if p.all {
		return []string{signs[readWrite] + "*"}
	}
	for _, one := range p.list {
		rule := signs[one.grants] + string(one.text)
		if rule == "~*" && len(p.list) > 1 {
			rule = "%RW~*" // The short form means allkeys, which stands alone.
		}
		rules = append(rules, rule)
	}
	return rules
}
