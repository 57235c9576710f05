package config

import "fmt"

// SlotStats says which figures CLUSTER SLOT-STATS has besides the count of keys.
type SlotStats = uint

// The figures, in the order of the setting's values.
const (
	slotStatsAll SlotStats = 1 << iota
	SlotStatsCPU
	SlotStatsNet
	SlotStatsMemory
)

// KeepsSlotStats reports whether any of the figures is wanted.
func (c *Config) KeepsSlotStats(figures SlotStats) bool {
	return c.ClusterSlotStats&(figures|slotStatsAll) != 0
}

func (c *Config) routingSettings() []setting {
	return []setting{
		active("cluster-allow-pubsubshard-when-down", "yes", boolean().in(&c.ClusterAllowPubSubShardWhenDown)),
		active("cluster-allow-reads-when-down", "no", boolean().in(&c.ClusterAllowReadsWhenDown)),
		active("cluster-compatibility-sample-ratio", "0", integer(0, 100).in(&c.ClusterCompatibilitySampleRatio)),
		active("cluster-slot-stats-enabled", "no", choices("no yes cpu net mem").in(&c.ClusterSlotStats)),
	}
}

// limitDatabases leaves a cluster node the one database that it can use.
func (c *Config) limitDatabases() (notices []Notice) {
	if !c.ClusterEnabled || c.Databases == 1 {
		return nil
	}
	if c.Named("databases") {
		notices = append(notices, Notice(fmt.Sprintf("Changing databases number from %d to 1 since we are in cluster mode", c.Databases)))
	}
	c.Databases = 1
	return notices
}
