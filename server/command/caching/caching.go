// Package caching is the subcommands of CLIENT for client-side caching.
package caching

import (
	"bytes"
	"math"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/tracking"
)

// prefixesMax bounds one client's prefixes, each of which is compared with all the others.
const prefixesMax = 4096

type handlers struct{ *executor.Executor }

// Family returns the commands.
func Family(e *executor.Executor) command.Family {
	const flags = command.NoScript | command.Loading | command.Stale
	h := handlers{e}
	return command.Family{Group: "connection", ACL: command.ACLConnection, Specs: []*command.Spec{{
		Name: "client", Subcommands: []*command.Spec{{
			Name: "tracking", Since: "6.0.0", Summary: "Start or stop being told when keys that were read change.",
			Syntax: "<ON|OFF> [REDIRECT client-id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
			Arity:  -3, Flags: flags, Run: h.track,
		}, {
			Name: "caching", Since: "6.0.0", Summary: "Say whether the keys of the next command are tracked.", Syntax: "<YES|NO>",
			Arity: 3, Flags: flags, Run: h.caching,
		}, {
			Name: "getredir", Since: "6.0.0", Summary: "Tell which client gets this one's invalidations.",
			Arity: 2, Flags: flags, Run: h.getRedirect,
		}, {
			Name: "trackinginfo", Since: "6.2.0", Summary: "Describe how this client tracks keys.",
			Arity: 2, Flags: flags, Run: h.describe,
		}},
	}}}
}

func (h handlers) parseOptions(args [][]byte) (o tracking.Options, prefixes [][]byte, err error) {
	var buffer command.Keyword
	for i := 0; i < len(args); i++ {
		switch word, hasValue := buffer.Of(args[i]), i+1 < len(args); {
		case string(word) == "redirect" && hasValue:
			if i++; o.Redirect != 0 {
				return o, nil, command.Error("ERR A client can only redirect to a single other client")
			}
			if o.Redirect, err = command.Int(args[i]); err != nil {
				return o, nil, err
			}
			if h.ClientByID(o.Redirect) == nil {
				return o, nil, command.Error("ERR The client ID you want redirect to does not exist")
			}
		case string(word) == "prefix" && hasValue:
			i++
			prefixes = append(prefixes, args[i])
		case string(word) == "bcast":
			o.Broadcast = true
		case string(word) == "optin":
			o.OptIn = true
		case string(word) == "optout":
			o.OptOut = true
		case string(word) == "noloop":
			o.NoLoop = true
		default:
			return o, nil, command.ErrSyntax
		}
	}
	return o, prefixes, nil
}

func (h handlers) track(c *command.Call) error {
	options, prefixes, err := h.parseOptions(c.Args[3:])
	switch caller := h.Client(); {
	case err != nil:
		return err
	case command.Is(c.Args[2], "off"):
		h.Tracker.Disable(caller)
	case !command.Is(c.Args[2], "on"):
		return command.ErrSyntax
	default:
		if err := checkChange(h.Tracker.StateOf(caller), options, prefixes); err != nil {
			return err
		}
		h.Tracker.Enable(caller, options, prefixes)
	}
	return c.ReplyOK()
}

func checkChange(current *tracking.State, o tracking.Options, prefixes [][]byte) error {
	const reenable = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !o.Broadcast && len(prefixes) > 0:
		return command.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case current != nil && current.Broadcast != o.Broadcast:
		return command.Error("ERR You can't switch BCAST mode on/off" + reenable)
	case o.Broadcast && (o.OptIn || o.OptOut):
		return command.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case o.OptIn && o.OptOut:
		return command.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case current == nil:
		return checkPrefixes(nil, prefixes)
	case o.OptIn && current.OptOut || o.OptOut && current.OptIn:
		return command.Error("ERR You can't switch OPTIN/OPTOUT mode" + reenable)
	}
	return checkPrefixes(current.Prefixes, prefixes)
}

func checkPrefixes(existing []string, added [][]byte) error {
	if len(existing)+len(added) > prefixesMax {
		return command.Error("ERR A client can track at most 4096 prefixes")
	}
	for i, prefix := range added {
		for _, other := range existing {
			if err := checkOverlap(prefix, []byte(other), "an existing"); err != nil {
				return err
			}
		}
		for _, other := range added[i+1:] {
			if err := checkOverlap(prefix, other, "another provided"); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkOverlap(prefix, other []byte, which string) error {
	if !bytes.HasPrefix(prefix, other) && !bytes.HasPrefix(other, prefix) {
		return nil
	}
	return command.Error("ERR Prefix '" + command.Excerpt(prefix, math.MaxInt) + "' overlaps with " + which + " prefix '" +
		command.Excerpt(other, math.MaxInt) + "'. Prefixes for a single client must not overlap.")
}

func (h handlers) caching(c *command.Call) error {
	state, yes := h.Tracker.StateOf(h.Client()), command.Is(c.Args[2], "yes")
	switch {
	case state == nil:
		return command.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !command.Is(c.Args[2], "no"):
		return command.ErrSyntax
	case yes && !state.OptIn:
		return command.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !state.OptOut:
		return command.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	state.Caching = true
	return c.ReplyOK()
}

func (h handlers) getRedirect(c *command.Call) error {
	return c.ReplyInt(int(h.Tracker.RedirectOf(h.Client())))
}

func (h handlers) describe(c *command.Call) error {
	caller, state := h.Client(), &tracking.State{}
	flags := []string{"off"}
	if caller.Is(client.Tracking) {
		state, flags = h.Tracker.StateOf(caller), []string{"on"}
	}
	for _, flag := range [...]struct {
		set  bool
		name string
	}{
		{state.Broadcast, "bcast"},
		{state.OptIn, "optin"},
		{state.OptIn && state.Caching, "caching-yes"},
		{state.OptOut, "optout"},
		{state.OptOut && state.Caching, "caching-no"},
		{state.NoLoop, "noloop"},
		{state.BrokenRedirect, "broken_redirect"},
	} {
		if flag.set {
			flags = append(flags, flag.name)
		}
	}
	c.Reply.Map(3)
	c.Reply.BulkString("flags")
	c.Reply.Set(len(flags))
	for _, flag := range flags {
		c.Reply.BulkString(flag)
	}
	c.Reply.BulkString("redirect")
	c.Reply.Int(h.Tracker.RedirectOf(caller))
	c.Reply.BulkString("prefixes")
	c.Reply.Array(len(state.Prefixes))
	for _, prefix := range state.Prefixes {
		c.Reply.BulkString(prefix)
	}
	return nil
}
