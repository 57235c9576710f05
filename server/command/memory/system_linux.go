package memory

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// residentBytes is 0 if the system does not tell, and so is systemBytes.
func residentBytes() int64 {
	var mapped, resident int64
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(text), &mapped, &resident)
	}
	return resident * int64(os.Getpagesize())
}

func systemBytes() int64 {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system)
	return int64(system.Totalram) * int64(system.Unit)
}
