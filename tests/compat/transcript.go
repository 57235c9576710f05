// Package compat plays transcripts: conversations with a server, with the replies that Redis gave.
// tests/README.md describes the format.
package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

// File is a parsed transcript file.
type File struct {
	Path  string
	Cases []*Case
	head  []string // The lines before the first case.
}

// Case is one conversation, which starts on a new server.
type Case struct {
	Name  string
	steps []step
}

// step is one line of a case, together with the expected reply under it.
type step struct {
	line       string
	where      string
	connection string
	command    []string
	reads      bool
	pause      time.Duration
	mode       mode
	want       string
}

// mode is the marker of an expected reply, and says how much of it must match.
type mode string

const (
	exact    mode = "<"
	anyOrder mode = "<~"
	typeOnly mode = "<?"
)

var (
	stepPattern     = regexp.MustCompile(`^(\d?)(?:(>>?) (.*\S.*)|<<\s*)$`)
	expectedPattern = regexp.MustCompile(`^(<[~?]?)(?: (.*))?$`)
	sleepPattern    = regexp.MustCompile(`^sleep (\d{1,6})\s*$`)
)

// Load parses every transcript file in dir.
func Load(dir string) ([]*File, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.txt"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("no transcripts in %s", dir)
	}
	files := make([]*File, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if files[i], err = Parse(path, string(text)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Parse reads the text of a transcript file.
func Parse(path, text string) (*File, error) {
	file := &File{Path: path}
	var current *Case
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		number++
		line = strings.TrimRight(line, "\r\n")
		where := fmt.Sprintf("%s:%d", path, number)
		name, startsCase := strings.CutPrefix(line, "==")
		switch {
		case startsCase:
			current = &Case{Name: strings.TrimSpace(name), steps: []step{{line: line}}}
			file.Cases = append(file.Cases, current)
		case current == nil && isComment(line):
			file.head = append(file.head, line)
		case current == nil:
			return nil, fmt.Errorf("%s: only comments may come before the first \"== name\"", where)
		case !current.add(line, where):
			return nil, fmt.Errorf("%s: neither a step, the reply to one, nor a comment: %.100q", where, line)
		}
	}
	return file, nil
}

func isComment(line string) bool { return strings.TrimSpace(line) == "" || line[0] == '#' }

func (c *Case) add(line, where string) (understood bool) {
	next := step{line: line, where: where}
	if match := stepPattern.FindStringSubmatch(line); match != nil {
		next.connection = match[1]
		if next.connection == "" {
			next.connection = "1"
		}
		next.command, next.reads, next.mode = harness.Split(match[3]), match[2] != ">>", exact
	} else if match := expectedPattern.FindStringSubmatch(line); match != nil {
		last := &c.steps[len(c.steps)-1]
		understood = last.reads && last.want == ""
		last.mode, last.want = mode(match[1]), strings.TrimSpace(match[2])
		return understood
	} else if match := sleepPattern.FindStringSubmatch(line); match != nil {
		milliseconds, _ := strconv.Atoi(match[1]) // The pattern admits only small numbers.
		next.pause = time.Duration(milliseconds) * time.Millisecond
	} else if !isComment(line) {
		return false
	}
	c.steps = append(c.steps, next)
	return true
}

// Name is the file's name without its folder and extension.
func (f *File) Name() string { return strings.TrimSuffix(filepath.Base(f.Path), ".txt") }

// String is the file's text, with any replies recorded since it was parsed.
func (f *File) String() string {
	lines := slices.Clone(f.head)
	for _, c := range f.Cases {
		for _, s := range c.steps {
			lines = append(lines, s.line)
			if s.want != "" {
				lines = append(lines, string(s.mode)+" "+s.want)
			} else if s.reads && s.mode != exact {
				lines = append(lines, string(s.mode))
			}
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// show renders the part of a reply that the mode compares.
func (m mode) show(reply harness.Reply) string {
	switch m {
	case typeOnly:
		if reply.Kind == harness.Error {
			word, _, _ := strings.Cut(reply.Text, " ")
			return harness.Reply{Kind: harness.Bulk, Text: "error " + word}.String()
		}
		return strconv.Quote(reply.Kind.String())
	case anyOrder:
		width := 1
		if reply.Kind == harness.Map {
			width = 2
		}
		runs := slices.Collect(slices.Chunk(reply.Items, width))
		slices.SortFunc(runs, func(a, b []harness.Reply) int {
			return slices.CompareFunc(a, b, func(a, b harness.Reply) int { return strings.Compare(a.String(), b.String()) })
		})
		reply.Items = slices.Concat(runs...)
	}
	return reply.String()
}
