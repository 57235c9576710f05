package aof

// Beside a log there is usually a dump, and the log is usually the newer. But a
// dump may also have been put there to be restored, and times do not tell: a
// restored backup is old, and copying a directory makes all its files new.
//
// So a log has a random id, and each dump written beside it has a field with that
// id, a number that grows with each dump, and the log's position. The note says
//
//	log ID base SEQ dump NUMBER found FINGERPRINT
//
// NUMBER is that of the last dump known to be in place. It is written after the
// dump, so a higher one is ours as well, while a lower one has been put back.
// FINGERPRINT is that of a dump which was there before the log. A new log's note
// is written before its manifest, and counts only once the base has reached SEQ.

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/persist/rdb"
)

const (
	noteFormat   = "log %s base %d dump %d found %s\n"
	noteBytesMax = 1 << 10
	stampField   = "kermes-log"
	stampFormat  = "%s %d %d %d"
	noDump       = "none"
	// sampleBytes from each end of a dump include its time of writing and its checksum.
	sampleBytes = 4 << 10
)

// Beyond is the Position of data that the increment with that Seq did not take.
func Beyond(end Position) Position { return Position{end.Seq, math.MaxInt64} }

type note struct {
	id          string // empty for none
	baseSeq     int64
	number      int64
	fingerprint string
}

type pairing struct {
	fs         disk.FS
	path, temp string

	writing sync.Mutex // held around mutex, which must never wait for the disk
	mutex   sync.Mutex
	note    note
	dump    string // the path that the note is about
	issued  int64  // the last number given to a dump
}

type stamp struct {
	id       string
	number   int64
	position Position
}

type dumpFacts struct {
	stamp
	fingerprint       string
	written, modified time.Time
}

func inspectDump(fsys disk.FS, path string) (dumpFacts, error) {
	file, info, err := openToRead(fsys, path)
	if missing(err) {
		return dumpFacts{fingerprint: noDump}, nil
	} else if err != nil {
		return dumpFacts{}, err
	}
	defer file.Close()
	size := min(info.Size(), sampleBytes)
	sample := make([]byte, 2*size)
	ends := io.MultiReader(io.NewSectionReader(file, 0, size), io.NewSectionReader(file, info.Size()-size, size))
	if _, err := io.ReadFull(ends, sample); err != nil {
		return dumpFacts{}, err
	}
	facts := dumpFacts{fingerprint: fmt.Sprintf("%d-%016x", info.Size(), xxhash.Sum64(sample)), modified: info.ModTime()}

	// A dump that is damaged, or lacks these fields, is not ours. Loading it says what is wrong.
	header, _ := rdb.ReadHeader(rdbcodec.NewReader(sample[:size], rdbcodec.Format{}))
	var seconds int64
	_, _ = fmt.Sscan(header.Field("ctime"), &seconds)
	_, _ = fmt.Sscanf(header.Field(stampField), stampFormat, &facts.id, &facts.number, &facts.position.Seq, &facts.position.Offset)
	facts.written = time.Unix(seconds, 0)
	return facts, nil
}

// readNote returns the zero note if none counts for the log.
func (d *Dir) readNote() (n note, modified time.Time, err error) {
	info, err := d.fs.Stat(d.pairing.path)
	if missing(err) {
		return note{}, modified, nil
	} else if err != nil {
		return note{}, modified, err
	}
	text, err := readSmallFile(d.fs, d.pairing.path, noteBytesMax)
	if err == nil {
		_, err = fmt.Sscanf(string(text), noteFormat, &n.id, &n.baseSeq, &n.number, &n.fingerprint)
	}
	if err != nil {
		return note{}, modified, fmt.Errorf("%s is damaged (%w). Without that file, the log or the dump is chosen by their times", d.pairing.path, err)
	}
	if n.baseSeq > d.manifest.base.seq {
		return note{}, modified, nil
	}
	return n, info.ModTime(), nil
}

// Paired reports whether the log has a note, and so knows its own dumps.
func (d *Dir) Paired() bool {
	n, _, _ := d.readNote() // Compare reports one that is damaged.
	return n.id != ""
}

// Verdict says how a dump relates to a log.
type Verdict int

