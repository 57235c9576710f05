package rdb

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
)

// Redis writes ten short fields, but old versions added one for each Lua script.
// Those beyond these limits are passed over.
const (
	fieldsMax     = 256
	fieldBytesMax = 4 << 10
)

var errSignature = errors.New("Wrong signature trying to load DB from file: it is not an RDB file")

// HasSignature reports whether a file that starts with these bytes, six or more, is RDB.
func HasSignature(start []byte) bool {
	return bytes.HasPrefix(start, []byte("REDIS")) || bytes.HasPrefix(start, []byte("VALKEY"))
}

// ReadHeader reads the start of a file, for a caller that does not want its data.
func ReadHeader(r *rdbcodec.Reader) (Header, error) {
	header := Header{Format: readSignature(r)}
	for rdbcodec.Code(r.Byte()) == rdbcodec.OpAux {
		header.readField(r)
	}
	return header, r.Err()
}

// readSignature also sets the Reader's Format.
func readSignature(r *rdbcodec.Reader) rdbcodec.Format {
	text := r.Raw(signatureBytes)
	if r.Err() != nil {
		return r.Format
	}
	version, err := strconv.Atoi(string(bytes.TrimLeft(text, "REDISVALKY")))
	r.Format = rdbcodec.Format{Version: version}
	switch {
	case err != nil || !HasSignature(text):
		r.Fail(errSignature)
	case version < 1 || !r.Format.Readable() || !bytes.Equal(text, signature(version)):
		r.Fail(fmt.Errorf("Can't handle RDB format version %d: Redis's 1 to %d and Valkey's %d can be read",
			version, rdbcodec.VersionLatest, rdbcodec.VersionValkey))
	}
	return r.Format
}

func (h *Header) readField(r *rdbcodec.Reader) {
	name := r.AppendString(nil)
	if value := r.String(); len(h.Fields) < fieldsMax && len(name)+len(value) <= fieldBytesMax {
		h.Fields = append(h.Fields, Field{string(name), string(value)})
	}
}
