package workloads

import (
	"fmt"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
)

type tracking struct{ Tracker }

func (t *tracking) Attach(sources *fold.Sources, options Options) error {
	return t.Track(sources, options)
}
func (t *tracking) Write(sheet *fold.Sheet, _ Options) { t.Report(sheet, Goal{}) }

func TestChurnLeavesNothingBehind(t *testing.T) {
	c := frameworktest.New(t)
	var tracker tracking
	m := fold.New("test", Options{Query: framework.Query{Kind: "Deployment", LabelSelector: "app"}}, &tracker)
	c.Start(m)
	for i := range 60 {
		d := objects.Complete(objects.Deployment("shop", fmt.Sprint("web", i), 1))
		if i%2 == 0 {
			d.Labels = nil // its pods and ReplicaSet are watched all the same
		}
		set, pods := objects.Revision(d, "a")
		c.Apply(d, pods[0], set)
		c.Delete(d, set)
		if i%3 == 0 {
			c.Advance(2 * deletedOwnerTTL) // the pod outlasts its owners
		}
		c.Delete(pods[0])
	}
	c.Advance(deletedOwnerTTL)
	err := fold.Peek(m, func() {
		progress := tracker.progress
		kept := len(tracker.watcher.tree.owners) + len(tracker.watcher.byName) + len(progress.workloads)
		if kept > 0 || progress.total != (counts{}) || progress.seen != 30 {
			t.Errorf("%d records are left of %d workloads, with totals %+v", kept, progress.seen, progress.total)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
