package clustering

import "github.com/kermes-db/kermes/replication/cluster"

func (b *Bus) data() cluster.Data { return cluster.Data{Busy: b.busy()} }
