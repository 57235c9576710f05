package sentinel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/replication/sentinel"
)

func (w *world) failOver() *host {
	w.kill(w.agreed())
	w.run(downAfter)
	return w.settle(60_000)
}

func TestEventsAndScriptsOfAFailover(t *testing.T) {
	w := newWorld(t, 1, 3, 3, 2, "notification-script main notify", "client-reconfig-script main reconfig")
	for _, s := range w.watchers {
		s.events, s.scripts = nil, nil
	}
	old := w.nodes[0]
	next := w.failOver()
	for _, s := range w.watchers {
		role := "observer"
		if s.elected {
			role = "leader"
			assert.Equal(t, strings.Fields(`+sdown +odown +new-epoch +try-failover +vote-for-leader +elected-leader
				+failover-state-select-slave +selected-slave +failover-state-send-slaveof-noone +failover-state-wait-promotion
				-role-change +promoted-slave +failover-state-reconf-slaves +slave-reconf-sent +slave-reconf-inprog -odown
				+slave-reconf-done +failover-end +switch-master +slave +slave +sdown`), s.events)
		}
		assert.Contains(t, s.scripts, []string{"reconfig", "main", role, "start", old.ip.String(), "6379", next.ip.String(), "6379"})
		assert.Contains(t, s.scripts, []string{"notify", "+switch-master", fmt.Sprintf("main %s 6379 %s 6379", old.ip, next.ip)})
		assert.Equal(t, "1", s.field("config-epoch"))
	}

	w.start(old)
	w.run(7000)
	assert.Nil(t, old.upstream, "a newer configuration may still be on its way")
	assert.Same(t, next, w.settle(5000))
	assert.NotZero(t, w.count("+convert-to-slave"))
}

func TestChoiceOfReplica(t *testing.T) {
	for name, prepare := range map[string]func(w *world, wanted, other *host){
		"lower priority": func(_ *world, wanted, _ *host) { wanted.priority = 10 },
		"priority 0":     func(_ *world, wanted, other *host) { wanted.priority, other.priority = 200, 0 },
		"higher offset":  func(w *world, _, other *host) { w.cut[[2]*host{other, w.nodes[0]}] = true },
		"lower run id":   func(_ *world, wanted, _ *host) { wanted.runID = "0" },
		"the other is down": func(w *world, _, other *host) {
			other.priority = 1
			w.run(11_000)
			w.kill(other)
		},
		"the other was long detached": func(w *world, _, other *host) {
			other.priority, w.cut[[2]*host{other, w.nodes[0]}] = 1, true
			w.run(12 * downAfter)
		},
		"the other has never synced": func(w *world, _, other *host) {
			other.priority, other.detachedSince, w.cut[[2]*host{other, w.nodes[0]}] = 1, -1, true
		},
	} {
		t.Run(name, func(t *testing.T) {
			for wanted := 1; wanted <= 2; wanted++ {
				w := newWorld(t, 1, 1, 3, 1)
				prepare(w, w.nodes[wanted], w.nodes[3-wanted])
				w.run(tickPeriod)
				assert.Same(t, w.nodes[wanted], w.failOver())
			}
		})
	}
}

func TestNoGoodReplica(t *testing.T) {
	w := newWorld(t, 1, 1, 2, 1)
	w.nodes[1].priority = 0
	w.kill(w.nodes[0])
	w.run(2 * downAfter)
	assert.Equal(t, 1, w.count("-failover-abort-no-good-slave"))
	assert.ErrorIs(t, w.watchers[0].Failover(groupName), sentinel.ErrNoGoodReplica)
}

func TestForcedFailoverDemotesThePrimaryAtOnce(t *testing.T) {
	w := newWorld(t, 1, 3, 3, 3)
	w.kill(w.watchers[1])
	w.kill(w.watchers[2])
	s := w.watchers[0]
	require.NoError(t, s.Failover(groupName))
	assert.ErrorIs(t, s.Failover(groupName), sentinel.ErrInProgress)
	assert.NotSame(t, w.nodes[0], w.settle(3000))
}

func TestParallelSyncs(t *testing.T) {
	for _, limit := range []int{1, 2} {
		w := newWorld(t, 1, 1, 6, 1, fmt.Sprint("parallel-syncs main ", limit))
		w.failOver()
		working, most := 0, 0
		for _, name := range w.watchers[0].events {
			working += map[string]int{"+slave-reconf-sent": 1, "+slave-reconf-done": -1}[name]
			most = max(most, working)
		}
		assert.Equal(t, limit, most)
		assert.Equal(t, 4, w.count("+slave-reconf-done"))
	}
}

