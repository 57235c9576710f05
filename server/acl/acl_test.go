package acl

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/glob"
	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/server/command"
)

func newRegistry() (*Registry, *command.Table) {
	table := command.NewTable()
	table.Add(command.Family{Specs: []*command.Spec{
		{Name: "get", Flags: command.ReadOnly, Keys: command.KeyAt(1, command.RO|command.Access)},
		{Name: "mset", Flags: command.Write, Keys: command.KeyRange(1, -1, 2, command.OW|command.Update)},
		{Name: "publish", Channels: command.FirstIsChannel},
	}})
	return NewRegistry(table), table
}

func load(r *Registry, text string) error {
	declared, err := ParseFile("users.acl", []byte(text))
	if err == nil {
		_, err = r.Replace(declared, "")
	}
	return err
}

func TestKeyPatternsAgreeWithPlainMatching(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		text := make([]byte, random.IntN(5))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 300 {
		r, table := newRegistry()
		rules, readable := []string{"+@all"}, []string(nil)
		for range random.IntN(3 * scannedMax) {
			sign, pattern := []string{"%R~", "%RW~", "%W~"}[random.IntN(3)], word(`abcabc*?[]\`)
			if rules = append(rules, sign+pattern); sign != "%W~" {
				readable = append(readable, pattern)
			}
		}
		require.NoError(t, r.Set("u", rules))
		for range 30 {
			key, want := []byte(word("abc*")), false
			for _, pattern := range readable {
				want = want || glob.Match([]byte(pattern), key)
			}
			args := [][]byte{[]byte("get"), key}
			require.Equal(t, want, r.Find("u").Allows(table.Resolve(args), args), "%q with %q", key, rules)
		}
	}
}

func TestChecksAllocateNothing(t *testing.T) {
	r, table := newRegistry()
	rules := []string{"+@read", "+publish", "&c*", "(+mset ~k*)"}
	for i := range 2 * scannedMax {
		rules = append(rules, fmt.Sprintf("~k%d*", i))
	}
	require.NoError(t, r.Set("u", rules))
	for _, call := range []string{"get k1", "mset k1 v k2 v", "publish c1 m"} {
		u, args := r.Find("u"), bytes.Fields([]byte(call))
		require.True(t, u.Allows(table.Resolve(args), args), call)
		require.Zero(t, testing.AllocsPerRun(10, func() { u.Allows(table.Resolve(args), args) }), call)
	}
}

func TestRenamedCommandsKeepTheirRules(t *testing.T) {
	r, table := newRegistry()
	require.NoError(t, table.Rename("get", "fetch"))
	require.NoError(t, r.Set("u", []string{"+@all", "~*", "-get"}))
	args := bytes.Fields([]byte("fetch k"))
	require.False(t, r.Find("u").Allows(table.Resolve(args), args))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "user ann on >pw ~a +get (+mset ~b)\nuser bob off +json.get -@search +cluster|slots\n"
	want, _ := newRegistry()
	require.NoError(t, load(want, clean))
	for _, text := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, " ", " \t"),
		"# Users\n\n  " + strings.ReplaceAll(strings.TrimSpace(clean), "user", "USER"),
	} {
		r, _ := newRegistry()
		require.NoError(t, load(r, text))
		require.Equal(t, string(want.File()), string(r.File()))
	}
}

func TestBadFilesChangeNothingAndShowNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"user a on hunter2":         "users.acl:1: Error in word 2 after the username: Syntax error.",
		"user a <hunter2":           "users.acl:1: Error in word 1 after the username: " + errNoPassword.Error() + ".",
		"user a (+nosuch >hunter2)": "users.acl:1: Error in word 1 after the username: " + errUnknownName.Error() + ".",
		"user a (+get >hunter2":     "users.acl:1: Error in word 1 after the username: " + errUnmatched.Error() + ".",
		"user a +nosuch":            "users.acl:1: Error in applying operation '+nosuch': " + errUnknownName.Error() + ".",
		"user a\n\nuser a":          "users.acl:3: Duplicate user 'a' found.",
		"user a on\u00a0>hunter2": "users.acl:1: Error in word 1 after the username: Syntax error " +
			"(the line has an invisible character, such as a non-breaking space).",
		"user a on # Ann": "users.acl:1: A comment needs a line of its own.",
		">hunter2":        "users.acl:1: A line should start with user keyword followed by the username.",
		"u\x00s\x00":      "users.acl has NUL bytes, as UTF-16 and binary files do: save it as UTF-8",
	} {
		r, _ := newRegistry()
		require.NoError(t, r.Set("old", nil))
		before := r.File()
		require.EqualError(t, load(r, text), want)
		require.Equal(t, before, r.File())
	}
}

func TestListsAreBounded(t *testing.T) {
	for _, format := range []string{">%d", "(~%d)", "+get|%d"} {
		r, _ := newRegistry()
		var rules []string
		for i := range listLenMax {
			rules = append(rules, fmt.Sprintf(format, i))
		}
		require.NoError(t, r.Set("u", rules))
		require.ErrorContains(t, r.Set("u", []string{fmt.Sprintf(format, -1)}), errTooMany.Error())
	}
}

// FuzzRules checks that whatever a user is, a file and a configuration bring it back.
func FuzzRules(f *testing.F) {
	f.Add("on,>pw,~a\"b,%R~it's,&c,+get|x,(+mset ~a) &b),(\"~q\\\"\")")
	f.Add("+get|a b")
	f.Add("%R~*,%W~*,~a,(%RW~* ~b)")
	f.Add("~a,%RW~*")
	f.Fuzz(func(t *testing.T, rules string) {
		r, _ := newRegistry()
		if r.Set("u", strings.Split(rules, ",")) != nil {
			return
		}
		again, _ := newRegistry()
		require.NoError(t, load(again, string(r.File())))
		require.Equal(t, string(r.File()), string(again.File()))

		var declared []Declaration
		for _, line := range r.ConfigLines() {
			split, err := words.Split([]byte(line))
			require.NoError(t, err)
			var d Declaration
			for _, word := range split {
				d.Words = append(d.Words, string(word))
			}
			declared = append(declared, d)
		}
		_, err := again.Replace(declared, "")
		require.NoError(t, err)
		require.Equal(t, string(r.File()), string(again.File()))
	})
}

func TestLogMergesRecentDenials(t *testing.T) {
	var log Log
	add := func(object string, now int64) {
		log.Add(NewDenial(DeniedKey, TopLevel, []byte(object), []byte("u")), "client", now, 3)
	}
	summary := func() (text string) {
		for _, e := range log.Entries {
			text += fmt.Sprintf("%d:%s*%d ", e.ID, e.Object, e.Count)
		}
		return text
	}
	add("a", 0)
	add("b", 0)
	add("a", mergeMillis)
	require.Equal(t, "1:b*1 0:a*2 ", summary())
	add("b", mergeMillis+1)
	add("c", mergeMillis+1)
	require.Equal(t, "0:a*2 2:b*1 3:c*1 ", summary())
	add(strings.Repeat("x", 2*loggedBytesMax), 0)
	require.Len(t, log.Entries[2].Object, loggedBytesMax)
	require.EqualValues(t, 6, log.Totals[DeniedKey])
}

func FuzzFile(f *testing.F) {
	f.Add("\ufeff# users\r\nuser ann on >pw ~a* (+get %R~b) -@all +config|get\r\nuser default off\n")
	f.Add("user \"b o\" #" + strings.Repeat("0", 64) + " (~a\n")
	f.Fuzz(func(t *testing.T, text string) {
		r, _ := newRegistry()
		if before := string(r.File()); load(r, text) != nil {
			require.Equal(t, before, string(r.File()), "a refused file changed the users")
			return
		}
		again, _ := newRegistry()
		require.NoError(t, load(again, string(r.File())))
		require.Equal(t, string(r.File()), string(again.File()))
	})
}
