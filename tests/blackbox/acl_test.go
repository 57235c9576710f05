package blackbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kermes "github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

func latestDenial(admin harness.Conn) map[string]string {
	items, fields := admin.Call("ACL", "LOG", "1").Items[0].Items, map[string]string{}
	for i := 0; i < len(items); i += 2 {
		fields[items[i].Text] = items[i+1].Text
	}
	return fields
}

func logIn(t *testing.T, server *harness.Server, user, password string) harness.Conn {
	conn := server.Connect(t)
	conn.Call("AUTH", user, password)
	return conn
}

func TestDenialsAreLoggedAndCounted(t *testing.T) {
	onEachServer(t, "--user ann on >hunter2 ~k +@all -incr --loglevel debug", func(t *testing.T, server *harness.Server) {
		admin, ann := server.Connect(t), logIn(t, server, "ann", "hunter2")
		assert.Equal(t, "ann", fieldsOf(admin, ann)["user"])
		for _, c := range [][2]string{
			{"INCR k", "command toplevel incr ann"},
			{"MGET k other", "key toplevel other ann"},
			{"PUBLISH news x", "channel toplevel news ann"},
			{"EVAL return(redis.call('get','other')) 0", "key lua other ann"},
			{"AUTH bob hunter3", "auth toplevel AUTH bob"},
			{"MULTI", "auth toplevel AUTH bob"},
			{"GET other", "key multi other ann"},
		} {
			ann.Do(strings.Fields(c[0])...)
			entry := latestDenial(admin)
			assert.Equal(t, c[1], entry["reason"]+" "+entry["context"]+" "+entry["object"]+" "+entry["username"])
			assert.Contains(t, entry["client-info"], " user=ann ")
		}
		for field, want := range map[string]int{"auth": 1, "cmd": 1, "key": 3, "channel": 1} {
			assert.Equal(t, want, infoInt(t, admin, "acl_access_denied_"+field), field)
		}
		assert.NotContains(t, admin.Call("ACL", "LOG").String()+server.Log(), "hunter")
		admin.Call("CONFIG", "RESETSTAT")
		assert.Zero(t, infoInt(t, admin, "acl_access_denied_key"))
	})
}

func TestRightsChangeInTheMiddleOfAPipeline(t *testing.T) {
	onEachServer(t, "--user ann on nopass ~* &* +@all", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Write(command("AUTH", "ann", "x") + command("SET", "k", "1") + command("ACL", "SETUSER", "ann", "-set") +
			command("SET", "k", "2") + command("RESET") + command("SET", "k", "3"))
		for _, want := range []string{"OK", "OK", "OK", "NOPERM", "RESET", "OK"} {
			assert.Contains(t, conn.Read().Text, want)
		}
	})
}

// Redis 8.8 lets both of these calls through.
func TestKeysAreCheckedWhereRedisMissesThem(t *testing.T) {
	onEachServer(t, "--user ann on nopass ~k ~streams +@all", func(t *testing.T, server *harness.Server) {
		admin, ann := server.Connect(t), logIn(t, server, "ann", "x")
		admin.Call("XGROUP", "CREATE", "other", "streams", "0", "MKSTREAM")
		assert.Contains(t, ann.Do("XREADGROUP", "COUNT", "1", "GROUP", "streams", "k", "STREAMS", "other", ">").Text, "NOPERM")

		ann.Call("MULTI")
		ann.Call("GET", "k")
		admin.Call("ACL", "SETUSER", "ann", "resetkeys")
		assert.Contains(t, ann.Do("EXEC").Items[0].Text, "no permission to touch the specified keys")
	})
}

func TestStrangersCannotPileUpReplies(t *testing.T) {
	onEachServer(t, "--requirepass door", func(t *testing.T, server *harness.Server) {
		admin, value := logIn(t, server, "default", "door"), filler(1<<20)
		admin.Call("SET", "big", value)
		admin.Write(command("GET", "big") + command("RESET") + command("AUTH", "door"))
		for _, want := range []int{len(value), len("RESET"), len("OK")} {
			require.Len(t, admin.Read().Text, want)
		}
		stranger, pings := server.Connect(t), []byte(strings.Repeat(command("PING"), 10_000))
		eventually(t, "the stranger is closed", func() bool {
			_, _ = stranger.Client.Conn.Write(pings) // It fails once that has happened.
			return infoInt(t, admin, "client_output_buffer_limit_disconnections") == 1
		})
	})
}

func TestACLFile(t *testing.T) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		dir := t.TempDir()
		path := filepath.Join(dir, "users.acl")
		write := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
		write("user ann on >a ~* +@all\nuser bob on >b ~* +@all\n")
		server := harness.StartKermes(t, transport, "--aclfile", path, "--requirepass", "door")
		assert.Contains(t, server.Connect(t).Do("PING").Text, "NOAUTH")
		admin, ann, bob := logIn(t, server, "default", "door"), logIn(t, server, "ann", "a"), logIn(t, server, "bob", "b")

		write("user ann on >a ~* +get\nuser bob hunter2\n")
		assert.Equal(t, "ERR "+path+":2: Error in word 1 after the username: Syntax error. "+
			"WARNING: ACL errors detected, no change to the previously active ACL rules was performed", admin.Do("ACL", "LOAD").Text)
		ann.Call("SET", "k", "v")

		write("user ann on >a ~* +get\n")
		admin.Call("ACL", "LOAD")
		assert.Contains(t, ann.Do("SET", "k", "v").Text, "NOPERM")
		requireClosed(t, bob)

		admin.Call("ACL", "SETUSER", "cy", "on", ">hunter2", "(+get %R~a))")
		admin.Call("ACL", "SAVE")
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		users := admin.Call("ACL", "LIST").Strings()
		assert.Equal(t, strings.Join(users, "\n")+"\n", string(saved))
		assert.NotContains(t, string(saved), "hunter2")
		again := harness.StartKermes(t, transport, "--aclfile", path)
		assert.Equal(t, users, logIn(t, again, "default", "door").Call("ACL", "LIST").Strings())

		require.NoError(t, os.RemoveAll(dir))
		assert.Contains(t, admin.Do("ACL", "SAVE").Text, "error trying to save the ACLs")
		assert.Contains(t, admin.Do("ACL", "LOAD").Text, "no such file")
	})
}

func TestBadUsersStopTheStart(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--user ann on hunter2":          "the command line: Error in word 2 after the username: Syntax error.",
		"--user ann --user ann":          "the command line: Duplicate user 'ann' found.",
		"--user ann --aclfile users.acl": "the command line: users are declared here although aclfile is set; keep them in one of the two places",
		"--aclfile users.acl":            "Error loading ACLs, opening file 'users.acl': no such file or directory",
	} {
		_, err := kermes.Start(kermes.Options{Args: append(strings.Fields(flags), "--port", "0", "--dir", t.TempDir())})
		assert.EqualError(t, err, want)
	}
}

func TestAnOpenDefaultUserIsLogged(t *testing.T) {
	t.Parallel()
	assert.Contains(t, harness.StartKermes(t, harness.Poller, "--user", "ann").Log(), "The default user is not declared")
	server := harness.StartKermes(t, harness.Poller, "--requirepass", "door", "--user", "default", "on", "nopass")
	assert.Contains(t, server.Log(), "'requirepass' has no effect")
}
