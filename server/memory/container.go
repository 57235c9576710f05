package memory

import "github.com/KimMachineGun/automemlimit/memlimit"

// A container's memory also has to hold the Go runtime, slabs that are not
// full, and what a snapshot keeps.
const (
	runtimeBytes = 32 << 20
	dataPercent  = 80
)

// ContainerLimit returns the memory limit of the process's control group, or 0 if it has none.
func ContainerLimit() uint64 {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return 0
	}
	return limit
}

// SafeShare is the maxmemory at which a process stays within a container's limit.
func SafeShare(containerLimit uint64) uint64 {
	return (containerLimit - min(runtimeBytes, containerLimit/2)) / 100 * dataPercent
}
