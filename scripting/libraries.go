package scripting

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/scripting/compile"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// LoadTimeMax is how long a library's own code may run. Nobody is served meanwhile.
// One that is stored was accepted once: it must load on a far slower machine, but not hang the start.
func LoadTimeMax(stored bool) time.Duration {
	if stored {
		return 30 * time.Second
	}
	return 500 * time.Millisecond
}

const badNameMessage = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// A Library is what one FUNCTION LOAD added. Its Source is all that needs saving.
type Library struct {
	Name      string
	Source    string
	Functions []*Function // In the order of registration.
}

// A Function is a Program that a library registered.
type Function struct {
	Program
	Description    string
	HasDescription bool
	library        *Library
}

// Libraries returns the libraries in order of name.
func (e *Engine) Libraries() []*Library {
	return slices.SortedFunc(maps.Values(e.libraries), func(a, b *Library) int { return strings.Compare(a.Name, b.Name) })
}

// Function returns the function with a name in any letter case, or nil.
func (e *Engine) Function(name []byte) *Function {
	var room [64]byte
	lowered := append(room[:0], name...)
	for i, c := range lowered {
		if c-'A' < 26 {
			lowered[i] = c + ('a' - 'A')
		}
	}
	return e.functions[string(lowered)]
}

// FlushLibraries forgets all libraries.
func (e *Engine) FlushLibraries() {
	e.libraries, e.functions, e.libraryBytes = map[string]*Library{}, map[string]*Function{}, 0
}

// DeleteLibrary forgets a library, and reports whether there was one.
func (e *Engine) DeleteLibrary(name string) bool {
	library := e.libraries[name]
	if library == nil {
		return false
	}
	for _, function := range library.Functions {
		delete(e.functions, strings.ToLower(function.Name))
	}
	delete(e.libraries, name)
	e.libraryBytes -= len(library.Source)
	return true
}

// LoadLibrary runs a library's source and adds the functions that it registers.
// After an error nothing has changed. A timeout of 0 is for trusted, saved source.
func (e *Engine) LoadLibrary(source string, replace bool, timeout time.Duration) (*Library, error) {
	name, code, err := cutLibraryShebang(source)
	if err != nil {
		return nil, err
	}
	if e.libraries[name] != nil && !replace {
		return nil, fmt.Errorf("Library '%s' already exists", name)
	}
	library := &Library{Name: name, Source: source}
	if err := e.runLibrary(library, code, timeout); err != nil {
		return nil, err
	}
	if len(library.Functions) == 0 {
		return nil, errors.New("No functions registered")
	}
	if err := e.addLibrary(library); err != nil {
		return nil, err
	}
	return library, nil
}

func cutLibraryShebang(source string) (name, code string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return "", "", errors.New("Missing library metadata" + markHint(source))
	}
	invalid := errors.New("Invalid library metadata")
	line, code, err := cutShebang(source, invalid, invalid)
	if err != nil {
		return "", "", err
	}
	named := false
	for _, option := range line[1:] {
		key, value, found := strings.Cut(option, "=")
		if !found || !strings.EqualFold(key, "name") {
			return "", "", fmt.Errorf("Invalid metadata value given: %s", option)
		}
		if named {
			return "", "", errors.New("Invalid metadata value, name argument was given multiple times")
		}
		name, named = value, true
	}
	switch engine := line[0][len("#!"):]; {
	case !named:
		return "", "", errors.New("Library name was not given")
	case !validName(name):
		return "", "", errors.New(badNameMessage)
	case !strings.EqualFold(engine, "lua"):
		return "", "", fmt.Errorf("Engine '%s' not found", engine)
	}
	return name, code, nil
}

func validName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') && c != '_'
	})
}

