//go:build invariants

package invariants

// Enabled turns on the costly checks.
const Enabled = true
