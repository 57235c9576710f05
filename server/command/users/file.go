package users

import (
	"fmt"
	"os"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
)

const (
	// fileBytesMax holds several hundred thousand users.
	fileBytesMax = 64 << 20

	allChannels = "allchannels"

	errNoFile command.Error = "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via " +
		"the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) " +
		"in order to store users in the Redis configuration."
)

// Open gives a server whose commands are all there the users of its configuration.
func Open(e *executor.Executor) error {
	cfg := e.Config
	e.Users = acl.NewRegistry(e.Commands)
	e.Users.AllChannels = cfg.ACLPubSubDefault == allChannels
	if cfg.ACLFile != "" && len(cfg.Users) > 0 {
		return fmt.Errorf("%s: users are declared here although aclfile is set; keep them in one of the two places", cfg.Users[0].Origin)
	}
	if cfg.ACLFile != "" {
		return loadFile(e)
	}
	var declared []acl.Declaration
	for _, user := range cfg.Users {
		declared = append(declared, acl.Declaration{Origin: user.Origin.String(), Words: user.Words})
	}
	return replaceUsers(e, declared)
}

func replaceUsers(e *executor.Executor, declared []acl.Declaration) error {
	defaultDeclared, err := e.Users.Replace(declared, e.Config.RequirePass)
	if password := e.Config.RequirePass; defaultDeclared && password != "" &&
		(e.Users.Default.NoPassword() || e.Users.Authenticate([]byte(acl.DefaultName), []byte(password)) == nil) {
		e.Log.Warningf("The setting 'requirepass' has no effect: the rules declared for the default user replace it.")
	}
	if err == nil && !defaultDeclared && e.Users.Default.Open() && (len(declared) > 0 || e.Config.ACLFile != "") {
		e.Log.Warningf("The default user is not declared, so it needs no password and may do everything. Declare 'user default off' to prevent that.")
	}
	return err
}

func loadFile(e *executor.Executor) error {
	name := e.Config.ACLFile
	text, err := disk.ReadRegularFile(e.Config.Path(name), fileBytesMax)
	if err != nil {
		return fmt.Errorf("Error loading ACLs, opening file '%s': %w", name, disk.Cause(err))
	}
	declared, err := acl.ParseFile(name, text)
	if err != nil {
		return err
	}
	return replaceUsers(e, declared)
}

func (h *handlers) load(c *command.Call) error {
	if h.Config.ACLFile == "" {
		return errNoFile
	}
	if err := loadFile(h.Executor); err != nil {
		return fmt.Errorf("%w WARNING: ACL errors detected, no change to the previously active ACL rules was performed", err)
	}
	h.FollowUsers()
	return c.ReplyOK()
}

func (h *handlers) save(c *command.Call) error {
	if h.Config.ACLFile == "" {
		return errNoFile
	}
	path := h.Config.Path(h.Config.ACLFile)
	if err := disk.WriteFile(disk.OS{}, fmt.Sprintf("%s.tmp-%d", path, os.Getpid()), path, h.Users.File()); err != nil {
		h.Log.Warningf("Saving the ACL file failed: %v", err)
		return command.Error("ERR There was an error trying to save the ACLs. Please check the server logs for more information")
	}
	return c.ReplyOK()
}
