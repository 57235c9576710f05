package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func applyNothing(string) error { return nil }

func set(c *Config, namesAndValues ...string) ([]Notice, error) {
	var pairs []Pair
	for i := 0; i < len(namesAndValues); i += 2 {
		pairs = append(pairs, Pair{namesAndValues[i], namesAndValues[i+1]})
	}
	return c.Set(pairs, true, applyNothing)
}

func get(t *testing.T, c *Config, name string) string {
	t.Helper()
	pairs := c.Get([]string{name})
	require.Len(t, pairs, 1)
	return pairs[0].Value
}

func TestTableIsConsistent(t *testing.T) {
	c := Default()
	seen := map[string]bool{}
	for _, s := range c.table() {
		assert.False(t, seen[s.name] || seen[s.alias], "%s is listed twice", s.name)
		seen[s.name], seen[s.alias] = true, s.alias != ""
		assert.Equal(t, s.status == statusActive, s.value.hasField(), "%s: only an active setting has a field", s.name)
		if s.name == "dir" || s.name == "replicaof" {
			continue // Their defaults are printed in a form that they are not given in.
		}
		assert.Equal(t, s.preset, c.text(&s), s.name)
		canonical, err := s.value.set(s.arguments(s.preset))
		require.NoError(t, err, s.name)
		assert.Equal(t, s.preset, canonical, s.name)
	}
}

func TestGet(t *testing.T) {
	c := Default()
	assert.Equal(t, []Pair{{"HZ", "10"}}, c.Get([]string{"HZ", "hz", "h?", "nothing"}))
	assert.Equal(t, []Pair{{"replica-priority", "100"}, {"slave-priority", "100"}}, c.Get([]string{"*-PRIORITY"}))
	assert.Empty(t, c.Get([]string{"key-load-dela?"}))
	assert.Equal(t, "0", get(t, c, "key-load-delay"))
	c.Port = 1
	assert.Equal(t, "1", get(t, c, "port"))
}

func TestSetPrintsCanonicalValues(t *testing.T) {
	for _, row := range [][3]string{
		{"maxmemory", "1GB", "1073741824"},
		{"maxmemory", "18446744073709551615", "18446744073709551615"},
		{"hll-sparse-max-bytes", "2k", "2000"},
		{"hll-sparse-max-bytes", "010B", "10"},
		{"maxmemory-clients", "10%", "10%"},
		{"hz", "0", "1"},
		{"hz", "1000", "500"},
		{"protected-mode", "NO", "no"},
		{"loglevel", "Warning", "warning"},
		{"oom-score-adj", "relative", "yes"},
		{"shutdown-on-sigint", "force NOSAVE now", "nosave now force"},
		{"latency-tracking-info-percentiles", "1e1 50.50", "10 50.5"},
		{"notify-keyspace-events", "KEA", "AKE"},
		{"notify-keyspace-events", "nocmKESTIVat", "tanocKEmSTIV"},
		{"notify-keyspace-events", "g$lshzxetd", "g$lshzxetd"},
		{"notify-keyspace-events", "An", "A"},
		{"bind", "", ""},
		{"client-output-buffer-limit", "replica 1mb 2k 3", "normal 0 0 0 slave 1048576 2000 3 pubsub 33554432 8388608 60"},
	} {
		c := Default()
		_, err := set(c, row[0], row[1])
		require.NoError(t, err, row)
		assert.Equal(t, row[2], get(t, c, row[0]), row)
	}
}

func TestSetFillsFields(t *testing.T) {
	c := Default()
	notices, err := set(c, "hash-max-ziplist-entries", "7", "notify-keyspace-events", "nAK")
	require.NoError(t, err)
	assert.Empty(t, notices)
	assert.Equal(t, 7, c.HashMaxListpackEntries)
	assert.Equal(t, "g$lshzxetdanK", c.NotifyKeyspaceEvents)
	assert.True(t, c.Named("hash-max-listpack-entries"))
	assert.False(t, c.Named("port"))
}

func TestSetErrors(t *testing.T) {
	for _, row := range [][3]string{
		{"hz", "010", "argument couldn't be parsed into an integer"},
		{"port", "65536", "argument must be between 0 and 65535 inclusive"},
		{"maxmemory", "-1", "argument must be a memory value"},
		{"maxmemory", "99999999999999gb", "argument must be a memory value"},
		{"proto-max-bulk-len", "1k", "argument must be between 1048576 and 9223372036854775807 inclusive"},
		{"maxmemory-clients", "101%", "percentage argument must be less or equal to 100"},
		{"protected-mode", "1", "argument must be 'yes' or 'no'"},
		{"appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"},
		{"shutdown-on-sigint", "save nosave", "shutdown options SAVE and NOSAVE can't be used simultaneously"},
		{"notify-keyspace-events", "KrE", "Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'."},
		{"client-output-buffer-limit", "master 0 0 0", "Invalid client class specified in buffer limit configuration."},
		{"oom-score-adj-values", "1 2", "wrong number of arguments"},
		{"save", "0 1", "Invalid save parameters"},
		{"Databases", "1", "can't set immutable config"},
		{"dir", "/", "can't set protected config"},
		{"hz", "20", "duplicate parameter"},
	} {
		c := Default()
		first := "timeout"
		if row[2] == "duplicate parameter" {
			first = row[0]
		}
		_, err := set(c, first, "5", row[0], row[1])
		require.EqualError(t, err, "CONFIG SET failed (possibly related to argument '"+row[0]+"') - "+row[2])
		assert.Equal(t, Default(), c, row)
	}
	_, err := set(Default(), "Nope", "1")
	assert.EqualError(t, err, "Unknown option or number of arguments for CONFIG SET - 'Nope'")
}

func TestProtectedSettingsCanBeLocalOnly(t *testing.T) {
	c := Default()
	c.EnableProtectedConfigs = AccessLocal
	_, err := c.Set([]Pair{{"dir", "/"}}, false, applyNothing)
	require.ErrorContains(t, err, "protected")
	_, err = c.Set([]Pair{{"dir", "/"}}, true, applyNothing)
	require.NoError(t, err)
	assert.Equal(t, "/x", c.Path("x"))
}

func TestSetUndoesWhatWasAppliedWhenALaterStepFails(t *testing.T) {
	c := Default()
	var calls []string
	_, err := c.Set([]Pair{{"timeout", "9"}, {"maxmemory", "1"}, {"port", "1"}}, true, func(name string) error {
		calls = append(calls, name+"="+get(t, c, name))
		if name == "port" {
			return errors.New("busy")
		}
		return nil
	})
	require.EqualError(t, err, "CONFIG SET failed (possibly related to argument 'port') - busy")
	assert.Equal(t, "timeout=9 maxmemory=1 port=1 timeout=0 maxmemory=0", strings.Join(calls, " "))
	assert.Equal(t, Default(), c)
}

func TestSettingsWithoutEffectAreReported(t *testing.T) {
	notices, err := set(Default(), "array-sparse-kmin", "1", "jemalloc-bg-thread", "no", "activerehashing", "yes")
	require.NoError(t, err)
	assert.Equal(t, []Notice{
		"The setting 'array-sparse-kmin' is stored but not active yet.",
		"The setting 'jemalloc-bg-thread' has no effect in Kermes: memory does not come from jemalloc.",
	}, notices)
}
