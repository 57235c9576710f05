// Package hyperloglog is the commands that count distinct elements approximately.
//
// A sketch is an ordinary string. A dense one is changed in place. A sparse one
// is edited in a copy and then stored, so that an error leaves the key as it was.
package hyperloglog

import (
	"github.com/kermes-db/kermes/encoding/hll"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/str"
)

const (
	errNotSketch command.Error = "WRONGTYPE Key is not a valid HyperLogLog string value."
	errCorrupt   command.Error = "INVALIDOBJ Corrupted HLL object detected"

	write = command.Write | command.DenyOOM
)

// A workspace holds the copy of the sketch that a command is editing.
type workspace struct{ buffer [hll.SizeMax]byte }

// Family returns the commands, for one server.
func Family() command.Family {
	w := &workspace{}
	return command.Family{Group: "hyperloglog", ACL: command.ACLHyperLogLog, Collections: true, Specs: []*command.Spec{{
		Name: "pfadd", Since: "2.8.9", Summary: "Add elements to a HyperLogLog, creating it if needed.",
		Syntax: "key [element...]",
		Arity:  -2, Flags: write | command.Fast, Keys: command.KeyAt(1, command.RW|command.Insert), Run: w.add,
	}, {
		Name: "pfcount", Since: "2.8.9", Summary: "Estimate how many distinct elements some HyperLogLogs have between them.",
		Syntax: "key...",
		Arity:  -2, Flags: command.ReadOnly | command.MayReplicate | command.Brief, Keys: command.KeysFrom(1, command.RW|command.Access),
		Run: count,
	}, {
		Name: "pfmerge", Since: "2.8.9", Summary: "Add the elements of other HyperLogLogs to one.",
		Syntax: "destkey:key [sourcekey:key...]",
		Arity:  -2, Flags: write, Run: w.merge,
		Keys: command.KeyAt(1, command.RW|command.Access|command.Insert).And(command.KeysFrom(2, command.RO|command.Access)),
	}, {
		Name: "pfdebug", Since: "2.8.9", Summary: "Show or change how a HyperLogLog is encoded.", Syntax: "subcommand key",
		Arity: 3, Flags: write | command.Admin, Keys: command.KeyAt(2, command.RW|command.Access), Run: w.debug,
	}, {
		Name: "pfselftest", Since: "2.8.9", Summary: "Check that the HyperLogLog encodings agree and are accurate.",
		Arity: 1, Flags: command.Admin, Run: selfTest,
	}}}
}

// sketchOf returns the sketch that a key holds, or nil for a missing key.
func sketchOf(k *store.Key) ([]byte, error) {
	if err := k.Expect(store.TypeString); err != nil || !k.Exists() {
		return nil, err
	}
	sketch := str.Bytes(k)
	if !hll.IsSketch(sketch) {
		return nil, errNotSketch
	}
	if len(sketch) > hll.SizeMax {
		return nil, errCorrupt
	}
	return sketch, nil
}

// copyOf returns a copy of a sketch to edit, or an empty sketch for nil.
func (w *workspace) copyOf(sketch []byte) []byte {
	if sketch == nil {
		return hll.AppendEmpty(w.buffer[:0])
	}
	return append(w.buffer[:0], sketch...)
}

func (w *workspace) add(c *command.Call) error {
	k, elements := c.DB.Write(c.Args[1]), c.Args[2:]
	sketch, err := sketchOf(&k)
	if err != nil {
		return err
	}
	changed, inPlace := sketch == nil, sketch != nil && hll.IsDense(sketch)
	if inPlace {
		for len(elements) > 0 && hll.DenseCovers(sketch, elements[0]) {
			elements = elements[1:]
		}
		if len(elements) > 0 {
			sketch = str.Patch(&k, 0, len(sketch))
		}
	} else {
		sketch = w.copyOf(sketch)
	}
	for _, element := range elements {
		var raised bool
		if sketch, raised, err = hll.Add(sketch, element, c.Config.HLLSparseMaxBytes); err != nil {
			return errCorrupt
		}
		changed = changed || raised
	}
	if changed {
		if !inPlace {
			str.Rewrite(&k, sketch)
		}
		k.Notify(event.String, "pfadd")
	}
	str.MarkPatched(&k)
	return c.ReplyBool(changed)
}

func count(c *command.Call) error {
	if len(c.Args) > 2 {
		return countUnion(c)
	}
	k := c.DB.Read(c.Args[1])
	sketch, err := sketchOf(&k)
	if err != nil {
		return err
	}
	if sketch == nil {
		return c.ReplyInt(0)
	}
	str.MarkPatched(&k)
	estimate, cached := hll.CachedCount(sketch)
	if !cached {
		if estimate, err = hll.Count(sketch); err != nil {
			return errCorrupt
		}
		// The cached count is part of the value, so replicas must store it too.
		hll.SetCachedCount(str.Patch(&k, 0, hll.HeaderSize), estimate)
		c.PropagateAs("PFCOUNT").Arg(k.Name())
	}
	c.Reply.Int(estimate)
	return nil
}

func countUnion(c *command.Call) error {
	var union hll.Registers
	if _, err := mergeKeys(c, &union); err != nil {
		return err
	}
	c.Reply.Int(union.Count())
	return nil
}

// mergeKeys merges all the keys of a call, and reports whether any was dense.
func mergeKeys(c *command.Call, union *hll.Registers) (dense bool, err error) {
	for _, name := range c.Args[1:] {
		k := c.DB.Read(name)
		switch sketch, err := sketchOf(&k); {
		case err != nil:
			return false, err
		case sketch == nil:
		case union.Merge(sketch) != nil:
			return false, errCorrupt
		default:
			dense = dense || hll.IsDense(sketch)
		}
	}
	return dense, nil
}

func (w *workspace) merge(c *command.Call) error {
	var union hll.Registers
	dense, err := mergeKeys(c, &union)
	if err != nil {
		return err
	}
	k := c.DB.Write(c.Args[1])
	sketch, err := union.Store(w.copyOf(str.Bytes(&k)), dense, c.Config.HLLSparseMaxBytes)
	if err != nil {
		return errCorrupt
	}
	str.Rewrite(&k, sketch)
	k.Notify(event.String, "pfadd")
	return c.ReplyOK()
}