// runLibrary binds the code twice, because its globals are constants and it sees
// different ones while it loads.
func (e *Engine) runLibrary(library *Library, code string, timeout time.Duration) error {
	var forLoading, forCalls *lua.LFunction
	err := e.compiling(func() error {
		chunk, err := compile.Parse(e.m, "@user_function", code)
		if err != nil {
			return err
		}
		if forLoading, err = chunk.Bind(e.m, e.loadGlobals); err != nil {
			return err
		}
		forCalls, err = chunk.Bind(e.m, e.functionGlobals)
		return err
	})
	if err != nil {
		return fmt.Errorf("Error compiling function: %w", err)
	}
	started := time.Now()
	limits := vm.Limits{MemoryBytes: e.host.MemoryLimit(), Interrupt: func() error {
		if timeout > 0 && time.Since(started) > timeout {
			return errors.New("FUNCTION LOAD timeout")
		}
		return nil
	}}
	e.loading = &loading{library, map[string]bool{}}
	failure := e.m.Run(func() { e.m.Apply(forLoading) }, limits)
	e.loading = nil
	if failure != nil {
		text, _ := errorText(failure.Value)
		return errors.New("Error registering functions: " + text)
	}
	compile.Rebind(forLoading, forCalls)
	return nil
}

// loading is a library whose code is running.
type loading struct {
	library *Library
	names   map[string]bool // Those taken, in lower case.
}

// register is redis.register_function.
func (e *Engine) register(m *vm.Machine) int {
	if e.loading == nil {
		raise(m, "redis.register_function can only be called on FUNCTION LOAD command")
	}
	function := &Function{Program: Program{IsFunction: true}, library: e.loading.library}
	switch m.Top() {
	case 1:
		readNamedArguments(m, function)
	case 2:
		function.Name = stringOrRaise(m, m.Arg(1), "first argument to redis.register_function must be a string")
		function.entry = functionOrRaise(m, m.Arg(2), "second argument to redis.register_function must be a function")
	default:
		raise(m, "wrong number of arguments to redis.register_function")
	}
	if !validName(function.Name) {
		raise(m, badNameMessage)
	}
	lowered := strings.ToLower(function.Name)
	if e.loading.names[lowered] {
		raise(m, "Function already exists in the library")
	}
	e.loading.names[lowered] = true
	function.library.Functions = append(function.library.Functions, function)
	return 0
}

func stringOrRaise(m *vm.Machine, value lua.LValue, complaint string) string {
	text, ok := vm.ToString(value)
	if !ok {
		raise(m, complaint)
	}
	m.Work(len(text))
	return text
}

func functionOrRaise(m *vm.Machine, value lua.LValue, complaint string) *lua.LFunction {
	function, ok := value.(*lua.LFunction)
	if !ok {
		raise(m, complaint)
	}
	return function
}

func readNamedArguments(m *vm.Machine, function *Function) {
	arguments, ok := m.Arg(1).(*table.Table)
	if !ok {
		raise(m, "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	named := false
	for key, value := range arguments.All {
		switch strings.ToLower(stringOrRaise(m, key, "named argument key given to redis.register_function is not a string")) {
		case "function_name":
			function.Name = stringOrRaise(m, value, "function_name argument given to redis.register_function must be a string")
			named = true
		case "description":
			function.Description = stringOrRaise(m, value, "description argument given to redis.register_function must be a string")
			function.HasDescription = true
		case "callback":
			function.entry = functionOrRaise(m, value, "callback argument given to redis.register_function must be a function")
		case "flags":
			function.Flags |= readFlags(m, value)
		default:
			raise(m, "unknown argument given to redis.register_function")
		}
	}
	if !named {
		raise(m, "redis.register_function must get a function name argument")
	}
	if function.entry == nil {
		raise(m, "redis.register_function must get a callback argument")
	}
}

func readFlags(m *vm.Machine, value lua.LValue) (flags Flags) {
	const unknown = "unknown flag given"
	names, ok := value.(*table.Table)
	if !ok {
		raise(m, "flags argument to redis.register_function must be a table representing function flags")
	}
	for i := 1; names.At(i) != nil; i++ {
		flag, ok := parseFlag(strings.ToLower(stringOrRaise(m, names.At(i), unknown)))
		if !ok {
			raise(m, unknown)
		}
		flags |= flag
	}
	return flags
}
