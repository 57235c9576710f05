package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/executor"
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
		if h.Loading() && command.Is(rest[0], "dir") {
			return executor.ErrLoading
		}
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

func (h handlers) configRewrite(c *command.Call) error {
	if h.Config.File == "" {
		return command.Error("ERR The server is running without a config file")
	}
	if err := RewriteFile(h.Executor); err != nil {
		h.Log.Warningf("CONFIG REWRITE failed: %v", err)
		return command.Error("ERR Rewriting config file: " + disk.Cause(err).Error())
	}
	h.Log.Noticef("CONFIG REWRITE executed with success.")
	return c.ReplyOK()
}

// RewriteFile brings the configuration file up to date. It keeps a link to the
// file, and the file's mode. A file that is gone is made anew.
func RewriteFile(e *executor.Executor) error {
	path := e.Config.File
	var old []byte
	stat, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !stat.Mode().IsRegular():
		return errors.New("it is not a regular file")
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		if old, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	var users []string
	if e.Config.ACLFile == "" {
		users = e.Users.ConfigLines()
	}
	text, notices, err := e.Config.Rewrite(old, users)
	if err != nil {
		return err
	}
	if err := disk.WriteFile(disk.OS{}, fmt.Sprintf("%s.tmp-%d", path, os.Getpid()), path, text); err != nil {
		return err
	}
	for _, notice := range notices {
		e.Log.Warningf("%s", notice)
	}
	if stat == nil {
		return nil
	}
	return os.Chmod(path, stat.Mode().Perm())
}
