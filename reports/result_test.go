package reports

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func naiveWorst(verdicts []Verdict) Verdict {
	switch {
	case slices.Contains(verdicts, Fail):
		return Fail
	case len(verdicts) == 0 || slices.ContainsFunc(verdicts, func(v Verdict) bool { return v != Pass && v != Skipped }):
		return Inconclusive
	case slices.Contains(verdicts, Pass):
		return Pass
	}
	return Skipped
}

func TestWorstFollowsTheOrderOfVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	all := []Verdict{Pass, Fail, Inconclusive, Skipped, "", "PASS"}
	for range 2000 {
		verdicts := make([]Verdict, random.IntN(5))
		for i := range verdicts {
			verdicts[i] = all[random.IntN(len(all))]
		}
		if got, want := Worst(verdicts...), naiveWorst(verdicts); got != want {
			t.Fatalf("the worst of %q is %s, want %s", verdicts, got, want)
		}
	}
}

func mustExpect(t *testing.T, line string) Expectation {
	t.Helper()
	e, err := ParseExpectation(line)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// require adds a default rule, as a fold does.
func require(t *testing.T, r *Result, line, detail string) {
	t.Helper()
	judgement := mustExpect(t, line).Judge(r.Metrics)
	judgement.Default, judgement.Reason.Detail = true, detail
	r.AddCheck(judgement.Check())
}

func TestTheVerdictIsTheWorstOfTheRulesThatStand(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 14))
	// Metric a is 1, b lies from 0 to 2, and c was not measured.
	rule := func() (metric, line string, verdict Verdict) {
		which, limit := random.IntN(3), random.IntN(4)
		verdicts := [][]Verdict{{Fail, Fail, Pass, Pass}, {Fail, Inconclusive, Inconclusive, Pass}, slices.Repeat([]Verdict{Inconclusive}, 4)}
		metric = "abc"[which : which+1]
		return metric, fmt.Sprintf("%s < %d", metric, limit), verdicts[which][limit]
	}
	for range 5000 {
		var r Result
		r.Add(Metric{Name: "a", Value: 1}, Metric{Name: "b", Value: 1}.Between(0, 2))
		defaults := map[string][]Verdict{}
		for range 1 + random.IntN(4) {
			metric, line, verdict := rule()
			switch random.IntN(6) {
			case 0:
				metric, verdict = "", Inconclusive
				r.Doubt("blind")
			case 1:
				r.Decide(metric, verdict, "decided")
			default:
				require(t, &r, line, "detail")
			}
			defaults[metric] = append(defaults[metric], verdict)
		}
		var standing []Verdict
		for range random.IntN(3) {
			metric, line, verdict := rule()
			r.Expect(mustExpect(t, line))
			delete(defaults, metric)
			standing = append(standing, verdict)
		}
		for _, verdicts := range defaults {
			standing = append(standing, verdicts...)
		}
		if want := naiveWorst(standing); r.Verdict != want || (r.Reason == "") != (want == Pass) {
			t.Fatalf("got %s (%q), want %s, from %+v", r.Verdict, r.Reason, want, r.Checks)
		}
	}
}

func TestAVerdictSetByHandSurvivesLaterRules(t *testing.T) {
	for _, verdict := range []Verdict{Fail, Inconclusive, Skipped} {
		r := Result{Verdict: verdict, Reason: "by hand"}
		r.Add(Metric{Name: "a", Value: 1})
		r.Expect(mustExpect(t, "a == 1"))
		if r.Verdict != verdict || r.Reason != "by hand" {
			t.Errorf("%s became %s (%q)", verdict, r.Verdict, r.Reason)
		}
	}
}

func TestAFilteredExpectationLeavesTheRuleOnOtherLabels(t *testing.T) {
	var r Result
	r.Add(Metric{Name: "a", Value: 1, Labels: map[string]string{"k": "x"}}, Metric{Name: "a", Value: 1, Labels: map[string]string{"k": "y"}})
	require(t, &r, "a == 0", "")
	copied := r
	if r.Expect(mustExpect(t, "a{k=x} <= 1")); r.Verdict != Fail {
		t.Errorf("allowing one label gave %s", r.Verdict)
	}
	if r.Expect(mustExpect(t, "a <= 1")); r.Verdict != Pass {
		t.Errorf("allowing all labels gave %s: %s", r.Verdict, r.Reason)
	}
	if copied.Checks[0].Expect != "a == 0" {
		t.Errorf("a copy of the result changed: %+v", copied.Checks)
	}
}
