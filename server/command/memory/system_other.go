//go:build !linux

package memory

import "golang.org/x/sys/unix"

// residentBytes would need cgo on macOS.
func residentBytes() int64 { return 0 }

func systemBytes() int64 {
	total, _ := unix.SysctlUint64("hw.memsize")
	return int64(total)
}
