// Package layout_test enforces the project's structure: its folders and what may import what.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/kermes-db/kermes/"

// mayImport lists, for each top-level folder, the others that it may import besides encoding.
var mayImport = map[string][]string{
	"encoding":    {},
	"store":       {},
	"expire":      {"store"},
	"evict":       {"store"},
	"persist":     {"store"},
	"scripting":   {},
	"replication": {"persist", "store"},
	"server":      {"store", "expire", "evict", "persist", "scripting", "replication"},
	"cmd":         {"server"},
	"tests":       {"store", "expire", "evict", "persist", "scripting", "replication", "server", "cmd"},
}

// mayUseUnsafe holds path patterns: the arena, its closest users and the system calls of the poller.
var mayUseUnsafe = []string{"store", "store/*", "encoding/*", "server/transport"}

// violation returns the rule that an import in a file breaks, or "".
func violation(file, imported string) string {
	folder, _, _ := strings.Cut(file, "/")
	allowed, known := mayImport[folder]
	ours, isOurs := strings.CutPrefix(imported, module)
	target, _, _ := strings.Cut(ours, "/")
	holdsFile := func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Dir(file))
		return matched
	}
	switch {
	case !known:
		return "Go code belongs in one of the known top-level folders"
	case imported == "C":
		return "the project uses no cgo"
	case imported == "unsafe" && !slices.ContainsFunc(mayUseUnsafe, holdsFile):
		return "unsafe stays in the arena and its closest users"
	case !isOurs || target == folder || target == "encoding" || slices.Contains(allowed, target):
		return ""
	case target == "tests" && strings.HasSuffix(file, "_test.go"):
		return ""
	case folder == "cmd" || folder == "tests":
		return "programs reach the rest through package server"
	}
	return folder + " may not import " + target
}

// TestImports reads the source itself, so that files for every platform and build tag count.
func TestImports(t *testing.T) {
	root := os.DirFS("../..")
	checked := 0
	require.NoError(t, fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(file) != ".go" {
			return err
		}
		source, err := fs.ReadFile(root, file)
		require.NoError(t, err)
		parsed, err := parser.ParseFile(token.NewFileSet(), file, source, parser.ImportsOnly)
		require.NoError(t, err)
		assert.Empty(t, violation(file, ""), file)
		for _, spec := range parsed.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			assert.Empty(t, violation(file, imported), "%s imports %s", file, imported)
			checked++
		}
		return nil
	}))
	require.NotZero(t, checked)
}

func TestTheRulesCatchViolations(t *testing.T) {
	for _, bad := range [][2]string{
		{"internal/x/x.go", "fmt"},
		{"store/x.go", "C"},
		{"server/command/x.go", "unsafe"},
		{"encoding/resp/x.go", module + "store"},
		{"store/zset/x.go", module + "server"},
		{"scripting/x.go", module + "store/arena"},
		{"cmd/kermes-server/x.go", module + "store"},
		{"server/x.go", module + "tests/harness"},
	} {
		assert.NotEmpty(t, violation(bad[0], bad[1]), "%s imports %s", bad[0], bad[1])
	}
}
