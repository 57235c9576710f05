package rdb

import (
	"cmp"
	"errors"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// retainedBytesMax is the largest payload whose buffers a Dumper keeps.
const retainedBytesMax = 1 << 20

// ErrBadData is the error, in RESTORE's words, for a payload whose footer is right and whose content is not.
var ErrBadData = errors.New("Bad data format")

// Dumper makes the payloads of DUMP and FUNCTION DUMP. The zero value is ready.
// A payload is valid until the next call.
type Dumper struct {
	Format   rdbcodec.Format
	Compress bool

	writer     rdbcodec.Writer
	compressor *rdbcodec.Compressor
	payload    []byte
}

// Key returns the payload of a key that exists.
func (d *Dumper) Key(k *store.Key) ([]byte, error) {
	k.Save(d.start())
	return d.seal()
}

// Libraries returns the payload of function libraries, given their sources.
func (d *Dumper) Libraries(sources []string) ([]byte, error) {
	writeLibraries(d.start(), sources)
	return d.seal()
}

func (d *Dumper) start() *rdbcodec.Writer {
	d.writer.Reset()
	d.writer.Format = d.Format
	return &d.writer
}

func (d *Dumper) seal() ([]byte, error) {
	w := &d.writer
	if w.Err() != nil {
		return nil, w.Err()
	}
	if d.compressor == nil {
		d.compressor = &rdbcodec.Compressor{}
	}
	if d.Compress {
		d.payload = d.compressor.Append(d.payload[:0], w.Chunk())
	} else {
		d.payload = append(d.payload[:0], w.Bytes()...)
	}
	d.payload = rdbcodec.Seal(d.payload, cmp.Or(d.Format.Version, w.Needed()))
	payload := d.payload
	if w.Len() > retainedBytesMax {
		*d = Dumper{Format: d.Format, Compress: d.Compress}
	}
	return payload, nil
}

// Restorer loads the payloads of DUMP. The zero value is ready.
type Restorer struct{ reader rdbcodec.Reader }

// Restore checks a payload of DUMP in full and loads it into a key that does
// not exist. After an error it still does not.
func (restorer *Restorer) Restore(k *store.Key, payload []byte) error {
	body, format, err := rdbcodec.Open(payload)
	if err != nil {
		return err
	}
	r := &restorer.reader
	r.Reset(body, format)
	defer r.Reset(nil, format) // The payload may be huge.
	if code := rdbcodec.Code(r.Byte()); r.Err() == nil && code.IsType(format) {
		loadValue(k, code, r)
	}
	if !k.Exists() {
		return ErrBadData
	}
	return nil
}

// ReadLibraries returns the sources in a payload of FUNCTION DUMP. Its errors are in Redis's words.
func ReadLibraries(payload []byte) (sources []string, err error) {
	body, format, err := rdbcodec.Open(payload)
	if err != nil {
		return nil, err
	}
	for r := rdbcodec.NewReader(body, format); len(r.Buffered()) > 0; {
		switch rdbcodec.Code(r.Byte()) {
		case rdbcodec.OpFunction2:
			if sources = append(sources, string(r.String())); r.Err() != nil {
				return nil, errors.New("Failed loading library payload")
			}
		case rdbcodec.OpFunctionPreGA:
			return nil, errors.New("Pre-GA function format not supported")
		default:
			return nil, errors.New("given type is not a function")
		}
	}
	return sources, nil
}
