//go:build unix

package resilience

import (
	"bytes"
	"errors"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// A process that is stopped gets no CPU at all, which is starvation at its plainest.
func TestStarvedRunOwnsUpToItsLag(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	const frozen = 6 * time.Second
	g, dir := NewWithT(t), t.TempDir()
	binary := filepath.Join(dir, "plimsoll")
	output, err := exec.Command("go", "build", "-o", binary, "../../cmd/plimsoll").CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), string(output))

	// The delay makes sure that some pods are under way when the freeze comes.
	cluster := testcluster.New(t, clusters.Spec{Nodes: 3, PodStartupDelay: 500 * time.Millisecond})
	namespace := testcluster.Namespace(t, cluster)
	run := exec.CommandContext(t.Context(), binary, "run", "testdata/starved.yaml", "--keep", "--report-dir", filepath.Join(dir, "report"),
		"--kubeconfig", faultproxy.New(t, cluster.Config()).Kubeconfig(), "--set", "Namespace="+namespace, "--set", "Limit="+frozen.String())
	run.Env = append(run.Environ(), "PLIMSOLL_CACHE="+dir)
	var printed bytes.Buffer
	run.Stdout = &printed
	g.Expect(run.Start()).To(Succeed())
	client := testobjects.NewClient(t, cluster.Config())
	testcluster.Eventually(t, func() error {
		if len(client.List(testobjects.Pod(namespace, ""), "")) < 5 {
			return errors.New("too few pods yet")
		}
		return nil
	})
	g.Expect(run.Process.Signal(syscall.SIGSTOP)).To(Succeed())
	time.Sleep(frozen + 2*time.Second) // the signal does not act at once
	g.Expect(run.Process.Signal(syscall.SIGCONT)).To(Succeed())
	g.Expect(run.Wait()).To(MatchError("exit status 3"), printed.String)

	report, err := store.Read(filepath.Join(dir, "report", "report.json"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Trust.WatchLagSeconds).To(BeNumerically(">=", frozen.Seconds()))
	g.Expect(report.Trust.BlindSpells).To(ContainElement(HaveField("Cause", "starvation")))
	g.Expect(report.Steps).To(ContainElement(HaveField("Rates", ConsistOf(And(HaveField("Asked", 10.0), HaveField("Achieved", BeNumerically("<", 5)))))))
	g.Expect(report.Measurements).To(ConsistOf(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("startup.max")))))
}
