package config

import "github.com/kermes-db/kermes/replication/cluster/wire"

// Cluster is the settings of a node's part in a cluster. Times are in milliseconds.
type Cluster struct {
	File                  string
	BusPort               int // 0 is 10,000 above the port
	NodeTimeout           int
	PingInterval          int    // 0 is half of NodeTimeout
	SendBufferLimit       uint64 // bytes for each link; 0 is no limit
	EndpointType          EndpointType
	FullCoverage          bool
	NoFailover            bool
	ReplicaValidityFactor int
	ReplicaMigration      bool
	MigrationBarrier      int

	AnnounceIP, AnnounceHost, AnnounceName         string
	AnnouncePort, AnnounceTLSPort, AnnounceBusPort int // 0 is the one in use
}

// EndpointType is what clients are told to connect to.
type EndpointType int

// The values of cluster-preferred-endpoint-type.
const (
	EndpointIP EndpointType = iota
	EndpointHostName
	EndpointUnknown
)

func (c *Config) clusterSettings() []setting {
	const noAtomicMigration = "there is no atomic slot migration"
	k := &c.Cluster
	announcedIP := hostName("-.:").where(wire.IsIP, "Hostnames for cluster-announce-ip must be less than 46 characters")
	nodeName := text().where(wire.IsName, "Announced human node name contained invalid character")
	return []setting{
		active("cluster-enabled", "no", boolean().in(&c.ClusterEnabled)).is(immutable),
		active("cluster-config-file", "nodes.conf", text().in(&k.File)).is(immutable),
		active("cluster-port", "0", integer(0, portMax).in(&k.BusPort)).is(immutable),
		active("cluster-node-timeout", "15000", integer(0, int64Max).in(&k.NodeTimeout)),
		active("cluster-ping-interval", "0", integer(0, int64Max).in(&k.PingInterval)).is(hidden),
		active("cluster-link-sendbuf-limit", "0", unsignedSize().in(&k.SendBufferLimit)),
		active("cluster-require-full-coverage", "yes", boolean().in(&k.FullCoverage)),
		active("cluster-replica-no-failover", "no", boolean().in(&k.NoFailover)).or("cluster-slave-no-failover"),
		active("cluster-replica-validity-factor", "10", integer(0, int32Max).in(&k.ReplicaValidityFactor)).or("cluster-slave-validity-factor"),
		active("cluster-allow-replica-migration", "yes", boolean().in(&k.ReplicaMigration)),
		active("cluster-migration-barrier", "1", integer(0, int32Max).in(&k.MigrationBarrier)),
		active("cluster-preferred-endpoint-type", "ip", enum[EndpointType]("ip hostname unknown-endpoint").in(&k.EndpointType)),
		active("cluster-announce-ip", "", announcedIP.in(&k.AnnounceIP)),
		active("cluster-announce-hostname", "", hostName("-.").in(&k.AnnounceHost)),
		active("cluster-announce-human-nodename", "", nodeName.in(&k.AnnounceName)),
		active("cluster-announce-port", "0", integer(0, portMax).in(&k.AnnouncePort)),
		active("cluster-announce-tls-port", "0", integer(0, portMax).in(&k.AnnounceTLSPort)),
		active("cluster-announce-bus-port", "0", integer(0, portMax).in(&k.AnnounceBusPort)),
		moot("cluster-slot-migration-handoff-max-lag-bytes", "1048576", size(0), noAtomicMigration),
		moot("cluster-slot-migration-max-archived-tasks", "32", integer(1, int32Max), noAtomicMigration).is(hidden),
		moot("cluster-slot-migration-sync-buffer-drain-timeout", "60000", integer(0, int64Max), noAtomicMigration).is(hidden),
		moot("cluster-slot-migration-write-pause-timeout", "10000", integer(0, int64Max), noAtomicMigration),
	}
}
