package command

import (
	"cmp"
	"regexp"
	"strings"
)

// Help returns the HELP subcommand of a container. Its text is made from the
// other subcommands' declarations.
func Help(since string, acl Category) *Spec {
	return &Spec{
		Name: "help", Since: since, Summary: "List the subcommands.", Arity: 2, Flags: Loading | Stale, ACL: acl,
		Run: func(c *Call) error { return c.ReplyHelp(c.Spec.Parent.Subcommands) },
	}
}

// ReplyHelp lists the subcommands of the command that was called.
func (c *Call) ReplyHelp(subcommands []*Spec) error {
	container := cmp.Or(c.Spec.Parent, c.Spec)
	argumentTypes := regexp.MustCompile(`:[a-z]+`)
	c.Reply.Array(1 + 2*len(subcommands))
	c.Reply.Status(strings.ToUpper(container.Name) + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, sub := range subcommands {
		c.Reply.Status(strings.TrimSpace(strings.ToUpper(sub.Name) + " " + argumentTypes.ReplaceAllString(sub.Syntax, "")))
		c.Reply.Status("    " + sub.Summary)
	}
	return nil
}
