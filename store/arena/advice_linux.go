package arena

import "golang.org/x/sys/unix"

const releaseAdvice = unix.MADV_DONTNEED

func adviseHugePages(memory []byte, wanted bool) {
	advice := unix.MADV_NOHUGEPAGE
	if wanted {
		advice = unix.MADV_HUGEPAGE
	}
	// A kernel without huge pages refuses, and serves ordinary ones.
	_ = unix.Madvise(memory, advice)
}
