package aof

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk"
)

func TestALogThatIsOffSupersedesOnlyTheDumpFromBeforeItsRewrite(t *testing.T) {
	for savedMeanwhile, want := range map[bool]Verdict{false: LogHoldsDump, true: DumpIsNewer} {
		parent := t.TempDir()
		dump := filepath.Join(parent, "dump.rdb")
		require.NoError(t, os.WriteFile(dump, []byte("before"), 0o600))
		d := NewDir(disk.OS{}, parent, "appendonlydir", "appendonly.aof")
		require.NoError(t, d.Lock())
		t.Cleanup(d.Unlock)

		r, err := d.BeginRewrite(RewriteOptions{Unrelated: true, DumpPath: dump})
		require.NoError(t, err)
		base, err := r.Open()
		require.NoError(t, err)
		if savedMeanwhile {
			require.NoError(t, os.WriteFile(dump, []byte("with later writes"), 0o600))
		}
		require.NoError(t, base.Commit())
		require.True(t, r.Finish())

		verdict, err := d.Compare(dump)
		require.NoError(t, err)
		require.Equal(t, want, verdict)
	}
}
