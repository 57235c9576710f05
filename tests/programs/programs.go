// Package programs writes random Lua programs, to compare Kermes with Redis.
//
// A program ends soon, and its result depends on neither addresses nor the
// collector. It logs values as it goes, tables in traversal order and errors with
// their text and line, and returns the log. Variables have a kind, so that most
// operations succeed; now and then an operand of any kind takes their place.
package programs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// prelude is on the program's first line. Redis's collector is stopped because
// it forgets cleared keys, which changes where they go if they are set again.
// tree leaves out the keys that Redis's cjson may drop.
const prelude = `collectgarbage('stop') local log, fuel = {}, 0
local function spend() fuel = fuel - 1 if fuel < 0 then error('out of fuel', 0) end end
local function cut(s) if type(s) == 'string' then return s:sub(1, 60) end return s end
local function show(v, depth)
	if type(v) == 'string' then return '"' .. v .. '"' elseif type(v) == 'function' or type(v) == 'thread' then return type(v) end
	if type(v) ~= 'table' then return tostring(v) elseif depth == 0 then return '{...}' end
	local parts = {'#' .. #v}
	for key, value in pairs(v) do parts[#parts + 1] = show(key, 0) .. '=' .. show(value, depth - 1) end
	return '{' .. table.concat(parts, ',') .. '}'
end
local function tree(v, depth)
	if type(v) ~= 'table' then return v elseif depth == 0 then return 0 end
	local copy = {} for key, value in pairs(v) do
		if type(key) ~= 'number' or key < 2^31 then copy[key] = tree(value, depth - 1) end
	end
	return copy
end
local function note(...)
	local parts = {} for i = 1, select('#', ...) do parts[i] = show((select(i, ...)), 2) end
	log[#log + 1] = table.concat(parts, ' ') return ...
end`

// fuel is how many calls and loop turns each part of a program gets. It keeps
// recursion short of the limit on nesting, which Kermes counts a little differently.
const fuel = 60

// The kinds of expression, by the letter that follows $ in a template.
const (
	number   = 'n'
	text     = 's'
	tabular  = 't'
	function = 'f'
	anything = 'a'
)

type variable struct {
	name string
	kind byte
}

type generator struct {
	random  *rand.Rand
	visible []variable
	names   int
	inLoop  bool
	vararg  bool
}

// Generate returns the program for a seed.
func Generate(seed uint64) string {
	g := &generator{random: rand.New(rand.NewPCG(seed, 0))}
	var body strings.Builder
	for _, kind := range []byte{number, number, text, tabular, function, anything} {
		value := g.leaf(kind)
		fmt.Fprintf(&body, "local %s = %s; ", g.declare(kind), value)
	}
	for range 3 + g.random.IntN(5) {
		fmt.Fprintf(&body, "\nfuel = %d; note(pcall(%s));", fuel, g.function(3))
	}
	if g.chance(10) {
		body.WriteString(g.block(2))
	}
	for _, v := range g.visible {
		fmt.Fprintf(&body, " note(%s)", v.name)
	}
	if g.chance(5) {
		return "return {select(2, loadstring([=====[" + g.damage(body.String()) + "]=====]))}"
	}
	return strings.ReplaceAll(prelude, "\n", " ") + " " + body.String() + " return log"
}

// damage changes one place in source, which is then only compiled.
func (g *generator) damage(source string) string {
	at := g.random.IntN(len(source))
	return source[:at] + g.pick(debris) + source[min(at+g.random.IntN(4), len(source)):]
}

func (g *generator) chance(percent int) bool { return g.random.IntN(100) < percent }

func (g *generator) pick(choices []string) string { return choices[g.random.IntN(len(choices))] }

func (g *generator) anyKind() byte {
	return []byte{number, number, text, tabular, function, anything}[g.random.IntN(6)]
}

// declare brings a new variable into sight. It may hide another.
func (g *generator) declare(kind byte) string {
	g.names++
	name := string(kind) + strconv.Itoa(g.names)
	if existing := g.variable(kind); existing != "" && g.chance(10) {
		name = existing
	}
	g.visible = append(g.visible, variable{name, kind})
	return name
}

// variable returns a variable of a kind, more often a recent one, or "".
func (g *generator) variable(kind byte) (name string) {
	for _, v := range slices.Backward(g.visible) {
		if v.kind == kind {
			if name = v.name; g.chance(50) {
				break
			}
		}
	}
	return name
}

func (g *generator) leaf(kind byte) string {
	if name := g.variable(kind); name != "" && g.chance(65) {
		return name
	}
	return g.expand(g.pick(leaves[kind]), 0)
}

func (g *generator) expression(kind byte, depth int) string {
	if depth <= 0 || g.chance(25) {
		return g.leaf(kind)
	}
	return g.expand(g.pick(compounds[kind]), depth-1)
}

