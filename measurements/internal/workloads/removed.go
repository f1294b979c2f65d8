package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/reports"
)

// removedFailure is a failure whose workload has been deleted, as by a Job's TTL.
type removedFailure struct {
	name [2]string
	why  string
	// before marks one from before the start, which a new workload of that name makes good.
	before bool
}

// keepFailure looks at a change of a workload before it is stored.
func (t *Tracker) keepFailure(e fold.Change[spec]) {
	name := [2]string{e.Object().Namespace, e.Object().Name}
	if e.Old == nil {
		t.removed = slices.DeleteFunc(t.removed, func(r removedFailure) bool { return r.before && r.name == name })
	}
	if e.New != nil && !e.New.Value.deleting || e.Old != nil && e.Old.Value.deleting {
		return
	}
	removed := removedFailure{name: name, before: e.Initial}
	if w := t.workloads[podview.Intern(string(e.Object().UID))]; w != nil {
		removed.why, removed.before = t.failure(w), w.failedBefore
	}
	if t.source.kind == job {
		removed.why = cmp.Or(removed.why, e.Object().Value.failure) // both may have happened unseen
	}
	if removed.why != "" {
		t.removed = append(t.removed, removed)
	}
}

func (t *Tracker) requireNoneRemoved(sheet *fold.Sheet) {
	if t.source.kind == job {
		failed := failedMetric.Of(float64(t.total.failed+len(t.removed)), max(t.seen, 1))
		// Jobs come and go by themselves, so a gap can hide one that failed. A named one that is still there has nothing to hide.
		if t.options.ClusterLoader || t.single() && t.total.existing > 0 {
			sheet.Current(failed)
		} else {
			sheet.From(t.above[0]).Count(failed)
		}
		if t.total.failed+len(t.removed) == 0 {
			sheet.Decide(failedMetric.Name, reports.Pass, "")
		}
	}
	if len(t.removed) == 0 {
		return
	}
	first := t.removed[0]
	reason := fmt.Sprintf("%s %s was deleted, but had failed: %s", t.source.name, fold.Name(first.name[0], first.name[1]), strings.TrimPrefix(first.why, "the Job failed: "))
	if more := len(t.removed) - 1; more > 0 {
		reason += fmt.Sprintf("; others deleted after a failure: %d", more)
	}
	if t.source.kind == job {
		sheet.Unmet(fold.Exactly(failedMetric.Name, 0), reason)
	} else {
		sheet.Decide("", reports.Fail, reason)
	}
}
