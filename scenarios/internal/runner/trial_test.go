//go:build unix

package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// planOf loads a scenario from a new folder, which also has the manifest cm.yaml.
func planOf(t *testing.T, text string) *plan.Scenario {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(dir, "cm.yaml"), []byte(configMap), 0o600)).To(Succeed())
	path := filepath.Join(dir, "scenario.yaml")
	g.Expect(os.WriteFile(path, []byte("apiVersion: plimsoll/v1\nname: trial\nnamespace: {prefix: shop}\n"+text), 0o600)).To(Succeed())
	scenario, err := plan.Load(path, plan.Options{Methods: scenarios.Methods()})
	g.Expect(err).NotTo(HaveOccurred())
	return scenario
}

func TestTrialsStartFromThePreparedState(t *testing.T) {
	t.Parallel()
	testcluster.SkipIfShort(t)
	g, ctx := NewWithT(t), t.Context()
	scenario := planOf(t, `clusters: [{name: main, provider: local, nodes: 1}]
setup:
- exec: {command: printf built >> builds}
- apply: {path: cm.yaml}
- process: {name: idle, command: [sleep, 600]}
measurements: [{method: ObjectCount, params: {apiVersion: v1, kind: ConfigMap, namespace: shop-1, labelSelector: plimsoll.dev/run, count: 1}}]
steps:
- {name: change, apply: {path: cm.yaml, values: {N: 1}}}
`)
	preparer, err := runner.NewPreparer(scenario, runner.Options{Log: func(line string) { t.Log(line) }})
	g.Expect(err).NotTo(HaveOccurred())
	prepared, err := preparer.Prepare(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(prepared.Close()).To(Succeed()) })

	var cluster clusters.Cluster
	passes := func() {
		var seen []string
		dir := t.TempDir()
		report, err := prepared.Run(ctx, runner.Trial{
			ReportDir: dir,
			BeforeStep: func(_ context.Context, _ *runner.Running, step *plan.Step) error {
				seen = append(seen, step.Name)
				return nil
			},
			AtEnd: func(ctx context.Context, running *runner.Running) error {
				cluster = running.Cluster("main").Cluster
				reader, revision := running.Changes("main")
				changes, _, err := reader.Changes(ctx, revision)
				for _, change := range changes {
					if change.Kind != "Event" {
						seen = append(seen, string(change.Type)+" "+change.String())
					}
				}
				return err
			},
		})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
		g.Expect(report.Steps).To(HaveLen(4))
		g.Expect(seen).To(Equal([]string{"process idle", "change", "updated ConfigMap shop-1/x"}))
		g.Expect(filepath.Join(dir, "recording.zst")).To(BeARegularFile())
	}
	passes()
	passes()

	report, err := prepared.Run(ctx, runner.Trial{
		AfterStep: func(context.Context, *runner.Running, *plan.Step) error { return errors.New("the hook broke") },
	})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report).To(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("the hook broke"))))
	builds := filepath.Join(scenario.Dir, "builds")
	g.Expect(os.ReadFile(builds)).To(BeEquivalentTo("built"))

	spoilt := cluster
	g.Expect(spoilt.(clusters.ComponentStopper).StopComponent(ctx, clusters.Scheduler)).To(Succeed())
	passes()
	g.Expect(os.ReadFile(builds)).To(BeEquivalentTo("builtbuilt"))
	g.Expect(spoilt.(clusters.ChangeReader).Revision(ctx)).Error().To(HaveOccurred())
	resets, _, fresh := prepared.Resets()
	g.Expect([]int{resets, fresh}).To(Equal([]int{2, 1}))
}

func TestASetupThatFailsPreparesNothing(t *testing.T) {
	t.Parallel()
	testcluster.SkipIfShort(t)
	g := NewWithT(t)
	scenario := planOf(t, "clusters: [{name: main, provider: local, nodes: 1}]\nsetup: [exec: {command: exit 7}]\nsteps: [sleep: 1ms]")
	preparer, err := runner.NewPreparer(scenario, runner.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	_, err = preparer.Prepare(t.Context())
	g.Expect(err).To(And(HaveField("Verdict", reports.Fail), MatchError(ContainSubstring("exit status 7"))))
}

func TestOnlyLocalClustersOfTheRunsOwnAreReset(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	g.Expect(runner.NewPreparer(planOf(t, "clusters: [{name: main, provider: kind}]\nsteps: [sleep: 1ms]"), runner.Options{})).
		Error().To(MatchError(ContainSubstring("cluster main is not a local cluster of the run's own")))
	local := planOf(t, "clusters: [{name: main, provider: local}]\nsteps: [sleep: 1ms]")
	g.Expect(runner.NewPreparer(local, runner.Options{Cluster: reached{}})).Error().To(MatchError(ContainSubstring("run's own")))
	g.Expect(runner.NewPreparer(local, runner.Options{Keep: true})).Error().To(MatchError(ContainSubstring("--keep")))
}
