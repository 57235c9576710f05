package wire

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func idOf(letter string) ID { return ID([]byte(strings.Repeat(letter, len(ID{})))) }

func sample(kind Type) *Message {
	m := &Message{
		Type: kind, Sender: idOf("a"), Address: Address{"192.0.2.1", 1, 2, 3}, Flags: Replica | Myself, Primary: idOf("b"),
		Claim: Claim{Epoch: 4}, CurrentEpoch: 5, Offset: 6, Down: true, Paused: true,
	}
	m.Claim.Slots.Add(9)
	switch {
	case kind.IsHeartbeat():
		m.Gossip = []Gossip{{idOf("c"), Address{"::1", 7, 8, 9}, Primary | Suspected, 10, 11}}
		m.Names, m.Shard, m.Bans = Names{"8.octets", "é"}, idOf("d"), []Ban{{idOf("e"), 60}}
	case kind.IsPublication():
		m.Channel, m.Payload = []byte("news"), []byte("\x00\r\n")
	case kind == Fail:
		m.Subject = idOf("c")
	case kind == Update:
		m.Subject, m.SubjectClaim = idOf("c"), &m.Claim
	case kind == VoteRequest:
		m.Manual = true
	}
	return m
}

func TestEachTypeSurvivesTheWire(t *testing.T) {
	for kind := range TypeCount {
		var got Message
		require.NoError(t, got.Decode(sample(kind).Append(nil)), kind)
		assert.Equal(t, sample(kind), &got)
	}
}

func TestFieldsAreWhereRedisHasThem(t *testing.T) {
	data := string(sample(Meet).Append(nil))
	for offset, want := range map[int]string{
		0: "RCmb", 8: "\x00\x01\x00\x01\x00\x02\x00\x01", 23: "\x05", 31: "\x04", 39: "\x06aaa", 80: "\x00\x02\x00",
		2128: "bbb", 2168: "192.0.2.1\x00", 2214: "\x00\x04", 2246: "\x00\x02\x00\x03\x00\x12\x01\x05\x00\x00ccc",
		2299: "\x0a\x00\x00\x00\x0b::1\x00", 2350: "\x00\x07\x00\x09\x00\x05\x00\x08\x00\x00",
		2360: "\x00\x00\x00\x18\x00\x00\x00\x008.octets\x00",
	} {
		assert.Equal(t, want, data[offset:offset+len(want)], "at %d", offset)
	}
}

func withLength(data []byte) []byte {
	binary.BigEndian.PutUint32(data[4:], uint32(len(data)))
	return data
}

func extended(kind uint16, content string) []byte {
	o := output(sample(Ping).Append(nil))
	o.extension(kind, content)
	o[2215]++
	return withLength(o)
}

func TestOtherServersExtensionsLeaveNoTrace(t *testing.T) {
	for kind := uint16(4); kind < 10; kind++ {
		var got Message
		require.NoError(t, got.Decode(extended(kind, idOf("f").String())))
		assert.Equal(t, sample(Ping), &got)
	}
}

func TestNamesThatWouldBreakAFileAreDropped(t *testing.T) {
	for _, name := range []string{"two words", "two\nlines", "a,b=c", `"`, strings.Repeat("x", NameBytesMax+1)} {
		var got Message
		require.NoError(t, got.Decode(extended(extensionHost, name)))
		assert.Empty(t, got.Names.Host)
	}
}

func TestAMessageOfTheWrongLengthIsRefused(t *testing.T) {
	for kind := range TypeCount {
		if kind == Module {
			continue
		}
		data := sample(kind).Append(nil)
		assert.ErrorIs(t, new(Message).Decode(withLength(append(slices.Clone(data), 0))), errLength, kind)
		for length := range len(data) {
			if short := slices.Clone(data[:length]); length < 8 {
				require.Error(t, new(Message).Decode(short))
			} else {
				require.Error(t, new(Message).Decode(withLength(short)), "%d bytes of %s", length, kind)
			}
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range []struct {
		kind   Type
		offset int
		bytes  string
		want   error
	}{
		{Ping, 0, "*1\r\n", errSignature}, {Ping, 9, "\x02", ErrForeign}, {Ping, 12, "\x80", ErrForeign},
		{Ping, 14, "\xff\xff", errLength}, {Ping, 40, "A", errID}, {Ping, 2128, "\x00", errID}, {Ping, 2256, " ", errID},
		{Ping, 2168, "a b", errIP}, {Ping, 2168, strings.Repeat("1", 46), errIP}, {Ping, 2214, "\xff", errLength},
		{Ping, 2363, "\x00", errLength}, {Ping, 2363, "\x17", errLength}, {Ping, 2360, "\xff", errLength},
		{Ping, 2365, "\x03", errLength}, {Publish, 2256, "\xff\xff\xff\xff\x00\x00\x00\x08", errLength},
	} {
		data := sample(c.kind).Append(nil)
		copy(data[c.offset:], c.bytes)
		assert.ErrorIs(t, new(Message).Decode(data), c.want, "%q at %d", c.bytes, c.offset)
	}
}

func TestOnlyPublicationsMayBeLarge(t *testing.T) {
	for kind, allowed := range map[Type]bool{Ping: false, Update: false, Publish: true, PublishShard: true} {
		prefix := sample(kind).Append(nil)[:PrefixBytes]
		binary.BigEndian.PutUint32(prefix[4:], ControlBytesMax+1)
		_, err := Length(prefix)
		assert.Equal(t, allowed, err == nil, kind)
	}
}

// FuzzDecode leaves out the slots, where the fuzzer would spend its time for nothing.
func FuzzDecode(f *testing.F) {
	const slotsStart, slotsEnd = 80, 2128
	for kind := range TypeCount {
		data := sample(kind).Append(nil)
		f.Add(data[:slotsStart], data[slotsEnd:])
	}
	f.Fuzz(func(t *testing.T, before, after []byte) {
		var m, again Message
		if m.Decode(withLength(slices.Concat(before, make([]byte, slotsEnd-slotsStart), after))) != nil {
			return
		}
		require.NoError(t, again.Decode(m.Append(nil)))
		require.Equal(t, m, again)
	})
}
