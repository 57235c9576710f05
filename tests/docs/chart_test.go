// Package docs_test checks the documentation: its links, and the README's chart.
package docs_test

import (
	"flag"
	"fmt"
	"html"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "draw the chart anew")

// A bar shows one ratio from the performance page: the nth in the table row that starts with the given cell.
type bar struct {
	label, row string
	nth        int
}

func bars() []bar {
	return []bar{
		{"Start-up from a dump", "Start-up from the dump, ms", 0},
		{"Pipelined SET", "`SET`", 0},
		{"Pipelined collections (mean)", "Hashes, lists, sets and sorted sets: geometric mean of 34 rows", 0},
		{"Pipelined GET", "`GET`", 0},
		{"A short script (lock release)", "Lock release", 1},
		{"GET without a pipeline", "50 clients", 0},
		{"SET of 1 MB", "Values of 1 MB", 1},
		{"GET from 5,000 new connections", "5,000 clients, with ten requests on each new connection", 0},
		{"A Lua loop that only computes", "Pure Lua, 1,000 steps of `sum + i % 7`", 0},
	}
}

func (b bar) ratioIn(t *testing.T, page string) float64 {
	row := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(b.row) + ` \|.*`).FindString(page)
	ratios := regexp.MustCompile(`([\d.]+)x`).FindAllStringSubmatch(row, -1)
	require.Greater(t, len(ratios), b.nth, b.row)
	ratio, err := strconv.ParseFloat(ratios[b.nth][1], 64)
	require.NoError(t, err)
	return ratio
}

func draw(t *testing.T, page string) string {
	const width, left, top, rowHeight, pixelsPerUnit = 720, 240, 34, 24, 90
	height := top + rowHeight*len(bars()) + 10
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="%d" y="20" text-anchor="middle" fill="#59636e">the better of Redis and Valkey</text>
<path d="M%d 26V%d" stroke="#59636e" stroke-dasharray="3"/>
`, width, height, left+pixelsPerUnit, left+pixelsPerUnit, height-6)
	for i, b := range bars() {
		ratio, y, colour := b.ratioIn(t, page), top+i*rowHeight, "#1a7f64"
		if ratio < 1 {
			colour = "#c4432b"
		}
		length := int(ratio * pixelsPerUnit)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`,
			left-8, y+13, html.EscapeString(b.label), left, y, length, colour)
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\">%.2fx</text>\n", left+max(length, pixelsPerUnit)+6, y+13, ratio)
	}
	return svg.String() + "</svg>\n"
}

func TestTheChartShowsTheMeasuredFigures(t *testing.T) {
	const path = "../../docs/speed.svg"
	page, err := os.ReadFile("../../docs/performance.md")
	require.NoError(t, err)
	want := draw(t, string(page))
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(got), "run: go test ./tests/docs -update")
}
