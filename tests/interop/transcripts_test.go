//go:build interop

package interop

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/compat"
	"github.com/kermes-db/kermes/tests/harness"
)

var record = flag.Bool("record", false, "rewrite the transcripts that -run selects with Redis's replies")

// TestTranscripts proves that what the transcripts expect of Kermes is what Redis does.
func TestTranscripts(t *testing.T) {
	playOnRedis(t, "../compat/testdata", func(*testing.T) []string { return nil })
}

func TestSentinelTranscripts(t *testing.T) {
	playOnRedis(t, "../compat/testdata/sentinel", func(t *testing.T) []string { return harness.SentinelArgs(t) })
}

func playOnRedis(t *testing.T, dir string, args func(*testing.T) []string) {
	files, err := compat.Load(dir)
	require.NoError(t, err)
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			t.Parallel()
			play := (*compat.Case).Check
			if *record {
				play = (*compat.Case).Record
				t.Cleanup(func() { require.NoError(t, os.WriteFile(file.Path, []byte(file.String()), 0o644)) })
			}
			for _, c := range file.Cases {
				t.Run(c.Name, func(t *testing.T) {
					t.Parallel()
					if err := play(c, harness.StartPeer(t, harness.Redis, args(t)...)); err != nil {
						t.Fatal(err)
					}
				})
			}
		})
	}
}

func TestClusterTranscripts(t *testing.T) {
	files, err := compat.Load("../compat/testdata/cluster")
	require.NoError(t, err)
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			play := (*compat.Case).CheckOn
			if *record {
				play = (*compat.Case).RecordOn
				t.Cleanup(func() { require.NoError(t, os.WriteFile(file.Path, []byte(file.String()), 0o644)) })
			}
			for _, c := range file.Cases {
				t.Run(c.Name, func(t *testing.T) {
					t.Parallel()
					start := func(args ...string) *harness.Server { return harness.StartPeer(t, harness.Redis, args...) }
					require.NoError(t, play(c, c.StartCluster(t, start)))
				})
			}
		})
	}
}
