package introspection

import (
	"slices"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/command/syntax"
)

func (h handlers) docs(c *command.Call) error {
	mark := c.Reply.Mark()
	err := writeDocs(c.Reply, slices.DeleteFunc(h.named(c), func(s *command.Spec) bool { return s == nil }))
	if err != nil {
		c.Reply.Truncate(mark)
	}
	return err
}

func writeDocs(w *resp.Writer, specs []*command.Spec) error {
	w.Map(len(specs))
	for _, spec := range specs {
		args, err := syntax.Parse(spec.Syntax)
		if err != nil {
			return err
		}
		w.BulkString(spec.FullName)
		w.Map(3 + countTrue(len(args) > 0, len(spec.Subcommands) > 0))
		writeText(w, "summary", spec.Summary)
		writeText(w, "since", spec.Since)
		writeText(w, "group", spec.Group)
		if len(args) > 0 {
			(&argumentWriter{w: w, keySpecs: len(spec.Keys)}).writeAll(args)
		}
		if len(spec.Subcommands) > 0 {
			w.BulkString("subcommands")
			if err := writeDocs(w, spec.Subcommands); err != nil {
				return err
			}
		}
	}
	return nil
}

// argumentWriter pairs a command's key arguments with its key specs, in order.
type argumentWriter struct {
	w                  *resp.Writer
	keySpecs, keysSeen int
}

func (a *argumentWriter) writeAll(args []syntax.Arg) {
	a.w.BulkString("arguments")
	a.w.Array(len(args))
	for _, arg := range args {
		a.write(arg)
	}
}

func (a *argumentWriter) write(arg syntax.Arg) {
	var flags []string
	if arg.Optional {
		flags = append(flags, "optional")
	}
	if arg.Multiple {
		flags = append(flags, "multiple")
	}
	if arg.MultipleToken {
		flags = append(flags, "multiple_token")
	}
	w, isKey := a.w, arg.Type == syntax.Key && a.keySpecs > 0

	hasToken := arg.Token != "" || arg.Type == syntax.PureToken
	w.Map(3 + countTrue(isKey, hasToken, flags != nil))
	writeText(w, "name", arg.Name)
	writeText(w, "type", string(arg.Type))
	if arg.Args == nil {
		writeText(w, "display_text", arg.Name)
	}
	if isKey {
		writeInt(w, "key_spec_index", min(a.keysSeen, a.keySpecs-1))
		a.keysSeen++
	}
	if hasToken {
		writeText(w, "token", arg.Token)
	}
	if flags != nil {
		w.BulkString("flags")
		writeFlags(w, "", flags)
	}
	if arg.Args != nil {
		a.writeAll(arg.Args)
	}
}

func countTrue(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
