package server_test

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/kermes-db/kermes/server"
)

// A server for one test: on a socket of its own, with nothing saved.
func Example() {
	folder, err := os.MkdirTemp("", "kermes")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(folder)
	socket := filepath.Join(folder, "socket")

	s, err := server.Start(server.Options{Args: []string{"--port", "0", "--unixsocket", socket, "--dir", folder, "--save", ""}})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	// Any Redis client would do.
	conn, err := net.Dial("unix", socket)
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "INCRBY visits 42\r\n")
	replies := bufio.NewScanner(conn)
	replies.Scan()
	fmt.Println(replies.Text())
	// Output: :42
}
