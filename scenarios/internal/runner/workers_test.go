package runner_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/workers"
)

// kubelet runs the pods of a bench's 3 workers in this process, each with its ServiceAccount's token.
type kubelet struct {
	*bench
	core corev1client.CoreV1Interface
	id   atomic.Value
	// admit may leave a pod unstarted. sees is given each request that a worker sends about ConfigMaps.
	admit func(*corev1.Pod) bool
	sees  func(worker int, r *http.Request)
}

// disguised hides that a cluster is a local one, which workers are refused.
type disguised struct{ clusters.Cluster }

func (r disguised) Info() reports.Cluster {
	info := r.Cluster.Info()
	info.Provider = "real"
	return info
}

func (b *bench) withWorkers() *kubelet {
	k := &kubelet{bench: b, core: corev1client.NewForConfigOrDie(b.cluster.Config()), admit: func(*corev1.Pod) bool { return true }, sees: func(int, *http.Request) {}}
	b.options.Cluster, b.options.Workers, b.options.WorkerImage = disguised{b.options.Cluster}, 3, "pause" // which a simulated node never ends
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	b.options.Log = func(line string) {
		if b.Log(line); k.id.Load() == nil {
			k.id.Store(strings.TrimSuffix(strings.Fields(line)[1], ":"))
			running.Go(func() { k.serve(&running) })
		}
	}
	return k
}

func (k *kubelet) namespace() string { return workers.Namespace(k.id.Load().(string)) }

func (k *kubelet) serve(running *sync.WaitGroup) {
	ctx, pods, stops := k.Context(), k.core.Pods(k.namespace()), map[types.UID]func(){}
	events, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		k.Error(err)
		return
	}
	for event := range events.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		switch {
		case !ok:
		case stops[pod.UID] == nil:
			alive, stop := context.WithCancel(ctx)
			if stops[pod.UID] = stop; k.admit(pod) && k.bind(pod) == nil {
				running.Go(func() { k.Logf("%s: %v", pod.Name, k.work(alive, pod)) })
			}
		case pod.DeletionTimestamp != nil:
			stops[pod.UID]()
		}
	}
}

func (k *kubelet) bind(pod *corev1.Pod) error {
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: "node-0"}}
	return k.core.Pods(pod.Namespace).Bind(k.Context(), binding, metav1.CreateOptions{})
}

func (k *kubelet) work(ctx context.Context, pod *corev1.Pod) error {
	token, err := k.core.ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	index, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	config := rest.AnonymousClientConfig(k.cluster.Config())
	config.BearerToken = token.Status.Token
	config = faultproxy.Before(config, func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/configmaps") {
			k.sees(index, r)
		}
		return nil
	})
	return workers.Worker{RunID: pod.Spec.Containers[0].Args[1], Index: index, Home: config, CPU: func() float64 { return 0 }}.Serve(ctx)
}

func (k *kubelet) may(verb, resource, namespace string) bool {
	review, err := authorizationv1client.NewForConfigOrDie(k.cluster.Config()).SubjectAccessReviews().Create(k.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + k.namespace() + ":worker", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		k.Error(err)
	}
	return review.Status.Allowed
}

func (k *kubelet) leftNothing() {
	k.Helper()
	const rbac = "rbac.authorization.k8s.io/v1/"
	for _, path := range []string{"v1/namespaces", configMaps, "batch/v1/jobs", rbac + "roles", rbac + "rolebindings", rbac + "clusterroles", rbac + "clusterrolebindings"} {
		left, err := k.resource(path, "").List(k.Context(), metav1.ListOptions{LabelSelector: objects.RunLabel + "=" + k.id.Load().(string)})
		if k.must(err); len(left.Items) > 0 {
			k.Errorf("%d %s are left, such as %s", len(left.Items), path, left.Items[0].GetName())
		}
	}
}

// awaitConfigMaps waits until the bench's namespace has that many.
func (b *bench) awaitConfigMaps(n int) {
	testcluster.Eventually(b, func() error {
		list, err := b.resource(configMaps, b.ns).List(b.Context(), metav1.ListOptions{LabelSelector: objects.RunLabel})
		if err == nil && len(list.Items) < n {
			err = fmt.Errorf("there are %d ConfigMaps", len(list.Items))
		}
		return err
	})
}

