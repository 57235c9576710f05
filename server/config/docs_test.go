package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/configuration.md from the table")

const (
	docsPath = "../../docs/configuration.md"
	// The page is written by hand down to this line, and from the table below it.
	docsMarker = "<!-- The rest is generated: go test ./server/config -run TestDocs -update -->\n"
)

func TestDocsMatchTheTable(t *testing.T) {
	page, err := os.ReadFile(docsPath)
	require.NoError(t, err)
	intro, _, found := strings.Cut(string(page), docsMarker)
	require.True(t, found)
	want := intro + docsMarker + reference()
	if *update {
		require.NoError(t, os.WriteFile(docsPath, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, string(page), "run: go test ./server/config -run TestDocs -update")
}

func reference() string {
	var page strings.Builder
	for _, section := range Default().sections() {
		fmt.Fprintf(&page, "\n## %s\n\n", section.title)
		page.WriteString("| Setting | Default | Values | CONFIG SET | Status |\n| --- | --- | --- | --- | --- |\n")
		for _, s := range section.settings {
			names, preset, change := "`"+s.name+"`", "empty", "yes"
			if s.alias != "" {
				names += ", `" + s.alias + "`"
			}
			if s.has(hidden) {
				names += " (hidden)"
			}
			if s.preset != "" {
				preset = "`" + s.preset + "`"
			}
			if s.has(immutable) {
				change = "no"
			} else if s.has(protected) {
				change = "protected"
			}
			status := map[status]string{
				statusActive: "**active**", statusMoot: "no effect: ", statusLater: "not active yet",
			}[s.status]
			fmt.Fprintf(&page, "| %s | %s | %s | %s | %s%s |\n", names, preset, s.value.describe(), change, status, s.reason)
		}
	}
	return page.String()
}
