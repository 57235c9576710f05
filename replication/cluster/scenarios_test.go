package cluster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// onSeeds runs a scenario on several clusters of three primaries.
func onSeeds(t *testing.T, replicas int, scenario func(w *world, h []*host)) {
	for seed := range uint64(8) {
		w := form(t, seed, 3, replicas)
		scenario(w, w.hosts)
	}
}

func TestTheReplicaWithMostDataSucceedsADeadPrimary(t *testing.T) {
	onSeeds(t, 4, func(w *world, h []*host) {
		h[3].lagging = true
		w.run(second)
		h[0].crash()
		took := w.awaitThat(3*timeout, "a replica has won", h[6].me.votes)
		assert.Greater(t, took, timeout)
		assert.Less(t, took, timeout+2*second)
		w.awaitAgreement()
		h[0].start()
		assert.False(t, h[0].Up(), "it would take writes that are then lost")
		w.awaitAgreement()
		assert.Same(t, h[6], h[0].primary())
		assert.Same(t, h[6], h[3].primary())
	})
}

func TestAPrimaryThatIsCutOffStopsAndThenFollowsItsSuccessor(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[0].side = 1
		w.awaitThat(2*timeout, "it is down", func() bool { return !h[0].Up() })
		w.awaitThat(2*timeout, "its replica has won", h[3].me.votes)
		w.heal()
		for h[0].me.votes() {
			require.False(t, h[0].Up())
			w.step()
		}
		w.awaitAgreement()
		assert.Same(t, h[3], h[0].primary())
	})
}

func TestAPrimaryThatRestartsCutOffTakesNoWrite(t *testing.T) {
	w := form(t, 1, 3, 0)
	h := w.hosts[0]
	h.crash()
	h.side = 1
	h.start()
	h.frozenUntil = w.now + timeout // It loads its data.
	for end := w.now + 3*timeout; w.now < end; w.step() {
		require.False(t, h.Up())
	}
	w.heal()
	w.awaitAgreement()
}

func TestAnOldNodeIsSentOnlyTheExtensionThatItKnows(t *testing.T) {
	w := form(t, 1, 2, 0)
	h, old := w.hosts[0], w.hosts[1]
	h.tune(func(s *Settings) { s.Names = wire.Names{Host: "host", Human: "human"} })
	ping := old.heartbeat(wire.Ping, nil)
	ping.Shard = wire.ID{}
	h.Receive(h.view(old).In, ping)
	sent := h.Work().Send
	require.Len(t, sent, 2, "a pong and an announcement")
	for _, packet := range sent {
		var m wire.Message
		require.NoError(t, m.Decode(packet.Bytes))
		assert.Equal(t, wire.Names{Host: "host"}, m.Names)
		assert.Zero(t, m.Shard)
	}
}

func TestAMinorityElectsNobody(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[1].side, h[3].side = 1, 1
		h[3].must(func() error { return h[3].Failover(Force) })
		w.run(10 * timeout)
		assert.False(t, h[3].me.votes())
		assert.False(t, h[3].view(h[0]).Is(wire.Failed))
	})
}

func TestOthersTellAReturningPrimaryOfItsDeadSuccessor(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[0].crash()
		w.awaitAgreement()
		h[3].crash()
		h[0].start()
		w.awaitThat(second, "it has stepped down", func() bool { return h[0].primary() == h[3] })
		w.run(10 * timeout)
		assert.False(t, h[0].me.votes(), "it has none of its successor's writes")
	})
}

func TestSomeReplicasDoNotStand(t *testing.T) {
	for name, disqualify := range map[string]func(*host){
		"cluster-replica-no-failover": func(h *host) { h.tune(func(s *Settings) { s.NoFailover = true }) },
		"old data":                    func(h *host) { h.replication.HeardAt -= h.tuned.DataAgeMax + timeout },
		"never synchronized":          func(h *host) { h.replication.HeardAt = 0 },
		"loading":                     func(h *host) { h.replication.Busy = true },
	} {
		w := form(t, 1, 3, 1)
		replica := w.hosts[3]
		w.hosts[0].crash()
		disqualify(replica)
		w.run(5 * timeout)
		require.False(t, replica.me.votes(), name)
		require.False(t, replica.Up(), name)
		replica.replication.Busy = false
		replica.must(func() error { return replica.Failover(Force) })
		w.awaitThat(second, "it has won by force", replica.me.votes)
	}
}

