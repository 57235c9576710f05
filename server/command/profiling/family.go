// Package profiling is the commands that show where the executor's time goes:
// SLOWLOG, LATENCY, MONITOR and HOTKEYS.
package profiling

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

const (
	anyState   = command.Loading | command.Stale
	privileged = anyState | command.Admin | command.NoScript
)

type handlers struct{ *executor.Executor }

// Family returns the commands, and adds their sections to INFO.
func Family(e *executor.Executor) command.Family {
	h := handlers{e}
	return command.Family{Group: "server", Specs: []*command.Spec{h.slowlog(), h.latency(), monitorCommand(e), hotKeysCommand(e)}}
}
