package acl

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode"

	"github.com/kermes-db/kermes/encoding/words"
)

// faultsShownMax keeps the message about a file of another kind readable.
const faultsShownMax = 10

// Declaration is one "user" line of an ACL file or a configuration.
type Declaration struct {
	Origin string   // where it was written
	Words  []string // the whole line
}

// hint points out what an editor would not show.
func (d Declaration) hint() string {
	if strings.ContainsFunc(strings.Join(d.Words, " "), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return " (the line has an invisible character, such as a non-breaking space)"
	}
	return ""
}

// ParseFile returns the declarations of an ACL file. Unlike a configuration, it has no quoting.
func ParseFile(name string, text []byte) (declared []Declaration, err error) {
	lines, err := words.Lines(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	for i, line := range lines {
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(spaces, r) })
		if len(fields) > 0 && fields[0][0] != '#' {
			declared = append(declared, Declaration{fmt.Sprintf("%s:%d", name, i+1), fields})
		}
	}
	return declared, nil
}

// File is the users as an ACL file.
func (r *Registry) File() (text []byte) {
	for _, u := range r.All() {
		text = append(append(text, u.String()...), '\n')
	}
	return text
}

// Replace makes the declared users the only ones, or changes nothing. Unless it
// is declared too, the default user gets all rights and the password. Errors hold no secrets.
func (r *Registry) Replace(declared []Declaration, defaultPassword string) (defaultDeclared bool, err error) {
	drafts := map[string]*User{}
	var faults []string
	for _, d := range declared {
		if err := r.declare(drafts, d.Words); err != nil {
			if faults = append(faults, d.Origin+": "+err.Error()+d.hint()+"."); len(faults) == faultsShownMax {
				break
			}
		}
	}
	if faults != nil {
		return false, errors.New(strings.Join(faults, " "))
	}
	if defaultDeclared = drafts[DefaultName] != nil; !defaultDeclared {
		drafts[DefaultName] = r.newDefault(defaultPassword)
	}
	maps.DeleteFunc(r.users, func(name string, _ *User) bool { return drafts[name] == nil })
	for _, draft := range drafts {
		r.install(draft)
	}
	return defaultDeclared, nil
}

func (r *Registry) declare(drafts map[string]*User, line []string) error {
	if len(line) < 2 || lowerASCII(line[0]) != "user" {
		return errors.New("A line should start with user keyword followed by the username")
	}
	name := line[1]
	if drafts[name] != nil {
		return fmt.Errorf("Duplicate user '%s' found", name)
	}
	drafts[name] = r.blankUser(name)
	err := r.build(drafts[name], line[2:])
	switch bad, isRule := errors.AsType[*RuleError](err); {
	case !isRule:
		return err
	case errors.Is(bad.Cause, errUnknownName) && bad.Rule[0] != '(':
		return fmt.Errorf("Error in applying operation '%s': %w", bad.Rule, bad.Cause)
	case bad.Rule == "#":
		return errors.New("A comment needs a line of its own")
	default:
		// The word may be a password that lacks its sign.
		return fmt.Errorf("Error in word %d after the username: %w", bad.Number, bad.Cause)
	}
}
