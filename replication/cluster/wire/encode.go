package wire

import (
	"encoding/binary"
	"math"
	"slices"
)

const (
	signature = "RCmb"
	version   = 1

	headerBytes          = 2256
	unusedHeaderBytes    = 30
	gossipBytes          = 104
	extensionHeaderBytes = 8
	extensionAlignment   = 8

	// PublicationBytesMax is what the length field leaves for a channel and its payload.
	PublicationBytesMax = math.MaxUint32 - headerBytes - 8
)

// The marks in a header.
const (
	markPaused = 1 << iota
	markManual
	markExtended
)

// The kinds of extension. Those from 4 on are neither sent nor read: Redis 8 has a
// secret there and Valkey an address for clients, and a message does not say who wrote it.
const (
	extensionHost = iota
	extensionHuman
	extensionBan
	extensionShard
)

// output is a message that is being written.
type output []byte

func (o *output) u16(n uint16) { *o = binary.BigEndian.AppendUint16(*o, n) }
func (o *output) u32(n uint32) { *o = binary.BigEndian.AppendUint32(*o, n) }
func (o *output) u64(n uint64) { *o = binary.BigEndian.AppendUint64(*o, n) }
func (o *output) id(id ID)     { *o = append(*o, id[:]...) }
func (o *output) zeros(n int)  { *o = append(*o, make([]byte, n)...) }

func (o *output) text(text string, width int) {
	*o = append(*o, text...)
	o.zeros(width - len(text))
}

func (o *output) extension(kind uint16, content string) {
	width := (len(content) + extensionAlignment - 1) &^ (extensionAlignment - 1)
	o.u32(uint32(extensionHeaderBytes + width))
	o.u16(kind)
	o.zeros(2)
	o.text(content, width)
}

func markIf(set bool, mark byte) byte {
	if set {
		return mark
	}
	return 0
}

// Append appends the message's bytes.
func (m *Message) Append(dst []byte) []byte {
	const usualRestBytes = 128
	extensions, extensionCount := m.extensions()
	o := output(slices.Grow(dst, headerBytes+len(m.Gossip)*gossipBytes+len(m.Channel)+len(m.Payload)+usualRestBytes))
	o = append(o, signature...)
	o.zeros(4)
	o.u16(version)
	o.u16(m.Address.Port)
	o.u16(uint16(m.Type))
	o.u16(uint16(len(m.Gossip)))
	o.u64(m.CurrentEpoch)
	o.u64(m.Claim.Epoch)
	o.u64(uint64(m.Offset))
	o.id(m.Sender)
	o = m.Claim.Slots.AppendBitmap(o)
	o.id(m.Primary)
	o.text(m.Address.IP, IPBytesMax+1)
	o.u16(extensionCount)
	o.zeros(unusedHeaderBytes)
	o.u16(m.Address.OtherPort)
	o.u16(m.Address.BusPort)
	o.u16(uint16(m.Flags))
	o = append(o, markIf(m.Down, 1), markIf(m.Paused, markPaused)|markIf(m.Manual, markManual)|
		markIf(extensionCount > 0 || m.NamesWithheld, markExtended), 0, 0)

	switch {
	case m.Type.IsHeartbeat():
		for i := range m.Gossip {
			o.gossip(&m.Gossip[i])
		}
		o = append(o, extensions...)
	case m.Type.IsPublication():
		o.u32(uint32(len(m.Channel)))
		o.u32(uint32(len(m.Payload)))
		o = append(append(o, m.Channel...), m.Payload...)
	case m.Type == Fail:
		o.id(m.Subject)
	case m.Type == Update:
		o.u64(m.SubjectClaim.Epoch)
		o.id(m.Subject)
		o = m.SubjectClaim.Slots.AppendBitmap(o)
	}
	binary.BigEndian.PutUint32(o[len(dst)+len(signature):], uint32(len(o)-len(dst)))
	return o
}

func (o *output) gossip(g *Gossip) {
	o.id(g.ID)
	o.u32(g.PingSent)
	o.u32(g.PongGot)
	o.text(g.Address.IP, IPBytesMax+1)
	o.u16(g.Address.Port)
	o.u16(g.Address.BusPort)
	o.u16(uint16(g.Flags))
	o.u16(g.Address.OtherPort)
	o.zeros(2)
}

func (m *Message) extensions() (o output, count uint16) {
	add := func(kind uint16, content string) {
		o.extension(kind, content)
		count++
	}
	if m.Names.Host != "" {
		add(extensionHost, m.Names.Host+"\x00")
	}
	if m.Names.Human != "" {
		add(extensionHuman, m.Names.Human+"\x00")
	}
	for _, ban := range m.Bans {
		add(extensionBan, string(binary.BigEndian.AppendUint64(ban.ID[:], ban.Seconds)))
	}
	if m.Shard != (ID{}) {
		add(extensionShard, m.Shard.String())
	}
	return o, count
}
