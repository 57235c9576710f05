package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

// Sync sends SYNC and returns the snapshot. From then on Read returns the server's effects.
func (c *Client) Sync() ([]byte, error) {
	if err := c.Send("SYNC"); err != nil {
		return nil, err
	}
	var line []byte
	for len(line) == 0 { // Empty lines keep the connection alive.
		read, err := c.in.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		line = bytes.TrimSpace(read)
	}
	size, err := strconv.ParseUint(string(bytes.TrimPrefix(line, []byte("$"))), 10, 30)
	if err != nil {
		return nil, fmt.Errorf("SYNC was answered with %q", line)
	}
	snapshot := make([]byte, size)
	_, err = io.ReadFull(c.in, snapshot)
	return snapshot, err
}

// DumpPath is where the server saves, unless its dbfilename was changed.
func (s *Server) DumpPath() string { return filepath.Join(s.Dir, "dump.rdb") }

// Call runs one command that must succeed, on a connection of its own.
func (s *Server) Call(args ...string) (Reply, error) {
	client, err := s.Dial()
	if err != nil {
		return Reply{}, err
	}
	defer client.Close()
	return client.Call(args...)
}

// LoadDump replaces the server's data by a snapshot's.
func (s *Server) LoadDump(snapshot []byte) error {
	if err := os.WriteFile(s.DumpPath(), snapshot, 0o600); err != nil {
		return err
	}
	if _, err := s.Call("DEBUG", "RELOAD", "NOSAVE"); err != nil {
		log := s.Log()
		return fmt.Errorf("%w\n%s", err, log[max(len(log)-1000, 0):])
	}
	return nil
}

// CopyByDump has one server save and the other load that file.
func CopyByDump(from, to *Server) error {
	if _, err := from.Call("SAVE"); err != nil {
		return err
	}
	snapshot, err := os.ReadFile(from.DumpPath())
	if err != nil {
		return err
	}
	return to.LoadDump(snapshot)
}
