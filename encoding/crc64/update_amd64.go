package crc64

import "golang.org/x/sys/cpu"

const (
	blockBytes = 64

	// foldBytesMax bounds one call into assembly, which cannot be preempted and
	// so would hold up the collector and with it every other goroutine.
	foldBytesMax = 256 << 10
)

func update(crc uint64, data []byte) uint64 {
	for len(data) >= 2*blockBytes && cpu.X86.HasPCLMULQDQ {
		size := min(len(data), foldBytesMax) &^ (blockBytes - 1)
		var block [blockBytes]byte
		fold(&block, crc, data[:size])
		crc, data = updateByTables(0, block[:]), data[size:]
	}
	return updateByTables(crc, data)
}

// fold reduces data, two or more whole blocks, to one block whose checksum from
// zero equals that of data from crc.
//
//go:noescape
func fold(block *[blockBytes]byte, crc uint64, data []byte)
