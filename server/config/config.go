// Package config holds the server's settings. One table (table.go) describes
// every setting of Redis 8.8, and drives redis.conf, the command line, CONFIG
// GET, CONFIG SET and docs/configuration.md.
//
// A setting that has an effect lives in a typed field of Config. The others are
// checked like any setting and kept as text. To give one an effect, declare its
// field and change its row from later(name, default, kind) to
// active(name, default, kind.in(&c.Field)).
package config

import (
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/server/logging"
)

// Config is a server's settings; start from Default or Load. Once the server
// runs, only its executor may touch it. Slices are replaced, never edited.
type Config struct {
	Port                    int      // 0 turns TCP off
	Bind                    []string // "*" and "::*" are wildcards; a leading "-" marks an address as optional
	BindSourceAddr          string
	UnixSocket              string
	UnixSocketPerm          int // 0 leaves the mode to the umask
	TCPBacklog              int
	TCPKeepAlive            int // seconds; 0 is off
	Timeout                 int // idle seconds before a client is closed; 0 is never
	MaxClients              int
	IOThreads               int
	ProtoMaxBulkLen         int // bytes
	ClientQueryBufferLimit  int // bytes
	ClientOutputBufferLimit OutputLimits

	TLSPort int // 0 turns it off
	TLS     TLS

	ProtectedMode          bool
	RequirePass            string
	EnableDebugCommand     Access
	EnableProtectedConfigs Access
	RenamedCommands        []Rename
	Users                  []User
	ACLFile                string
	ACLLogMaxLen           int
	ACLPubSubDefault       string

	File     string // absolute path of the configuration file, if there is one
	Dir      string // absolute; see Path
	PIDFile  string
	LogFile  string // empty for standard output
	LogLevel logging.Level

	Daemonize                   bool
	Supervised                  string
	SyslogEnabled               bool
	SyslogIdent, SyslogFacility string
	OOMScoreAdj                 OOMScoreMode
	OOMScoreAdjValues           []string // three integers

	SlowlogLogSlowerThan     int // microseconds; -1 is never
	SlowlogMaxLen            int
	SlowlogEntryMaxArgc      int
	SlowlogEntryMaxStringLen int
	LatencyMonitorThreshold  int // milliseconds; 0 is off
	LatencyTracking          bool
	LatencyPercentiles       []string

	Databases          int
	Hz                 int
	ActiveExpireEffort int
	TTLJitter          []JitterRule // the first that matches counts

	HashMaxListpackEntries int
	HashMaxListpackValue   int
	ListMaxListpackSize    int
	SetMaxIntsetEntries    int
	SetMaxListpackEntries  int
	SetMaxListpackValue    int
	ZSetMaxListpackEntries int
	ZSetMaxListpackValue   int
	StreamNodeMaxBytes     int
	StreamNodeMaxEntries   int
	StreamIdmpDuration     int // seconds
	StreamIdmpMaxSize      int
	HLLSparseMaxBytes      int

	MaxMemory                 uint64 // bytes; 0 is no limit
	MaxMemoryPolicy           string
	MaxMemorySamples          int
	MaxMemoryEvictionTenacity int
	MaxMemoryClients          Share
	LFUDecayTime              int // minutes
	LFULogFactor              int
	LazyServerDel             bool
	LazyUserFlush             bool
	ActiveDefrag              bool
	ActiveDefragCycleMax      int // percent of the time
	DisableTHP                bool

	NotifyKeyspaceEvents string // one letter per class, with "A" spelled out
	TrackingTableMaxKeys int
	BusyReplyThreshold   int // milliseconds
	ScriptMemoryLimit    int // bytes

	Save                    []string // seconds and changes in turn; see SavePoints
	DBFilename              string
	StopWritesOnBgsaveError bool
	ShutdownOnSigint        ShutdownOptions
	ShutdownOnSigterm       ShutdownOptions
	RDBSaveIncrementalFsync bool
	KeyLoadDelay            int // as RDBKeySaveDelay
	RDBVersion              int // 0 is the lowest that holds the data
	RDBCompression          bool
	RDBChecksum             bool
	RDBKeySaveDelay         int // microseconds a key; -n is one for every n keys

	AppendOnly                 bool
	AppendDirName              string
	AppendFilename             string
	AppendFsync                Fsync
	NoAppendFsyncOnRewrite     bool
	AutoAOFRewritePercentage   int
	AutoAOFRewriteMinSize      int // bytes
	AOFLoadTruncated           bool
	AOFLoadCorruptTailMaxSize  int // bytes
	AOFRewriteIncrementalFsync bool
	AOFTimestampEnabled        bool
	AOFUseRDBPreamble          bool
	AOFDisableAutoGC           bool
	LoadingEventsIntervalBytes int
	PropagationErrorBehavior   string

	ClusterEnabled                  bool
	Cluster                         Cluster
	ClusterAllowReadsWhenDown       bool
	ClusterAllowPubSubShardWhenDown bool
	ClusterSlotStats                SlotStats
	ClusterCompatibilitySampleRatio int // percent

	Replication Replication
	Sentinel    Sentinel

	Monitoring Monitoring

	stored map[string]string // settings without a field, once they were set
	named  map[string]bool
}

