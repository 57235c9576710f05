package config

// This file holds the kinds that only one or two settings have.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/encoding/number"
)

const (
	// bindAddressesMax and hzMax are Redis's.
	bindAddressesMax = 16
	hzMax            = 500
)

func addresses() kind[[]string] {
	return wordList("addresses").where(
		func(list []string) bool { return len(list) <= bindAddressesMax },
		"Too many bind addresses specified.")
}

// frequency clamps rather than refuses, as Redis does.
func frequency() kind[int] {
	k := integer(0, int32Max).then(func(hz int) (int, error) { return min(max(hz, 1), hzMax), nil })
	k.about = describeRange(1, hzMax)
	return k
}

// directory resolves against the previous value, as a second chdir would.
func (c *Config) directory() kind[string] {
	k := text().then(func(name string) (string, error) {
		path, err := filepath.Abs(c.Path(name))
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if name == "" || errors.Is(err, os.ErrNotExist) {
			return "", errors.New("No such file or directory")
		}
		if err != nil {
			return "", err
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			return "", errors.New("Not a directory")
		}
		return path, nil
	})
	k.about = "directory"
	return k
}

// baseName is a name without a directory; noun is "filename" or "dirname".
func baseName(setting, noun string) kind[string] {
	k := text().where(
		func(name string) bool { return !strings.ContainsAny(name, `/\`) },
		fmt.Sprintf("%s can't be a path, just a %s", setting, noun))
	k.about = "name"
	return k
}

func requiredBaseName(setting, noun string) kind[string] {
	return baseName(setting, noun).where(func(name string) bool { return name != "" }, setting+" can't be empty")
}

// madeOf returns a test for text of ASCII letters, digits and the given marks.
func madeOf(marks string) func(string) bool {
	return func(s string) bool {
		return strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789"+marks) == ""
	}
}

// hostName is a DNS name; marks lists the punctuation that it may hold.
func hostName(marks string) kind[string] {
	const bytesMax = 256
	return text().
		where(func(s string) bool { return len(s) < bytesMax }, "Hostnames must be less than 256 characters").
		where(madeOf(marks), "Hostnames may only contain alphanumeric characters, hyphens or dots")
}

// outputLimits changes the classes that are named, and keeps the others.
func (c *Config) outputLimits() kind[OutputLimits] {
	return kind[OutputLimits]{
		about: "class, hard size, soft size, seconds; repeated",
		list:  true,
		parse: func(args []string) (OutputLimits, error) {
			limits := c.ClientOutputBufferLimit
			if len(args)%4 != 0 {
				return limits, errors.New("Wrong number of arguments in buffer limit configuration.")
			}
			classes := map[string]*OutputLimit{
				"normal": &limits.Normal, "replica": &limits.Replica, "slave": &limits.Replica, "pubsub": &limits.PubSub,
			}
			for ; len(args) > 0; args = args[4:] {
				class := classes[strings.ToLower(args[0])]
				if class == nil {
					return limits, errors.New("Invalid client class specified in buffer limit configuration.")
				}
				hard, hardOK := parseSize(args[1])
				soft, softOK := parseSize(args[2])
				seconds, err := strconv.ParseInt(args[3], 10, 32)
				if !hardOK || !softOK || err != nil || seconds < 0 {
					return limits, errors.New("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
				}
				*class = OutputLimit{int(min(hard, int64Max)), int(min(soft, int64Max)), int(seconds)}
			}
			return limits, nil
		},
		format: func(l OutputLimits) string {
			print := func(l OutputLimit) string { return fmt.Sprint(l.Hard, l.Soft, l.SoftSeconds) }
			return "normal " + print(l.Normal) + " slave " + print(l.Replica) + " pubsub " + print(l.PubSub)
		},
	}
}

// The letters of notify-keyspace-events, in the order in which Redis prints them.
const (
	eventsOfA     = "g$lshzxetda"
	eventsBehindA = "noc" // not part of A, yet Redis does not print them beside it
	eventsBesideA = "KEmSTIV"
	eventLetters  = eventsOfA + eventsBehindA + eventsBesideA
)

func eventClasses() kind[string] {
	return kind[string]{
		about: "letters of A" + eventLetters,
		parse: func(args []string) (string, error) {
			given := strings.ReplaceAll(args[0], "A", eventsOfA)
			if strings.Trim(given, eventLetters) != "" {
				return "", errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")
			}
			return strings.Map(func(letter rune) rune {
				if strings.ContainsRune(given, letter) {
					return letter
				}
				return -1
			}, eventLetters), nil
		},
		format: func(letters string) string {
			if rest, all := strings.CutPrefix(letters, eventsOfA); all {
				return "A" + strings.TrimLeft(rest, eventsBehindA)
			}
			return letters
		},
	}
}

// integers parses every word, and reports whether all were integers that ok accepts.
func integers(list []string, ok func(i, n int) bool) ([]string, bool) {
	for i, word := range list {
		n, err := strconv.Atoi(word)
		if err != nil || !ok(i, n) {
			return nil, false
		}
		list[i] = strconv.Itoa(n)
	}
	return list, true
}

func savePoints() kind[[]string] {
	return wordList("seconds, changes; repeated").then(func(list []string) ([]string, error) {
		list, ok := integers(list, func(i, n int) bool { return n > 0 || n == 0 && i%2 == 1 })
		if !ok || len(list)%2 != 0 {
			return nil, errors.New("Invalid save parameters")
		}
		return list, nil
	})
}

func oomScores() kind[[]string] {
	return wordList("three integers").then(func(list []string) ([]string, error) {
		if len(list) != 3 {
			return nil, errArgumentCount
		}
		list, ok := integers(list, func(_, n int) bool { return n >= -2000 && n <= 2000 })
		if !ok {
			return nil, errors.New("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")
		}
		return list, nil
	})
}

// oomMode reads "relative" as another word for "yes".
func oomMode() kind[OOMScoreMode] {
	return enum[OOMScoreMode]("no yes relative absolute").then(func(mode OOMScoreMode) (OOMScoreMode, error) {
		if mode == oomScoreRelative {
			mode = oomScoreYes
		}
		return mode, nil
	})
}

func primaryAddress() kind[[]string] {
	return wordList("host and port, or no one").then(func(list []string) ([]string, error) {
		if len(list) != 2 {
			return nil, errArgumentCount
		}
		if strings.EqualFold(list[0], "no") && strings.EqualFold(list[1], "one") {
			return nil, nil
		}
		if _, ok := integers(list[1:], func(_, n int) bool { return n >= 0 && n <= portMax }); !ok {
			return nil, errors.New("Invalid master port")
		}
		return list, nil
	})
}

func percentiles() kind[[]string] {
	return wordList("numbers from 0 to 100").then(func(list []string) ([]string, error) {
		for i, word := range list {
			p, err := strconv.ParseFloat(word, 64)
			if err != nil {
				return nil, errors.New("Invalid latency-tracking-info-percentiles parameters")
			}
			if inRange := p >= 0 && p <= 100; !inRange {
				return nil, errors.New("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
			}
			list[i] = strconv.FormatFloat(p, 'f', -1, 64)
		}
		return list, nil
	})
}

func sizeOrPercent() kind[string] {
	k := text().then(func(s string) (string, error) {
		if n, ok := parseSize(s); ok {
			return strconv.FormatUint(min(n, int64Max), 10), nil
		}
		digits, marked := strings.CutSuffix(s, "%")
		percent, ok := number.ParseInt([]byte(digits))
		switch {
		case !marked || !ok || percent < 0:
			return "", errors.New("argument must be a memory or percent value")
		case percent > 100:
			return "", errors.New("percentage argument must be less or equal to 100")
		case percent == 0:
			return "0", nil
		}
		return s, nil
	})
	k.about = "size or percentage"
	return k
}

func shutdownOptions() kind[uint] {
	const saveAndNoSave = 0b11
	return choices("default save nosave now force").where(
		func(set uint) bool { return set&saveAndNoSave != saveAndNoSave },
		"shutdown options SAVE and NOSAVE can't be used simultaneously")
}

func powerOfTwo(setting string, low, high int) kind[int] {
	return integer(low, high).where(func(n int) bool { return n&(n-1) == 0 }, setting+" must be a power of two")
}
