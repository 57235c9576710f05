package admin

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func residentBytes() (bytes int64, known bool) {
	var mapped, resident int64
	text, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(text), &mapped, &resident)
	}
	return resident * int64(os.Getpagesize()), err == nil
}

func systemBytes() (bytes int64, known bool) {
	var system unix.Sysinfo_t
	err := unix.Sysinfo(&system)
	return int64(system.Totalram) * int64(system.Unit), err == nil
}
