package zset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store/storetest"
)

func BenchmarkSet(b *testing.B) {
	for _, size := range []int{5, 128, 1 << 20} {
		for _, scores := range []int{1, 1 << 30} {
			b.Run(fmt.Sprintf("members=%d/scores=%d", size, scores), func(b *testing.B) { benchmarkSet(b, size, scores) })
		}
	}
}

func benchmarkSet(b *testing.B, size, scores int) {
	const memberLen = len("member:000000000000")
	s, r := storetest.New(b, Type{}), rand.New(rand.NewPCG(1, 2))
	z, names := open(s, "z"), []byte{}
	for _, i := range r.Perm(size) {
		names = fmt.Appendf(names, "member:%012d", i)
		z.Add(names[len(names)-memberLen:], float64(r.IntN(scores)), 0)
	}
	var w rdbcodec.Writer
	z.key.Save(&w)
	ignore := func([]byte, float64) {}
	run := func(name string, step func(member []byte)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				step(names[r.IntN(size)*memberLen:][:memberLen])
			}
		})
	}
	run("score", func(member []byte) { z.Score(member) })
	run("rank", func(member []byte) { z.Rank(member) })
	run("range", func([]byte) { z.Range(r.IntN(size-4), 5, false, ignore) })
	run("rescore", func(member []byte) { z.Add(member, float64(r.IntN(scores)), 0) })
	run("remove and add", func(member []byte) {
		z.Remove(member)
		z.Add(member, float64(r.IntN(scores)), 0)
	})
	run("load", func([]byte) {
		if _, err := load(s, w.Bytes()); err != nil {
			b.Fatal(err)
		}
		s.ReapAll()
	})
}
