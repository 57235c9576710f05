//go:build !amd64

package bitmap

func countBytes(data []byte) int { return countPortable(data) }

func apply(operation Operation, dst, x, y []byte) { applyPortable(operation, dst, x, y) }
