package replicas

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/command"
)

// hostBytesMax is the longest name that DNS has.
const hostBytesMax = 255

// Configure is REPLCONF from a replica, or from a client that is about to be one.
func (f *Feeder) Configure(c *command.Call) error {
	caller := f.e.Client()
	for rest := c.Args[1:]; len(rest) > 0; rest = rest[2:] {
		if command.Is(rest[0], "ack") {
			if r := f.find(caller); r != nil {
				f.acknowledge(r, rest[1], rest[2:])
			}
			return nil
		}
		if f.peers[caller] == nil {
			f.peers[caller] = &replication.Peer{}
		}
		if err := describe(f.peers[caller], rest[0], rest[1]); err != nil {
			return err
		}
	}
	return c.ReplyOK()
}

func describe(peer *replication.Peer, option, value []byte) error {
	var word command.Keyword
	switch string(word.Of(option)) {
	case "listening-port":
		port, err := command.Int(value)
		peer.Port = int(port)
		return err
	case "ip-address":
		if len(value) > hostBytesMax {
			return command.Error(fmt.Sprintf("ERR REPLCONF ip-address provided by replica instance is too long: %d bytes", len(value)))
		}
		// It goes into a list in INFO, which Sentinel acts on.
		if bytes.ContainsFunc(value, func(r rune) bool { return r == ',' || r == '=' || r == ' ' || !unicode.IsGraphic(r) }) {
			return command.Error("ERR REPLCONF ip-address provided by replica instance is not a host name or an address")
		}
		peer.Host = string(value)
	case "capa":
		peer.NoteCapability(string(value))
	case "version":
		if !peer.NoteVersion(string(value)) {
			return command.Error("ERR Unrecognized version format: " + command.Excerpt(value, hostBytesMax))
		}
	case "rdb-only":
		only, err := command.IntIn(value, 0, 1)
		peer.SnapshotOnly = only == 1
		return err
	case "rdb-filter-only":
		return filter(peer, value)
	default:
		return command.Error("ERR Unrecognized REPLCONF option: " + command.Excerpt(option, hostBytesMax))
	}
	return nil
}

func filter(peer *replication.Peer, value []byte) error {
	const wordsMax = 16
	parts := strings.Fields(command.Excerpt(value, wordsMax*len("functions ")))
	for _, part := range parts {
		if !strings.EqualFold(part, "functions") {
			return command.Error("ERR Unsupported rdb-filter-only option: " + part)
		}
	}
	peer.NoKeys, peer.NoLibraries = true, len(parts) == 0
	return nil
}

// acknowledge takes "ACK offset [FACK offset]". An offset beyond the stream would vouch for writes yet to come.
func (f *Feeder) acknowledge(r *replica, applied []byte, rest [][]byte) {
	offset, ok := number.ParseInt(applied)
	if !ok {
		return
	}
	r.acked, r.heard = max(r.acked, min(offset, f.Offset())), time.Now()
	if len(rest) >= 2 && command.Is(rest[0], "fack") {
		if offset, ok := number.ParseInt(rest[1]); ok {
			r.logged = max(r.logged, min(offset, f.Offset()))
		}
	}
	if r.state == online {
		r.mustSpeakFirst = false
	}
	if f.e.Role().TooFewReplicas {
		f.ReviewWrites()
	}
}
