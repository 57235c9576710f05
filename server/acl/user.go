// Package acl is users and what they may do.
//
// A user is passwords and one or more selectors. A selector allows some commands
// on some keys and channels, and a call passes if any one selector allows all of
// it. The rules are kept as they are shown, and compiled after each change into
// tables indexed by command, so that a check reads no rule.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/server/command"
)

// listLenMax bounds a user's passwords and selectors, and a selector's command
// rules, whose costs multiply. Redis has about 430 commands to name.
const listLenMax = 4096

var (
	errSyntax     = errors.New("Syntax error")
	errTooMany    = errors.New("A user can have at most 4096 passwords, selectors or command rules")
	errNoPassword = errors.New("The password you are trying to remove from the user does not exist")
	errBadHash    = errors.New("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
)

type digest = [sha256.Size]byte

// User is an account. It keeps its address while its rules change.
type User struct {
	Name string

	enabled, noPassword bool
	skipSanitize        bool // only shown: payloads are always checked in full
	passwords           []digest
	selectors           []*Selector // the root first

	unrestricted bool
	shortcuts    []shortcut       // by command
	foundKeys    []command.KeyRef // reused by checks
}

func (u *User) clone() *User {
	clone := *u
	clone.passwords, clone.selectors = slices.Clone(u.passwords), slices.Clone(u.selectors)
	clone.selectors[0] = u.selectors[0].clone() // Rules never change the others.
	return &clone
}

// Enabled reports whether the user may log in.
func (u *User) Enabled() bool { return u.enabled }

// NoPassword reports whether any password will do.
func (u *User) NoPassword() bool { return u.noPassword }

// Open reports whether the user needs no login.
func (u *User) Open() bool { return u.enabled && u.noPassword }

// Unrestricted reports whether every call passes.
func (u *User) Unrestricted() bool { return u.unrestricted }

// Selectors returns the root selector and then the others.
func (u *User) Selectors() []*Selector { return u.selectors }

// accepts takes the same time whichever password matches, or how nearly.
func (u *User) accepts(given digest) bool {
	matches := 0
	for i := range u.passwords {
		matches |= subtle.ConstantTimeCompare(u.passwords[i][:], given[:])
	}
	return u.enabled && (u.noPassword || matches == 1)
}

// Flags lists the rules that are switches.
func (u *User) Flags() []string {
	flags := []string{"off"}
	if u.enabled {
		flags[0] = "on"
	}
	if u.noPassword {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// PasswordHashes lists the SHA-256 of each password, in hexadecimal.
func (u *User) PasswordHashes() (hashes []string) {
	for _, password := range u.passwords {
		hashes = append(hashes, hex.EncodeToString(password[:]))
	}
	return hashes
}

// directive is the words that would make the user again, with a selector as one word.
func (u *User) directive() []string {
	all := append([]string{"user", u.Name}, u.Flags()...)
	for _, hash := range u.PasswordHashes() {
		all = append(all, "#"+hash)
	}
	all = append(all, u.selectors[0].rules()...)
	for _, s := range u.selectors[1:] {
		// A bare ")" would close the selector early when it is read back.
		all = append(all, "("+joinQuoting(s.rules(), `"')`)+")")
	}
	return all
}

// joinQuoting joins words, with quotes around those that have any of the marks.
func joinQuoting(list []string, marks string) string {
	for i, word := range list {
		if strings.ContainsAny(word, marks) {
			list[i] = string(words.Quote(nil, []byte(word)))
		}
	}
	return strings.Join(list, " ")
}

// String is the user's line in ACL LIST and in an ACL file.
func (u *User) String() string { return strings.Join(u.directive(), " ") }

func (u *User) apply(rule string, r *Registry) error {
	switch keyword := lowerASCII(rule); {
	case rule == "":
	case keyword == "on", keyword == "off":
		u.enabled = keyword == "on"
	case keyword == "sanitize-payload", keyword == "skip-sanitize-payload":
		u.skipSanitize = keyword == "skip-sanitize-payload"
	case keyword == "nopass", keyword == "resetpass":
		u.noPassword, u.passwords = keyword == "nopass", nil
	case keyword == "clearselectors":
		u.selectors = u.selectors[:1]
	case keyword == "reset":
		*u = *r.blankUser(u.Name)
	case strings.IndexByte("><#!", rule[0]) >= 0:
		return u.changePassword(rule[0], rule[1:])
	case rule[0] == '(':
		return u.addSelector(rule[1:len(rule)-1], r)
	default:
		return u.selectors[0].apply(rule, r.names)
	}
	return nil
}

func (u *User) changePassword(sign byte, text string) error {
	password := sha256.Sum256([]byte(text))
	if sign == '#' || sign == '!' {
		if len(text) != hex.EncodedLen(sha256.Size) || text != lowerASCII(text) {
			return errBadHash
		}
		if _, err := hex.Decode(password[:], []byte(text)); err != nil {
			return errBadHash
		}
	}
	at := slices.Index(u.passwords, password)
	switch removing := sign == '<' || sign == '!'; {
	case removing && at < 0:
		return errNoPassword
	case removing:
		u.passwords = slices.Delete(u.passwords, at, at+1)
	case at >= 0:
	case len(u.passwords) == listLenMax:
		return errTooMany
	default:
		u.passwords, u.noPassword = append(u.passwords, password), false
	}
	return nil
}

func (u *User) addSelector(text string, r *Registry) error {
	rules, err := words.Split([]byte(text))
	if err != nil || strings.Contains(text, "\x00") {
		return errSyntax
	}
	if len(u.selectors) > listLenMax {
		return errTooMany
	}
	s := r.blankSelector()
	for _, rule := range rules {
		if err := s.apply(string(rule), r.names); err != nil {
			return err
		}
	}
	u.selectors = append(u.selectors, s)
	return nil
}

// lowerASCII leaves other bytes alone, as command names and Redis do.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// spaces are the bytes that separate the words of an ACL file.
const spaces = " \t\n\v\f\r"

// splits reports whether text would not come back from a file as one word.
func splits(text string) bool { return strings.ContainsAny(text, spaces+"\x00") }
