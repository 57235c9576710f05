package admin

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
)

func (h handlers) configGet(c *command.Call) error {
	patterns := make([]string, len(c.Args)-2)
	for i, arg := range c.Args[2:] {
		patterns[i] = string(arg)
	}
	pairs := h.Config.Get(patterns)
	c.Reply.Map(len(pairs))
	for _, pair := range pairs {
		c.Reply.BulkString(pair.Name)
		c.Reply.BulkString(pair.Value)
	}
	return nil
}

func (h handlers) configSet(c *command.Call) error {
	if len(c.Args)%2 != 0 {
		return command.ErrSyntax
	}
	var pairs []config.Pair
	for rest := c.Args[2:]; len(rest) > 0; rest = rest[2:] {
		pairs = append(pairs, config.Pair{Name: string(rest[0]), Value: string(rest[1])})
	}
	notices, err := h.Config.Set(pairs, h.Connection().Local(), h.process.Apply)
	for _, notice := range notices {
		h.Log.Warningf("%s", notice)
	}
	if err != nil {
		return err
	}
	h.Reconfigure()
	return c.ReplyOK()
}

func (h handlers) configSecrets(args [][]byte) (positions []int) {
	secret := h.Config.SecretNames()
	for at, arg := range args {
		if slices.ContainsFunc(secret, func(name string) bool { return command.Is(arg, name) }) {
			positions = append(positions, at+1)
		}
	}
	return positions
}

func (h handlers) configResetStat(c *command.Call) error {
	for _, reset := range h.Hooks.ResetStats {
		reset()
	}
	return c.ReplyOK()
}
