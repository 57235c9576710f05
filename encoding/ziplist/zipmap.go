package ziplist

import "github.com/kermes-db/kermes/encoding/listpack"

const zipmapCountUnknown = 254

// ParseZipmap validates a whole zipmap, whose elements are field, value, field...
//
// A zipmap is its field count (one byte; 254 for "count them"), the pairs, and
// 0xff. A field is a size and its bytes. A value is a size, one byte that counts
// its padding, its bytes, and the padding.
func ParseZipmap(data []byte) (Entries, error) {
	if len(data) < 2 || data[len(data)-1] != terminator {
		return Entries{}, ErrZipmap
	}
	entries := Entries{body: data[1 : len(data)-1], zipmap: true}
	for rest := entries.body; len(rest) > 0; entries.count++ {
		var ok bool
		if _, rest, ok = cutZipmapItem(rest, entries.count%2 == 1); !ok {
			return Entries{}, ErrZipmap
		}
	}
	if entries.count%2 == 1 || data[0] != zipmapCountUnknown && int(data[0]) != entries.count/2 {
		return Entries{}, ErrZipmap
	}
	return entries, nil
}

func cutZipmapItem(data []byte, isValue bool) (element listpack.Element, rest []byte, ok bool) {
	size, rest, ok := cutSize(data)
	switch {
	case !ok:
		return element, nil, false
	case !isValue:
		return cutString(rest, size)
	case len(rest) == 0:
		return element, nil, false
	}
	padding := int(rest[0])
	if element, rest, ok = cutString(rest[1:], size); !ok || padding > len(rest) {
		return element, nil, false
	}
	return element, rest[padding:], true
}
