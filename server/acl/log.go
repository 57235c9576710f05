package acl

import "slices"

const (
	// A denial is counted in an entry just like it, if that is among the newest
	// mergedMax and was last seen within mergeMillis.
	mergedMax   = 10
	mergeMillis = 60_000
	// loggedBytesMax cuts names, so that denied clients cannot fill the memory with them.
	loggedBytesMax = 4 << 10
)

// Context is where a denied call was made.
type Context string

// The contexts.
const (
	TopLevel      Context = "toplevel"
	InTransaction Context = "multi"
	InScript      Context = "lua"
)

// Denial is what makes two entries of the log alike.
type Denial struct {
	Reason           Reason
	Context          Context
	Object, Username string
}

// NewDenial copies what it needs of the names.
func NewDenial(reason Reason, context Context, object, username []byte) Denial {
	cut := func(name []byte) string { return string(name[:min(len(name), loggedBytesMax)]) }
	return Denial{reason, context, cut(object), cut(username)}
}

// Entry is one or more denials in the log.
type Entry struct {
	Denial
	ID, Count        int64
	Created, Updated int64  // Unix milliseconds
	Client           string // the latest, as in CLIENT LIST
}

// Log is the recent denials.
type Log struct {
	// Entries has the newest last.
	Entries []Entry
	// Totals counts all denials by reason.
	Totals [reasonCount]int64
	nextID int64
}

// Add records a denial, and keeps at most lenMax entries.
func (l *Log) Add(d Denial, client string, now int64, lenMax int) {
	l.Totals[d.Reason]++
	entry := Entry{Denial: d, ID: l.nextID, Created: now}
	for at := len(l.Entries) - 1; at >= max(len(l.Entries)-mergedMax, 0); at-- {
		if old := l.Entries[at]; old.Denial == d && now-old.Updated <= mergeMillis {
			entry, l.Entries = old, slices.Delete(l.Entries, at, at+1)
			break
		}
	}
	if entry.Count == 0 {
		l.nextID++
	}
	entry.Count, entry.Updated, entry.Client = entry.Count+1, now, client
	l.Entries = append(l.Entries, entry)
	excess := max(len(l.Entries)-lenMax, 0)
	clear(l.Entries[:excess])
	l.Entries = l.Entries[excess:]
}
