//go:build interop && linux

package soak

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// node is a server that keeps its port and its files through restarts.
type node struct {
	*harness.Server
	t             *testing.T
	name, program string
	args          []string
}

func startNode(t *testing.T, name, program string, transport harness.Transport) *node {
	n := &node{t: t, name: name, program: program, args: append(transport.Args(),
		harness.DefaultPersistence, "--dir", t.TempDir(), "--databases", "32", "--repl-diskless-sync-delay", "0")}
	var err error
	n.Server, err = harness.Launch(program, n.args...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, n.Close()) })
	return n
}

// restart kills the server and starts it with some more arguments.
func (n *node) restart(args ...string) {
	n.call("PING") // It must not have died by itself.
	require.NoError(n.t, n.Close())
	server, err := harness.Launch(n.program, slices.Concat(n.args, args, []string{"--port", strconv.Itoa(n.Port)})...)
	require.NoError(n.t, err)
	server.Port = n.Port
	n.Server = server
}

func (n *node) call(args ...string) harness.Reply {
	n.t.Helper()
	reply, err := n.Call(args...)
	if err != nil {
		n.t.Fatalf("%s: %v\n%s", n.name, err, n.logEnd())
	}
	return reply
}

func (n *node) figure(field string) int {
	n.t.Helper()
	value, err := strconv.Atoi(n.call("INFO").InfoField(field))
	require.NoError(n.t, err, field)
	return value
}

func (n *node) expired() int { return n.figure("expired_keys") + n.figure("expired_subkeys") }

func (n *node) logEnd() string { return n.Log()[max(0, len(n.Log())-4000):] }

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("timed out until %s %s\n%s\n%s", n.name, what, n.call("INFO").Text, n.logEnd())
		}
	}
}

func (n *node) catchUp(primary *node) {
	n.t.Helper()
	n.await("has caught up with "+primary.name, func() bool {
		want, got := primary.call("INFO", "replication"), n.call("INFO", "replication")
		return got.InfoField("master_link_status") == "up" && got.InfoField("master_replid") == want.InfoField("master_replid") &&
			got.InfoField("slave_repl_offset") == want.InfoField("master_repl_offset")
	})
}
