package service

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ShowArguments changes the command line that ps shows, and os.Args with it, to
// one of the same length. Only Linux allows that without cgo.
func ShowArguments(args []string) error {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return err
	}
	// As proc(5) numbers them. The name before field 3 may hold spaces.
	const afterName, argStart, argEnd = 3, 48, 49
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= argEnd-afterName {
		return errors.New("the kernel does not say where the command line is")
	}
	start, startErr := strconv.ParseInt(fields[argStart-afterName], 10, 64)
	end, endErr := strconv.ParseInt(fields[argEnd-afterName], 10, 64)
	line := strings.Join(args, "\x00") + "\x00"
	if err := errors.Join(startErr, endErr); err != nil {
		return err
	} else if end-start != int64(len(line)) {
		return fmt.Errorf("the command line has %d bytes, not %d", end-start, len(line))
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = memory.WriteAt([]byte(line), start)
	return errors.Join(err, memory.Close())
}
