package programs

// The templates that generator.expand fills in. Anything that can make a string
// longer goes through cut, and tables to be serialised through tree. Only numbers,
// strings and booleans become keys. No error holds a line break, which Redis would send raw.

var leaves = map[byte][]string{
	number: {
		"0", "1", "2", "3", "$i", "$i", "7", "10", "255", "0.5", "0.1", "-2.75", "1e3", "1e15", "1e100", "0x10", "2^31", "2^53",
		"1234567.5", "1700000000123", "1e-5", "99999999999999",
	},
	text: {
		`''`, `'a'`, `'b'`, `'abc'`, `'key'`, `'hello world'`, `'10'`, `'3'`, `' 0x1F '`, `'1e2'`, `'-4.5'`, `'a,b,,c'`, `'(x(y)z)'`,
		`"A\0b\200"`, `'k1=v1;k2=v2'`, `"line\nfeed\t"`, `[[long]]`, `'%d'`, `'user:1000'`,
	},
	tabular:  {"{}", "{1, 2, 3}", "{5, 3, 8, 1, 9, 3}", "{'b', 'a', 'c'}", "{x = 1, y = 2, name = 'n'}", "{1, nil, 3, k = 4}"},
	function: {"function(...) return ... end", "function(a, b) return b, a end", "function() end", "function(...) return arg.n, arg[1] end"},
	anything: {"nil", "true", "false", "$n", "$s", "$t", "$v", "@n", "@s"},
}

var compounds = map[byte][]string{
	number: {
		"$N + $N", "$N - $N", "$N * $N", "$N / $N", "$N % $N", "($N + $N)", "($N - $N) * $N", "($N) ^ $i", "- $N", "#($S)", "#($T)",
		"($S + 0)", "($c and $n or $n)", "(tonumber($S) or $i)", "(tonumber($S, 16) or 0)", "math.floor($N)", "math.ceil($N)", "math.abs($N)",
		"math.max($N, $N)", "math.min($N, $N, $N)", "math.fmod($N, $N)", "math.sqrt($N)", "(math.modf($N))", "select('#', $L)",
		"math.log($N)", "math.exp($i / 3)", "math.pow($N, 0.5)", "string.len($S)", "table.maxn($T)", "table.getn($T)",
		"bit.band($N, $N)", "bit.bxor($N, $N)", "bit.lshift($N, $i)", "bit.arshift($N, $i)", "(note($n))",
		"(function() @n = $n return $n end)()",
	},
	text: {
		"cut($S .. $S)", "cut($S .. ($N) .. $S)", "cut(($N) .. '')", "tostring($n)", "type($a)", "($S):upper()", "($S):lower()", "($S):reverse()",
		"($S):sub($i)", "($S):sub($i, $i)", "string.sub($S, $N, $N)", "cut(string.rep($S, $i))", "cut(($S):gsub('$p', '$r'))",
		"cut(string.format('$dd|$df', $N, $N))", "cut(string.format('$dg|$de', $N, $N))", "cut(string.format('$dx|$ds|%q', $N, $S, $S))",
		"cut(string.format('$do$dG$di', $N, $N, $N))", "string.char(65 + $i, 200)", "cut(table.concat($T, $S))", "($c and $s or $s)",
		"cut(cjson.encode(tree($a, 3)))", "cut(cmsgpack.pack(tree($a, 2), $n, $s))", "cut(struct.pack('$w', $N, $N, $S))", "bit.tohex($N, $i)", "redis.sha1hex($s)",
	},
	tabular: {
		"{$e}", "{$e}", "{$e}", "{$L}", "{$E}", "{$m}", "{unpack($T)}", "setmetatable({$e}, {$o, $o})", "($c and $t or $t)",
		"cjson.decode('{\"id\":1,\"tags\":[1,2,3,4,5],\"at\":null,\"name\":\"x\",\"n\":{}}')", "cjson.decode('[1,[2],3.5,true,\"\\\\u00e9\"]')",
		"cjson.decode(cjson.encode({a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, [$s] = 0, l = {$i, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17}}))",
		"(cmsgpack.unpack(cmsgpack.pack(tree($t, 2))))", "cjson.decode(cjson.encode(tree({$e}, 2)))",
	},
	function: {"$F", "$F", "$F", "coroutine.wrap(function(...) note(coroutine.yield($l)) note((coroutine.yield(...))) return $l end)"},
	anything: {
		"$n", "$s", "$t", "$f", "$c", "$a and $a", "$a or $a", "($a or $a) and $a", "not $a", "($m)", "$m", "($T)[$k]", "@t[$k]", "@t.x", "@t.k",
		"type(@t.x)", "tonumber(@a[1])", "rawequal(@t[2], @a.k)", "select(2, @n, @t.k, @s.len, 0)", "@a", "@t.x.y", "getmetatable($t)", "rawget($T, $k)", "($v)",
	},
}

