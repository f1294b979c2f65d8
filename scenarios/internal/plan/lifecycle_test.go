package plan

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// spell lists the operations of calls, each gather with its expectations.
func spell(calls []*Call) string {
	var words []string
	for _, call := range calls {
		for _, operation := range call.Operations {
			word := string(operation.Kind) + ":" + operation.Measurement.Identifier
			if len(operation.Expect) > 0 {
				word += fmt.Sprint(operation.Expect)
			}
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// spellRun is spell for all that a complete run does. A bar stands before each of the two lists of final gathers.
func spellRun(s *Scenario) string {
	parts := []string{spell(s.Starts)}
	for _, step := range s.Steps {
		parts = append(parts, spell(step.Calls))
	}
	parts = append(parts, "|", spell(s.FinalGathers))
	for _, step := range s.Teardown {
		parts = append(parts, spell(step.Calls))
	}
	parts = append(parts, "|", spell(s.TeardownGathers))
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func latency(action, more string) string {
	return "- measurements: [{method: Latency, identifier: a, action: " + action + more + "}]\n"
}

func TestThePlanHoldsEveryOperation(t *testing.T) {
	t.Parallel()
	const (
		limit    = ", expect: valid > 0"
		topLevel = "measurements: [{method: Latency, identifier: a, expect: valid > 1}]\n"
	)
	start, gather, stop := latency(Start, ""), latency(Gather, ""), latency(Stop, "")
	for name, c := range map[string]struct{ file, want string }{
		"one call":                 {strict + "steps:\n- measurements: [{method: Count}]", "start:Count gather:Count close:Count | |"},
		"a first gather starts":    {strict + "steps:\n- measurements: [{method: Count, action: gather}]", "start:Count gather:Count | |"},
		"a pair":                   {strict + "steps:\n" + start + start + gather, "start:a gather:a | |"},
		"no gather, strict":        {strict + "steps:\n" + start, "start:a | gather:a |"},
		"no gather, not strict":    {"steps:\n" + start, "start:a | |"},
		"no gather, but a limit":   {"steps:\n" + latency(Start, limit), "start:a | gather:a[valid > 0] |"},
		"a stop judges the limit":  {strict + "steps:\n" + latency(Start, limit) + stop, "start:a gather:a[valid > 0] act:a close:a | |"},
		"a limit after the gather": {strict + "steps:\n" + start + gather + latency(Start, limit), "start:a gather:a | gather:a[valid > 0] |"},
		"top-level":                {strict + topLevel + "steps:\n" + gather, "start:a gather:a | gather:a[valid > 1] |"},
		"top-level, stopped": {
			strict + topLevel + "steps:\n" + gather + stop, "start:a gather:a gather:a[valid > 1] act:a close:a | |",
		},
		"gathered in teardown": {strict + "steps:\n" + start + "teardown:\n" + gather, "start:a | gather:a |"},
		"stopped in teardown": {
			strict + "steps:\n" + latency(Start, limit) + "teardown:\n" + stop, "start:a | gather:a[valid > 0] act:a close:a |",
		},
		"started in teardown": {strict + nap + "teardown:\n" + start, "| start:a | gather:a"},
		"skipped":             {"steps:\n- measurements: [{method: Cloud, action: start}]", "start:Cloud | gather:Cloud |"},
	} {
		if got := spellRun(files{"s.yaml": c.file}.mustLoad(t, Options{})); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestARunThatEndsEarlyGathersWhatLaterStepsWouldHave(t *testing.T) {
	t.Parallel()
	s := files{"s.yaml": "steps:\n" + latency(Start, "") + latency(Gather, "") + latency(Gather, "") + "- sleep: 1s"}.mustLoad(t, Options{})
	for stepsRun, want := range map[int]string{1: "gather:a", 2: "gather:a", 3: "", 4: ""} {
		same(t, want, spell(s.GathersAfter(stepsRun)))
	}
}

func TestAGatherThatAsksForOtherEvidenceIsRefusedAtLoad(t *testing.T) {
	t.Parallel()
	_, err := files{"s.yaml": strict + "steps:\n" + latency(Start, "") + latency(Gather, ", params: {labelSelector: a=b}")}.load(t, Options{})
	NewWithT(t).Expect(err).To(MatchError(MatchRegexp(`s.yaml:4: .*labelSelector cannot change`)))
}

func TestAGatherKnowsWhetherItHasAWindow(t *testing.T) {
	t.Parallel()
	const topLevel, wait = "measurements: [{method: Count}]\n", "- measurements: [{method: Wait}]\n"
	start, gather := latency(Start, ""), latency(Gather, "")
	for file, want := range map[string]bool{
		"steps:\n- measurements: [{method: Count}]":                               false,
		"steps:\n- sleep: 1s\n- measurements: [{method: Count, action: gather}]":  false,
		"steps:\n" + start + gather:                                               false,
		"steps:\n" + start + "- sleep: 1s\n" + gather:                             true,
		"steps:\n" + start + "- sleep: 0s\n" + gather:                             false,
		"steps:\n" + start + wait + gather:                                        true,
		"steps:\n" + start + strings.Replace(gather, "[", "[{method: Wait}, ", 1): true,
		topLevel:                           false,
		topLevel + "teardown: [sleep: 1s]": false,
		topLevel + nap:                     true,
	} {
		s := files{"s.yaml": strict + file}.mustLoad(t, Options{})
		var last Operation
		for _, call := range append(s.Calls(), s.FinalGathers...) {
			for _, operation := range call.Operations {
				if operation.Kind == OpGather {
					last = operation
				}
			}
		}
		if last.JustStarted == want {
			t.Errorf("%q: the last gather has a window: %v", file, !want)
		}
	}
}
