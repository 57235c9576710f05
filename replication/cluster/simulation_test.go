package cluster

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulations")
	seedCount = flag.Uint64("seeds", 40, "how many small clusters to simulate; one in forty as many have 100 nodes")
	trace     = flag.Bool("trace", false, "print the simulated nodes' logs")
)

func TestSmallClustersSettleAfterFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			primaries := 1 + int(seed%6)
			simulate(form(t, seed, primaries, 1+int(seed/6)%(2*primaries+1)), 60, 2*timeout)
		})
	}
}

func TestAHundredNodesSettleAfterFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount/40; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { simulate(form(t, seed, 40, 60), 40, timeout/3) })
	}
}

// simulate causes faults, mends them all, and expects an agreement that lasts.
func simulate(w *world, faults int, pauseMax Millis) {
	for range faults {
		h := w.pick()
		w.disturb(h)
		if w.run(w.random.Int64N(pauseMax) >> w.random.IntN(4)); h.Node != nil {
			h.audit()
		}
	}
	w.heal()
	for _, h := range w.hosts {
		h.start()
	}
	// An election or a handover may still be on its way when the nodes first agree.
	w.run(handoverTime)
	w.awaitAgreement()
	owners := w.hosts[0].owners
	w.run(timeout)
	require.True(w.t, owners == w.hosts[0].owners, "a slot has moved without a cause")
	for _, h := range w.hosts {
		h.audit()
	}
}

func (w *world) pick() *host { return w.hosts[w.random.IntN(len(w.hosts))] }

func (w *world) heal() {
	for _, h := range w.hosts {
		h.side, h.frozenUntil = 0, 0
	}
}

// disturb ignores the refusals of commands, which random ones often deserve.
func (w *world) disturb(h *host) {
	other := w.pick()
	switch kind := w.random.IntN(16); {
	case kind < 2:
		h.crash()
	case kind < 4:
		for _, h := range w.hosts {
			if w.random.IntN(2) == 0 {
				h.start()
			}
		}
	case kind < 6:
		h.logf("heals")
		w.heal()
	case kind == 6:
		share := 2 + w.random.IntN(4)
		for _, h := range w.hosts {
			if h.side = 0; w.random.IntN(share) == 0 {
				h.side = 1 + w.random.IntN(4)/3
				h.logf("is cut off")
			}
		}
	case kind == 7:
		h.side = 3
		h.logf("is alone")
	case kind == 8:
		h.frozenUntil = w.now + w.random.Int64N(3*timeout)
		h.logf("freezes until %d", h.frozenUntil-dawn)
	case !h.running():
		h.start()
	case kind == 9:
		h.crash()
		h.start()
	case kind == 10:
		h.Drop(h.view(other).Out)
	case kind < 13:
		_ = h.do(func() error { return h.Failover(FailoverMode(w.random.IntN(3))) })
	case kind == 13:
		_ = h.do(func() error { return h.Replicate(h.view(other), false) })
	case other.running() && h != other:
		w.moveSlots(h, other)
	}
}

// moveSlots does what redis-cli does, to one slot or all, between two primaries that can reach each other.
func (w *world) moveSlots(source, target *host) {
	if !source.me.votes() || !target.me.Is(wire.Primary) || source.side != target.side ||
		!source.view(target).Is(wire.Primary) || !target.view(source).Is(wire.Primary) {
		return
	}
	slots, all := source.me.Claim.Slots, w.random.IntN(4) == 0
	source.logf("gives slots to %s (all: %v)", target.ip, all)
	for number := range slots.All {
		require.NoError(w.t, target.Import(number, target.view(source)))
		require.NoError(w.t, source.Migrate(number, source.view(target)))
		require.NoError(w.t, target.Give(number, target.me, true))
		require.NoError(w.t, source.Give(number, source.view(target), false))
		if !all {
			break
		}
	}
	target.settle()
	source.settle()
}

func TestASimulationRepeatsFromItsSeed(t *testing.T) {
	var files [2]string
	for i := range files {
		w := form(t, 7, 3, 4)
		simulate(w, 30, timeout)
		files[i] = string(w.hosts[0].File())
	}
	require.Equal(t, files[0], files[1])
	require.Contains(t, files[0], fmt.Sprint(slot.Count-1))
}
