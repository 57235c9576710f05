//go:build interop

package apps

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func testGoCluster(t *testing.T, program string) {
	runOnCluster(t, program, command(t, "go", "-C", "golang", "run", "./cluster"))
}

func testNodeCluster(t *testing.T, program string) {
	node := command(t, "node", filepath.Join("node", "ioredis-cluster.js"))
	node.Env = append(node.Env, "NODE_PATH="+installed(t, "node", "node_modules"))
	runOnCluster(t, program, node)
}

// runOnCluster puts a writing application through a reshard and the death of a primary.
// The application prints a line when it is ready for each, and reads one when that has happened.
func runOnCluster(t *testing.T, program string, app *exec.Cmd) {
	var nodes []*harness.Server
	for range 4 {
		nodes = append(nodes, harness.StartProgram(t, program,
			harness.ClusterNode, "--cluster-node-timeout", "3000", "--cluster-ping-interval", "100", "--repl-diskless-sync-delay", "0"))
	}
	doomed, other, replica := nodes[0], nodes[1], nodes[3]
	require.NoError(t, harness.FormCluster(nodes[:3]...))
	require.NoError(t, replica.Meet(doomed))
	require.NoError(t, harness.AwaitCluster(nodes...))
	require.NoError(t, replica.Replicate(doomed))
	require.NoError(t, harness.AwaitCluster(nodes...))

	var complaints strings.Builder
	app.Env, app.Stderr = append(app.Env, "KERMES_PORT="+strconv.Itoa(other.Port)), &complaints
	in, inErr := app.StdinPipe()
	out, outErr := app.StdoutPipe()
	require.NoError(t, errors.Join(inErr, outErr, app.Start()))
	lines := bufio.NewScanner(out)
	step := func(ready string, act func() error) {
		if !lines.Scan() {
			t.Fatalf("the application ended before %q: %v\n%s", ready, app.Wait(), &complaints)
		}
		require.Equal(t, ready, lines.Text())
		require.NoError(t, act())
		_, _ = fmt.Fprintln(in) // If it has ended, the next step or Wait says why.
	}
	step("writing", func() error {
		const slots = 200
		err := errors.Join(harness.Reshard(other, doomed, slots), harness.AwaitCluster(nodes...))
		return errors.Join(err, harness.Reshard(doomed, nodes[2], slots), harness.AwaitCluster(nodes...))
	})
	step("nothing is lost or doubled", func() error {
		offset := doomed.Connect(t).Call("INFO", "replication").InfoField("master_repl_offset")
		require.Eventually(t, func() bool {
			info, _ := replica.Ask("INFO", "replication") // A failure is an offset of 0.
			have, _ := strconv.Atoi(info.InfoField("slave_repl_offset"))
			want, err := strconv.Atoi(offset)
			return err == nil && have >= want
		}, harness.Patience, harness.Patience/1000)
		return doomed.Process.Kill()
	})
	require.NoError(t, app.Wait(), "%s", &complaints)
	require.NoError(t, replica.AwaitInfo("role", "master"))
}
