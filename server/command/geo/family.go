// Package geo is the commands that keep places in a sorted set, with their
// geohashes as scores.
package geo

import (
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/zset"
)

// Family returns the commands.
func Family() command.Family {
	const (
		grows      = command.Write | command.DenyOOM
		reads      = command.RO | command.Access
		overwrites = command.OW | command.Update

		unit          = " <M|KM|FT|MI>"
		with          = " [WITHCOORD] [WITHDIST] [WITHHASH]"
		count         = " [COUNT count:int [ANY]]"
		radius        = " radius:float" + unit + with + count + " [ASC|DESC]"
		aroundPoint   = "key longitude:float latitude:float" + radius
		aroundMember  = "key member" + radius
		storeSyntax   = " [STORE storekey:key|STOREDIST storedistkey:key]"
		generalSyntax = " <FROMMEMBER member|FROMLONLAT longitude:float latitude:float>" +
			" <BYRADIUS radius:float" + unit + "|BYBOX width:float height:float" + unit + "> [ASC|DESC]" + count
	)
	read, finder, room := command.KeyAt(1, reads), &finder{}, new(zset.ScoreRoom)
	run := func(f form) func(*command.Call) error {
		return func(c *command.Call) error { return finder.search(c, f) }
	}
	storedAfter := func(index int) command.Keys {
		return read.And(command.Keys{
			{Flags: overwrites, Index: index, Keyword: "STORE", Step: 1},
			{Flags: overwrites, Index: index, Keyword: "STOREDIST", Step: 1},
		})
	}
	// Keys names only the first STORE, but it is the last that gets written.
	findStored := func(index int) func([][]byte, []command.KeyRef) []command.KeyRef {
		return func(args [][]byte, found []command.KeyRef) []command.KeyRef {
			found = append(found, command.KeyRef{Position: 1, Flags: reads})
			for at := index; at < len(args)-1; at++ {
				if command.Is(args[at], "store") || command.Is(args[at], "storedist") {
					at++
					found = append(found, command.KeyRef{Position: at, Flags: overwrites})
				}
			}
			return found
		}
	}
	return command.Family{Group: "geo", ACL: command.ACLGeo, Collections: true, Specs: []*command.Spec{{
		Name: "geoadd", Since: "3.2.0", Summary: "Add places to a geo index, or move them.",
		Syntax: "key [NX|XX] [CH] <longitude:float latitude:float member>...",
		Arity:  -5, Flags: grows | command.Brief, Keys: command.KeyAt(1, command.RW|command.Update), Member: 4,
		Run: func(c *command.Call) error { return add(c, room) },
	}, {
		Name: "geopos", Since: "3.2.0", Summary: "Read the coordinates of places.", Syntax: "key [member...]",
		Arity: -2, Flags: command.ReadOnly | command.Brief, Keys: read, Member: 2, Run: positions,
	}, {
		Name: "geohash", Since: "3.2.0", Summary: "Read the standard geohashes of places.", Syntax: "key [member...]",
		Arity: -2, Flags: command.ReadOnly | command.Brief, Keys: read, Member: 2, Run: hashes,
	}, {
		Name: "geodist", Since: "3.2.0", Summary: "Measure the way between two places.", Syntax: "key member1 member2 [M|KM|FT|MI]",
		Arity: -4, Flags: command.ReadOnly | command.Brief, Keys: read, Member: 2, Run: distance,
	}, {
		Name: "geosearch", Since: "6.2.0", Summary: "Find the places in a circle or a box.", Syntax: "key" + generalSyntax + with,
		Arity: -7, Flags: command.ReadOnly, Keys: read, Run: run(general),
	}, {
		Name: "geosearchstore", Since: "6.2.0", Summary: "Store the places in a circle or a box.",
		Syntax: "destination:key source:key" + generalSyntax + " [STOREDIST]",
		Arity:  -8, Flags: grows, Keys: command.KeyAt(1, overwrites).And(command.KeyAt(2, reads)), Run: run(general | storing),
	}, {
		Name: "georadius", Since: "3.2.0", Summary: "Find or store the places near a point.", Syntax: aroundPoint + storeSyntax,
		Arity: -6, Flags: grows, Keys: storedAfter(6), FindKeys: findStored(6), Run: run(storing),
	}, {
		Name: "georadius_ro", Since: "3.2.10", Summary: "Find the places near a point.", Syntax: aroundPoint,
		Arity: -6, Flags: command.ReadOnly, Keys: read, Run: run(0),
	}, {
		Name: "georadiusbymember", Since: "3.2.0", Summary: "Find or store the places near another.", Syntax: aroundMember + storeSyntax,
		Arity: -5, Flags: grows, Keys: storedAfter(5), FindKeys: findStored(5), Run: run(byMember | storing),
	}, {
		Name: "georadiusbymember_ro", Since: "3.2.10", Summary: "Find the places near another.", Syntax: aroundMember,
		Arity: -5, Flags: command.ReadOnly, Keys: read, Member: 2, Run: run(byMember),
	}}}
}
