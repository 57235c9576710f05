package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// allocationsMax, per request, counts as none: it covers a run's connections and INFO calls,
// and is below one allocation for each pipeline of 64.
const allocationsMax = 0.01

func printLine(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(names ...string) {
	printLine(names...)
	printLine(slices.Repeat([]string{"---"}, len(names))...)
}

func formatRatio(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%.2fx", ratio)
}

func geometricMean(ratios []float64) float64 {
	if len(ratios) == 0 {
		return 0
	}
	logSum := 0.0
	for _, ratio := range ratios {
		logSum += math.Log(ratio)
	}
	return math.Exp(logSum / float64(len(ratios)))
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()*1000) }

func (b *bench) printHeading() {
	fmt.Printf("# Benchmarks\n\n%s; the servers on core %d and the load on core %d; medians of %d rounds.\n",
		procField("/proc/cpuinfo", "model name"), b.serverCPU, b.loadCPU, b.rounds)
	fmt.Println("A speed ratio is the better rival's CPU time per request over Kermes's. \"Not slower\" allows 5% for noise.")
}

func (b *bench) judge(claim string, met bool) string {
	if met {
		b.met++
		return claim + ": met"
	}
	b.missed++
	return claim + ": **MISSED**"
}

var unknownCommand = regexp.MustCompile(`unknown (?:sub)?command '([^']*)'`)

func (b *bench) describeFailure(err error) string {
	b.failed++
	if match := unknownCommand.FindStringSubmatch(err.Error()); match != nil {
		return "lacks " + match[1]
	}
	return fmt.Sprintf("failed: %.300s", strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "|", "/")), " "))
}

func (e *entry) median(figure func(sample) float64) float64 {
	figures := make([]float64, len(e.samples))
	for i, s := range e.samples {
		figures[i] = figure(s)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func cpuOf(s sample) float64 { return s.cpuNanoseconds }
func p99Of(s sample) float64 { return s.p99.Seconds() * 1000 }

func (t *target) cost(s sample) float64 {
	if t.byRate {
		return 1 / s.perSecond
	}
	return cpuOf(s)
}

// ratio divides the least of the rivals' figures by Kermes's. It is 0 unless both were measured.
func (r *row) ratio(figure func(sample) float64) float64 {
	own, best := 0.0, math.Inf(1)
	for _, e := range r.entries {
		if e.err == nil && e.name == kermes {
			own = e.median(figure)
		} else if e.err == nil {
			best = min(best, e.median(figure))
		}
	}
	if own == 0 || math.IsInf(best, 1) {
		return 0
	}
	return best / own
}

// figures is a cell with each server's median.
func (r *row) figures(format string, figure func(sample) float64) string {
	var texts []string
	for _, e := range r.entries {
		if e.err != nil {
			texts = append(texts, "-")
		} else {
			texts = append(texts, fmt.Sprintf(format, e.median(figure)))
		}
	}
	return strings.Join(texts, " / ")
}

func (b *bench) printTarget(t *target) {
	if len(t.rows) == 0 || len(t.rows[0].entries) == 0 {
		return
	}
	var names []string
	for _, e := range t.rows[0].entries {
		names = append(names, e.name)
	}
	fmt.Printf("\n## %s\n\nEach cell is %s.\n\n", t.title, strings.Join(names, " / "))
	printHeader("Work", "Ratio", "Target", "CPU ns a request", "Kernel's share, %", "Thousand requests a second", "p99, ms", "Resident MB")
	var ratios []float64
	for _, r := range t.rows {
		ratio := r.ratio(t.cost)
		if ratio > 0 {
			ratios = append(ratios, ratio)
		}
		printLine(r.name, formatRatio(ratio), strings.Join(b.verdicts(t, r), "; "), r.figures("%.0f", cpuOf),
			r.figures("%.0f", func(s sample) float64 { return s.kernelShare * 100 }),
			r.figures("%.1f", func(s sample) float64 { return s.perSecond / 1000 }), r.figures("%.2f", p99Of),
			r.figures("%.0f", func(s sample) float64 { return s.residentBytes / 1e6 }))
	}
	if len(ratios) < 2 {
		return
	}
	mean := geometricMean(ratios)
	fmt.Printf("\nGeometric mean of %d rows: %.2fx.", len(ratios), mean)
	if t.meanMin > 0 {
		fmt.Printf(" %s.", b.judge(fmt.Sprintf("Target %gx", t.meanMin), mean >= t.meanMin))
	}
	fmt.Println()
}

func (b *bench) verdicts(t *target, r *row) (verdicts []string) {
	if ratio := r.ratio(t.cost); ratio > 0 && t.rowMin > 0 {
		claim := fmt.Sprintf("%gx", t.rowMin)
		if t.rowMin == notSlower {
			claim = "not slower"
		}
		verdicts = append(verdicts, b.judge(claim, ratio >= t.rowMin))
	}
	if ratio := r.ratio(p99Of); ratio > 0 && t.checkP99 {
		verdicts = append(verdicts, b.judge("p99 no worse", ratio >= notSlower))
	}
	for _, e := range r.entries {
		if e.err != nil && r.redisMayRefuse && e.name == "redis" && isOutOfMemory(e.err) {
			verdicts = append(verdicts, "redis refused writes")
		} else if e.err != nil {
			verdicts = append(verdicts, e.name+" "+b.describeFailure(e.err))
		} else if e.name == kermes && r.allocatesNothing {
			allocations := e.median(func(s sample) float64 { return s.allocations })
			claim := fmt.Sprintf("no Go allocations (%.4f a request)", allocations)
			if allocations < 0 {
				claim = "no Go allocations (INFO lacks go_heap_allocations)"
			}
			verdicts = append(verdicts, b.judge(claim, allocations >= 0 && allocations < allocationsMax))
		}
	}
	return verdicts
}
