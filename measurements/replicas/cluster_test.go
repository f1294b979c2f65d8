package replicas_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func onCluster(t *testing.T) (config *rest.Config, client *objects.Client, namespace string) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	return cluster.Config(), objects.NewClient(t, cluster.Config()), testcluster.Namespace(t, cluster)
}

func start(t *testing.T, on *rest.Config, config replicas.Config) *replicas.Measurement {
	m := replicas.New(config)
	resulttest.Start(t, on, m)
	return m
}

// startCall is start for a test that gathers with other params.
func startCall(t *testing.T, on *rest.Config, config replicas.Config) *resulttest.Call {
	m := resulttest.NewCall(t, replicas.Methods()[0], config)
	resulttest.Start(t, on, m)
	return m
}

const newImage = `spec: {template: {spec: {containers: [{name: main, image: "registry.k8s.io/pause:next"}]}}}`

func TestEachKindThroughItsLife(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct {
		object      objects.Object
		first, then int
		change      string
		rolls       bool
	}{
		"Deployment":            {objects.Deployment("", "web", 2), 2, 4, "spec: {replicas: 4}", true},
		"StatefulSet":           {objects.StatefulSet("", "web", 2), 2, 1, "spec: {replicas: 1}", true},
		"ReplicaSet":            {objects.ReplicaSet("", "web", 2), 2, 0, "spec: {replicas: 0}", false},
		"ReplicationController": {objects.ReplicationController("", "web", 2), 2, 3, "spec: {replicas: 3}", false},
		"DaemonSet":             {objects.DaemonSet("", "web"), testcluster.SharedNodes, 2, "spec: {template: {spec: {nodeSelector: {topology.kubernetes.io/zone: zone-0}}}}", true},
		"Job":                   {objects.Job("", "web", 5, 2), 2, 0, "spec: {suspend: true}", false},
	} {
		t.Run(kind, func(t *testing.T) {
			config, client, namespace := onCluster(t)
			c.object.SetNamespace(namespace)
			named := start(t, config, replicas.Config{Kind: kind, Namespace: namespace, Name: "web", Timeout: 2 * time.Minute})
			selected := start(t, config, replicas.Config{Kind: kind, Namespace: namespace, LabelSelector: "app=web", Timeout: 2 * time.Minute})
			check := func(want int, more ...string) {
				t.Helper()
				for _, m := range []*replicas.Measurement{named, selected} {
					resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, append(more, fmt.Sprint("ready == ", want), fmt.Sprint("expected == ", want))...)
				}
			}
			created := time.Now()
			client.Create(c.object)
			check(c.first, "rollouts == 0")
			took, _ := resulttest.Gather(t, named).Metric("converge.max")
			if limit := time.Since(created).Seconds(); took.Samples != 1 || took.Value <= 0 || took.Value > limit {
				t.Errorf("converge.max is %+v, want one sample above 0 and within %v", took, limit)
			}
			client.Patch(c.object, c.change)
			check(c.then)
			if c.rolls {
				client.Patch(c.object, newImage)
				check(c.then, "rollouts >= 1")
				for _, pod := range client.List(objects.Pod(namespace, ""), "") {
					if imageOf(pod) == objects.Image && pod.GetDeletionTimestamp() == nil {
						t.Errorf("%s of the old revision outlived the wait", pod.GetName())
					}
				}
			}
			client.Delete(c.object)
			check(0)
			if left := client.List(objects.Pod(namespace, ""), ""); len(left) > 0 {
				t.Errorf("%d pods outlived the wait", len(left))
			}
		})
	}
}

func TestRolloutStrategyAgainstMinReady(t *testing.T) {
	t.Parallel()
	for strategy, verdict := range map[string]reports.Verdict{
		"{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}": reports.Pass,
		"{type: Recreate, rollingUpdate: null}":             reports.Fail,
	} {
		t.Run(string(verdict), func(t *testing.T) {
			config, client, namespace := onCluster(t)
			d := objects.Deployment(namespace, "web", 3)
			m := start(t, config, replicas.Config{Kind: "Deployment", Namespace: namespace, Name: "web", MinReady: 3, MaxPods: 5})
			client.Create(d)
			client.Patch(d, "spec: {strategy: "+strategy+"}")
			resulttest.Check(t, resulttest.Gather(t, m), reports.Pass)
			client.Patch(d, newImage)
			resulttest.Check(t, resulttest.Gather(t, m), verdict, "ready == 3", "rollouts == 1")
		})
	}
}

func TestDelayedWatchesCannotEndAWaitEarly(t *testing.T) {
	config, client, namespace := onCluster(t)
	proxy := faultproxy.New(t, config)
	proxy.DelayWatches(time.Second)
	d := objects.Deployment(namespace, "web", 2)
	m := start(t, proxy.Config(), replicas.Config{Kind: "Deployment", Namespace: namespace})
	client.Create(d)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 2")
	client.Patch(d, "spec: {replicas: 4}")
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 4")
	client.Delete(d)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 0")
}

