package compare

// These read replies of any shape without failing: what is not there is nothing.

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/resp"
)

func at(array resp.Reply, index int) resp.Reply {
	if index >= len(array.Elements) {
		return resp.Reply{}
	}
	return array.Elements[index]
}

// field returns the one value that follows a name, or none.
func field(record resp.Reply, name string) []resp.Reply {
	for pair := range slices.Chunk(record.Elements, 2) {
		if pair[0].Text == name {
			return pair[1:]
		}
	}
	return nil
}

// texts returns the text that starts each whole row.
func texts(elements []resp.Reply, width int) []string {
	all := make([]string, len(elements)/width)
	for i := range all {
		all[i] = elements[i*width].Text
	}
	return all
}

// rows yields the rows of two flat arrays side by side. The shorter array's last ones are empty.
func rows(page both[resp.Reply], width int) iter.Seq2[int, both[[]resp.Reply]] {
	return func(yield func(int, both[[]resp.Reply]) bool) {
		for start := 0; start < max(len(page[0].Elements), len(page[1].Elements)); start += width {
			var row both[[]resp.Reply]
			for side, array := range page {
				row[side] = array.Elements[min(start, len(array.Elements)):min(start+width, len(array.Elements))]
			}
			if !yield(start/width, row) {
				return
			}
		}
	}
}

func equal(a, b resp.Reply) bool {
	return a.Kind == b.Kind && a.Text == b.Text && a.Int == b.Int && slices.EqualFunc(a.Elements, b.Elements, equal)
}

// same returns a difference, named by the format, unless the replies are equal.
func same(first, second []resp.Reply, format string, args ...any) error {
	if slices.EqualFunc(first, second, equal) {
		return nil
	}
	return differ(fmt.Sprintf(format, args...), describe(first...), describe(second...))
}

func describe(replies ...resp.Reply) string {
	const wordsMax = 8
	var words []string
	for _, reply := range replies[:min(len(replies), wordsMax)] {
		switch reply.Kind {
		case resp.KindArray:
			words = append(words, "["+describe(reply.Elements...)+"]")
		case resp.KindInt:
			words = append(words, strconv.FormatInt(reply.Int, 10))
		case resp.KindBulk, resp.KindStatus, resp.KindError:
			words = append(words, quote(reply.Text))
		}
	}
	switch {
	case len(words) == 0:
		return "nothing"
	case len(replies) > wordsMax:
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}
