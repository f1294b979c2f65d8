package runner_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

func verdictsOf(report *reports.Report) (steps []string) {
	for _, step := range report.Steps {
		steps = append(steps, fmt.Sprint(step.Name, " ", step.Verdict))
	}
	return steps
}

func TestACommandThatDiesInTheBackgroundEndsTheWaits(t *testing.T) {
	b := newBench(t)
	g := NewWithT(t)
	b.probes["touch"] = func() { b.write("waiting", "") }
	for _, first := range []string{head, strings.TrimPrefix(head, "apiVersion: plimsoll/v1\n")} {
		report := b.run(first+`steps:
- {name: operator, exec: {command: "until [ -e waiting ]; do sleep 0.05; done; rm waiting; exit 7", background: true}}
- name: wait
  measurements:
  - {method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, name: web, timeout: 1h}}
  - {method: Probe, params: {name: touch}}
- {name: later, sleep: 1h}
teardown:
- {name: tidy, sleep: 1ms}
`, reports.Fail, `step "operator"`, "exit status 7")
		g.Expect(verdictsOf(report)).To(Equal([]string{"operator fail", "wait inconclusive", "later skipped", "tidy pass"}))
		g.Expect(report.Steps[1].Reason).To(ContainSubstring(`step "operator" failed in the background`))
		g.Expect(report.Steps[2].NotRun).To(BeTrue())
		g.Expect(report.Run.Interrupted).To(BeFalse())
	}
}

func TestALongRunStillSavesItsReport(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir = t.TempDir()
	const many = 200
	b.run(head+"steps:\n"+strings.Repeat("- sleep: 1us\n", many)+b.probe(func() {
		NewGomega(func(message string, _ ...int) { t.Error(message) }).Eventually(func() (*reports.Report, error) {
			return store.Read(filepath.Join(b.options.ReportDir, store.FileName))
		}, "1m").Should(And(HaveField("Steps", HaveLen(many)), HaveField("Reason", ContainSubstring(`at step "measure Probe"`))))
	}), reports.Pass)
}

func TestATimeLimitOfZeroStartsAllAtOnce(t *testing.T) {
	b := newBench(t)
	for _, pace := range []string{"timeLimitedLoad", "randomizedTimeLimitedLoad"} {
		paced := strings.Replace(head, "parallelismLimitedLoad: {parallelismLimit: 8}", pace+": {timeLimit: 0s}", 1)
		b.run(paced+"steps:\n"+phase("3", "a", "cm.yaml", "")+b.probe(func() { b.holds("v1/configmaps", "data.n", "a-0=0 a-1=0 a-2=0") }), reports.Pass)
	}
}

func TestAFailedStepLeavesReasonsThatCanBeRead(t *testing.T) {
	b := newBench(t)
	g := NewWithT(t)
	report := b.run(head+`measurements:
- {method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, name: web, timeout: 1h}}
- {method: ConditionLatency, params: {apiVersion: v1, kind: Pod, namespace: $NS, timeout: 1h}}
- {method: LeaseCount, params: {namespace: $NS, count: 1, timeout: 1h}}
steps:
- {name: broken, exec: {command: "false"}}
- {name: later, sleep: 1h}
`, reports.Fail, `step "broken"`)
	g.Expect(verdictsOf(report)).To(Equal([]string{"broken fail", "later skipped"}))
	g.Expect(report.Measurements).To(HaveLen(3))
	for _, result := range report.Measurements {
		g.Expect(result.Reason).To(And(ContainSubstring(b.ns), Not(MatchRegexp("context|or more|1h0m"))))
	}
}