// expand fills in a template. $ and a kind is an expression; in upper case it is
// an operand, which is seldom of another kind; @ and a kind is a variable.
func (g *generator) expand(template string, depth int) string {
	var out strings.Builder
	for i := 0; i < len(template); i++ {
		switch c := template[i]; {
		case c == '$':
			i++
			out.WriteString(g.placeholder(template[i], depth))
		case c == '@':
			i++
			out.WriteString(g.variable(template[i]))
		case c == ' ' && g.chance(2) && !strings.HasPrefix(template[i+1:], "(") && !strings.Contains(template, "'"):
			out.WriteByte('\n')
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

func (g *generator) placeholder(letter byte, depth int) string {
	switch letter {
	case 'N', 'S', 'T':
		if g.chance(4) {
			return "(" + g.expression(anything, depth) + ")"
		}
		return g.expression(letter|0x20, depth)
	case 'i':
		return strconv.Itoa(g.random.IntN(9) - 2)
	case 'p':
		return g.joined(patternParts, "", 1, 4, 0)
	case 'd':
		return "%" + g.joined(formatFlags, "", 0, 2, 0) + g.pick(formatSizes)
	case 'l':
		return g.joined(arguments, ", ", 0, 3, depth)
	case 'L':
		return g.joined(arguments, ", ", 1, 3, depth)
	case 'e':
		return g.joined(fields, ", ", 0, 7, depth)
	case 'E':
		return g.joined([]string{"$n", "$n", "$n", "nil", "k = $n"}, ", ", 45, 110, 0)
	case 'v':
		if g.vararg {
			return "..."
		}
		return "nil"
	case 'F':
		return g.function(depth)
	case 'B':
		return g.block(depth)
	}
	if choices := words[letter]; choices != nil {
		return g.expand(g.pick(choices), depth)
	}
	return g.expression(letter, depth)
}

func (g *generator) joined(templates []string, separator string, least, most, depth int) string {
	parts := make([]string, least+g.random.IntN(most-least+1))
	for i := range parts {
		parts[i] = g.expand(g.pick(templates), depth)
	}
	return strings.Join(parts, separator)
}

// scoped calls write and then forgets what it declared.
func (g *generator) scoped(write func() string) string {
	visible, inLoop, vararg := len(g.visible), g.inLoop, g.vararg
	defer func() { g.visible, g.inLoop, g.vararg = g.visible[:visible], inLoop, vararg }()
	return write()
}

func (g *generator) function(depth int) string { return "function" + g.functionBody(depth) }

func (g *generator) functionBody(depth int) string {
	return g.scoped(func() string {
		var parameters []string
		for range g.random.IntN(3) {
			parameters = append(parameters, g.declare(anything))
		}
		if g.inLoop, g.vararg = false, g.chance(30); g.vararg {
			parameters = append(parameters, "...")
		}
		return "(" + strings.Join(parameters, ", ") + ") spend(); " + g.statements(depth) + g.expand("return $l end", min(depth, 2))
	})
}

func (g *generator) statements(depth int) string {
	var out strings.Builder
	for range g.random.IntN(2*max(depth, 0) + 1) {
		out.WriteString(g.statement(depth) + g.pick([]string{"; ", "; ", ";\n"}))
	}
	return out.String()
}

func (g *generator) block(depth int) string {
	return g.scoped(func() string { return g.statements(depth) })
}

func (g *generator) statement(depth int) string {
	switch roll := g.random.IntN(100); {
	case roll < 15:
		kind, other := g.anyKind(), g.anyKind()
		if g.chance(70) {
			value := g.expression(kind, 2)
			return "local " + g.declare(kind) + " = " + value
		}
		values := g.expression(kind, 1) + ", " + g.expression(other, 1) + g.expand(g.pick([]string{"", ", $L"}), 1)
		return fmt.Sprintf("local %s, %s, %s = %s", g.declare(kind), g.declare(other), g.declare(anything), values)
	case roll < 19:
		return "local function " + g.declare(function) + g.functionBody(depth-1)
	case roll < 31:
		return g.scoped(func() string { return g.loop(depth - 1) })
	case roll < 43:
		return g.expand(g.pick(branches), depth-1)
	case roll < 46 && g.inLoop:
		return g.expand("if $c then break end", 1)
	}
	return g.expand(g.pick(simpleStatements), 2)
}

func (g *generator) loop(depth int) string {
	body := func() string {
		g.inLoop = true
		return " spend(); " + g.statements(depth+1-g.random.IntN(2))
	}
	switch g.random.IntN(5) {
	case 0:
		return g.expand("while $c do", 1) + body() + g.expand("if $c then break end end", 1)
	case 1:
		return "repeat" + body() + g.expand("until $c or fuel % 3 == 0", 1)
	case 2:
		source := g.expand(g.pick(iterators), 1)
		return fmt.Sprintf("for %s, %s in %s do", g.declare(anything), g.declare(anything), source) + body() + "end"
	}
	bounds := g.expand(g.pick([]string{"1, $i", "$i, $i", "$i, $i, -1", "$i, '3'", "1, #@t", "0, 1, 0.25", "$N, 2, $N"}), 1)
	return fmt.Sprintf("for %s = %s do", g.declare(number), bounds) + body() + "end"
}
