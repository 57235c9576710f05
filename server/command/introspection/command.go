// Package introspection is COMMAND, which reads out the commands' declarations.
package introspection

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
)

type handlers struct{ table *command.Table }

// Family returns COMMAND for the commands in table, including those added later.
func Family(table *command.Table) command.Family {
	const anyState = command.Loading | command.Stale
	h, unordered := handlers{table}, []string{command.TipRandomOrder}
	return command.Family{Group: "server", ACL: command.ACLConnection, Specs: []*command.Spec{{
		Name: "command", Since: "2.8.13", Summary: "Describe every command.",
		Arity: -1, Flags: anyState, Tips: unordered, Run: h.info,
		Subcommands: []*command.Spec{{
			Name: "count", Since: "2.8.13", Summary: "Count the commands.",
			Arity: 2, Flags: anyState, Run: h.count,
		}, {
			Name: "list", Since: "7.0.0", Summary: "List the names of commands and subcommands.",
			Syntax: "[FILTERBY <MODULE module-name|ACLCAT category|PATTERN pattern:pattern>]",
			Arity:  -2, Flags: anyState, Tips: unordered, Run: h.list,
		}, {
			Name: "info", Since: "2.8.13", Summary: "Give the arity, flags and key positions of some or all commands.",
			Syntax: "[command-name...]",
			Arity:  -2, Flags: anyState, Tips: unordered, Run: h.info,
		}, {
			Name: "docs", Since: "7.0.0", Summary: "Give the purpose and arguments of some or all commands.",
			Syntax: "[command-name...]",
			Arity:  -2, Flags: anyState, Tips: unordered, Run: h.docs,
		}, {
			Name: "getkeys", Since: "2.8.13", Summary: "Pick out the keys of a call.", Syntax: "command [arg...]",
			Arity: -3, Flags: anyState, Run: h.getKeys,
		}, {
			Name: "getkeysandflags", Since: "7.0.0", Summary: "Pick out the keys of a call, and what it does with each.",
			Syntax: "command [arg...]",
			Arity:  -3, Flags: anyState, Run: h.getKeysAndFlags,
		}, command.Help("5.0.0", 0)},
	}}}
}

// named returns the commands that a call asks about, with nil for an unknown one.
func (h handlers) named(c *command.Call) []*command.Spec {
	if len(c.Args) <= 2 {
		return slices.Collect(h.table.All)
	}
	specs := make([]*command.Spec, len(c.Args)-2)
	for i, fullName := range c.Args[2:] {
		specs[i] = h.table.FindFull(fullName)
	}
	return specs
}

func (h handlers) count(c *command.Call) error { return c.ReplyInt(len(slices.Collect(h.table.All))) }

func (h handlers) list(c *command.Call) error {
	wanted, err := parseFilter(c.Args[2:])
	if err != nil {
		return err
	}
	header, count := c.Reply.Defer(), 0
	for spec := range h.table.WithSubcommands {
		if wanted(spec) {
			c.Reply.BulkString(spec.FullName)
			count++
		}
	}
	c.Reply.SetArray(header, count)
	return nil
}

func parseFilter(args [][]byte) (func(*command.Spec) bool, error) {
	wanted := func(*command.Spec) bool { return true }
	for ; len(args) > 0; args = args[3:] {
		if len(args) != 3 || !command.Is(args[0], "filterby") {
			return nil, command.ErrSyntax
		}
		switch kind, value := args[1], args[2]; {
		case command.Is(kind, "module"):
			wanted = func(*command.Spec) bool { return false }
		case command.Is(kind, "aclcat"):
			wanted = func(s *command.Spec) bool {
				return slices.ContainsFunc(s.ACL.Names(), func(name string) bool { return command.Is(value, name) })
			}
		case command.Is(kind, "pattern"):
			wanted = func(s *command.Spec) bool { return glob.MatchFold(value, []byte(s.FullName)) }
		default:
			return nil, command.ErrSyntax
		}
	}
	return wanted, nil
}

func (h handlers) keysOf(args [][]byte) ([]command.KeyRef, error) {
	spec := h.table.Resolve(args)
	switch {
	case spec == nil:
		return nil, command.Error("ERR Invalid command specified")
	case !slices.ContainsFunc(spec.Keys, func(k command.KeySpec) bool { return k.Flags&command.NotKey == 0 }):
		return nil, command.Error("ERR The command has no key arguments")
	case !spec.Accepts(len(args)):
		return nil, command.Error("ERR Invalid number of arguments specified for command")
	}
	keys, ok := spec.KeysOf(args, nil)
	if ok && len(keys) > 0 {
		return keys, nil
	}
	if spec.Flags&command.NoMandatoryKeys == 0 {
		return nil, command.Error("ERR Invalid arguments specified for command")
	}
	return nil, nil
}

func (h handlers) getKeys(c *command.Call) error { return h.replyKeys(c, false) }

func (h handlers) getKeysAndFlags(c *command.Call) error { return h.replyKeys(c, true) }

func (h handlers) replyKeys(c *command.Call, withFlags bool) error {
	args := c.Args[2:]
	keys, err := h.keysOf(args)
	if err != nil {
		return err
	}
	c.Reply.Array(len(keys))
	for _, key := range keys {
		if withFlags {
			c.Reply.Array(2)
		}
		c.Reply.Bulk(args[key.Position])
		if withFlags {
			writeFlags(c.Reply, "", key.Flags.Names())
		}
	}
	return nil
}

func writeFlags(w *resp.Writer, prefix string, names []string) {
	w.Set(len(names))
	for _, name := range names {
		w.Status(prefix + name)
	}
}

func writeText(w *resp.Writer, name, value string) {
	w.BulkString(name)
	w.BulkString(value)
}

func writeInt(w *resp.Writer, name string, value int) {
	w.BulkString(name)
	w.Int(int64(value))
}
