// Package measure says how large a key of any type is.
package measure

import (
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/hash"
	"github.com/kermes-db/kermes/store/list"
	"github.com/kermes-db/kermes/store/set"
	"github.com/kermes-db/kermes/store/str"
	"github.com/kermes-db/kermes/store/stream"
	"github.com/kermes-db/kermes/store/zset"
)

const (
	// UsualSamples is how many members stand for a collection's, unless a client asks for more.
	UsualSamples = 5
	// slotBytes is a key's share of its table, at the usual occupancy.
	slotBytes = 8
)

// Bytes is the memory that a key takes. With 0 samples it looks at all members.
func Bytes(k *store.Key, samples int) int { return k.Size(samples) + slotBytes }

// Length is the bytes of a string, or the members of anything else.
func Length(k *store.Key) int {
	switch k.Type() {
	case store.TypeList:
		return (&list.List{Key: *k}).Len()
	case store.TypeSet:
		members := set.Read(k)
		return members.Len()
	case store.TypeZset:
		members, _ := zset.Of(k) // The type is right.
		return members.Len()
	case store.TypeHash:
		return hash.Len(k)
	case store.TypeStream:
		return stream.Len(k)
	}
	return len(str.Bytes(k))
}
