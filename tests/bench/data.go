package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	// number, in a command, stands for twelve digits: random in a load, as in redis-benchmark, and counting in a fill.
	number = "__rand_int__"
	// shortNumber is the same without leading zeros, which redis-benchmark cannot send.
	shortNumber = "__short_int__"

	value32 = "0123456789abcdefghijklmnopqrstuv"
)

// template is a command, or a part of one, that holds numbers.
type template []string

func words(line string) template { return harness.Split(line) }

func (t template) with(n int) []string {
	short := strconv.Itoa(n)
	padded := "000000000000"[len(short):] + short
	args := make([]string, len(t))
	for i, word := range t {
		args[i] = strings.ReplaceAll(strings.ReplaceAll(word, number, padded), shortNumber, short)
	}
	return args
}

// fill writes count items. Without a head each item is a command; with one, many items follow one head.
type fill struct {
	count int
	head  []string
	item  func(i int) []string
}

func each(count int, command string) fill { return fill{count: count, item: words(command).with} }

func batched(count int, head, item string) fill {
	return fill{count: count, head: words(head), item: words(item).with}
}

func once(args ...string) fill { return fill{count: 1, item: func(int) []string { return args }} }

// dataset is what a group of rows needs in the server. Rows that share one share the running servers.
type dataset []fill

// Batches are small so that loading leaves no large buffers in the resident size.
const itemsPerCommand, itemsPerFlush = 100, 1000

func (c *contestant) load(fills ...fill) error {
	for _, f := range fills {
		if err := c.loadRange(f, 0, f.count); err != nil {
			return err
		}
	}
	return nil
}

func (c *contestant) loadRange(f fill, from, to int) error {
	perCommand := 1
	if f.head != nil {
		perCommand = itemsPerCommand
	}
	var args []string
	for next := from; next < to; {
		commands := 0
		for flushAt := min(to, next+itemsPerFlush); next < flushAt; commands++ {
			args = append(args[:0], f.head...)
			for end := min(flushAt, next+perCommand); next < end; next++ {
				args = append(args, f.item(next)...)
			}
			c.loader.Queue(args...)
		}
		var refusal error
		for range commands {
			reply, err := c.loader.Read()
			if err != nil {
				return fmt.Errorf("loading with %s: %w", args[0], err)
			}
			if reply.Kind == harness.Error {
				refusal = reply.Err()
			}
		}
		if refusal != nil {
			return fmt.Errorf("loading with %s: %w", args[0], refusal)
		}
	}
	return nil
}
