package runner_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// claimed checks the limits in a report, each as its text and then met, waived or unmet.
func (b *bench) claimed(report *reports.Report, want ...string) {
	b.Helper()
	var got []string
	for _, claim := range report.Claims {
		state := "unmet"
		if claim.Met {
			state = "met"
		} else if claim.Waived {
			state = "waived"
		}
		got = append(got, claim.What+" "+state)
		b.mentions(claim.At, "scenario.yaml:")
	}
	if strings.Join(got, "; ") != strings.Join(want, "; ") {
		b.Errorf("the claims are %q, want %q", got, want)
	}
}

func TestALimitIsMetOnlyByBeingJudged(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	b.claimed(b.run(head+`steps:
- measurements: [{method: Echo, identifier: holds, expect: value == 0}]
- measurements: [{method: Echo, identifier: broken, expect: value == 1}]
- measurements: [{method: Echo, identifier: unreached, expect: value == 0}]
`, reports.Fail), "Echo holds: value == 0 met", "Echo broken: value == 1 met", "Echo unreached: value == 0 unmet")
}

func TestASkippedLimitIsUnmetUnlessItIsAllowed(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	b.methods = append(b.methods, framework.Method{Name: "Probed", Skip: "it needs probe pods", OnlyWithPrometheus: true})
	beside := func(call string) string { return "steps:\n- measurements: [{method: Echo}, {method: " + call + "}]\n" }
	const threshold = ", params: {threshold: 1s}"

	b.claimed(b.run(head+beside("Absent"), reports.Pass))
	b.claimed(b.run(head+beside("Absent"+threshold), reports.Inconclusive, "--allow-skip Absent"), "Absent: its limits unmet")
	b.run(lax+beside("Absent"+threshold), reports.Inconclusive, "--allow-skip Absent")
	b.run(head+beside("Absent, action: start, expect: lag < 1s"), reports.Inconclusive, "lag < 1s")
	b.run(head+beside("Echo, identifier: part, params: {break: part}"), reports.Inconclusive, "it cannot be read")

	// ClusterLoader2 itself skips this one without a Prometheus, but it knows nothing of expect.
	b.claimed(b.run(lax+beside("Probed"+threshold), reports.Pass), "Probed: its limits waived")
	b.run(lax+beside("Probed, expect: lag < 1s"), reports.Inconclusive)
	b.run(head+beside("Probed"+threshold), reports.Inconclusive)
	b.options.PrometheusURL = "http://127.0.0.1:0"
	b.run(lax+beside("Probed"+threshold), reports.Inconclusive)

	b.options.AllowSkip = []string{"Absent"}
	b.claimed(b.run(head+beside("Absent"+threshold), reports.Pass), "Absent: its limits waived")
}

func TestAnExpectationIsJudgedBesideAWrittenLimit(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir, b.options.Record = t.TempDir(), "on"
	b.write("web.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: pause}]}}}}`)
	b.run(head+`measurements: [{method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, maxPods: 1}, expect: pods.max <= 5}]
steps: [apply: {path: web.yaml}]
`, reports.Fail, "pods.max <= 1")

	replayed, err := scenarios.Replay(t.Context(), b.options.ReportDir, scenarios.ReplayOptions{})
	b.must(err)
	if replayed.Verdict != reports.Fail {
		t.Errorf("the replay gave %s: %s", replayed.Verdict, replayed.Reason)
	}
}
