// Package rdb reads and writes Redis's snapshot files.
//
//	signature  "REDIS" and four digits of version, or "VALKEY" and three
//	fields     OpAux records: who wrote the file, replication ids and the like
//	body       function libraries, then keys, each after the opcodes that give
//	           its database, deadline and last use
//	end        OpEOF and, from version 5, a checksum of all before it
//
// An Encoder makes the body from a store, on the store's goroutine. Each copy of
// it goes through a Writer, on any goroutine, which adds the rest.
package rdb

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/kermes-db/kermes/encoding/crc64"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
)

// Field is an auxiliary field. Readers ignore those that they do not know.
type Field struct{ Name, Value string }

// Header is what a file says before its data.
type Header struct {
	Format rdbcodec.Format
	Fields []Field
}

// Field returns the value of a field, or "".
func (h Header) Field(name string) string {
	for _, field := range h.Fields {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}

const signatureBytes = 9

func signature(version int) []byte {
	if version == rdbcodec.VersionValkey {
		return fmt.Appendf(nil, "VALKEY%03d", version)
	}
	return fmt.Appendf(nil, "REDIS%04d", version)
}

// Writer frames a body as a file.
//
// With the zero Format, a file is to state the lowest version that holds its
// data, which is known only at the end. So it starts with the highest, which is
// always true, and is corrected if the destination is an io.WriterAt. Finding
// the version first would take a second walk over all the data.
type Writer struct {
	dst      io.Writer
	format   rdbcodec.Format
	checksum bool
	crc      uint64
	size     int64
}

// NewWriter writes the header. Without checksum, the file says that it has none.
func NewWriter(dst io.Writer, header Header, checksum bool) (*Writer, error) {
	w := &Writer{dst: dst, format: header.Format, checksum: checksum}
	var start rdbcodec.Writer
	start.Raw(signature(w.statedVersion()))
	for _, field := range header.Fields {
		start.Opcode(rdbcodec.OpAux)
		start.String([]byte(field.Name))
		start.String([]byte(field.Value))
	}
	return w, w.Body(start.Bytes())
}

func (w *Writer) statedVersion() int { return cmp.Or(w.format.Version, rdbcodec.VersionLatest) }

// Body writes the next part of the body.
func (w *Writer) Body(part []byte) error {
	if w.checksum {
		w.crc = crc64.Update(w.crc, part)
	}
	w.size += int64(len(part))
	_, err := w.dst.Write(part)
	return err
}

// End completes the file, whose body needs the given version.
func (w *Writer) End(needed int) error {
	if err := w.Body([]byte{byte(rdbcodec.OpEOF)}); err != nil {
		return err
	}
	if dst, ok := w.dst.(io.WriterAt); ok && w.format.Version == 0 {
		stated, lowest := signature(w.statedVersion()), signature(needed)
		if _, err := dst.WriteAt(lowest, 0); err != nil {
			return err
		}
		if w.checksum {
			w.crc ^= crc64.Extend(crc64.Update(0, stated)^crc64.Update(0, lowest), w.size-signatureBytes)
		}
	}
	_, err := w.dst.Write(binary.LittleEndian.AppendUint64(nil, w.crc))
	return err
}
