package config

import (
	"errors"
	"slices"
	"strings"
)

const sentinelPort = 26379

// Sentinel is the "sentinel ..." lines, which hold a Sentinel's state as well as
// its settings. The server checks them, and replaces them before each Rewrite.
type Sentinel struct {
	On         bool // by --sentinel
	Directives []SentinelDirective
}

// SentinelDirective is one such line.
type SentinelDirective struct {
	Words  []string // after "sentinel"; at least one
	Origin Origin
}

// Mode is what kind of server this is, as INFO and HELLO say it.
func (c *Config) Mode() string {
	switch {
	case c.Sentinel.On:
		return "sentinel"
	case c.ClusterEnabled:
		return "cluster"
	}
	return "standalone"
}

// becomeSentinel changes the defaults as Redis does. With protected mode on, a file
// that works there would give Sentinels that cannot reach each other.
func (c *Config) becomeSentinel() {
	c.Sentinel.On, c.Port, c.ProtectedMode = true, sentinelPort, false
}

func (s *Sentinel) add(words []string, origin Origin) error {
	if !s.On {
		return errors.New("sentinel directive while not in sentinel mode")
	}
	if len(words) > 0 {
		s.Directives = append(s.Directives, SentinelDirective{words, origin})
	}
	return nil
}

// subject is what a directive is about: its name and, if it has more than a value, its primary.
func subject(words []string) (key [2]string) {
	if key[0] = strings.ToLower(words[0]); len(words) > 2 {
		key[1] = words[1]
	}
	return key
}

// updateLines puts each directive where one on its subject stood, below the user's comment on it.
func (s *Sentinel) updateLines(lines []string) (updated, unplaced []string) {
	waiting := map[[2]string][]int{}
	for i, d := range s.Directives {
		waiting[subject(d.Words)] = append(waiting[subject(d.Words)], i)
	}
	placed := make([]bool, len(s.Directives))
	for _, line := range lines {
		name, words := wordsOf(line)
		if name != "sentinel" || len(words) == 0 {
			updated = append(updated, line)
			continue
		}
		if queue := waiting[subject(words)]; len(queue) > 0 {
			waiting[subject(words)], placed[queue[0]] = queue[1:], true
			if wanted := s.Directives[queue[0]].Words; !slices.Equal(words[1:], wanted[1:]) {
				line = lineOf(name, wanted)
			}
			updated = append(updated, line)
		}
	}
	for i, d := range s.Directives {
		if !placed[i] {
			unplaced = append(unplaced, lineOf("sentinel", d.Words))
		}
	}
	return updated, unplaced
}
