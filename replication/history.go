// Package replication is Redis's replication protocol, without a server around
// it: what identifies a stream, the buffers that hold one, and a replica's side
// of the handshake.
//
// A primary's effects form a stream of bytes. An offset counts the bytes so far,
// and a history's id with an offset names one state of the data. A replica that
// presents such a pair gets the rest of the stream if the backlog still holds it
// (a partial sync), and otherwise a snapshot and the stream from there (a full one).
package replication

import (
	"crypto/rand"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/persist/rdb"
)

// IDLength is the number of characters in an id.
const IDLength = 40

// NewID returns 40 random hexadecimal digits.
func NewID() string {
	var id [IDLength / 2]byte
	_, _ = rand.Read(id[:]) // It cannot fail.
	return hex.EncodeToString(id[:])
}

func validID(id string) bool {
	_, err := hex.DecodeString(id)
	return err == nil && len(id) == IDLength
}

// History names a stream, and the one that it branched from.
type History struct {
	ID string
	// The stream is ParentID's up to the offset BranchedAt.
	ParentID   string
	BranchedAt int64
}

// NewHistory returns one that no other server shares.
func NewHistory() History { return HistoryOf(NewID()) }

// HistoryOf returns one that has no parent.
func HistoryOf(id string) History {
	const nowhere = -2 // INFO counts from 1, and shows -1.
	return History{ID: id, ParentID: strings.Repeat("0", IDLength), BranchedAt: nowhere}
}

// Branch goes on under another id from an offset.
func (h History) Branch(id string, offset int64) History {
	return History{ID: id, ParentID: h.ID, BranchedAt: offset}
}

// Includes reports whether a position is one that this stream has passed through, or will.
func (h History) Includes(p Position) bool {
	return strings.EqualFold(p.ID, h.ID) || strings.EqualFold(p.ID, h.ParentID) && p.Offset <= h.BranchedAt
}

// Position is a state of the data.
type Position struct {
	ID     string
	Offset int64
	// DB is the database that the stream has selected there.
	DB int
}

const (
	dbField     = "repl-stream-db"
	idField     = "repl-id"
	offsetField = "repl-offset"
)

// Fields records a position in a snapshot's header.
func (p Position) Fields() []rdb.Field {
	return []rdb.Field{
		{Name: dbField, Value: strconv.Itoa(p.DB)}, {Name: idField, Value: p.ID},
		{Name: offsetField, Value: strconv.FormatInt(p.Offset, 10)},
	}
}

// PositionIn reads what Fields wrote. Its DB is usable even if the rest is missing.
func PositionIn(header rdb.Header, databases int) (p Position, complete bool) {
	db, err := strconv.Atoi(header.Field(dbField))
	if err != nil || db < 0 || db >= databases {
		return Position{}, false
	}
	offset, ok := parseOffset(header.Field(offsetField))
	p = Position{ID: header.Field(idField), Offset: offset, DB: db}
	return p, ok && validID(p.ID)
}

// parseOffset leaves room, so that no stream can make an offset overflow.
func parseOffset(text string) (int64, bool) {
	const offsetBits = 62
	offset, err := strconv.ParseUint(text, 10, offsetBits)
	return int64(offset), err == nil
}
