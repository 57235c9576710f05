package sentinel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
)

// periodMax is 35,000 years, and leaves room to multiply.
const periodMax Millis = 1 << 50

// Field is a name with its value as text.
type Field struct{ Name, Value string }

// Timings are the protocol's periods, which SENTINEL DEBUG can change.
type Timings struct {
	InfoPeriod, PingPeriod, AskPeriod, PublishPeriod Millis
	DefaultDownAfter, DefaultFailoverTimeout         Millis
	TiltTrigger, TiltPeriod                          Millis
	ReplicaReconfTimeout, MinLinkReconnectPeriod     Millis
	ElectionTimeout                                  Millis
	ScriptMaxRuntime, ScriptRetryDelay               Millis
}

type timing struct {
	name   string
	value  *Millis
	preset Millis
}

func (t *Timings) table() []timing {
	return []timing{
		{"INFO-PERIOD", &t.InfoPeriod, 10_000},
		{"PING-PERIOD", &t.PingPeriod, 1000},
		{"ASK-PERIOD", &t.AskPeriod, 1000},
		{"PUBLISH-PERIOD", &t.PublishPeriod, 2000},
		{"DEFAULT-DOWN-AFTER", &t.DefaultDownAfter, 30_000},
		{"DEFAULT-FAILOVER-TIMEOUT", &t.DefaultFailoverTimeout, 180_000},
		{"TILT-TRIGGER", &t.TiltTrigger, 2000},
		{"TILT-PERIOD", &t.TiltPeriod, 30_000},
		{"SLAVE-RECONF-TIMEOUT", &t.ReplicaReconfTimeout, 10_000},
		{"MIN-LINK-RECONNECT-PERIOD", &t.MinLinkReconnectPeriod, 15_000},
		{"ELECTION-TIMEOUT", &t.ElectionTimeout, 10_000},
		{"SCRIPT-MAX-RUNTIME", &t.ScriptMaxRuntime, 60_000},
		{"SCRIPT-RETRY-DELAY", &t.ScriptRetryDelay, 30_000},
	}
}

// Fields lists the periods.
func (t *Timings) Fields() (fields []Field) {
	for _, row := range t.table() {
		fields = append(fields, Field{row.name, itoa(*row.value)})
	}
	return fields
}

// Set takes names and values in turn, and changes all or none.
func (t *Timings) Set(args []string) error {
	changed := *t
	table := changed.table()
	for pair := range slices.Chunk(args, 2) {
		at := slices.IndexFunc(table, func(row timing) bool { return strings.EqualFold(row.name, pair[0]) })
		if at < 0 || len(pair) < 2 {
			return fmt.Errorf("Unknown option or number of arguments for SENTINEL DEBUG '%s'", pair[0])
		}
		if !parseBounded(table[at].value, pair[1], 1) {
			return fmt.Errorf("Invalid argument '%s' for SENTINEL DEBUG '%s'", pair[1], pair[0])
		}
	}
	*t = changed
	return nil
}

