package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/tests/harness"
)

// command is a command or subcommand, named as in COMMAND DOCS: "get", "xinfo|stream".
type command struct {
	name      string
	group     string
	flags     []string
	arguments []*argument
}

// argument is a node of a command's grammar.
type argument struct {
	name, kind, token                string
	optional, multiple, repeatsToken bool
	children                         []*argument
}

func (c *command) has(flag string) bool { return slices.Contains(c.flags, flag) }

// words returns the command's name as a client sends it.
func (c *command) words() []string { return strings.Split(strings.ToUpper(c.name), "|") }

// matches reports whether the list holds the command's group, its name or its container's.
func (c *command) matches(list []string) bool {
	container, _, _ := strings.Cut(c.name, "|")
	return slices.ContainsFunc(list, func(entry string) bool {
		entry = strings.ToLower(entry)
		return entry == c.group || entry == c.name || entry == container
	})
}

// isTestable keeps out whatever could hurt the run, or describes a server and not its data.
// Of the groups that manage a server, or whose values cannot be read back, only the listed commands are sent.
func (c *command) isTestable() bool {
	if c.matches([]string{"server", "connection", "cluster", "sentinel", "module", "array", "scripting"}) {
		return slices.Contains(strings.Fields(`dbsize flushdb flushall swapdb select echo ping hello reset
			client|tracking client|caching client|setname client|getname client|unblock
			command|getkeys command|getkeysandflags
			eval eval_ro evalsha evalsha_ro script|load script|exists script|flush
			fcall fcall_ro function|load function|delete function|flush`), c.name)
	}
	return !c.has("admin") && !strings.HasSuffix(c.name, "|help") && !slices.Contains(strings.Fields(
		"migrate wait waitaof dump restore object|freq object|idletime object|refcount"), c.name)
}

type table map[string]*command

// loadTable returns the testable commands that the subject has. Their grammar is the reference's:
// an option that the subject's own documents forget is then still tried, and the names that say
// which numbers are dangerous are known. Kermes's own commands have no reference, and so are never sent.
func loadTable(reference, subject *harness.Client, skip []string) (table, error) {
	subjectDocs, err := subject.Call("COMMAND", "DOCS")
	if err != nil {
		return nil, err
	}
	referenceDocs, err := reference.Call("COMMAND", "DOCS")
	if err != nil {
		return nil, err
	}
	offered, commands := table{}, table{}
	offered.addDocs(subjectDocs)
	commands.addDocs(referenceDocs)
	for name, c := range commands {
		info, err := reference.Call("COMMAND", "INFO", name)
		if err != nil {
			return nil, err
		}
		c.flags = info.Items[0].Items[2].Strings()
		if offered[name] == nil || !c.isTestable() || c.matches(skip) {
			delete(commands, name)
		}
	}
	return commands, nil
}

func (t table) addDocs(docs harness.Reply) {
	for pair := range slices.Chunk(docs.Items, 2) {
		name, doc := pair[0].Text, pair[1]
		if subcommands := doc.Field("subcommands"); len(subcommands.Items) > 0 {
			t.addDocs(subcommands)
			continue
		}
		t[name] = &command{name: name, group: doc.Field("group").Text, arguments: parseArguments(doc)}
	}
}

func parseArguments(doc harness.Reply) (arguments []*argument) {
	for _, item := range doc.Field("arguments").Items {
		flags := item.Field("flags").Strings()
		arguments = append(arguments, &argument{
			name: item.Field("name").Text, kind: item.Field("type").Text, token: item.Field("token").Text,
			optional: slices.Contains(flags, "optional"), multiple: slices.Contains(flags, "multiple"),
			repeatsToken: slices.Contains(flags, "multiple_token"), children: parseArguments(item),
		})
	}
	return arguments
}

// find returns the command that a command line starts with, or an empty one.
func (t table) find(args []string) *command {
	if len(args) > 0 {
		if c := t[strings.ToLower(args[0])]; c != nil {
			return c
		}
	}
	if len(args) > 1 {
		if c := t[strings.ToLower(args[0]+"|"+args[1])]; c != nil {
			return c
		}
	}
	return &command{}
}

// choose returns the commands that match the list, or all for an empty one, in a fixed order.
func (t table) choose(list []string) ([]*command, error) {
	all := slices.SortedFunc(maps.Values(t), func(a, b *command) int { return strings.Compare(a.name, b.name) })
	for _, entry := range list {
		if !slices.ContainsFunc(all, func(c *command) bool { return c.matches([]string{entry}) }) {
			return nil, fmt.Errorf("%q is neither a group nor a command that the server has and that can be tested", entry)
		}
	}
	return slices.DeleteFunc(all, func(c *command) bool { return len(list) > 0 && !c.matches(list) }), nil
}
