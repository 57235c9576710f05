//go:build interop

package interop

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

func TestInfoUsesRedissFieldNames(t *testing.T) {
	fieldsOf := func(server *harness.Server) (fields []string) {
		section := ""
		for line := range strings.Lines(server.Connect(t).Call("INFO").Text) {
			if name, _, isField := strings.Cut(line, ":"); isField {
				fields = append(fields, section+" "+name)
			} else {
				section = strings.Trim(line, "# \r\n")
			}
		}
		return fields
	}
	known, ours := fieldsOf(harness.StartPeer(t, harness.Redis)), regexp.MustCompile(`server_name|kermes_|go_|executor_wait_|leases_|delmatch_`)
	fields := fieldsOf(harness.StartKermes(t, harness.Poller))
	require.NotEmpty(t, fields)
	for _, field := range fields {
		assert.True(t, slices.Contains(known, field) || ours.MatchString(field), field)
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
