package crc64

// Extend returns what Update gives for n zero bytes, in logarithmic time. The
// checksum is linear, so this corrects it for a change n bytes before the end.
func Extend(crc uint64, n int64) uint64 {
	// In reflected order the top bit is x^0.
	for power := uint64(1) << (63 - 8); n > 0; n, power = n>>1, multiply(power, power) {
		if n&1 != 0 {
			crc = multiply(crc, power)
		}
	}
	return crc
}

// multiply is modulo the polynomial.
func multiply(a, b uint64) (product uint64) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 63)
		b = b>>1 ^ polynomial&-(b&1)
	}
	return product
}
