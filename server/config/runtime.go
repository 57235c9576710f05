package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kermes-db/kermes/encoding/glob"
)

// Pair is a setting's name and its value as text.
type Pair struct {
	Name, Value string
}

// Get answers CONFIG GET: each name or alias that matches a pattern, once.
// As in Redis, a pattern without wildcards also finds hidden settings, and
// comes back in the letter case in which it was asked.
func (c *Config) Get(patterns []string) []Pair {
	table, byName := c.table(), c.index()
	var pairs []Pair
	seen := map[string]bool{}
	add := func(name string, s *setting) {
		if lower := strings.ToLower(name); !seen[lower] {
			seen[lower] = true
			pairs = append(pairs, Pair{name, c.text(s)})
		}
	}
	for _, pattern := range patterns {
		lower := strings.ToLower(pattern)
		if s := byName[lower]; s != nil {
			add(pattern, s)
		}
		if !strings.ContainsAny(pattern, "[*?") {
			continue
		}
		wanted := []byte(lower)
		for i := range table {
			s := &table[i]
			for _, name := range []string{s.name, s.alias} {
				if name != "" && !s.has(hidden) && glob.Match(wanted, []byte(name)) {
					add(name, s)
				}
			}
		}
	}
	return pairs
}

// SecretNames lists the settings whose values stay out of logs.
func (c *Config) SecretNames() (names []string) {
	for _, s := range c.table() {
		if s.has(sensitive) {
			names = append(names, s.name)
		}
	}
	return names
}

// Set answers CONFIG SET, for a client that is local or not: it makes every
// change or none. Errors are Redis's replies, without the leading "ERR ".
//
// Once all values are in place, apply is called with each setting's main name,
// to bring the running server in line with c. If it fails, the old values return
// and it is called again for the settings it had already accepted. It must cope
// with a value that did not change.
func (c *Config) Set(pairs []Pair, local bool, apply func(name string) error) ([]Notice, error) {
	settings, err := c.settable(pairs, local)
	if err != nil {
		return nil, err
	}

	before := c.Clone()
	var notices []Notice
	for i, s := range settings {
		if err := c.assign(s, s.arguments(pairs[i].Value)); err != nil {
			*c = *before
			return nil, setFailed(strings.ToLower(pairs[i].Name), err)
		}
		notices = append(notices, c.review(s)...)
	}

	for i, s := range settings {
		if err := apply(s.name); err != nil {
			*c = *before
			for _, applied := range settings[:i] {
				if undoErr := apply(applied.name); undoErr != nil {
					notices := []Notice{Notice(fmt.Sprintf("The setting '%s' could not be restored: %v", applied.name, undoErr))}
					return notices, setFailed(s.name, err)
				}
			}
			return nil, setFailed(s.name, err)
		}
	}
	return notices, nil
}

// settable finds the setting of each pair, and checks that the client may change it.
func (c *Config) settable(pairs []Pair, local bool) ([]*setting, error) {
	byName := c.index()
	var settings []*setting
	seen := map[string]bool{}
	for _, pair := range pairs {
		name := strings.ToLower(pair.Name)
		s := byName[name]
		switch {
		case s == nil:
			return nil, fmt.Errorf("Unknown option or number of arguments for CONFIG SET - '%s'", pair.Name)
		case s.has(immutable):
			return nil, setFailed(pair.Name, errors.New("can't set immutable config"))
		case s.has(protected) && !c.EnableProtectedConfigs.Allows(local):
			return nil, setFailed(pair.Name, errors.New("can't set protected config"))
		case seen[name]:
			return nil, setFailed(pair.Name, errors.New("duplicate parameter"))
		}
		seen[name] = true
		settings = append(settings, s)
	}
	return settings, nil
}

func setFailed(name string, cause error) error {
	return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %w", name, cause)
}
