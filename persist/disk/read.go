package disk

import (
	"errors"
	"fmt"
	"os"
)

// ReadRegularFile reads a small file whole. It refuses pipes and devices, which
// could keep the reader waiting for ever.
func ReadRegularFile(path string, bytesMax int64) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > bytesMax:
		return nil, fmt.Errorf("it is larger than %d MB", bytesMax>>20)
	}
	return os.ReadFile(path)
}
