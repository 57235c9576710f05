package config

import (
	"fmt"
	"strings"
)

// status says what a setting does in this server.
type status int

const (
	statusActive status = iota
	statusMoot          // it tunes a part of Redis that has no counterpart here
	statusLater         // its feature is not built yet
)

type flags uint8

const (
	immutable  flags = 1 << iota // CONFIG SET cannot change it
	protected                    // CONFIG SET needs enable-protected-configs
	sensitive                    // its value stays out of logs and errors
	hidden                       // CONFIG GET lists it only by its exact name
	cumulative                   // each line of a file adds to the lines before
)

// setting is one row of the table.
type setting struct {
	name, alias string
	preset      string // the default, as CONFIG GET prints it
	value       value
	status      status
	reason      string // why it is moot
	flags       flags
}

func active(name, preset string, v value) setting {
	return setting{name: name, preset: preset, value: v, status: statusActive}
}

func moot(name, preset string, v value, reason string) setting {
	return setting{name: name, preset: preset, value: v, status: statusMoot, reason: reason}
}

func later(name, preset string, v value) setting {
	return setting{name: name, preset: preset, value: v, status: statusLater}
}

func (s setting) is(f flags) setting {
	s.flags |= f
	return s
}

func (s setting) or(alias string) setting {
	s.alias = alias
	return s
}

func (s *setting) has(f flags) bool { return s.flags&f != 0 }

// arguments turns a value given as one string into the setting's arguments.
func (s *setting) arguments(text string) []string {
	if s.value.isList() {
		return strings.Fields(text)
	}
	return []string{text}
}

// index finds settings by lower-case name or alias.
type index map[string]*setting

func (c *Config) index() index {
	table := c.table()
	byName := make(index, 2*len(table))
	for i := range table {
		s := &table[i]
		byName[s.name] = s
		if s.alias != "" {
			byName[s.alias] = s
		}
	}
	return byName
}

// text returns a setting's value as CONFIG GET prints it.
func (c *Config) text(s *setting) string {
	if s.value.hasField() {
		return s.value.get()
	}
	if text, ok := c.stored[s.name]; ok {
		return text
	}
	return s.preset
}

func (c *Config) assign(s *setting, args []string) error {
	text, err := s.value.set(args)
	if err != nil {
		return err
	}
	if !s.value.hasField() {
		c.stored[s.name] = text
	}
	c.named[s.name] = true
	return nil
}

// review returns what to tell the user about a setting that was moved off its default but has no effect.
func (c *Config) review(s *setting) []Notice {
	switch {
	case s.status == statusActive || c.text(s) == s.preset:
		return nil
	case s.status == statusMoot:
		return []Notice{Notice(fmt.Sprintf("The setting '%s' has no effect in Kermes: %s.", s.name, s.reason))}
	}
	return []Notice{Notice(fmt.Sprintf("The setting '%s' is stored but not active yet.", s.name))}
}
