// Package event names the classes of keyspace notifications.
package event

// Class is a set of the classes that notify-keyspace-events selects.
type Class uint32

// The classes of events.
const (
	Generic Class = 1 << iota
	String
	List
	Set
	Hash
	SortedSet
	Expired
	Evicted
	Stream
	KeyMiss
	NewKey
	Overwritten
	TypeChanged
)

// Notifier publishes events. It must not touch the store.
type Notifier interface {
	// Notify gets the fields that an event is about in subkeys, if it has any.
	Notify(class Class, name string, db int, key []byte, subkeys [][]byte)
}
