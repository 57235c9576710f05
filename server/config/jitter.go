package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// jitterRulesMax bounds the patterns that a write with a TTL is held against.
const jitterRulesMax = 256

// JitterRule shortens the relative TTL of a matching key by up to a share of it.
type JitterRule struct {
	Pattern []byte
	Percent int64
}

func jitterRules() kind[[]JitterRule] {
	return kind[[]JitterRule]{
		about: "pattern, percent from 0 to 100; repeated",
		list:  true,
		parse: func(args []string) (rules []JitterRule, err error) {
			if len(args)%2 != 0 {
				return nil, errors.New("each rule needs a pattern and a percentage")
			}
			if len(args)/2 > jitterRulesMax {
				return nil, fmt.Errorf("there are more than %d rules", jitterRulesMax)
			}
			for pair := range slices.Chunk(args, 2) {
				// CONFIG GET and CONFIG SET could not tell where it ends.
				if pair[0] == "" || strings.ContainsFunc(pair[0], unicode.IsSpace) {
					return nil, errors.New("a pattern cannot be empty or hold white space; '?' matches any one byte")
				}
				percent, err := strconv.ParseInt(strings.TrimSuffix(pair[1], "%"), 10, 64)
				if err != nil || percent < 0 || percent > 100 {
					return nil, errors.New("a percentage must be a whole number from 0 to 100")
				}
				rules = append(rules, JitterRule{[]byte(pair[0]), percent})
			}
			return rules, nil
		},
		format: func(rules []JitterRule) string {
			var words []string
			for _, rule := range rules {
				words = append(words, string(rule.Pattern), strconv.FormatInt(rule.Percent, 10))
			}
			return strings.Join(words, " ")
		},
	}
}
