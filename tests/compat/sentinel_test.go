package compat_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/compat"
	"github.com/kermes-db/kermes/tests/harness"
)

func TestSentinelTranscripts(t *testing.T) {
	files, err := compat.Load("testdata/sentinel")
	require.NoError(t, err)
	for _, file := range files {
		for _, c := range file.Cases {
			t.Run(c.Name, func(t *testing.T) {
				t.Parallel()
				require.NoError(t, c.Check(harness.StartKermes(t, harness.Poller, harness.SentinelArgs(t)...)))
			})
		}
	}
}
