package suite

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/resources"
)

// doomed is a test that is meant to fail.
type doomed struct {
	*testing.T
	failure string
}

func (d *doomed) Fatalf(format string, args ...any) { d.failure = fmt.Sprintf(format, args...) }

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() { // an example cannot skip itself
		fmt.Println("skipping Example: it needs a real cluster, and -short starts none")
		_ = flag.Set("test.skip", "^Example$")
	}
	m.Run()
}

func TestWithPlainTesting(t *testing.T) {
	testcluster.SkipIfShort(t)
	ctx := t.Context()
	cluster := Start(ctx, t, clusters.Spec{Nodes: 2, KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")})
	core := corev1client.NewForConfigOrDie(cluster.Config())
	cordoned := func() (int, error) {
		nodes, err := core.Nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
		return len(nodes.Items), err
	}
	cordon := faults.Spec{Type: faults.CordonNodes, Count: 1}

	t.Run("a fault ends with its test", func(t *testing.T) {
		g := NewWithT(t)
		t.Run("inner", func(t *testing.T) {
			g.Expect(cluster.Inject(ctx, t, cordon).Targets()).To(Equal([]string{"node-0"}))
			g.Expect(cordoned()).To(Equal(1))
		})
		g.Expect(cordoned()).To(BeZero())
	})

	t.Run("a fault ends after its duration", func(t *testing.T) {
		g, brief := NewWithT(t), cordon
		brief.Duration = 100 * time.Millisecond
		cluster.Inject(ctx, t, brief)
		g.Expect(cordoned()).To(BeZero())
		brief.Background = true
		cluster.Inject(ctx, t, brief)
		g.Eventually(cordoned, time.Minute).Should(BeZero())
	})

	t.Run("a process ends with its test, and takes faults", func(t *testing.T) {
		g := NewWithT(t)
		t.Run("inner", func(t *testing.T) {
			cluster.StartProcess(ctx, t, processes.Spec{Name: "idle", Command: []string{"sleep", "600"}})
			usage := cluster.Expect(t).Start(resources.New(resources.Config{Process: "idle"}))
			cluster.Inject(ctx, t, faults.Spec{Type: faults.KillProcess, Process: "idle", Duration: time.Millisecond})
			g.Expect(cluster.processes().Runs("idle")).To(HaveExactElements(HaveField("State", processes.Ended), HaveField("State", processes.Ready)))
			g.Expect(usage.Gather(ctx)).To(And(expect.Pass(), expect.HaveMetric("restarts == 0"), expect.HaveMetric("memory.max > 0")))

			cluster.UpgradeProcess(ctx, t, processes.Upgrade{Process: "idle", Command: []string{"sleep", "700"}})
			g.Expect(cluster.processes().Runs("idle")).To(HaveLen(3))
			d := &doomed{T: t}
			cluster.UpgradeProcess(ctx, d, processes.Upgrade{Process: "idle", Command: []string{"false"}})
			g.Expect(d.failure).To(ContainSubstring("exited (exit status 1) with the new build"))
		})
		g.Expect(cluster.processes().Runs("idle")).To(BeEmpty())

		d := &doomed{T: t}
		cluster.StartProcess(ctx, d, processes.Spec{Name: "brief", Command: []string{"false"}, Ports: []string{"p"}, Ready: &processes.Probe{Port: "p"}})
		g.Expect(d.failure).To(ContainSubstring("exited (exit status 1)"))
	})

	t.Run("a namespace ends with its test", func(t *testing.T) {
		var name string
		t.Run("inner", func(t *testing.T) { name = cluster.Namespace(ctx, t) })
		NewWithT(t).Expect(core.Namespaces().Get(ctx, name, metav1.GetOptions{})).To(HaveField("DeletionTimestamp", Not(BeNil())))
	})

	t.Run("a borrowed cluster runs scenarios, but takes no fault", func(t *testing.T) {
		g := NewWithT(t)
		data, err := lend(cluster.Provider())
		g.Expect(err).NotTo(HaveOccurred())
		handle, err := borrow(data)
		g.Expect(err).NotTo(HaveOccurred())
		borrowed, d := &Cluster{handle: handle, borrowed: true}, &doomed{T: t}
		borrowed.Inject(ctx, d, cordon)
		g.Expect(d.failure).To(ContainSubstring("mark it Serial"))

		path := filepath.Join(t.TempDir(), "nodes.yaml")
		g.Expect(os.WriteFile(path, []byte(`apiVersion: plimsoll/v1
namespace: {deleteAutomanagedNamespaces: false}
measurements:
- {method: ClusterReadiness, expect: ["nodes.ready == {{AddInt .Nodes .More}}"]}
`), 0o600)).To(Succeed())
		g.Expect(borrowed.Run(ctx, t, Scenario{Path: path, Set: []string{"More=0"}})).To(expect.Pass())
		g.Expect(borrowed.Run(ctx, t, Scenario{Path: path, Set: []string{"More=1"}})).NotTo(expect.Pass())
		borrowed.Run(ctx, d, Scenario{Path: path})
		g.Expect(d.failure).To(ContainSubstring("nodes.yaml:4"))
	})
}
