package listpack

import "encoding/binary"

// At decodes the entry at offset. It also returns the offset of the next entry,
// which is len(body) after the last.
func At(body []byte, offset int) (e Element, next int) {
	tag := body[offset]
	switch {
	case tag < tagString6:
		return Element{integer: int64(tag)}, offset + 2
	case tag < tagInt13:
		end := offset + 1 + int(tag-tagString6)
		return Element{text: body[offset+1 : end : end]}, end + 1
	case tag < tagString12:
		return Element{integer: int64(int16(binary.BigEndian.Uint16(body[offset:])<<3) >> 3)}, offset + 3
	case tag == tagInt16:
		return Element{integer: int64(int16(binary.LittleEndian.Uint16(body[offset+1:])))}, offset + 4
	case tag == tagInt24:
		return Element{integer: int64(int32(binary.LittleEndian.Uint32(body[offset:])) >> 8)}, offset + 5
	case tag == tagInt32:
		return Element{integer: int64(int32(binary.LittleEndian.Uint32(body[offset+1:])))}, offset + 6
	case tag == tagInt64:
		return Element{integer: int64(binary.LittleEndian.Uint64(body[offset+1:]))}, offset + 10
	}
	head, size := longString(body[offset:])
	return Element{text: body[offset:][head:size:size]}, offset + size + backLengthSize(size)
}

// longString measures a string entry whose head is longer than its tag: the
// head, and the head with the bytes.
func longString(entry []byte) (head, size int) {
	if entry[0] == tagString32 {
		return 5, 5 + int(binary.LittleEndian.Uint32(entry[1:]))
	}
	return 2, 2 + int(binary.BigEndian.Uint16(entry)&string12Max)
}

// entrySizes gives the size of an entry by its first byte, or 0 where that byte
// is not enough.
var entrySizes = func() (sizes [256]uint8) {
	for tag := range tagString12 {
		switch {
		case tag < tagString6:
			sizes[tag] = 2
		case tag < tagInt13:
			sizes[tag] = uint8(tag-tagString6) + 2
		default:
			sizes[tag] = 3
		}
	}
	sizes[tagInt16], sizes[tagInt24], sizes[tagInt32], sizes[tagInt64] = 4, 5, 6, 10
	return sizes
}()

// Next returns the offset of the entry after the one at offset.
func Next(body []byte, offset int) int {
	if size := entrySizes[body[offset]]; size != 0 {
		return offset + int(size)
	}
	_, size := longString(body[offset:])
	return offset + size + backLengthSize(size)
}

// Prev returns the offset of the entry that ends at offset, which must not be 0.
// Prev(body, len(body)) is the last entry.
func Prev(body []byte, offset int) int {
	for size, shift := 0, 0; ; shift += 7 {
		offset--
		size |= int(body[offset]&0x7f) << (shift & 63)
		if body[offset] < 0x80 {
			return offset - size
		}
	}
}

// Skip returns the offset n entries after offset, or before it if n is negative.
func Skip(body []byte, offset, n int) int {
	for ; n > 0; n-- {
		offset = Next(body, offset)
	}
	for ; n < 0; n++ {
		offset = Prev(body, offset)
	}
	return offset
}

// Seek returns the offset of entry number index in a body of count entries,
// walking from the nearer end. An index of count gives len(body).
func Seek(body []byte, count, index int) int {
	if index <= count/2 {
		return Skip(body, 0, index)
	}
	return Skip(body, len(body), index-count)
}

// Count walks a body and returns how many entries it has.
func Count(body []byte) int {
	count := 0
	for offset := 0; offset < len(body); offset = Next(body, offset) {
		count++
	}
	return count
}

// Find returns the offset of the first entry equal to needle, or -1. It looks
// at the first of every stride entries: 1 for a set, 2 for the fields of a hash.
// The entry after a match is needle.Size() further on.
func Find(body []byte, needle Element, stride int) int {
	var head [9]byte
	want, skip := needle.text, 0
	switch {
	case want == nil:
		want = head[:putIntHead(head[:], needle.integer)]
	case len(want) == 0:
		head[0] = tagString6
		want = head[:1]
	case len(want) <= string6Max:
		head[0], skip = tagString6|byte(len(want)), 1
	default:
		return findLong(body, needle, stride)
	}
	// The tag fixes the length. After it, test the one byte most likely to
	// differ: the last of a string (think of "field:17"), the lowest of an integer.
	tag, probe := head[0], len(want)-1
	if skip == 0 {
		probe = min(probe, 1)
	}
	probeByte, probeAt := want[probe], skip+probe
	for offset := 0; offset < len(body); {
		steps := stride
		if body[offset] == tag {
			if body[offset+probeAt] == probeByte && string(body[offset+skip:][:len(want)]) == string(want) {
				return offset
			}
			// This step's size is known, so a predicted branch need not wait for the tag.
			offset, steps = offset+skip+len(want)+1, stride-1
		}
		for range steps {
			// Each step waits for the one before, so the commonest avoid a call and a table.
			if tag := int(body[offset]); tag < tagString6 {
				offset += 2
			} else if tag < tagInt13 {
				offset += tag - tagString6 + 2
			} else {
				offset = Next(body, offset)
			}
		}
	}
	return -1
}

func findLong(body []byte, needle Element, stride int) int {
	for offset := 0; offset < len(body); {
		e, next := At(body, offset)
		if string(e.text) == string(needle.text) {
			return offset
		}
		offset = Skip(body, next, stride-1)
	}
	return -1
}
