package scenarios_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestScenarios(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Bundled scenarios")
}

func local() clusters.Spec {
	return clusters.Spec{KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")}
}

func run(ctx SpecContext, scenario suite.Scenario) *reports.Report {
	if scenario.Path == "control-plane-outage" { // it must let the endpoints catch up before it stops their controller
		return runWithLaggingEndpoints(ctx, scenario)
	}
	return suite.Run(ctx, GinkgoT(), local(), scenario)
}

// starved reports a run whose load fell behind in a stall of the test machine, and that found no fault.
func starved(report *reports.Report) bool {
	return report.Verdict != reports.Fail && (strings.Contains(report.Reason, "load generator could not keep up") ||
		slices.ContainsFunc(report.Steps, func(step reports.Step) bool {
			return slices.ContainsFunc(step.Rates, func(rate reports.Rate) bool { return rate.Starved })
		}))
}

func measured(identifier string, report *reports.Report) reports.Result {
	GinkgoHelper()
	i := slices.IndexFunc(report.Measurements, func(r reports.Result) bool { return r.Identifier == identifier })
	Expect(i).NotTo(Equal(-1), "the report has no measurement %s", identifier)
	return report.Measurements[i]
}

// replaysAs requires a replay to work out each verdict and metric of the run again.
func replaysAs(ctx SpecContext, dir string, live *reports.Report) {
	GinkgoHelper()
	again, err := scenarios.Replay(ctx, dir, scenarios.ReplayOptions{})
	Expect(err).NotTo(HaveOccurred())
	Expect(again).To(And(HaveField("Verdict", live.Verdict), HaveField("Measurements", HaveLen(len(live.Measurements)))))
	for i, result := range again.Measurements {
		Expect(result.Notes).NotTo(ContainElement(ContainSubstring("not replayed")), result.Identifier)
		Expect(result.Verdict).To(Equal(live.Measurements[i].Verdict), result.Identifier)
		Expect(result.Metrics).To(BeComparableTo(live.Measurements[i].Metrics), result.Identifier)
	}
}

var _ = Describe("a bundled scenario", func() {
	// Each has one figure that shows that it did its work, with the default number of nodes.
	proofs := map[string]struct{ identifier, figure string }{
		"churn":                {"RequestLatency", "requests == 60"},
		"read-load":            {"RequestLatency", "requests == 510"},
		"control-plane-outage": {"ClusterReadiness", "transitions >= 2"},
		"controller-hygiene":   {"child-loop", "count == 2"},
		"daemonset-node-churn": {"ReplicaExpectations", "ready == 4"},
		"density":              {"SchedulingThroughput", "scheduled == 100"},
		"endpoints-churn":      {"EndpointsConsistency", "lag_remove.max >= 0"},
		"lease-churn":          {"fleet", "valid.max == 5"},
		"load-line":            {"PodStartupLatency", "started == 20"},
		"multi-cluster":        {"ClusterReadiness", "clusters == 2"},
		"node-failure":         {"nodes", "valid.min == 3"},
		"rolling-update":       {"update", "pods.max > 12"},
		"smoke":                {"PodStartupLatency", "started == 12"},
	}
	// A busy test machine is no fault of a scenario.
	lenient := map[string][]string{"read-load": {"GetLimit=1m", "ListLimit=1m"}, "churn": {"RequestLimit=1m"}, "load-line": {"StartupLimit=1m"}}
	for _, name := range scenarios.Bundled() {
		if name == "operator" { // it needs a program or an image, so examples/operator and the kind suite run it
			continue
		}
		It("passes as it is: "+name, SpecTimeout(5*time.Minute), func(ctx SpecContext) {
			Expect(proofs).To(HaveKey(name))
			var dir string
			var report *reports.Report
			for try := 0; try == 0 || try < 3 && starved(report); try++ {
				dir = GinkgoT().TempDir()
				report = run(ctx, suite.Scenario{Path: name, ReportDir: dir, Set: lenient[name]})
			}
			Expect(report).To(expect.Pass())
			replaysAs(ctx, dir, report)
			if name == "control-plane-outage" {
				replayFindsTheHealedEndpoint(ctx, dir, report)
			}
			Expect(report.Warnings).To(Or(BeEmpty(), HaveExactElements(ContainSubstring("v1 Endpoints is deprecated"))))
			Expect(report.Faults).NotTo(ContainElement(HaveField("Undone", false)))
			Expect(measured(proofs[name].identifier, report)).To(expect.HaveMetric(proofs[name].figure))

			stored := filepath.Join(GinkgoT().TempDir(), store.FileName)
			Expect(store.Write(stored, report)).To(Succeed())
			Expect(report).To(expect.NotRegress(stored), "a run that passes is no worse than itself")
		})
	}

	It("fails when its fault is planted: rolling-update", SpecTimeout(5*time.Minute), func(ctx SpecContext) {
		spec := local()
		spec.Nodes = 2
		report := suite.Run(ctx, GinkgoT(), spec, suite.Scenario{Path: "rolling-update", Set: []string{"MaxUnavailable=100%"}})
		Expect(report).NotTo(expect.Pass())
		Expect(measured("update", report)).To(expect.HaveMetric("ready.min < 3"))
	})
})

var _ = ReportAfterSuite("the scenarios' results reach the suite's report", func(ran Report) {
	dir, err := os.MkdirTemp("", "plimsoll-suite-")
	Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "report.json")
	Expect(expect.WriteReport(path, ran)).To(Succeed())
	report, err := store.Read(path)
	Expect(err).NotTo(HaveOccurred())
	if slices.ContainsFunc(report.Steps, func(s reports.Step) bool {
		return s.Name == "a bundled scenario passes as it is: smoke" && s.Verdict == reports.Pass
	}) {
		Expect(measured("smoke/PodStartupLatency", report)).To(expect.Pass())
	}
})
