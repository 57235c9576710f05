// Package digest computes the checksums of DEBUG DIGEST, which equal Redis's.
package digest

import (
	"crypto/sha1" //nolint:gosec // Redis's choice, and a comparison rather than a secret.
	"crypto/subtle"
	"encoding/binary"
)

// Sum is a running digest. The zero Sum is that of nothing.
type Sum [sha1.Size]byte

// Xor adds data such that the order of additions does not matter.
func (s *Sum) Xor(data []byte) {
	hash := sha1.Sum(data) //nolint:gosec // See the import.
	subtle.XORBytes(s[:], s[:], hash[:])
}

// Mix adds data such that the order matters.
func (s *Sum) Mix(data []byte) {
	s.Xor(data)
	*s = sha1.Sum(s[:]) //nolint:gosec // See the import.
}

// MixNumber mixes in a database or type number.
func (s *Sum) MixNumber(n uint32) {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], n)
	s.Mix(bytes[:])
}
