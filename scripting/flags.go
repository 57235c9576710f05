package scripting

import "slices"

// Flags are what a script declares in its shebang line, or a function when it is registered.
type Flags uint8

// The flags, in the order of FUNCTION LIST.
const (
	NoWrites Flags = 1 << iota
	AllowOOM
	AllowStale
	NoCluster
	AllowCrossSlotKeys
	// Undeclared marks a script without a shebang line, which is judged by what it turns out to do.
	Undeclared
)

func flagNames() []string {
	return []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}
}

// Names lists the declared flags.
func (f Flags) Names() (names []string) {
	for i, name := range flagNames() {
		if f>>i&1 != 0 {
			names = append(names, name)
		}
	}
	return names
}

func parseFlag(name string) (Flags, bool) {
	i := slices.Index(flagNames(), name)
	if i < 0 {
		return 0, false
	}
	return 1 << i, true
}
