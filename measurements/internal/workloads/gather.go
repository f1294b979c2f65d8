package workloads

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	expectedMetric     = framework.MetricInfo{Name: "expected", Unit: reports.Count, Better: reports.Neutral, Doc: "Pods that the workloads ask for, or the replicas param."}
	readyMetric        = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Ready, non-terminating pods of the current revision, at the gather."}
	readyMinMetric     = framework.MetricInfo{Name: "ready.min", Unit: reports.Count, Better: reports.Higher, Doc: "Fewest Ready, non-terminating pods of any revision, since minReady (or else the expected count) was first met."}
	podsMaxMetric      = framework.MetricInfo{Name: "pods.max", Unit: reports.Count, Better: reports.Lower, Doc: "Most pods at once that were neither finished nor terminating."}
	rolloutsMetric     = framework.MetricInfo{Name: "rollouts", Unit: reports.Count, Better: reports.Neutral, Doc: "Changes of a pod template. For a custom resource: of its spec.template, or else of the Deployments and StatefulSets that it owns."}
	workloadsMetric    = framework.MetricInfo{Name: "workloads", Unit: reports.Count, Better: reports.Neutral, Doc: "Selected workloads that exist at the gather."}
	misscheduledMetric = framework.MetricInfo{Name: "misscheduled", Unit: reports.Count, Better: reports.Lower, Doc: "DaemonSet pods on nodes that should have none."}
	convergeMetric     = framework.MetricInfo{Name: "converge", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From a workload's creation, or a change of its count or template, until it is complete."}
)

// Metrics declares what Gather reports.
func Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{
		expectedMetric, readyMetric, readyMinMetric, podsMaxMetric, rolloutsMetric, workloadsMetric, misscheduledMetric, convergeMetric,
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
	if len(t.torn) > 0 || !t.evidence(goal) || c.overdue > 0 {
		return false
	}
	if goal.Replicas == nil || *goal.Replicas == c.expected && c.unknown == 0 {
		return c.incomplete == 0
	}
	return c.ready == *goal.Replicas && c.pods.Active-c.misscheduled == c.ready && c.unobserved+c.failed == 0
}

func (t *Tracker) over(goal Goal) bool {
	if t.options.ClusterLoader {
		return len(t.torn) == 0 && t.total.waiting == 0
	}
	// A count that the workloads do not ask for may be a stage on their way, so it is judged when the time is up.
	inTransit := t.expected(goal) != t.total.expected && t.total.unknown == 0
	return t.met(goal) && !inTransit || len(t.torn) == 0 && t.total.failed > 0
}

// Gather waits for the goal, and reports.
func (t *Tracker) Gather(ctx context.Context, method string, goal Goal) reports.Result {
	result := reports.Result{Method: method}
	depth := framework.State
	if goal.MinReady > 0 || goal.MaxPods > 0 {
		depth = framework.History
	}
	var judge func(refusals []string)
	var short []*object
	t.loop.Settle(ctx, depth, goal.Timeout, func() bool { return t.over(goal) }, func(stale error) {
		t.measure(&result, goal, stale)
		t.requireLimits(&result, goal, stale)
		if stale != nil {
			result.Doubt(stale.Error())
			result.Notes = append(result.Notes, t.problems()...)
			return
		}
		judge, short = t.verdict(&result, goal), t.shortOfPods()
	})
	if judge != nil {
		judge(t.refusals(ctx, short))
	}
	return result
}

// verdict reads the state on the loop, and returns what completes the result once the events have been searched.
func (t *Tracker) verdict(result *reports.Result, goal Goal) func(refusals []string) {
	what, c := selection.Describe(t.source.name, t.options.Query), t.total
	switch {
	case t.met(goal):
		result.Decide(readyMetric.Name, reports.Pass, "")
		return nil
	case !t.evidence(goal) && t.options.Query.Name != "":
		result.Decide("", reports.Fail, fmt.Sprintf("%s did not appear within %v", what, goal.Timeout))
		return nil
	case !t.evidence(goal):
		result.Doubt("no " + what + " was seen")
		return nil
	case len(t.torn) > 0 || c.unknown > 0 && goal.Replicas == nil:
		result.Doubt(strings.Join(append([]string{"the counts of " + what + " are not known"}, t.problems()...), "; "))
		return nil
	}
	expected, lines := t.expected(goal), t.problems()
	headline := fmt.Sprintf("%d of %d pods are ready", c.ready, expected)
	if !t.over(goal) {
		headline += fmt.Sprintf(" after %v", goal.Timeout)
	}
	// An expectation on ready may accept another count, but not a stale, failed or late workload.
	var metric string
	if c.ready != expected && c.unobserved+c.failed+c.overdue == 0 {
		metric = readyMetric.Name
	}
	return func(refusals []string) {
		result.Decide(metric, reports.Fail, strings.Join(append(append([]string{headline}, lines...), refusals...), "; "))
	}
}

func (t *Tracker) spells() []reports.BlindSpell {
	return append(t.loop.BlindSpells(), t.earlierSpells...)
}

