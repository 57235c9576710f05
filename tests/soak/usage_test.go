//go:build interop && linux

package soak

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// resource is something that a server could leak, and how much higher it may end than it began.
type resource struct {
	name           string
	percent, slack int
}

const descriptors = "descriptors"

func resources() []resource {
	return []resource{
		{"used_memory", 5, 512 << 10}, {"used_memory_rss", 10, 4 << 20}, {"used_memory_go_heap", 10, 4 << 20},
		{descriptors, 0, 2}, {"go_goroutines", 0, 2},
	}
}

// usage has one server's samples of each resource.
type usage struct{ samples map[string][]int }

func (u *usage) sample(n *node) {
	if u.samples == nil {
		u.samples = map[string][]int{}
	}
	for _, r := range resources() {
		u.samples[r.name] = append(u.samples[r.name], measure(n, r.name))
	}
}

func measure(n *node, name string) int {
	if name != descriptors {
		return n.figure(name)
	}
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.Process.Pid))
	require.NoError(n.t, err)
	return len(open)
}

// samplesMin gives each quarter enough samples for its median to pass over a save or a collection.
const samplesMin = 20

// assertFlat compares the last quarter of the run with the second. The first is for warming up.
func (u *usage) assertFlat(t *testing.T, n *node) {
	for _, r := range resources() {
		samples := u.samples[r.name]
		if len(samples) < samplesMin {
			t.Logf("%s %s, too few samples to judge: %v", n.name, r.name, samples)
			continue
		}
		var medians [4]int
		for i := range medians {
			quarter := slices.Sorted(slices.Values(samples[i*len(samples)/4 : (i+1)*len(samples)/4]))
			medians[i] = quarter[len(quarter)/2]
		}
		t.Logf("%s %s, the median of each quarter of %d samples: %v", n.name, r.name, len(samples), medians)
		assert.LessOrEqual(t, medians[3], medians[1]+medians[1]*r.percent/100+r.slack, "%s %s", n.name, r.name)
	}
}
