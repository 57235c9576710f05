package scripts

import (
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
)

// When memory is full, a script with a shebang and any function is refused
// before it starts, unless its flags excuse it. One without is refused at a
// command that adds data, unless it has written: it cannot stop halfway.

// flagsOf is what the program that a call of EVAL, FCALL or their kin runs has declared.
func (h *host) flagsOf(spec *command.Spec, args [][]byte) scripting.Flags {
	flags := scripting.Undeclared // Whatever is unknown or malformed gets its own error later.
	switch spec.FullName {
	case "eval", "eval_ro":
		flags = scripting.FlagsOf(args[1])
	case "evalsha", "evalsha_ro":
		if len(args[1]) != scripting.DigestLen {
			break
		}
		if script := h.Scripts.Script(args[1]); script != nil {
			flags = script.Flags
		}
	default:
		if function := h.Scripts.Function(args[1]); function != nil {
			flags = function.Flags
		}
	}
	return flags
}

func (h *host) outOfMemoryFor(spec *command.Spec) bool {
	return spec.Flags&command.DenyOOM != 0 && h.Memory.Exhausted() && !h.running.wrote && h.running.program.Flags&scripting.Undeclared != 0
}
