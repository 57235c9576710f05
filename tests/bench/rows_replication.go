package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	syncedKeys = 5_000_000
	// syncTimeMax ends a measurement whose replica never catches up.
	syncTimeMax = 2 * time.Minute
)

// quickSync is each server's fastest way: no waiting for further replicas, and no file on either side.
func quickSync() []string {
	return []string{"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb", "--client-output-buffer-limit", "replica 0 0 0"}
}

func (b *bench) replicationTargets() []*target {
	sets := piped(64, stringKeys, setCommand)
	feeding := &row{
		name: "replication: SET with a replica attached, -P 64", data: stringData(), flags: quickSync(), requests: 640_000, allocatesNothing: true,
		load: func(primary *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
			if primary.partner == nil {
				if err := b.attachPartner(primary); err != nil {
					return 0, 0, err
				}
			}
			return sets.runReplicated(primary, primary.partner, requests, begin, end)
		},
	}
	applying := &row{
		name: "replication: a replica applies SETs", data: &dataset{}, flags: quickSync(), requests: 640_000, allocatesNothing: true,
		load: func(replica *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
			if replica.partner == nil {
				if err := b.followPartner(replica); err != nil {
					return 0, 0, err
				}
			}
			return sets.runReplicated(replica.partner, replica, requests, begin, end)
		},
	}
	return []*target{{title: "Replication, by the CPU of the primary and of the replica", rowMin: 2, rows: []*row{feeding, applying}}}
}

func (b *bench) launchBesideLoad(name string) (*contestant, error) {
	return b.launch(name, strconv.Itoa(b.loadCPU), quickSync()...)
}

// attachPartner gives a server a replica of its own kind.
func (b *bench) attachPartner(primary *contestant) (err error) {
	if primary.partner, err = b.launchBesideLoad(primary.name); err != nil {
		return err
	}
	return primary.partner.follow(primary, nil)
}

// followPartner gives a server the one primary that all of them can follow, so that all get the same stream.
func (b *bench) followPartner(replica *contestant) (err error) {
	if replica.partner, err = b.launchBesideLoad(string(harness.Redis70)); err != nil {
		return err
	}
	if err := replica.partner.load(*stringData()...); err != nil {
		return err
	}
	return replica.follow(replica.partner, nil)
}

// follow returns when the replica has the data. It calls meanwhile, if that is set, until then.
func (c *contestant) follow(primary *contestant, meanwhile func() error) error {
	if _, err := c.admin.Call("REPLICAOF", "127.0.0.1", strconv.Itoa(primary.Port)); err != nil {
		return err
	}
	return awaitReplica(func() (bool, error) {
		info, err := c.admin.Call("INFO", "replication")
		if err == nil && meanwhile != nil {
			err = meanwhile()
		}
		return info.InfoField("master_link_status") == "up", err
	})
}

func awaitReplica(ask func() (bool, error)) error {
	_, done, err := poll(syncTimeMax, ask)
	if err == nil && !done {
		err = fmt.Errorf("the replica has not caught up in %v", syncTimeMax)
	}
	return err
}

// runReplicated ends the run only when the replica has applied all of it.
func (t tool) runReplicated(primary, replica *contestant, requests int, begin, end func()) (float64, time.Duration, error) {
	perSecond, p99, err := t.run(primary, requests, begin, func() {})
	goal, infoErr := primary.infoNumber("replication", "master_repl_offset")
	if err = errors.Join(err, infoErr); err == nil {
		err = awaitReplica(func() (bool, error) {
			offset, err := replica.infoNumber("replication", "slave_repl_offset")
			return offset >= goal, err
		})
	}
	end()
	return perSecond, p99, err
}

func syncRows() []snapshotRow {
	return []snapshotRow{
		{name: "replication: full sync", unit: "ms", measure: (*bench).timeFullSync},
		{
			name: "replication: the primary's peak memory in a full sync under overwrites", unit: "x resting", limit: peakRatioMax,
			measure: (*bench).peakInFullSync,
		},
	}
}

// fullSync returns the milliseconds until a new replica has all the keys.
func (b *bench) fullSync(primary *contestant, meanwhile func() error) (float64, error) {
	replica, err := b.launchBesideLoad(primary.name)
	if err != nil {
		return 0, err
	}
	defer replica.stop()
	began := time.Now()
	if err := replica.follow(primary, meanwhile); err != nil {
		return 0, err
	}
	replica.admin.Queue("DBSIZE")
	err = readChecked(replica.admin, 1, strconv.Itoa(syncedKeys))
	return millisSince(began), err
}

func (b *bench) timeFullSync(primary *contestant) (float64, error) { return b.fullSync(primary, nil) }

func (b *bench) peakInFullSync(primary *contestant) (float64, error) {
	return primary.peakUnderOverwrites(syncedKeys, func(sample func() error) error {
		_, err := b.fullSync(primary, sample)
		return err
	})
}
