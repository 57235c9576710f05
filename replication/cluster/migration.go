package cluster

import (
	"bytes"
	"cmp"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// migrationDelay gives the replicas of a primary that was just replaced time to follow its successor.
const migrationDelay = 5 * second

// considerMigration moves this replica to a primary that has lost all of its own. Every
// node picks the same one to go: of the replicas of the best-served primaries, the one with the smallest ID.
func (n *Node) considerMigration() {
	var orphan, spare *Member
	most := 0
	for _, m := range n.members {
		working := m.replicasWithout(wire.Failed)
		serving := m.Is(wire.Primary) && !m.Is(wire.Failed)
		if !serving || working > 0 || !m.votes() || !m.Is(wire.WantsReplicas) {
			m.orphanedAt = 0
		} else if m.orphanedAt = cmp.Or(m.orphanedAt, n.now); n.now-m.orphanedAt > migrationDelay {
			orphan = cmp.Or(orphan, m)
		}
		if !serving || working < most {
			continue
		}
		if working > most {
			most, spare = working, nil
		}
		for _, replica := range m.Replicas {
			if !replica.Is(wire.Failed) && (spare == nil || bytes.Compare(replica.ID[:], spare.ID[:]) < 0) {
				spare = replica
			}
		}
	}
	if orphan != nil && spare == n.me && n.up && n.settings.ReplicaMigration &&
		n.me.Primary.replicasWithout(ailing) > max(n.settings.MigrationBarrier, 1) {
		n.log.Noticef("Migrating to orphaned master %s", orphan)
		n.follow(orphan)
	}
}
