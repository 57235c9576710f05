package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// expand turns $a into an ID of 40 a's, and so on.
func expand(text string) string {
	for _, letter := range "abcdef" {
		text = strings.ReplaceAll(text, "$"+string(letter), strings.Repeat(string(letter), 40))
	}
	return text
}

const savedFile = `$c ::1:7002@17002,,tls-port=0,shard-id=$e slave,fail,nofailover $b 0 0 9 disconnected
$a 10.0.0.1:6379@16379,,tls-port=0,shard-id=$d myself,master - 0 0 4 connected 0-99 101 [7->-$b] [200-<-$b]
$b 10.0.0.2:7001@27001,b.example,tls-port=7443,nodename=second,shard-id=$e master - 0 0 9 disconnected 100 102-16383
$f :0@0,,tls-port=0,shard-id=$f noaddr - 0 0 0 disconnected
vars currentEpoch 11 lastVoteEpoch 10
`

func load(t *testing.T, text string, settings Settings) (*Node, error) {
	w := newWorld(t, 1)
	return Load([]byte(text), settings, w.random, &host{world: w}, dawn)
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	clean := expand(savedFile)
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF and a mark": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"spaces":          "\n" + strings.ReplaceAll(strings.TrimSpace(clean), " ", " \t"),
		"capitals":        strings.NewReplacer("master", "MASTER", "vars currentEpoch", "VARS CURRENTEPOCH", "aa", "AA").Replace(clean),
		"Valkey's fields": strings.ReplaceAll(clean, ",tls-port", ",client-ipv4=192.0.2.1,tls-port"),
		"a suspicion":     strings.Replace(clean, " master ", " master,fail? ", 1),
	} {
		n, err := load(t, text, usualSettings())
		require.NoError(t, err, name)
		assert.Equal(t, clean, string(n.File()), name)
	}
}

func TestPortsAreToldApartInEveryForm(t *testing.T) {
	for _, c := range []struct {
		address        string
		tls            bool
		plain, tlsPort int
		bus            uint16
	}{
		{"h:1", false, 1, 0, 10001}, {"h:1@5", true, 0, 1, 5},
		{"h:1@5,,tls-port=2", false, 1, 2, 5}, {"h:1@5,,tls-port=2", true, 1, 2, 5},
		{"h:2@5,,tcp-port=1", false, 1, 2, 5}, {"h:2@5,,tcp-port=1", true, 1, 2, 5},
	} {
		settings := usualSettings()
		settings.TLS = c.tls
		n, err := load(t, expand("$a :1 myself,master - 0 0 0 connected\n$b "+c.address+" master - 0 0 0 connected\nvars"), settings)
		require.NoError(t, err)
		m := n.Members()[1]
		assert.Equal(t, []int{c.plain, c.tlsPort, int(c.bus)}, []int{n.Port(m, false), n.Port(m, true), int(m.Address.BusPort)}, c)
	}
}

func TestSettingsOverrideTheFilesAccountOfTheNodeItself(t *testing.T) {
	settings := usualSettings()
	settings.Address, settings.Names.Host = wire.Address{IP: "192.0.2.7", Port: 1, BusPort: 2}, "new.example"
	n, err := load(t, expand(savedFile), settings)
	require.NoError(t, err)
	assert.Contains(t, string(n.Describe(nil, n.Me(), false)), " 192.0.2.7:1@2,new.example myself,master ")
}

func TestAFaultIsNamedWithItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"myself,", "", "no node is flagged 'myself'"},
		{"vars currentEpoch 11 lastVoteEpoch 10\n", "", "is cut short"},
		{" 10\n", "\n", `line 5: "lastVoteEpoch" is not followed by a value`},
		{"$c ::1", "c ::1", `line 1: "c" is not an ID`},
		{"$f :0", "$b :0", "line 4: \"$b\" is not listed only once"},
		{" 0 0 0 disconnected", "", "is not followed by seven more fields"},
		{":7001", ":70010", `line 3: "70010" is not a port`},
		{"10.0.0.2:7001", "nowhere", "is not an address"},
		{"nodename=second", "second", "is not a name and a value"},
		{"b.example", "b;example", "is not a name"},
		{"nofailover", "sleepy", `"sleepy" is not a flag`},
		{"slave,", "slave,master,", "is not a state that is saved"},
		{" master ", " myself,master ", "is not the only node flagged 'myself'"},
		{"nofailover $b", "nofailover $d", "is not another listed node"},
		{"0 0 4", "0 0 -4", "is not an epoch"},
		{"102-16383", "102-16384", `"16384" is not a slot`},
		{"102-16383", "99-16383", "is not free of slots that are listed earlier"},
		{"0-99", "99-0", "is not a range"},
		{"[7->-", "[7-", "line 2"},
		{"vars", "v\x00a\x00", "save it as UTF-8"},
	} {
		_, err := load(t, expand(strings.Replace(savedFile, c[0], c[1], 1)), usualSettings())
		assert.ErrorContains(t, err, expand(c[2]))
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(expand(savedFile))
	f.Add(expand("$a :1 myself,slave $b 0 0 0 connected\n$b h:2 slave $a 0 0 0 connected\nvars"))
	f.Fuzz(func(t *testing.T, text string) {
		n, err := load(t, text, usualSettings())
		if err != nil {
			return
		}
		(&host{Node: n, world: newWorld(t, 1)}).audit()
		again, err := load(t, string(n.File()), usualSettings())
		require.NoError(t, err)
		require.Equal(t, string(n.File()), string(again.File()))
		n.Tick()
		require.NoError(t, new(wire.Message).Decode(n.heartbeat(wire.Ping, nil).Append(nil)))
	})
}