func TestAnOrderlyFailoverLosesNoWrite(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[3].lagging = true
		w.run(second)
		h[3].must(func() error { return h[3].Failover(Orderly) })
		w.run(2 * second)
		require.NotZero(t, h[0].PausedUntil())
		require.False(t, h[3].me.votes())
		final := h[0].replication.Offset
		for h[3].lagging = false; !h[3].me.votes(); w.step() {
			require.Equal(t, final, h[0].replication.Offset)
		}
		assert.Equal(t, final, h[3].replication.Offset)
		w.awaitThat(second, "the old primary follows", func() bool { return h[0].primary() == h[3] && h[0].PausedUntil() == 0 })
	})
}

func TestAnOrderlyFailoverIsGivenUpBeforeWritesResume(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[3].lagging = true
		w.run(second)
		h[3].must(func() error { return h[3].Failover(Orderly) })
		w.run(handoverTime + second)
		h[3].lagging = false
		w.awaitThat(handoverTime, "writes resume", func() bool { return h[0].PausedUntil() == 0 })
		assert.True(t, h[0].me.votes())
	})
}

func TestTakeoverNeedsNoQuorum(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		for i := range 3 {
			h[i].crash()
		}
		for _, replica := range h[3:] {
			replica.must(func() error { return replica.Failover(Takeover) })
		}
		w.awaitAgreement()
	})
}

func TestASpareReplicaMovesToAnOrphan(t *testing.T) {
	onSeeds(t, 5, func(w *world, h []*host) {
		h[5].crash()
		served := func() bool { return len(h[2].me.Replicas) > 1 }
		assert.Greater(t, w.awaitThat(5*timeout, "it has a replica", served), migrationDelay)
		w.run(5 * timeout)
		assert.Equal(t, 1, h[2].me.replicasWithout(wire.Failed))
	})
}

func TestReplicasStayWhereTheyAreToldTo(t *testing.T) {
	for _, change := range []func(*Settings){
		func(s *Settings) { s.MigrationBarrier = 2 },
		func(s *Settings) { s.ReplicaMigration = false },
	} {
		w := form(t, 1, 3, 5)
		for _, h := range w.hosts {
			h.tune(change)
		}
		w.hosts[5].crash()
		w.run(10 * timeout)
		assert.Zero(t, w.hosts[2].me.replicasWithout(wire.Failed))
	}
}

func TestAForgottenNodeGoesEverywhereAndStaysAway(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		h[1].must(func() error { return h[1].Forget(h[1].view(h[5])) })
		known := func() bool { return slices.ContainsFunc(h[:5], func(o *host) bool { return o.view(h[5]) != nil }) }
		w.awaitThat(2*timeout, "all have forgotten it", func() bool { return !known() })
		w.run(2 * banTime)
		require.False(t, known())
		h[0].meet(h[5])
		w.awaitAgreement()
	})
}

func TestABlankNodeAtAPrimarysAddressDoesNotPreventItsFailover(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		old := h[0].id
		h[0].crash()
		h[0].file = nil
		h[0].start()
		w.awaitThat(3*timeout, "its replica has won", h[3].me.votes)
		assert.Equal(t, wire.Primary|wire.NoAddress|wire.Failed, h[1].Member(old).Flags&^wire.WantsReplicas)
		assert.Len(t, h[0].members, 1, "only MEET brings a node in")
	})
}

func TestANodeIsFoundAtItsNewAddress(t *testing.T) {
	onSeeds(t, 3, func(w *world, h []*host) {
		for _, mover := range []*host{h[0], h[4]} {
			mover.crash()
			mover.move()
			mover.start()
		}
		w.run(2 * timeout)
		w.awaitAgreement()
		for _, other := range h[1:4] {
			assert.Equal(t, h[0].ip, other.view(h[0]).Address.IP)
		}
		assert.Equal(t, h[4].ip, h[0].view(h[4]).Address.IP)
	})
}

func TestOverlappingClaimsInOneEpochAreSettled(t *testing.T) {
	w := newWorld(t, 1)
	for i := range 5 {
		w.add().take(i*1000, slot.Count-1)
	}
	for _, h := range w.hosts {
		h.meet(w.hosts[0])
	}
	w.awaitAgreement()
}

