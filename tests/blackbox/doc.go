// Package blackbox tests what a transcript cannot say: raw bytes, sockets,
// limits, start-up and signals.
package blackbox
