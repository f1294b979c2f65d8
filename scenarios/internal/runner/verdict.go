package runner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/format"
)

const mostReasons = 3

// finding is a verdict with its reason.
type finding struct {
	verdict reports.Verdict
	reason  string
}

// rules turn a run's steps and results into its verdict.
type rules struct {
	failOnSkip bool
	// skips include the parts of measurements, which have no result of their own.
	skips []format.Skip
	// asked says that the scenario calls a measurement of a cluster, so that its steps alone are no evidence.
	asked bool
}

func rulesFor(plan *format.Scenario, options Options) rules {
	calls := slices.Clone(plan.Measurements)
	for _, step := range plan.AllSteps() {
		calls = append(calls, step.Measurements...)
	}
	asked := slices.ContainsFunc(calls, func(call *format.Call) bool { return looksAtCluster(call.Method.Name) })
	return rules{failOnSkip: options.FailOnSkip, skips: plan.Skips, asked: asked}
}

func looksAtCluster(method string) bool { return method != "Sleep" && method != "Timer" }

func (rules rules) judge(report *reports.Report, problems []finding) finding {
	findings := slices.Clone(problems)
	for _, step := range report.Steps {
		findings = append(findings, finding{step.Verdict, fmt.Sprintf("step %q: %s", step.Name, step.Reason)})
	}
	var skipped []string
	measured := false
	for _, result := range report.Measurements {
		if found := findingOf(result); !slices.ContainsFunc(findings, found.within) {
			findings = append(findings, found)
		}
		if result.Verdict == reports.Skipped {
			skipped = append(skipped, result.Method)
		} else if looksAtCluster(result.Method) {
			measured = true
		}
	}
	for _, skip := range rules.skips {
		skipped = append(skipped, skip.Method)
	}
	slices.Sort(skipped)
	switch names := strings.Join(slices.Compact(skipped), ", "); {
	case len(skipped) > 0 && rules.failOnSkip:
		findings = append(findings, finding{reports.Fail, "skips count as failures, and these were skipped in whole or part: " + names})
	case len(skipped) > 0 && !measured:
		findings = append(findings, finding{reports.Inconclusive, "nothing was measured, and these were skipped: " + names})
	}
	outcome := worstOf(findings)
	if len(findings) == 0 || outcome.verdict == reports.Skipped {
		return finding{reports.Inconclusive, "nothing was done, and nothing was measured"}
	}
	if outcome.verdict == reports.Pass && rules.asked && !measured {
		return finding{reports.Inconclusive, "nothing was measured: the scenario starts measurements, but gathers none"}
	}
	if report.Run.Interrupted && outcome.verdict == reports.Fail {
		outcome.reason += "; " + problems[0].reason
	}
	return outcome
}

// within reports whether another finding, such as a step's, already says what this one does.
func (f finding) within(other finding) bool {
	return other.verdict == f.verdict && strings.Contains(other.reason, f.reason)
}

func findingOf(result reports.Result) finding {
	return finding{result.Verdict, result.Identifier + ": " + result.Reason}
}

// worstOf returns the worst verdict, with the first few reasons for it.
func worstOf(findings []finding) finding {
	verdicts := make([]reports.Verdict, len(findings))
	for i, f := range findings {
		verdicts[i] = f.verdict
	}
	worst := reports.Worst(verdicts...)
	var reasons []string
	for _, f := range findings {
		if worst != reports.Pass && f.verdict == worst {
			reasons = append(reasons, f.reason)
		}
	}
	if more := len(reasons) - mostReasons; more > 0 {
		reasons = append(reasons[:mostReasons], fmt.Sprintf("and %d more", more))
	}
	return finding{worst, strings.Join(reasons, "; ")}
}
