// Package syntax parses the one-line grammar in which a command describes its
// arguments, into the tree that COMMAND DOCS replies with.
//
//	key, name:key      a key
//	name, key:string   a string
//	name:int           an integer; also name:float, name:time and name:pattern
//	NX, '*'            a token: a word in capitals, or anything in single quotes
//	[a b]              an optional group
//	<a b>              a required group
//	[a|b c], <a|b c>   alternatives
//	a..., <a b>...     one or more
//
// A token that opens a group or an alternative introduces the rest of it. So
// "[WEIGHTS weight:float...]" is one argument whose value repeats, and in
// "[GET pattern:pattern]..." the token repeats too.
package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Type is what an argument holds. Its value is the name that COMMAND DOCS uses.
type Type string

// The types of argument.
const (
	Key       Type = "key"
	String    Type = "string"
	Integer   Type = "integer"
	Double    Type = "double"
	UnixTime  Type = "unix-time"
	Pattern   Type = "pattern"
	PureToken Type = "pure-token" // Token alone
	OneOf     Type = "oneof"      // one of Args
	Block     Type = "block"      // all of Args, in order
)

// Arg is one node of a command's argument tree.
type Arg struct {
	Name          string
	Type          Type
	Token         string // the word that comes before the value, if any
	Optional      bool
	Multiple      bool // the value may repeat
	MultipleToken bool // Token comes before each repetition, not just the first
	Args          []Arg
}

const (
	ellipsis    = "..."
	punctuation = "[]<>|"
	spaces      = " \t\n"
)

// Parse returns the arguments that text describes, in order.
func Parse(text string) ([]Arg, error) {
	p := &parser{rest: text}
	args, err := p.sequence()
	if err == nil && p.rest != "" {
		err = fmt.Errorf("unexpected %q", p.rest[:1])
	}
	if err != nil {
		return nil, fmt.Errorf("syntax %q, at byte %d: %w", text, len(text)-len(p.rest), err)
	}
	return args, nil
}

type parser struct {
	rest string
}

// accept skips spaces, and then mark if it comes next.
func (p *parser) accept(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, spaces), mark)
	return found
}

// sequence reads arguments up to the end of the text, group or alternative.
func (p *parser) sequence() ([]Arg, error) {
	var args []Arg
	for {
		var arg Arg
		var err error
		switch {
		case p.accept("["):
			arg, err = p.group("]")
			arg.Optional = true
		case p.accept("<"):
			arg, err = p.group(">")
		case p.rest == "" || strings.ContainsAny(p.rest[:1], punctuation):
			return args, nil
		default:
			arg, err = p.word()
		}
		if err != nil {
			return nil, err
		}
		if p.accept(ellipsis) {
			arg = repeated(arg)
		}
		args = append(args, arg)
	}
}

func (p *parser) group(closer string) (Arg, error) {
	var alternatives []Arg
	for more := true; more; more = p.accept("|") {
		args, err := p.sequence()
		if err != nil {
			return Arg{}, err
		}
		if len(args) == 0 {
			return Arg{}, errors.New("empty group or alternative")
		}
		alternatives = append(alternatives, joined(args))
	}
	if !p.accept(closer) {
		return Arg{}, fmt.Errorf("missing %q", closer)
	}
	if len(alternatives) == 1 {
		return alternatives[0], nil
	}
	return parent(OneOf, "-or-", alternatives), nil
}

func (p *parser) word() (Arg, error) {
	if p.accept("'") {
		token, rest, closed := strings.Cut(p.rest, "'")
		if !closed {
			return Arg{}, errors.New("unclosed quotes")
		}
		p.rest = rest
		return pureToken(token), nil
	}

	word, _, _ := strings.Cut(p.rest, ellipsis)
	if end := strings.IndexAny(word, punctuation+spaces); end >= 0 {
		word = word[:end]
	}
	p.rest = p.rest[len(word):]
	name, suffix, _ := strings.Cut(word, ":")
	switch {
	case name == "":
		return Arg{}, errors.New("missing name")
	case word == strings.ToUpper(word):
		return pureToken(word), nil
	case word == "key":
		return Arg{Name: word, Type: Key}, nil
	}
	kind, known := map[string]Type{
		"": String, "string": String, "key": Key, "int": Integer, "float": Double, "time": UnixTime, "pattern": Pattern,
	}[suffix]
	if !known {
		return Arg{}, fmt.Errorf("unknown type %q", suffix)
	}
	return Arg{Name: name, Type: kind}, nil
}

func pureToken(token string) Arg {
	return Arg{Name: cmp.Or(strings.ToLower(token), "empty-string"), Type: PureToken, Token: token}
}

// joined makes one argument of a sequence.
func joined(args []Arg) Arg {
	first, rest := args[0], args[1:]
	switch {
	case len(rest) == 0:
		return first
	case first.Type != PureToken || first.Optional || first.Multiple:
		return parent(Block, "-", args)
	case len(rest) == 1 && rest[0].Token == "" && !rest[0].Optional:
		rest[0].Token = first.Token
		return rest[0]
	}
	return Arg{Name: first.Name, Type: Block, Token: first.Token, Args: rest}
}

// repeated makes the whole of arg repeat, with its token.
func repeated(arg Arg) Arg {
	if arg.Multiple {
		arg = parent(Block, "", []Arg{arg})
	}
	arg.Multiple = true
	arg.MultipleToken = arg.Token != "" && arg.Type != PureToken
	return arg
}

// parent returns a group that is named after its members.
func parent(kind Type, separator string, args []Arg) Arg {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.Name
	}
	return Arg{Name: strings.Join(names, separator), Type: kind, Args: args}
}
