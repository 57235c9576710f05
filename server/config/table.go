package config

import "github.com/kermes-db/kermes/server/logging"

// databasesMax bounds the memory that empty databases take at start-up.
const databasesMax = 1 << 20

// Reasons that several rows share.
const (
	acceptsFreely = "Kermes paces new connections itself"
	ownBatches    = "Kermes sizes its prefetch batches itself"
	noModules     = "Kermes cannot load modules"
	noTitle       = "the process title is never changed"
	goCrashes     = "a crash prints Go's own report"
	noPinning     = "the Go runtime places threads; use taskset or a cpuset"
	noFork        = "Kermes never forks"
)

// section is a group of settings under one heading of the docs.
type section struct {
	title    string
	settings []setting
}

func (c *Config) sections() []section {
	return []section{
		{"Connections", c.connectionSettings()},
		{"Security", c.securitySettings()},
		{"TLS", c.tlsSettings()},
		{"Process", c.processSettings()},
		{"Monitoring", c.monitoringSettings()},
		{"Data", c.dataSettings()},
		{"Memory", c.memorySettings()},
		{"Persistence", c.persistenceSettings()},
		{"Replication", c.replicationSettings()},
		{"Cluster", c.clusterSettings()},
		{"Cluster: serving slots", c.routingSettings()},
	}
}

// table lists every setting, bound to the fields of c.
func (c *Config) table() []setting {
	var table []setting
	for _, section := range c.sections() {
		table = append(table, section.settings...)
	}
	return table
}

func (c *Config) connectionSettings() []setting {
	return []setting{
		active("port", "6379", integer(0, portMax).in(&c.Port)),
		active("bind", "* -::*", addresses().in(&c.Bind)),
		active("unixsocket", "", text().in(&c.UnixSocket)).is(immutable),
		active("unixsocketperm", "0", permissions().in(&c.UnixSocketPerm)).is(immutable),
		active("tcp-backlog", "511", integer(0, int32Max).in(&c.TCPBacklog)).is(immutable),
		active("tcp-keepalive", "300", integer(0, int32Max).in(&c.TCPKeepAlive)),
		active("timeout", "0", integer(0, int32Max).in(&c.Timeout)),
		active("maxclients", "10000", integer(1, uint32Max).in(&c.MaxClients)),
		active("io-threads", "1", integer(1, 128).in(&c.IOThreads)).is(immutable),
		active("proto-max-bulk-len", "536870912", size(1<<20).in(&c.ProtoMaxBulkLen)),
		active("client-query-buffer-limit", "1073741824", size(1<<20).in(&c.ClientQueryBufferLimit)),
		active("client-output-buffer-limit", "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60",
			c.outputLimits().in(&c.ClientOutputBufferLimit)),
		active("bind-source-addr", "", text().in(&c.BindSourceAddr)),
		later("socket-mark-id", "0", integer(0, uint32Max)).is(immutable),
		moot("max-new-connections-per-cycle", "10", integer(1, 1000), acceptsFreely),
		moot("max-new-tls-connections-per-cycle", "1", integer(1, 1000), acceptsFreely),
		moot("lookahead", "16", integer(1, int32Max), ownBatches),
		moot("prefetch-batch-max-size", "16", integer(0, 128), ownBatches).is(hidden),
	}
}

func (c *Config) securitySettings() []setting {
	return []setting{
		active("protected-mode", "yes", boolean().in(&c.ProtectedMode)),
		active("requirepass", "", text().in(&c.RequirePass)).is(sensitive),
		active("enable-debug-command", "no", access().in(&c.EnableDebugCommand)).is(immutable),
		active("enable-protected-configs", "no", access().in(&c.EnableProtectedConfigs)).is(immutable),
		moot("enable-module-command", "no", access(), noModules).is(immutable),
		active("aclfile", "", text().in(&c.ACLFile)).is(immutable),
		active("acllog-max-len", "128", integer(0, int64Max).in(&c.ACLLogMaxLen)),
		active("acl-pubsub-default", "resetchannels", name("allchannels resetchannels").in(&c.ACLPubSubDefault)),
	}
}

