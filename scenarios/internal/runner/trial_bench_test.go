//go:build unix

package runner_test

import (
	"cmp"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// BenchmarkTrial runs the bundled scenario shop, or the file $PLIMSOLL_BENCH_SCENARIO, again and again on one cluster.
// Beside a whole trial it times the reset, and what a trial takes outside its steps.
func BenchmarkTrial(b *testing.B) {
	g := NewWithT(b)
	path := cmp.Or(os.Getenv("PLIMSOLL_BENCH_SCENARIO"), "../../bundled/shop/scenario.yaml")
	scenario, err := plan.Load(path, plan.Options{Methods: scenarios.Methods()})
	g.Expect(err).NotTo(HaveOccurred())
	preparer, err := runner.NewPreparer(scenario, runner.Options{Log: func(line string) { b.Log(line) }})
	g.Expect(err).NotTo(HaveOccurred())
	prepared, err := preparer.Prepare(b.Context())
	g.Expect(err).NotTo(HaveOccurred())
	defer prepared.Close()

	var outsideSteps float64
	for b.Loop() {
		report, err := prepared.Run(b.Context(), runner.Trial{ReportDir: b.TempDir(), Log: func(line string) { b.Log(line) }})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
		outsideSteps += report.Run.Seconds
		for _, step := range report.Steps {
			outsideSteps -= step.Seconds
		}
	}
	resets, took, fresh := prepared.Resets()
	b.ReportMetric(took.Seconds()/float64(max(resets, 1)), "s/reset")
	b.ReportMetric(outsideSteps/float64(b.N), "s-outside-steps/op")
	b.ReportMetric(float64(fresh), "fresh-clusters")
}
