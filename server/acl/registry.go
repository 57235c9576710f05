package acl

import (
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/server/command"
)

// DefaultName is the user of a client that has not logged in.
const DefaultName = "default"

var (
	errSpacedName = errors.New("Usernames can't contain spaces or null characters")
	errEmptyName  = errors.New("Usernames can't be empty")
	errUnmatched  = errors.New("Unmatched parenthesis in acl selector")
)

// RuleError is a rule that cannot be applied. Its text has the rule, which may hold a secret.
type RuleError struct {
	Rule   string
	Number int // counted from 1
	Cause  error
}

func (e *RuleError) Error() string {
	rule := command.Excerpt([]byte(e.Rule), len(e.Rule))
	if errors.Is(e.Cause, errUnmatched) {
		return e.Cause.Error() + " starting at '" + rule + "'."
	}
	return "Error in ACL SETUSER modifier '" + rule + "': " + e.Cause.Error()
}

// Registry is a server's users.
type Registry struct {
	// Default is the user named DefaultName, which always exists.
	Default *User
	// Superuser is for a replica's link to its primary. It is not listed, so nobody can change it.
	Superuser *User
	// AllChannels says whether a new selector starts with every channel.
	AllChannels bool

	specs []*command.Spec
	names names
	users map[string]*User
}

// NewRegistry returns a registry whose default user needs no password and may do everything.
func NewRegistry(commands *command.Table) *Registry {
	r := &Registry{specs: commands.ByID(), names: knownNames(commands.ByID())}
	r.Default, r.Superuser = r.newDefault(""), r.newDefault("")
	r.Superuser.Name = "(superuser)"
	r.users = map[string]*User{DefaultName: r.Default}
	return r
}

func (r *Registry) newDefault(password string) *User {
	root := &Selector{allCommands: true, keys: patterns{all: true}, channels: patterns{all: true}}
	u := &User{Name: DefaultName, enabled: true, selectors: []*Selector{root}}
	u.SetOnlyPassword(password)
	u.compile(r.specs)
	return u
}

// SetOnlyPassword replaces the user's passwords. With an empty one it needs none.
func (u *User) SetOnlyPassword(password string) {
	if u.noPassword, u.passwords = password == "", nil; password != "" {
		u.passwords = []digest{sha256.Sum256([]byte(password))}
	}
}

func (r *Registry) blankSelector() *Selector {
	return &Selector{channels: patterns{all: r.AllChannels}}
}

func (r *Registry) blankUser(name string) *User {
	return &User{Name: name, selectors: []*Selector{r.blankSelector()}}
}

// Find returns a user, or nil.
func (r *Registry) Find(name string) *User { return r.users[name] }

// All returns the users in the order of their names.
func (r *Registry) All() []*User {
	return slices.SortedFunc(maps.Values(r.users), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

// Authenticate returns the user that a name and a password let in, or nil.
func (r *Registry) Authenticate(name, password []byte) *User {
	// Hashing comes first, so that a name that does not exist takes as long.
	given := sha256.Sum256(password)
	if u := r.users[string(name)]; u != nil && u.accepts(given) {
		return u
	}
	return nil
}

// Set applies all the rules or none to a user, who is created if need be.
func (r *Registry) Set(name string, rules []string) error {
	draft := r.blankUser(name)
	if old := r.users[name]; old != nil {
		draft = old.clone()
	}
	if err := r.build(draft, rules); err != nil {
		return err
	}
	r.install(draft)
	return nil
}

func (r *Registry) install(draft *User) {
	if old := r.users[draft.Name]; old != nil {
		*old = *draft
	} else {
		r.users[draft.Name] = draft
	}
}

func (r *Registry) build(draft *User, rules []string) error {
	if splits(draft.Name) {
		return errSpacedName
	}
	if draft.Name == "" {
		return errEmptyName
	}
	for at := 0; at < len(rules); {
		end := at + 1
		if strings.HasPrefix(rules[at], "(") {
			// A selector may be spread over several words.
			last := slices.IndexFunc(rules[at:], func(word string) bool { return strings.HasSuffix(word, ")") })
			if last < 0 {
				return &RuleError{rules[at], at + 1, errUnmatched}
			}
			end += last
		}
		rule := strings.Join(rules[at:end], " ")
		if err := draft.apply(rule, r); err != nil {
			return &RuleError{rule, at + 1, err}
		}
		at = end
	}
	draft.compile(r.specs)
	return nil
}

// Delete removes a user other than the default one, and reports whether it existed.
func (r *Registry) Delete(name string) bool {
	_, existed := r.users[name]
	delete(r.users, name)
	return existed
}

// ConfigLines lists the users as directives of a configuration file.
func (r *Registry) ConfigLines() (lines []string) {
	for _, u := range r.All() {
		lines = append(lines, joinQuoting(u.directive(), `"'`))
	}
	return lines
}
