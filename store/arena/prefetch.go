//go:build amd64 || arm64

package arena

import "unsafe"

// Prefetch starts to load the cache line at address. It is a hint and never faults.
//
//go:noescape
func Prefetch(address unsafe.Pointer)

// PrefetchPair is Prefetch for the line at address and the one distance bytes on.
//
//go:noescape
func PrefetchPair(address unsafe.Pointer, distance uintptr)
