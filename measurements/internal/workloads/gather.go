package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	expectedMetric     = framework.MetricInfo{Name: "expected", Unit: reports.Count, Better: reports.Neutral, Doc: "Pods that the workloads ask for, or the replicas param."}
	readyMetric        = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Ready, non-terminating pods of the current revision, at the gather."}
	readyMinMetric     = framework.MetricInfo{Name: "ready.min", Unit: reports.Count, Better: reports.Higher, Doc: "Fewest Ready, non-terminating pods of any revision, since minReady (or else the expected count) was first met."}
	podsMaxMetric      = framework.MetricInfo{Name: "pods.max", Unit: reports.Count, Better: reports.Lower, Doc: "Most pods at once that were neither finished nor terminating."}
	rolloutsMetric     = framework.MetricInfo{Name: "rollouts", Unit: reports.Count, Better: reports.Neutral, Doc: "Changes of a pod template. For a custom resource: of its spec.template, or else of the Deployments and StatefulSets that it owns."}
	workloadsMetric    = framework.MetricInfo{Name: "workloads", Unit: reports.Count, Better: reports.Neutral, Doc: "Selected workloads that exist at the gather."}
	failedMetric       = framework.MetricInfo{Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Jobs that failed, those deleted since included."}
	misscheduledMetric = framework.MetricInfo{Name: "misscheduled", Unit: reports.Count, Better: reports.Lower, Doc: "DaemonSet pods on nodes that should have none."}
	convergeMetric     = framework.MetricInfo{Name: "converge", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From a workload's creation, or a change of its count or template, until it is complete."}
)

// Metrics declares what Write writes.
func Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{
		expectedMetric, readyMetric, readyMinMetric, podsMaxMetric, rolloutsMetric, workloadsMetric, failedMetric, misscheduledMetric, convergeMetric,
	}
}

// Goal is what one gather waits for and requires.
type Goal struct {
	// Replicas, if set, takes the place of what the workloads ask for together.
	Replicas          *int
	MinReady, MaxPods int
	Timeout           time.Duration
}

// evidence reports whether anything was seen that the counts could be about.
func (t *Tracker) evidence(goal Goal) bool {
	return t.seen > 0 || t.options.Query.Name == "" && goal.Replicas != nil && *goal.Replicas == 0
}

func (t *Tracker) met(goal Goal) bool {
	c := &t.total
	if !t.sources.Whole() || !t.evidence(goal) || c.overdue > 0 {
		return false
	}
	if goal.Replicas == nil || *goal.Replicas == c.expected && c.unknown == 0 {
		return c.incomplete == 0
	}
	return c.ready == *goal.Replicas && c.pods.Active-c.misscheduled == c.ready && c.unobserved+c.failed+c.failing == 0
}

func (t *Tracker) over(goal Goal) bool {
	if t.options.ClusterLoader {
		return t.total.waiting == 0
	}
	// A count that the workloads do not ask for may be a stage on their way, so it is judged when the time is up.
	inTransit := t.expected(goal) != t.total.expected && t.total.unknown == 0
	return t.met(goal) && !inTransit || t.total.failed > 0
}

func (t *Tracker) expected(goal Goal) int {
	if goal.Replicas != nil {
		return *goal.Replicas
	}
	return t.total.expected
}

// Await is the wait for a goal.
func (t *Tracker) Await(goal Goal) fold.Wait {
	return fold.Wait{Timeout: goal.Timeout, Done: func() bool { return t.stopped || t.over(goal) }}
}

// Report writes the figures, and the rules of a goal.
func (t *Tracker) Report(sheet *fold.Sheet, goal Goal) {
	if t.chains != nil {
		sheet = sheet.From(slices.Concat(t.above, t.below, t.chains.readable)...)
		if stale := sheet.Coverage().Stale(); stale != nil {
			sheet.Doubt(stale.Error())
		}
	}
	switch {
	case t.stopped:
		sheet.Doubt("the measurement was stopped")
	case t.evidence(goal):
		t.measure(sheet, goal)
		t.requireLimits(sheet, goal)
		t.requireGoal(sheet, goal)
		t.requireNoneRemoved(sheet)
	case t.options.Query.Name != "":
		sheet.Decide("", reports.Fail, fmt.Sprintf("%s did not appear within %v", t.what(), sheet.Waited(goal.Timeout)))
	case t.options.ClusterLoader:
		sheet.NothingToAwait("no " + t.what() + " was seen")
	default:
		sheet.Doubt("no " + t.what() + " was seen")
	}
}

