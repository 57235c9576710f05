package scripts

import (
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
)

const (
	engineName = "LUA"
	// shownBytesMax bounds an argument that an error quotes.
	shownBytesMax = 1024
)

func (h *host) fcall(c *command.Call) error {
	function := h.Scripts.Function(c.Args[1])
	if function == nil {
		return command.Error("ERR Function not found")
	}
	keys, err := keyCount(c, command.Error("ERR Bad number of keys provided"))
	if err != nil {
		return err
	}
	return h.run(c, &function.Program, keys)
}

func (h *host) functionLoad(c *command.Call) error {
	options, source := c.Args[2:len(c.Args)-1], c.Args[len(c.Args)-1]
	for _, option := range options {
		if !command.Is(option, "replace") {
			return fmt.Errorf("Unknown option given: %s", command.Excerpt(option, shownBytesMax))
		}
	}
	library, err := h.Scripts.LoadLibrary(string(source), len(options) > 0, scripting.LoadTimeMax(c.Replayed()))
	if err != nil {
		return err
	}
	h.Store.CountChanges(1)
	c.Reply.BulkString(library.Name)
	return nil
}

func (h *host) functionDelete(c *command.Call) error {
	if !h.Scripts.DeleteLibrary(string(c.Args[2])) {
		return command.Error("ERR Library not found")
	}
	h.Store.CountChanges(1)
	return c.ReplyOK()
}

func (h *host) functionFlush(c *command.Call) error {
	if len(c.Args) > 3 {
		return c.SubcommandError()
	}
	if !validFlush(c) {
		return command.Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	h.Scripts.FlushLibraries()
	h.Store.CountChanges(1)
	return c.ReplyOK()
}

func (h *host) functionList(c *command.Call) error {
	libraries, withCode, filtered := h.Scripts.Libraries(), false, false
	for args := c.Args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case !withCode && command.Is(args[0], "withcode"):
			withCode = true
		case !filtered && command.Is(args[0], "libraryname"):
			if args = args[1:]; len(args) == 0 {
				return command.Error("ERR library name argument was not given")
			}
			filtered = true
			libraries = slices.DeleteFunc(libraries, func(library *scripting.Library) bool {
				return !glob.MatchFold(args[0], []byte(library.Name))
			})
		default:
			return fmt.Errorf("Unknown argument %s", command.Excerpt(args[0], shownBytesMax))
		}
	}
	c.Reply.Array(len(libraries))
	for _, library := range libraries {
		writeLibrary(c.Reply, library, withCode)
	}
	return nil
}

func writeTexts(w *resp.Writer, texts ...string) {
	for _, text := range texts {
		w.BulkString(text)
	}
}

func writeLibrary(w *resp.Writer, library *scripting.Library, withCode bool) {
	if withCode {
		w.Map(4)
	} else {
		w.Map(3)
	}
	writeTexts(w, "library_name", library.Name, "engine", engineName, "functions")
	w.Array(len(library.Functions))
	for _, function := range library.Functions {
		w.Map(3)
		writeTexts(w, "name", function.Name, "description")
		if function.HasDescription {
			w.BulkString(function.Description)
		} else {
			w.Null()
		}
		w.BulkString("flags")
		flags := function.Flags.Names()
		w.Set(len(flags))
		for _, flag := range flags {
			w.Status(flag)
		}
	}
	if withCode {
		writeTexts(w, "library_code", library.Source)
	}
}

func (h *host) functionStats(c *command.Call) error {
	r, w := &h.running, c.Reply
	if r.program != nil && !r.program.IsFunction {
		return r.busy()
	}
	w.Map(2)
	w.BulkString("running_script")
	if r.program == nil {
		w.Null()
	} else {
		w.Map(3)
		writeTexts(w, "name", r.program.Name, "command")
		w.Array(len(r.args))
		for _, arg := range r.args {
			w.Bulk(arg)
		}
		w.BulkString("duration_ms")
		w.Int(h.Since(r.began).Milliseconds())
	}
	stats := h.Scripts.Stats()
	w.BulkString("engines")
	w.Map(1)
	w.BulkString(engineName)
	w.Map(2)
	w.BulkString("libraries_count")
	w.Int(int64(stats.Libraries))
	w.BulkString("functions_count")
	w.Int(int64(stats.Functions))
	return nil
}