// A StatefulSet starts its pods one by one, so it has exactly one for a second on its way to three.
func TestACountOnTheWayDoesNotEndTheWait(t *testing.T) {
	config, client, namespace := onCluster(t)
	set := objects.StatefulSet(namespace, "web", 3)
	set.Spec.PodManagementPolicy, set.Spec.MinReadySeconds = appsv1.OrderedReadyPodManagement, 1
	m := start(t, config, replicas.Config{Kind: "StatefulSet", Namespace: namespace, Name: "web", Replicas: ptr.To(1), Timeout: 15 * time.Second})
	client.Create(set)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Fail)
}

// failsSaying gathers with a short timeout until the cluster has got round to naming the cause.
func failsSaying(t *testing.T, m *replicas.Measurement, phrase string) {
	t.Helper()
	testcluster.Eventually(t, func() error {
		if result := resulttest.Gather(t, m); result.Verdict == reports.Pass {
			t.Fatal("passed")
		} else if result.Verdict != reports.Fail || !strings.Contains(result.Reason, phrase) {
			return fmt.Errorf("%s: %s", result.Verdict, result.Reason)
		}
		return nil
	})
}

func TestUnschedulableDeployment(t *testing.T) {
	config, client, namespace := onCluster(t)
	d := objects.Deployment(namespace, "web", 2)
	d.Spec.Template.Spec.NodeSelector = map[string]string{"disk": "none"}
	client.Create(d)
	failsSaying(t, start(t, config, replicas.Config{Kind: "Deployment", Namespace: namespace, Name: "web", Timeout: 200 * time.Millisecond}), "Unschedulable: 0/6 nodes are available")

	client.Patch(d, "spec: {progressDeadlineSeconds: 1}")
	result := resulttest.Gather(t, start(t, config, replicas.Config{Kind: "Deployment", Namespace: namespace, Name: "web", Timeout: time.Hour}))
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "ProgressDeadlineExceeded")
}

func TestQuota(t *testing.T) {
	config, client, namespace := onCluster(t)
	quota := &corev1.ResourceQuota{ObjectMeta: objects.Meta(namespace, "none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("0")}}}
	client.Create(quota)
	client.Patch(quota, `status: {hard: {pods: "0"}, used: {pods: "0"}}`, "status")
	client.Create(objects.Deployment(namespace, "web", 2), objects.StatefulSet(namespace, "db", 2))
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		failsSaying(t, start(t, config, replicas.Config{Kind: kind, Namespace: namespace, Timeout: 200 * time.Millisecond}), "exceeded quota")
	}
}

func TestJobThatEnds(t *testing.T) {
	config, client, namespace := onCluster(t)
	job := objects.Job(namespace, "late", 1, 1)
	job.Spec.ActiveDeadlineSeconds, job.Spec.Template.Spec.NodeSelector = ptr.To[int64](1), map[string]string{"disk": "none"}
	client.Create(job)
	result := resulttest.Gather(t, start(t, config, replicas.Config{Kind: "Job", Namespace: namespace, Timeout: time.Hour}))
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "the Job failed: DeadlineExceeded")
}

func TestCustomResourceWithAScale(t *testing.T) {
	config, client, namespace := onCluster(t)
	c := replicas.Config{APIVersion: "replicas.example.com/v1", Kind: "Cache", Namespace: namespace, Name: "cache", Timeout: 2 * time.Minute}
	m := start(t, config, c) // before the kind exists
	client.Define("replicas.example.com", "Cache")
	cache, d, pod := objects.Custom("replicas.example.com", "Cache", namespace, "cache", 3), objects.Deployment(namespace, "servers", 2), objects.Pod(namespace, "leader")
	client.Create(cache, objects.Deployment(namespace, "stranger", 1))
	objects.Own(cache, c.APIVersion, c.Kind, d)
	objects.Own(cache, c.APIVersion, c.Kind, pod)
	client.Create(d, pod)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "expected == 3", "ready == 3")

	call := startCall(t, config, c) // a busy server can leave the first blind while the kind comes up, and its counts open
	client.Patch(cache, "spec: {replicas: 5}", "scale")
	c.Timeout = 200 * time.Millisecond
	if result, err := call.GatherWith(t.Context(), c); err != nil || result.Verdict == reports.Pass {
		t.Errorf("got %s, %v, though nothing has acted on the new size", result.Verdict, err)
	}
	client.Patch(d, "spec: {replicas: 4}")
	resulttest.Check(t, resulttest.Gather(t, call), reports.Pass, "expected == 5", "ready == 5", "rollouts == 0")
	client.Patch(d, newImage)
	resulttest.Check(t, resulttest.Gather(t, call), reports.Pass, "ready == 5", "rollouts == 1")
	first := resulttest.Gather(t, m)
	resulttest.Check(t, first, reports.Pass, "ready == 5")
	if rollouts, _ := first.Metric("rollouts"); rollouts.Value != 1 {
		t.Errorf("the first measurement saw %s rollouts, want 1", rollouts.Text())
	}
}

