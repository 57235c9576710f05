package command

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRedacted(t *testing.T) {
	options := &Spec{Secrets: SecretsAfter(1, map[string]int{"auth": 1, "auth2": 2})}
	for _, c := range []struct {
		spec       *Spec
		call, want string
	}{
		{&Spec{}, "get k", "get k"},
		{&Spec{Secrets: SecretsFrom(1)}, "auth u p", "auth (redacted) (redacted)"},
		{options, "x AUTH p copy", "x AUTH (redacted) copy"},
		{options, "x auth2 u p copy", "x auth2 (redacted) (redacted) copy"},
		{options, "x auth2 u", "x auth2 (redacted)"},
	} {
		args := bytes.Fields([]byte(c.call))
		require.Equal(t, c.want, string(bytes.Join(c.spec.Redacted(args), []byte(" "))))
		require.Equal(t, c.call, string(bytes.Join(args, []byte(" "))))
	}
}
