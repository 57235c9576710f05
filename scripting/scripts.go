package scripting

import (
	"bytes"
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/scripting/compile"
)

// evaluatedMax is how many scripts that only EVAL has sent are kept, for clients
// that paste values into their source. Those from SCRIPT LOAD are never evicted.
const evaluatedMax = 500

// DigestLen is the length of a script's name.
const DigestLen = 2 * sha1.Size

// A Script is a Program that EVAL or SCRIPT LOAD has compiled.
type Script struct {
	Program
	Source string
	recent *list.Element // Nil unless it may be evicted.
}

type scriptCache struct {
	byDigest map[string]*Script
	bySource map[string]*Script // So that EVAL need not compute a digest.
	recent   list.List          // The evictable scripts, last used at the back.
	bytes    int
	evicted  int64
}

func digest(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Script returns the script with a digest in any letter case, or nil. It does not count as a use.
func (e *Engine) Script(name []byte) *Script {
	if script := e.scripts.byDigest[string(name)]; script != nil || len(name) != DigestLen {
		return script
	}
	return e.scripts.byDigest[string(bytes.ToLower(name))]
}

// Use keeps a script from being the next to be evicted.
func (e *Engine) Use(script *Script) {
	if script.recent != nil {
		e.scripts.recent.MoveToBack(script.recent)
	}
}

// Compile returns the script for source. Unless it is ever asked for with keep, it may be evicted.
func (e *Engine) Compile(source []byte, keep bool) (*Script, error) {
	cache := &e.scripts
	script := cache.bySource[string(source)]
	if script == nil {
		var err error
		if script, err = e.compileScript(string(source)); err != nil {
			return nil, err
		}
		cache.add(script, keep)
	} else if keep && script.recent != nil {
		cache.recent.Remove(script.recent)
		script.recent = nil
	}
	return script, nil
}

func (c *scriptCache) add(script *Script, keep bool) {
	c.byDigest[script.Name], c.bySource[script.Source] = script, script
	c.bytes += len(script.Source)
	if !keep {
		script.recent = c.recent.PushBack(script)
	}
	if c.recent.Len() > evaluatedMax {
		oldest := c.recent.Remove(c.recent.Front()).(*Script)
		delete(c.byDigest, oldest.Name)
		delete(c.bySource, oldest.Source)
		c.bytes -= len(oldest.Source)
		c.evicted++
	}
}

// FlushScripts forgets all scripts.
func (e *Engine) FlushScripts() {
	e.scripts = scriptCache{byDigest: map[string]*Script{}, bySource: map[string]*Script{}, evicted: e.scripts.evicted}
}

func (e *Engine) compileScript(source string) (*Script, error) {
	flags, code, err := cutScriptShebang(source)
	if err != nil {
		return nil, err
	}
	script := &Script{Program: Program{Name: digest(source), Flags: flags}, Source: source}
	err = e.compiling(func() (err error) {
		script.entry, err = compile.Load(e.m, e.scriptGlobals, "@user_script", code)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %w%s", err, markHint(source))
	}
	return script, nil
}

// markHint names a cause that Redis's message would leave invisible.
func markHint(source string) string {
	if strings.HasPrefix(source, "\ufeff") {
		return " (the source starts with a byte order mark)"
	}
	return ""
}

// cutShebang returns the words of the first line, and the rest with its line numbers intact.
func cutShebang(source string, unended, unbalanced error) (line []string, code string, err error) {
	end := strings.IndexAny(source, "\n\x00")
	if end < 0 || source[end] == 0 {
		return nil, "", unended
	}
	parts, err := words.Split([]byte(source[:end]))
	if err != nil {
		return nil, "", unbalanced
	}
	for _, part := range parts {
		line = append(line, string(part))
	}
	return line, source[end:], nil
}

// FlagsOf returns what a script's source declares, without compiling it. A malformed shebang declares nothing.
func FlagsOf(source []byte) Flags {
	if flags, _, err := cutScriptShebang(string(source)); err == nil {
		return flags
	}
	return Undeclared
}

func cutScriptShebang(source string) (flags Flags, code string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return Undeclared, source, nil
	}
	line, code, err := cutShebang(source, errors.New("Invalid script shebang"), errors.New("Invalid engine in script shebang"))
	if err != nil {
		return 0, "", err
	}
	if line[0] != "#!lua" {
		return 0, "", fmt.Errorf("Unexpected engine in script shebang: %s", line[0])
	}
	for _, option := range line[1:] {
		names, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return 0, "", fmt.Errorf("Unknown lua shebang option: %s", option)
		}
		if names == "" {
			continue
		}
		for name := range strings.SplitSeq(names, ",") {
			flag, ok := parseFlag(name)
			if !ok {
				return 0, "", fmt.Errorf("Unexpected flag in script shebang: %s", name)
			}
			flags |= flag
		}
	}
	return flags, code, nil
}

// Stats are figures for INFO.
type Stats struct {
	Scripts, Libraries, Functions int
	// ScriptBytes and LibraryBytes count source text.
	ScriptBytes, LibraryBytes int
	EvictedScripts            int64
}

// Stats returns the present figures.
func (e *Engine) Stats() Stats {
	return Stats{
		Scripts: len(e.scripts.byDigest), ScriptBytes: e.scripts.bytes, EvictedScripts: e.scripts.evicted,
		Libraries: len(e.libraries), Functions: len(e.functions), LibraryBytes: e.libraryBytes,
	}
}

// ResetStats zeroes the counters.
func (e *Engine) ResetStats() { e.scripts.evicted = 0 }
