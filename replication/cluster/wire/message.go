// Package wire is the format of the messages on Redis's cluster bus.
//
// A message is a header of 2,256 bytes and a body that depends on its type. Numbers
// are big-endian, and text is padded with zeros.
//
//	header     "RCmb", length 4, version 2, port 2, type 2, gossip count 2, current epoch 8,
//	           claimed epoch 8, offset 8, sender 40, slots 2048, primary 40, IP 46,
//	           extension count 2, unused 30, other port 2, bus port 2, flags 2, down 1, marks 3
//	heartbeat  gossip entries, then extensions (PING, PONG and MEET)
//	gossip     ID 40, ping time 4, pong time 4, IP 46, port 2, bus port 2, flags 2, other port 2, unused 2
//	extension  length 4, kind 2, unused 2, content padded to a multiple of 8
//	FAIL       ID 40
//	UPDATE     epoch 8, ID 40, slots 2048
//	PUBLISH    channel length 4, payload length 4, channel, payload
package wire

import (
	"strings"

	"github.com/kermes-db/kermes/encoding/slot"
)

// Type is the kind of a message.
type Type uint16

// The types.
const (
	Ping Type = iota
	Pong
	Meet
	Fail
	Publish
	VoteRequest
	Vote
	Update
	PauseRequest
	Module
	PublishShard

	TypeCount
)

// String is the name in CLUSTER INFO of a type below TypeCount.
func (t Type) String() string {
	return [TypeCount]string{
		"ping", "pong", "meet", "fail", "publish", "auth-req", "auth-ack", "update", "mfstart", "module", "publishshard",
	}[t]
}

// IsHeartbeat reports whether messages of this type carry gossip.
func (t Type) IsHeartbeat() bool { return t <= Meet }

// IsPublication reports whether messages of this type carry a channel and a payload.
func (t Type) IsPublication() bool { return t == Publish || t == PublishShard }

// ID names a node or a shard. The zero ID names none.
type ID [40]byte

// ParseID accepts what Redis does: 40 digits and small letters.
func ParseID(text []byte) (id ID, ok bool) {
	if len(text) != len(id) {
		return ID{}, false
	}
	for _, b := range text {
		if (b < '0' || b > '9') && (b < 'a' || b > 'z') {
			return ID{}, false
		}
	}
	return ID(text), true
}

func (id ID) String() string { return string(id[:]) }

// Flags are what is known of a node.
type Flags uint16

// The flags. Valkey and Redis 8 use higher bits too, each for its own features.
const (
	Primary Flags = 1 << iota
	Replica
	Suspected // PFAIL
	Failed
	Myself
	Handshake
	NoAddress
	Greet // the node is sent MEET rather than PING
	WantsReplicas
	NoFailover
)

// Address is where a node listens.
type Address struct {
	// IP is a host name if the node announces one in its place.
	IP string
	// Port is for clients, with TLS if the bus has it. OtherPort is of the other kind.
	Port, OtherPort uint16
	BusPort         uint16
}

// Claim is the slots that a primary holds, and the epoch in which it took the latest.
type Claim struct {
	Epoch uint64
	Slots slot.Set
}

// Gossip is what the sender knows of another node.
type Gossip struct {
	ID                ID
	Address           Address
	Flags             Flags
	PingSent, PongGot uint32 // Unix seconds
}

// Ban tells others to forget a node.
type Ban struct {
	ID      ID
	Seconds uint64
}

// Names are what a node is called besides its ID.
type Names struct{ Host, Human string }

// Message is any message. The fields after the header are for some types only.
type Message struct {
	Type         Type
	Sender       ID
	Address      Address // with an IP only if the sender announces one
	Flags        Flags
	Primary      ID    // whom the sender replicates
	Claim        Claim // a replica repeats its primary's
	CurrentEpoch uint64
	Offset       int64
	Down         bool
	Paused       bool // the sender takes no writes, so Offset is final
	Manual       bool // a vote is asked for though the primary has not failed

	Gossip []Gossip
	// NamesWithheld says that the sender has left its names out, as Redis 8 does
	// until it knows that extensions are understood.
	NamesWithheld bool
	Names         Names
	Shard         ID
	Bans          []Ban

	Subject      ID // of FAIL and UPDATE
	SubjectClaim *Claim

	Channel, Payload []byte
}

const (
	// IPBytesMax is the room for an IP in a message.
	IPBytesMax = 45
	// NameBytesMax is four times the longest name in DNS.
	NameBytesMax = 1024
)

// IsName reports whether a name can stand in nodes.conf and CLUSTER NODES without changing their meaning.
func IsName(text string) bool { return len(text) <= NameBytesMax && isPlain(text, ":") }

// IsIP is IsName for an IP, which may have colons.
func IsIP(text string) bool { return len(text) <= IPBytesMax && isPlain(text, "") }

func isPlain(text, alsoForbidden string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' }) &&
		!strings.ContainsAny(text, `!#$%&()*+;<>?@[]^{|}~,="'\`) && !strings.ContainsAny(text, alsoForbidden)
}
