package hyperloglog

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/kermes-db/kermes/encoding/hll"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/str"
)

func (w *workspace) debug(c *command.Call) error {
	if command.Is(c.Args[1], "simd") {
		return reportSIMD(c)
	}
	k := c.DB.Write(c.Args[2])
	sketch, err := sketchOf(&k)
	if err != nil {
		return err
	}
	if sketch == nil {
		return command.Error("ERR The specified key does not exist")
	}
	str.MarkPatched(&k)
	var word command.Keyword
	switch string(word.Of(c.Args[1])) {
	case "encoding":
		if hll.IsDense(sketch) {
			c.Reply.Status("dense")
		} else {
			c.Reply.Status("sparse")
		}
		return nil
	case "decode":
		return replyRuns(c, sketch)
	case "todense":
		wasSparse := !hll.IsDense(sketch)
		if err := w.makeDense(&k); err != nil {
			return err
		}
		return c.ReplyBool(wasSparse)
	case "getreg":
		if err := w.makeDense(&k); err != nil {
			return err
		}
		return replyRegisters(c, str.Bytes(&k))
	}
	return command.Error("ERR Unknown PFDEBUG subcommand '" + command.Excerpt(c.Args[1], len(c.Args[1])) + "'")
}

// reportSIMD answers with what is in use. Unlike in Redis, that cannot be switched.
func reportSIMD(c *command.Call) error {
	switch {
	case !command.Is(c.Args[2], "on") && !command.Is(c.Args[2], "off"):
		return command.Error("ERR Argument must be ON or OFF")
	case hll.Vectorized():
		c.Reply.Status("enabled")
	default:
		c.Reply.Status("disabled")
	}
	return nil
}

func (w *workspace) makeDense(k *store.Key) error {
	if sketch := str.Bytes(k); !hll.IsDense(sketch) {
		dense, err := hll.ToDense(w.copyOf(sketch))
		if err != nil {
			return errCorrupt
		}
		str.Rewrite(k, dense)
	}
	return nil
}

func replyRuns(c *command.Call, sketch []byte) error {
	if hll.IsDense(sketch) {
		return command.Error("ERR HLL encoding is not sparse")
	}
	var text []byte
	for offset := hll.HeaderSize; offset < len(sketch); {
		run := hll.RunAt(sketch, offset)
		switch {
		case run.Size == 0:
			return errCorrupt
		case run.Value > 0:
			text = fmt.Appendf(text, "v:%d,%d ", run.Value, run.Length)
		case run.Size == 1:
			text = fmt.Appendf(text, "z:%d ", run.Length)
		default:
			text = fmt.Appendf(text, "Z:%d ", run.Length)
		}
		offset += run.Size
	}
	c.Reply.Bulk(bytes.TrimSuffix(text, []byte(" ")))
	return nil
}

func replyRegisters(c *command.Call, sketch []byte) error {
	var registers hll.Registers
	if registers.Merge(sketch) != nil {
		return errCorrupt
	}
	c.Reply.Array(len(registers))
	for _, value := range &registers {
		c.Reply.Int(int64(value))
	}
	return nil
}

// selfTest feeds the same elements to a sketch that starts sparse and to one that
// starts dense. At each power of ten they must agree, and be close to the truth.
func selfTest(c *command.Call) error {
	const (
		elementCount   = 1_000_000
		sparseBytesMax = 3000
		tolerance      = 6 * 1.04 / 128 // Six standard errors, for 128² registers.
	)
	sketches, limits := [2][]byte{hll.AppendEmpty(nil), hll.AppendEmpty(nil)}, [2]int{sparseBytesMax, 0}
	var element []byte
	for added, checkpoint := 1, 1; added <= elementCount; added++ {
		element = strconv.AppendInt(element[:0], int64(added), 10)
		var estimates [2]int64
		for i := range sketches {
			var err error
			if sketches[i], _, err = hll.Add(sketches[i], element, limits[i]); err == nil && added == checkpoint {
				estimates[i], err = hll.Count(sketches[i])
			}
			if err != nil {
				return errCorrupt
			}
		}
		if added < checkpoint {
			continue
		}
		checkpoint *= 10
		if estimates[0] != estimates[1] {
			return command.Error("ERR TESTFAILED dense/sparse disagree")
		}
		if miss := math.Abs(float64(estimates[0]) - float64(added)); miss > math.Ceil(tolerance*float64(added)) {
			return fmt.Errorf("TESTFAILED Too big error. card:%d abserr:%.0f", added, miss)
		}
	}
	return c.ReplyOK()
}