func TestWorkersMakeTheSameObjects(t *testing.T) {
	b := newBenchAlone(t)
	b.write("cm.yaml", `{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: ConfigMap, metadata: {labels: {x: z}}, data: {v: '{{.V}}', random: '{{RandData 8}}'}},
		{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{.Name}}-more'}, data: {i: '{{.Index}}'}}]}`)
	// The share that has this takes more than one Secret.
	b.write("big.yaml", "{apiVersion: v1, kind: ConfigMap, data: {random: '{{RandData 750000}}'}}")
	made := map[string]string{}
	text := timed + "steps:\n" + phase("10", "a", "cm.yaml", ", templateFillMap: {V: old}") + phase("10", "a", "cm.yaml", ", templateFillMap: {V: new}") +
		phase("6", "a", "cm.yaml", ", templateFillMap: {V: new}") + `
- churn: {kind: ConfigMap, labelSelector: x=z, rate: 6/s, duration: 1s}
- churn: {kind: ConfigMap, labelSelector: x=z, rate: 6/s, duration: 1s, patch: {data: {turn: 'any'}}}
- requests: {rate: 12/s, duration: 1s, mix: [{verb: get, kind: ConfigMap, labelSelector: x=z}], watchers: [{kind: ConfigMap, allNamespaces: true, labelSelector: x=y, count: 4}]}
` + phase("1", "big", "big.yaml", "") + b.probe(func() {
		list, err := b.resource(configMaps, b.ns).List(t.Context(), metav1.ListOptions{LabelSelector: objects.RunLabel})
		b.must(err)
		made = map[string]string{}
		for _, item := range list.Items {
			made[item.GetName()] = fmt.Sprint(item.Object["data"], item.GetLabels()["x"], len(item.GetAnnotations()))
		}
	})
	run := func() *reports.Report {
		scenario, err := scenarios.Load(b.write("scenario.yaml", text), scenarios.LoadOptions{Methods: b.methods, Seed: 7})
		b.must(err)
		report, err := scenarios.Run(t.Context(), scenario, b.options)
		b.must(err)
		if report.Verdict != reports.Pass {
			t.Fatalf("got %s (%s)", report.Verdict, report.Reason)
		}
		return report
	}
	alone := run()
	want := made

	var sent tally
	b.through(func(r *http.Request) {
		if strings.Contains(r.URL.Path, "/configmaps") && (r.Method == http.MethodPost || r.Method == http.MethodPatch) {
			t.Errorf("the run itself sent %s %s", r.Method, r.URL)
		}
	})
	k := b.withWorkers()
	b.options.ReportDir = t.TempDir()
	checkRights := sync.OnceFunc(func() {
		if k.may("delete", "configmaps", b.ns) || k.may("create", "configmaps", "default") || k.may("get", "secrets", b.ns) || !k.may("create", "configmaps", b.ns) {
			t.Error("a worker's rights are not those of a phase that creates ConfigMaps")
		}
	})
	k.sees = func(worker int, r *http.Request) {
		checkRights()
		sent.add(fmt.Sprint(worker, r.Method, r.URL.Query().Get("watch")))
	}
	shared := run()
	if len(want) != 13 || !reflect.DeepEqual(made, want) {
		t.Errorf("workers made %.900s, and one process %.900s", fmt.Sprint(made), fmt.Sprint(want))
	}
	if len(sent.counts) != 3*5 {
		t.Errorf("not every worker sent every kind of request: %v", sent.counts)
	}
	for i, step := range alone.Steps[:7] {
		if got, want := shared.Steps[i].Rates[0], step.Rates[0]; got.Actions != want.Actions || got.Asked != want.Asked || got.LatencyP99 == 0 {
			t.Errorf("step %d: got %+v, want %+v", i, got, want)
		}
	}
	if got, want := b.figure(shared, "requests"), b.figure(alone, "requests"); got != want {
		t.Errorf("%v requests were counted, want %v", got, want)
	}
	k.leftNothing()

	replayed, err := scenarios.Replay(t.Context(), b.options.ReportDir, scenarios.ReplayOptions{Load: scenarios.LoadOptions{Methods: b.methods}})
	b.must(err)
	if last := len(shared.Measurements) - 1; !reflect.DeepEqual(replayed.Measurements[last].Metrics, shared.Measurements[last].Metrics) {
		t.Errorf("the replay has %+v, and the run %+v", replayed.Measurements[last], shared.Measurements[last])
	}
}

