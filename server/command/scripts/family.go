// Package scripts is EVAL, FCALL and the commands that manage what they run.
package scripts

import (
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

// Family returns the commands, and gives the executor its Scripts.
func Family(e *executor.Executor) command.Family {
	h := &host{Executor: e}
	e.Scripts = scripting.New(h, info.RedisVersion)
	e.Hooks.ScriptFlags = h.flagsOf
	e.Hooks.CountedBytes = append(e.Hooks.CountedBytes,
		executor.Gauge{Name: "lua.caches", Bytes: func() int { return e.Scripts.Stats().ScriptBytes }},
		executor.Gauge{Name: "functions.caches", Bytes: func() int { return e.Scripts.Stats().LibraryBytes }})
	e.Info.Add(info.Memory, h.reportMemory)
	e.Info.Add(info.Stats, func(w *info.Writer) { w.Int("evicted_scripts", e.Scripts.Stats().EvictedScripts) })
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, e.Scripts.ResetStats)
	e.Hooks.Debug = append(e.Hooks.Debug, &command.Spec{
		Name: "set-disable-deny-scripts", Summary: "With 1, let scripts call administrative commands.", Syntax: "<0|1>", Arity: 3,
		Run: h.allowAdmin,
	})
	return command.Family{Group: "scripting", ACL: command.ACLScripting, Collections: true, Specs: []*command.Spec{
		caller("eval", "2.6.0", "Run a Lua script.", "script", 0, h.eval),
		caller("eval_ro", "7.0.0", "Run a Lua script that may not write.", "script", command.ReadOnly, h.eval),
		caller("evalsha", "2.6.0", "Run a cached script by its digest.", "sha1", 0, h.evalSHA),
		caller("evalsha_ro", "7.0.0", "Run a cached script that may not write.", "sha1", command.ReadOnly, h.evalSHA),
		caller("fcall", "7.0.0", "Run a function.", "function", 0, h.fcall),
		caller("fcall_ro", "7.0.0", "Run a function that is flagged no-writes.", "function", command.ReadOnly, h.fcall),
		{Name: "script", Since: "2.6.0", Summary: "Manage cached scripts.", Arity: -2, Subcommands: h.scriptSpecs()},
		{Name: "function", Since: "7.0.0", Summary: "Manage libraries of functions.", Arity: -2, Subcommands: h.functionSpecs()},
	}}
}

func caller(name, since, summary, subject string, flags command.Flags, run func(*command.Call) error) *command.Spec {
	access := command.RW | command.Access | command.Update
	if flags&command.ReadOnly != 0 {
		access = command.RO | command.Access
	}
	return &command.Spec{
		Name: name, Since: since, Summary: summary, Syntax: subject + " numkeys:int [key...] [arg...]", Arity: -3,
		Flags: flags | command.NoScript | command.Stale | command.SkipMonitor | command.NoMandatoryKeys,
		Keys:  command.KeysCountedAt(2, access), Run: run,
	}
}

const (
	flushSyntax      = "[ASYNC|SYNC]"
	tipOneSucceeded  = "response_policy:one_succeeded"
	tipAllAreTrue    = "response_policy:agg_logical_and"
	allowedWhileBusy = command.NoScript | command.AllowBusy
)

func (h *host) scriptSpecs() []*command.Spec {
	everywhere := []string{command.TipAllNodes, command.TipAllSucceeded}
	return []*command.Spec{{
		Name: "load", Since: "2.6.0", Summary: "Compile and keep a script, and reply with its digest.", Syntax: "script",
		Arity: 3, Flags: command.NoScript | command.Stale, Tips: everywhere, Run: h.scriptLoad,
	}, {
		Name: "exists", Since: "2.6.0", Summary: "Say which of these scripts are cached.", Syntax: "sha1...",
		Arity: -3, Flags: command.NoScript, Tips: []string{command.TipAllShards, tipAllAreTrue}, Run: h.scriptExists,
	}, {
		Name: "flush", Since: "2.6.0", Summary: "Forget all cached scripts.", Syntax: flushSyntax,
		Arity: -2, Flags: command.NoScript, Tips: everywhere, Run: h.scriptFlush,
	}, {
		Name: "kill", Since: "2.6.0", Summary: "End the running script, unless it has written.",
		Arity: 2, Flags: allowedWhileBusy, Tips: []string{command.TipAllShards, tipOneSucceeded},
		Run: func(c *command.Call) error { return h.kill(c, false) },
	}, {
		Name: "debug", Since: "3.2.0", Summary: "With SYNC, step through the next EVAL while no other client is served.", Syntax: "<YES|SYNC|NO>",
		Arity: 3, Flags: command.NoScript, Run: h.scriptDebug,
	}, command.Help("5.0.0", 0)}
}

func (h *host) functionSpecs() []*command.Spec {
	const write = command.Write | command.NoScript
	everywhere := []string{command.TipAllShards, command.TipAllSucceeded}
	return []*command.Spec{{
		Name: "load", Since: "7.0.0", Summary: "Add a library, and reply with its name.", Syntax: "[REPLACE] function-code",
		Arity: -3, Flags: write | command.DenyOOM, Tips: everywhere, Run: h.functionLoad,
	}, {
		Name: "delete", Since: "7.0.0", Summary: "Remove a library and its functions.", Syntax: "library-name",
		Arity: 3, Flags: write, Tips: everywhere, Run: h.functionDelete,
	}, {
		Name: "flush", Since: "7.0.0", Summary: "Remove all libraries.", Syntax: flushSyntax,
		Arity: -2, Flags: write, Tips: everywhere, Run: h.functionFlush,
	}, {
		Name: "list", Since: "7.0.0", Summary: "Describe the libraries.", Syntax: "[LIBRARYNAME library-name-pattern] [WITHCODE]",
		Arity: -2, Flags: command.NoScript, Tips: []string{command.TipRandomOrder}, Run: h.functionList,
	}, {
		Name: "stats", Since: "7.0.0", Summary: "Describe the running function, and count all.",
		Arity: 2, Flags: allowedWhileBusy, Tips: []string{command.TipRandomOutput, command.TipAllShards, command.TipSpecialReply},
		Run: h.functionStats,
	}, {
		Name: "kill", Since: "7.0.0", Summary: "End the running function, unless it has written.",
		Arity: 2, Flags: allowedWhileBusy, Tips: []string{command.TipAllShards, tipOneSucceeded},
		Run: func(c *command.Call) error { return h.kill(c, true) },
	}, command.Help("7.0.0", 0)}
}

func (h *host) reportMemory(w *info.Writer) {
	stats := h.Scripts.Stats()
	w.Count("used_memory_scripts_eval", stats.ScriptBytes)
	w.Count("number_of_cached_scripts", stats.Scripts)
	w.Count("number_of_functions", stats.Functions)
	w.Count("number_of_libraries", stats.Libraries)
	w.Count("used_memory_functions", stats.LibraryBytes)
	w.Size("used_memory_scripts", int64(stats.ScriptBytes+stats.LibraryBytes))
}

// validFlush reports whether a FLUSH has at most the word ASYNC or SYNC. They
// mean the same, since the collector frees the memory.
func validFlush(c *command.Call) bool {
	return len(c.Args) == 2 || len(c.Args) == 3 && (command.Is(c.Args[2], "async") || command.Is(c.Args[2], "sync"))
}
