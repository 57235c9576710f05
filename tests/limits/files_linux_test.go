package limits

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/crc64"
	"github.com/kermes-db/kermes/tests/harness"
)

// boastfulValues are saved values, each a type and a body, that announce two billion of something.
func boastfulValues() [][2]string {
	const huge = "\x80\x7f\xff\xff\xff"
	values := [][2]string{
		{"\x00", "\xc3\x02" + huge + "\x00x"},                   // LZF
		{"\x0b", "\x08\x08\x00\x00\x00\xff\xff\xff\x7f"},        // an intset
		{"\x15", "\x00\x00\x00\x00\x00\x00\x00\x00\x00" + huge}, // a stream's groups
		{"\x18", "\x00\x00\x00\x00\x00\x00\x00\x00" + huge},     // a hash with deadlines
	}
	for _, code := range []byte{0, 1, 2, 3, 4, 5, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21} {
		values = append(values, [2]string{string(code), huge + "\x01a\x011"})
	}
	return values
}

func testPayloads(t *testing.T, program capped) {
	s := program.start(t)
	payload := func(body string) string {
		data := append([]byte(body), 12, 0)
		return string(binary.LittleEndian.AppendUint64(data, crc64.Update(0, data)))
	}
	for _, value := range boastfulValues() {
		s.refusesCommand("Bad data format", "RESTORE", "k", "0", payload(value[0]+value[1]))
	}
	s.refusesCommand("ERR", "FUNCTION", "RESTORE", payload("\xf5\x80\x7f\xff\xff\xff"))
}

// writeFile makes a file of the content, and then of zeros up to size, which take no room on the disk.
func writeFile(t *testing.T, path, content string, size int64) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Truncate(path, max(size, int64(len(content)))))
	return path
}

func testFiles(t *testing.T, program capped) {
	const huge = 4 << 30
	refusesToStart := func(says string, args ...string) {
		t.Helper()
		s, err := harness.LaunchUnder(program, args...)
		if err == nil {
			require.NoError(t, s.Close())
		}
		if assert.ErrorContains(t, err, "exit status 1", args) {
			assert.ErrorContains(t, err, says)
		}
	}
	file := func(name, content string, size int64) string {
		return writeFile(t, filepath.Join(t.TempDir(), name), content, size)
	}
	inDir := func(name, content string, size int64) (dir string) {
		return strings.TrimSuffix(file(name, content, size), name)
	}

	refusesToStart("64 MB", file("redis.conf", "", huge))
	chain := file("0.conf", "", 0)
	for range 34 {
		chain = file("next.conf", "include "+chain, 0)
	}
	refusesToStart("nested more than 32", chain)
	refusesToStart("more than 10000 files", file("redis.conf", strings.Repeat("include "+file("empty.conf", "", 0)+"\n", 10_001), 0))
	refusesToStart("1048576", "--databases", "1048577")
	refusesToStart("64 MB", "--aclfile", file("users.acl", "", huge))
	refusesToStart("16 MB", "--tls-replication", "yes", "--tls-auth-clients", "no",
		"--tls-cert-file", file("cert.pem", "", huge), "--tls-key-file", file("key.pem", "", huge))
	refusesToStart("nodes.conf", harness.ClusterNode, "--dir", inDir("nodes.conf", "", huge))

	for _, value := range boastfulValues() {
		refusesToStart("dump.rdb", "--dir", inDir("dump.rdb", "REDIS0012\xfe\x00"+value[0]+"\x01k"+value[1], 0))
	}
	refusesToStart("dump.rdb", "--dir", inDir("dump.rdb", "REDIS0012\xfe\x00\xfb\x80\x7f\xff\xff\xff\x80\x7f\xff\xff\xff", 0))

	const manifest = "appendonlydir/appendonly.aof.manifest"
	refusesToStart("manifest", "--appendonly", "yes", "--dir", inDir(manifest, "", huge))
	refusesToStart("too long line", "--appendonly", "yes", "--dir", inDir(manifest, "file "+filler(2000)+" seq 1 type i\n", 0))
	for _, log := range []string{"*2000000000\r\n$1\r\nx\r\n", "*1\r\n$2000000000\r\nx", "#" + filler(1<<20)} {
		dir := inDir(manifest, "file log seq 1 type i\n", 0)
		writeFile(t, filepath.Join(dir, "appendonlydir/log"), log, 0)
		refusesToStart("at offset 0", "--appendonly", "yes", "--aof-load-truncated", "no", "--dir", dir)
	}

	users := file("users.acl", "", 0)
	s := program.start(t, "--aclfile", users)
	writeFile(t, users, "", huge)
	s.refusesCommand("64 MB", "ACL", "LOAD")
}