func (t *Tracker) expected(goal Goal) int {
	if goal.Replicas != nil {
		return *goal.Replicas
	}
	return t.total.expected
}

func (t *Tracker) measure(result *reports.Result, goal Goal, stale error) {
	if !t.evidence(goal) {
		return
	}
	c, h, now, spells := &t.total, &t.history, t.env.Now(), t.spells()
	_, lossy := timing.LongestLoss(spells)
	samples := max(h.records, 1)
	// open gives a count the range that unseen states leave it.
	open := func(info framework.MetricInfo, value int, unseen bool, low, high float64) {
		m := info.Of(float64(value), samples)
		if unseen {
			m = m.Between(low, high)
		}
		result.Add(m)
	}
	inf, gaps := math.Inf(1), lossy || stale != nil
	if c.unknown == 0 || goal.Replicas != nil {
		open(expectedMetric, t.expected(goal), stale != nil && goal.Replicas == nil, 0, inf)
	}
	open(readyMetric, c.ready, stale != nil, 0, inf)
	if lowest, met := h.readyMin(goal.MinReady); met {
		open(readyMinMetric, lowest, gaps, 0, float64(lowest))
	}
	open(podsMaxMetric, h.podsMax, gaps, float64(h.podsMax), inf)
	open(rolloutsMetric, t.rollouts, gaps, float64(t.rollouts), inf)
	open(workloadsMetric, c.existing, stale != nil, 0, inf)
	if t.source.kind == daemonSet {
		open(misscheduledMetric, c.misscheduled, stale != nil, 0, inf)
	}

	converge := t.converge.Clone()
	for _, w := range t.workloads {
		if !w.changed.IsZero() && stale == nil {
			converge.AddUnfinished(now.Sub(w.changed.At).Seconds())
		}
	}
	result.AddSamples(convergeMetric.Like(), converge)
	timing.AllowForUnseen(result, spells, stale)
	result.AddTimeline(readyMetric.Like(), &h.ready, now)
	result.AddTimeline(expectedMetric.Like(), &h.expected, now)
	for _, v := range h.violations {
		v.Object = selection.Describe(t.source.name, t.options.Query)
		if !v.Healed {
			v.Seconds = now.Sub(v.Started).Seconds()
		}
		result.Violations = append(result.Violations, v)
	}
	t.slowest.Note(result)
	if t.abandoned > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("workloads deleted before they were complete: %d", t.abandoned))
	}
}

func (t *Tracker) requireLimits(result *reports.Result, goal Goal, stale error) {
	if !t.evidence(goal) {
		return
	}
	firstBreach := func(kind string) string {
		for _, v := range result.Violations {
			if v.Kind == kind {
				return fmt.Sprintf("the first breach lasted %s, with %s", reports.Seconds.Format(v.Seconds), v.Detail)
			}
		}
		if _, lossy := timing.LongestLoss(t.spells()); lossy {
			return "a watch lost events"
		}
		return ""
	}
	if _, met := t.history.readyMin(goal.MinReady); goal.MinReady > 0 && met {
		result.Require(fmt.Sprintf("%s >= %d", readyMinMetric.Name, goal.MinReady), firstBreach("minReady"))
	} else if goal.MinReady > 0 && stale == nil {
		// Had it been met unseen, the fall back below it would be a breach too.
		result.Decide(readyMinMetric.Name, reports.Fail, fmt.Sprintf("minReady %d was never met", goal.MinReady))
	}
	if goal.MaxPods > 0 {
		result.Require(fmt.Sprintf("%s <= %d", podsMaxMetric.Name, goal.MaxPods), firstBreach("maxPods"))
	}
}

// Status is the tracker's present state.
type Status struct {
	Workloads, Expected, Ready int
	Observed, Met, Hopeless    bool
	Problems, Changes          []string
}

// Status reads the present state without waiting. With confirm it catches up first, and searches the cluster's events.
func (t *Tracker) Status(ctx context.Context, goal Goal, confirm bool) (status Status, err error) {
	var short []*object
	read := func(stale error) {
		c := &t.total
		err, short = stale, t.shortOfPods()
		status = Status{
			Workloads: c.existing, Expected: t.expected(goal), Ready: c.ready,
			Observed: c.unobserved == 0 && len(t.torn) == 0, Met: t.met(goal), Hopeless: c.failed > 0, Problems: t.problems(),
		}
		if c.unknown > 0 && goal.Replicas == nil {
			status.Expected = -1
		}
		for _, change := range t.history.changes {
			age := reports.Seconds.Format(t.env.Now().Sub(change.at).Seconds())
			status.Changes = append(status.Changes, age+" ago: "+change.String())
		}
	}
	if !confirm {
		t.loop.Do(func() { read(nil) })
		return status, nil
	}
	t.loop.Settle(ctx, framework.State, 0, func() bool { return true }, read)
	status.Problems = append(status.Problems, t.refusals(ctx, short)...)
	return status, err
}
