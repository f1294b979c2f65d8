package expect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/gomega/format"
	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/store"
)

const linesShown = 5

// measured is the subject of a resultMatcher: a result, or a whole report. A lone result is a report of one measurement.
type measured struct {
	name   string
	report *reports.Report
	lone   bool
}

func measuredOf(actual any) (measured, bool) {
	switch a := actual.(type) {
	case reports.Result:
		report := &reports.Report{Verdict: a.Verdict, Reason: a.Reason, Measurements: []reports.Result{a}}
		return measured{name: nameOf(a), report: report, lone: true}, true
	case *reports.Result:
		if a != nil {
			return measuredOf(*a)
		}
	case reports.Report:
		return measured{name: "the run of " + a.Run.Scenario, report: &a}, true
	case *reports.Report:
		if a != nil {
			return measuredOf(*a)
		}
	}
	return measured{}, false
}

func nameOf(result reports.Result) string {
	if result.Identifier == "" || result.Identifier == result.Method {
		return cmp.Or(result.Method, "the result")
	}
	return fmt.Sprintf("%s %q", result.Method, result.Identifier)
}

// resultMatcher judges what has been measured, and no longer changes.
type resultMatcher struct {
	name, expected string
	judge          func(measured) finding
}

func (m resultMatcher) Match(actual any) (bool, error) {
	o, ok := measuredOf(actual)
	if !ok {
		return false, fmt.Errorf("%s expects a reports.Result or a *reports.Report. Got:\n%s", m.name, format.Object(actual, 1))
	}
	f := m.judge(o)
	if f.unknown {
		return false, unknownError(f.message(o.name, "to "+m.expected) + "\n" + neither)
	}
	return f.holds, nil
}

func (m resultMatcher) FailureMessage(actual any) string {
	o, _ := measuredOf(actual)
	return m.judge(o).message(o.name, "to "+m.expected)
}

func (m resultMatcher) NegatedFailureMessage(actual any) string {
	o, _ := measuredOf(actual)
	return m.judge(o).message(o.name, "not to "+m.expected)
}

func findingOf(verdict reports.Verdict, found string, details ...string) finding {
	return finding{holds: verdict == reports.Pass, unknown: verdict != reports.Pass && verdict != reports.Fail, found: found, details: details}
}

func first(lines []string) []string {
	if more := len(lines) - linesShown; more > 0 {
		return append(lines[:linesShown:linesShown], fmt.Sprintf("and %d more", more))
	}
	return lines
}

// evidence lists a result's violations and notes.
func evidence(result reports.Result) []string {
	var lines []string
	for _, v := range result.Violations {
		line := fmt.Sprintf("%s: %s for %s", v.Kind, v.Object, reports.Seconds.Format(v.Seconds))
		if !v.Healed {
			line += " so far"
		}
		lines = append(lines, strings.TrimSuffix(line+": "+v.Detail, ": "))
	}
	return append(first(lines), first(result.Notes)...)
}

// Pass succeeds for a result or a report whose verdict is pass, and its negation for one whose verdict is fail.
// An inconclusive or skipped one satisfies neither, and nor does a result with a limit that was skipped.
func Pass() types.GomegaMatcher {
	return resultMatcher{name: "Pass", expected: "pass", judge: func(o measured) finding {
		r := o.report
		var lines []string
		if r.Reason != "" {
			lines = strings.Split(r.Reason, "; ")
		}
		if o.lone {
			if reason, skipped := whatWasSkipped(r.Measurements[0]); skipped && r.Verdict == reports.Pass {
				return findingOf(reports.Inconclusive, "a limit that was skipped", reason)
			}
			lines = append(lines, evidence(r.Measurements[0])...)
		} else {
			var causes []string
			for _, m := range r.Measurements {
				if m.Verdict == r.Verdict && m.Reason != "" && !strings.Contains(r.Reason, m.Reason) {
					causes = append(causes, nameOf(m)+": "+m.Reason)
				}
			}
			lines = append(lines, first(causes)...)
		}
		return findingOf(r.Verdict, "the verdict "+string(cmp.Or(r.Verdict, "missing")), lines...)
	}}
}

