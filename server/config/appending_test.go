package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRewriteKeepsThePersistenceMode(t *testing.T) {
	for _, c := range []struct {
		args                  []string
		changes               []Pair
		appendOnly, byDefault bool
	}{
		{nil, nil, true, true},
		{nil, []Pair{{"appendfsync", "always"}}, true, true},
		{nil, []Pair{{"save", "3600 1 300 100 60 10000"}}, true, false},
		{nil, []Pair{{"save", ""}}, true, false},
		{nil, []Pair{{"appendonly", "no"}}, false, false},
		{[]string{"--save", "60 1"}, nil, false, false},
		{[]string{"--appendonly", "no"}, nil, false, false},
		{[]string{"--appendonly", "yes"}, nil, true, false},
	} {
		running, _, err := Load(c.args, nil)
		require.NoError(t, err)
		_, err = running.Set(c.changes, true, func(string) error { return nil })
		require.NoError(t, err)

		_, restarted := rewritten(t, running, "")
		for _, config := range []*Config{running, restarted} {
			require.Equal(t, c.appendOnly, config.AppendOnly, c)
			require.Equal(t, c.byDefault, config.PersistsByDefault(), c)
		}
		require.Equal(t, running.Get([]string{"save"}), restarted.Get([]string{"save"}))
	}
}
