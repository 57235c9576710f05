// Package rdbcodec holds the primitives of Redis's RDB format, from which each
// value type saves and loads itself, and the envelope of a DUMP payload.
//
// The layouts in this package use these terms:
//
//	length  00xxxxxx, 01xxxxxx xxxxxxxx, 0x80 and 4 bytes, or 0x81 and 8; big-endian
//	string  a length and that many bytes; 0xc0, 0xc1 or 0xc2 and a little-endian
//	        integer of 1, 2 or 4 bytes; or 0xc3, the compressed length, the
//	        original length and LZF data
//	millis  Unix time in milliseconds, 8 bytes, little-endian
//	double  IEEE 754, 8 bytes, little-endian
//	id      a stream ID as two lengths
//	raw id  a stream ID as 16 bytes, big-endian
//	n×(x)   a length n, then x that many times
package rdbcodec

import "strconv"

// Code is the byte that opens a record: a value's type, or an opcode.
type Code byte

// The value types. In a file the key, a string, comes between code and value.
const (
	TypeString        Code = 0  // string
	TypeList          Code = 1  // n×(string)
	TypeSet           Code = 2  // n×(string)
	TypeZSet          Code = 3  // n×(member, score as a text double)
	TypeHash          Code = 4  // n×(field, value)
	TypeZSet2         Code = 5  // n×(member, double)
	TypeModulePreGA   Code = 6  // module ID as a length, data that only the module can delimit
	TypeModule2       Code = 7  // module ID as a length, tagged items, 0; vector sets are these
	TypeHashZipmap    Code = 9  // string holding a zipmap
	TypeListZiplist   Code = 10 // string holding a ziplist
	TypeSetIntset     Code = 11 // string holding an intset
	TypeZSetZiplist   Code = 12 // string holding a ziplist of member, score
	TypeHashZiplist   Code = 13 // string holding a ziplist of field, value
	TypeListQuicklist Code = 14 // n×(string holding a ziplist)

	// TypeStreamListpacks is n×(string holding a raw id, string holding a
	// listpack), the entry count, the last id, and n×(group). A group is its
	// name, its last id, n×(raw id, delivery millis, delivery count) and
	// n×(consumer). A consumer is its name, seen millis and n×(raw id).
	TypeStreamListpacks Code = 15

	TypeHashListpack   Code = 16 // string holding a listpack of field, value
	TypeZSetListpack   Code = 17 // string holding a listpack of member, score
	TypeListQuicklist2 Code = 18 // n×(length 1 and one element, or length 2 and a string holding a listpack)

	// TypeStreamListpacks2 adds the first id, the greatest deleted id and the
	// count of entries ever added after the stream's last id, and the count of
	// entries read after each group's.
	TypeStreamListpacks2 Code = 19

	TypeSetListpack      Code = 20 // string holding a listpack
	TypeStreamListpacks3 Code = 21 // adds active millis after each consumer's seen millis

	// TypeHashValkey is type 22 in Valkey's dialect: n×(field, value, deadline
	// millis or -1).
	TypeHashValkey Code = 22
	// TypeHashMetadataPreGA is type 22 in Redis's: n×(deadline as a length or 0,
	// field, value).
	TypeHashMetadataPreGA Code = 22
	// TypeHashListpackExPreGA is TypeHashListpackEx without the leading millis.
	TypeHashListpackExPreGA Code = 23
	// TypeHashMetadata is the earliest deadline as millis, then n×(length, field,
	// value), the length being 0 for no deadline, else deadline - earliest + 1.
	TypeHashMetadata Code = 24
	// TypeHashListpackEx is the earliest deadline as millis, then a string holding
	// a listpack of field, value, deadline. Deadlines ascend; 0, for none, is last.
	TypeHashListpackEx Code = 25

	// TypeStreamListpacks4 adds idempotent producers after the groups: the
	// duration in seconds, the most entries kept for each producer, n×(producer
	// name, n×(idempotent ID as a string, id)), the count of idempotent IDs ever
	// added and the count of duplicates seen.
	TypeStreamListpacks4 Code = 26
	// TypeStreamListpacks5 adds n×(raw id) after each group's consumers: the
	// entries released by XNACK. They are in the group's pending list, with
	// delivery millis 0, and in no consumer's.
	TypeStreamListpacks5 Code = 27

	// TypeArray is the element count; 0, or 1 and the last insert position; and
	// for each element its index, a tag and a value. Tags 0 and 3 (short) precede
	// a string, 1 a little-endian integer of 8 bytes, and 2 a double.
	TypeArray Code = 28
)

