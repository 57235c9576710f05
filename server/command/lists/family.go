// Package lists is the commands on lists.
package lists

import (
	"slices"

	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/event"
	"github.com/kermes-db/kermes/store/list"
)

const (
	grows = command.Write | command.DenyOOM
	takes = command.RW | command.Access | command.Delete
)

// Family returns the commands.
func Family() command.Family {
	return command.Family{
		Group: "list", ACL: command.ACLList, Collections: true,
		Specs: slices.Concat(pushSpecs(), popSpecs(), readSpecs(), editSpecs()),
	}
}

// finishRemoval sends a command's event and deletes the list if it is empty.
func finishRemoval(l *list.List, eventName string) {
	if l.Notify(event.List, eventName); l.Len() > 0 {
		l.Settle()
		return
	}
	l.DeleteEmptied()
}

// byEnd picks the name for an end.
func byEnd(end list.End, head, tail string) string {
	if end == list.Head {
		return head
	}
	return tail
}
