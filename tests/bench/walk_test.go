package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// unwalked is the data commands without a workload, and why.
func unwalked() map[string]string {
	const help, own = "prints fixed text", "has no counterpart in the peers"
	return map[string]string{
		"object|help": help, "xgroup|help": help, "xinfo|help": help,
		"lease.get": own, "lease.set": own, "lease.release": own, "delmatch": own,
		"migrate": "waits for another server", "wait": "waits for replicas", "waitaof": "waits for the disk",
		"pfdebug": "is for tests", "pfselftest": "is for tests",
	}
}

func embeddedStage(t testing.TB, s *specimen, at scale, keysMax int) *stage {
	at.keys, at.onceMax = min(at.keys, keysMax), min(at.onceMax, keysMax)
	server := harness.StartKermes(t, harness.Poller, s.flags...)
	st, err := newStage(&contestant{Server: server, name: kermes, admin: server.Connect(t).Client, loader: server.Connect(t).Client}, s, at)
	require.NoError(t, err)
	t.Cleanup(st.closeClients)
	return st
}

func TestEveryDataCommandHasAWorkload(t *testing.T) {
	st := embeddedStage(t, specimens()[0], scale{size: 1}, 0)
	var covered []string
	for _, s := range specimens() {
		for _, j := range s.jobs() {
			name, _, err := st.describe(j)
			require.NoError(t, err, j)
			covered = append(covered, name)
		}
	}
	docs, err := st.admin.Call("COMMAND", "DOCS")
	require.NoError(t, err)
	otherGroups := []string{"server", "connection", "pubsub", "transactions", "scripting", "cluster", "sentinel"}
	excused := unwalked()
	var check func(commands harness.Reply)
	check = func(commands harness.Reply) {
		for pair := range slices.Chunk(commands.Items, 2) {
			name, doc := pair[0].Text, pair[1]
			if subcommands := doc.Field("subcommands"); len(subcommands.Items) > 0 {
				check(subcommands)
			} else if !slices.Contains(otherGroups, doc.Field("group").Text) {
				assert.NotEqual(t, slices.Contains(covered, name), excused[name] != "", "%s needs either a workload in walk_table.go or a reason", name)
				delete(excused, name)
			}
		}
	}
	check(docs)
	assert.Empty(t, excused, "these are not data commands")
}

func TestWorkloadsDoTheirWork(t *testing.T) {
	const keys = 8
	for _, s := range specimens() {
		for _, at := range (&bench{}).scales(s) {
			t.Run(at.name+" "+s.name, func(t *testing.T) {
				st := embeddedStage(t, s, at, keys)
				for _, j := range s.jobs() {
					_, writes, err := st.describe(j)
					require.NoError(t, err)
					for _, by := range ways() {
						require.NoError(t, st.rehearse(j, by, writes, min(2*keys, st.capacity(j, writes))), "%s, %s", j, by)
					}
				}
			})
		}
	}
}

// BenchmarkMixedLoad is what "make pgo" profiles. Every row of the walk gets the same time, and
// the commands that most traffic consists of get more.
func BenchmarkMixedLoad(b *testing.B) {
	const rowTime, commonShare = 60 * time.Millisecond, 15
	common := []string{"GET", "SET", "INCR", "MGET", "HGET", "HSET"}
	for _, s := range specimens() {
		for _, at := range (&bench{}).scales(s) {
			b.Run(at.name+" "+s.name, func(b *testing.B) {
				st := embeddedStage(b, s, at, someKeys)
				for b.Loop() {
					for _, j := range s.jobs() {
						length := rowTime
						if slices.Contains(common, strings.Fields(j.line)[0]) && at.size == s.small {
							length *= commonShare
							keepSending(b, st, j, inMulti, length/4)
							keepSending(b, st, j, fromLua, length/4)
						}
						keepSending(b, st, j, pipelined, length)
					}
				}
			})
		}
	}
}

func keepSending(b *testing.B, st *stage, j job, by way, length time.Duration) {
	_, writes, err := st.describe(j)
	require.NoError(b, err)
	commands := st.commands(j, min(walkPipeline*4, st.capacity(j, writes)))
	for began := time.Now(); time.Since(began) < length; {
		require.NoError(b, st.send(by, commands))
		if writes {
			require.NoError(b, st.restore(j))
		}
	}
}