// words are the other placeholders: each stands for one of its templates.
var words = map[byte][]string{
	'c': { // A condition.
		"($N < $N)", "($N <= $N)", "($N > $N)", "($N >= $N)", "($s < $s)", "($a == $a)", "($a ~= $a)", "($n == $n)", "(not @a)", "(@a)", "(@t.x)",
		"($n < $n and $n ~= $n)", "(@a or $n > $n)", "(not (@a and @t[1]))", "true", "false", "rawequal($a, $a)", "(@t == $t)",
	},
	'k': {"$i", "$i", "$n", "$s", "#@t + 1", "#@t", "'x'", "'k'", "true", "10000000"}, // A key.
	'm': { // Something with several values.
		"@f($l)", "@f($l)", "pcall($f, $L)", "pcall(@f)", "unpack($T)", "unpack($T, $i, $i)", "select($i, $L)", "next($T)", "($S):byte($i, $i)",
		"($S):find('$p')", "string.find($S, $S, $i, true)", "($S):match('$p', $i)", "string.gsub($S, '$p', '$r', $i)",
		"string.gsub($S, '$p', @f)", "string.gsub($S, '%w', $T)", "xpcall($f, note)", "table.remove($T)", "table.remove($T, $i)",
		"coroutine.resume(coroutine.create($F), $L)", "math.frexp($N)", "struct.unpack('$w', $S)", "cmsgpack.unpack($S)",
		"pcall(cjson.decode, $S)", "assert(($a), 'why', $L)", "table.foreachi($T, @f)", "pcall(@t, $L)",
	},
	'o': { // A field of a metatable.
		"__index = $t", "__index = function(t, k) return k end", "__newindex = $t", "__newindex = function(t, k, v) note(k, v) end",
		"__call = function(t, ...) return ... end", "__add = function(a, b) note(a, b) return 1 end", "__mod = function() return 2 end",
		"__unm = function() return 3 end", "__concat = function(a, b) note(a, b) return 'c' end", "__len = function() return 9 end",
		"__eq = note", "__lt = note", "__le = note", "__index = function() error('no', 2) end", "__metatable = 'hidden'",
	},
	'r': {"", "-", "%0%0", "<%1>", "%2", "%%", "%-"},          // A replacement.
	'w': {">hi4s", "<Bdc0", "!bI8c1", ">I2 l", "fxH", "i3i5"}, // A layout for struct.
}

var (
	arguments = []string{"$a", "$a", "$n", "$s", "$m", "$v"}
	fields    = []string{"$a", "$n", "$n", "$s", "$m", "x = $a", "k = $n", "y = $s", "name = $t", "[$k] = $a", "[$i] = $n"}
	iterators = []string{"pairs($T)", "ipairs($T)", "next, $T", "string.gmatch($S, '$p')", "pairs(@t)", "ipairs(@t)", "@f, $n"}

	patternParts = []string{
		"%a", "%d+", "%w*", "%s?", ".", ".-", "(.)", "(%w+)", "()", "[a-c]", "[^,]*", "[%d_-]", "%b()", "%f[%w]", "%1", "l+", "a", "=", "%p",
		"^", "%z", "%U", "[]]", "(", "[",
	}
	formatFlags = []string{"-", "+", " ", "#", "0"}
	formatSizes = []string{"", "", "5", "12", ".0", ".3", "8.2", ".14"}

	debris = []string{"", "", "(", ")", "'", " end ", "=", ",", "..", " local ", "\n", "1e", "[[", "}", ";", " break ", " goto ", "::", "~", "\\", "--[["}
)

var simpleStatements = []string{
	"note($L)", "note($L)", "note($m)", "note($n, $n)", "note($s)", "note($t)", "@f($l)",
	"@n = $n", "@n = $n", "@s = $s", "@t = $t", "@a = $a", "@a = $a", "@f = $f", "@a = @t.x and $a", "@a = $c",
	"@n, @n = $n, $n", "@n, @s, @a = $n, $s", "@a, @a = $m", "@a, @t[$k] = $L", "@t[$k], @t = $a, $t", "@n, @t[@n] = $n, @n", "@a = $L",
	"@t[$k] = $a", "@t[$k] = $a", "@t[#@t + 1] = $n", "@t[#@t] = nil", "@t.x = $a", "@t.k, @t.x = @t.x, @t.k", "@t[$k] = nil",
	"table.insert($T, ($a))", "table.insert(@t, $n)", "table.insert(@t, $i, $a)", "table.remove(@t, $i)", "rawset(@t, $k, $a)",
	"table.sort(@t)", "table.sort(@t, function(a, b) return show(a, 0):byte() < show(b, 0):byte() end)", "table.sort(@t, @f)",
	"function @t.x(...) return ... end", "function @t:k(a) return self, a end", "note(@t:k($l))",
}

var branches = []string{
	"if $c then $B end", "if $c then $B else $B end", "if $a then $B elseif $c and $c then $B else $B end", "if not ($c or $a) then $B end",
	"do $B end", "note(pcall($F, $L))", "note(pcall($F))", "if $c then error(type($a), $i) end", "if $c then error($n) end", "if $c then error({code = $n}) end",
	"if $c then return $m end", "note(xpcall($F, function(e) return {e}, 2 end))",
}