func TestALostWorkerInAnotherContextMakesTheRunInconclusive(t *testing.T) {
	b := newBench(t)
	k := b.withWorkers()
	kubeconfig, err := b.cluster.Kubeconfig()
	b.must(err)
	parsed, err := clientcmd.Load(kubeconfig)
	b.must(err)
	b.options.WorkerContext, b.options.ReportDir = parsed.CurrentContext, t.TempDir()
	k.sees = func(int, *http.Request) { t.Error("a worker sent load with the credentials of its own cluster") }
	var deleting sync.WaitGroup
	defer deleting.Wait()
	deleting.Go(func() {
		b.awaitConfigMaps(4)
		b.must(k.core.Pods(k.namespace()).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: batchv1.JobCompletionIndexAnnotation + "=1"}))
	})
	report := b.run(strings.Replace(head, "parallelismLimitedLoad: {parallelismLimit: 8}", "qpsLoad: {qps: 10}", 1)+`
clusters: [{kubeconfig: `+b.write("kubeconfig", string(kubeconfig))+`}]
measurements:
- {method: ObjectCount, params: {apiVersion: v1, kind: ConfigMap, namespace: $NS}, expect: ['count >= 1000']}
- {method: RequestLatency}
steps:
`+phase("1000", "a", "cm.yaml", ""), reports.Inconclusive, "a worker was lost: pod workers-1-", "was deleted")
	b.mentions(report.Measurements[0].Reason, "count >= 1000") // which would have failed the run
	b.mentions(report.Measurements[1].Reason, "a worker was lost")
	k.leftNothing()

	replayed, err := scenarios.Replay(t.Context(), b.options.ReportDir, scenarios.ReplayOptions{Load: scenarios.LoadOptions{Methods: b.methods}})
	if b.must(err); replayed.Verdict != reports.Inconclusive {
		t.Errorf("the replay is %s (%s)", replayed.Verdict, replayed.Reason)
	}
}

func TestAnInterruptionStopsTheWorkers(t *testing.T) {
	b := newBench(t)
	k := b.withWorkers()
	ctx, interrupt := context.WithCancel(t.Context())
	var creates atomic.Int64
	k.sees = func(_ int, r *http.Request) {
		if r.Method == http.MethodPost && creates.Add(1) == 6 {
			interrupt()
		}
	}
	report, err := scenarios.Run(ctx, b.load(strings.Replace(timed, "parallelismLimitedLoad: {parallelismLimit: 8}", "qpsLoad: {qps: 10}", 1)+
		"steps:\n- requests: {background: true, watchers: [{kind: ConfigMap, count: 3}]}\n"+phase("1000", "a", "cm.yaml", "")), b.options)
	if b.must(err); report.Verdict != reports.Inconclusive || strings.Contains(report.Reason, "lost") || report.Steps[0].Verdict != reports.Pass {
		t.Errorf("got %s (%s), with %+v", report.Verdict, report.Reason, report.Steps)
	}
	if got, want := b.figure(report, "requests"), creates.Load()+3; got != float64(want) || want >= 1000 {
		t.Errorf("%v requests were counted, and %d sent", got, want)
	}
	k.leftNothing()
}

func TestAWorkersChurnSparesWhatHasTakenTheNameOfItsOwn(t *testing.T) {
	b := newBench(t)
	k := b.withWorkers()
	var theirs atomic.Value
	replace := sync.OnceFunc(func() {
		backup := b.get(configMaps, b.ns, "a-2")
		b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "a-2", metav1.DeleteOptions{}))
		b.restore(configMaps, backup, "a-2")
		theirs.Store(b.get(configMaps, b.ns, "a-2").GetResourceVersion())
	})
	k.sees = func(_ int, r *http.Request) {
		if r.Method == http.MethodDelete {
			replace()
		}
	}
	b.run(head+"steps:\n"+phase("3", "a", "cm.yaml", "")+"- churn: {kind: ConfigMap, rate: 6/s, duration: 1m}\n", reports.Inconclusive, "every ConfigMap that it was given")
	if left := b.get(configMaps, b.ns, "a-2"); left == nil || left.GetResourceVersion() != theirs.Load() {
		t.Errorf("what was at version %v is now %v", theirs.Load(), left)
	}
	b.holds(configMaps, "data.n", "a-2=0")
}

func TestAWorkersFailureFailsTheStepAndSparesWhatIsNotTheRuns(t *testing.T) {
	b := newBench(t)
	b.create(configMaps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-1}, data: {v: theirs}}")
	k := b.withWorkers()
	b.run(head+"steps:\n"+phase("6", "a", "cm.yaml", "")+"teardown:\n"+phase("0", "a", "cm.yaml", ""), reports.Fail, "scenario.yaml:6", "worker 1: ", "$NS/a-1: it exists already")
	b.holds(configMaps, "data.v", "a-1=theirs")
	k.leftNothing()
}

