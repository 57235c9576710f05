package ziplist

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/listpack"
)

// build frames entries, each a head and its data, as a ziplist.
func build(entries ...string) []byte {
	data, tail := make([]byte, headerBytes), headerBytes
	for _, entry := range entries {
		previous := len(data) - tail
		tail = len(data)
		if previous < longSize {
			data = append(data, byte(previous))
		} else {
			data = binary.LittleEndian.AppendUint32(append(data, longSize), uint32(previous))
		}
		data = append(data, entry...)
	}
	binary.LittleEndian.PutUint32(data, uint32(len(data)+1))
	binary.LittleEndian.PutUint32(data[4:], uint32(tail))
	binary.LittleEndian.PutUint16(data[8:], uint16(min(len(entries), countUnknown)))
	return append(data, terminator)
}

func texts(entries Entries) (all []string) {
	for element := range entries.All() {
		all = append(all, string(element.Text(new(listpack.Scratch))))
	}
	return all
}

func TestEveryEntryForm(t *testing.T) {
	medium, long := strings.Repeat("m", 300), strings.Repeat("l", 1<<14)
	entries, err := Parse(build("\x00", "\x02hi", "\x41\x2c"+medium, "\x80\x00\x00\x40\x00"+long, "\xf1", "\xfd", "\xfe\x80",
		"\xc0\x00\x01", "\xf0\x00\x00\x80", "\xd0\xff\xff\xff\x7f", "\xe0\x00\x00\x00\x00\x00\x00\x00\x80"))
	require.NoError(t, err)
	require.Equal(t, []string{"", "hi", medium, long, "0", "12", "-128", "256", "-8388608", "2147483647", "-9223372036854775808"}, texts(entries))
}

func TestCountsBeyondTheHeader(t *testing.T) {
	for _, count := range []int{0, countUnknown, 70_000} {
		entries, err := Parse(build(slices.Repeat([]string{"\xf2"}, count)...))
		require.NoError(t, err)
		require.Equal(t, count, entries.Len())
	}
}

func TestDamagedZiplist(t *testing.T) {
	for _, entry := range []string{"", "\x03hi", "\x40", "\x80\x00", "\x80\xff\xff\xff\xff", "\xc1\x00\x00", "\xe0\x00", "\xff"} {
		_, err := Parse(build("\xf1", entry))
		require.ErrorIs(t, err, ErrZiplist, "%q", entry)
	}
	for name, offset := range map[string]int{"size": 0, "tail": 4, "count": 8, "first back size": 10, "back size": 12, "terminator": 14} {
		data := build("\xf1", "\xf2")
		data[offset]++
		_, err := Parse(data)
		require.ErrorIs(t, err, ErrZiplist, name)
	}
}

func TestZipmap(t *testing.T) {
	long := strings.Repeat("v", 256)
	for _, count := range []string{"\x02", "\xfe"} {
		entries, err := ParseZipmap([]byte(count + "\x01a\x02\x0312???\x00\xfe\x00\x01\x00\x00\x00" + long + "\xff"))
		require.NoError(t, err)
		require.Equal(t, []string{"a", "12", "", long}, texts(entries))
	}
	for _, data := range []string{"", "\xff", "\x01\xff", "\x00\x01a\xff", "\x01\x01a\x01\xff", "\x01\x01a\x01\x01b\xff", "\x01\x01a\x01\x00b", "\x01\xfe\x01\xff"} {
		_, err := ParseZipmap([]byte(data))
		require.ErrorIs(t, err, ErrZipmap, "%q", data)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(build("\x02hi", "\xf5", "\xf0\x01\x02\x03", "\x40\x0212"))
	f.Add([]byte("\x01\x01a\x01\x01b?\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		sized := append(binary.LittleEndian.AppendUint32(nil, uint32(len(data)+1)), data[min(4, len(data)):]...)
		for _, input := range [][]byte{data, append(sized, terminator)} {
			for _, parse := range []func([]byte) (Entries, error){Parse, ParseZipmap} {
				entries, err := parse(input)
				if err != nil {
					continue
				}
				_, count, err := listpack.Unwrap(listpack.Wrap(nil, entries.AppendListpack(nil), entries.Len()))
				require.NoError(t, err)
				require.Equal(t, entries.Len(), count)
			}
		}
	})
}
