// Package sets is the commands on sets.
package sets

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/set"
)

const (
	fastRead  = command.ReadOnly | command.Fast
	fastWrite = command.Write | command.Fast

	reads = command.RO | command.Access
)

// family is the room that the commands of one server work in.
type family struct {
	members collection.Buffer
	algebra set.Algebra
	sets    []set.View
}

// Family returns the commands.
func Family() command.Family {
	f := &family{}
	return command.Family{
		Group: "set", ACL: command.ACLSet, Collections: true,
		Specs: slices.Concat(f.memberSpecs(), f.randomSpecs(), f.algebraSpecs()),
	}
}

// open points k at a key that must be missing or hold a set.
func open(c *command.Call, k *store.Key, name []byte, access store.Access) error {
	k.Open(c.DB, name, access)
	return k.Expect(store.TypeSet)
}

func read(c *command.Call, name []byte) (set.View, error) {
	var k store.Key
	if err := open(c, &k, name, store.ForReading); err != nil {
		return set.View{}, err
	}
	return set.Read(&k), nil
}

func deleteIfEmpty(k *store.Key) {
	if v := set.Read(k); v.Len() == 0 {
		k.DeleteEmptied()
	}
}
