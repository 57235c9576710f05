package sentinel

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	ownID, peerID = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

	fullFile = `myid ` + ownID + `
current-epoch 7
deny-scripts-reconfig no
resolve-hostnames yes
announce-hostnames no
announce-ip 10.0.0.9
announce-port 1
sentinel-user su
sentinel-pass sp
monitor m db 6379 2
down-after-milliseconds m 5
failover-timeout m 6
parallel-syncs m 7
master-reboot-down-after-period m 8
notification-script m a
client-reconfig-script m b
auth-user m u
auth-pass m p
rename-command m CONFIG x
config-epoch m 3
leader-epoch m 4
known-replica m ::1 6380
known-sentinel m 10.0.0.2 26379 ` + peerID
)

func split(file string) (directives [][]string) {
	for line := range strings.Lines(file) {
		if words := strings.Fields(line); len(words) > 0 {
			directives = append(directives, words)
		}
	}
	return directives
}

func load(directives [][]string) (*Sentinel, *DirectiveError) {
	return New(Host{Random: rand.New(rand.NewPCG(1, 1)), Runnable: func(path string) bool { return path != "missing" }}, 1, directives)
}

func TestDirectivesLoadInAnyOrder(t *testing.T) {
	for range 20 {
		shuffled := split(fullFile)
		rand.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		s, err := load(shuffled)
		require.Nil(t, err)
		assert.Equal(t, split(fullFile), s.Directives())
	}
}

func TestBadDirectives(t *testing.T) {
	for line, message := range map[string]string{
		"monitor m 10.0.0.1 1 1":          "Duplicate master name.",
		"monitor n 10.0.0.1 1":            "a name, a host, a port and a quorum",
		"monitor n 10.0.0.1 1 0":          "Quorum must be 1 or greater.",
		"monitor n 10.0.0.1 65536 1":      "Invalid port number.",
		"monitor n db 1 1":                "'db' needs 'sentinel resolve-hostnames yes'",
		"down-after-milliseconds m 5s":    "'5s' is not a whole number",
		"down-after-milliseconds other 5": "No such master",
		"notification-script m missing":   "non existing or non executable",
		"myid short":                      "Malformed Sentinel id",
		"current-epoch -1":                "'-1' is not an epoch",
		"resolve-hostnames maybe":         "yes or no",
		"sentinel-pass two words":         "wrong number of arguments",
		"what is":                         "Unrecognized",
		"what m is":                       "Unrecognized",
	} {
		_, err := load(split("monitor m 10.0.0.1 1 1\n" + line))
		require.NotNil(t, err, line)
		assert.ErrorContains(t, err, message)
		assert.Equal(t, 1, err.Index, line)
	}
}

func TestOneVoteAnEpochEvenAcrossARestart(t *testing.T) {
	s, _ := load(split("monitor m 10.0.0.1 1 1\nmonitor alias 10.0.0.1 1 1"))
	primary := Address{"10.0.0.1", 1}
	require.True(t, s.Canvass(primary, 5, "a"))
	assert.Equal(t, Opinion{Candidate: "*"}, s.Opinion(primary, "a"))
	s.Saved()
	assert.False(t, s.Canvass(primary, 5, "b"))
	assert.Equal(t, Opinion{Candidate: "a", Epoch: 5}, s.Opinion(primary, "b"))

	require.NoError(t, s.Remove("m"))
	s, _ = load(s.Directives())
	s.Saved()
	assert.False(t, s.Canvass(primary, 5, "b"))
	assert.Equal(t, Opinion{Candidate: "*", Epoch: 5}, s.Opinion(primary, "b"))
	assert.True(t, s.Canvass(primary, 6, "b"))
}

func TestHellosCannotAddPeersWithoutBound(t *testing.T) {
	s, _ := load(split("monitor m 10.0.0.1 1 1"))
	for i := range 10 * membersMax {
		s.Hear(hello{from: Address{"10.0.0.2", i + 1}, id: itoa(i), group: "m", primary: Address{"10.0.0.1", 1}}.String())
	}
	assert.Len(t, s.peers, membersMax)
}

const replicaInfo = "# Server\r\nrun_id:" + peerID + "\r\nrole:slave\r\nmaster_host:db\r\nmaster_port:7\r\nmaster_link_status:down\r\n" +
	"master_link_down_since_seconds:3\r\nslave_priority:5\r\nslave_repl_offset:99\r\nreplica_announced:0\r\nslave_read_only:1\r\n" +
	"slave0:ip=::1,port=8,state=online\r\nslave1:ip=10.0.0.1,port=0,state=online\r\nslave2:ip=a b,port=9\r\n"

func TestInfo(t *testing.T) {
	assert.Equal(t, report{
		runID: peerID, role: roleReplica, replicas: []Address{{"::1", 8}},
		upstream: Address{"db", 7}, linkDownFor: 3000, priority: 5, offset: 99, hidden: true,
	}, report{}.updated(replicaInfo))
}

// requireReloadable checks that nothing has got into the state that would keep the Sentinel from starting again.
func requireReloadable(t *testing.T, s *Sentinel) {
	s.Tick(1)
	again, err := load(s.Directives())
	require.Nil(t, err)
	require.Equal(t, s.Summaries(), again.Summaries())
}

func FuzzHello(f *testing.F) {
	f.Add("10.0.0.3,26379," + peerID + ",9,m,::1,6380,9")
	f.Add("10.0.0.2,26379,c,9223372036854775807,m,10.0.0.5,1,8")
	f.Fuzz(func(t *testing.T, text string) {
		if h, ok := parseHello(text); ok {
			again, _ := parseHello(h.String())
			require.Equal(t, h, again)
		}
		s, _ := load(split(fullFile))
		s.Hear(text)
		requireReloadable(t, s)
	})
}

func FuzzInfo(f *testing.F) {
	f.Add(replicaInfo)
	f.Add(strings.Replace(replicaInfo, "role:slave", "role:master", 1))
	f.Fuzz(func(t *testing.T, text string) {
		s, _ := load(split(fullFile))
		for n := range s.groups[0].nodes {
			s.onInfo(n, text)
		}
		requireReloadable(t, s)
	})
}

func FuzzDirectives(f *testing.F) {
	f.Add(fullFile)
	f.Fuzz(func(t *testing.T, file string) {
		if s, err := load(split(file)); err == nil {
			requireReloadable(t, s)
		}
	})
}
