package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/kermes-db/kermes/encoding/slot"
)

const (
	// PrefixBytes is how much of a message Length needs.
	PrefixBytes = 16
	// ControlBytesMax bounds all messages but publications. Gossip about 16,384 nodes takes 1.7 MB.
	ControlBytesMax = 4 << 20
)

// ErrForeign marks a message of another version or of an unknown type. The ones after it can be read.
var ErrForeign = errors.New("it is of an unknown type or version")

var (
	errSignature = errors.New("it does not start with " + signature)
	errLength    = errors.New("its length does not fit its content")
	errID        = errors.New("it has an invalid ID")
	errIP        = errors.New("it has an invalid address")
)

// Length returns the size of the message that starts with prefix.
func Length(prefix []byte) (int, error) {
	in := input{rest: prefix}
	if string(in.take(len(signature))) != signature {
		return 0, errSignature
	}
	length := int(in.u32())
	in.take(4)
	if kind := Type(in.u16()); length < headerBytes || length > ControlBytesMax && !kind.IsPublication() && kind != Module {
		return 0, errLength
	}
	return length, in.err
}

// input is the unread part of a message. After a fault it gives zeros.
type input struct {
	rest []byte
	err  error
}

func (in *input) fail(err error) { in.rest, in.err = nil, cmp.Or(in.err, err) }

// holds checks a length that the message itself has given.
func (in *input) holds(n int) bool {
	if n < 0 || n > len(in.rest) {
		in.fail(errLength)
	}
	return in.err == nil
}

// take is for a length that is fixed, or that holds has accepted.
func (in *input) take(n int) []byte {
	if !in.holds(n) {
		return make([]byte, n)
	}
	taken := in.rest[:n:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *input) u16() uint16 { return binary.BigEndian.Uint16(in.take(2)) }
func (in *input) u32() uint32 { return binary.BigEndian.Uint32(in.take(4)) }
func (in *input) u64() uint64 { return binary.BigEndian.Uint64(in.take(8)) }

func (in *input) optionalID() ID {
	text := in.take(len(ID{}))
	id, ok := ParseID(text)
	if !ok && ID(text) != (ID{}) {
		in.fail(errID)
	}
	return id
}

func (in *input) id() ID {
	id := in.optionalID()
	if id == (ID{}) {
		in.fail(errID)
	}
	return id
}

func (in *input) ip() string {
	ip := unpadded(in.take(IPBytesMax + 1))
	if !IsIP(ip) {
		in.fail(errIP)
	}
	return ip
}

func unpadded(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}

// Decode replaces m with the message that is all of data. Channel and Payload point into data.
func (m *Message) Decode(data []byte) error {
	if length, err := Length(data); err != nil || length != len(data) {
		return cmp.Or(err, errLength)
	}
	*m = Message{Gossip: m.Gossip[:0]}
	in := input{rest: data[len(signature)+4:]}
	known := in.u16() == version
	m.Address.Port, m.Type = in.u16(), Type(in.u16())
	if !known || m.Type >= TypeCount {
		return ErrForeign
	}
	gossipCount := int(in.u16())
	m.CurrentEpoch, m.Claim.Epoch, m.Offset, m.Sender = in.u64(), in.u64(), int64(in.u64()), in.id()
	m.Claim.Slots.ReadBitmap(in.take(slot.SetBytes))
	m.Primary, m.Address.IP = in.optionalID(), in.ip()
	extensionCount := int(in.u16())
	in.take(unusedHeaderBytes)
	m.Address.OtherPort, m.Address.BusPort, m.Flags = in.u16(), in.u16(), Flags(in.u16())
	m.Down = in.take(1)[0] != 0
	marks := in.take(3)[0]
	m.Paused, m.Manual = marks&markPaused != 0, marks&markManual != 0

	switch {
	case m.Type.IsHeartbeat():
		m.decodeGossip(&in, gossipCount)
		if marks&markExtended != 0 {
			m.NamesWithheld = extensionCount == 0
			m.decodeExtensions(&in, extensionCount)
		}
	case m.Type.IsPublication():
		if channel, payload := int(in.u32()), int(in.u32()); in.holds(channel + payload) {
			m.Channel, m.Payload = in.take(channel), in.take(payload)
		}
	case m.Type == Fail:
		m.Subject = in.id()
	case m.Type == Update:
		m.SubjectClaim, m.Subject = &Claim{Epoch: in.u64()}, in.id()
		m.SubjectClaim.Slots.ReadBitmap(in.take(slot.SetBytes))
	case m.Type == Module:
		in.rest = nil
	}
	if len(in.rest) > 0 {
		return errLength
	}
	return in.err
}

func (m *Message) decodeGossip(in *input, count int) {
	for ; count > 0 && in.holds(count*gossipBytes); count-- {
		g := Gossip{ID: in.id(), PingSent: in.u32(), PongGot: in.u32()}
		g.Address = Address{IP: in.ip(), Port: in.u16(), BusPort: in.u16()}
		g.Flags, g.Address.OtherPort = Flags(in.u16()), in.u16()
		in.take(2)
		m.Gossip = append(m.Gossip, g)
	}
}

func (m *Message) decodeExtensions(in *input, count int) {
	for range count {
		length, kind := int(in.u32())-extensionHeaderBytes, in.u16()
		if in.take(2); length%extensionAlignment != 0 || !in.holds(length) {
			in.fail(errLength)
			return
		}
		content := input{rest: in.take(length)}
		switch kind {
		case extensionHost:
			m.Names.Host = content.name()
		case extensionHuman:
			m.Names.Human = content.name()
		case extensionBan:
			m.Bans = append(m.Bans, Ban{content.id(), content.u64()})
		case extensionShard:
			m.Shard = content.id()
		}
		if content.err != nil {
			in.fail(content.err)
		}
	}
}

// name drops one that cannot be shown, which is no reason to take its node for dead.
func (in *input) name() string {
	if name := unpadded(in.rest); IsName(name) {
		return name
	}
	return ""
}
