//go:build interop

package interop

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/differential"
	"github.com/kermes-db/kermes/tests/harness"
)

var (
	seed     = flag.Uint64("seed", 1, "the differential tester's first seed")
	commands = flag.Int("commands", 200_000, "how many commands the differential tester sends")
	only     = flag.String("only", "", "comma-separated groups or commands to concentrate on")
	without  = flag.String("without", "", "comma-separated groups or commands to leave out")
)

func commaSeparated(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func runDifferential(t *testing.T, options differential.Options) differential.Result {
	options.Reference = startReference(t)
	result, err := differential.Run(options)
	require.NoError(t, err)
	return result
}

// startReference makes SORT ALPHA independent of the machine's locale.
func startReference(t *testing.T) *harness.Server {
	return harness.StartPeer(t, harness.Redis, "--locale-collate", "C")
}

func requireAgreement(t *testing.T, firstSeed uint64, count int, launch func() (*harness.Server, error)) {
	requireAgreementWith(t, differential.Options{LaunchSubject: launch, Mirror: startReference(t), Seed: firstSeed, Commands: count})
}

func requireAgreementWith(t *testing.T, options differential.Options) {
	options.Only, options.Skip = commaSeparated(*only), commaSeparated(*without)
	result := runDifferential(t, options)
	for _, failure := range result.Failures {
		t.Error(failure)
	}
	if !t.Failed() {
		t.Log(result.Shares())
	}
}

// TestDifferential runs the binary, so that a crash is reported with its reproduction like any other fault.
func TestDifferential(t *testing.T) {
	program := harness.BuildKermes(t, "invariants")
	requireAgreement(t, *seed, *commands, func() (*harness.Server, error) { return harness.Launch(program) })
}

func TestGoroutineTransportAgreesWithRedis(t *testing.T) {
	program := harness.BuildKermes(t, "invariants")
	const seedsApart = 1_000_000
	requireAgreement(t, *seed+seedsApart, *commands/4, func() (*harness.Server, error) {
		return harness.Launch(program, harness.Goroutines.Args()...)
	})
}

func TestCompactionChangesNothing(t *testing.T) {
	program := harness.BuildKermes(t, "invariants")
	const seedsApart = 2_000_000
	requireAgreementWith(t, differential.Options{
		LaunchSubject: func() (*harness.Server, error) { return harness.Launch(program) },
		Mirror:        startReference(t), SnapshotJudge: startReference(t), Seed: *seed + seedsApart, Commands: *commands / 8,
	})
}

// TestRedisAgreesWithItself shows that the tester raises no false alarms.
// It has no mirror, because some of Redis's own stream effects do not replay to the same data.
func TestRedisAgreesWithItself(t *testing.T) {
	requireAgreementWith(t, differential.Options{
		LaunchSubject: func() (*harness.Server, error) { return harness.Redis.Launch("--locale-collate", "C") },
		Seed:          *seed, Commands: *commands / 4,
	})
}

// TestPlantedFaultsAreFound swaps two commands of a Redis, which stands for a server with a fault.
func TestPlantedFaultsAreFound(t *testing.T) {
	for _, fault := range []struct{ a, b, only string }{
		{"lpushx", "rpushx", "lpushx"},           // The same reply, other data.
		{"spop", "srandmember", "spop"},          // A plausible reply, no effect.
		{"expireat", "pexpireat", "expireat"},    // Only a deadline.
		{"blpop", "brpop", "blpop"},              // On another connection.
		{"publish", "spublish", "pubsub"},        // Messages.
		{"hkeys", "hvals", "hkeys"},              // An unordered reply.
		{"watch", "exists", "transactions"},      // A transaction.
		{"hpttl", "httl", "hpttl,hpexpire,hset"}, // A time.
	} {
		t.Run(fault.a, func(t *testing.T) {
			t.Parallel()
			result := runDifferential(t, differential.Options{
				Seed: 1, Commands: 1, Only: commaSeparated(fault.only),
				LaunchSubject: func() (*harness.Server, error) {
					return harness.Redis.Launch("--locale-collate", "C", "--rename-command", fault.a, "swapping",
						"--rename-command", fault.b, fault.a, "--rename-command", "swapping", fault.b)
				},
			})
			require.NotEmpty(t, result.Failures)
			require.Contains(t, result.Failures[0], "== differential-seed-1\n")
		})
	}
}