func TestASlotThatIsTakenIsReportedLost(t *testing.T) {
	w := form(t, 1, 3, 0)
	source, target := w.hosts[0], w.hosts[1]
	target.must(func() error { return target.Import(5, target.view(source)) })
	target.must(func() error { return target.Give(5, target.me, true) })
	source.Receive(source.view(target).In, target.heartbeat(wire.Pong, nil))
	assert.Equal(t, []int{5}, source.Work().Lost)
}

func TestAHeartbeatFromBeforeAFailoverDoesNotUndoIt(t *testing.T) {
	w := form(t, 1, 3, 1)
	successor := w.hosts[3]
	late := successor.heartbeat(wire.Pong, nil)
	successor.must(func() error { return successor.Failover(Takeover) })
	w.awaitAgreement()
	for _, h := range w.hosts[:3] {
		h.Receive(h.view(successor).Out, late)
		h.settle()
	}
	require.NoError(t, w.disagreement())
}

func TestAStallIsNotBlamedOnOthers(t *testing.T) {
	w := form(t, 1, 1, 2)
	primary := w.hosts[0]
	primary.ping(primary.view(w.hosts[1]))
	primary.settle()
	primary.frozenUntil = w.now + 2*timeout
	for end := w.now + 3*timeout; w.now < end; w.step() {
		require.False(t, primary.view(w.hosts[1]).Is(ailing))
	}
}

func TestPublishingAllocatesNothing(t *testing.T) {
	h, text := form(t, 1, 3, 0).hosts[0], []byte("news")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if h.Publish(wire.Publish, text, text); len(h.Work().Send) != 2 {
			t.Fatal("it was not sent to both other nodes")
		}
	}))
}

func TestStrangersAreBounded(t *testing.T) {
	h := newWorld(t, 1).add()
	first := h.Accepted("10.0.1.1", h.ip)
	for range strangersMax {
		h.Accepted("10.0.1.1", h.ip)
	}
	assert.Equal(t, []*Link{first}, h.Work().Close)
}

// FuzzMessages has a member say anything to a node, which must stay consistent and able to restart.
func FuzzMessages(f *testing.F) {
	// Each byte of a script picks one part of a message, so that IDs are often known ones.
	f.Add([]byte{0, 1, 0, 9, 9, 0, 1, 2, 3, 7, 1, 2, 9, 9, 1, 4, 0, 1, 1, 3, 1, 20, 20, 2, 0, 8, 0})
	f.Add([]byte("\x08\x03\x01\x00\x00\x00\x00\x00\x00\x05\x03\x01\x30\x30\x03\x00\x00\x00 any text will do as a script as well"))
	f.Fuzz(func(t *testing.T, script []byte) {
		w := form(t, 1, 2, 2)
		for p := range slices.Chunk(script[:len(script)/9*9], 9) {
			id := func(b byte) wire.ID { return w.hosts[int(b)%len(w.hosts)].id }
			h, sender := w.hosts[p[1]>>4%4], w.hosts[p[1]%4]
			m := sender.heartbeat(wire.Type(p[0])%wire.TypeCount, nil)
			if m.Primary = (wire.ID{}); p[2]%5 != 0 {
				m.Primary = id(p[2])
			}
			m.CurrentEpoch, m.Claim = uint64(p[3]), wire.Claim{Epoch: uint64(p[4]), Slots: w.hosts[p[5]%4].me.Claim.Slots}
			m.Subject, m.SubjectClaim, m.Shard, m.Manual = id(p[6]), &m.Claim, id(p[6]>>4), p[7]&1 != 0
			m.Gossip = []wire.Gossip{{ID: id(p[6]), Flags: wire.Flags(p[7]), Address: wire.Address{IP: "10.0.0.1"}}}
			if p[8]%8 == 1 {
				m.Bans = []wire.Ban{{ID: id(p[8] >> 3), Seconds: 1}}
			}
			link := h.Accepted(sender.ip, h.ip)
			h.Receive(link, m)
			h.Drop(link)
			h.settle()
			h.audit()
			_, err := Load(h.File(), h.tuned, w.random, h, w.now)
			require.NoError(t, err)
			w.run(Millis(p[8]))
		}
	})
}
