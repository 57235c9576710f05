package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kermes-db/kermes/encoding/slot"
)

// ClusterNode, among a server's arguments, turns cluster mode on, with the bus on a free port.
const ClusterNode = "--cluster-node"

// Ask sends one command on a connection of its own, and returns an error reply as an error.
func (s *Server) Ask(args ...string) (Reply, error) {
	c, err := s.Dial()
	if err != nil {
		return Reply{}, err
	}
	defer c.Close()
	return c.Call(args...)
}

// FormCluster shares the slots evenly and in order among new nodes, and waits until the cluster is up.
func FormCluster(nodes ...*Server) error {
	for i, node := range nodes {
		first, last := i*slot.Count/len(nodes), (i+1)*slot.Count/len(nodes)-1
		_, epochErr := node.Ask("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		_, err := node.Ask("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(last))
		if err := errors.Join(epochErr, err); err != nil {
			return err
		}
	}
	// Each meets all others, which is quicker than gossip.
	for i, node := range nodes {
		for _, other := range nodes[:i] {
			if err := node.Meet(other); err != nil {
				return err
			}
		}
	}
	return AwaitCluster(nodes...)
}

// Meet introduces two cluster nodes.
func (s *Server) Meet(other *Server) error {
	_, err := s.Ask("CLUSTER", "MEET", "127.0.0.1", strconv.Itoa(other.Port), strconv.Itoa(other.BusPort))
	return err
}

// AwaitCluster waits until the nodes say that the cluster is up, know each other, and agree on who has which role and slots.
func AwaitCluster(nodes ...*Server) error {
	return await(func() error { return clusterAgrees(nodes) })
}

func clusterAgrees(nodes []*Server) error {
	var agreed []string
	for i, node := range nodes {
		info, infoErr := node.Ask("CLUSTER", "INFO")
		list, err := node.Ask("CLUSTER", "NODES")
		if err := errors.Join(infoErr, err); err != nil {
			return err
		}
		var view []string
		for line := range strings.Lines(list.Text) {
			const id, primary, firstSlot = 0, 3, 8
			fields := strings.Fields(line)
			slots := slices.DeleteFunc(fields[firstSlot:], func(field string) bool { return field[0] == '[' })
			view = append(view, fmt.Sprint(fields[id], fields[primary], slots))
		}
		if slices.Sort(view); i == 0 {
			agreed = view
		}
		settled := strings.Contains(info.Text, "cluster_state:ok") && !strings.Contains(list.Text, "handshake")
		if !settled || len(view) < len(nodes) || !slices.Equal(view, agreed) {
			return fmt.Errorf("the cluster has not settled; %s says:\n%s%s", node.Addr(), info.Text, list.Text)
		}
	}
	return nil
}

// Replicate makes a node the replica of one that it knows, and waits until it has that one's data.
func (s *Server) Replicate(primary *Server) error {
	id, err := primary.Ask("CLUSTER", "MYID")
	if err == nil {
		_, err = s.Ask("CLUSTER", "REPLICATE", id.Text)
	}
	if err != nil {
		return err
	}
	return s.AwaitInfo("master_link_status", "up")
}

// AwaitInfo waits until a field of INFO has a value.
func (s *Server) AwaitInfo(field, want string) error {
	return await(func() error {
		info, err := s.Ask("INFO")
		if got := info.InfoField(field); err == nil && got != want {
			err = fmt.Errorf("%s has %s:%s, not %s", s.Addr(), field, got, want)
		}
		return err
	})
}

func await(try func() error) (err error) {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = try(); err == nil {
			break
		}
	}
	return err
}

// ManageCluster runs a subcommand of redis-cli --cluster, agrees to what it asks, and returns its output.
func ManageCluster(args ...string) (string, error) {
	cli, err := Redis.Program("cli")
	if err != nil {
		return "", err
	}
	const timeMax = 10 * Patience
	ctx, cancel := context.WithTimeout(context.Background(), timeMax)
	defer cancel()
	output, err := exec.CommandContext(ctx, cli, slices.Concat([]string{"--cluster"}, args, []string{"--cluster-yes"})...).CombinedOutput()
	if err != nil {
		const shownBytesMax = 2000
		err = fmt.Errorf("redis-cli --cluster %s: %w\n%s", args[0], err, output[max(len(output)-shownBytesMax, 0):])
	}
	return string(output), err
}

// Reshard has redis-cli move a node's first slots to another.
func Reshard(from, to *Server, slots int) error {
	source, sourceErr := from.Ask("CLUSTER", "MYID")
	target, err := to.Ask("CLUSTER", "MYID")
	if err = errors.Join(sourceErr, err); err == nil {
		_, err = ManageCluster("reshard", from.Addr(), "--cluster-from", source.Text, "--cluster-to", target.Text, "--cluster-slots", strconv.Itoa(slots))
	}
	return err
}
