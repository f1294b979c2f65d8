package clusters

import (
	"context"
	"encoding/json"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// ChangeReader can read the history of all its objects, of every kind, for at least the last five minutes.
// It leaves out what the control plane writes for itself: its own Leases, those of the nodes, and its record of node ports.
type ChangeReader interface {
	// Revision returns the number of the latest change.
	Revision(ctx context.Context) (int64, error)
	// Changes returns every change after a revision, in order, and the revision up to which it has read.
	// It returns at once if nothing has changed, and otherwise takes up to 100 ms.
	Changes(ctx context.Context, after int64) (changes []Change, upTo int64, err error)
	// ReadObjects returns objects as they were at a revision, and leaves out those that did not exist. It calls no webhook.
	ReadObjects(ctx context.Context, refs []ObjectRef, revision int64) (map[ObjectRef]json.RawMessage, error)
}

// ObjectRef names an object that has changed.
type ObjectRef struct {
	Group, Kind, Namespace, Name string
	// Key is where the cluster keeps the object.
	Key string
}

// String names the object for people.
func (o ObjectRef) String() string { return o.Kind + " " + path.Join(o.Namespace, o.Name) }

// ChangeType says what a [Change] did to its object.
type ChangeType string

// The types of change.
const (
	Created ChangeType = "created"
	Updated ChangeType = "updated"
	Deleted ChangeType = "deleted"
)

// Change is one write that changed an object.
type Change struct {
	ObjectRef
	Revision int64
	Type     ChangeType
	// Meta is the object's metadata after the change, or before its deletion. It has no managedFields and no resourceVersion.
	Meta metav1.ObjectMeta
}

// IsHousekeeping reports whether the change is to an Event, a Lease or another lock of a leader. It then says nothing of anybody's work.
func (c Change) IsHousekeeping() bool {
	return kube.IsHousekeepingKind(c.Group, c.Kind) || kube.IsLeaderLock(c.Meta)
}

// Resetter can return to an earlier state without being started again. Its calls must not overlap.
type Resetter interface {
	ChangeReader
	// LearnKinds makes the garbage collector follow every custom kind as it is now defined. By itself it may take 30 s or more.
	LearnKinds(ctx context.Context) error
	// Mark waits until the cluster is at rest, and remembers its state. It returns the revision of that state.
	Mark(ctx context.Context) (revision int64, err error)
	// Reset undoes every change since the mark, past finalizers and webhooks. It returns a revision at which nothing differed.
	// No program but the cluster's own may be writing. After an error the state is unknown.
	Reset(ctx context.Context) (revision int64, err error)
}
