package replication

import (
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
)

// Peer is what a replica has said about itself before it asks for the stream.
type Peer struct {
	Host string // empty unless it was announced
	Port int
	// Streams says that it takes a snapshot of unknown length, and Branches that it follows a change of id.
	Streams, Branches bool
	// SnapshotOnly asks for no stream, and NoKeys for a snapshot without keys.
	SnapshotOnly, NoKeys bool
	// NoLibraries asks for one without function libraries.
	NoLibraries bool

	kermes, redis8 bool
	valkeyMajor    int
}

// kermesCapability tells a Kermes primary that every format will do. Others ignore it.
const kermesCapability = "kermes"

// NoteCapability takes the value of REPLCONF capa.
func (p *Peer) NoteCapability(name string) {
	switch strings.ToLower(name) {
	case "eof":
		p.Streams = true
	case "psync2":
		p.Branches = true
	case "rdb-channel-repl":
		p.redis8 = true
	case kermesCapability:
		p.kermes = true
	}
}

// NoteVersion takes the value of REPLCONF version, which Valkey sends.
func (p *Peer) NoteVersion(version string) (valid bool) {
	parts := strings.Split(version, ".")
	major, err := strconv.Atoi(parts[0])
	if valid = err == nil && major > 0 && len(parts) == 3; valid {
		p.valkeyMajor = major
	}
	return valid
}

// Format is the newest format that the replica may be sent, and the version that the snapshot is to state.
//
// Redis 8.0 reads version 12 and 8.8 reads 14, and they sound alike. Since Redis
// checks only the stated version, 12 lets each load whatever it can hold.
func (p *Peer) Format() (format rdbcodec.Format, stated int) {
	const firstValkeyWithOwnFormat = 9
	switch {
	case p.kermes:
		stated = rdbcodec.VersionLatest
	case p.redis8:
		return rdbcodec.Format{Version: rdbcodec.VersionLatest}, rdbcodec.VersionRedis74
	case p.valkeyMajor >= firstValkeyWithOwnFormat:
		stated = rdbcodec.VersionValkey
	case p.valkeyMajor > 0:
		stated = rdbcodec.VersionCommon
	default:
		stated = rdbcodec.VersionRedis70
	}
	return rdbcodec.Format{Version: stated}, stated
}

// Anonymous reports whether Format had nothing to go by, as with Redis before 8.
func (p *Peer) Anonymous() bool { return !p.kermes && !p.redis8 && p.valkeyMajor == 0 }
