package hll

import "golang.org/x/sys/cpu"

// Vectorized reports whether merges use the processor's vector instructions.
func Vectorized() bool { return cpu.X86.HasAVX2 }

func mergePacked(r *Registers, source *packed) {
	if Vectorized() {
		mergePackedAVX2(r, source)
	} else {
		mergePackedPortable(r, source)
	}
}

func pack(dst *packed, r *Registers) {
	if Vectorized() {
		packAVX2(dst, r)
	} else {
		packPortable(dst, r)
	}
}

//go:noescape
func mergePackedAVX2(r *Registers, source *packed)

//go:noescape
func packAVX2(dst *packed, r *Registers)