// The verdicts.
const (
	// LogHoldsDump means that the log has all that the dump has, or that there is no dump.
	LogHoldsDump Verdict = iota
	// DumpIsLevel is one written beside the log, which has taken nothing since.
	DumpIsLevel
	// DumpIsOlder is one of unknown origin, which the log outlasted.
	DumpIsOlder
	// DumpIsNewer is one that is ahead of the log, or was put there since.
	DumpIsNewer
)

// Compare judges the dump at a path against a log that Exists.
func (d *Dir) Compare(dumpPath string) (Verdict, error) {
	dump, err := inspectDump(d.fs, dumpPath)
	if err != nil || dump.fingerprint == noDump {
		return LogHoldsDump, err
	}
	n, noted, err := d.readNote()
	if err != nil {
		return LogHoldsDump, err
	}
	end, modified, err := d.end()
	switch ours := n.id != "" && dump.id == n.id && dump.number >= n.number; {
	case err != nil:
		return LogHoldsDump, err
	case ours && dump.position == end:
		return DumpIsLevel, nil
	case ours && dump.position.before(end), dump.fingerprint == n.fingerprint:
		return LogHoldsDump, nil
	case !ours && modified.After(dump.modified) && (n.id == "" || dump.written.After(noted)):
		return DumpIsOlder, nil
	}
	return DumpIsNewer, nil
}

// end returns how far the log goes, and when it last took anything. Files that are missing count as empty.
func (d *Dir) end() (end Position, modified time.Time, err error) {
	end.Seq = d.manifest.lastIncrement().seq
	for _, p := range d.manifest.parts() {
		file, info, err := openToRead(d.fs, d.pathOf(p))
		if missing(err) {
			continue
		} else if err != nil {
			return end, modified, err
		}
		if info.Size() > 0 && info.ModTime().After(modified) {
			modified = info.ModTime()
		}
		if p == d.manifest.lastIncrement() {
			end.Offset, err = endOfContent(file, info.Size())
		}
		if _ = file.Close(); err != nil {
			return end, modified, err
		}
	}
	return end, modified, nil
}

// Pair notes that a log which was loaded supersedes the dump that is at a path now.
func (d *Dir) Pair(dumpPath string) error {
	old, _, _ := d.readNote() // One that cannot be read is replaced.
	dump, err := inspectDump(d.fs, dumpPath)
	if err != nil {
		return err
	}
	p := d.pairing
	p.note, p.dump = old, dumpPath
	p.note.id = cmp.Or(old.id, rand.Text())
	if dump.id == old.id {
		p.note.number = max(old.number, dump.number)
	}
	p.issued = p.note.number
	// Its stamp is not enough: the log may have lost its tail, and be behind the dump.
	if p.note.fingerprint = dump.fingerprint; p.note == old {
		return nil
	}
	return p.update(func(*note) bool { return true })
}

func (p *pairing) renew(baseSeq int64, dumpPath string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.note, p.dump = note{id: rand.Text(), baseSeq: baseSeq, fingerprint: noDump}, dumpPath
}

// forget keeps a dump that is still being written from touching a log that is no longer ours.
func (p *pairing) forget() {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.note = note{}
}

// update writes the note if change says so.
func (p *pairing) update(change func(*note) bool) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mutex.Lock()
	changed := change(&p.note)
	n := p.note
	p.mutex.Unlock()
	if !changed {
		return nil
	}
	return disk.WriteFile(p.fs, p.temp, p.path, fmt.Appendf(nil, noteFormat, n.id, n.baseSeq, n.number, n.fingerprint))
}

func (p *pairing) adopt(dump dumpFacts) error {
	return p.update(func(n *note) bool {
		n.fingerprint = dump.fingerprint
		return true
	})
}

// Stamp returns the field for a dump that shows the log up to a position, and a
// function for any goroutine to call once that dump is in place at dumpPath.
func (d *Dir) Stamp(dumpPath string, at Position) (field rdb.Field, saved func() error) {
	p := d.pairing
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.issued++
	s, tracked := stamp{p.note.id, p.issued, at}, dumpPath == p.dump
	return rdb.Field{Name: stampField, Value: fmt.Sprintf(stampFormat, s.id, s.number, at.Seq, at.Offset)}, func() error {
		return p.update(func(n *note) bool {
			if !tracked || n.id != s.id {
				return false
			}
			n.number, n.fingerprint = s.number, noDump
			return true
		})
	}
}
