package state

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Attempt is the work that a fault cut short.
type Attempt struct {
	// Namespace and Name are those of the write that the fault hit. Several objects that belong together may share them.
	Namespace, Name string
	// Revisions has the changes that the process made since it last settled.
	Revisions map[int64]bool
}

// WithoutRollback leaves out the objects of an attempt that the process took back before it tried again.
//
// A process that has lost a random name cannot go on with that object, so to delete it and make another is the right repair.
// It is no rollback if anybody else has changed the object, or if its successor existed beside it.
func (n Names) WithoutRollback(changes []clusters.Change, attempt Attempt) []clusters.Change {
	kept := slices.Clone(changes)
	for i, change := range changes {
		isOfAttempt := change.Type == clusters.Created && change.Namespace == attempt.Namespace && change.Name == attempt.Name
		if isOfAttempt && n.isRolledBack(changes[i:], attempt) {
			kept = slices.DeleteFunc(kept, func(other clusters.Change) bool { return other.Meta.UID == change.Meta.UID })
		}
	}
	return kept
}

// isRolledBack takes the changes from an object's creation on.
func (n Names) isRolledBack(changes []clusters.Change, attempt Attempt) bool {
	created := changes[0]
	k := n.keyOf(created)
	if !strings.Contains(k.name, wildcard) {
		return false
	}
	for _, change := range changes {
		switch {
		case change.Meta.UID != created.Meta.UID:
			if change.Type == clusters.Created && n.keyOf(change) == k {
				return false
			}
		case change.Type == clusters.Deleted:
			return true
		case !attempt.Revisions[change.Revision]:
			return false
		}
	}
	return false
}
