//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

const projectRoot = "../.."

func runIn(t *testing.T, folder string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = folder, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func requireServes(t *testing.T, program string, args ...string) {
	t.Helper()
	s, err := harness.LaunchUnder(append([]string{program}, args...))
	require.NoError(t, err)
	defer s.Close()
	assert.Equal(t, server.Version, s.Connect(t).Call("INFO").InfoField("kermes_version"))
}

func TestPackagesServeOutsideTheCheckout(t *testing.T) {
	folder, name := t.TempDir(), "kermes-"+server.Version+"-"+runtime.GOOS+"-"+runtime.GOARCH
	runIn(t, projectRoot, nil, "cmd/kermes-server/packaging/dist", folder, runtime.GOOS+"/"+runtime.GOARCH)
	runIn(t, folder, nil, "tar", "-xzf", name+".tar.gz")
	requireServes(t, filepath.Join(folder, name, "kermes-server"))

	if _, err := exec.LookPath("dpkg-deb"); err != nil || runtime.GOOS != "linux" {
		t.Skip("the Debian package needs dpkg-deb")
	}
	runIn(t, folder, nil, "dpkg-deb", "--extract", "kermes-server_"+server.Version+"_"+runtime.GOARCH+".deb", "root")
	assert.FileExists(t, filepath.Join(folder, "root/lib/systemd/system/kermes-server.service"))
	settings, err := os.ReadFile(filepath.Join(folder, "root/etc/kermes/kermes.conf"))
	require.NoError(t, err)
	moved := filepath.Join(folder, "kermes.conf")
	require.NoError(t, os.WriteFile(moved, []byte(strings.ReplaceAll(string(settings), "/var/lib/kermes", folder)), 0o600))
	requireServes(t, filepath.Join(folder, "root/usr/bin/kermes-server"), moved)
}

func TestMakeInstallAddsRedissNamesButReplacesNothing(t *testing.T) {
	prefix := t.TempDir()
	install := []string{"make", "install", "PREFIX=" + prefix, "REDIS_NAMES=1"}
	runIn(t, projectRoot, nil, install...)
	runIn(t, projectRoot, nil, install...)
	link := filepath.Join(prefix, "bin/redis-server")
	requireServes(t, link)

	require.NoError(t, os.Remove(link))
	require.NoError(t, os.WriteFile(link, []byte("Redis"), 0o600))
	again := exec.Command(install[0], install[1:]...)
	again.Dir = projectRoot
	require.Error(t, again.Run())
	kept, err := os.ReadFile(link)
	require.NoError(t, err)
	assert.Equal(t, "Redis", string(kept))
}