// HaveMetric succeeds when a result, or each result of a report, meets an expectation that is written as in a scenario:
// "startup.p99 < 5s", or "availability{cluster=edge} >= 99.9%". A metric that is absent, that rests
// on a stale view, or whose range allows both answers satisfies neither the matcher nor its negation.
func HaveMetric(expectation string) types.GomegaMatcher {
	return resultMatcher{name: "HaveMetric", expected: "have " + expectation, judge: func(o measured) finding {
		parsed, err := reports.ParseExpectation(expectation)
		if err != nil {
			return finding{unknown: true, found: "a mistake in the test: " + err.Error()}
		}
		var metrics []reports.Metric
		var names, doubts, lines []string
		for _, result := range o.report.Measurements {
			relevant := o.lone
			for _, m := range result.Metrics {
				metrics = append(metrics, m)
				names = append(names, m.Name)
				relevant = relevant || m.Name == parsed.Metric()
			}
			if !relevant {
				continue
			}
			lines = append(lines, evidence(result)...)
			if part, skipped := result.SkippedPartUnder(parsed); skipped {
				doubts = append(doubts, part.Reason)
			}
			for _, check := range result.Checks {
				if check.Metric == "" && check.Verdict == reports.Inconclusive {
					doubts = append(doubts, check.Reason)
				}
			}
		}
		check := parsed.Check(metrics)
		switch {
		case len(doubts) > 0:
			return findingOf(reports.Inconclusive, "too little evidence", doubts...)
		case !slices.Contains(names, parsed.Metric()):
			slices.Sort(names)
			return findingOf(reports.Inconclusive, "no such metric", "there are: "+cmp.Or(strings.Join(slices.Compact(names), ", "), "none"))
		case check.Found == "":
			return findingOf(reports.Inconclusive, "no answer: "+check.Reason)
		default:
			return findingOf(check.Verdict, check.Found, lines...)
		}
	}}
}

// NotRegress succeeds when a result or a report is no worse than the stored runs at baseline, a report or a folder of them,
// by the rules of `plimsoll compare`. A lone result is set against the stored ones of its method, identifier and ordinal.
// A policy file, if given, sets the tolerances. A baseline with nothing to compare satisfies neither the matcher nor its negation.
func NotRegress(baseline string, policyFile ...string) types.GomegaMatcher {
	return resultMatcher{name: "NotRegress", expected: "be no worse than " + baseline, judge: func(o measured) finding {
		comparison, err := compareWith(o, baseline, policyFile)
		if err != nil {
			return unreadable(err)
		}
		var lines []string
		for _, problem := range comparison.Problems {
			lines = append(lines, problem.Reason)
		}
		found := map[reports.Verdict]string{reports.Pass: "no regression", reports.Fail: "it worse"}[comparison.Verdict]
		return findingOf(comparison.Verdict, cmp.Or(found, "too little evidence"), first(lines)...)
	}}
}

func compareWith(o measured, baseline string, policyFiles []string) (*compare.Comparison, error) {
	var options compare.Options
	if len(policyFiles) > 1 {
		return nil, fmt.Errorf("NotRegress takes one policy file, not %d", len(policyFiles))
	}
	base, err := store.ReadRuns(baseline)
	if err == nil && len(policyFiles) == 1 {
		options.Policy, err = compare.ReadPolicy(policyFiles[0])
	}
	if err != nil {
		return nil, err
	}
	base, next, _ := compare.Distinct(base, []*reports.Report{o.report})
	if !o.lone {
		return compare.Runs(base, next, options)
	}
	options.Whole = base
	// Each side becomes a run of this one result, with nothing said of how it was run.
	alone := func(result reports.Result) *reports.Report {
		result.Ordinal, result.Cluster = 1, ""
		return merge("", []*reports.Report{{Measurements: []reports.Result{result}}}, nil)
	}
	result := o.report.Measurements[0]
	var same []*reports.Report
	for _, run := range base {
		for _, m := range run.Measurements {
			if m.Method == result.Method && m.Identifier == result.Identifier && m.Cluster == result.Cluster && m.Ordinal == result.Ordinal {
				same = append(same, alone(m))
			}
		}
	}
	if len(same) == 0 {
		return nil, fmt.Errorf("%s has no gather %d of %s", baseline, result.Ordinal, o.name)
	}
	return compare.Runs(same, []*reports.Report{alone(result)}, options)
}
