//go:build kind

package kind_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters/provision"
)

var _ = Describe("A run with a kind cluster of its own", func() {
	AfterEach(expectNothingLeft)
	rollout := func(flags ...string) []string {
		return append([]string{"run", "testdata/rollout.yaml", "--cluster", "kind", "--nodes", "1", "--report-dir", GinkgoT().TempDir()}, flags...)
	}

	It("says in one line that the node image is missing", func() {
		_, stderr := plimsoll(3, rollout("--node-image", "localhost/absent:1", "--quiet")...)
		Expect(strings.Split(strings.TrimSpace(stderr), "\n")).To(ConsistOf(ContainSubstring("podman has no node image localhost/absent:1")))
	})

	DescribeTable("leaves nothing after SIGINT during creation", func(stage string) {
		session := start(rollout()...)
		Eventually(session.Err).WithPolling(10 * time.Millisecond).Should(gbytes.Say(stage))
		Eventually(session.Interrupt()).Should(gexec.Exit(130))
	}, Entry("while the containers are made", "Preparing nodes"), Entry("while kubeadm runs", "Starting control-plane"))

	It("can be found and removed after SIGKILL, and not before", func() {
		listed := func() (kept []provision.Kept) {
			stdout, _ := plimsoll(0, "cluster", "list", "--format", "json")
			Expect(json.Unmarshal([]byte(stdout), &kept)).To(Succeed())
			return kept
		}
		session := start(rollout()...)
		Eventually(session.Err).Should(gbytes.Say("Starting control-plane"))
		Expect(listed()).To(BeEmpty())
		Eventually(session.Kill()).Should(gexec.Exit())
		Expect(containers()).To(HaveLen(2))
		left := listed()
		Expect(left).To(ConsistOf(HaveField("Provider", "kind")))
		plimsoll(0, "cluster", "down", "--name", left[0].Name)
	})

	It("applies its settings, and leaves a report and nothing else after SIGINT", func(ctx context.Context) {
		dir, kubeconfig := GinkgoT().TempDir(), filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		session := start("run", "testdata/settings.yaml", "--set", "KUBECONFIG_COPY="+kubeconfig, "--report-dir", dir)
		Eventually(func() error {
			if session.ExitCode() >= 0 {
				return StopTrying("the run has ended")
			}
			_, err := os.Stat(kubeconfig)
			return err
		}).Should(Succeed())

		s := connect(kubeconfig)
		nodes, err := s.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelTopologyZone})
		Expect(err).NotTo(HaveOccurred())
		Expect(nodes.Items).To(HaveLen(4))
		for _, node := range nodes.Items {
			Expect(node.Status.Capacity.Pods().Value()).To(BeEquivalentTo(300), node.Name)
			Expect(node.Spec.PodCIDR).To(HaveSuffix("/23"), node.Name)
		}
		for _, component := range []string{"kube-controller-manager", "kube-scheduler"} {
			pods, err := s.core.Pods("kube-system").List(ctx, metav1.ListOptions{LabelSelector: "component=" + component})
			Expect(err).NotTo(HaveOccurred())
			Expect(pods.Items).To(ConsistOf(HaveField("Spec.Containers", ConsistOf(HaveField("Command", ContainElement("--kube-api-qps=123"))))))
		}
		Expect(podman("exec", containers()[0], "ctr", "--namespace=k8s.io", "images", "list", "--quiet")).To(ContainSubstring("plimsoll-operator:dev"))
		Expect(processesIn(os.Getenv("PLIMSOLL_CACHE"))).NotTo(BeEmpty())

		Eventually(session.Interrupt()).Should(gexec.Exit(130))
		run := readOutcome(dir).Run
		Expect(run.Interrupted).To(BeTrue())
		Expect(run.Clusters).To(ConsistOf(And(HaveField("Nodes", 4), HaveField("SimulatedNodes", 3))))
	})
})
