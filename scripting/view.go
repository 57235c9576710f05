package scripting

import (
	"cmp"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/encoding/words"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

const (
	// viewBytesMax holds even with maxlen 0, since a table that refers to itself twice has no end.
	viewBytesMax = 1 << 20
	viewDepthMax = 10
)

// A view is a value or a reply as the debugger shows it.
type view struct {
	m     *vm.Machine
	text  []byte
	limit int
}

func (d *debugger) newView() *view {
	return &view{m: d.m, limit: min(cmp.Or(d.shownBytes, viewBytesMax), viewBytesMax)}
}

func (d *debugger) describe(value lua.LValue) string {
	v := d.newView()
	v.addValue(value, 0)
	return v.String()
}

func (v *view) String() string {
	if v.full() {
		return string(v.text[:v.limit]) + " ..."
	}
	return string(v.text)
}

func (v *view) full() bool { return len(v.text) > v.limit }

func (v *view) cut(text string) string { return text[:min(len(text), max(v.limit+1-len(v.text), 0))] }

func (v *view) add(text string) {
	v.m.Allocate(len(v.cut(text)))
	v.text = append(v.text, v.cut(text)...)
}

func (v *view) addQuoted(text string) { v.add(string(words.Quote(nil, []byte(v.cut(text))))) }

func (v *view) addValue(value lua.LValue, depth int) {
	switch value := value.(type) {
	case nil:
		v.add("nil")
	case lua.LString:
		v.addQuoted(string(value))
	case lua.LNumber:
		v.add(vm.Describe(value))
	case lua.LBool:
		v.add(value.String())
	case *table.Table:
		v.addTable(value, depth)
	default:
		v.add(`"` + vm.TypeName(value) + `"`)
	}
}

func (v *view) addTable(t *table.Table, depth int) {
	if depth == viewDepthMax {
		v.add("<max recursion level reached! Nested table?>")
		return
	}
	count, largest, onlyIndexes := t.Census(v.m)
	v.add("{")
	separator := ""
	for key, value := range t.All {
		if v.add(separator); !onlyIndexes || count != largest {
			v.add("[")
			v.addValue(key, depth+1)
			v.add("]=")
		}
		if v.addValue(value, depth+1); v.full() {
			return
		}
		separator = "; "
	}
	v.add("}")
}

// addReply adds the reply that starts at a token, and returns where the next one does.
func (v *view) addReply(tape *resp.Tape, at int) int {
	switch token := tape.At(at); token.Kind {
	case resp.KindInt:
		v.add(strconv.FormatInt(token.Int, 10))
	case resp.KindNull:
		v.add("NULL")
	case resp.KindBool:
		v.add("#" + strconv.FormatBool(token.Int != 0))
	case resp.KindDouble:
		v.add("(double) " + string(number.AppendFloat(nil, token.Float)))
	case resp.KindStatus, resp.KindError:
		v.addQuoted(string(token.Kind) + string(token.Bytes))
	case resp.KindBulk, resp.KindVerbatim, resp.KindBigNumber:
		v.addQuoted(string(token.Bytes[:min(len(token.Bytes), v.limit)]))
	case resp.KindMap, resp.KindAttribute:
		return v.addItems(tape, at+1, 2*int(token.Int), "{", [2]string{",", " => "}, "}")
	case resp.KindSet:
		return v.addItems(tape, at+1, int(token.Int), "~(", [2]string{",", ","}, ")")
	default:
		return v.addItems(tape, at+1, int(token.Int), "[", [2]string{",", ","}, "]")
	}
	return at + 1
}

func (v *view) addItems(tape *resp.Tape, at, count int, opening string, separators [2]string, closing string) int {
	v.add(opening)
	for i := 0; i < count && !v.full(); i++ {
		if i > 0 {
			v.add(separators[i%2])
		}
		at = v.addReply(tape, at)
	}
	v.add(closing)
	return at
}