func (c *Config) processSettings() []setting {
	return []setting{
		active("dir", ".", c.directory().in(&c.Dir)).is(protected),
		active("pidfile", "", text().in(&c.PIDFile)).is(immutable),
		active("logfile", "", text().in(&c.LogFile)).is(immutable),
		active("loglevel", "notice", enum[logging.Level]("debug verbose notice warning nothing").in(&c.LogLevel)),
		active("hz", "10", frequency().in(&c.Hz)),
		active("daemonize", "no", boolean().in(&c.Daemonize)).is(immutable),
		active("supervised", "no", name("upstart systemd auto no").in(&c.Supervised)).is(immutable),
		active("syslog-enabled", "no", boolean().in(&c.SyslogEnabled)).is(immutable),
		active("syslog-ident", "redis", text().in(&c.SyslogIdent)).is(immutable),
		active("syslog-facility", "local0",
			name("user local0 local1 local2 local3 local4 local5 local6 local7").in(&c.SyslogFacility)).is(immutable),
		later("hide-user-data-from-log", "no", boolean()),
		active("oom-score-adj", "no", oomMode().in(&c.OOMScoreAdj)),
		active("oom-score-adj-values", "0 200 800", oomScores().in(&c.OOMScoreAdjValues)),
		active("shutdown-on-sigint", "default", shutdownOptions().in(&c.ShutdownOnSigint)),
		active("shutdown-on-sigterm", "default", shutdownOptions().in(&c.ShutdownOnSigterm)),
		active("shutdown-timeout", "10", integer(0, int32Max).in(&c.Replication.ShutdownTimeout)),
		active("slowlog-log-slower-than", "10000", integer(-1, int64Max).in(&c.SlowlogLogSlowerThan)),
		active("slowlog-max-len", "128", integer(0, int64Max).in(&c.SlowlogMaxLen)),
		active("slowlog-entry-max-argc", "32", integer(2, int32Max).in(&c.SlowlogEntryMaxArgc)),
		active("slowlog-entry-max-string-len", "128", integer(1, int64Max).in(&c.SlowlogEntryMaxStringLen)),
		active("latency-monitor-threshold", "0", integer(0, int64Max).in(&c.LatencyMonitorThreshold)),
		active("latency-tracking", "yes", boolean().in(&c.LatencyTracking)),
		active("latency-tracking-info-percentiles", "50 99 99.9", percentiles().in(&c.LatencyPercentiles)),
		moot("dynamic-hz", "yes", boolean(), "periodic work does not speed up with the number of clients"),
		moot("always-show-logo", "no", boolean(), "there is no logo").is(immutable),
		moot("set-proc-title", "yes", boolean(), noTitle).is(immutable),
		moot("proc-title-template", "{title} {listen-addr} {server-mode}", text(), noTitle),
		moot("ignore-warnings", "", text(), "the kernel checks that it silences concern fork"),
		moot("crash-log-enabled", "yes", boolean(), goCrashes),
		moot("crash-memcheck-enabled", "yes", boolean(), goCrashes),
		moot("use-exit-on-panic", "no", boolean(), goCrashes).is(hidden),
		moot("watchdog-period", "0", integer(0, int32Max), "there is no software watchdog").is(hidden),
		moot("server-cpulist", "", text(), noPinning).or("server_cpulist").is(immutable),
		moot("bio-cpulist", "", text(), noPinning).or("bio_cpulist").is(immutable),
		moot("aof-rewrite-cpulist", "", text(), noFork).or("aof_rewrite_cpulist").is(immutable),
		moot("bgsave-cpulist", "", text(), noFork).or("bgsave_cpulist").is(immutable),
	}
}

