package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/server/command"
)

var (
	errUnknownName    = errors.New("Unknown command or category name in ACL")
	errNestedFirstArg = errors.New("Allowing first-arg of a subcommand is not supported")
)

// Selector allows some commands on some keys and channels.
type Selector struct {
	allCommands    bool // before the rules
	commands       []commandRule
	keys, channels patterns

	// The rest is compiled.
	allowed   []bool           // by command
	firstArgs map[int][]string // by command, for those that are allowed only with one of them
}

// commandRule is one "+" or "-" rule.
type commandRule struct {
	allow    bool
	text     string // after the sign, in lower case
	category command.Category
	command  string // a full name, unless it is a rule for a category
	firstArg string
}

func (s *Selector) clone() *Selector {
	return &Selector{
		allCommands: s.allCommands, commands: slices.Clone(s.commands),
		keys: s.keys.clone(), channels: s.channels.clone(),
	}
}

func (s *Selector) apply(rule string, known names) error {
	switch keyword := lowerASCII(rule); {
	case rule == "":
		return errSyntax
	case keyword == "allkeys", rule == "~*", keyword == "resetkeys":
		s.keys = patterns{all: keyword != "resetkeys"}
	case keyword == "allchannels", rule == "&*", keyword == "resetchannels":
		s.channels = patterns{all: keyword != "resetchannels"}
	case keyword == "alldbs": // Valkey writes it into every file that it rewrites. It is so here for every user.
	case keyword == "allcommands", keyword == "+@all":
		s.allCommands, s.commands = true, nil
	case keyword == "nocommands", keyword == "-@all":
		s.allCommands, s.commands = false, nil
	case rule[0] == '~', rule[0] == '%':
		return s.addKeys(rule)
	case rule[0] == '&' && s.channels.all:
		return patternAfterAll("channels", "channels")
	case rule[0] == '&':
		return s.channels.add(rule[1:], readWrite)
	case rule[0] == '+', rule[0] == '-':
		return s.addCommandRule(commandRule{allow: rule[0] == '+', text: keyword[1:]}, known)
	default:
		return errSyntax
	}
	return nil
}

func patternAfterAll(kind, items string) error {
	return fmt.Errorf("Adding a pattern after the * pattern (or the 'all%s' flag) is not valid and does not have any effect. "+
		"Try 'reset%s' to start with an empty list of %s", kind, kind, items)
}

func (s *Selector) addKeys(rule string) error {
	if s.keys.all {
		return patternAfterAll("keys", "patterns")
	}
	letters, pattern, _ := strings.Cut(rule, "~")
	switch lowerASCII(letters) {
	case "%r":
		return s.keys.add(pattern, read)
	case "%w":
		return s.keys.add(pattern, write)
	case "", "%rw", "%wr":
		return s.keys.add(pattern, readWrite)
	}
	return errSyntax
}

func (s *Selector) addCommandRule(rule commandRule, known names) error {
	if err := rule.resolve(known); err != nil {
		return err
	}
	// A rule makes earlier ones about the same name, or its subcommands, void.
	below := rule.text + "|"
	s.commands = slices.DeleteFunc(s.commands, func(old commandRule) bool {
		return old.text == rule.text || strings.HasPrefix(old.text, below)
	})
	if len(s.commands) == listLenMax {
		return errTooMany
	}
	s.commands = append(s.commands, rule)
	return nil
}

func (r *commandRule) resolve(known names) error {
	if name, isCategory := strings.CutPrefix(r.text, "@"); isCategory {
		var found bool
		if r.category, found = command.CategoryNamed(name); !found && !isModuleCategory(name) {
			return errUnknownName
		}
		return nil
	}
	if known.has(r.text) {
		r.command = r.text
		return nil
	}
	bar := strings.LastIndexByte(r.text, '|')
	if bar < 0 || !r.allow {
		return errUnknownName
	}
	switch r.command, r.firstArg = r.text[:bar], r.text[bar+1:]; {
	case !known.has(r.command):
		return errUnknownName
	case strings.Contains(r.command, "|"):
		return errNestedFirstArg
	case r.firstArg == "" || splits(r.firstArg):
		return errSyntax
	case known.hasSubcommands(r.command):
		return errUnknownName
	}
	return nil
}

// covers reports whether the rule is about a command, or about its container.
func (r *commandRule) covers(spec *command.Spec) bool {
	return spec.ACL&r.category != 0 || spec.FullName == r.command || spec.Parent != nil && r.covers(spec.Parent)
}

func (s *Selector) compile(specs []*command.Spec) {
	s.keys.compile()
	s.channels.compile()
	s.allowed, s.firstArgs = make([]bool, len(specs)), map[int][]string{}
	for id, spec := range specs {
		allowed, firstArgs := s.allCommands, []string(nil)
		for i := range s.commands {
			switch rule := &s.commands[i]; {
			case !rule.covers(spec):
			case rule.firstArg != "":
				firstArgs = append(firstArgs, rule.firstArg)
			default:
				allowed, firstArgs = rule.allow, nil
			}
		}
		// Whoever may connect may log in as someone else, or leave.
		if s.allowed[id] = allowed || spec.Flags&command.NoAuth != 0; firstArgs != nil {
			s.firstArgs[id] = firstArgs
		}
	}
}

// CommandRules lists the rules about commands, starting with +@all or -@all.
func (s *Selector) CommandRules() []string {
	signs := map[bool]string{true: "+", false: "-"}
	rules := []string{signs[s.allCommands] + "@all"}
	for _, rule := range s.commands {
		rules = append(rules, signs[rule.allow]+rule.text)
	}
	return rules
}

// KeyRules lists the key patterns.
func (s *Selector) KeyRules() []string {
	return s.keys.rules([...]string{read: "%R~", write: "%W~", readWrite: "~"})
}

// ChannelRules lists the channel patterns.
func (s *Selector) ChannelRules() []string { return s.channels.rules([...]string{readWrite: "&"}) }

func (s *Selector) rules() []string {
	rules := s.KeyRules()
	if !s.channels.all {
		// Without it the meaning would depend on acl-pubsub-default.
		rules = append(rules, "resetchannels")
	}
	return slices.Concat(rules, s.ChannelRules(), s.CommandRules())
}
