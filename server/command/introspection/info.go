package introspection

import (
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
)

func (h handlers) info(c *command.Call) error {
	specs := h.named(c)
	c.Reply.Array(len(specs))
	for _, spec := range specs {
		if spec == nil {
			c.Reply.Null()
		} else {
			writeInfo(c.Reply, spec)
		}
	}
	return nil
}

func writeInfo(w *resp.Writer, spec *command.Spec) {
	w.Array(10)
	w.BulkString(spec.FullName)
	w.Int(int64(spec.Arity))
	writeFlags(w, "", spec.Flags.Names())
	first, last, step := plainRange(spec.Keys)
	w.Int(int64(first))
	w.Int(int64(last))
	w.Int(int64(step))
	writeFlags(w, "@", spec.ACL.Names())
	w.Set(len(spec.Tips))
	for _, tip := range spec.Tips {
		w.BulkString(tip)
	}
	w.Set(len(spec.Keys))
	for _, key := range spec.Keys {
		writeKeySpec(w, key)
	}
	// Redis sends no subcommands as a set, and some as an array.
	if len(spec.Subcommands) == 0 {
		w.Set(0)
	} else {
		w.Array(len(spec.Subcommands))
	}
	for _, sub := range spec.Subcommands {
		writeInfo(w, sub)
	}
}

// plainRange is what older clients understand: the keys at fixed positions, as one range.
func plainRange(keys command.Keys) (first, last, step int) {
	for _, key := range keys {
		fixed := key.Index > 0 && key.Keyword == "" && !key.Counted
		adjoins := len(keys) == 1 || key.Step == 1 && (first == 0 || key.Index == last+1)
		if !fixed || !adjoins {
			continue
		}
		if first == 0 {
			first, step = key.Index, key.Step
		}
		if last = key.Last; last >= 0 {
			last += key.Index
		}
	}
	return first, last, step
}

func writeKeySpec(w *resp.Writer, key command.KeySpec) {
	open := func(part, kind string, fields int) {
		w.BulkString(part)
		w.Map(2)
		writeText(w, "type", kind)
		w.BulkString("spec")
		w.Map(fields)
	}
	w.Map(3)
	w.BulkString("flags")
	writeFlags(w, "", key.Flags.Names())

	switch {
	case key.Index == 0:
		open("begin_search", "unknown", 0)
	case key.Keyword != "":
		open("begin_search", "keyword", 2)
		writeText(w, "keyword", key.Keyword)
		writeInt(w, "startfrom", key.Index)
	default:
		open("begin_search", "index", 1)
		writeInt(w, "index", key.Index)
	}

	switch {
	case key.Index == 0:
		open("find_keys", "unknown", 0)
	case key.Counted:
		open("find_keys", "keynum", 3)
		writeInt(w, "keynumidx", 0)
		writeInt(w, "firstkey", 1)
		writeInt(w, "keystep", key.Step)
	default:
		open("find_keys", "range", 3)
		writeInt(w, "lastkey", key.Last)
		writeInt(w, "keystep", key.Step)
		writeInt(w, "limit", key.Limit)
	}
}
