//go:build !invariants

// Package invariants says whether this is the build (-tags invariants) that
// audits structures as they change and spoils freed memory.
package invariants

// Enabled turns on the costly checks.
const Enabled = false
