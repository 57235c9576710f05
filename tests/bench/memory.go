package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// shape is a kind of item whose resident size is measured.
type shape struct {
	name     string
	example  string // The command that writes one item.
	fill     fill   // Its count is the smallest size; the largest is almost twice that.
	ratioMax float64
	rival    string // The one peer to compare with, or "" for the better.
}

const (
	// sizesPerDoubling averages over the sawtooth that each hash table's growth makes.
	sizesPerDoubling = 4
	// settleTime lets a server finish rehashing and free the old table.
	settleTime = 300 * time.Millisecond
)

func (b *bench) measureMemory(shapes []shape) {
	if len(shapes) == 0 {
		return
	}
	fmt.Printf("\n## Resident bytes for each item\n\nThe mean over %d sizes across a doubling, and the figure at each size. Lower is better.\n\n", sizesPerDoubling)
	printHeader(append([]string{"Item", "Written by", "From", "Ratio", "Target"}, b.servers...)...)
	for _, s := range shapes {
		fmt.Fprintln(os.Stderr, "measuring", s.name)
		var cells []string
		var own, best float64
		for _, name := range b.servers {
			sizes, err := b.bytesPerItem(name, s.fill)
			if err != nil {
				cells = append(cells, b.describeFailure(err))
				continue
			}
			mean := 0.0
			for _, size := range sizes {
				mean += size / sizesPerDoubling
			}
			cells = append(cells, fmt.Sprintf("**%.1f** (%s)", mean, strings.Trim(fmt.Sprintf("%.0f", sizes), "[]")))
			if name == kermes {
				own = mean
			} else if (s.rival == "" || s.rival == name) && (best == 0 || mean < best) {
				best = mean
			}
		}
		ratio, claim := "", fmt.Sprintf("%gx or less", s.ratioMax)
		if own > 0 && best > 0 {
			ratio, claim = fmt.Sprintf("%.2fx", own/best), b.judge(claim, own/best <= s.ratioMax)
		}
		example := strings.NewReplacer(number, "000000000123", shortNumber, "123").Replace(s.example)
		printLine(append([]string{s.name, fmt.Sprintf("`%.80s`", example), fmt.Sprint(s.fill.count), ratio, claim}, cells...)...)
	}
}

// bytesPerItem grows a new server through the sizes, and divides its growth by the items at each.
func (b *bench) bytesPerItem(name string, f fill, flags ...string) (sizes []float64, err error) {
	server, err := b.launchPinned(name, flags...)
	if err != nil {
		return nil, err
	}
	defer server.stop()
	empty, err := server.residentBytes()
	if err != nil {
		return nil, err
	}
	loaded := 0
	for i := range sizesPerDoubling {
		count := f.count + i*f.count/sizesPerDoubling
		if err := server.loadRange(f, loaded, count); err != nil {
			return nil, err
		}
		loaded = count
		time.Sleep(settleTime)
		resident, err := server.residentBytes()
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, (resident-empty)/float64(count))
	}
	return sizes, nil
}
