package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/encoding/words"
)

const (
	// textBytesMax is for all files together. Redis's annotated redis.conf has 0.1 MB.
	textBytesMax = 64 << 20
	// includeDepthMax and filesMax stop includes that multiply without forming a cycle.
	includeDepthMax = 32
	filesMax        = 10_000

	commandLine   = "the command line"
	standardInput = "standard input"
)

// Origin is where a directive was written.
type Origin struct {
	Source string // a file's path, the command line or standard input
	Line   int    // 0 on the command line
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.Source
	}
	return fmt.Sprintf("%s, line %d", o.Source, o.Line)
}

// Error is a directive that cannot be obeyed.
type Error struct {
	Origin    Origin
	Directive string // as written, but without any secret; empty if unreadable
	Cause     error
}

func (e *Error) Error() string {
	if e.Directive == "" {
		return fmt.Sprintf("%s: %v", e.Origin, e.Cause)
	}
	return fmt.Sprintf("%s: '%s': %v", e.Origin, e.Directive, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// Load reads the arguments that redis-server takes: an optional file, then
// "--name value..." options, with "-" first or last for directives on stdin.
// Options win over stdin, and stdin over the file.
func Load(args []string, stdin io.Reader) (*Config, []Notice, error) {
	l := newLoader()
	c := l.config
	file, useStdin, options := splitArguments(args)
	if slices.ContainsFunc(options, func(line []byte) bool { name, _ := wordsOf(string(line)); return name == "sentinel" }) {
		c.becomeSentinel()
	}
	if file != "" {
		c.File = c.Path(file)
		if err := l.readFile(c.File); err != nil {
			return nil, nil, err
		}
	}
	if useStdin {
		if stdin == nil {
			return nil, nil, errors.New(`"-" was given, but there is no standard input`)
		}
		if err := l.read(stdin, standardInput); err != nil {
			return nil, nil, err
		}
	}
	for _, line := range options {
		if err := l.readLine(line, Origin{Source: commandLine}); err != nil {
			return nil, nil, err
		}
	}
	l.review()
	c.AppendOnly = c.AppendOnly || c.PersistsByDefault()
	return c, append(l.notices, c.limitDatabases()...), nil
}

// splitArguments turns each option into a line of configuration.
func splitArguments(args []string) (file string, useStdin bool, lines [][]byte) {
	if len(args) > 0 && args[len(args)-1] == "-" {
		useStdin, args = true, args[:len(args)-1]
	}
	switch {
	case len(args) == 0:
	case args[0] == "-":
		useStdin, args = true, args[1:]
	case !strings.HasPrefix(args[0], "-"):
		file, args = args[0], args[1:]
	}

	// What follows a bare option name is its value, even if it starts with dashes.
	// The exceptions are --save, which alone means no save points, and --sentinel.
	wantsValue := false
	for _, arg := range args {
		option, dashed := strings.CutPrefix(arg, "--")
		switch {
		case dashed && !wantsValue:
			lines = append(lines, []byte(option))
			wantsValue = len(strings.Fields(option)) == 1 && !strings.EqualFold(option, "save") && !strings.EqualFold(option, "sentinel")
		case len(lines) == 0:
			lines = append(lines, words.Quote(nil, []byte(arg)))
		default:
			last := &lines[len(lines)-1]
			*last = words.Quote(append(*last, ' '), []byte(arg))
			wantsValue = false
		}
	}
	return file, useStdin, lines
}

// Masked returns command-line arguments with a star for each byte of a secret option's values.
func (c *Config) Masked(args []string) []string {
	secretNames := append(c.SecretNames(), "user", "rename-command", "sentinel")
	masked := slices.Clone(args)
	var secret, wantsValue bool
	for i, arg := range args {
		shown := 0
		if strings.HasPrefix(arg, "--") && !wantsValue {
			name, value, _ := strings.Cut(arg, " ")
			secret = slices.Contains(secretNames, strings.ToLower(name[2:]))
			shown, wantsValue = min(len(name)+1, len(arg)), secret && value == ""
		} else {
			wantsValue = false
		}
		if secret {
			masked[i] = arg[:shown] + strings.Repeat("*", len(arg)-shown)
		}
	}
	return masked
}

type loader struct {
	config   *Config
	settings index
	notices  []Notice

	open      []os.FileInfo // the chain of files being read
	filesRead int
	bytesRead int
}

func newLoader() *loader {
	c := Default()
	return &loader{config: c, settings: c.index()}
}

func (l *loader) readFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	l.filesRead++
	switch {
	case slices.ContainsFunc(l.open, func(open os.FileInfo) bool { return os.SameFile(open, info) }):
		return fmt.Errorf("%s includes itself", path)
	case len(l.open) > includeDepthMax:
		return fmt.Errorf("includes are nested more than %d deep", includeDepthMax)
	case l.filesRead > filesMax:
		return fmt.Errorf("more than %d files are included", filesMax)
	}
	l.open = append(l.open, info)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	return l.read(f, path)
}

func (l *loader) read(r io.Reader, source string) error {
	text, err := io.ReadAll(io.LimitReader(r, int64(textBytesMax-l.bytesRead+1)))
	if err != nil {
		return err
	}
	if l.bytesRead += len(text); l.bytesRead > textBytesMax {
		return fmt.Errorf("%s: the configuration is larger than %d MB", source, textBytesMax>>20)
	}
	lines, err := words.Lines(text)
	if err != nil {
		return fmt.Errorf("%s %w", source, err)
	}
	for i, line := range lines {
		if err := l.readLine([]byte(line), Origin{source, i + 1}); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readLine(line []byte, origin Origin) error {
	line = bytes.Trim(line, " \t\n")
	if bytes.HasPrefix(line, []byte("#")) {
		return nil
	}
	split, err := words.Split(line)
	if err != nil {
		return &Error{Origin: origin, Cause: errors.New("Unbalanced quotes in configuration line")}
	}
	if len(split) == 0 {
		return nil
	}
	name := strings.ToLower(string(split[0]))
	args := make([]string, len(split)-1)
	for i, arg := range split[1:] {
		args[i] = string(arg)
	}

	// The arguments of an unknown directive may be a secret too, after a typing error.
	quoted := words.Quote(nil, split[0])
	at := Error{Origin: origin, Directive: string(quoted[1 : len(quoted)-1])}
	if s := l.settings[name]; s != nil {
		if !s.has(sensitive) {
			at.Directive = string(line)
		}
		err = l.assign(s, args)
	} else {
		err = l.obey(name, args, origin)
	}
	if err == nil {
		return nil
	}
	if included := (*Error)(nil); errors.As(err, &included) {
		return included
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "#") }) {
		err = fmt.Errorf("%w (a comment needs a line of its own)", err)
	}
	at.Cause = err
	return &at
}

func (l *loader) assign(s *setting, args []string) error {
	if len(args) == 1 {
		args = s.arguments(args[0])
	}
	if s.has(cumulative) && len(args) > 0 && l.config.Named(s.name) {
		args = append(s.arguments(l.config.text(s)), args...)
	}
	return l.config.assign(s, args)
}

// obey carries out a directive that is not a setting.
func (l *loader) obey(name string, args []string, origin Origin) error {
	switch {
	case name == "include" && len(args) == 1:
		return l.include(args[0])
	case name == "rename-command" && len(args) == 2:
		l.config.RenamedCommands = append(l.config.RenamedCommands, Rename{From: args[0], To: args[1], Origin: origin})
	case name == "loadmodule" && len(args) > 0:
		if !isBundledModule(args[0]) {
			return fmt.Errorf("%s, such as %q", noModules, args[0])
		}
		l.notices = append(l.notices, Notice(fmt.Sprintf("The module %s was not loaded: %s.", args[0], noModules)))
	case name == "user" && len(args) > 0:
		l.config.Users = append(l.config.Users, User{append([]string{name}, args...), origin})
	case name == "sentinel":
		return l.config.Sentinel.add(args, origin)
	case slices.Contains(retiredDirectives(), name) && len(args) == 1:
	default:
		return errors.New("Bad directive or wrong number of arguments")
	}
	return nil
}

// retiredDirectives lists what old files hold, and Redis itself reads and drops.
func retiredDirectives() []string {
	return []string{"io-threads-do-reads", "list-max-ziplist-entries", "list-max-ziplist-value", "lua-replicate-commands"}
}

// isBundledModule recognises the modules that Redis 8's own packages load.
func isBundledModule(path string) bool {
	return slices.Contains([]string{"redisbloom.so", "redisearch.so", "redistimeseries.so", "rejson.so"}, filepath.Base(path))
}

// include reads a file, or in order of name the files, if any, that match a pattern.
func (l *loader) include(pattern string) error {
	if !strings.ContainsAny(pattern, "*?[") {
		return l.readFile(l.config.Path(pattern))
	}
	if !filepath.IsAbs(pattern) {
		literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
		pattern = filepath.Join(literal.Replace(l.config.Dir), pattern)
	}
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	for _, path := range paths {
		// As in a shell, a wildcard skips dot files, where editors keep their drafts.
		if filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.' {
			continue
		}
		if err := l.readFile(path); err != nil {
			return err
		}
	}
	return nil
}

// review judges only final values, so an option can take back what a file says.
func (l *loader) review() {
	for _, s := range l.config.table() {
		l.notices = append(l.notices, l.config.review(&s)...)
	}
}
