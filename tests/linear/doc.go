// Package linear checks with Porcupine that what concurrent clients see is linearizable.
package linear
