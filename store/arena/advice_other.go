//go:build !linux

package arena

import "golang.org/x/sys/unix"

const releaseAdvice = unix.MADV_FREE

func adviseHugePages([]byte, bool) {}
