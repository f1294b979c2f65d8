package runner

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// rules are what a scenario and its flags ask of a run, beyond steps and results that pass.
type rules struct {
	failOnSkip bool
	// skips include the parts of measurements, which have no result of their own.
	skips []plan.Skip
	// asked says that the scenario calls a measurement of a cluster, so that its steps alone are no evidence.
	asked bool
	gates gates
}

func rulesFor(scenario *plan.Scenario, options Options) rules {
	asked := slices.ContainsFunc(scenario.Calls(), func(call *plan.Call) bool { return looksAtCluster(call.Method.Name) })
	return rules{failOnSkip: options.FailOnSkip, skips: scenario.Skips, asked: asked, gates: Gates(scenario, options)}
}

// excuseEmpty passes a wait that had nothing to wait for, as ClusterLoader2 does, if that is all that speaks against it.
func (r *run) excuseEmpty(call *plan.Call, result *reports.Result) {
	if r.plan.Strict || len(call.Expect) > 0 || result.Verdict != reports.Inconclusive || result.Empty == "" || result.Reason != result.Empty {
		return
	}
	r.Warnf("%s passes only as it had nothing to wait for: %s", call, result.Empty)
	result.Verdict, result.Reason, result.Checks = reports.Pass, "", nil
	result.Notes = append(result.Notes, result.Empty)
}

func looksAtCluster(method string) bool { return method != "Sleep" && method != "Timer" }

func (rules rules) judge(report *reports.Report, problems []reports.Finding) reports.Finding {
	findings := slices.Concat(problems, rules.gates.unjudged(report))
	var skipped []string
	measured := false
	for _, result := range report.Measurements {
		if result.Verdict == reports.Skipped || slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return c.Verdict == reports.Skipped }) {
			skipped = append(skipped, result.Method)
		}
		measured = measured || result.Verdict != reports.Skipped && looksAtCluster(result.Method)
	}
	for _, skip := range rules.skips {
		skipped = append(skipped, skip.Method)
	}
	slices.Sort(skipped)
	switch names := strings.Join(slices.Compact(skipped), ", "); {
	case len(skipped) > 0 && rules.failOnSkip:
		findings = append(findings, reports.Finding{Verdict: reports.Fail, Reason: "skips count as failures, and these were skipped in whole or part: " + names})
	case len(skipped) > 0 && !measured:
		findings = append(findings, reports.Finding{Verdict: reports.Inconclusive, Reason: "nothing was measured, and these were skipped: " + names})
	}
	report.Findings = findings
	outcome := report.Outcome(findings...)
	if outcome.Verdict == reports.Pass && rules.asked && !measured {
		outcome = reports.Finding{Verdict: reports.Inconclusive, Reason: "nothing was measured: the scenario starts measurements, but gathers none"}
		report.Findings = append(findings, outcome)
	}
	if report.Run.Interrupted && outcome.Verdict == reports.Fail {
		outcome.Reason += "; " + problems[0].Reason
	}
	return outcome
}
