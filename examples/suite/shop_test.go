package shop_test

import (
	"cmp"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/measurements/replicas"

	"example.com/shop/spread"
)

func TestShop(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a cluster")
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	RunSpecs(t, "Shop")
}

// One cluster serves all specs, also under `ginkgo -p`. CLUSTER=kind gives it real nodes.
var cluster = suite.Share(clusters.Spec{Provider: os.Getenv("CLUSTER"), Nodes: 3})

// The suite's results become one report, which `plimsoll compare` takes.
var _ = ReportAfterSuite("Plimsoll", func(report Report) {
	Expect(expect.WriteReport(cmp.Or(os.Getenv("REPORT"), "plimsoll-reports/report.json"), report)).To(Succeed())
})

var _ = Describe("the shop", func() {
	var (
		k           *expect.Cluster
		namespace   string
		deployments appsclient.DeploymentInterface
	)

	BeforeEach(func(ctx SpecContext) {
		k, namespace = cluster.Expect(GinkgoT()), cluster.Namespace(ctx, GinkgoT())
		deployments = appsclient.NewForConfigOrDie(cluster.Config()).Deployments(namespace)
		labels := map[string]string{"app": "web"}
		Expect(deployments.Create(ctx, &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec: appsv1.DeploymentSpec{
				Replicas: ptr.To[int32](4), Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: labels},
					Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "registry.k8s.io/pause:3.10"}}},
				},
			},
		}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
		Eventually(k.Deployment(namespace, "web")).Should(expect.HaveReadyReplicas(4))
	})

	It("keeps three pods ready through an upgrade", func(ctx SpecContext) {
		rollout := k.Start(replicas.New(replicas.Config{Kind: "Deployment", Namespace: namespace, Name: "web", MinReady: 3}))
		upgrade := []byte(`{"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}`)
		Expect(deployments.Patch(ctx, "web", types.MergePatchType, upgrade, metav1.PatchOptions{})).Error().NotTo(HaveOccurred())
		Expect(rollout.Gather(ctx)).To(And(expect.Pass(), expect.HaveMetric("rollouts == 1")))
	})

	It("is spread over the nodes, by a measurement of its own", func(ctx SpecContext) {
		pods := k.Start(spread.New(spread.Config{Namespace: namespace, MaxPerNode: 3}))
		Expect(pods.Gather(ctx)).To(And(expect.Pass(), expect.HaveMetric("busiest >= 2")))
	})

	It("outlives the scheduler", Serial, func(ctx SpecContext) {
		outage := cluster.Inject(ctx, GinkgoT(), faults.Spec{Type: faults.StopComponent, Component: clusters.Scheduler})
		cluster.Inject(ctx, GinkgoT(), faults.Spec{Type: faults.DeletePods, Namespace: namespace, Count: 1})
		Eventually(k.Deployment(namespace, "web")).Should(expect.HaveReadyReplicas(3))
		outage.Undo(ctx)
		Eventually(k.Deployment(namespace, "web")).Should(expect.MeetReplicaExpectations())
	})
})

var _ = It("runs a scenario file that names that measurement", func(ctx SpecContext) {
	scenario := suite.Scenario{Path: "spread.yaml", Methods: []framework.Method{spread.Method()}}
	Expect(cluster.Run(ctx, GinkgoT(), scenario)).To(expect.Pass())
})
