//go:build kind

package kind_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kind"
	"github.com/plimsoll/plimsoll/reports"
)

// Most runs keep their objects, since deleting a namespace takes longer than they do.
var _ = Describe("One control plane and two workers", Ordered, ContinueOnFailure, func() {
	var (
		shared  site
		cluster clusters.Cluster
	)
	BeforeAll(func(ctx context.Context) {
		shared = up("shared", "--node-grace-period", "12s")
		var err error
		cluster, err = kind.Attach(ctx, "shared", clusters.Options{})
		Expect(err).NotTo(HaveOccurred())
	})

	It("rolls a Deployment within its bounds, with start-up latency and consistent endpoints", func(ctx context.Context) {
		mostPods := followPods(ctx, shared, "rollout-1")
		o := shared.run(0, "testdata/rollout.yaml", "--keep")
		Expect(o.Run.Clusters).To(ConsistOf(reports.Cluster{Name: "main", Provider: "kind", KubernetesVersion: cluster.Info().KubernetesVersion, Nodes: 2}))
		Expect(o.values("ReplicaExpectations")).To(And(has("ready", 4), has("rollouts", 1), hasAbove("pods.max", 4)))
		// maxSurge bounds the ReplicaSets' specs, and a new pod can come before an old one goes. So the test counts for itself.
		Expect(o.values("ReplicaExpectations")).To(has("pods.max", mostPods()))
		Expect(o.values("PodStartupLatency")).To(And(has("started", 4), hasAbove("startup.p99", 0)))
		Expect(o.values("EndpointsConsistency")).To(And(has("missing", 0), has("extra", 0), HaveKey("lag.p99")))
	})

	It("expects 2 pods of a DaemonSet, and 3 once it tolerates the control plane", func() {
		o := shared.run(0, "testdata/daemonset.yaml", "--keep")
		Expect(o.values("workers")).To(And(has("expected", 2), has("ready", 2)))
		Expect(o.values("all")).To(And(has("expected", 3), has("ready", 3)))
	})

	It("sees a stopped worker's lease and endpoints leave and return", func(ctx context.Context) {
		readyEndpoints := followEndpoints(ctx, cluster, "stop-1")
		o := shared.run(0, "testdata/stop-worker.yaml", "--keep")
		Expect(o.values("LeaseCount")).To(And(has("valid.max", 3), has("valid.min", 2), has("valid", 3)))
		Expect(o.values("EndpointsConsistency")).To(And(has("missing", 0), has("extra", 0), HaveKey("lag_remove.max")))
		counts := readyEndpoints()
		Expect(counts).To(ContainElement(2))
		Expect(append(counts[slices.Index(counts, 2):], 0, 0)[:3]).To(Equal([]int{2, 1, 2}))
	})

	It("times a real operator's 200 custom resources, reads its memory and fails its leader over", func() {
		o := shared.run(0, "operator")
		Expect(o.values("installed")).To(has("ready", 2))
		Expect(o.values("widgets")).To(And(has("ready", 200), hasAbove("latency.p99", 0)))
		Expect(o.values("operator")).To(And(hasAbove("memory.max", 1<<20), hasAbove("cpu.seconds", 0), has("restarts", 0)))
		Expect(o.values("leader")).To(And(has("holder_changes", 1), has("valid", 1)))
		Expect(o.values("failover")).To(has("ready", 10))
	})

	It("gates a ClusterLoader2 config on an operator's PodMonitor, and fails it on a hot loop", func() { gateOnPodMonitor(shared) })

	It("runs as a Job, whose log is the report", func(ctx context.Context) {
		dir := GinkgoT().TempDir()
		shared.run(0, "testdata/job.yaml", "--keep")
		var pods *corev1.PodList
		Eventually(func() (_ []corev1.Pod, err error) {
			pods, err = shared.core.Pods("plimsoll").List(ctx, metav1.ListOptions{LabelSelector: "job-name=plimsoll"})
			return pods.Items, err
		}).Should(ConsistOf(HaveField("Status.Phase", BeElementOf(corev1.PodSucceeded, corev1.PodFailed))))
		log, err := shared.core.Pods("plimsoll").GetLogs(pods.Items[0].Name, &corev1.PodLogOptions{}).DoRaw(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(pods.Items[0].Status.Phase).To(Equal(corev1.PodSucceeded), "%s", log)

		Expect(os.WriteFile(filepath.Join(dir, "report.json"), log, 0o600)).To(Succeed())
		o := readOutcome(dir)
		Expect(o.Verdict).To(Equal(reports.Pass))
		// Here another run made the Job's namespace, and the Job has no right to mark it as shared.
		Expect(o.Warnings).To(ConsistOf(ContainSubstring("Namespace plimsoll-load-1 belongs to run")))
		Expect(o.Run.Clusters).To(ConsistOf(HaveField("Nodes", 2)))
		Expect(o.values("PodStartupLatency")).To(has("started", 4))
		Expect(shared.apps.Deployments("plimsoll-load-1").List(ctx, metav1.ListOptions{})).To(HaveField("Items", BeEmpty()))
	})

	It("shares load among 3 workers, which do as one process does, and doubts a run that loses one", func(ctx context.Context) {
		runOnWorkers(ctx, shared, cluster)
	})

	It("holds 100 simulated nodes, with kind's DaemonSets kept off them and no usage made up", func() {
		o := shared.run(3, "testdata/simulated.yaml")
		Expect(o.values("LeaseCount")).To(has("valid", 103))
		Expect(o.values("real")).To(has("ready", 2))
		Expect(o.values("all")).To(has("ready", 102))
		Expect(o.values("proxy")).To(And(has("expected", 3), has("pods.max", 3)))
		Expect(o.result("ResourceUsage")).To(And(HaveField("Verdict", reports.Inconclusive), HaveField("Metrics", BeEmpty())))
	})

	It("leaves simulated pods as a real kubelet leaves them", func(ctx context.Context) {
		o := newOracle(ctx, cluster)
		planted := make(chan error, 1)
		go func() { planted <- o.playPlantedFault(ctx) }()
		o.expectAgreement(ctx, 1)
		Expect(<-planted).To(MatchError(And(ContainSubstring("exitCode"), ContainSubstring("137"))))
	})

	// With no record of it, the cluster is as one that the user made with kind.
	It("fails on an API server outage, with kind's logs beside the report, and never deletes a cluster of the user's", func() {
		GinkgoT().Setenv("PLIMSOLL_CACHE", GinkgoT().TempDir())
		o := shared.run(1, "testdata/outage.yaml", "--keep")
		Expect(o.values("ClusterReadiness")).To(And(has("transitions", 2), has("ready", 1), hasAbove("outage.max", 0)))
		Expect(filepath.Glob(filepath.Join(o.dir, "logs", "main", "*", "kubelet.log"))).To(HaveLen(3))
		Expect(o.Warnings).To(BeEmpty())

		nodes := containers()
		Expect(nodes).To(HaveLen(3))
		kindName := podman("inspect", "--format", `{{index .Config.Labels "io.x-k8s.kind.cluster"}}`, nodes[0])
		for _, name := range []string{"shared", kindName, "kind/" + kindName} {
			plimsoll(2, "cluster", "down", "--name", name)
		}
		Expect(containers()).To(ConsistOf(nodes))
	})

	It("stops and starts the scheduler and the controller manager, and reads their metrics", func(ctx context.Context) {
		stopper, source := cluster.(clusters.ComponentStopper), cluster.(clusters.ComponentReader)
		Expect(source.ReadComponent(ctx, clusters.APIServer, "/metrics")).To(ContainSubstring("apiserver_request_total"))
		for _, component := range []clusters.Component{clusters.Scheduler, clusters.ControllerManager} {
			for range 2 {
				Expect(stopper.StopComponent(ctx, component)).To(Succeed())
			}
			Expect(source.ReadComponent(ctx, component, "/metrics")).Error().To(MatchError(ContainSubstring("refused")))
			for range 2 {
				Expect(stopper.StartComponent(ctx, component)).To(Succeed())
			}
			Expect(source.ReadComponent(ctx, component, "/metrics")).To(ContainSubstring("process_cpu_seconds_total"))
		}
	})
})

// followPods returns a function that gives the most pods that the namespace has had at once, not counting those being deleted.
func followPods(ctx context.Context, s site, namespace string) func() int {
	GinkgoHelper()
	events, err := s.core.Pods(namespace).Watch(ctx, metav1.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	live, most := map[string]bool{}, 0
	var reader sync.WaitGroup
	reader.Go(func() {
		for event := range events.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			live[pod.Name] = true
			if event.Type == apiwatch.Deleted || pod.DeletionTimestamp != nil {
				delete(live, pod.Name)
			}
			most = max(most, len(live))
		}
	})
	return func() int {
		events.Stop()
		reader.Wait()
		return most
	}
}

// followEndpoints returns a function that gives each count of ready endpoints that the namespace's one slice has had.
func followEndpoints(ctx context.Context, cluster clusters.Cluster, namespace string) func() []int {
	GinkgoHelper()
	watch, err := discoveryv1client.NewForConfigOrDie(cluster.Config()).EndpointSlices(namespace).Watch(ctx, metav1.ListOptions{})
	Expect(err).NotTo(HaveOccurred())
	var counts []int
	var reader sync.WaitGroup
	reader.Go(func() {
		for event := range watch.ResultChan() {
			if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok {
				counts = append(counts, len(slices.DeleteFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return !*e.Conditions.Ready })))
			}
		}
	})
	return func() []int {
		watch.Stop()
		reader.Wait()
		return slices.Compact(counts)
	}
}
