package workloads

import (
	"time"

	"k8s.io/utils/ptr"
)

// Goal is what one gather waits for and requires.
type Goal struct {
	// Replicas, if set, takes the place of what the workloads ask for together.
	Replicas          *int
	MinReady, MaxPods int
	Timeout           time.Duration
}

// goalCheck holds the present totals against a goal.
type goalCheck struct {
	*progress
	goal Goal
}

// hasEvidence reports whether anything was seen that the counts could be about. A goal of no pods needs no workload.
func (g goalCheck) hasEvidence() bool {
	wantsNone := g.goal.Replicas != nil && *g.goal.Replicas == 0
	return g.seen > 0 || wantsNone && g.options.Query.Name == ""
}

func (g goalCheck) expected() int { return ptr.Deref(g.goal.Replicas, g.total.expected) }

// countUnknown reports whether neither the goal nor the workloads say how many pods to expect.
func (g goalCheck) countUnknown() bool { return g.goal.Replicas == nil && g.total.unknown > 0 }

func (g goalCheck) met() bool {
	total := &g.total
	if !g.sources.Synced() || !g.hasEvidence() || total.overdue > 0 {
		return false
	}
	workloadsAgree := g.expected() == total.expected && total.unknown == 0
	if g.goal.Replicas == nil || workloadsAgree {
		return total.incomplete == 0
	}
	onlyReadyPods := total.pods.Active-total.misscheduled == total.ready
	return total.ready == g.expected() && onlyReadyPods && total.unobserved+total.failed == 0
}

func (g goalCheck) waitIsOver() bool {
	if g.options.ClusterLoader {
		return g.total.waiting == 0
	}
	if g.total.failed > 0 {
		return true
	}
	// If the workloads ask for another count than the goal does, they may only be passing through the goal's.
	// The wait then lasts until its timeout.
	asksForAnother := g.expected() != g.total.expected && g.total.unknown == 0
	return g.met() && !asksForAnother
}
