package workloads

import (
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// workload is a selected object, with its share of the tracker's totals.
type workload struct {
	owner  *owner
	counts counts
	serial int
	scale  scale
	// failedBefore marks one that had failed at the start.
	failedBefore bool

	// operating is set from a change until it is complete, and overdue if that took too long.
	operating, overdue bool
	stopTimer          func()
}

// counts describe one workload, or add up those of all.
type counts struct {
	expected, ready, misscheduled int
	pods                          podview.Tally
	// The rest count workloads. An unknown one names no count, and a waiting one is incomplete but may yet succeed.
	existing, incomplete, unobserved, unknown, failed, overdue, waiting int
	// A failing one is bound to fail, and an odd one has a status that cannot be dated.
	failing, odd int
}

func (c *counts) add(other counts, sign int) {
	c.expected += sign * other.expected
	c.ready += sign * other.ready
	c.misscheduled += sign * other.misscheduled
	c.pods.Add(other.pods, sign)
	c.existing += sign * other.existing
	c.incomplete += sign * other.incomplete
	c.unobserved += sign * other.unobserved
	c.unknown += sign * other.unknown
	c.failed += sign * other.failed
	c.failing += sign * other.failing
	c.odd += sign * other.odd
	c.overdue += sign * other.overdue
	c.waiting += sign * other.waiting
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (w *workload) gone() bool { return w.owner.deleted || w.owner.object.Value.deleting }

// judge works out a workload's counts from the tree.
func (t *Tracker) judge(w *workload) counts {
	o, rules := w.owner, &t.options
	s := &o.object.Value
	c := counts{pods: o.allPods()}
	if w.gone() {
		left := c.pods.Total()
		if rules.ClusterLoader {
			left -= c.pods.Finished
		}
		// A ReplicaSet can still make pods after its Deployment has gone.
		makers := false
		o.walk(func(part *owner) { makers = makers || part != o && part.live() && part.object.Value.desired > 0 })
		c.ready, c.incomplete = c.pods.Ready, one(left > 0 || makers)
		return c
	}

	c.existing, c.expected, c.ready, c.unobserved = 1, s.desired, o.current(), one(!s.observed)
	anyReady, surplus, settled := c.pods.Ready, c.pods.Active-s.desired, o.settled()
	switch s.kind {
	case daemonSet:
		d := o.daemons
		c.expected, c.misscheduled, anyReady, surplus = d.desired, d.misscheduled, d.served, d.surplus
	case custom:
		settled = w.judgeParts(&c)
		surplus = c.pods.Active - c.expected
	}
	if rules.AnyRevision {
		c.ready = anyReady
	}
	if rules.ClusterLoader && (rules.AnyRevision || rules.Margin > 0) {
		settled = s.kind != job || s.settled || s.desired > 0 && s.failure == ""
	}
	complete := c.ready == c.expected && surplus <= 0 && (!rules.ClusterLoader || c.pods.Terminating == 0)
	if rules.Margin > 0 && !complete {
		complete = c.ready >= c.expected-rules.Margin && surplus+c.pods.Terminating <= 0 && c.pods.Finished <= rules.Margin
	}
	if !complete || !settled || c.unobserved+c.unknown > 0 {
		c.incomplete = 1
		if t.failure(w) != "" {
			c.failed, c.failing = one(!s.failing), one(s.failing)
		}
	}
	return c
}

// failure is why a workload has failed or is bound to, by the tracker's rules.
func (t *Tracker) failure(w *workload) string {
	if t.options.ClusterLoader && t.source.kind != job {
		return ""
	}
	return w.owner.failure()
}

// update judges a workload anew, and moves the totals by the difference.
func (t *Tracker) update(w *workload, when fold.Moment) {
	c := t.judge(w)
	if c.incomplete == 0 {
		t.finishOperation(w, when)
	} else if w.stopTimer == nil && t.options.OperationTimeout > 0 {
		w.stopTimer = t.sources.After(t.options.OperationTimeout, func() {
			w.overdue = true
			t.update(w, t.now())
		})
	}
	c.overdue = one(w.overdue)
	c.waiting = one(c.incomplete > 0 && c.failed == 0 && !w.overdue)
	t.total.add(w.counts, -1)
	t.total.add(c, 1)
	w.counts = c
}

// beginOperation gives a changed workload its full time again.
func (t *Tracker) beginOperation(w *workload) {
	w.cancelTimer()
	w.operating, w.overdue = true, false
}

func (t *Tracker) finishOperation(w *workload, when fold.Moment) {
	if w.stopTimer != nil && !w.operating {
		w.overdue = false // it fell behind with no change of its own, and has recovered
	}
	w.cancelTimer()
	w.operating = false
	t.converge.Stop(w, w.owner.object.Namespace, w.owner.object.Name, when)
}

func (w *workload) cancelTimer() {
	if w.stopTimer != nil {
		w.stopTimer()
		w.stopTimer = nil
	}
}
