package expect_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestARecordedTestCanBeAskedAgain(t *testing.T) {
	f, dir := onCluster(t), t.TempDir()
	t.Run("spec", func(t *testing.T) {
		g, k := NewWithT(t), expect.New(t, f.config, expect.WithRecording(dir))
		startup := k.Start(pods.NewStartupLatency(pods.StartupConfig{Namespace: f.namespace, Threshold: 1 << 40, Timeout: 1 << 40}))
		f.client.Create(objects.Pod(f.namespace, "a"), objects.Pod(f.namespace, "b"))
		g.Expect(startup.Gather(t.Context())).To(expect.Pass())
	})
	ask := func(checks scenarios.Observation) (*reports.Report, error) {
		return scenarios.Replay(t.Context(), dir, scenarios.ReplayOptions{Checks: checks})
	}
	f.Expect(ask(scenarios.Observation{Expect: []string{"started == 1"}})).To(HaveField("Verdict", reports.Fail))
	f.Expect(ask(scenarios.Observation{Measure: []string{"SchedulingThroughput:namespace=" + f.namespace}, Expect: []string{"scheduled == 2"}})).To(expect.Pass())
}
