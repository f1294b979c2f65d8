package runner

import (
	"fmt"
	"slices"
	"strings"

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
}

func newSkipPolicy(scenario *plan.Scenario, options Options) skipPolicy {
	p := skipPolicy{scenario: scenario, options: options, offline: map[string]bool{}}
	for _, call := range scenario.Calls() {
		p.offline[call.Method.Name] = call.Method.Offline
		p.measuresCluster = p.measuresCluster || !call.Method.Offline
	}
	return p
}

// allows reports whether the user lets the limits of a method go unjudged.
func (p skipPolicy) allows(method string) bool { return slices.Contains(p.options.AllowSkip, method) }

// allowsSkipOf also allows what ClusterLoader2 itself would skip: its own limits that need a Prometheus, in a run with none.
func (p skipPolicy) allowsSkipOf(call *plan.Call, limit plan.Limit) bool {
	isTheirs := !p.scenario.Strict && limit.Rule == nil
	needsPrometheus := call.Method.OnlyWithPrometheus || len(call.Needs.Queries) > 0
	hasPrometheus := p.options.Prometheus || p.options.PrometheusURL != ""
	return p.allows(call.Method.Name) || isTheirs && needsPrometheus && !hasPrometheus
}

// losesLimit reports whether the run is inconclusive if the whole of that measurement is skipped.
func (p skipPolicy) losesLimit(method, identifier string) bool {
	for _, call := range slices.Concat(p.scenario.Calls(), p.scenario.FinalGathers, p.scenario.TeardownGathers) {
		mustBeJudged := func(limit plan.Limit) bool { return !p.allowsSkipOf(call, limit) }
		if call.Method.Name == method && call.Identifier == identifier && slices.ContainsFunc(call.Limits(), mustBeJudged) {
			return true
		}
	}
	return false
}

// findings returns what the report's skips, or its lack of results, count for.
func (p skipPolicy) findings(report *reports.Report) []reports.Finding {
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
		return nil
	}
	return []reports.Finding{found}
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

// ForeseenSkips describes what a run with these options will not measure, and marks the skips that make it inconclusive.
func ForeseenSkips(scenario *plan.Scenario, options Options) []string {
	policy := newSkipPolicy(scenario, options)
	var lines []string
	for _, skip := range scenario.Skips {
		losesLimit := skip.Claim != nil && !policy.allows(skip.Method)
		if skip.Whole {
			losesLimit = policy.losesLimit(skip.Method, skip.Identifier)
		}
		lines = append(lines, describeSkip(skip, losesLimit))
	}
	listed := map[string]bool{}
	for _, call := range scenario.Calls() {
		skip := plan.Skip{At: call.At, Method: call.Method.Name, Identifier: call.Identifier}
		skip.Reason = policy.whyQueriesAreSkipped(call)
		if skip.Reason != "" && !listed[call.String()] {
			listed[call.String()] = true
			lines = append(lines, describeSkip(skip, policy.losesLimit(skip.Method, skip.Identifier)))
		}
	}
	return lines
}

func describeSkip(skip plan.Skip, losesLimit bool) string {
	if !losesLimit {
		return skip.String()
	}
	return fmt.Sprintf("%s; it has a limit, so the run is inconclusive without --allow-skip %s", skip, skip.Method)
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