func itoa[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func parseBounded[T ~int64](into *T, text string, least int64) bool {
	n, ok := number.ParseInt([]byte(text))
	*into = T(n)
	return ok && n >= least && n <= int64(periodMax)
}

type login struct{ user, password string }

// Settings are those that concern all groups.
type Settings struct {
	ResolveHostnames, AnnounceHostnames bool
	AnnounceIP                          string
	AnnouncePort                        int
	login                               login // for peers
}

// ErrBadValue is Settings.Set's refusal of a value, unless there is more to say.
var ErrBadValue = errors.New("invalid value")

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func parseYesNo(into *bool, text string) error {
	if *into = strings.EqualFold(text, "yes"); !*into && !strings.EqualFold(text, "no") {
		return fmt.Errorf("%w: it must be yes or no", ErrBadValue)
	}
	return nil
}

// Fields lists the settings.
func (c Settings) Fields() []Field {
	return []Field{
		{"resolve-hostnames", yesNo(c.ResolveHostnames)}, {"announce-hostnames", yesNo(c.AnnounceHostnames)},
		{"announce-ip", c.AnnounceIP}, {"announce-port", itoa(c.AnnouncePort)},
		{"sentinel-user", c.login.user}, {"sentinel-pass", c.login.password},
	}
}

// Set changes a setting that Fields names.
func (c *Settings) Set(name, value string) error {
	switch name {
	case "resolve-hostnames":
		return parseYesNo(&c.ResolveHostnames, value)
	case "announce-hostnames":
		return parseYesNo(&c.AnnounceHostnames, value)
	case "announce-ip":
		if c.AnnounceIP = value; hasControls(value) {
			return errors.New("'announce-ip' must not contain control characters")
		} else if value != "" && !validHost(value) {
			return fmt.Errorf("%w: it must be an IP address or a host name", ErrBadValue)
		}
	case "announce-port":
		var port int64
		if !parseBounded(&port, value, 0) || port > portMax {
			return fmt.Errorf("%w: it must be from 0 to %d", ErrBadValue, portMax)
		}
		c.AnnouncePort = int(port)
	case "sentinel-user":
		c.login.user = value
	case "sentinel-pass":
		c.login.password = value
	default:
		return errUnknownOption
	}
	return nil
}

// Settings returns a copy, for Configure.
func (s *Sentinel) Settings() Settings { return s.settings }

// Configure replaces the settings.
func (s *Sentinel) Configure(settings Settings) {
	if settings.login != s.settings.login {
		for _, p := range s.peers {
			s.redial(&p.link)
		}
	}
	s.settings, s.unsaved = settings, true
}

// options are the settings of one group.
type options struct {
	quorum, parallelSyncs              int64
	downAfter, failoverTimeout         Millis
	rebootDownAfter                    Millis // 0 is off
	notificationScript, reconfigScript string
	login                              login   // for its nodes
	renamed                            []Field // commands, and their names on its nodes
}

func (o *options) commandName(command string) string {
	for _, rename := range o.renamed {
		if strings.EqualFold(rename.Name, command) {
			return rename.Value
		}
	}
	return command
}

var errUnknownOption = errors.New("Unrecognized sentinel configuration statement.")

// badArgument is a value that an option cannot take.
type badArgument struct{ value, wanted string }

func (e badArgument) Error() string { return fmt.Sprintf("'%s' is not %s", e.value, e.wanted) }

func setNumber[T ~int64](into *T, text string, least int64) error {
	if !parseBounded(into, text, least) {
		return badArgument{text, fmt.Sprintf("a whole number from %d to %d", least, periodMax)}
	}
	return nil
}

// valueCount is how many values follow an option's name.
func valueCount(option string) int {
	if option == "rename-command" {
		return 2
	}
	return 1
}

// setOption takes a name in lower case, and may leave o spoiled if it fails.
func (s *Sentinel) setOption(o *options, option string, values []string) error {
	if len(values) != valueCount(option) {
		return errUnknownOption
	}
	switch value := values[0]; option {
	case "quorum":
		return setNumber(&o.quorum, value, 1)
	case "parallel-syncs":
		return setNumber(&o.parallelSyncs, value, 1)
	case "down-after-milliseconds":
		return setNumber(&o.downAfter, value, 1)
	case "failover-timeout":
		return setNumber(&o.failoverTimeout, value, 1)
	case "master-reboot-down-after-period", "primary-reboot-down-after-period": // The second is Valkey's.
		return setNumber(&o.rebootDownAfter, value, 0)
	case "notification-script":
		o.notificationScript = value
		return s.checkScript(option, "Notification", value)
	case "client-reconfig-script":
		o.reconfigScript = value
		return s.checkScript(option, "Client reconfiguration", value)
	case "auth-user":
		o.login.user = value
	case "auth-pass":
		o.login.password = value
	case "rename-command":
		return o.rename(value, values[1])
	default:
		return errUnknownOption
	}
	return nil
}

func (s *Sentinel) checkScript(option, title, path string) error {
	switch {
	case hasControls(path):
		return errors.New(option + " must not contain control characters")
	case path != "" && !s.host.Runnable(path):
		return errors.New(title + " script seems non existing or non executable")
	}
	return nil
}

func (o *options) rename(from, to string) error {
	switch {
	case from == "" || to == "":
		return badArgument{"", "a command's name"}
	case hasControls(from + to):
		return errors.New("rename-command arguments must not contain control characters")
	}
	o.renamed = slices.DeleteFunc(slices.Clone(o.renamed), func(f Field) bool { return strings.EqualFold(f.Name, from) })
	if !strings.EqualFold(from, to) {
		o.renamed = append(o.renamed, Field{from, to})
	}
	return nil
}

// Set takes a group's options and their values in turn, and changes all or none.
func (s *Sentinel) Set(name string, args []string) error {
	g := s.byName[name]
	if g == nil {
		return ErrNoSuchGroup
	}
	changed := g.options
	var changes []string
	for len(args) > 0 {
		option := strings.ToLower(args[0])
		change := slices.Clone(args[:min(1+valueCount(option), len(args))])
		if s.denyScripts && len(change) > 1 && (option == "notification-script" || option == "client-reconfig-script") {
			return errors.New("Reconfiguration of scripts path is denied for security reasons. " +
				"Check the deny-scripts-reconfig configuration directive in your Sentinel configuration")
		}
		var bad badArgument
		switch err := s.setOption(&changed, option, change[1:]); {
		case errors.Is(err, errUnknownOption):
			return fmt.Errorf("Unknown option or number of arguments for SENTINEL SET '%s'", args[0])
		case errors.As(err, &bad):
			return fmt.Errorf("Invalid argument '%s' for SENTINEL SET '%s'", bad.value, args[0])
		case err != nil:
			return err
		case option == "auth-pass":
			change[1] = "******"
		}
		changes, args = append(changes, strings.Join(change, " ")), args[len(change):]
	}
	if changed.login != g.login {
		for n := range g.nodes {
			s.redial(&n.link)
			s.redial(&n.hellos)
		}
	}
	g.options, s.unsaved = changed, true
	for _, change := range changes {
		s.emit(g, Warning, "+set", s.describe(g.primary)+" "+change)
	}
	return nil
}
