// Package command is what a command is: its declaration, and the call that its
// handler gets. The commands themselves are in one package for each family.
package command

// Spec declares a command once. Dispatch, arity errors, prefetching, key
// extraction and COMMAND all read it.
type Spec struct {
	Name    string // in lower case; a subcommand has only its own word here
	Since   string // the Redis version that brought it, or Kermes's for a command of its own
	Summary string
	Syntax  string // the arguments, in the grammar of package syntax
	// Arity counts the name too. A negative one is a minimum.
	Arity int
	Flags Flags
	// ACL need not list what follows from Flags or from the Family.
	ACL  Category
	Tips []string
	Keys Keys
	// FindKeys replaces Keys for finding the keys of one call, where Keys cannot
	// say it all. The arity has been checked, but nothing else.
	FindKeys func(args [][]byte, found []KeyRef) []KeyRef
	// Member is the position of an argument that is looked up in the first key's
	// value, so that it can be prefetched.
	Member int
	// Channels says which arguments need a channel permission.
	Channels ChannelArgs
	// Secrets lists the positions that Redacted hides. They may lie past the end.
	Secrets func(args [][]byte) []int

	// Run replies and returns nil, or returns an error without having replied.
	// The number of arguments has been checked. A container has Subcommands, and
	// a Run only if it means something alone. Families may each declare the same
	// container, to add subcommands to it.
	Run         func(*Call) error
	Subcommands []*Spec

	// The rest is filled in by Table.Add.

	ID       int    // its place in Table.ByID
	FullName string // "object|encoding"
	Group    string
	Parent   *Spec
	Stats    Stats

	prefetch prefetchPlan
}

// ChannelArgs says which of a command's arguments are channels.
type ChannelArgs uint8

// The ways to name channels.
const (
	NoChannels ChannelArgs = iota
	FirstIsChannel
	AllAreChannels
	AllArePatterns
)

// Accepts reports whether a call may have that many arguments, the name included.
func (s *Spec) Accepts(argCount int) bool {
	return argCount == s.Arity || s.Arity < 0 && argCount >= -s.Arity
}

// Family is the commands of one group of Redis's documentation.
type Family struct {
	Group string
	// ACL is the categories that all of them are in.
	ACL Category
	// Collections says that their keys hold values worth prefetching.
	Collections bool
	Specs       []*Spec
}

// Flags say how a command behaves.
type Flags uint32

// The flags that COMMAND shows, in its order, and then ours.
const (
	Write Flags = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	PubSub
	NoScript
	Blocking
	Loading
	Stale
	SkipMonitor
	SkipSlowlog
	Asking
	Fast
	NoAuth
	NoMandatoryKeys
	NoAsyncLoading
	NoMulti
	MovableKeys // set by Table.Add
	AllowBusy

	// MayReplicate marks a command that has effects without being Write.
	MayReplicate
	// Protected marks a command that enable-debug-command guards.
	Protected
	// Unqueued marks a command that runs at once inside MULTI.
	Unqueued
	// WhileSubscribed marks a command that a RESP2 subscriber may send.
	WhileSubscribed
	// RepliesByPush marks a command whose replies CLIENT REPLY does not suppress.
	RepliesByPush
	// Brief marks a command that is over in well under a microsecond with a few
	// arguments and a short reply, though Redis does not call it Fast. Few of its calls are timed.
	Brief
	// WakesNobody marks a write that cannot give a blocked client anything to do.
	WakesNobody
	// Tracked marks a command whose keys client tracking remembers, though it is not ReadOnly.
	Tracked
	// KeepsLeases marks a write that voids no lease unless it changes the key.
	KeepsLeases
	// OpensBoxes marks a command whose values are worth prefetching, though not all of its Family's are.
	OpensBoxes
)

// Names lists the flags that COMMAND shows.
func (f Flags) Names() []string {
	return namesOf(uint32(f), "write", "readonly", "denyoom", "admin", "pubsub", "noscript", "blocking",
		"loading", "stale", "skip_monitor", "skip_slowlog", "asking", "fast", "no_auth",
		"no_mandatory_keys", "no_async_loading", "no_multi", "movablekeys", "allow_busy")
}

func namesOf(set uint32, names ...string) []string {
	var chosen []string
	for i, name := range names {
		if set>>i&1 != 0 {
			chosen = append(chosen, name)
		}
	}
	return chosen
}

// Category is a set of ACL categories.
type Category uint32

// The categories, in Redis's order.
const (
	ACLKeyspace Category = 1 << iota
	ACLRead
	ACLWrite
	ACLSet
	ACLSortedSet
	ACLList
	ACLHash
	ACLString
	ACLArray
	ACLBitmap
	ACLHyperLogLog
	ACLGeo
	ACLStream
	ACLPubSub
	ACLAdmin
	ACLFast
	ACLSlow
	ACLBlocking
	ACLDangerous
	ACLConnection
	ACLTransaction
	ACLScripting
)

// Names lists the categories, without their "@".
func (c Category) Names() []string {
	return namesOf(uint32(c), "keyspace", "read", "write", "set", "sortedset", "list", "hash", "string",
		"array", "bitmap", "hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking",
		"dangerous", "connection", "transaction", "scripting")
}

// CategoryNamed finds a category by its name in any letter case.
func CategoryNamed(name string) (Category, bool) {
	for i, known := range (^Category(0)).Names() {
		if Is([]byte(name), known) {
			return 1 << i, true
		}
	}
	return 0, false
}

// withImplied adds the categories that follow from a command's flags.
func (c Category) withImplied(flags Flags) Category {
	for _, rule := range [...]struct {
		flag     Flags
		category Category
	}{
		{Write, ACLWrite}, {Admin, ACLAdmin | ACLDangerous}, {PubSub, ACLPubSub},
		{Fast, ACLFast}, {Blocking, ACLBlocking},
	} {
		if flags&rule.flag != 0 {
			c |= rule.category
		}
	}
	if flags&ReadOnly != 0 && c&ACLScripting == 0 {
		c |= ACLRead
	}
	if c&ACLFast == 0 {
		c |= ACLSlow
	}
	return c
}

// The tips that tell cluster clients how to route a command and merge its replies.
const (
	TipRandomOutput = "nondeterministic_output"
	TipRandomOrder  = "nondeterministic_output_order"
	TipAllShards    = "request_policy:all_shards"
	TipAllNodes     = "request_policy:all_nodes"
	TipMultiShard   = "request_policy:multi_shard"
	TipAllSucceeded = "response_policy:all_succeeded"
	TipSum          = "response_policy:agg_sum"
	TipSpecialReply = "response_policy:special"
)
