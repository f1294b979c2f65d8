package resources_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/resources"
	"github.com/plimsoll/plimsoll/reports"
)

func TestChildrenThatEndBetweenTwoReadingsCount(t *testing.T) {
	t.Parallel()
	const (
		// It reads its own CPU time. The clock of `ulimit -t` goes by samples, and can be ahead on a busy machine.
		spin = `bash -c 'until read -r -a stat </proc/self/stat; ((stat[13] + stat[14] >= 100)); do :; done'; touch done`
		hold = `dd if=/dev/zero of=/dev/null bs=400M count=1; touch done`
	)
	for name, c := range map[string]struct {
		script string
		// verdicts are by expectation.
		verdicts map[string]reports.Verdict
	}{
		"idle": {"", map[string]reports.Verdict{"cpu.seconds < 0.5s": reports.Pass, "memory.max < 50Mi": reports.Pass}},
		"in an orphan's children": {"( (" + spin + ") & )", map[string]reports.Verdict{
			"cpu.seconds < 0.9s": reports.Fail, "cpu.seconds < 10s": reports.Pass,
		}},
		"in its own children": {hold, map[string]reports.Verdict{
			"memory.max < 400Mi": reports.Fail, "memory.max < 450Mi": reports.Pass,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := gomega.NewWithT(t), t.TempDir()
			set, env := processesIn(t, dir)
			m := resources.New(resources.Config{Process: "p", Period: time.Hour})
			g.Expect(m.Start(t.Context(), env)).To(gomega.Succeed())

			_, err := set.Start(t.Context(), processes.Spec{Name: "p", Command: []string{"sh", "-c", c.script + "\nexec sleep 600"}})
			g.Expect(err).NotTo(gomega.HaveOccurred())
			if c.script != "" {
				g.Eventually(filepath.Join(dir, "done"), time.Minute).Should(gomega.BeAnExistingFile())
			}
			expectVerdicts(t, resulttest.Gather(t, m).Metrics, c.verdicts)
		})
	}
}

func TestAPeakFromBeforeTheStartHidesNoLaterOne(t *testing.T) {
	t.Parallel()
	// The shell itself holds the memory, and waits with no child.
	const hold = `printf -v text '%*s' 40000000 ''; unset text`
	for name, c := range map[string]struct {
		later string
		want  reports.Verdict
	}{
		"at rest":       {":", reports.Pass},
		"a lower spike": {`printf -v text '%*s' 35000000 ''; unset text`, reports.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := gomega.NewWithT(t), t.TempDir()
			set, env := processesIn(t, dir)
			script := "mkfifo go; " + hold + "; : >ready; read <go; " + c.later + "; : >done; read <go"
			_, err := set.Start(t.Context(), processes.Spec{Name: "p", Command: []string{"bash", "-c", script}})
			g.Expect(err).NotTo(gomega.HaveOccurred())
			g.Eventually(filepath.Join(dir, "ready"), time.Minute).Should(gomega.BeAnExistingFile())

			m := resources.New(resources.Config{Process: "p", Period: time.Hour})
			g.Expect(m.Start(t.Context(), env)).To(gomega.Succeed())
			g.Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(gomega.Succeed())
			g.Eventually(filepath.Join(dir, "done"), time.Minute).Should(gomega.BeAnExistingFile())
			verdicts := map[string]reports.Verdict{"memory.max < 30Mi": c.want, "memory.max < 300Mi": reports.Pass}
			expectVerdicts(t, resulttest.Gather(t, m).Metrics, verdicts)
		})
	}
}

// processesIn returns an empty set whose processes run in dir, and an environment that can measure them.
func processesIn(t *testing.T, dir string) (*processes.Set, *framework.Env) {
	t.Helper()
	g, cluster := gomega.NewWithT(t), testcluster.Shared(t)
	set := processes.NewSet(cluster, processes.Options{Dir: dir})
	t.Cleanup(func() { g.Expect(set.Close(context.Background())).To(gomega.Succeed()) })
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{Processes: set})
	g.Expect(err).NotTo(gomega.HaveOccurred())
	t.Cleanup(env.Close)
	return set, env
}

func expectVerdicts(t *testing.T, metrics []reports.Metric, byExpectation map[string]reports.Verdict) {
	t.Helper()
	g := gomega.NewWithT(t)
	for line, want := range byExpectation {
		expectation, err := reports.ParseExpectation(line)
		g.Expect(err).NotTo(gomega.HaveOccurred())
		check := expectation.Check(metrics)
		g.Expect(check.Verdict).To(gomega.Equal(want), "%s: %s", line, check.Reason)
	}
}
