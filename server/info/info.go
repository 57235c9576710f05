// Package info assembles the reply of INFO from the parts of the server that
// own the figures.
package info

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	// Version is Kermes's own.
	Version = "0.1.0"
	// RedisVersion is the Redis that Kermes behaves as. Clients choose features by it.
	RedisVersion = "8.8.0"
)

// Section is the title of a group of fields.
type Section string

// The sections.
const (
	Server       Section = "Server"
	Clients      Section = "Clients"
	Memory       Section = "Memory"
	Persistence  Section = "Persistence"
	Threads      Section = "Threads"
	Stats        Section = "Stats"
	Replication  Section = "Replication"
	CPU          Section = "CPU"
	Hotkeys      Section = "Hotkeys"
	Modules      Section = "Modules"
	Commandstats Section = "Commandstats"
	Errorstats   Section = "Errorstats"
	Latencystats Section = "Latencystats"
	Cluster      Section = "Cluster"
	Keyspace     Section = "Keyspace"
	Keysizes     Section = "Keysizes"
	Debug        Section = "Debug"
	Sentinel     Section = "Sentinel"
)

// Registry knows who writes which section. The zero value is ready.
type Registry struct {
	// Only, if set, replaces the sections of a server that holds data.
	Only []Section

	sources map[Section][]func(*Writer)
}

// Add has write called whenever a section is asked for, after those added before it.
func (r *Registry) Add(section Section, write func(*Writer)) {
	if r.sources == nil {
		r.sources = map[Section][]func(*Writer){}
	}
	r.sources[section] = append(r.sources[section], write)
}

// Report returns the sections that INFO's arguments name, in Redis's order.
func (r *Registry) Report(names [][]byte) []byte {
	asked := func(name string) bool {
		return slices.ContainsFunc(names, func(arg []byte) bool {
			return len(arg) == len(name) && strings.EqualFold(string(arg), name)
		})
	}
	all, usual := asked("all") || asked("everything"), len(names) == 0 || asked("default")

	var w Writer
	sections := []Section{
		Server, Clients, Memory, Persistence, Threads, Stats, Replication, CPU, Hotkeys, Modules,
		Commandstats, Errorstats, Latencystats, Cluster, Keyspace, Keysizes, Debug,
	}
	if r.Only != nil {
		sections = r.Only
	}
	for _, section := range sections {
		implied := all || usual && section != Commandstats && section != Latencystats
		if !asked(string(section)) && (!implied || section == Debug) {
			continue
		}
		if len(w.text) > 0 {
			w.text = append(w.text, "\r\n"...)
		}
		w.text = fmt.Appendf(w.text, "# %s\r\n", section)
		for _, write := range r.sources[section] {
			write(&w)
		}
	}
	return w.text
}

// Writer takes the fields of a section.
type Writer struct {
	text []byte
}

// Text writes a field. Characters that would break the format are replaced.
func (w *Writer) Text(name, value string) {
	w.text = appendSafe(w.text, name, "#:\r\n")
	w.text = appendSafe(append(w.text, ':'), value, "\r\n")
	w.text = append(w.text, "\r\n"...)
}

func appendSafe(dst []byte, text, unsafe string) []byte {
	for _, b := range []byte(text) {
		if strings.IndexByte(unsafe, b) >= 0 {
			b = '_'
		}
		dst = append(dst, b)
	}
	return dst
}

// Textf writes a formatted field.
func (w *Writer) Textf(name, format string, args ...any) { w.Text(name, fmt.Sprintf(format, args...)) }

// Int writes a number.
func (w *Writer) Int(name string, n int64) { w.Text(name, strconv.FormatInt(n, 10)) }

// Count is Int for an int.
func (w *Writer) Count(name string, n int) { w.Int(name, int64(n)) }

// Bool writes 1 or 0.
func (w *Writer) Bool(name string, yes bool) {
	if yes {
		w.Int(name, 1)
	} else {
		w.Int(name, 0)
	}
}

// Size writes a number of bytes, and again as name_human with a unit.
func (w *Writer) Size(name string, bytes int64) {
	w.Int(name, bytes)
	const units = "BKMGTP"
	scaled, unit := float64(bytes), 0
	for ; scaled >= 1024 && unit < len(units)-1; unit++ {
		scaled /= 1024
	}
	w.Textf(name+"_human", "%.*f%c", min(unit, 1)*2, scaled, units[unit])
}

// Fields yields the names and values in a report.
func Fields(report string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.SplitSeq(report, "\r\n") {
			if name, value, isField := strings.Cut(line, ":"); isField && !yield(name, value) {
				return
			}
		}
	}
}

// Parts splits a value of the form "a=1,b=2".
func Parts(value string) map[string]string {
	parts := map[string]string{}
	for part := range strings.SplitSeq(value, ",") {
		name, value, _ := strings.Cut(part, "=")
		parts[name] = value
	}
	return parts
}
