package workloads

import "github.com/plimsoll/plimsoll/measurements/internal/podview"

// workload is a selected object, with its share of the tracker's totals.
type workload struct {
	owner  *owner
	counts counts
	serial int
	scale  scale
	// failedAtStart marks a workload that had already failed when the measurement started.
	failedAtStart bool

	// operating is set from a change of the workload until the workload is complete. overdue is set if that took too long.
	operating, overdue bool
	stopTimer          func()
}

// counts describe one workload, or add up those of all.
type counts struct {
	// These count pods.
	expected, ready, misscheduled int
	pods                          podview.Tally

	// These count workloads.
	existing   int
	incomplete int
	waiting    int // incomplete, but may yet succeed
	overdue    int // took longer than the operation timeout
	unobserved int // the controller has not seen the latest generation
	undatable  int // the status does not tell which generation it is of
	unknown    int // the number of pods that it asks for is not known
	failed     int // or bound to fail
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
	c.undatable += sign * other.undatable
	c.overdue += sign * other.overdue
	c.waiting += sign * other.waiting
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (w *workload) gone() bool { return w.owner.deleted || w.owner.object.Value.deleting }

// count works out a workload's counts from the tree.
func (w *workload) count(selected *scope) counts {
	rules := &selected.options
	if w.gone() {
		return w.countLeftovers(rules)
	}
	o := w.owner
	s := &o.object.Value
	c := counts{pods: o.allPods(), existing: 1, expected: s.desired, ready: o.currentReady(), unobserved: oneIf(!s.observed)}
	readyOfAnyRevision := c.pods.Ready
	surplus := c.pods.Active - s.desired
	settled := o.settled()
	switch s.kind {
	case daemonSet:
		c.expected = o.daemons.desired
		c.misscheduled = o.daemons.misscheduled
		readyOfAnyRevision = o.daemons.served
		surplus = o.daemons.surplus
	case custom:
		settled = w.countParts(&c)
		surplus = c.pods.Active - c.expected
	}
	if rules.AnyRevision {
		c.ready = readyOfAnyRevision
	}
	if rules.ignoresStatus() {
		jobIsRunning := s.desired > 0 && s.failure == ""
		settled = s.kind != job || s.settled || jobIsRunning
	}
	if settled && rules.hasItsPods(&c, surplus) && c.unobserved+c.unknown == 0 {
		return c
	}
	c.incomplete = 1
	if w.failure(selected) != "" {
		c.failed = 1
	}
	return c
}

// countLeftovers counts what remains of a workload that is gone. It is complete once nothing does.
func (w *workload) countLeftovers(rules *Options) counts {
	pods := w.owner.allPods()
	left := pods.Total()
	if rules.ClusterLoader {
		left -= pods.Finished
	}
	// A ReplicaSet can still make pods after its Deployment has gone.
	mayMakePods := false
	w.owner.walk(func(part *owner) {
		if part != w.owner && part.live() && part.object.Value.desired > 0 {
			mayMakePods = true
		}
	})
	return counts{pods: pods, ready: pods.Ready, incomplete: oneIf(left > 0 || mayMakePods)}
}

// ignoresStatus reports whether the rules accept a workload that its controller would never call complete.
func (o *Options) ignoresStatus() bool { return o.ClusterLoader && (o.AnyRevision || o.Margin > 0) }

// hasItsPods reports whether a workload has the ready pods that it should, and no others.
func (o *Options) hasItsPods(c *counts, surplus int) bool {
	heldByTerminating := o.ClusterLoader && c.pods.Terminating > 0
	if c.ready == c.expected && surplus <= 0 && !heldByTerminating {
		return true
	}
	return o.Margin > 0 && c.ready >= c.expected-o.Margin && surplus+c.pods.Terminating <= 0 && c.pods.Finished <= o.Margin
}

// failure is why a workload has failed or is bound to. By ClusterLoader2's rules only a Job can.
func (w *workload) failure(selected *scope) string {
	if selected.options.ClusterLoader && selected.info.kind != job {
		return ""
	}
	return w.owner.failure()
}

// beginOperation gives a changed workload its full time again.
func (w *workload) beginOperation() {
	w.cancelTimer()
	w.operating = true
	w.overdue = false
}

func (w *workload) finishOperation() {
	if w.stopTimer != nil && !w.operating {
		w.overdue = false // it fell behind with no change of its own, and has recovered
	}
	w.cancelTimer()
	w.operating = false
}

func (w *workload) cancelTimer() {
	if w.stopTimer != nil {
		w.stopTimer()
		w.stopTimer = nil
	}
}
