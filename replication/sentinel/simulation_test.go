package sentinel_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	seeds     = flag.Uint64("seeds", 60, "how many worlds each simulation runs")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
)

func forEachSeed(t *testing.T, simulate func(t *testing.T, seed uint64)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed) })
	}
}

func (w *world) pick(hosts []*host) *host { return hosts[w.random.IntN(len(hosts))] }

func (w *world) upset() {
	switch h := w.pick(w.hosts); w.random.IntN(10) {
	case 0:
		var side []*host
		for _, h := range w.hosts {
			if w.random.IntN(2) == 0 {
				side = append(side, h)
			}
		}
		w.isolate(side...)
	case 1:
		w.cut[[2]*host{h, w.pick(w.hosts)}] = true // in one direction
	case 2, 3:
		w.heal()
		w.startAll()
	case 4:
		w.kill(h)
	case 5:
		for _, n := range w.nodes {
			if n.upstream == nil {
				w.kill(n)
			}
		}
	case 6:
		w.note(h, "stalls")
		h.pausedUntil = w.now + millis(w.random.IntN(3000))
	case 7:
		w.pick(w.watchers).diskFails = w.random.IntN(2) == 0
	case 8:
		w.delayMax = []millis{0, 50, 300, 900}[w.random.IntN(4)]
	case 9:
		w.kill(h)
		w.start(h)
	}
}

func (w *world) startAll() {
	for _, h := range w.hosts {
		if !h.up {
			w.start(h)
		}
	}
}

// restartVoters restarts Sentinels in the middle of elections, when forgetting does most harm.
func (w *world) restartVoters() {
	for _, s := range w.watchers {
		if last := len(s.events) - 1; s.up && last >= 0 && s.events[last] == "+vote-for-leader" && w.random.IntN(8) == 0 {
			w.kill(s)
			w.start(s)
			s.events = append(s.events, "restart")
		}
	}
}

// The world itself checks that no epoch has two leaders, that each leader has a
// majority, and that each vote was on disk before anyone relied on it.
func TestChaosIsSafeAndEndsInAgreement(t *testing.T) {
	elections := 0
	forEachSeed(t, func(t *testing.T, seed uint64) {
		watchers := 3 + int(seed%3)
		w := newWorld(t, seed, watchers, 3, 1+int(seed/3)%(watchers/2+1))
		for range 30 {
			w.upset()
			for range w.random.IntN(60) {
				w.run(tickPeriod)
				w.restartVoters()
			}
		}
		w.heal()
		w.startAll()
		w.delayMax = 50
		for _, s := range w.watchers {
			s.diskFails = false
		}
		w.run(60_000) // Orders that the partitions held back still arrive.
		primary := w.settle(300_000)
		w.run(2 * failoverTimeout)
		assert.Same(t, primary, w.agreed())
		elections += len(w.leaders)
	})
	t.Logf("%d leaders were elected", elections)
	assert.Greater(t, elections, int(*seeds)/2, "the faults are too mild to test anything")
}

func TestMinorityNeverFailsOver(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		watchers := 3 + int(seed%3)
		w := newWorld(t, seed, watchers, 3, 1)
		minority := w.watchers[:watchers/2]
		w.delayMax = 100
		w.isolate(append([]*host{w.nodes[1], w.nodes[2]}, minority...)...)
		for range 4 {
			w.run(millis(5000 + w.random.IntN(10_000)))
			s := w.pick(minority)
			w.kill(s)
			w.start(s)
		}
		require.NotZero(t, w.count("+try-failover"))
		assert.Zero(t, w.count("+elected-leader"))
		assert.NotNil(t, w.nodes[1].upstream)
		assert.NotNil(t, w.nodes[2].upstream)
	})
}

func TestMostFailoversNeedOneElection(t *testing.T) {
	quick := uint64(0)
	forEachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, 3, 3, 2)
		w.kill(w.nodes[0])
		w.kill(w.watchers[0]) // The two that are left must not split their votes.
		began := w.now
		w.run(downAfter)
		assert.NotSame(t, w.nodes[0], w.settle(20*failoverTimeout))
		if w.now-began < failoverTimeout {
			quick++
		}
	})
	assert.GreaterOrEqual(t, quick, *seeds*8/10)
	t.Logf("%d of %d", quick, *seeds)
}

func TestASplitVoteIsSoonRepeated(t *testing.T) {
	split := 0
	for seed := range uint64(20) {
		w := newWorld(t, seed, 5, 2, 3, "failover-timeout main 180000")
		w.delayMax = 400
		w.kill(w.nodes[0])
		w.run(downAfter)
		assert.Same(t, w.nodes[1], w.settle(60_000))
		assert.Len(t, w.leaders, 1)
		if w.watchers[0].field("config-epoch") != "1" {
			split++
		}
	}
	assert.NotZero(t, split, "the delays are too mild to test anything")
}
