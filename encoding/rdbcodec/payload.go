package rdbcodec

import (
	"encoding/binary"
	"errors"

	"github.com/kermes-db/kermes/encoding/crc64"
)

// A DUMP payload ends in 2 bytes of version and the CRC64 of all before it,
// both little-endian.
const (
	versionBytes  = 2
	checksumBytes = 8
)

// ErrPayload is Open's error, in RESTORE's words.
var ErrPayload = errors.New("DUMP payload version or checksum are wrong")

// Seal appends the footer that makes body a DUMP payload.
func Seal(body []byte, version int) []byte {
	body = binary.LittleEndian.AppendUint16(body, uint16(version))
	return binary.LittleEndian.AppendUint64(body, crc64.Update(0, body))
}

// Open checks a DUMP payload's footer and returns what precedes it. It accepts
// what either Redis 8.8 or Valkey 9.1 does: versions up to VersionLatest,
// VersionValkey, and (as Redis does) a zero checksum, meaning none.
func Open(payload []byte) (body []byte, format Format, err error) {
	end := len(payload) - versionBytes - checksumBytes
	if end < 0 {
		return nil, Format{}, ErrPayload
	}
	format.Version = int(binary.LittleEndian.Uint16(payload[end:]))
	checksum := binary.LittleEndian.Uint64(payload[end+versionBytes:])
	if !format.Readable() || checksum != 0 && checksum != crc64.Update(0, payload[:end+versionBytes]) {
		return nil, Format{}, ErrPayload
	}
	return payload[:end], format, nil
}

// AsOldest returns a copy of a valid payload with Redis 7.0's version, which all
// servers accept, unless that version lacks the code that it starts with.
func AsOldest(payload []byte) (oldest []byte, ok bool) {
	body := payload[:len(payload)-versionBytes-checksumBytes]
	if len(body) > 0 && !(Format{Version: VersionRedis70}).Holds(Code(body[0])) {
		return nil, false
	}
	return Seal(append(make([]byte, 0, len(payload)), body...), VersionRedis70), true
}
