package bitmap

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/cpu"
)

// The other tests never reach countAVX2 on a processor that has AVX-512.
func TestCountAVX2(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("the processor has no AVX2")
	}
	data := randomBytes(rand.New(rand.NewPCG(1, 2)), 50*strideBytes)
	assert.Equal(t, countPortable(data), countAVX2(data))
}
