package sentinel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/server/command"
)

// shared lists the commands of a server with data that a Sentinel has too. Redis's lacks
// QUIT, but closing the connection is kinder to a client than an error.
const shared = "acl auth client command hello info ping psubscribe publish punsubscribe quit shutdown subscribe unsubscribe"

// Families returns a Sentinel's commands: its own, and those that it shares with the given families.
// It fails if they lack one of those.
func (s *Shell) Families(families ...command.Family) ([]command.Family, error) {
	names, own := strings.Fields(shared), map[string]func(*command.Call) error{"info": s.info, "publish": s.publish}
	missing := slices.Clone(names)
	for i, family := range families {
		families[i].Specs = slices.DeleteFunc(family.Specs, func(spec *command.Spec) bool { return !slices.Contains(names, spec.Name) })
		for _, spec := range families[i].Specs {
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == spec.Name })
			spec.Subcommands = slices.DeleteFunc(spec.Subcommands, func(sub *command.Spec) bool { return sub.Name == "no-touch" })
			if run := own[spec.Name]; run != nil {
				spec.Run = run
			}
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("this build lacks commands that a Sentinel needs: %s", strings.Join(missing, ", "))
	}
	subcommands := s.subcommands()
	for _, sub := range subcommands {
		sub.Flags = command.Admin
	}
	return append(families, command.Family{Group: "sentinel", Specs: []*command.Spec{{
		Name: "sentinel", Since: "2.8.4", Summary: "Inspect and steer the supervision of primaries.", Arity: -2, Flags: command.Admin,
		Subcommands: append(subcommands, command.Help("6.2.0", 0)),
	}}}, command.Family{Group: "server", Specs: []*command.Spec{{
		Name: "role", Since: "2.8.12", Summary: "Say that this is a Sentinel, and name its primaries.", Arity: 1,
		Flags: command.Loading | command.Stale | command.NoScript | command.Fast, ACL: command.ACLAdmin | command.ACLDangerous, Run: s.role,
	}}}), nil
}

func (s *Shell) subcommands() []*command.Spec {
	const name = "master-name"
	return []*command.Spec{{
		Name: "ckquorum", Since: "2.8.4", Summary: "Say whether enough Sentinels are up for a failover.", Syntax: name,
		Arity: 3, Run: s.checkQuorum,
	}, {
		Name: "config", Since: "6.2.0", Summary: "Read or change the settings that concern all primaries.", Syntax: "GET|SET parameter...",
		Arity: -4, Secrets: command.SecretsAfter(3, map[string]int{"sentinel-pass": 1}), Run: s.config,
	}, {
		Name: "debug", Since: "7.0.0", Summary: "Read or change the protocol's periods, in milliseconds.", Syntax: "[<parameter value>...]",
		Arity: -2, Run: s.debug,
	}, {
		Name: "failover", Since: "2.8.4", Summary: "Replace a primary now, without asking other Sentinels.", Syntax: name,
		Arity: 3, Run: s.failover,
	}, {
		Name: "flushconfig", Since: "2.8.4", Summary: "Write the settings and the state to the configuration file.",
		Arity: 2, Run: s.saveAndReply,
	}, {
		Name: "get-master-addr-by-name", Since: "2.8.4", Summary: "Reply with the host and port that clients should write to.", Syntax: name,
		Arity: 3, Run: s.address,
	}, {
		Name: "info-cache", Since: "3.2.0", Summary: "Reply with the last INFO of primaries and their replicas, and its age.", Syntax: name + "...",
		Arity: -3, Run: s.infoCache,
	}, {
		Name: "is-master-down-by-addr", Since: "2.8.4", Summary: "Tell another Sentinel whether a primary is down, and vote.",
		Syntax: "ip port:int current-epoch:int runid", Arity: 6, Run: s.isDown,
	}, {
		Name: "master", Since: "2.8.4", Summary: "Describe a primary.", Syntax: name,
		Arity: 3, Run: s.primary,
	}, {
		Name: "masters", Since: "2.8.4", Summary: "Describe all primaries.",
		Arity: 2, Run: s.primaries,
	}, {
		Name: "monitor", Since: "2.8.4", Summary: "Start to supervise a primary.", Syntax: "name ip port:int quorum:int",
		Arity: 6, Run: s.monitor,
	}, {
		Name: "myid", Since: "6.2.0", Summary: "Reply with this Sentinel's id.",
		Arity: 2, Run: s.myID,
	}, {
		Name: "pending-scripts", Since: "2.8.4", Summary: "List the scripts that run or wait.",
		Arity: 2, Run: s.pendingScripts,
	}, {
		Name: "remove", Since: "2.8.4", Summary: "Stop supervising a primary.", Syntax: name,
		Arity: 3, Run: s.remove,
	}, {
		Name: "replicas", Since: "5.0.0", Summary: "Describe a primary's replicas.", Syntax: name,
		Arity: 3, Run: s.replicas,
	}, {
		Name: "reset", Since: "2.8.4", Summary: "Forget the replicas, Sentinels and failovers of the primaries that match.", Syntax: "pattern:pattern",
		Arity: 3, Run: s.reset,
	}, {
		Name: "sentinels", Since: "2.8.4", Summary: "Describe the other Sentinels of a primary.", Syntax: name,
		Arity: 3, Run: s.peers,
	}, {
		Name: "set", Since: "2.8.4", Summary: "Change a primary's settings, all of them or none.", Syntax: name + " <option value>...",
		Arity: -5, Secrets: command.SecretsAfter(3, map[string]int{"auth-pass": 1}), Run: s.set,
	}, {
		Name: "simulate-failure", Since: "3.2.0", Summary: "Crash at a point of the next failover.",
		Syntax: "[CRASH-AFTER-ELECTION] [CRASH-AFTER-PROMOTION] [HELP]", Arity: -3, Run: s.simulateFailure,
	}, {
		Name: "slaves", Since: "2.8.0", Summary: "The older name of REPLICAS.", Syntax: name,
		Arity: 3, Run: s.replicas,
	}}
}
