package sentinel

import (
	"strconv"
	"strings"
)

const (
	rolePrimary = "master"
	roleReplica = "slave"

	defaultPriority = 100
	// replicasMax bounds the connections that one primary's INFO can cause.
	replicasMax = 1024
)

// report is what a node says of itself in INFO.
type report struct {
	runID    string
	role     string
	replicas []Address

	// The rest is a replica's.
	upstream    Address
	linkUp      bool
	linkDownFor Millis // negative if the link has never been up
	priority    int64  // lower is better, and 0 is never
	offset      int64
	hidden      bool
}

// updated returns the report after another INFO. A primary gives no priority or
// offset, so a replica that was promoted by a leader who then failed keeps its rank.
func (r report) updated(info string) report {
	r.replicas, r.upstream, r.linkUp, r.linkDownFor = nil, Address{}, false, 0
	var host, port string
	for line := range strings.Lines(info) {
		field, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ":")
		number, _ := strconv.ParseInt(value, 10, 64)
		switch field {
		case "run_id":
			if validID(value) {
				r.runID = strings.Clone(value)
			}
		case "role":
			if value == rolePrimary || value == roleReplica {
				r.role = strings.Clone(value)
			}
		case "master_host":
			host = value
		case "master_port":
			port = value
		case "master_link_status":
			r.linkUp = value == "up"
		case "master_link_down_since_seconds":
			r.linkDownFor = 1000 * Millis(min(max(number, -1), int64(periodMax)))
		case "slave_priority":
			r.priority = max(number, 0)
		case "slave_repl_offset":
			r.offset = number
		case "replica_announced":
			r.hidden = number == 0
		default:
			if replica, ok := parseReplica(field, value); ok && len(r.replicas) < replicasMax {
				r.replicas = append(r.replicas, replica)
			}
		}
	}
	if upstream, ok := parseAddress(host, port); ok {
		r.upstream = upstream
	}
	return r
}

// parseReplica reads "slave0:ip=10.0.0.2,port=6379,state=online". Tools that
// only read the stream have port 0.
func parseReplica(field, value string) (Address, bool) {
	index, isReplica := strings.CutPrefix(field, "slave")
	if !isReplica || index == "" || strings.Trim(index, "0123456789") != "" {
		return Address{}, false
	}
	var host, port string
	for pair := range strings.SplitSeq(value, ",") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "ip":
			host = strings.Clone(value) // A node must not keep a whole reply alive.
		case "port":
			port = value
		}
	}
	address, ok := parseAddress(host, port)
	return address, ok && address.Port != 0
}
