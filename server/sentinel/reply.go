package sentinel

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	protocol "github.com/kermes-db/kermes/replication/sentinel"
)

const (
	// replyBytesMax is for all bulk strings of a reply. INFO takes 0.1 MB with a thousand replicas.
	replyBytesMax = 4 << 20
	// elementsMax is far above the four results of the one transaction that a Sentinel sends.
	elementsMax = 64
)

var (
	errMalformed = errors.New("the reply is not RESP2, or not one that a Sentinel expects")
	errTooLarge  = errors.New("the reply is too large")
)

// readReply reads a value or a flat array of them. A line may be as long as the reader's buffer.
func readReply(in *bufio.Reader) (protocol.Reply, error) {
	budget := int64(replyBytesMax)
	reply, err := readValue(in, &budget)
	if err != nil || reply.Kind != resp.KindArray {
		return reply, err
	}
	if reply.Int > elementsMax {
		return reply, errTooLarge
	}
	for range reply.Int {
		element, err := readValue(in, &budget)
		if err != nil {
			return reply, err
		}
		if element.Kind == resp.KindArray {
			return reply, errMalformed
		}
		reply.Elements = append(reply.Elements, element)
	}
	return reply, nil
}

// readValue reads only the header of an array, and leaves its length in Int.
func readValue(in *bufio.Reader, budget *int64) (value protocol.Reply, err error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return value, err
	}
	text, ended := bytes.CutSuffix(line[1:], []byte("\r\n"))
	n, isNumber := number.ParseInt(text)
	switch value.Kind = resp.Kind(line[0]); {
	case !ended:
		return value, errMalformed
	case value.Kind == resp.KindStatus, value.Kind == resp.KindError:
		value.Text = string(text)
	case !isNumber:
		return value, errMalformed
	case value.Kind == resp.KindInt:
		value.Int = n
	case value.Kind != resp.KindBulk && value.Kind != resp.KindArray, n < -1:
		return value, errMalformed
	case n == -1:
		value.Kind = resp.KindNull
	case value.Kind == resp.KindArray:
		value.Int = n
	case n > *budget:
		return value, errTooLarge
	default:
		*budget -= n
		value.Text, err = readBulk(in, n)
	}
	return value, err
}

// readBulk takes memory as the bytes arrive, not as they are announced.
func readBulk(in *bufio.Reader, length int64) (string, error) {
	var bulk strings.Builder
	if _, err := io.CopyN(&bulk, in, length+2); err != nil {
		return "", err
	}
	text, ended := strings.CutSuffix(bulk.String(), "\r\n")
	if !ended {
		return "", errMalformed
	}
	return text, nil
}