func TestReplicaThatMissedAFailoverIsRepointed(t *testing.T) {
	w := newWorld(t, 1, 3, 3, 2)
	w.kill(w.nodes[2])
	w.failOver()
	w.start(w.nodes[2])
	assert.Same(t, w.nodes[1], w.settle(failoverTimeout+3000))
	assert.NotZero(t, w.count("+fix-slave-config"))
}

func TestAnotherLeaderFinishesAfterACrash(t *testing.T) {
	for _, fault := range []sentinel.Faults{sentinel.CrashAfterElection, sentinel.CrashAfterPromotion} {
		w := newWorld(t, 1, 3, 3, 2)
		for _, s := range w.watchers {
			s.Faults = fault
		}
		w.kill(w.nodes[0])
		for !slices.ContainsFunc(w.watchers, func(s *host) bool { return !s.up }) {
			require.Less(t, w.now, millis(60_000))
			w.run(step)
		}
		for _, s := range w.watchers {
			s.Faults = 0
		}
		assert.NotSame(t, w.nodes[0], w.settle(60_000))
	}
}

func TestTilt(t *testing.T) {
	w := newWorld(t, 1, 1, 2, 1)
	s := w.watchers[0]
	s.pausedUntil = w.now + 3000
	w.kill(w.nodes[0])
	w.run(30_000)
	_, tilted, count := s.Tilt()
	assert.True(t, tilted)
	assert.Equal(t, 1, count)
	assert.Zero(t, w.count("+sdown"))
	assert.Same(t, w.nodes[1], w.settle(6000))
	assert.Equal(t, 1, w.count("-tilt"))

	s.Tick(w.now + 60_000)
	_, tilted, _ = s.Tilt()
	assert.True(t, tilted, "only the wall clock shows that a machine was suspended")
}

func TestWhatCountsAsDown(t *testing.T) {
	for reply, down := range map[string]bool{"LOADING": false, "MASTERDOWN": false, "MISCONF": true, "NOAUTH": true, "BUSY": true} {
		w := newWorld(t, 1, 1, 1, 2)
		primary := w.nodes[0]
		primary.pingError, primary.received = reply+" and so on", nil
		w.run(5 * downAfter)
		assert.Equal(t, down, strings.Contains(w.watchers[0].field("flags"), "s_down"), reply)
		assert.Equal(t, reply == "BUSY", slices.Equal(primary.received, []string{"SCRIPT KILL"}), reply)
		primary.pingError = ""
		w.run(downAfter)
		assert.Equal(t, "master", w.watchers[0].field("flags"), reply)
	}
}

func TestRebootedPrimary(t *testing.T) {
	for _, loading := range []bool{false, true} {
		w := newWorld(t, 1, 1, 2, 1, "master-reboot-down-after-period main 1000")
		w.kill(w.nodes[0])
		w.start(w.nodes[0])
		if loading {
			w.nodes[0].pingError = "LOADING"
		}
		w.run(5000)
		assert.Equal(t, 1, w.count("+reboot"))
		assert.Equal(t, loading, w.nodes[1].upstream == nil)
	}
}

func TestFailingDiskWithholdsTheVote(t *testing.T) {
	w := newWorld(t, 1, 3, 2, 2)
	w.watchers[0].diskFails, w.watchers[1].diskFails = true, true
	w.kill(w.nodes[0])
	w.run(60_000)
	assert.Empty(t, w.leaders)
	w.watchers[0].diskFails = false
	assert.Same(t, w.nodes[1], w.settle(120_000))
}

func TestPeersAreKnownByID(t *testing.T) {
	w := newWorld(t, 1, 3, 2, 2)
	s, moved, replaced := w.watchers[0], w.watchers[1], w.watchers[2]
	w.kill(moved)
	w.kill(replaced)
	moved.ip = moved.ip.Next().Next()
	replaced.file = slices.DeleteFunc(replaced.file, func(words []string) bool { return words[0] == "myid" })
	w.startAll()
	w.run(5000)
	peers, err := s.Peers(groupName)
	require.NoError(t, err)
	var found []string
	for _, p := range peers {
		found = append(found, fieldOf(p, "runid")+fieldOf(p, "ip")+fieldOf(p, "flags"))
	}
	assert.ElementsMatch(t, []string{moved.ID() + "10.0.2.4sentinel", replaced.ID() + "10.0.2.3sentinel"}, found)
}

