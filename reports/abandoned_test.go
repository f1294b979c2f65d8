package reports_test

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAnAbandonedWaitRaisesPercentilesAndNeverLowersThem(t *testing.T) {
	var s reports.Samples
	s.Add(1)
	for range 1000 {
		s.AddAbandoned(0.01)
	}
	check := func(want string) {
		t.Helper()
		var r reports.Result
		r.AddSamples(reports.Metric{Name: "wait", Unit: reports.Seconds}, &s)
		if p50, _ := r.Metric("wait.p50"); p50.Text() != want || p50.Samples != 1 {
			t.Errorf("p50 is %s of %d samples, want %s of 1", p50.Text(), p50.Samples, want)
		}
	}
	check("1s")
	for range 9 {
		s.AddAbandoned(6)
	}
	check("6s")
}

func TestABoundOnTheGoodSideLeavesTheDefaultRule(t *testing.T) {
	for line, want := range map[string]reports.Verdict{
		"ready <= 5": reports.Fail,
		"ready != 7": reports.Fail,
		"ready <= 1": reports.Pass, // it contradicts the default, so it was meant in its place
		"ready == 0": reports.Pass,
		"ready >= 0": reports.Pass,
	} {
		var r reports.Result
		r.Add(reports.Metric{Name: "ready", Unit: reports.Count, Better: reports.Higher})
		rule := reports.NewExpectation("ready", nil, reports.Exactly, 2, "").Check(r.Metrics)
		rule.Default = true
		r.AddCheck(rule)
		expectation, err := reports.ParseExpectation(line)
		if err != nil {
			t.Fatal(err)
		}
		r.Expect(expectation)
		if r.Verdict != want {
			t.Errorf("%s: %s, want %s", line, r.Verdict, want)
		}
	}
}
