package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadText(text string, options ...string) (*Config, []Notice, error) {
	return Load(append([]string{"-"}, options...), strings.NewReader(text))
}

// writeFiles creates files from alternating names and texts, and returns their folder.
func writeFiles(t *testing.T, namesAndTexts ...string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for i := 0; i < len(namesAndTexts); i += 2 {
		path := filepath.Join(dir, namesAndTexts[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(namesAndTexts[i+1], "DIR", dir)), 0o600))
	}
	return dir
}

const sample = `# A comment, with "one quote.
PORT 7000
	bind 127.0.0.1   -::1

requirepass "two words\x21"
unixsocketperm 770
client-output-buffer-limit normal 1kb 2 3
client-output-buffer-limit pubsub 4 5 6
slave-read-only yes
lua-replicate-commands yes
rename-command FLUSHALL ""
`

func TestFilesLoadHoweverTheyWereSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":            sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"byte order mark":  "\uFEFF" + sample,
		"no last line end": strings.TrimSpace(sample),
	} {
		c, notices, err := loadText(text)
		require.NoError(t, err, name)
		assert.Empty(t, notices, name)
		assert.Equal(t, 7000, c.Port, name)
		assert.Equal(t, []string{"127.0.0.1", "-::1"}, c.Bind, name)
		assert.Equal(t, "two words!", c.RequirePass, name)
		assert.Equal(t, 0o770, c.UnixSocketPerm, name)
		assert.Equal(t, OutputLimit{1024, 2, 3}, c.ClientOutputBufferLimit.Normal, name)
		assert.Equal(t, OutputLimit{4, 5, 6}, c.ClientOutputBufferLimit.PubSub, name)
		assert.Equal(t, []Rename{{"FLUSHALL", "", Origin{standardInput, 11}}}, c.RenamedCommands, name)
		assert.True(t, c.Named("replica-read-only"), name)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"\n\nport x":              "line 3: 'port x': argument couldn't be parsed into an integer",
		"port 1 # mine":           "line 1: 'port 1 # mine': wrong number of arguments (a comment needs a line of its own)",
		"requirepas secret":       "line 1: 'requirepas': Bad directive or wrong number of arguments",
		"requirepass my secret":   "line 1: 'requirepass': wrong number of arguments",
		`requirepass "secret`:     "line 1: Unbalanced quotes in configuration line",
		"usr bob on >secret":      "line 1: 'usr': Bad directive or wrong number of arguments",
		"dir /no/such/folder":     "No such file or directory",
		"dbfilename a/b":          "dbfilename can't be a path, just a filename",
		"loadmodule /lib/mine.so": `Kermes cannot load modules, such as "/lib/mine.so"`,
		"\xff\xfep\x00o\x00":      "as UTF-16 and binary files do: save it as UTF-8",
	} {
		_, _, err := loadText(text)
		require.ErrorContains(t, err, want)
		assert.Contains(t, err.Error(), standardInput)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestOnlyFinalValuesAreJudged(t *testing.T) {
	_, notices, err := loadText("dynamic-hz no", "--dynamic-hz", "yes")
	require.NoError(t, err)
	assert.Empty(t, notices)
}

func TestSaveLinesAddUpUntilAnEmptyOne(t *testing.T) {
	c := Default()
	l := &loader{config: c, settings: c.index()}
	require.NoError(t, l.read(strings.NewReader("save 1 1\nsave ''\nsave 900 1\nsave '300 10'"), "test"))
	assert.Equal(t, "900 1 300 10", get(t, c, "save"))
}

func TestBundledModulesOnlyWarn(t *testing.T) {
	_, notices, err := loadText("loadmodule /usr/lib/redis/modules/rejson.so")
	require.NoError(t, err)
	assert.Equal(t, []Notice{"The module /usr/lib/redis/modules/rejson.so was not loaded: Kermes cannot load modules."}, notices)
}

func TestCommandLine(t *testing.T) {
	for _, row := range []struct {
		args       []string
		name, want string
	}{
		{[]string{"--port", "1", "--port", "2"}, "port", "2"},
		{[]string{"--port 1", "--maxmemory '7mb'"}, "maxmemory", "7340032"},
		{[]string{"--bind", "a", "-b", "--port", "1"}, "bind", "a -b"},
		{[]string{"--bind", "a -b"}, "bind", "a -b"},
		{[]string{"--requirepass", "--a \"b\n", "--port", "1"}, "requirepass", "--a \"b\n"},
		{[]string{"--save", "--port", "1"}, "port", "1"},
		{[]string{"--port", "1", "--save"}, "save", ""},
		{[]string{"--save", "1", "1", "--save", ""}, "save", ""},
		{[]string{"--port", "1", "-"}, "timeout", "8"},
		{[]string{"-", "--timeout", "9"}, "timeout", "9"},
		{[]string{os.DevNull, "loglevel", "debug"}, "loglevel", "debug"},
	} {
		c, _, err := Load(row.args, strings.NewReader("timeout 8"))
		require.NoError(t, err, row.args)
		assert.Equal(t, row.want, get(t, c, row.name), row.args)
	}

	_, _, err := Load([]string{"--port", "--loglevel", "verbose"}, nil)
	require.EqualError(t, err, `the command line: 'port "--loglevel" "verbose"': wrong number of arguments`)
	_, _, err = Load([]string{"-"}, nil)
	require.ErrorContains(t, err, "no standard input")
	_, _, err = Load([]string{"/no/such.conf"}, nil)
	require.ErrorContains(t, err, "/no/such.conf: no such file")
}

func TestInclude(t *testing.T) {
	dir := writeFiles(t,
		"main.conf", "port 1\ndir DIR/a[1]\ninclude d/*.conf\ninclude none/*\ninclude ../last.conf",
		"a[1]/d/1.conf", "port 2\ntimeout 2",
		"a[1]/d/2.conf", "port 3",
		"a[1]/d/.draft.conf", "nonsense",
		"last.conf", "hz 4")
	c, _, err := Load([]string{filepath.Join(dir, "main.conf")}, nil)
	require.NoError(t, err)
	assert.Equal(t, []int{3, 2, 4}, []int{c.Port, c.Timeout, c.Hz})
	assert.Equal(t, filepath.Join(dir, "main.conf"), c.File)
}

func TestIncludeErrors(t *testing.T) {
	files := []string{
		"bad", "\nport x", "outer", "include DIR/bad", "missing", "include DIR/nothing",
		"ping", "include DIR/pong", "pong", "include DIR/ping", "wide20", "",
	}
	for i := range 40 {
		files = append(files, fmt.Sprint("deep", i), fmt.Sprint("include DIR/deep", i+1))
	}
	for i := range 20 {
		files = append(files, fmt.Sprint("wide", i), strings.Repeat(fmt.Sprint("include DIR/wide", i+1, "\n"), 2))
	}
	dir := writeFiles(t, files...)
	for file, want := range map[string]string{
		"outer":   dir + "/bad, line 2: 'port x'",
		"missing": "line 1: 'include': open " + dir + "/nothing: no such file",
		"ping":    dir + "/pong, line 1: 'include': " + dir + "/ping includes itself",
		"deep0":   "nested more than 32 deep",
		"wide0":   "more than 10000 files",
	} {
		_, _, err := Load([]string{filepath.Join(dir, file)}, nil)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzLoad checks that whatever loads can be printed and read back.
func FuzzLoad(f *testing.F) {
	f.Add(sample)
	for _, s := range Default().table() {
		f.Add(s.name + " " + s.preset)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") {
			t.Skip("would read files outside the test")
		}
		c, _, err := loadText(text)
		if err != nil {
			return
		}
		for _, s := range c.table() {
			if printed := c.text(&s); c.Named(s.name) && printed != s.preset && s.name != "bind" {
				again, err := s.value.set(s.arguments(printed))
				require.NoError(t, err, s.name)
				require.Equal(t, printed, again, s.name)
			}
		}
	})
}
