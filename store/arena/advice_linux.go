package arena

import "golang.org/x/sys/unix"

const releaseAdvice = unix.MADV_DONTNEED

func preferHugePages(memory []byte) {
	// A kernel without huge pages refuses, and serves ordinary ones.
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
}
