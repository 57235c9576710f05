package bitmap

import "golang.org/x/sys/cpu"

const (
	// strideBytes is what one turn of an assembly loop takes.
	strideBytes = 128

	// countBytesMax bounds one call into assembly, which cannot be preempted.
	countBytesMax = 256 << 10
)

func countBytes(data []byte) (count int) {
	for len(data) >= strideBytes && cpu.X86.HasAVX2 {
		size := min(len(data), countBytesMax) &^ (strideBytes - 1)
		if cpu.X86.HasAVX512VPOPCNTDQ {
			count += countAVX512(data[:size])
		} else {
			count += countAVX2(data[:size])
		}
		data = data[size:]
	}
	return count + countPortable(data)
}

func apply(operation Operation, dst, x, y []byte) {
	if size := len(dst) &^ (strideBytes - 1); size > 0 && cpu.X86.HasAVX2 {
		applyAVX2(operation, dst[:size], x[:size], y[:size])
		dst, x, y = dst[size:], x[size:], y[size:]
	}
	if len(dst) > 0 {
		applyPortable(operation, dst, x, y)
	}
}

// countAVX2 is countPortable for one or more whole strides.
//
//go:noescape
func countAVX2(data []byte) int

// countAVX512 is the same, and keeps up with the last-level cache.
//
//go:noescape
func countAVX512(data []byte) int

// applyAVX2 is applyPortable for one or more whole strides.
//
//go:noescape
func applyAVX2(operation Operation, dst, x, y []byte)
