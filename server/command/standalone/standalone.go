// Package standalone is the commands with which clients find out that a server has no modules.
package standalone

import "github.com/kermes-db/kermes/server/command"

// Modules returns the MODULE command.
func Modules() command.Family {
	const changes = command.Admin | command.NoScript | command.NoAsyncLoading
	refuse := func(*command.Call) error { return command.Error("ERR Kermes cannot load modules") }
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "module", Since: "4.0.0", Summary: "Ask about modules, which Kermes does not have.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "list", Since: "4.0.0", Summary: "List the loaded modules: none.",
			Arity: 2, Flags: command.Admin | command.NoScript, Tips: []string{command.TipRandomOrder},
			Run: func(c *command.Call) error {
				c.Reply.Array(0)
				return nil
			},
		}, {
			Name: "load", Since: "4.0.0", Summary: "Refused.", Syntax: "path [arg...]", Arity: -3, Flags: changes, Run: refuse,
		}, {
			Name: "loadex", Since: "7.0.0", Summary: "Refused.", Syntax: "path [arg...]", Arity: -3, Flags: changes, Run: refuse,
		}, {
			Name: "unload", Since: "4.0.0", Summary: "Refused.", Syntax: "name", Arity: 3, Flags: changes, Run: refuse,
		}, command.Help("5.0.0", 0)},
	}}}
}
