package golang_test

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite recipes_test.go from docs/patterns.md")

// The file of recipes is written by hand down to this line, and from the page below it.
const recipesMarker = "// The rest is the code of docs/patterns.md: go test -run TestPatternsPage -update\n"

func TestPatternsPageIsWhatIsTested(t *testing.T) {
	const path = "recipes_test.go"
	page, tested := string(must(os.ReadFile("../../../docs/patterns.md"))), string(must(os.ReadFile(path)))
	want, _, found := strings.Cut(tested, recipesMarker)
	require.True(t, found)
	want += recipesMarker
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
		want += "\n" + block[1]
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, tested, "run: go test -run TestPatternsPage -update")
}
