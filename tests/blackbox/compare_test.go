package blackbox

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/replication/compare"
	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

type comparedPair struct {
	servers [2]*harness.Server
	conns   [2]harness.Conn
}

func newComparedPair(t *testing.T, secondArgs ...string) (p comparedPair) {
	t.Parallel()
	for side, args := range [][]string{nil, secondArgs} {
		p.servers[side] = harness.StartKermes(t, harness.Poller, args...)
		p.conns[side] = p.servers[side].Connect(t)
	}
	return p
}

func (p comparedPair) both(args ...string) {
	for _, conn := range p.conns {
		conn.Call(args...)
	}
}

// findings takes one look.
func (p comparedPair) findings(t *testing.T) string {
	t.Helper()
	var lines []string
	_, err := compare.Run(compare.Server{Network: "tcp", Address: p.servers[0].Addr()}, compare.Server{Network: "tcp", Address: p.servers[1].Addr()},
		compare.Options{AtRest: true}, func(f compare.Finding) bool {
			lines = append(lines, f.String())
			return true
		})
	require.NoError(t, err)
	return strings.Join(lines, "\n")
}

func runCompare(args ...string) (exitCode int, output string) {
	var text bytes.Buffer
	return compare.Main(args, &text, &text), text.String()
}

func TestCompareNamesEachDifference(t *testing.T) {
	p := newComparedPair(t)
	p.both("SELECT", "9")
	for _, step := range [][2]string{
		{`SET "k\n" a`, `db 9, key "k\n": only on the second server`},
		{`SET "k\n" b`, `value: "a" against "b"`},
		{`PEXPIREAT "k\n" 4000000000000`, "deadline: none against 2096-10-02T07:06:40.000Z"},
		{"RPUSH l a b", "only on"}, {"LSET l 1 c", `element 1: "b" against "c"`}, {"RPOP l", "length: 2 against 1"},
		{"SADD s a", "only on"}, {"SADD s2 b", "only on"}, {"COPY s2 s REPLACE", `member "a" is only on the first server`},
		{"SET s text", `type: "set" against "string"`},
		{"ZADD z 1 a", "only on"}, {"ZADD z 1.0000000000000002 a", `rank 0: "a" "1" against "a" "1.0000000000000002"`},
		{"HSET h f 1", "only on"}, {"HSET h g 2", `field "g": nothing against "2"`}, {"HSET h g 3", `field "g": "2" against "3"`},
		{"HPEXPIREAT h 4000000000000 FIELDS 1 g", `deadline of field "g": none against 2096`}, {"HDEL h f", `field "f": "1" against nothing`},
		{"XADD x 1-1 f v", "only on"}, {"XSETID x 5-0", `last-generated-id: "1-1" against "5-0"`},
		{"XGROUP CREATE x g 0", `last delivered ID of group "g": nothing against "0-0"`},
		{"XCLAIM x g c 0 1-1 FORCE", `pending entry of group "g": nothing against "1-1" "c"`},
		{"XCLAIM x g d 0 1-1", `"1-1" "c" against "1-1" "d"`},
		{"XADD y 1-1 f w", "only on"}, {"XSETID y 5-0", "last-generated-id"}, {"COPY y x REPLACE", `entry: "1-1" ["f" "v"] against "1-1" ["f" "w"]`},
		{`FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)"`, `functions: code of library "l": nothing against "#!lua`},
	} {
		p.conns[1].Call(harness.Split(step[0])...)
		require.Contains(t, p.findings(t), step[1], step[0])
		p.conns[0].Call(harness.Split(step[0])...)
		require.Empty(t, p.findings(t), step[0])
	}
	p.both("PFADD", "sketch", "a")
	p.conns[1].Call("PFCOUNT", "sketch")
	require.Empty(t, p.findings(t))
}

func TestCompareReadsLargeValuesInPages(t *testing.T) {
	p := newComparedPair(t)
	const count = 20_000
	p.both("EVAL", `for i = 1, ARGV[1] do
		redis.call('rpush', 'list', i) redis.call('sadd', 'set', i) redis.call('zadd', 'zset', i, i)
		redis.call('hset', 'hash', i, i) redis.call('xadd', 'stream', i, 'f', i) redis.call('set', i % 2000, i)
	end`, "0", strconv.Itoa(count))
	p.both("SETRANGE", "string", "5000000", "a")
	p.both("XGROUP", "CREATE", "stream", "g", "0")
	p.both("XREADGROUP", "GROUP", "g", "c", "STREAMS", "stream", ">")
	p.both("CONFIG", "RESETSTAT")
	require.Empty(t, p.findings(t))
	stats := p.conns[0].Call("INFO", "commandstats")
	for _, name := range []string{"lrange", "sscan", "zrange", "hscan", "xrange", "xpending", "getrange"} {
		var calls int
		_, err := fmt.Sscanf(stats.InfoField("cmdstat_"+name), "calls=%d", &calls)
		require.NoError(t, err, name)
		assert.Greater(t, calls, count/1100, name)
	}
	for _, change := range []string{
		"LSET list -1 x", "SREM set 777", "SADD set x", "ZADD zset inf 20000", "HSET hash 777 x", "XACK stream g 20000", "SETRANGE string 5000000 b", "DEL 1999",
	} {
		p.conns[1].Call(harness.Split(change)...)
	}
	found := p.findings(t)
	for _, want := range []string{"element 19999", `member "777"`, "rank 19999", `field "777"`, `"20000-0" "c" against nothing`, "from byte 5000000", `"1999": only on the first`} {
		assert.Contains(t, found, want)
	}
}

