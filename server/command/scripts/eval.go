package scripts

import (
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/command"
)

const errNoScript command.Error = "NOSCRIPT No matching script. Please use EVAL."

func (h *host) eval(c *command.Call) error {
	keys, err := keyCount(c, command.ErrNotInteger)
	if err != nil {
		return err
	}
	script, err := h.Scripts.Compile(c.Args[1], false)
	if err != nil {
		return err
	}
	if h.Scripts.Use(script); h.debugging() {
		return h.runDebugged(c, script, keys)
	}
	return h.run(c, &script.Program, keys)
}

func (h *host) evalSHA(c *command.Call) error {
	if len(c.Args[1]) != scripting.DigestLen {
		return errNoScript
	}
	keys, err := keyCount(c, command.ErrNotInteger)
	if err != nil {
		return err
	}
	if h.debugging() {
		return command.Error("ERR Please use EVAL instead of EVALSHA for debugging")
	}
	script := h.Scripts.Script(c.Args[1])
	if script == nil {
		return errNoScript
	}
	h.Scripts.Use(script)
	return h.run(c, &script.Program, keys)
}

func (h *host) scriptLoad(c *command.Call) error {
	script, err := h.Scripts.Compile(c.Args[2], true)
	if err != nil {
		return err
	}
	c.Reply.BulkString(script.Name)
	return nil
}

func (h *host) scriptExists(c *command.Call) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, name := range c.Args[2:] {
		if h.Scripts.Script(name) != nil {
			c.Reply.Int(1)
		} else {
			c.Reply.Int(0)
		}
	}
	return nil
}

func (h *host) scriptFlush(c *command.Call) error {
	if !validFlush(c) {
		return command.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	h.Scripts.FlushScripts()
	return c.ReplyOK()
}
