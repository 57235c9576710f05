// Package transfer is the commands that move keys and function libraries between servers.
package transfer

import (
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/rdb"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/store"
)

const restoreSyntax = "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]"

type handlers struct {
	*executor.Executor
	dumper   rdb.Dumper
	oldest   rdb.Dumper // for effects
	restorer rdb.Restorer
	restored store.Key // not a local, which loading would move to the heap
	targets  targets
}

// Families returns the commands, which are in three of Redis's groups.
func Families(e *executor.Executor) []command.Family {
	h := &handlers{Executor: e, targets: targets{}}
	h.oldest.Format.Version, h.oldest.Compress = rdbcodec.VersionRedis70, true
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, func() {
		h.dumper.Format.Version, h.dumper.Compress = e.Config.RDBVersion, e.Config.RDBCompression
	})
	e.Hooks.Tick = append(e.Hooks.Tick, func() { h.targets.closeIdle(targetIdleMax) })
	e.Hooks.Stopped = append(e.Hooks.Stopped, func() { h.targets.closeIdle(0) })
	e.Info.Add(info.Stats, func(w *info.Writer) { w.Count("migrate_cached_sockets", len(h.targets)) })
	return []command.Family{h.keyCommands(), h.clusterCommands(), h.functionCommands()}
}

func (h *handlers) keyCommands() command.Family {
	moved := command.RW | command.Access | command.Delete
	return command.Family{Group: "generic", ACL: command.ACLKeyspace, Specs: []*command.Spec{{
		Name: "dump", Since: "2.6.0", Summary: "Reply with a key's value in the form that RESTORE takes.", Syntax: "key",
		Arity: 2, Flags: command.ReadOnly | command.OpensBoxes, Tips: []string{command.TipRandomOutput},
		Keys: command.KeyAt(1, command.RO|command.Access), Run: h.dump,
	}, {
		Name: "restore", Since: "2.6.0", Summary: "Create a key from a reply of DUMP.", Syntax: restoreSyntax,
		Arity: -4, Flags: command.Write | command.DenyOOM | command.Brief, ACL: command.ACLDangerous,
		Keys: command.KeyAt(1, command.OW|command.Update), Run: h.restore,
	}, {
		Name: "migrate", Since: "2.6.0", Summary: "Move keys to another server, while all clients wait.",
		Syntax: "host port:int <key|''> destination-db:int timeout:int [COPY] [REPLACE] " +
			"[AUTH password|AUTH2 username password] [KEYS key...]",
		Arity: -6, Flags: command.Write, ACL: command.ACLDangerous, Tips: []string{command.TipRandomOutput},
		Keys: command.KeyAt(3, moved).And(command.Keys{
			{Flags: moved | command.Incomplete, Index: -2, Keyword: "KEYS", Last: -1, Step: 1},
		}),
		FindKeys: func(args [][]byte, found []command.KeyRef) []command.KeyRef {
			first, end := migratedKeys(args)
			for position := first; position < end; position++ {
				found = append(found, command.KeyRef{Position: position, Flags: moved})
			}
			return found
		},
		Secrets: command.SecretsAfter(firstOption, map[string]int{"auth": 1, "auth2": 2}), Run: h.migrate,
	}}}
}

func (h *handlers) functionCommands() command.Family {
	return command.Family{Group: "scripting", ACL: command.ACLScripting, Specs: []*command.Spec{{
		Name: "function", Subcommands: []*command.Spec{{
			Name: "dump", Since: "7.0.0", Summary: "Reply with all libraries in the form that FUNCTION RESTORE takes.",
			Arity: 2, Flags: command.NoScript, Run: h.functionDump,
		}, {
			Name: "restore", Since: "7.0.0", Summary: "Load the libraries in a reply of FUNCTION DUMP, all or none.",
			Syntax: "serialized-value [FLUSH|APPEND|REPLACE]",
			Arity:  -3, Flags: command.Write | command.DenyOOM | command.NoScript,
			Tips: []string{command.TipAllShards, command.TipAllSucceeded}, Run: h.functionRestore,
		}},
	}}}
}

func (h *handlers) clusterCommands() command.Family {
	return command.Family{Group: "server", ACL: command.ACLKeyspace, Specs: []*command.Spec{{
		Name: "restore-asking", Since: "3.0.0", Summary: "RESTORE, as a cluster node sends it in a migration.", Syntax: restoreSyntax,
		Arity: -4, Flags: command.Write | command.DenyOOM | command.Asking | command.Brief, ACL: command.ACLDangerous,
		Keys: command.KeyAt(1, command.OW|command.Update), Run: h.restore,
	}}}
}
