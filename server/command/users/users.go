// Package users is the ACL command, and the users that a server starts with.
package users

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
)

type handlers struct {
	*executor.Executor
	requirePass string // the setting, when it was last applied
}

// Family returns the commands.
func Family(e *executor.Executor) command.Family {
	const (
		anyone     = command.NoScript | command.Loading | command.Stale
		privileged = anyone | command.Admin
	)
	h := &handlers{Executor: e, requirePass: e.Config.RequirePass}
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, h.followSettings)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { clear(e.Denials.Totals[:]) })
	e.Info.Add(info.Stats, h.report)
	everywhere, afterName := []string{command.TipAllNodes, command.TipAllSucceeded}, command.SecretsFrom(2)
	return command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "acl", Since: "6.0.0", Summary: "Manage users and what they may do.", Arity: -2,
		Subcommands: []*command.Spec{{
			Name: "cat", Since: "6.0.0", Summary: "List the categories, or the commands in one.", Syntax: "[category]",
			Arity: -2, Flags: anyone, Run: h.categories,
		}, {
			Name: "deluser", Since: "6.0.0", Summary: "Remove users and close their connections.", Syntax: "username...",
			Arity: -3, Flags: privileged, Tips: everywhere, Secrets: afterName, Run: h.deleteUsers,
		}, {
			Name: "dryrun", Since: "7.0.0", Summary: "Say whether a user may make a call, without making it.",
			Syntax: "username command [arg...]", Arity: -4, Flags: privileged, Secrets: h.dryRunSecrets, Run: h.dryRun,
		}, {
			Name: "genpass", Since: "6.0.0", Summary: "Reply with a random password, of 256 bits by default.", Syntax: "[bits:int]",
			Arity: -2, Flags: anyone, Run: generatePassword,
		}, {
			Name: "getuser", Since: "6.0.0", Summary: "Describe a user.", Syntax: "username",
			Arity: 3, Flags: privileged, Secrets: afterName, Run: h.getUser,
		}, {
			Name: "list", Since: "6.0.0", Summary: "Describe all users, as lines of an ACL file.",
			Arity: 2, Flags: privileged, Run: h.listBy((*acl.User).String),
		}, {
			Name: "load", Since: "6.0.0", Summary: "Replace the users with those of the ACL file.",
			Arity: 2, Flags: privileged, Run: h.load,
		}, {
			Name: "log", Since: "6.0.0", Summary: "List the latest denials, or forget them.", Syntax: "[count:int|RESET]",
			Arity: -2, Flags: privileged, Run: h.log,
		}, {
			Name: "save", Since: "6.0.0", Summary: "Write the users to the ACL file.",
			Arity: 2, Flags: privileged, Tips: everywhere, Run: h.save,
		}, {
			Name: "setuser", Since: "6.0.0", Summary: "Create or change a user, by all the rules or none.", Syntax: "username [rule...]",
			Arity: -3, Flags: privileged, Tips: everywhere, Secrets: afterName, Run: h.setUser,
		}, {
			Name: "users", Since: "6.0.0", Summary: "List the users' names.",
			Arity: 2, Flags: privileged, Run: h.listBy(func(u *acl.User) string { return u.Name }),
		}, {
			Name: "whoami", Since: "6.0.0", Summary: "Reply with this connection's user.",
			Arity: 2, Flags: anyone, Run: h.whoAmI,
		}, command.Help("6.0.0", 0)},
	}}}
}

func (h *handlers) followSettings() {
	h.Users.AllChannels = h.Config.ACLPubSubDefault == allChannels
	if h.requirePass != h.Config.RequirePass {
		h.requirePass = h.Config.RequirePass
		h.Users.Default.SetOnlyPassword(h.requirePass)
		h.FollowUsers()
	}
}

func (h *handlers) report(w *info.Writer) {
	totals := &h.Denials.Totals
	w.Int("acl_access_denied_auth", totals[acl.DeniedLogin])
	w.Int("acl_access_denied_cmd", totals[acl.DeniedCommand])
	w.Int("acl_access_denied_key", totals[acl.DeniedKey])
	w.Int("acl_access_denied_channel", totals[acl.DeniedChannel])
	w.Int("acl_access_denied_tls_cert", totals[acl.DeniedCertificate])
}

func replyStrings(c *command.Call, list []string) {
	c.Reply.Array(len(list))
	for _, text := range list {
		c.Reply.BulkString(text)
	}
}

// quotedBytesMax is how much of a name an error repeats.
const quotedBytesMax = 128

func quoted(name []byte) string { return "'" + command.Excerpt(name, quotedBytesMax) + "'" }

func (h *handlers) categories(c *command.Call) error {
	if len(c.Args) == 2 {
		replyStrings(c, (^command.Category(0)).Names())
		return nil
	}
	if len(c.Args) > 3 {
		return c.SubcommandError()
	}
	category, found := command.CategoryNamed(string(c.Args[2]))
	if !found {
		return command.Error("ERR Unknown category " + quoted(c.Args[2]))
	}
	var names []string
	for _, spec := range h.Commands.ByID() {
		if spec.ACL&category != 0 {
			names = append(names, spec.FullName)
		}
	}
	replyStrings(c, names)
	return nil
}