func (c *Config) dataSettings() []setting {
	return []setting{
		active("databases", "16", integer(1, databasesMax).in(&c.Databases)).is(immutable),
		active("active-expire-effort", "1", integer(1, 10).in(&c.ActiveExpireEffort)),
		active("ttl-jitter", "", jitterRules().in(&c.TTLJitter)).is(cumulative),
		active("hash-max-listpack-entries", "512", integer(0, int64Max).in(&c.HashMaxListpackEntries)).or("hash-max-ziplist-entries"),
		active("hash-max-listpack-value", "64", size(0).in(&c.HashMaxListpackValue)).or("hash-max-ziplist-value"),
		active("list-max-listpack-size", "-2", integer(int32Min, int32Max).in(&c.ListMaxListpackSize)).or("list-max-ziplist-size"),
		moot("list-compress-depth", "0", integer(0, int32Max), "lists are never compressed"),
		active("set-max-intset-entries", "512", integer(0, int64Max).in(&c.SetMaxIntsetEntries)),
		active("set-max-listpack-entries", "128", integer(0, int64Max).in(&c.SetMaxListpackEntries)),
		active("set-max-listpack-value", "64", integer(0, int64Max).in(&c.SetMaxListpackValue)),
		active("zset-max-listpack-entries", "128", integer(0, int64Max).in(&c.ZSetMaxListpackEntries)).or("zset-max-ziplist-entries"),
		active("zset-max-listpack-value", "64", size(0).in(&c.ZSetMaxListpackValue)).or("zset-max-ziplist-value"),
		active("stream-node-max-bytes", "4096", size(0).in(&c.StreamNodeMaxBytes)),
		active("stream-node-max-entries", "100", integer(0, int64Max).in(&c.StreamNodeMaxEntries)),
		active("stream-idmp-duration", "100", integer(1, 86400).in(&c.StreamIdmpDuration)),
		active("stream-idmp-maxsize", "100", integer(1, 10000).in(&c.StreamIdmpMaxSize)),
		active("hll-sparse-max-bytes", "3000", size(0).in(&c.HLLSparseMaxBytes)),
		active("notify-keyspace-events", "", eventClasses().in(&c.NotifyKeyspaceEvents)),
		active("tracking-table-max-keys", "1000000", integer(0, int64Max).in(&c.TrackingTableMaxKeys)),
		active("busy-reply-threshold", "5000", integer(0, int64Max).in(&c.BusyReplyThreshold)).or("lua-time-limit"),
		active("script-memory-limit", "1073741824", size(1<<20).in(&c.ScriptMemoryLimit)),
		moot("lua-enable-deprecated-api", "no", boolean(), "getfenv, setfenv and newproxy are never offered").is(immutable | hidden),
		later("lazyexpire-nested-arbitrary-keys", "yes", boolean()).is(hidden),
		later("array-slice-size", "4096", powerOfTwo("array-slice-size", 256, 65536)),
		later("array-sparse-kmax", "10", integer(0, 256)),
		later("array-sparse-kmin", "5", integer(0, 256)),
		later("vset-force-single-threaded-execution", "no", boolean()),
		moot("activerehashing", "yes", boolean(), "tables grow a segment at a time, so no rehash is ever pending"),
		moot("locale-collate", "", text(), "strings are compared byte by byte"),
	}
}

func (c *Config) memorySettings() []setting {
	const (
		alwaysSliced = "large values are always freed in slices"
		ownTrigger   = "compaction starts when it can free a twentieth of the memory in use, or sooner at maxmemory"
	)
	return []setting{
		active("maxmemory", "0", unsignedSize().in(&c.MaxMemory)),
		active("maxmemory-policy", "noeviction", name("volatile-lru volatile-lfu volatile-random volatile-ttl volatile-lrm "+
			"allkeys-lru allkeys-lfu allkeys-random allkeys-lrm noeviction").in(&c.MaxMemoryPolicy)),
		active("maxmemory-samples", "5", integer(1, 64).in(&c.MaxMemorySamples)),
		active("maxmemory-eviction-tenacity", "10", integer(0, 100).in(&c.MaxMemoryEvictionTenacity)),
		active("maxmemory-clients", "0", sizeOrPercent().in((*string)(&c.MaxMemoryClients))),
		active("lfu-decay-time", "1", integer(0, int32Max).in(&c.LFUDecayTime)),
		active("lfu-log-factor", "10", integer(0, int32Max).in(&c.LFULogFactor)),
		moot("lazyfree-lazy-eviction", "no", boolean(), alwaysSliced),
		moot("lazyfree-lazy-expire", "no", boolean(), alwaysSliced),
		active("lazyfree-lazy-server-del", "no", boolean().in(&c.LazyServerDel)),
		moot("lazyfree-lazy-user-del", "no", boolean(), alwaysSliced),
		active("lazyfree-lazy-user-flush", "no", boolean().in(&c.LazyUserFlush)),
		active("activedefrag", "yes", boolean().in(&c.ActiveDefrag)),
		moot("active-defrag-cycle-min", "1", integer(1, 99), "compaction always takes the time that active-defrag-cycle-max allows"),
		active("active-defrag-cycle-max", "25", integer(1, 99).in(&c.ActiveDefragCycleMax)),
		moot("active-defrag-ignore-bytes", "104857600", size(1), ownTrigger),
		moot("active-defrag-max-scan-fields", "1000", integer(1, int64Max), "values of every size are compacted in slices"),
		moot("active-defrag-threshold-lower", "10", integer(0, 1000), ownTrigger),
		moot("active-defrag-threshold-upper", "100", integer(0, 1000), ownTrigger),
		later("key-memory-histograms", "no", boolean()),
		active("disable-thp", "no", boolean().in(&c.DisableTHP)).is(immutable),
		moot("jemalloc-bg-thread", "yes", boolean(), "memory does not come from jemalloc"),
	}
}