func TestForbiddenIsAnErrorAndNotZero(t *testing.T) {
	config, _, _ := onCluster(t)
	config.Impersonate.UserName = "nobody"
	if count, err := replicas.ReadOnce(t.Context(), config, replicas.NewNodeCounter(&corev1.PodSpec{})); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("got %d, %v", count, err)
	}
}

func TestDaemonSetCountEqualsTheControllers(t *testing.T) { compareDaemonSetCounts(t, 5) }

// compareDaemonSetCounts tries 20 DaemonSets in each round, on nodes with new labels and taints.
func compareDaemonSetCounts(t *testing.T, rounds uint64) {
	t.Parallel()
	cluster := testcluster.New(t, clusters.Spec{Nodes: 8})
	client, namespace := objects.NewClient(t, cluster.Config()), testcluster.Namespace(t, cluster)
	env := resulttest.Start(t, cluster.Config())
	// With no pods allowed, the controller only counts.
	quota := &corev1.ResourceQuota{ObjectMeta: objects.Meta(namespace, "none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("0")}}}
	client.Create(quota)

	counts := map[int]int{}
	for round := range rounds {
		random := dice{rand.New(rand.NewPCG(round, 2))}
		for i := range 8 {
			client.Patch(node(fmt.Sprint("node-", i)), random.nodePatch())
		}
		sets := make([]*appsv1.DaemonSet, 20)
		for i := range sets {
			sets[i] = objects.DaemonSet(namespace, fmt.Sprintf("set-%d-%d", round, i))
			random.constrain(&sets[i].Spec.Template.Spec)
			client.Create(sets[i])
		}
		for _, set := range sets {
			counter := replicas.NewNodeCounter(&set.Spec.Template.Spec)
			if err := counter.Start(t.Context(), env); err != nil {
				t.Fatal(err)
			}
			testcluster.Eventually(t, func() error {
				got, err := counter.Replicas(t.Context())
				stored, getErr := client.Resource(set).Get(t.Context(), set.Name, metav1.GetOptions{})
				if err := errors.Join(err, getErr); err != nil {
					return err
				}
				_, observed, _ := unstructured.NestedInt64(stored.Object, "status", "observedGeneration")
				want, _, _ := unstructured.NestedInt64(stored.Object, "status", "desiredNumberScheduled")
				if !observed || got != int(want) {
					return fmt.Errorf("%s: counted %d, the controller %d (observed: %v)", set.Name, got, want, observed)
				}
				counts[got]++
				return nil
			})
			client.Delete(set)
		}
	}
	if t.Logf("DaemonSets by count: %v", counts); len(counts) < 7 {
		t.Error("the combinations are too much alike to prove anything")
	}
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) effect() corev1.TaintEffect {
	return pick(d, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
}

// nodePatch leaves the taints that follow from a node's state to the node controller.
func (d dice) nodePatch() string {
	taints := ""
	for _, key := range []string{"gpu", "spot"} {
		if d.IntN(4) == 0 {
			taints += fmt.Sprintf("{key: %s, value: %s, effect: %s},", key, pick(d, "a", "b"), d.effect())
		}
	}
	cordoned := d.IntN(4) == 0
	if cordoned {
		taints += "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}"
	}
	return fmt.Sprintf(`{metadata: {labels: {disk: %s, rank: "%d"}}, spec: {unschedulable: %v, taints: [%s]}}`, pick(d, "a", "b", "null"), d.IntN(4), cordoned, taints)
}

func (d dice) constrain(spec *corev1.PodSpec) {
	spec.HostNetwork = d.IntN(2) == 0
	if d.IntN(10) == 0 {
		spec.NodeName = fmt.Sprint("node-", d.IntN(8))
	}
	if d.IntN(5) == 0 {
		spec.NodeSelector = map[string]string{"disk": pick(d, "a", "b")}
	}
	for range d.IntN(3) {
		spec.Tolerations = append(spec.Tolerations, pick(d,
			corev1.Toleration{Key: pick(d, "gpu", "spot"), Value: pick(d, "a", "b"), Effect: pick(d, d.effect(), "")},
			corev1.Toleration{Key: pick(d, "gpu", "spot", ""), Operator: corev1.TolerationOpExists, Effect: pick(d, d.effect(), "")}))
	}
	var terms []corev1.NodeSelectorTerm
	for range d.IntN(3) {
		var term corev1.NodeSelectorTerm
		for range d.IntN(3) {
			term.MatchExpressions = append(term.MatchExpressions, pick(d,
				corev1.NodeSelectorRequirement{Key: "disk", Operator: pick(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{pick(d, "a", "b")}},
				corev1.NodeSelectorRequirement{Key: "disk", Operator: pick(d, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)},
				corev1.NodeSelectorRequirement{Key: "rank", Operator: pick(d, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), Values: []string{pick(d, "1", "2")}}))
		}
		if d.IntN(4) == 0 {
			term.MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: pick(d, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{fmt.Sprint("node-", d.IntN(8))}}}
		}
		terms = append(terms, term)
	}
	if terms != nil {
		spec.Affinity = requiring(terms...)
	}
}
