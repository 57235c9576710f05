//go:build !amd64 && !arm64

package arena

import "unsafe"

// Prefetch is a hint, which this architecture ignores.
func Prefetch(unsafe.Pointer) {}

// PrefetchPair is a hint, which this architecture ignores.
func PrefetchPair(unsafe.Pointer, uintptr) {}
