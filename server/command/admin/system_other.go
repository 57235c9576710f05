//go:build !linux

package admin

import "golang.org/x/sys/unix"

// residentBytes would need cgo on macOS.
func residentBytes() (bytes int64, known bool) { return 0, false }

func systemBytes() (bytes int64, known bool) {
	total, err := unix.SysctlUint64("hw.memsize")
	return int64(total), err == nil
}
