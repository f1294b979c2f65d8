package workloads

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// progress keeps the counts of each selected workload, their totals, and the history of those totals.
type progress struct {
	*scope
	workloads map[podview.Text]*workload
	total     counts
	// seen counts the workloads that were ever selected.
	seen     int
	rollouts int
	// deletedFailures are the failures of workloads that were deleted since.
	deletedFailures []deletedFailure
	converge        fold.Stopwatch[*workload]
	history         history
}

func newProgress(selected *scope) *progress {
	return &progress{
		scope:     selected,
		workloads: map[podview.Text]*workload{},
		history: history{
			minReady:    selected.options.MinReady,
			maxPods:     selected.options.MaxPods,
			selection:   selected.describe(),
			breaches:    fold.NewEpisodes[string](selected.sources, 0),
			worstExcess: map[string]int{},
		},
	}
}

// add makes an owner a selected workload.
func (p *progress) add(o *owner) {
	o.workload = &workload{owner: o, serial: p.seen}
	p.workloads[o.uid] = o.workload
	p.seen++
}

func (p *progress) forget(w *workload) {
	p.total.add(w.counts, -1)
	w.counts = counts{}
	delete(p.workloads, w.owner.uid)
}

// inOrder lists the workloads as they were first seen.
func (p *progress) inOrder() []*workload {
	return slices.SortedFunc(maps.Values(p.workloads), func(a, b *workload) int { return a.serial - b.serial })
}

func (p *progress) recordHistory(when fold.Moment) {
	if p.seen > 0 {
		p.history.record(when, &p.total)
	}
}

// update counts a workload's pods again, and moves the totals by the difference.
func (p *progress) update(w *workload, when fold.Moment) {
	c := w.count(p.scope)
	if c.incomplete == 0 {
		w.finishOperation()
		p.converge.Stop(w, w.owner.object.Namespace, w.owner.object.Name, when)
	} else {
		p.startOperationTimer(w)
	}
	c.overdue = oneIf(w.overdue)
	c.waiting = oneIf(c.incomplete > 0 && c.failed == 0 && !w.overdue)
	p.total.add(w.counts, -1)
	p.total.add(c, 1)
	w.counts = c
}

// startOperationTimer does nothing if the timer runs already.
func (p *progress) startOperationTimer(w *workload) {
	if w.stopTimer != nil || p.options.OperationTimeout <= 0 {
		return
	}
	w.stopTimer = p.sources.After(p.options.OperationTimeout, func() {
		w.overdue = true
		p.update(w, p.now())
	})
}

// deletedFailure is the failure of a workload that has been deleted, as by a Job's TTL.
type deletedFailure struct {
	name types.NamespacedName
	why  string
	// beforeStart marks a failure from before the start, which a new workload of the same name cancels.
	beforeStart bool
}

// rememberFailure keeps the failure of a workload whose deletion begins. It must see a change before the tree does.
func (p *progress) rememberFailure(e fold.Change[spec]) {
	name := nameOf(e.Object())
	if e.Old == nil {
		p.deletedFailures = slices.DeleteFunc(p.deletedFailures, func(f deletedFailure) bool { return f.beforeStart && f.name == name })
	}
	isGone := e.New == nil || e.New.Value.deleting
	wasGone := e.Old != nil && e.Old.Value.deleting
	if !isGone || wasGone {
		return
	}
	failure := deletedFailure{name: name, beforeStart: e.Initial}
	if w := p.workloads[podview.Intern(string(e.Object().UID))]; w != nil {
		failure.why = w.failure(p.scope)
		failure.beforeStart = w.failedAtStart
	}
	if p.info.kind == job {
		// The failure and the deletion may both have happened unseen.
		failure.why = cmp.Or(failure.why, e.Object().Value.failure)
	}
	if failure.why != "" {
		p.deletedFailures = append(p.deletedFailures, failure)
	}
}
