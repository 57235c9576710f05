package prefixes

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindsWhatALinearSearchFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func() []byte {
		text := bytes.Repeat([]byte("p"), random.IntN(2)*(lengthMax-2))
		for range random.IntN(5) {
			text = append(text, "ab"[random.IntN(2)])
		}
		return text
	}
	var index Index[int]
	model := map[int][]byte{}
	for range 3000 {
		if id := random.IntN(60); model[id] == nil {
			model[id] = word()
			index.Add(model[id], id)
		} else {
			index.Remove(model[id], id)
			delete(model, id)
		}
		name := word()
		var want, got []int
		for id, prefix := range model {
			if bytes.HasPrefix(name, prefix) {
				want = append(want, id)
			}
		}
		index.Visit(name, func(id int) {
			require.Contains(t, model, id)
			if len(model[id]) <= lengthMax || bytes.HasPrefix(name, model[id]) {
				got = append(got, id)
			}
		})
		require.ElementsMatch(t, want, got)
	}
}
