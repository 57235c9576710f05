// Package interop holds the tests that need real Redis programs. They build with the tag "interop".
package interop