func (h *handlers) setUser(c *command.Call) error {
	var rules []string
	for _, rule := range c.Args[3:] {
		rules = append(rules, string(rule))
	}
	if err := h.Users.Set(string(c.Args[2]), rules); err != nil {
		return err
	}
	h.FollowUsers()
	return c.ReplyOK()
}

func (h *handlers) deleteUsers(c *command.Call) error {
	if slices.ContainsFunc(c.Args[2:], func(name []byte) bool { return string(name) == acl.DefaultName }) {
		return command.Error("ERR The 'default' user cannot be removed")
	}
	deleted := 0
	for _, name := range c.Args[2:] {
		if h.Users.Delete(string(name)) {
			deleted++
		}
	}
	h.FollowUsers()
	return c.ReplyInt(deleted)
}

func (h *handlers) listBy(describe func(*acl.User) string) func(*command.Call) error {
	return func(c *command.Call) error {
		var lines []string
		for _, u := range h.Users.All() {
			lines = append(lines, describe(u))
		}
		replyStrings(c, lines)
		return nil
	}
}

func (h *handlers) whoAmI(c *command.Call) error {
	c.Reply.BulkString(h.Connection().User.Name)
	return nil
}

func (h *handlers) getUser(c *command.Call) error {
	u, w := h.Users.Find(string(c.Args[2])), c.Reply
	if u == nil {
		return c.ReplyNull()
	}
	describe := func(s *acl.Selector) {
		w.BulkString("commands")
		w.BulkString(strings.Join(s.CommandRules(), " "))
		w.BulkString("keys")
		w.BulkString(strings.Join(s.KeyRules(), " "))
		w.BulkString("channels")
		w.BulkString(strings.Join(s.ChannelRules(), " "))
	}
	flags, selectors := u.Flags(), u.Selectors()
	w.Map(6)
	w.BulkString("flags")
	w.Set(len(flags))
	for _, flag := range flags {
		w.BulkString(flag)
	}
	w.BulkString("passwords")
	replyStrings(c, u.PasswordHashes())
	describe(selectors[0])
	w.BulkString("selectors")
	w.Array(len(selectors) - 1)
	for _, s := range selectors[1:] {
		w.Map(3)
		describe(s)
	}
	return nil
}

// triedAt is where the call that ACL DRYRUN tries begins.
const triedAt = 3

func (h *handlers) dryRun(c *command.Call) error {
	u, args := h.Users.Find(string(c.Args[2])), c.Args[triedAt:]
	spec := h.Commands.Resolve(args)
	switch {
	case u == nil:
		return command.Error("ERR User " + quoted(c.Args[2]) + " not found")
	case spec == nil:
		return command.Error("ERR Command " + quoted(args[0]) + " not found")
	case !spec.Accepts(len(args)):
		return spec.ArityError()
	}
	if verdict := u.Check(spec, args); verdict.Reason != acl.Allowed {
		c.Reply.BulkString(verdict.Detail(u, spec, args))
		return nil
	}
	return c.ReplyOK()
}

// dryRunSecrets hides all arguments of a tried command that can have secrets.
func (h *handlers) dryRunSecrets(args [][]byte) []int {
	if len(args) > triedAt {
		if spec := h.Commands.Resolve(args[triedAt:]); spec != nil && spec.Secrets != nil {
			return command.SecretsFrom(triedAt + 1)(args)
		}
	}
	return nil
}

func generatePassword(c *command.Call) (err error) {
	const bitsMax, bitsPerDigit = 4096, 4
	bits := int64(256)
	if len(c.Args) > 3 {
		return c.SubcommandError()
	}
	if len(c.Args) == 3 {
		if bits, err = command.Int(c.Args[2]); err != nil {
			return err
		}
	}
	if bits <= 0 || bits > bitsMax {
		return command.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	random := make([]byte, (bits+7)/8)
	rand.Read(random)
	c.Reply.BulkString(hex.EncodeToString(random)[:(bits+bitsPerDigit-1)/bitsPerDigit])
	return nil
}

func (h *handlers) log(c *command.Call) (err error) {
	count := int64(10)
	switch {
	case len(c.Args) > 3:
		return c.SubcommandError()
	case len(c.Args) == 2:
	case command.Is(c.Args[2], "reset"):
		h.Denials.Entries = nil
		return c.ReplyOK()
	default:
		if count, err = command.Int(c.Args[2]); err != nil {
			return err
		}
	}
	entries, w := h.Denials.Entries, c.Reply
	entries = entries[len(entries)-int(min(max(count, 0), int64(len(entries)))):]
	text := func(name, value string) {
		w.BulkString(name)
		w.BulkString(value)
	}
	integer := func(name string, value int64) {
		w.BulkString(name)
		w.Int(value)
	}
	w.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		w.Map(10)
		integer("count", entry.Count)
		text("reason", entry.Reason.String())
		text("context", string(entry.Context))
		text("object", entry.Object)
		text("username", entry.Username)
		w.BulkString("age-seconds")
		w.Double(float64(max(c.Now()-entry.Updated, 0)) / 1000)
		text("client-info", entry.Client)
		integer("entry-id", entry.ID)
		integer("timestamp-created", entry.Created)
		integer("timestamp-last-updated", entry.Updated)
	}
	return nil
}
