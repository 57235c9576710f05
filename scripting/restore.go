package scripting

import (
	"fmt"
	"strings"
	"time"
)

// RestorePolicy says what becomes of the libraries that are there when others are restored.
type RestorePolicy int

// The policies of FUNCTION RESTORE.
const (
	Append  RestorePolicy = iota // They stay, and one with a restored name is an error.
	Replace                      // They stay, unless one with their name is restored.
	Flush                        // They go.
)

// Sources returns the libraries' sources, in order of name.
func (e *Engine) Sources() []string {
	var sources []string
	for _, library := range e.Libraries() {
		sources = append(sources, library.Source)
	}
	return sources
}

// RestoreLibraries loads all of the sources, each within timeout, or changes nothing.
func (e *Engine) RestoreLibraries(sources []string, policy RestorePolicy, timeout time.Duration) error {
	libraries, functions, bytes, old := e.libraries, e.functions, e.libraryBytes, e.Libraries()
	e.FlushLibraries()
	var err error
	for i := 0; i < len(sources) && err == nil; i++ {
		_, err = e.LoadLibrary(sources[i], false, timeout)
	}
	for i := 0; i < len(old) && err == nil && policy != Flush; i++ {
		if e.libraries[old[i].Name] == nil {
			err = e.addLibrary(old[i])
		} else if policy == Append {
			err = fmt.Errorf("Library %s already exists", old[i].Name)
		}
	}
	if err != nil {
		e.libraries, e.functions, e.libraryBytes = libraries, functions, bytes
	}
	return err
}

// addLibrary replaces any library with the same name.
func (e *Engine) addLibrary(library *Library) error {
	for _, function := range library.Functions {
		if rival := e.Function([]byte(function.Name)); rival != nil && rival.library.Name != library.Name {
			return fmt.Errorf("Function %s already exists", function.Name)
		}
	}
	e.DeleteLibrary(library.Name)
	for _, function := range library.Functions {
		e.functions[strings.ToLower(function.Name)] = function
	}
	e.libraries[library.Name] = library
	e.libraryBytes += len(library.Source)
	return nil
}