// OutputLimits bounds the unsent replies of each class of client.
type OutputLimits struct {
	Normal, Replica, PubSub OutputLimit
}

// OutputLimit closes a client whose unsent replies reach Hard bytes, or stay at
// Soft bytes or more for over SoftSeconds. A size of 0 is no limit.
type OutputLimit struct {
	Hard, Soft, SoftSeconds int
}

// Share is a number of bytes, or a percentage with its sign.
type Share string

// Of returns the bytes, where a percentage is of whole.
func (s Share) Of(whole int64) int64 {
	digits, percentage := strings.CutSuffix(string(s), "%")
	n, _ := strconv.ParseInt(digits, 10, 64) // It was checked when it was set.
	if percentage {
		return whole / 100 * n
	}
	return n
}

// OOMScoreMode is the value of oom-score-adj.
type OOMScoreMode int

// The modes. Those between the two named ones add to the score that the process started with.
const (
	OOMScoreUnchanged OOMScoreMode = iota
	oomScoreYes
	oomScoreRelative
	OOMScoreAbsolute
)

// Access says which clients may do something dangerous.
type Access int

// The values of the enable-* settings.
const (
	AccessNo Access = iota
	AccessYes
	AccessLocal
)

// Allows reports whether a client may proceed. A local client is one on a Unix
// socket or a loopback address.
func (a Access) Allows(local bool) bool {
	return a == AccessYes || a == AccessLocal && local
}

// Rename is one rename-command directive. Only the server knows its commands, so
// it checks the names, and cites Origin when one is wrong.
type Rename struct {
	From, To string // an empty To removes the command
	Origin   Origin
}

// User is one user directive. As with Rename, the server checks it.
type User struct {
	Words  []string // the whole line
	Origin Origin
}

// Notice is a line for the log about a setting that does less than it says.
type Notice string

// Default returns the settings of a server that was given none.
func Default() *Config {
	c := &Config{stored: map[string]string{}, named: map[string]bool{}}
	for _, s := range c.table() {
		if !s.value.hasField() {
			continue
		}
		// Only dir can fail, when the working directory is gone. It then stays empty,
		// which leaves paths relative.
		_, _ = s.value.set(s.arguments(s.preset))
	}
	return c
}

// Clone returns a copy that later changes to c do not reach.
func (c *Config) Clone() *Config {
	clone := *c
	clone.stored = maps.Clone(c.stored)
	clone.named = maps.Clone(c.named)
	return &clone
}

// Named reports whether a file, the command line or CONFIG SET gave a value,
// even the default one, for the setting whose main name this is.
func (c *Config) Named(name string) bool { return c.named[name] }

// Path resolves a file name against Dir. Redis changes its working directory
// instead, which a process with several servers cannot do.
func (c *Config) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.Dir, name)
}