func (t *Tracker) requireGoal(sheet *fold.Sheet, goal Goal) {
	if t.met(goal) {
		sheet.Decide(readyMetric.Name, reports.Pass, "")
		return
	}
	sheet.Blame(t.Suspects()...)
	explained := func(headline string) string { return strings.Join(append([]string{headline}, t.problems()...), "; ") }
	c, expected := &t.total, t.expected(goal)
	headline := fmt.Sprintf("%d of %d pods are ready", c.ready, expected)
	if !t.over(goal) && goal.Timeout > 0 {
		headline += fmt.Sprintf(" after %v", sheet.Waited(goal.Timeout))
	}
	switch {
	case c.unknown > 0 && goal.Replicas == nil || c.odd > 0 && c.odd == c.incomplete:
		sheet.Doubt(explained("the counts of " + t.what() + " are not known"))
	case c.ready != expected && c.unobserved+c.failed+c.failing+c.overdue == 0:
		// An expectation on ready may accept another count, but not a stale, failed or late workload.
		sheet.Unmet(fold.Exactly(readyMetric.Name, expected), explained(headline))
	default:
		sheet.Decide("", reports.Fail, explained(headline))
	}
}

func (t *Tracker) measure(sheet *fold.Sheet, goal Goal) {
	c, h := &t.total, &t.history
	of := func(info framework.MetricInfo, value int) reports.Metric {
		return info.Of(float64(value), max(h.records, 1))
	}
	if goal.Replicas != nil {
		sheet.Given(of(expectedMetric, *goal.Replicas))
	} else if c.unknown == 0 {
		sheet.Current(of(expectedMetric, c.expected))
	}
	sheet.Current(of(readyMetric, c.ready))
	if lowest, met := h.readyMin(goal.MinReady); met {
		sheet.Min(of(readyMinMetric, lowest))
	}
	sheet.Max(of(podsMaxMetric, h.podsMax))
	sheet.Count(of(rolloutsMetric, t.rollouts))
	sheet.Current(of(workloadsMetric, c.existing))
	if t.source.kind == daemonSet {
		sheet.Current(of(misscheduledMetric, c.misscheduled))
	}
	t.converge.Write(sheet, convergeMetric)
	sheet.Series(readyMetric, &h.ready)
	sheet.Series(expectedMetric, &h.expected)
	if _, _, abandoned := t.converge.Counts(); abandoned > 0 {
		sheet.Notef("workloads deleted before they were complete: %d", abandoned)
	}
}

func (t *Tracker) requireLimits(sheet *fold.Sheet, goal Goal) {
	first := map[string]string{}
	for _, v := range t.history.breaches.Name(sheet) {
		first[v.Kind] = cmp.Or(first[v.Kind], fmt.Sprintf("the first breach lasted %s, with %s", reports.Seconds.Format(v.Seconds), v.Detail))
	}
	if goal.MinReady > 0 && sheet.Has(readyMinMetric.Name) {
		sheet.Require(fold.AtLeast(readyMinMetric.Name, goal.MinReady), first["minReady"])
	} else if goal.MinReady > 0 {
		// Had it been met unseen, the fall back below it would be a breach too.
		sheet.Unmet(fold.AtLeast(readyMinMetric.Name, goal.MinReady), fmt.Sprintf("minReady %d was never met", goal.MinReady))
	}
	if goal.MaxPods > 0 {
		sheet.Require(fold.AtMost(podsMaxMetric.Name, goal.MaxPods), first["maxPods"])
	}
}

// Status is the tracker's present state.
type Status struct {
	Workloads, Expected, Ready int
	Observed, Met, Hopeless    bool
	Problems, Changes          []string
}

// Status reads the present state.
func (t *Tracker) Status(goal Goal) Status {
	c := &t.total
	status := Status{
		Workloads: c.existing, Expected: t.expected(goal), Ready: c.ready,
		Observed: c.unobserved == 0 && t.sources.Whole(), Met: t.met(goal), Hopeless: c.failed > 0, Problems: t.problems(),
	}
	if c.unknown > 0 && goal.Replicas == nil {
		status.Expected = -1
	}
	for _, change := range t.history.changes {
		status.Changes = append(status.Changes, reports.Seconds.Format(t.sources.Now().Sub(change.at).Seconds())+" ago: "+change.String())
	}
	return status
}
