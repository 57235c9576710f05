package command

import "slices"

// Redacted returns a call's arguments as they may be shown or kept, with
// "(redacted)" for each secret. It copies them only for a command that can have
// secrets, and does not mind their number.
func (s *Spec) Redacted(args [][]byte) [][]byte {
	if s.Secrets == nil {
		return args
	}
	shown := slices.Clone(args)
	for _, position := range s.Secrets(args) {
		if position < len(shown) {
			shown[position] = []byte("(redacted)")
		}
	}
	return shown
}

// SecretsFrom is Spec.Secrets for all arguments from a position on.
func SecretsFrom(first int) func([][]byte) []int {
	return func(args [][]byte) (positions []int) {
		for position := first; position < len(args); position++ {
			positions = append(positions, position)
		}
		return positions
	}
}

// SecretsAfter is Spec.Secrets for options from a position on. counts says how
// many secrets follow each option, by its name in lower case.
func SecretsAfter(first int, counts map[string]int) func([][]byte) []int {
	return func(args [][]byte) (positions []int) {
		// No argument is skipped: in a malformed call any of them may be the option.
		for at := first; at < len(args); at++ {
			var word Keyword
			for i := range counts[string(word.Of(args[at]))] {
				positions = append(positions, at+1+i)
			}
		}
		return positions
	}
}
