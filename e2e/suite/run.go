package suite

import (
	"context"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/e2e/internal/attach"
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

// Scenario says what to run, as the arguments of `plimsoll run` do.
type Scenario struct {
	// Path is a scenario file, or a bundled scenario's name.
	Path string
	// Set holds KEY=VALUE variables.
	Set []string
	// Methods are measurements of your own, beside the built-in ones.
	Methods []framework.Method
	// ReportDir, if set, gets the run's report files. It must not hold a report yet.
	ReportDir string
}

// Run runs a scenario on clusters of its own. The non-zero fields of spec override those of its first one.
//
// Bad input, or a cluster that cannot be had, fails the test. The verdict does not: assert on it with expect.Pass.
// Under Ginkgo the results also go into the suite's report, with the scenario's name before their identifiers.
func Run(ctx context.Context, t T, spec clusters.Spec, scenario Scenario) *reports.Report {
	t.Helper()
	return run(ctx, t, spec, nil, scenario)
}

// Run is the function [Run] with this cluster in place of the scenario's first. The run removes what it made there.
func (c *Cluster) Run(ctx context.Context, t T, scenario Scenario) *reports.Report {
	t.Helper()
	info := c.Provider().Info()
	spec := clusters.Spec{Provider: info.Provider, Nodes: info.Nodes}
	switch info.Provider {
	case clusters.Kind:
		spec.Nodes -= info.SimulatedNodes
	case clusters.Existing:
		spec.Kubeconfig, spec.Context, spec.InCluster = c.spec.Kubeconfig, c.spec.Context, c.spec.InCluster
	}
	return run(ctx, t, spec, c.Provider(), scenario)
}

func run(ctx context.Context, t T, spec clusters.Spec, on clusters.Cluster, scenario Scenario) *reports.Report {
	t.Helper()
	loaded, err := scenarios.Load(scenario.Path, scenarios.LoadOptions{
		Methods: slices.Concat(scenarios.Methods(), scenario.Methods), Cluster: spec, Set: scenario.Set, CountNodes: countNodes(ctx),
	})
	if err != nil {
		fatalf(t, "%v", err)
		return nil
	}
	report, err := scenarios.Run(ctx, loaded, scenarios.RunOptions{Cluster: on, ReportDir: scenario.ReportDir, Log: logTo(t)})
	if err != nil {
		fatalf(t, "run %s: %v", loaded.Name(), err)
		return nil
	}

	var summary strings.Builder
	if err := render.Write(&summary, "text", report); err != nil {
		t.Errorf("summarise %s: %v", loaded.Name(), err)
	}
	part := *report
	part.Measurements = slices.Clone(part.Measurements)
	for i := range part.Measurements {
		part.Measurements[i].Identifier = loaded.Name() + "/" + part.Measurements[i].Identifier
	}
	attach.Part(t, &part, summary.String())
	return report
}

func countNodes(ctx context.Context) func(clusters.Spec) (int, error) {
	return func(spec clusters.Spec) (int, error) {
		cluster, err := existing.Open(ctx, spec, clusters.Options{})
		if err != nil {
			return 0, err
		}
		return cluster.Info().Nodes, cluster.Close(ctx)
	}
}
