package transport

// The calls of the hot path are made directly. None of the reads and writes can
// block, so the scheduler need not hear of them; and the socket calls skip the
// file layer's checks that read and write go through.

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func receive(fd int, space []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&space[0])), uintptr(len(space)), 0, 0, 0)
	return int(n), errno
}

// transmit sends slices, none of them empty, using iovecs as scratch space.
func transmit(fd int, slices [][]byte, iovecs []unix.Iovec) (int, unix.Errno) {
	if len(slices) == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
			uintptr(unsafe.Pointer(&slices[0][0])), uintptr(len(slices[0])), unix.MSG_NOSIGNAL, 0, 0)
		return int(n), errno
	}
	for i, data := range slices {
		iovecs[i].Base = &data[0]
		iovecs[i].SetLen(len(data))
	}
	message := unix.Msghdr{Iov: &iovecs[0]}
	message.SetIovlen(len(slices))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	clear(iovecs[:len(slices)])
	return int(n), errno
}
