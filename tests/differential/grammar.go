package differential

import (
	"slices"
	"strconv"
	"strings"
)

// slot is one word of a command line: a token, or a place for a value of an argument.
type slot struct {
	token    string
	argument *argument
}

// draft is a command line being made. Its shape is chosen before its values, because a value's
// meaning may depend on a later token, as in ZRANGE ... BYLEX.
type draft struct {
	*generator
	command *command
	slots   []slot
	repeats int      // Of every repeated argument, so that numkeys, keys and weights agree.
	pool    *pool    // Where its keys come from.
	keys    []string // Chosen so far. Any given beforehand is used first.
	used    int      // How many of keys are on the line.
}

// compose makes a command line, and returns the keys in it too. About one in twelve is spoiled.
//
// No spoiling moves a number into another position, where it could become a short timeout or a huge offset.
func (g *generator) compose(c *command, keys ...string) (args, usedKeys []string) {
	d := &draft{generator: g, command: c, keys: keys, repeats: 1 + g.IntN(2)*g.IntN(4)}
	if g.percent(3) && c.has("denyoom") {
		d.repeats = 5 + g.IntN(140)
	}
	for i, a := range c.arguments {
		if next := min(i+1, len(c.arguments)-1); a.optional && g.percent(2) && c.arguments[next].optional && c.arguments[next].isKeyword() {
			d.expand(c.arguments[next]) // Out of order, and perhaps twice.
		}
		if a.optional && a.isKeyword() && g.percent(2) {
			d.expand(a) // Twice, or against its alternative.
		}
		d.perhaps(a)
	}
	d.pool = d.choosePool()
	args = c.words()
	named := len(args)
	for _, s := range d.slots {
		switch {
		case s.argument != nil:
			args = append(args, d.value(s.argument))
		case g.percent(10):
			args = append(args, strings.ToLower(s.token))
		default:
			args = append(args, s.token)
		}
	}
	switch roll := g.IntN(100); {
	case roll < 3 && len(args) > named:
		args[named+g.IntN(len(args)-named)] = g.junk()
	case roll < 5:
		args = args[:named+g.IntN(len(args)-named+1)]
	case roll < 6:
		args = append(args, g.junk())
	}
	return args, d.keys
}

// isKeyword reports whether the argument always starts with a token, and so may stand anywhere.
func (a *argument) isKeyword() bool {
	switch {
	case a.token != "":
		return true
	case a.kind == "block":
		return !a.children[0].optional && a.children[0].isKeyword()
	}
	return a.kind == "oneof" && !slices.ContainsFunc(a.children, func(child *argument) bool { return !child.isKeyword() })
}

func (d *draft) perhaps(a *argument) {
	chance := 28
	if !a.isKeyword() || a.name == "operation" || a.name == "sortby" {
		chance = 70
	}
	if !a.optional || d.percent(chance) {
		d.expand(a)
	}
}

func (d *draft) expand(a *argument) {
	repeats := 1
	if a.multiple {
		repeats = d.repeats
	}
	for i := range repeats {
		if a.token != "" && (i == 0 || a.repeatsToken) {
			d.slots = append(d.slots, slot{token: a.token})
		}
		switch a.kind {
		case "pure-token":
		case "oneof":
			d.expand(pick(d.Rand, a.children...))
		case "block":
			for _, child := range a.children {
				d.perhaps(child)
			}
		default:
			d.slots = append(d.slots, slot{argument: a})
		}
	}
}

func (d *draft) hasToken(token string) bool { return slices.Contains(d.slots, slot{token: token}) }

// statedCount is the number that announces the repeated arguments, and is now and then wrong.
func (d *draft) statedCount() string {
	if d.percent(3) {
		return pick(d.Rand, "0", "-1", strconv.Itoa(d.repeats-1), strconv.Itoa(d.repeats+1), maxInt)
	}
	return strconv.Itoa(d.repeats)
}