func (c *Config) persistenceSettings() []setting {
	return []setting{
		active("save", "3600 1 300 100 60 10000", savePoints().in(&c.Save)).is(cumulative),
		active("appendonly", "no", boolean().in(&c.AppendOnly)),
		active("dbfilename", "dump.rdb", baseName("dbfilename", "filename").in(&c.DBFilename)).is(protected),
		active("rdbchecksum", "yes", boolean().in(&c.RDBChecksum)).is(immutable),
		active("rdbcompression", "yes", boolean().in(&c.RDBCompression)),
		active("rdb-save-incremental-fsync", "yes", boolean().in(&c.RDBSaveIncrementalFsync)),
		active("rdb-version", "auto", rdbVersion().in(&c.RDBVersion)),
		moot("rdb-del-sync-files", "no", boolean(), "a snapshot made for a replica never stays on disk"),
		active("stop-writes-on-bgsave-error", "yes", boolean().in(&c.StopWritesOnBgsaveError)),
		moot("sanitize-dump-payload", "no", choice("no yes clients"), "files and payloads are always checked in full"),
		active("appenddirname", "appendonlydir", requiredBaseName("appenddirname", "dirname").in(&c.AppendDirName)).is(immutable),
		active("appendfilename", "appendonly.aof", requiredBaseName("appendfilename", "filename").in(&c.AppendFilename)).is(immutable),
		active("appendfsync", "everysec", enum[Fsync]("everysec always no").in(&c.AppendFsync)),
		active("no-appendfsync-on-rewrite", "no", boolean().in(&c.NoAppendFsyncOnRewrite)),
		active("auto-aof-rewrite-percentage", "100", integer(0, int32Max).in(&c.AutoAOFRewritePercentage)),
		active("auto-aof-rewrite-min-size", "67108864", size(0).in(&c.AutoAOFRewriteMinSize)),
		active("aof-load-truncated", "yes", boolean().in(&c.AOFLoadTruncated)),
		active("aof-load-corrupt-tail-max-size", "0", integer(0, int64Max).in(&c.AOFLoadCorruptTailMaxSize)),
		active("aof-rewrite-incremental-fsync", "yes", boolean().in(&c.AOFRewriteIncrementalFsync)),
		active("aof-timestamp-enabled", "no", boolean().in(&c.AOFTimestampEnabled)),
		active("aof-use-rdb-preamble", "yes", boolean().in(&c.AOFUseRDBPreamble)),
		active("aof-disable-auto-gc", "no", boolean().in(&c.AOFDisableAutoGC)).is(hidden),
		active("key-load-delay", "0", integer(int32Min, int32Max).in(&c.KeyLoadDelay)).is(hidden),
		active("rdb-key-save-delay", "0", integer(int32Min, int32Max).in(&c.RDBKeySaveDelay)).is(hidden),
		active("loading-process-events-interval-bytes", "524288", integer(1024, int32Max).in(&c.LoadingEventsIntervalBytes)).is(hidden),
		active("propagation-error-behavior", "ignore", name("ignore panic panic-on-replicas").in(&c.PropagationErrorBehavior)),
	}
}
