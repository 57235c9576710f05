// Package apps runs real clients and frameworks against the Kermes binary. Its tests build with the tag "interop".
package apps
