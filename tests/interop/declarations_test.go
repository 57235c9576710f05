//go:build interop

package interop

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// The parts of one command's entry in COMMAND INFO.
const (
	infoKeySpecs    = 8
	infoSubcommands = 9
)

// ownInfo drops the subcommands, which are compared by themselves, and Redis's prose.
func ownInfo(info harness.Reply) string {
	if len(info.Items) <= infoSubcommands {
		return info.String()
	}
	info.Items = info.Items[:infoSubcommands]
	for i := range info.Items[infoKeySpecs].Items {
		if spec := &info.Items[infoKeySpecs].Items[i]; spec.Items[0].Text == "notes" {
			spec.Items = spec.Items[2:]
		}
	}
	return info.String()
}

// ownCommands are those that Redis lacks.
func ownCommands() []string {
	return []string{
		"insight", "insight|bigkeys", "insight|expiries", "insight|help", "insight|history", "insight|hotkeys", "insight|prefixes",
		"delmatch", "lease.get", "lease.release", "lease.set",
	}
}

func TestCommandsAreDeclaredAsInRedis(t *testing.T) {
	kermes, redis := harness.StartKermes(t, harness.Poller).Connect(t), harness.StartPeer(t, harness.Redis).Connect(t)
	kermes.Call("HELLO", "3")
	redis.Call("HELLO", "3")
	for _, name := range kermes.Call("COMMAND", "LIST").Strings() {
		if slices.Contains(ownCommands(), name) {
			assert.True(t, redis.Call("COMMAND", "INFO", name).Items[0].IsNull(), "Redis has %s", name)
			continue
		}
		assert.Equal(t, ownInfo(redis.Call("COMMAND", "INFO", name).Items[0]), ownInfo(kermes.Call("COMMAND", "INFO", name).Items[0]), name)
		theirs, ours := redis.Call("COMMAND", "DOCS", name).Field(name), kermes.Call("COMMAND", "DOCS", name).Field(name)
		for _, field := range []string{"since", "group"} {
			assert.Equal(t, theirs.Field(field).Text, ours.Field(field).Text, "%s of %s", field, name)
		}
	}
}

func TestEachOfRedissCommandsIsThereOrRefusedByName(t *testing.T) {
	kermes, redis := harness.StartKermes(t, harness.Poller).Connect(t), harness.StartPeer(t, harness.Redis).Connect(t)
	ours, refused := kermes.Call("COMMAND", "LIST").Strings(), map[string]int{}
	for _, name := range append(redis.Call("COMMAND", "LIST").Strings(), "JSON.SET", "FT.SEARCH", "TS.ADD", "BF.ADD") {
		if !slices.Contains(ours, name) {
			_, feature, named := strings.Cut(kermes.Do(name, "k").Text, "ERR unknown command '"+name+"': Kermes does not have ")
			assert.True(t, named, name)
			refused[feature]++
		}
	}
	assert.Equal(t, map[string]int{
		"arrays": 18, "vector sets": 13, "atomic slot migration": 1, "JSON": 1, "search": 1, "time series": 1, "probabilistic data types": 1,
	}, refused)
}

func settingsOf(conn harness.Conn) map[string]string {
	settings := map[string]string{}
	for pair := range slices.Chunk(conn.Call("CONFIG", "GET", "*").Strings(), 2) {
		settings[pair[0]] = pair[1]
	}
	delete(settings, "port")
	delete(settings, "dir")
	return settings
}

