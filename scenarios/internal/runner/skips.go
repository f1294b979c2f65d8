package runner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// skipPolicy says what it means for the verdict that something was not measured.
type skipPolicy struct {
	scenario *plan.Scenario
	options  Options
	// measuresCluster says that the scenario calls a measurement of a cluster, so that its steps alone are no evidence.
	measuresCluster bool
	// offline has the methods that look at no cluster.
	offline map[string]bool
	// limited has the measurements with a limit. Their keys name no cluster.
	limited map[plan.Key]bool
}

func newSkipPolicy(scenario *plan.Scenario, options Options) skipPolicy {
	p := skipPolicy{scenario: scenario, options: options, offline: map[string]bool{}, limited: map[plan.Key]bool{}}
	for _, call := range scenario.Calls() {
		p.offline[call.Method.Name] = call.Method.Offline
		p.measuresCluster = p.measuresCluster || !call.Method.Offline
		if call.HasLimit() {
			p.limited[plan.Key{Method: call.Method.Name, Identifier: call.Identifier}] = true
		}
	}
	return p
}

// mustJudge reports whether the run is inconclusive if a limit of that method is skipped.
func (p skipPolicy) mustJudge(method string) bool {
	hasPrometheus := p.options.Prometheus || p.options.PrometheusURL != ""
	return hasPrometheus && !slices.Contains(p.options.AllowSkip, method)
}

func (p skipPolicy) hasLimit(method, identifier string) bool {
	return p.limited[plan.Key{Method: method, Identifier: identifier}]
}

// findings returns what the report's skips, or its lack of results, count for.
func (p skipPolicy) findings(report *reports.Report) []reports.Finding {
	findings := p.unjudgedLimits(report)
	skipped := strings.Join(p.skippedMethods(report), ", ")
	measured := slices.ContainsFunc(report.Measurements, func(result reports.Result) bool {
		return result.Verdict != reports.Skipped && !p.offline[result.Method]
	})
	var found reports.Finding
	switch {
	case skipped != "" && p.options.FailOnSkip:
		found = reports.Finding{Verdict: reports.Fail, Reason: "skips count as failures, and these were skipped in whole or part: " + skipped}
	case skipped != "" && !measured:
		found = reports.Finding{Verdict: reports.Inconclusive, Reason: "nothing was measured, and these were skipped: " + skipped}
	case p.measuresCluster && !measured && report.Judge().Verdict == reports.Pass: // any other verdict has its own reason
		found = reports.Finding{Verdict: reports.Inconclusive, Reason: "nothing was measured: the scenario starts measurements, but gathers none"}
	default:
		return findings
	}
	return append(findings, found)
}

// skippedMethods includes those of which only a part is skipped.
func (p skipPolicy) skippedMethods(report *reports.Report) []string {
	var methods []string
	for _, result := range report.Measurements {
		skippedInPart := slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return c.Verdict == reports.Skipped })
		if result.Verdict == reports.Skipped || skippedInPart {
			methods = append(methods, result.Method)
		}
	}
	for _, skip := range p.scenario.Skips {
		methods = append(methods, skip.Method)
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}

func (p skipPolicy) unjudgedLimits(report *reports.Report) []reports.Finding {
	var names, methods []string
	for _, result := range report.Measurements {
		reason := result.Reason
		part, inPart := unjudgedPart(result)
		if inPart {
			reason = part.Reason
		}
		whole := result.Verdict == reports.Skipped && p.hasLimit(result.Method, result.Identifier)
		if (inPart || whole) && p.mustJudge(result.Method) {
			names = append(names, fmt.Sprintf("%s (%s)", result.Identifier, reason))
			methods = append(methods, result.Method)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(methods)
	reason := fmt.Sprintf("Prometheus was asked for, but limits could not be judged: %s; --allow-skip %s accepts that",
		wording.Some(names, 3, ", "), strings.Join(slices.Compact(methods), ","))
	return []reports.Finding{{Verdict: reports.Inconclusive, Reason: reason}}
}

// ForeseenSkips describes what a run with these options will not measure, and marks the skips that make it inconclusive.
func ForeseenSkips(scenario *plan.Scenario, options Options) []string {
	policy := newSkipPolicy(scenario, options)
	var lines []string
	for _, skip := range scenario.Skips {
		line := skip.String()
		limited := skip.HasLimit || policy.hasLimit(skip.Method, skip.Identifier)
		if limited && policy.mustJudge(skip.Method) {
			line += "; it has a limit, so the run is inconclusive without --allow-skip " + skip.Method
		}
		lines = append(lines, line)
	}
	listed := map[string]bool{}
	for _, call := range scenario.Calls() {
		skip := plan.Skip{At: call.At, Method: call.Method.Name, Identifier: call.Identifier}
		skip.Reason = policy.whyQueriesAreSkipped(call)
		if skip.Reason != "" && !listed[call.String()] {
			listed[call.String()] = true
			lines = append(lines, skip.String())
		}
	}
	return lines
}

// whyQueriesAreSkipped is empty if the call has no queries, or if they can be answered.
func (p skipPolicy) whyQueriesAreSkipped(call *plan.Call) string {
	needs := call.Needs
	switch {
	case len(needs.Queries) == 0 || p.options.PrometheusURL != "":
		return ""
	case !p.options.Prometheus:
		return "the run has no Prometheus: give --prometheus or --prometheus-url"
	case len(needs.KubeStateSeries) > 0 && len(p.scenario.Monitors) == 0 && !startsProcess(p.scenario):
		return "no monitor names kube-state-metrics, so its queries cannot read " + strings.Join(needs.KubeStateSeries, ", ")
	}
	return ""
}

func startsProcess(scenario *plan.Scenario) bool {
	return slices.ContainsFunc(scenario.AllSteps(), func(step *plan.Step) bool {
		_, ok := step.Action.(*steps.Process)
		return ok
	})
}

// unjudgedPart returns a skipped part that has a limit. An expectation that names no query is a limit on the skipped ones too.
func unjudgedPart(result reports.Result) (reports.Check, bool) {
	onAll := slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return !c.Default && !strings.Contains(c.Expect, "query=") })
	for _, check := range result.Checks {
		if check.Verdict == reports.Skipped && (check.Metric != "" || onAll) {
			return check, true
		}
	}
	return reports.Check{}, false
}
