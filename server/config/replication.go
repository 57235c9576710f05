package config

import "strconv"

// Replication is the settings of a primary and of a replica. Times are in seconds.
type Replication struct {
	Primary                   []string // host and port, or nothing; see PrimaryAddress
	User, Password            string
	AnnounceIP                string
	AnnouncePort              int
	Announced                 bool
	Priority                  int
	ReadOnly, ServeStaleData  bool
	IgnoreMaxMemory           bool
	DisklessLoad              DisklessLoad
	FullSyncBufferLimit       int // bytes
	MinReplicas, MinLagMax    int
	BacklogSize, BacklogTTL   int
	DisableNoDelay            bool
	DisklessSync              bool
	SyncDelay, SyncReplicaMax int
	PingPeriod, Timeout       int
	ShutdownTimeout           int
}

// DisklessLoad is the value of repl-diskless-load.
type DisklessLoad int

// The ways to load a primary's snapshot.
const (
	// LoadFromDisk waits for all of it.
	LoadFromDisk DisklessLoad = iota
	// LoadIfEmpty loads it as it arrives, if there is no data to lose.
	LoadIfEmpty
	// LoadBeside loads it as it arrives, beside the old data.
	LoadBeside
	// LoadOver drops the old data, and loads it as it arrives.
	LoadOver
)

// PrimaryAddress is the value of replicaof.
func (r *Replication) PrimaryAddress() (host string, port int, following bool) {
	if len(r.Primary) == 0 {
		return "", 0, false
	}
	port, _ = strconv.Atoi(r.Primary[1]) // It was checked when it was set.
	return r.Primary[0], port, true
}

// SetPrimary changes replicaof, to nothing if host is empty.
func (c *Config) SetPrimary(host string, port int) {
	if c.Replication.Primary, c.named["replicaof"] = nil, true; host != "" {
		c.Replication.Primary = []string{host, strconv.Itoa(port)}
	}
}

func (c *Config) replicationSettings() []setting {
	r := &c.Replication
	return []setting{
		active("replicaof", "", primaryAddress().in(&r.Primary)).or("slaveof").is(immutable),
		active("masterauth", "", text().in(&r.Password)).is(sensitive),
		active("masteruser", "", text().in(&r.User)).is(sensitive),
		active("min-replicas-max-lag", "10", integer(0, int32Max).in(&r.MinLagMax)).or("min-slaves-max-lag"),
		active("min-replicas-to-write", "0", integer(0, int32Max).in(&r.MinReplicas)).or("min-slaves-to-write"),
		active("repl-backlog-size", "1048576", size(1).in(&r.BacklogSize)),
		active("repl-backlog-ttl", "3600", integer(0, int64Max).in(&r.BacklogTTL)),
		active("repl-disable-tcp-nodelay", "no", boolean().in(&r.DisableNoDelay)),
		active("repl-diskless-load", "disabled", enum[DisklessLoad]("disabled on-empty-db swapdb flushdb").in(&r.DisklessLoad)),
		active("repl-diskless-sync", "yes", boolean().in(&r.DisklessSync)),
		active("repl-diskless-sync-delay", "5", integer(0, int32Max).in(&r.SyncDelay)),
		active("repl-diskless-sync-max-replicas", "0", integer(0, int32Max).in(&r.SyncReplicaMax)),
		active("repl-ping-replica-period", "10", integer(1, int32Max).in(&r.PingPeriod)).or("repl-ping-slave-period"),
		moot("repl-rdb-channel", "yes", boolean(), "the stream waits in a file during a full sync, so one connection is enough").is(hidden),
		active("repl-timeout", "60", integer(1, int32Max).in(&r.Timeout)),
		active("replica-announce-ip", "", text().in(&r.AnnounceIP)).or("slave-announce-ip"),
		active("replica-announce-port", "0", integer(0, portMax).in(&r.AnnouncePort)).or("slave-announce-port"),
		active("replica-announced", "yes", boolean().in(&r.Announced)),
		active("replica-full-sync-buffer-limit", "0", size(0).in(&r.FullSyncBufferLimit)),
		moot("replica-ignore-disk-write-errors", "no", boolean(), "a replica goes on following, and repairs its log by a rewrite"),
		active("replica-ignore-maxmemory", "yes", boolean().in(&r.IgnoreMaxMemory)).or("slave-ignore-maxmemory"),
		moot("replica-lazy-flush", "no", boolean(), "a replica's old data is always freed in the background").or("slave-lazy-flush"),
		active("replica-priority", "100", integer(0, int32Max).in(&r.Priority)).or("slave-priority"),
		active("replica-read-only", "yes", boolean().in(&r.ReadOnly)).or("slave-read-only"),
		active("replica-serve-stale-data", "yes", boolean().in(&r.ServeStaleData)).or("slave-serve-stale-data"),
	}
}
