// Package soak runs three servers under a mixed load and faults for a long time. It needs the build tag interop.
package soak
