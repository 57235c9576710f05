//go:build !amd64

package crc64

func update(crc uint64, data []byte) uint64 { return updateByTables(crc, data) }
