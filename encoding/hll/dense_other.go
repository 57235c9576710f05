//go:build !amd64

package hll

// Vectorized reports whether merges use the processor's vector instructions.
func Vectorized() bool { return false }

func mergePacked(r *Registers, source *packed) { mergePackedPortable(r, source) }

func pack(dst *packed, r *Registers) { packPortable(dst, r) }
