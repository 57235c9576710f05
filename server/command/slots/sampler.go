package slots

import (
	"math/rand/v2"
	"time"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/routing"
)

// sampler counts, on a server outside any cluster, the commands that a cluster would refuse.
type sampler struct {
	*executor.Executor
	refused int64
	keys    []command.KeyRef

	// Of the outermost call:
	chosen   bool
	slot     int
	mayCross bool // It runs a script that may use several slots.
}

func startSampling(e *executor.Executor) {
	if e.Config.ClusterEnabled {
		return
	}
	s := &sampler{Executor: e}
	e.Hooks.Reconfigure = append(e.Hooks.Reconfigure, func() { e.Watch(s, e.Config.ClusterCompatibilitySampleRatio > 0) })
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, func() { s.refused = 0 })
	e.Info.Add(info.Stats, func(w *info.Writer) {
		if e.Config.ClusterCompatibilitySampleRatio > 0 {
			w.Int("cluster_incompatible_ops", s.refused)
		}
	})
}

// CallStarting implements executor.Watcher.
func (s *sampler) CallStarting(call *command.Call) {
	if call.Unclustered = false; !s.Nested() {
		s.chosen, s.slot = rand.IntN(100) < s.Config.ClusterCompatibilitySampleRatio, routing.NoSlot
	}
	if !s.chosen {
		return
	}
	bound := s.slot
	if s.InScript() && s.mayCross {
		bound = routing.NoSlot
	} else if executor.RunsScript(call.Spec) {
		s.mayCross = s.Hooks.ScriptFlags(call.Spec, call.Args)&(scripting.AllowCrossSlotKeys|scripting.Undeclared) != 0
	}
	s.keys, _ = call.Spec.RoutedKeys(call.Args, s.keys[:0])
	for _, key := range s.keys {
		number := slot.Of(call.Args[key.Position])
		call.Unclustered = call.Unclustered || bound != routing.NoSlot && bound != number
		bound = number
	}
	if s.slot == routing.NoSlot && !(s.InScript() && s.mayCross) {
		s.slot = bound
	}
}

// CallEnded implements executor.Watcher.
func (s *sampler) CallEnded(call *command.Call, _ time.Duration, _ int) {
	if s.chosen && call.Unclustered && call.Wait == nil {
		s.refused++
	}
}