func TestCleanupRemovesTheWorkersOfAKilledRun(t *testing.T) {
	b := newBench(t)
	var killed sync.RWMutex
	b.through(func(*http.Request) {
		killed.RLock()
		defer killed.RUnlock()
	})
	k := b.withWorkers()
	b.run(head+"steps:\n"+phase("6", "a", "cm.yaml", "")+"- churn: {kind: ConfigMap, rate: 30/s, background: true}\n"+b.probe(func() {
		// From here on the run sends nothing, and so hears of no more creates. All that is left of it is its record.
		killed.Lock()
		defer killed.Unlock()
		before := b.get(configMaps, b.ns, "a-0")
		testcluster.Eventually(t, func() error {
			if now := b.get(configMaps, b.ns, "a-0"); now == nil || before != nil && now.GetUID() == before.GetUID() {
				return fmt.Errorf("a-0 has not been churned")
			}
			return nil
		})
		record := t.TempDir()
		b.must(os.CopyFS(record, os.DirFS(b.options.Provider.CacheDir)))
		b.options.Provider.CacheDir = record
		b.cleanUp(k.id.Load().(string))
		k.leftNothing()
	}), reports.Inconclusive, "a worker was lost")
}

func TestWorkersThatCannotStartEndTheRun(t *testing.T) {
	t.Parallel()
	for want, state := range map[string]string{
		"unschedulable: 0/6 nodes are available":          "",
		"not ready: ErrImagePull: no such image":          `{"waiting": {"reason": "ErrImagePull", "message": "no such image"}}`,
		"exited with 2: Error unknown command \"worker\"": `{"terminated": {"exitCode": 2, "reason": "Error", "message": "unknown command \"worker\""}}`,
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			k := b.withWorkers()
			k.admit = func(pod *corev1.Pod) bool {
				if state != "" {
					// An error means that the run has ended on an earlier pod, or shows in its verdict.
					pods := k.core.Pods(pod.Namespace)
					_, _ = pods.Patch(t.Context(), pod.Name, types.MergePatchType, []byte(`{"metadata": {"annotations": {"`+testcluster.ManualStatus+`": "true"}}}`), metav1.PatchOptions{})
					_ = k.bind(pod)
					status := `{"status": {"containerStatuses": [{"name": "worker", "image": "pause", "imageID": "", "state": ` + state + `}]}}`
					_, _ = pods.Patch(t.Context(), pod.Name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
				}
				return false
			}
			report := b.run(head+"steps:\n"+phase("6", "a", "cm.yaml", ""), reports.Inconclusive, "the workers could not start", want)
			if report.Steps[0].Verdict != reports.Skipped {
				t.Errorf("the step went ahead: %+v", report.Steps[0])
			}
			k.leftNothing()
		})
	}
}

func TestMistakesAboutWorkersAreFoundBeforeTheRun(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), prefix: "p"}
	const load = "steps: [{churn: {kind: Pod, rate: 1, duration: 1s}}]\n"
	for _, c := range []struct {
		options    scenarios.RunOptions
		rest, want string
	}{
		{scenarios.RunOptions{Workers: -1, WorkerImage: "x"}, load, "--workers must be from 1 to 500"},
		{scenarios.RunOptions{WorkerImage: "x"}, load, "--workers must be from 1 to 500"},
		{scenarios.RunOptions{Workers: 2}, load, "needs --worker-image"},
		{scenarios.RunOptions{Workers: 2, WorkerImage: "x"}, "steps: [{sleep: 1s}]", "has no phases, requests or churn"},
		{scenarios.RunOptions{Workers: 2, WorkerImage: "x"}, load, "a local cluster runs no real pods"},
		{scenarios.RunOptions{Workers: 2, WorkerImage: b.write("x.tar", "text")}, load, "is not an archive"},
		{scenarios.RunOptions{Workers: 2, WorkerImage: "x", WorkerContext: "c"}, load + "clusters: [{provider: kind}]", "no other cluster can reach a kind cluster"},
	} {
		report, err := scenarios.Run(t.Context(), b.load(head+c.rest), c.options)
		if b.mentions(fmt.Sprint(err), c.want); report != nil {
			t.Errorf("%+v has a report", c.options)
		}
	}
}
