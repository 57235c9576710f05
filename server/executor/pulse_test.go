package executor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPulseBeatsAfterEachAcknowledgementAndParksWithout(t *testing.T) {
	var p pulse
	p.init()
	defer p.start()()
	require.True(t, p.beaten(), "no call may be trusted before the pulse runs")
	for _, state := range []int32{pulseBeaten, pulseParked, pulseParked, pulseBeaten} {
		p.acknowledge()
		require.Eventually(t, func() bool { return p.state.Load() >= state }, time.Minute, time.Millisecond)
		require.LessOrEqual(t, p.state.Load(), int32(pulseParked))
	}
}
