package compat_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/compat"
	"github.com/kermes-db/kermes/tests/harness"
)

const unsupportedList = "testdata/unsupported.list"

func TestTranscripts(t *testing.T) {
	files, err := compat.Load("testdata")
	require.NoError(t, err)
	unsupported := loadUnsupported(t, files)
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			t.Parallel()
			for _, c := range file.Cases {
				t.Run(c.Name, func(t *testing.T) {
					t.Parallel()
					harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
						server := harness.StartKermes(t, transport)
						err := c.Check(server)
						if need, listed := unsupported[file.Name()+"/"+c.Name]; listed {
							require.Error(t, err, "the case passes now: remove it from %s", unsupportedList)
							t.Skip("needs", need)
						}
						if err != nil {
							t.Fatalf("%v\n\nThe server's log:\n%s", err, server.Log())
						}
					})
				})
			}
		})
	}
}

func TestClusterTranscripts(t *testing.T) {
	files, err := compat.Load("testdata/cluster")
	require.NoError(t, err)
	for _, file := range files {
		for i, c := range file.Cases {
			t.Run(file.Name()+"/"+c.Name, func(t *testing.T) {
				t.Parallel()
				transport := []harness.Transport{harness.Poller, harness.Goroutines}[i%2]
				start := func(args ...string) *harness.Server { return harness.StartKermes(t, transport, args...) }
				require.NoError(t, c.CheckOn(c.StartCluster(t, start)))
			})
		}
	}
}

// loadUnsupported maps each listed "file/case" to what it needs.
func loadUnsupported(t *testing.T, files []*compat.File) map[string]string {
	exists := map[string]bool{}
	for _, file := range files {
		for _, c := range file.Cases {
			exists[file.Name()+"/"+c.Name] = true
		}
	}
	text, err := os.ReadFile(unsupportedList)
	require.NoError(t, err)
	unsupported := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, need, _ := strings.Cut(line, "#")
		if name = strings.TrimSpace(name); name != "" {
			require.True(t, exists[name], "%s lists %q, which is not a case", unsupportedList, name)
			unsupported[name] = strings.TrimSpace(need)
		}
	}
	return unsupported
}

func TestParseKeepsTheTextAndAcceptsWindowsFiles(t *testing.T) {
	const text = "# head\n\n== one\n2>> BLPOP q 0\nsleep 5\n> KEYS *\n<~\n2<<\n< [\"q\", \"a\"]\n> PING\n"
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		file, err := compat.Parse("a.txt", saved)
		require.NoError(t, err)
		require.Equal(t, text, file.String())
	}
}

func TestParseNamesTheBadLine(t *testing.T) {
	for text, where := range map[string]string{
		"> PING":                     "a.txt:1",
		"== one\nPING":               "a.txt:2",
		"== one\n> ":                 "a.txt:2",
		"== one\n>> PING\n< 1":       "a.txt:3",
		"== one\n> PING\n< 1\n< 2":   "a.txt:4",
		"== one\n> PING\nsleep soon": "a.txt:3",
	} {
		_, err := compat.Parse("a.txt", text)
		require.ErrorContains(t, err, where)
	}
}
