//go:build kind

package kind_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
)

const workersScenario, loadNamespace, runLabel = "testdata/workers.yaml", "load-1", "plimsoll.dev/run"

// runOnWorkers runs one scenario in one process, then on 3 workers, and then on 3 workers of which one is deleted.
func runOnWorkers(ctx context.Context, s site, cluster clusters.Cluster) {
	_, err := s.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: loadNamespace}}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	var templates watch.Interface
	begin := func(flags ...string) (finish func() (code int, o outcome)) {
		GinkgoHelper()
		templates, err = s.core.PodTemplates(loadNamespace).Watch(ctx, metav1.ListOptions{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(templates.Stop)
		dir := GinkgoT().TempDir()
		session := start(append([]string{"run", workersScenario, "--kubeconfig", s.kubeconfig, "--report-dir", dir}, flags...)...)
		return func() (int, outcome) { return session.Wait(patience).ExitCode(), readOutcome(dir) }
	}
	pass := func(flags ...string) outcome {
		GinkgoHelper()
		code, o := begin(flags...)()
		Expect(code).To(BeZero(), o.Reason)
		Expect(o.Trust.LeftOver).To(BeEmpty())
		return o
	}
	expectRemoved := func(o outcome) {
		GinkgoHelper()
		own, rbac, none := metav1.ListOptions{LabelSelector: runLabel + "=" + o.Run.ID}, rbacv1client.NewForConfigOrDie(cluster.Config()), HaveField("Items", BeEmpty())
		Expect(o.Trust.LeftOver).To(BeEmpty())
		Expect(o.Warnings).NotTo(ContainElement(Not(ContainSubstring("behind its schedule"))))
		Expect(s.core.Namespaces().List(ctx, own)).To(none)
		Expect(s.core.Pods("plimsoll-workers-"+o.Run.ID).List(ctx, metav1.ListOptions{})).To(none)
		Expect(s.core.PodTemplates("").List(ctx, metav1.ListOptions{})).To(none)
		Expect(rbac.Roles("").List(ctx, own)).To(none)
		Expect(rbac.RoleBindings("").List(ctx, own)).To(none)
	}

	By("making the same objects, through the same changes")
	const changes = 30*3 + 24*3 // each is created, updated and deleted, and those that stay are churned twice
	pass("--seed", "7")
	alone := lives(templates, changes)
	o := pass("--seed", "7", "--workers", "3", "--worker-image", bin+"plimsoll-image.tar")
	Expect(lives(templates, changes)).To(And(HaveLen(30), Equal(alone)))
	expectRemoved(o)

	By("giving the percentiles of the pooled samples")
	pooled := poolOf(ctx, o)
	Expect(pooled.shares).To(HaveLen(6 * 3))
	Expect(pooled.samples).To(HaveLen(4))
	result := o.result("RequestLatency")
	for verb, count := range map[string]int{"create": 54, "patch": 54, "delete": 30, "get": 300} {
		samples := slices.Sorted(slices.Values(pooled.samples["podtemplates "+verb]))
		Expect(samples).To(HaveLen(count), verb)
		for _, percent := range []int{50, 90, 99} {
			id, least := fmt.Sprintf("latency.p%d{resource=podtemplates,verb=%s}", percent, verb), samples[(count*percent+99)/100-1].Seconds()
			merged, _ := result.Metric(id)
			GinkgoWriter.Printf("%s is %.2f%% above the pool's\n", id, 100*(merged.Value/least-1))
			Expect(merged.Value).To(And(BeNumerically(">=", least), BeNumerically("<=", 1.01*least)), id)
		}
	}

	By("being inconclusive once a worker is deleted")
	finish := begin("--set", "Copies=180", "--workers", "3", "--worker-image", "localhost/plimsoll:dev")
	lives(templates, 90)
	victims, err := s.core.Pods("").List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=plimsoll-worker," + batchv1.JobCompletionIndexAnnotation + "=1"})
	Expect(victims, err).To(HaveField("Items", HaveLen(1)))
	victim := victims.Items[0]
	Expect(s.core.Pods(victim.Namespace).Delete(ctx, victim.Name, metav1.DeleteOptions{})).To(Succeed())
	code, o := finish()
	Expect(code).To(Equal(3))
	Expect(o.Reason).To(ContainSubstring("a worker was lost: pod %s was deleted", victim.Name))
	Expect(o.result("RequestLatency").Verdict).To(Equal(reports.Inconclusive))
	expectRemoved(o)
}

// lives takes that many changes from a watch of PodTemplates, and gives each object's, less what differs between any two runs.
func lives(templates watch.Interface, changes int) map[string][]string {
	GinkgoHelper()
	seen := map[string][]string{}
	for range changes {
		var event watch.Event
		select {
		case event = <-templates.ResultChan():
		case <-time.After(time.Minute):
		}
		object, ok := event.Object.(*corev1.PodTemplate)
		Expect(ok).To(BeTrue(), "got %v, after %v", event, seen)
		delete(object.Labels, runLabel)
		state, err := json.Marshal([]any{event.Type, object.Labels, slices.Sorted(maps.Keys(object.Annotations)), object.Template})
		Expect(err).NotTo(HaveOccurred())
		seen[object.Name] = append(seen[object.Name], string(state))
	}
	return seen
}

// pool collects the workers' batches of latencies with none of the code that merges them.
// Exact times never leave a worker, so a sample is the start of its bucket, which is less than 0.8% below it.
type pool struct {
	samples map[string][]time.Duration
	shares  map[uint64]bool
}

type recordedRequest struct {
	Batch *struct {
		Source uint64
		Ended  struct {
			Kinds map[string]struct {
				Latency struct{ Seen struct{ Buckets [][2]int } }
			}
		}
	}
}

func (p pool) Attach(sources *fold.Sources, _ struct{}) error {
	fold.Topic[recordedRequest]("request").Listen(sources, nil, func(r recordedRequest) {
		if r.Batch == nil {
			return // a request that the run sent itself is then missing from the counts
		}
		p.shares[r.Batch.Source] = true
		for kind, timings := range r.Batch.Ended.Kinds {
			for _, bucket := range timings.Latency.Seen.Buckets {
				p.samples[kind] = append(p.samples[kind], slices.Repeat([]time.Duration{time.Duration(bucket[0])}, bucket[1])...)
			}
		}
	})
	return nil
}

func (pool) Write(*fold.Sheet, struct{}) {}

func poolOf(ctx context.Context, o outcome) pool {
	GinkgoHelper()
	file, err := os.Open(filepath.Join(o.dir, recording.FileName))
	Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	p := &pool{map[string][]time.Duration{}, map[uint64]bool{}}
	method := fold.Define(framework.Method{Name: "Pool"}, func() *pool { return p })
	params, err := method.Bind(framework.ParamSource{})
	Expect(err).NotTo(HaveOccurred())
	replay := engine.Replay{Added: []engine.Spec{{Method: method, Cluster: "main", Params: params}}}
	Expect(replay.Run(ctx, file, o.Report)).To(HaveField("Cut", BeNil()))
	return *p
}
