package certificates

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kermes-db/kermes/persist/disk"
	"github.com/kermes-db/kermes/server/config"
)

// fileBytesMax is many times a bundle of all public authorities.
const fileBytesMax = 16 << 20

// files is the content of what the settings name.
type files struct {
	server, client keyPair
	caFile         []byte
	caDir          [][]byte
}

type keyPair struct{ cert, key []byte }

func (f *files) digest() string {
	sum := sha256.New()
	for _, content := range append([][]byte{f.server.cert, f.server.key, f.client.cert, f.client.key, f.caFile}, f.caDir...) {
		fmt.Fprintf(sum, "%d:%s", len(content), content)
	}
	return string(sum.Sum(nil))
}

func readFiles(t *config.TLS) (f files, err error) {
	switch {
	case t.Server.CertFile == "":
		return f, errors.New("No tls-cert-file configured")
	case t.Server.KeyFile == "":
		return f, errors.New("No tls-key-file configured")
	case (t.Client.CertFile == "") != (t.Client.KeyFile == ""):
		return f, errors.New("tls-client-cert-file and tls-client-key-file must be set together")
	case t.CACertFile == "" && t.CACertDir == "" && (t.AuthClients != "no" || t.Cluster):
		return f, errors.New("Either tls-ca-cert-file or tls-ca-cert-dir must be specified when tls-cluster or tls-auth-clients are enabled")
	}
	read := func(setting, path string) []byte {
		if path == "" {
			return nil
		}
		content, readErr := readFile(path)
		if readErr != nil {
			err = cmp.Or(err, fmt.Errorf("Failed to read %s %s: %w", setting, path, disk.Cause(readErr)))
		}
		return content
	}
	f.server = keyPair{read("tls-cert-file", t.Server.CertFile), read("tls-key-file", t.Server.KeyFile)}
	f.client = keyPair{read("tls-client-cert-file", t.Client.CertFile), read("tls-client-key-file", t.Client.KeyFile)}
	f.caFile = read("tls-ca-cert-file", t.CACertFile)
	if err == nil && t.CACertDir != "" {
		f.caDir, err = readAuthorities(t.CACertDir)
	}
	return f, err
}

// readAuthorities reads only what OpenSSL would trust: the files that "openssl
// rehash" names after a subject's hash. Others may lie there without being meant.
func readAuthorities(dir string) (contents [][]byte, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("Failed to read tls-ca-cert-dir %s: %w", dir, disk.Cause(err))
	}
	const hex = "[0-9a-f]"
	for _, entry := range entries {
		if hashed, _ := filepath.Match(hex+hex+hex+hex+hex+hex+hex+hex+".[0-9]*", entry.Name()); !hashed {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		content, err := readFile(path)
		// A link that leads nowhere is an authority that was removed.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("Failed to read %s: %w", path, disk.Cause(err))
		}
		contents = append(contents, content)
	}
	return contents, nil
}

func readFile(path string) ([]byte, error) {
	content, err := disk.ReadRegularFile(path, fileBytesMax)
	// A byte order mark would hide the PEM block after it.
	return bytes.ReplaceAll(content, []byte("\uFEFF"), nil), err
}