func TestSettingsAreRedissWithTheSameDefaults(t *testing.T) {
	kermes, redis := harness.StartKermes(t, harness.Poller).Connect(t), harness.StartPeer(t, harness.Redis).Connect(t)
	want, got := settingsOf(redis), settingsOf(kermes)
	// The deliberate differences: other defaults, and settings of our own.
	maps.Copy(want, map[string]string{"activedefrag": "yes", "disable-thp": "no", "rdb-version": "auto", "ttl-jitter": ""})
	maps.Copy(want, map[string]string{
		"http-port": "0", "http-hosts": "", "insight-sampling": "auto", "insight-prefix-depth": "2", "insight-stampede-keys": "1000",
	})
	want["script-memory-limit"] = got["script-memory-limit"]
	for name, value := range got {
		assert.Equal(t, want[name], value, name)
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
}

// Values that are out of range or of the wrong kind reveal each setting's kind, bounds and mutability.
func TestSettingsRefuseWhatRedisRefuses(t *testing.T) {
	kermes, redis := harness.StartKermes(t, harness.Poller).Connect(t), harness.StartPeer(t, harness.Redis).Connect(t)
	for name, preset := range settingsOf(redis) {
		// Redis would try to resolve, load or render these.
		if slices.Contains([]string{"bind", "locale-collate", "proc-title-template"}, name) {
			continue
		}
		for _, value := range []string{"x y?", "-9223372036854775808", preset} {
			assert.Equal(t, redis.Do("CONFIG", "SET", name, value).Text, kermes.Do("CONFIG", "SET", name, value).Text, "%s %q", name, value)
		}
	}
}

// infoFields lists "section field", for a server that has a key, a log and a primary or a replica.
func infoFields(conn harness.Conn) (fields []string) {
	section := ""
	for line := range strings.Lines(conn.Call("INFO", "default", "debug").Text) {
		if name, _, isField := strings.Cut(line, ":"); isField {
			fields = append(fields, section+" "+name)
		} else {
			section = strings.Trim(line, "# \r\n")
		}
	}
	return fields
}

// omittedInfoFields are the patterns that the compatibility page lists.
func omittedInfoFields(t *testing.T) (patterns []string) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	require.NoError(t, err)
	table := regexp.MustCompile("(?s)`INFO` leaves out these fields:\n\n(.*?)\n\n").FindSubmatch(page)
	require.NotNil(t, table)
	for _, match := range regexp.MustCompile("`([a-z0-9_*]+)`").FindAllSubmatch(table[1], -1) {
		patterns = append(patterns, string(match[1]))
	}
	return patterns
}

func TestInfoHasRedissFieldsOrTheDocsSayWhyNot(t *testing.T) {
	fieldsOfAPair := func(start func(args ...string) *harness.Server) []string {
		primary := start("--appendonly", "yes", "--repl-diskless-sync-delay", "0")
		primary.Connect(t).Call("SET", "k", "v")
		replica := start("--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
		require.NoError(t, replica.AwaitInfo("master_link_status", "up"))
		return append(infoFields(primary.Connect(t)), infoFields(replica.Connect(t))...)
	}
	theirs := fieldsOfAPair(func(args ...string) *harness.Server { return harness.StartPeer(t, harness.Redis, args...) })
	ours := fieldsOfAPair(func(args ...string) *harness.Server { return harness.StartKermes(t, harness.Poller, args...) })
	own, omitted := regexp.MustCompile(`server_name|kermes_|go_|executor_wait_|leases_|delmatch_`), omittedInfoFields(t)
	for _, field := range ours {
		assert.True(t, slices.Contains(theirs, field) || own.MatchString(field), "Redis lacks %s", field)
	}
	for _, field := range theirs {
		names := func(pattern string) bool {
			matched, _ := filepath.Match("* "+pattern, field)
			return matched
		}
		assert.True(t, slices.Contains(ours, field) || slices.ContainsFunc(omitted, names), "Kermes lacks %s", field)
	}
}

func TestStockConfigurationStartsKermes(t *testing.T) {
	program, err := harness.Redis.Program("server")
	require.NoError(t, err)
	stock, err := os.ReadFile(filepath.Join(filepath.Dir(program), "..", "etc", "redis.conf"))
	require.NoError(t, err)
	// The package names folders that it does not create, which stops Redis too.
	path := filepath.Join(t.TempDir(), "redis.conf")
	require.NoError(t, os.WriteFile(path, regexp.MustCompile(`(?m)^(dir|pidfile) .*`).ReplaceAll(stock, nil), 0o600))

	server := harness.StartKermes(t, harness.Poller, path)
	assert.Equal(t, path, server.Connect(t).Call("INFO", "server").InfoField("config_file"))
	assert.NotContains(t, server.Log(), "The setting")
}
