//go:build unix

package resilience

import (
	"bytes"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// A process that is stopped gets no CPU at all, which is starvation at its plainest.
// The run is frozen in the middle of a load, and its one pod becomes Ready meanwhile. The proxy times the freeze,
// and the test sets the pod's status, so that the speed of the control plane has no part in the result.
func TestStarvedRunOwnsUpToItsLag(t *testing.T) {
	t.Parallel()
	const frozen, createsBeforeFreeze = 6 * time.Second, 5
	g, dir, cluster := NewWithT(t), t.TempDir(), testcluster.Shared(t)
	namespace := testcluster.Namespace(t, cluster)

	var creates atomic.Int32
	started := make(chan *os.Process, 1)
	freezing := faultproxy.Before(cluster.Config(), func(r *http.Request) error {
		isCreate := r.Method == http.MethodPost && path.Base(r.URL.Path) == "configmaps"
		if isCreate && creates.Add(1) == createsBeforeFreeze {
			return (<-started).Signal(syscall.SIGSTOP)
		}
		return nil
	})
	run := plimsoll(t, "run", "testdata/starved.yaml", "--keep", "--report-dir", filepath.Join(dir, "report"),
		"--kubeconfig", faultproxy.New(t, freezing).Kubeconfig(), "--set", "Namespace="+namespace, "--set", "Limit="+frozen.String())
	var printed bytes.Buffer
	run.Stdout, run.Stderr = &printed, &printed
	g.Expect(run.Start()).To(Succeed())
	started <- run.Process

	var status syscall.WaitStatus
	g.Expect(syscall.Wait4(run.Process.Pid, &status, syscall.WUNTRACED, nil)).To(Equal(run.Process.Pid))
	if status.Exited() || status.Signaled() {
		_ = run.Wait() // only for the output
		t.Fatalf("the run ended before the freeze:\n%s", &printed)
	}
	testobjects.NewClient(t, cluster.Config()).Patch(testobjects.Pod(namespace, "held"),
		`status: {phase: Running, conditions: [{type: Ready, status: "True"}, {type: ContainersReady, status: "True"}]}`, "status")
	time.Sleep(frozen)
	g.Expect(run.Process.Signal(syscall.SIGCONT)).To(Succeed())
	g.Expect(run.Wait()).To(MatchError("exit status 3"), printed.String)

	report, err := store.Read(filepath.Join(dir, "report", "report.json"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Trust.WatchLagSeconds).To(BeNumerically(">=", frozen.Seconds()))
	g.Expect(report.Trust.BlindSpells).To(ContainElement(HaveField("Cause", "starvation")))
	g.Expect(report.Steps).To(ContainElement(HaveField("Rates", ConsistOf(And(HaveField("Asked", 10.0), HaveField("Achieved", BeNumerically("<", 5)))))))
	g.Expect(report.Measurements).To(ConsistOf(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("startup.max")))))
}
