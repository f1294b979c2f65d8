package reports

import "testing"

func TestAResultIsLeftOutOfTheRunsReasonOnlyIfItsStepTellsOfIt(t *testing.T) {
	report := Report{
		Steps: []Step{{Name: "wait", Verdict: Fail, Reason: "web: 10 pods"}, {Name: "look", Verdict: Pass}},
		Measurements: []Result{
			{Identifier: "web", Verdict: Fail, Reason: "10 pods", Step: 1},
			{Identifier: "b", Verdict: Fail, Reason: "10"}, // its text is a part of the step's, but it is another result
			{Identifier: "db", Verdict: Fail, Reason: "late", Step: 2},
		},
	}
	want := Finding{Fail, `step "wait": web: 10 pods; b: 10; db: late`}
	if got := report.Judge(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
