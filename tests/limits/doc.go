// Package limits goes past each stated limit of a server whose address space is capped. It needs Linux.
package limits
