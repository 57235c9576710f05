package blackbox

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

var leaseSeeds = flag.Uint64("lease-seeds", 2, "how many seeds TestLeasesAgreeWithAModel plays")

// leasedKey is what the model knows of one name in one database.
type leasedKey struct {
	db, name string
	value    string // empty if it is missing; every value has a deadline
	token    string // of the lease that stands
	old      []string
	waiters  []harness.Conn
}

func (k *leasedKey) write(value string) { k.value, k.token = value, "" }

type leaseModel struct {
	*testing.T
	*rand.Rand
	server  *harness.Server
	conn    harness.Conn
	keys    [2][3]leasedKey
	idle    []harness.Conn
	tokens  map[string]bool
	blocked int
}

func (m *leaseModel) granted(k *leasedKey, reply harness.Reply, outcome string) {
	k.token = tokenOf(m.T, reply, outcome)
	require.False(m, m.tokens[k.token], "a token came twice")
	m.tokens[k.token], k.old = true, append(k.old, k.token)
}

// send runs a command by itself, in a transaction or in a script.
func (m *leaseModel) send(args ...string) harness.Reply {
	switch m.IntN(4) {
	case 0:
		m.conn.Call("MULTI")
		m.conn.Call(args...)
		return m.conn.Call("EXEC").Items[0]
	case 1:
		return m.conn.Do(append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, args...)...)
	}
	return m.conn.Do(args...)
}

func (m *leaseModel) get(k *leasedKey) {
	early, recompute := m.IntN(2) == 0, "0"
	if early {
		recompute = surelyEarly
	}
	switch reply := m.send("LEASE.GET", k.name, longLease, "EARLY", recompute); {
	case k.value == "" && k.token == "":
		m.granted(k, reply, "fill")
	case k.value == "":
		tokenOf(m.T, reply, "wait")
	case early && k.token == "":
		m.granted(k, reply, "refresh")
		require.Equal(m, k.value, reply.Items[2].Text)
	default:
		require.Equal(m, []string{"hit", k.value}, reply.Strings())
	}
}

// surrender fills or releases with one of the key's latest tokens.
func (m *leaseModel) surrender(k *leasedKey, value string) {
	token := k.old[len(k.old)-1-m.IntN(min(len(k.old), 2))]
	args := []string{"LEASE.SET", k.name, token, value, "EX", "1000"}
	if m.IntN(4) == 0 {
		args, value = []string{"LEASE.RELEASE", k.name, token}, k.value
	}
	require.Equal(m, token == k.token, m.send(args...).Int == 1)
	if token == k.token {
		k.write(value)
	}
}

func (m *leaseModel) block(k *leasedKey) {
	if len(m.idle) == 0 {
		m.idle = append(m.idle, m.server.Connect(m.T))
	}
	waiter := m.idle[0]
	waiter.Call("SELECT", k.db)
	waiter.Send("LEASE.GET", k.name, longLease, "BLOCK", "0")
	m.idle, k.waiters, m.blocked = m.idle[1:], append(k.waiters, waiter), m.blocked+1
	awaitInfo(m.T, m.conn, "blocked_clients", m.blocked)
}

// expireUnderRefresh lets the key, and perhaps its new lease too, run out.
func (m *leaseModel) expireUnderRefresh(k *leasedKey) {
	length := []string{"1", longLease}[m.IntN(2)]
	callAll(m.conn, "MULTI", "PEXPIRE "+k.name+" 1", "LEASE.GET "+k.name+" "+length+" EARLY "+surelyEarly)
	m.granted(k, m.conn.Call("EXEC").Items[1], "refresh")
	time.Sleep(3 * time.Millisecond)
	if k.value = ""; length != longLease {
		k.token = ""
	}
}

func (m *leaseModel) step(value string) {
	db, at := m.IntN(2), m.IntN(3)
	k, neighbour, twin := &m.keys[db][at], &m.keys[db][(at+1)%3], &m.keys[1-db][at]
	m.conn.Call("SELECT", k.db)
	switch roll := m.IntN(100); {
	case roll < 30:
		m.get(k)
	case roll < 58:
		m.surrender(k, value)
	case roll < 68 && k.value == "" && k.token != "":
		m.block(k)
	case roll < 68 && k.value != "" && roll%3 == 0:
		m.expireUnderRefresh(k)
	case roll < 72:
		require.Equal(m, k.value, m.conn.Call("GET", k.name).Text)
	case roll < 82:
		m.send([]string{"DEL", "UNLINK", "GETDEL", "DELEX", "DELMATCH"}[m.IntN(5)], k.name)
		k.write("")
	case roll < 85:
		m.send("SET", k.name, value, "EX", "1000")
		k.write(value)
	case roll < 88:
		if m.send("SET", k.name, value, "XX", "KEEPTTL"); k.value == "" {
			value = ""
		}
		k.write(value)
	case roll < 91:
		if m.send("RENAME", k.name, neighbour.name); k.value != "" {
			neighbour.value = k.value
		}
		neighbour.token = ""
		k.write("")
	case roll < 95:
		if m.send("MOVE", k.name, twin.db); k.value != "" && twin.value == "" {
			twin.write(k.value)
			k.value = ""
		}
		k.token = ""
	case roll < 97:
		m.send("SINTERSTORE", k.name, "none")
		k.write("")
	case roll < 99:
		m.send(harness.Split([]string{"FLUSHDB", "DELMATCH *"}[m.IntN(2)])...)
		for i := range m.keys[db] {
			m.keys[db][i].write("")
		}
	default:
		m.send("SWAPDB", "0", "1")
		for i := range m.keys[db] {
			a, b := &m.keys[0][i], &m.keys[1][i]
			a.value, a.token, b.value, b.token = b.value, "", a.value, ""
		}
	}
}

// serve reads the replies of the waiters that a step must have woken.
func (m *leaseModel) serve(k *leasedKey) {
	for ; len(k.waiters) > 0 && (k.value != "" || k.token == ""); k.waiters = k.waiters[1:] {
		if reply := k.waiters[0].Read(); k.value == "" {
			m.granted(k, reply, "fill")
		} else {
			require.Equal(m, []string{"hit", k.value}, reply.Strings())
		}
		m.idle, m.blocked = append(m.idle, k.waiters[0]), m.blocked-1
	}
}

func TestLeasesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range *leaseSeeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			server := harness.StartKermes(t, []harness.Transport{harness.Poller, harness.Goroutines}[seed%2])
			m := &leaseModel{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), server: server, conn: server.Connect(t), tokens: map[string]bool{}}
			var all []*leasedKey
			for db := range m.keys {
				for i := range m.keys[db] {
					m.keys[db][i] = leasedKey{db: strconv.Itoa(db), name: "k" + strconv.Itoa(i), old: []string{"none"}}
					all = append(all, &m.keys[db][i])
				}
			}
			for step := range 3000 {
				m.step("v" + strconv.Itoa(step))
				for _, k := range all {
					m.serve(k)
				}
			}
			require.Equal(t, m.blocked, infoInt(t, m.conn, "blocked_clients"))
			require.Equal(t, len(m.tokens), infoInt(t, m.conn, "leases_granted"))
		})
	}
}