func TestCompareADatabaseThatOneServerLacks(t *testing.T) {
	p := newComparedPair(t, "--databases", "2")
	p.both("SET", "k", "v")
	p.conns[0].Call("COPY", "k", "k", "DB", "5")
	require.Equal(t, `db 5, key "k": only on the first server`, p.findings(t))
}

func TestCompareVerdicts(t *testing.T) {
	p := newComparedPair(t)
	first, second := p.servers[0].Addr(), "redis://"+p.servers[1].Addr()
	p.conns[0].Call("SET", "k", "v", "PXAT", "4000000000000")
	p.conns[1].Call("SET", "k", "v", "PXAT", "4000000000500")
	exitCode, output := runCompare(first, second, "--ttl-slack", "1s")
	assert.Equal(t, 0, exitCode)
	assert.Equal(t, "EQUAL: keys=1 databases=1 different=0 unverified=0\n", output)

	p.conns[0].Call("MSET", "a", "1", "b", "2")
	exitCode, output = runCompare("--max-findings", "2", first, second)
	assert.Equal(t, 1, exitCode)
	assert.Contains(t, output, "Stopped early; --max-findings 0 lists all.\nDIFFERENT: keys=3 databases=1 different=2 unverified=0\n")

	for want, args := range map[string][]string{
		"two URLs": {first}, "the same server": {first, first}, "not defined": {"--fast", first, second},
		"URL 2: it is not a URL": {first, "redis://user:secret%@host"}, "all databases": {"redis://user:1/secret@host", first},
		"scheme": {"http://host", first}, "may be cacert": {"rediss://host?secret=1", first}, "only rediss": {"host?cert=secret", first},
		"cannot connect": {first, "unix://" + filepath.Join(t.TempDir(), "absent")},
	} {
		exitCode, output = runCompare(args...)
		assert.Equal(t, 2, exitCode, want)
		assert.Contains(t, output, want)
		assert.NotContains(t, output, "secret")
	}
}

// afterEachLook calls act whenever the first server has been asked for a string, until the test ends.
func (p comparedPair) afterEachLook(t *testing.T, act func()) {
	monitor := p.servers[0].Connect(t)
	monitor.Call("MONITOR")
	var group sync.WaitGroup
	group.Go(func() {
		for line, err := monitor.Client.Read(); err == nil; line, err = monitor.Client.Read() {
			if strings.Contains(line.Text, `"GETRANGE"`) {
				act()
			}
		}
	})
	t.Cleanup(func() {
		monitor.Client.Close()
		group.Wait()
	})
}

func TestCompareAllowsForALateWrite(t *testing.T) {
	p := newComparedPair(t)
	p.conns[0].Call("SET", "k", "new")
	p.conns[1].Call("SET", "k", "old")
	p.afterEachLook(t, func() { _, _ = p.conns[1].Client.Do("SET", "k", "new") })
	exitCode, output := runCompare(p.servers[0].Addr(), p.servers[1].Addr())
	assert.Equal(t, 0, exitCode, output)
}

func TestCompareCannotVerifyAKeyThatKeepsChanging(t *testing.T) {
	p := newComparedPair(t)
	p.conns[0].Call("SET", "k", "1000")
	p.conns[1].Call("SET", "k", "2000")
	p.afterEachLook(t, func() { _, _ = p.conns[1].Client.Do("INCR", "k") })
	exitCode, output := runCompare(p.servers[0].Addr(), p.servers[1].Addr())
	assert.Equal(t, 3, exitCode)
	assert.Contains(t, output, `unverified: db 0, key "k": keeps changing`)
}

func TestCompareWithUsersAndTLS(t *testing.T) {
	dir, authority := t.TempDir(), certtest.NewAuthority()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authority.CertPEM(), 0o600))
	require.NoError(t, authority.Issue("node").Save(filepath.Join(dir, "node")))
	port, err := harness.FreePort()
	require.NoError(t, err)
	p := newComparedPair(t, "--tls-port", strconv.Itoa(port), "--tls-ca-cert-file", dir+"/ca.crt", "--tls-cert-file", dir+"/node.crt", "--tls-key-file", dir+"/node.key")
	p.both("HSET", "k", "f", "v")
	p.conns[0].Call("CONFIG", "SET", "requirepass", "p@ss/word")
	p.conns[1].Call("ACL", "SETUSER", "reader", "on", ">secret", "%R~*", "+@read", "+select", "+info", "+function|list")
	first := "redis://p%40ss%2Fword@" + p.servers[0].Addr()
	second := func(login, options string) string {
		return fmt.Sprintf("rediss://%s@127.0.0.1:%d?cert=%[3]s/node.crt&key=%[3]s/node.key%s", login, port, dir, options)
	}
	trusted := "&cacert=" + dir + "/ca.crt"
	for want, args := range map[string][]string{
		"EQUAL: keys=1 ": {first, second("reader:secret", trusted)}, "different=0": {first, second("reader:secret", "&insecure=yes")},
		"failed to verify certificate": {first, second("reader:secret", "")}, "WRONGPASS": {first, second("reader:wrong", trusted)},
		"NOAUTH": {p.servers[0].Addr(), second("reader:secret", trusted)},
	} {
		_, output := runCompare(args...)
		assert.Contains(t, output, want)
	}
	p.conns[1].Call("ACL", "SETUSER", "reader", "-hscan")
	exitCode, output := runCompare(first, second("reader:secret", trusted))
	assert.Equal(t, 2, exitCode)
	assert.Contains(t, output, "answered HSCAN with \"NOPERM")
}
