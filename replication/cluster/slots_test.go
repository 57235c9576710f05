package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// hears hands a host another's heartbeat, across any partition.
func (h *host) hears(other *host) {
	link := h.Accepted(other.ip, h.ip)
	h.Receive(link, other.heartbeat(wire.Pong, nil))
	h.Drop(link)
	h.settle()
}

// moveUnseen moves slot 0 between the first two hosts while a bystander is cut off.
// The source then takes a later epoch, in which the slot would be its own for good.
func moveUnseen(t *testing.T, bystander int) (w *world, source, target, unaware *host) {
	w = form(t, 1, 3, 1)
	source, target, unaware = w.hosts[0], w.hosts[1], w.hosts[bystander]
	unaware.side = 1
	require.NoError(t, target.Import(0, target.view(source)))
	require.NoError(t, target.Give(0, target.me, true))
	w.run(second)
	require.True(t, source.BumpEpoch())
	w.run(second)
	return w, source, target, unaware
}

func TestASlotDoesNotGoBackToAFormerOwnerWithALaterEpoch(t *testing.T) {
	for name, learn := range map[string]func(unaware, source *host){
		"from the owner":    (*host).hears,
		"from a third node": func(unaware, source *host) { unaware.hearUpdate(unaware.view(source), &source.me.Claim) },
		"before a restart": func(unaware, source *host) {
			unaware.hears(source)
			unaware.save()
			unaware.crash()
			unaware.start()
		},
	} {
		_, source, target, unaware := moveUnseen(t, 2)
		learn(unaware, source)
		unaware.hears(target)
		assert.Equal(t, target.id.String(), unaware.Owner(0).ID.String(), name)
	}
}

func TestASuccessorLeavesOutTheSlotsThatItsPrimaryGaveAway(t *testing.T) {
	w, source, target, replica := moveUnseen(t, 3)
	replica.hears(source)
	assert.False(t, replica.heartbeat(wire.Ping, nil).Claim.Slots.Has(0))
	replica.must(func() error { return replica.Failover(Takeover) })
	w.heal()
	w.awaitAgreement()
	assert.True(t, target.me.Claim.Slots.Has(0), "the target would have deleted the slot's keys")
}

func TestAPrimaryThatDroppedASlotIsReplacedInFull(t *testing.T) {
	onSeeds(t, 4, func(w *world, h []*host) {
		h[0].DeleteSlots(&slot.Set{1})
		w.run(second)
		h[0].crash()
		w.awaitThat(3*timeout, "one replica follows the other", func() bool { return h[3].primary() == h[6] || h[6].primary() == h[3] })
		w.run(second)
		for _, survivor := range h[1:] {
			assert.Nil(t, survivor.Owner(0))
			assert.Equal(t, 3, survivor.Census().Voters)
		}
	})
}

func TestALinkStartsOneHandshakeAtATime(t *testing.T) {
	w := newWorld(t, 1)
	h, stranger := w.add(), w.add()
	link, meet := h.Accepted(stranger.ip, h.ip), stranger.heartbeat(wire.Meet, nil)
	flood := func() {
		for range 100 {
			meet.Address.BusPort++
			h.Receive(link, meet)
		}
		assert.Len(t, h.members, 2)
	}
	flood()
	h.expel(h.members[1])
	flood()
}