func TestOwnVoteDoesNotCountTwiceAtAPeersOldAddress(t *testing.T) {
	w := newWorld(t, 1, 3, 2, 1)
	for _, s := range w.watchers {
		w.kill(s)
	}
	s := w.watchers[0]
	s.ip, w.watchers[1].ip = w.watchers[1].ip, s.ip
	w.start(s)
	w.kill(w.nodes[0])
	w.run(30_000)
	assert.NotZero(t, w.count("+try-failover"))
	assert.Zero(t, w.count("+elected-leader"))
}

func TestHostNames(t *testing.T) {
	w := newWorld(t, 1, 1, 2, 1, "resolve-hostnames yes", "announce-hostnames yes")
	s, primary := w.watchers[0], w.nodes[0]
	w.kill(s)
	s.file = directives("resolve-hostnames yes", "announce-hostnames yes", "monitor main db 6379 1",
		"down-after-milliseconds main 5000", "known-replica main alias 6379")
	w.start(s)
	w.run(1500)
	assert.Equal(t, "master,disconnected", s.field("flags"), "a name that does not resolve is no reason not to start")

	w.dns["db"], w.dns["alias"] = primary.ip, primary.ip
	w.run(2000)
	assert.Equal(t, "master", s.field("flags"))
	assert.Equal(t, "db", s.field("ip"))
	assert.Equal(t, "1", s.field("num-slaves"), "the alias of the primary is no replica")

	w.kill(primary)
	primary.ip = primary.ip.Next().Next()
	w.dns["db"] = primary.ip
	w.start(primary)
	w.run(3000)
	assert.Equal(t, "master", s.field("flags"), "the name follows its host")

	settings := s.Settings()
	settings.AnnounceHostnames = false
	s.Configure(settings)
	assert.Equal(t, "10.0.1.3", s.field("ip"))
	assert.Contains(t, s.Directives(), []string{"monitor", "main", "db", "6379", "1"})
}

func TestGroupsShareOneConnectionToAPeer(t *testing.T) {
	w := newWorld(t, 1, 2, 2, 2, "monitor with,comma 10.0.1.1 6379 2")
	peers, err := w.watchers[0].Peers("with,comma")
	require.NoError(t, err)
	require.Len(t, peers, 1)
	assert.Equal(t, "2", fieldOf(peers[0], "link-refcount"))

	require.NoError(t, w.watchers[0].Remove("with,comma"))
	assert.Same(t, w.nodes[1], w.failOver())
	assert.Equal(t, 1, w.watchers[0].Reset("m*"))
	assert.Equal(t, "0", w.watchers[0].field("num-other-sentinels"))
	w.run(5000)
	assert.Equal(t, "1", w.watchers[0].field("num-other-sentinels"))
}

func TestLoginAndRenamedCommands(t *testing.T) {
	w := newWorld(t, 1, 1, 1, 1, "auth-pass main old", "rename-command main auth LOGIN")
	assert.Contains(t, w.nodes[0].received, "LOGIN old")
	require.NoError(t, w.watchers[0].Set(groupName, []string{"auth-user", "u", "AUTH-PASS", "new", "rename-command", "AUTH", "auth"}))
	w.run(500)
	assert.Contains(t, w.nodes[0].received, "AUTH u new")
	assert.Contains(t, strings.Join(w.history, "\n"), "AUTH-PASS ******")
}

func TestAPeerWhoseAddressIsTakenByAnotherStillCounts(t *testing.T) {
	w := newWorld(t, 1, 5, 2, 2)
	s, mover := w.watchers[0], w.watchers[1]
	w.isolate(s, mover, w.nodes[1])
	for _, other := range w.watchers[2:4] {
		w.kill(mover)
		w.kill(other)
		mover.ip, other.ip = other.ip, mover.ip
		w.startAll()
		w.run(5000)
	}
	w.run(60_000)
	assert.Equal(t, "4", s.field("num-other-sentinels"))
	assert.NotZero(t, w.count("+try-failover"))
	assert.Zero(t, w.count("+elected-leader"))

	w.heal()
	w.run(20_000)
	usable, _, _, err := s.CheckQuorum(groupName)
	require.NoError(t, err)
	assert.EqualValues(t, 5, usable)
}