// The opcodes.
const (
	OpKeyMeta       Code = 243 // Redis: n×(4 bytes naming a class, tagged module items, 0) for the next key
	OpSlotImport    Code = 243 // Valkey: a slot migration in progress
	OpSlotInfo      Code = 244 // three lengths: slot, keys, keys with a deadline
	OpFunction2     Code = 245 // string: a library's source
	OpFunctionPreGA Code = 246 // a function from a release candidate of Redis 7.0
	OpModuleAux     Code = 247 // module ID as a length, tagged items, 0
	OpIdle          Code = 248 // length: the next key's idle seconds
	OpFreq          Code = 249 // one byte: the next key's LFU counter
	OpAux           Code = 250 // two strings: name, value
	OpResizeDB      Code = 251 // two lengths: keys, keys with a deadline
	OpExpireMillis  Code = 252 // millis: the next key's deadline
	OpExpireSeconds Code = 253 // the same in seconds, 4 bytes, little-endian
	OpSelectDB      Code = 254 // length
	OpEOF           Code = 255 // from version 5, the CRC64 of the file up to here follows, little-endian
)

// The versions that can be written.
const (
	VersionRedis70 = 10 // The oldest.
	VersionCommon  = 11 // The newest that both Redis and Valkey load.
	VersionRedis74 = 12 // Adds hash fields with deadlines.
	VersionRedis86 = 13 // Adds idempotent stream producers.
	VersionLatest  = 14 // Redis 8.8: adds XNACK and arrays.
	VersionValkey  = 80 // Valkey 9: version 11 and TypeHashValkey.
)

// Format is an RDB version, which implies the dialect. The zero Format allows
// all that VersionLatest does.
type Format struct{ Version int }

// Valkey reports whether codes have Valkey's meaning rather than Redis's.
func (f Format) Valkey() bool { return f.Version == VersionValkey }

// Readable reports whether this package knows the version's layouts.
func (f Format) Readable() bool { return f.Version <= VersionLatest || f.Valkey() }

// Holds reports whether a Writer of this format may write the code.
func (f Format) Holds(c Code) bool { return f.allows(c.since(f)) }

func (f Format) allows(version int) bool {
	if f.Valkey() {
		return version <= VersionCommon || version == VersionValkey
	}
	return version <= f.Version || f.Version == 0
}

// since returns the lowest writable version that has the code.
func (c Code) since(f Format) int {
	switch {
	case c < TypeSetListpack || c > OpSlotInfo:
		return VersionRedis70
	case c <= TypeStreamListpacks3:
		return VersionCommon
	case f.Valkey() && (c == TypeHashValkey || c >= OpSlotImport):
		return VersionValkey
	case c <= TypeHashListpackEx || c == OpSlotInfo:
		return VersionRedis74
	case c == TypeStreamListpacks4 || c == OpKeyMeta:
		return VersionRedis86
	}
	return VersionLatest
}

// IsType reports whether the code is a value type in the format's dialect.
// Like Redis, it does not ask whether the version is recent enough for it.
func (c Code) IsType(f Format) bool {
	const neverAssigned = 8
	return c != neverAssigned && (c <= TypeHashValkey || c <= TypeArray && !f.Valkey())
}

// Describe names the code for an error message, as in "array (RDB type 28)".
func (c Code) Describe(f Format) string {
	kind := " (RDB type "
	if c >= OpKeyMeta {
		kind = " (RDB opcode "
	}
	return c.name(f) + kind + strconv.Itoa(int(c)) + ")"
}

func (c Code) name(f Format) string {
	if c < OpKeyMeta && !c.IsType(f) {
		return "unknown value"
	}
	switch c {
	case TypeString:
		return "string"
	case TypeList, TypeListZiplist, TypeListQuicklist, TypeListQuicklist2:
		return "list"
	case TypeSet, TypeSetIntset, TypeSetListpack:
		return "set"
	case TypeZSet, TypeZSet2, TypeZSetZiplist, TypeZSetListpack:
		return "sorted set"
	case TypeHash, TypeHashZipmap, TypeHashZiplist, TypeHashListpack:
		return "hash"
	case TypeHashMetadataPreGA, TypeHashListpackExPreGA, TypeHashMetadata, TypeHashListpackEx:
		return "hash with field TTLs"
	case TypeStreamListpacks, TypeStreamListpacks2, TypeStreamListpacks3:
		return "stream"
	case TypeStreamListpacks4:
		return "stream with idempotent producers"
	case TypeStreamListpacks5:
		return "stream with XNACK state"
	case TypeModulePreGA, TypeModule2:
		return "module value"
	case TypeArray:
		return "array"
	case OpKeyMeta:
		if f.Valkey() {
			return "slot import in progress"
		}
		return "module key metadata"
	case OpFunction2:
		return "function library"
	case OpFunctionPreGA:
		return "pre-release function"
	case OpModuleAux:
		return "module data"
	}
	return "file record"
}

// ModuleName returns the type name inside the ID that opens a module's value or
// data, such as "vectorset": nine 6-bit characters above a 10-bit version.
func ModuleName(id uint64) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var name [9]byte
	for i := range name {
		name[i] = alphabet[id>>(58-6*i)&63]
	}
	return string(name[:])
}
