package workloads

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	expectedMetric = framework.MetricInfo{
		Name: "expected", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Pods that the workloads ask for, or the replicas param.",
	}
	readyMetric = framework.MetricInfo{
		Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Ready, non-terminating pods of the current revision, at the gather.",
	}
	readyMinMetric = framework.MetricInfo{
		Name: "ready.min", Unit: reports.Count, Better: reports.Higher,
		Doc: "Fewest Ready, non-terminating pods of any revision, since minReady (or else the expected count) was first " +
			"met.",
	}
	podsMaxMetric = framework.MetricInfo{
		Name: "pods.max", Unit: reports.Count, Better: reports.Lower,
		Doc: "Most pods at once that were neither finished nor terminating.",
	}
	rolloutsMetric = framework.MetricInfo{
		Name: "rollouts", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Changes of a pod template. For a custom resource, changes of its spec.template, " +
			"or else of the templates of its Deployments and StatefulSets.",
	}
	workloadsMetric = framework.MetricInfo{
		Name: "workloads", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Selected workloads that exist at the gather.",
	}
	failedMetric = framework.MetricInfo{
		Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Jobs that failed or can no longer succeed, those deleted since included.",
	}
	misscheduledMetric = framework.MetricInfo{
		Name: "misscheduled", Unit: reports.Count, Better: reports.Lower,
		Doc: "DaemonSet pods on nodes that should have none.",
	}
	convergeMetric = framework.MetricInfo{
		Name: "converge", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a workload's creation, or a change of its count or template, until it is complete.",
	}
)

// Metrics declares what [Tracker.Report] writes.
func Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{
		expectedMetric, readyMetric, readyMinMetric, podsMaxMetric, rolloutsMetric,
		workloadsMetric, failedMetric, misscheduledMetric, convergeMetric,
	}
}

// report writes the sheet of one gather.
type report struct {
	goalCheck
	sheet         *fold.Sheet
	workloadWatch *fold.Source
}

func (r report) write() {
	switch {
	case r.stopped:
		r.sheet.Doubt("the measurement was stopped")
	case r.hasEvidence():
		r.writeFigures()
		r.requireLimits()
		r.requireGoal()
		r.writeFailedJobs()
		r.requireNoDeletedFailure()
	case r.options.Query.Name != "":
		r.sheet.Decide("", reports.Fail, fmt.Sprintf("%s did not appear within %v", r.describe(), r.sheet.Waited(r.goal.Timeout)))
	case r.options.ClusterLoader:
		r.sheet.NothingToAwait("no " + r.describe() + " was seen")
	default:
		r.sheet.Doubt("no " + r.describe() + " was seen")
	}
}

func (r report) writeFigures() {
	sheet, total := r.sheet, &r.total
	figure := func(info framework.MetricInfo, value int) reports.Metric {
		return info.Of(float64(value), max(r.history.records, 1))
	}
	if r.goal.Replicas != nil {
		sheet.Given(figure(expectedMetric, *r.goal.Replicas))
	} else if total.unknown == 0 {
		sheet.Current(figure(expectedMetric, total.expected))
	}
	sheet.Current(figure(readyMetric, total.ready))
	if lowest, met := r.history.readyMin(r.goal.MinReady); met {
		sheet.Min(figure(readyMinMetric, lowest))
	}
	sheet.Max(figure(podsMaxMetric, r.history.podsMax))
	sheet.Count(figure(rolloutsMetric, r.rollouts))
	sheet.Current(figure(workloadsMetric, total.existing))
	if r.info.kind == daemonSet {
		sheet.Current(figure(misscheduledMetric, total.misscheduled))
	}
	r.converge.Write(sheet, convergeMetric)
	sheet.Series(readyMetric, &r.history.ready)
	sheet.Series(expectedMetric, &r.history.expected)
	if _, _, abandoned := r.converge.Counts(); abandoned > 0 {
		sheet.Notef("workloads deleted before they were complete: %d", abandoned)
	}
}

func (r report) requireLimits() {
	firstBreach := map[string]string{}
	for _, breach := range r.history.breaches.Name(r.sheet) {
		text := fmt.Sprintf("the first breach lasted %s, with %s", reports.Seconds.Format(breach.Seconds), breach.Detail)
		firstBreach[breach.Kind] = cmp.Or(firstBreach[breach.Kind], text)
	}
	if r.goal.MinReady > 0 {
		rule := fold.AtLeast(readyMinMetric.Name, r.goal.MinReady)
		if r.sheet.Has(readyMinMetric.Name) {
			r.sheet.Require(rule, firstBreach[minReadyLimit])
		} else {
			// A gap changes nothing here: had the limit been met unseen, the fall back below it would be a breach too.
			r.sheet.Unmet(rule, fmt.Sprintf("minReady %d was never met", r.goal.MinReady))
		}
	}
	if r.goal.MaxPods > 0 {
		r.sheet.Require(fold.AtMost(podsMaxMetric.Name, r.goal.MaxPods), firstBreach[maxPodsLimit])
	}
}

func (r report) requireGoal() {
	if r.met() {
		r.sheet.Decide(readyMetric.Name, reports.Pass, "")
		return
	}
	r.sheet.Blame(r.suspects()...)
	withProblems := func(headline string) string { return strings.Join(append([]string{headline}, r.problems()...), "; ") }
	total := &r.total
	headline := fmt.Sprintf("%d of %d pods are ready", total.ready, r.expected())
	if !r.waitIsOver() && r.goal.Timeout > 0 {
		headline += fmt.Sprintf(" after %v", r.sheet.Waited(r.goal.Timeout))
	}
	onlyUndatable := total.undatable > 0 && total.undatable == total.incomplete
	onlyCountIsWrong := total.ready != r.expected() && total.unobserved+total.failed+total.overdue == 0
	switch {
	case r.countUnknown() || onlyUndatable:
		r.sheet.Doubt(withProblems("the counts of " + r.describe() + " are not known"))
	case onlyCountIsWrong:
		// An expectation on ready may accept another count, but not a stale, failed or late workload.
		r.sheet.Unmet(fold.Exactly(readyMetric.Name, r.expected()), withProblems(headline))
	default:
		r.sheet.Decide("", reports.Fail, withProblems(headline))
	}
}

func (r report) writeFailedJobs() {
	if r.info.kind != job {
		return
	}
	count := r.total.failed + len(r.deletedFailures)
	failed := failedMetric.Of(float64(count), max(r.seen, 1))
	// Jobs come and go by themselves, so a gap can hide one that failed. A gap hides nothing of a named Job that still exists.
	namedJobExists := r.single() && r.total.existing > 0
	if r.options.ClusterLoader || namedJobExists {
		r.sheet.Current(failed)
	} else {
		r.sheet.From(r.workloadWatch).Count(failed)
	}
	if count == 0 {
		r.sheet.Require(fold.Exactly(failedMetric.Name, 0), "")
	}
}

func (r report) requireNoDeletedFailure() {
	if len(r.deletedFailures) == 0 {
		return
	}
	first := r.deletedFailures[0]
	reason := fmt.Sprintf("%s %s was deleted, but had failed: %s",
		r.info.name, fold.Name(first.name.Namespace, first.name.Name), strings.TrimPrefix(first.why, jobFailedPrefix))
	if others := len(r.deletedFailures) - 1; others > 0 {
		reason += fmt.Sprintf("; others deleted after a failure: %d", others)
	}
	if r.info.kind == job {
		r.sheet.Unmet(fold.Exactly(failedMetric.Name, 0), reason)
	} else {
		r.sheet.Decide("", reports.Fail, reason)
	}
}
