package scenarios_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

func local() clusters.Spec {
	return clusters.Spec{KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")}
}

// sharedNodes is the size of the cluster that the scenarios share unless they need one of their own.
const sharedNodes = 3

// bundled has, for each scenario, a figure which shows that the scenario did its work.
var bundled = map[string]struct {
	identifier, figure string
	// ownCluster is for a scenario that disturbs its cluster, or asks for a special one.
	ownCluster bool
}{
	"churn":                {identifier: "RequestLatency", figure: "requests == 60"},
	"control-plane-outage": {identifier: "ClusterReadiness", figure: "transitions >= 2", ownCluster: true},
	"controller-hygiene":   {identifier: "child-loop", figure: "count == 2"},
	"daemonset-node-churn": {identifier: "ReplicaExpectations", figure: "ready == 4", ownCluster: true},
	"density":              {identifier: "SchedulingThroughput", figure: "scheduled == 30"},
	"endpoints-churn":      {identifier: "EndpointsConsistency", figure: "lag_remove.max > 0"},
	"lease-churn":          {identifier: "fleet", figure: "valid.max == 5"},
	"load-line":            {identifier: "PodStartupLatency", figure: "started == 20"},
	"multi-cluster":        {identifier: "ClusterReadiness", figure: "clusters == 2", ownCluster: true},
	"node-failure":         {identifier: "nodes", figure: "valid.min == 3", ownCluster: true},
	"read-load":            {identifier: "RequestLatency", figure: "requests == 510"},
	"rolling-update":       {identifier: "update", figure: "pods.max > 12", ownCluster: true},
	"shop":                 {identifier: "ConditionLatency", figure: "ready == 1"},
	"smoke":                {identifier: "PodStartupLatency", figure: "started == 12"},
}

// The runs on the shared cluster did not make it, so they follow the rules for a user's own cluster.
func TestBundledScenariosPassAsTheyAre(t *testing.T) {
	testcluster.SkipIfShort(t)
	spec := local()
	spec.Nodes = sharedNodes
	shared := suite.Start(t.Context(), t, spec)

	// read-load holds the API server to a second, so no other cluster of this package starts meanwhile.
	t.Run("read-load", func(t *testing.T) { passesAsItIs(t, shared, "read-load") })
	t.Parallel()
	// The scenarios mostly wait. Ginkgo refuses the flag that would let more than two parallel tests run on two cores.
	var running errgroup.Group
	running.SetLimit(4)
	// These two take as long as all the others, so they go first.
	longest := []string{"control-plane-outage", "node-failure"}
	others := slices.DeleteFunc(scenarios.Bundled(), func(name string) bool { return slices.Contains(longest, name) })
	for _, name := range slices.Concat(longest, others) {
		// operator needs a program or an image, so examples/operator and the kind suite run it.
		if name == "read-load" || name == "operator" {
			continue
		}
		running.Go(func() error {
			t.Run(name, func(t *testing.T) { passesAsItIs(t, shared, name) })
			return nil
		})
	}
	_ = running.Wait() // each subtest reports for itself
}

func passesAsItIs(t *testing.T, shared *suite.Cluster, name string) {
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	g.Expect(bundled).To(HaveKey(name))
	want, scenario := bundled[name], suite.Scenario{Path: name, ReportDir: t.TempDir()}

	var report *reports.Report
	switch {
	case name == "control-plane-outage": // it must let the endpoints catch up before it stops their controller
		report = runWithLaggingEndpoints(ctx, t, scenario)
	case want.ownCluster:
		report = suite.Run(ctx, t, local(), scenario)
	default:
		report = shared.Run(ctx, t, scenario)
	}
	g.Expect(report).To(expect.Pass())
	g.Expect(report.Warnings).To(Or(BeEmpty(), HaveExactElements(ContainSubstring("v1 Endpoints is deprecated"))))
	g.Expect(report.Faults).NotTo(ContainElement(HaveField("Undone", false)))
	g.Expect(report.Trust.LeftOver).To(BeEmpty())
	g.Expect(measured(g, want.identifier, report)).To(expect.HaveMetric(want.figure))

	replaysAs(ctx, g, scenario.ReportDir, report)
	switch name {
	case "control-plane-outage":
		replayFindsTheHealedEndpoint(ctx, g, scenario.ReportDir, report)
	case "endpoints-churn":
		// In each of two rounds, it deletes 4 of 12 pods, and then scales down by 6.
		lag, _ := measured(g, want.identifier, report).Metric("lag_remove.max")
		g.Expect(lag.Samples).To(BeNumerically(">=", 2*(4+6)))
	}

	stored := filepath.Join(t.TempDir(), store.FileName)
	g.Expect(store.Write(stored, report)).To(Succeed())
	g.Expect(report).To(expect.NotRegress(stored), "a run that passes is no worse than itself")
}

func measured(g Gomega, identifier string, report *reports.Report) reports.Result {
	i := slices.IndexFunc(report.Measurements, func(r reports.Result) bool { return r.Identifier == identifier })
	g.ExpectWithOffset(1, i).NotTo(Equal(-1), "the report has no measurement %s", identifier)
	return report.Measurements[i]
}

// replaysAs requires a replay to work out each verdict and metric of the run again.
func replaysAs(ctx context.Context, g Gomega, dir string, live *reports.Report) {
	again, err := scenarios.Replay(ctx, dir, scenarios.ReplayOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(again).To(And(HaveField("Verdict", live.Verdict), HaveField("Measurements", HaveLen(len(live.Measurements)))))
	for i, result := range again.Measurements {
		g.Expect(result.Notes).NotTo(ContainElement(ContainSubstring("not replayed")), result.Identifier)
		g.Expect(result.Verdict).To(Equal(live.Measurements[i].Verdict), result.Identifier)
		g.Expect(result.Metrics).To(BeComparableTo(live.Measurements[i].Metrics), result.Identifier)
	}
}
