package compat

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// The connections of a cluster's transcript that go to its second primary, and to the first one's replica.
const (
	secondFrom = "6"
	onReplica  = "9"
)

// Cluster is two primaries, A and B, with half of the slots each, and perhaps a replica of A.
// A transcript writes their IDs as @A and @B, and their ports as @a and @b.
type Cluster struct {
	nodes            []*harness.Server
	expand, contract *strings.Replacer
}

// StartCluster forms the cluster that a case needs, from nodes that start is given the arguments for.
func (c *Case) StartCluster(t *testing.T, start func(args ...string) *harness.Server) *Cluster {
	t.Helper()
	args := []string{harness.ClusterNode, "--cluster-ping-interval", "50", "--repl-diskless-sync-delay", "0"}
	cluster := &Cluster{nodes: []*harness.Server{start(args...), start(args...)}}
	require.NoError(t, harness.FormCluster(cluster.nodes...))
	var names, values []string
	for i, node := range cluster.nodes {
		id, port := node.Connect(t).Call("CLUSTER", "MYID").Text, strconv.Itoa(node.Port)
		idName, portName := "@"+"AB"[i:i+1], "@"+"ab"[i:i+1]
		names, values = append(names, idName, id, portName, port), append(values, id, idName, ":"+port, ":"+portName)
	}
	cluster.expand, cluster.contract = strings.NewReplacer(names...), strings.NewReplacer(values...)
	if slices.ContainsFunc(c.steps, func(s step) bool { return s.connection == onReplica }) {
		replica := start(args...)
		cluster.nodes = append(cluster.nodes, replica)
		require.NoError(t, errors.Join(replica.Meet(cluster.nodes[0]), replica.Meet(cluster.nodes[1])))
		require.NoError(t, harness.AwaitCluster(cluster.nodes...))
		require.NoError(t, replica.Replicate(cluster.nodes[0]))
		require.NoError(t, harness.AwaitCluster(cluster.nodes...))
	}
	return cluster
}

func alone(server *harness.Server) *Cluster {
	return &Cluster{nodes: []*harness.Server{server}, expand: strings.NewReplacer(), contract: strings.NewReplacer()}
}

func (c *Cluster) nodeOf(connection string) *harness.Server {
	switch {
	case len(c.nodes) == 1 || connection < secondFrom:
		return c.nodes[0]
	case connection == onReplica:
		return c.nodes[2]
	}
	return c.nodes[1]
}
