package server

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/command/admin"
	"github.com/kermes-db/kermes/server/command/bitmaps"
	"github.com/kermes-db/kermes/server/command/caching"
	"github.com/kermes-db/kermes/server/command/connection"
	"github.com/kermes-db/kermes/server/command/debug"
	"github.com/kermes-db/kermes/server/command/geo"
	"github.com/kermes-db/kermes/server/command/hashes"
	"github.com/kermes-db/kermes/server/command/hyperloglog"
	"github.com/kermes-db/kermes/server/command/insights"
	"github.com/kermes-db/kermes/server/command/introspection"
	"github.com/kermes-db/kermes/server/command/keyspace"
	"github.com/kermes-db/kermes/server/command/leases"
	"github.com/kermes-db/kermes/server/command/lists"
	"github.com/kermes-db/kermes/server/command/memory"
	"github.com/kermes-db/kermes/server/command/messaging"
	"github.com/kermes-db/kermes/server/command/profiling"
	"github.com/kermes-db/kermes/server/command/purge"
	"github.com/kermes-db/kermes/server/command/saving"
	"github.com/kermes-db/kermes/server/command/scripts"
	"github.com/kermes-db/kermes/server/command/sets"
	"github.com/kermes-db/kermes/server/command/slots"
	"github.com/kermes-db/kermes/server/command/sorting"
	"github.com/kermes-db/kermes/server/command/standalone"
	"github.com/kermes-db/kermes/server/command/streams"
	"github.com/kermes-db/kermes/server/command/strings"
	"github.com/kermes-db/kermes/server/command/transactions"
	"github.com/kermes-db/kermes/server/command/transfer"
	"github.com/kermes-db/kermes/server/command/users"
	"github.com/kermes-db/kermes/server/command/zsets"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/persistence"
	"github.com/kermes-db/kermes/server/roles"
	"github.com/kermes-db/kermes/server/snapshots"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/str"
	"github.com/kermes-db/kermes/store/stream"
	"github.com/kermes-db/kermes/store/zset"
)

func valueTypes() []store.Type {
	return []store.Type{
		hash.Type{},
		list.Type{},
		set.Type{},
		str.Type{},
		stream.Type{},
		zset.Type{},
	}
}

func families(e *executor.Executor, p *process, saver *snapshots.Saver, keeper *persistence.Keeper, node *roles.Node) []command.Family {
	return slices.Concat([]command.Family{
		// These come first: others add to their subcommands and to their sections of INFO.
		admin.Family(e, p),
		connection.Family(e),
		debug.Family(e),
		introspection.Family(e.Commands),

		caching.Family(e),
		bitmaps.Family(),
		hyperloglog.Family(),
		geo.Family(),
		keyspace.Databases(saver.AfterFlushAll),
		hashes.Family(),
		insights.Family(p.web.Observer),
		keeper.Family(),
		keyspace.Family(),
		leases.Family(e),
		lists.Family(),
		memory.Family(e),
		messaging.Family(e),
		profiling.Family(e),
		purge.Family(e),
		saving.Family(e, saver),
		scripts.Family(e),
		sets.Family(),
		sorting.Family(e),
		streams.Family(),
		p.bus.Family(),
		slots.Family(e),
		standalone.Modules(),
		strings.Family(),
		transactions.Family(e),
		users.Family(e),
		zsets.Family(),
	}, transfer.Families(e), node.Families())
}
