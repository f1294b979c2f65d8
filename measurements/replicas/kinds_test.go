package replicas_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

func node(name string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{ObjectMeta: objects.Meta("", name), Spec: corev1.NodeSpec{Taints: taints}}
}

func noSchedule(key string) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
}

func requiring(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
}

func in(key string, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func ownedPod(owner metav1.Object, kind, node, revision string) *corev1.Pod {
	pod := objects.Pod(owner.GetNamespace(), owner.GetName()+"-"+node)
	pod.Spec.NodeName, pod.Labels = node, map[string]string{"app": owner.GetName(), appsv1.ControllerRevisionHashLabelKey: revision}
	objects.Own(owner, "apps/v1", kind, pod)
	return objects.Ready(pod)
}

func TestNodeCounter(t *testing.T) {
	type nodes = []frameworktest.Object
	three := func(taints ...corev1.Taint) nodes { return nodes{node("a", taints...), node("b"), node("c")} }
	notReady := node("a", noSchedule(corev1.TaintNodeNotReady), corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoExecute})
	for name, c := range map[string]struct {
		nodes    nodes
		template corev1.PodSpec
		want     int
	}{
		"one cordoned":               {nodes: three(noSchedule(corev1.TaintNodeUnschedulable)), want: 3},
		"one under pressure":         {nodes: three(noSchedule(corev1.TaintNodeDiskPressure), noSchedule(corev1.TaintNodeMemoryPressure), noSchedule(corev1.TaintNodePIDPressure)), want: 3},
		"one unreachable, NoExecute": {nodes: three(corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}), want: 3},
		"one control plane":          {nodes: three(noSchedule("node-role.kubernetes.io/control-plane")), want: 2},
		"PreferNoSchedule":           {nodes: three(corev1.Taint{Key: "x", Effect: corev1.TaintEffectPreferNoSchedule}), want: 3},
		"not ready":                  {nodes: nodes{notReady}, want: 0},
		"no network, host network":   {nodes: nodes{node("a", noSchedule(corev1.TaintNodeNetworkUnavailable))}, template: corev1.PodSpec{HostNetwork: true}, want: 1},
		"no network":                 {nodes: nodes{node("a", noSchedule(corev1.TaintNodeNetworkUnavailable))}, want: 0},
		"nodeName":                   {nodes: three(), template: corev1.PodSpec{NodeName: "b"}, want: 1},
		"nodeSelector":               {nodes: three(), template: corev1.PodSpec{NodeSelector: map[string]string{"app": "c"}}, want: 1},
		"terms are ORed":             {nodes: three(), template: corev1.PodSpec{Affinity: requiring(corev1.NodeSelectorTerm{MatchExpressions: in("app", "a")}, corev1.NodeSelectorTerm{MatchFields: in("metadata.name", "b")})}, want: 2},
		"no terms":                   {nodes: three(), template: corev1.PodSpec{Affinity: requiring()}, want: 0},
		"an empty term":              {nodes: three(), template: corev1.PodSpec{Affinity: requiring(corev1.NodeSelectorTerm{})}, want: 0},
		"an unparsable term":         {nodes: three(), template: corev1.PodSpec{Affinity: requiring(corev1.NodeSelectorTerm{MatchExpressions: in("app")}, corev1.NodeSelectorTerm{MatchExpressions: in("app", "a")})}, want: 1},
		"tolerating all":             {nodes: nodes{notReady}, template: corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}, want: 1},
		"Gt":                         {nodes: three(corev1.Taint{Key: "sla", Value: "950", Effect: corev1.TaintEffectNoSchedule}), template: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "sla", Operator: "Gt", Value: "900"}}}, want: 3},
		"Gt against a word":          {nodes: three(corev1.Taint{Key: "sla", Value: "high", Effect: corev1.TaintEffectNoSchedule}), template: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "sla", Operator: "Gt", Value: "900"}}}, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := frameworktest.New(t)
			cluster.Apply(c.nodes...)
			checkCount(t, cluster, replicas.NewNodeCounter(&c.template), c.want)
		})
	}
}

// checkCount starts the count at every call, which must not double it.
func checkCount(t *testing.T, cluster *frameworktest.Cluster, count replicas.Count, want int) {
	t.Helper()
	if err := count.Start(t.Context(), cluster.Env()); err != nil {
		t.Fatal(err)
	}
	if got, err := count.Replicas(t.Context()); got != want || err != nil {
		t.Errorf("got %d, %v; want %d", got, err, want)
	}
}

func TestNodeCounterFollowsTheNodes(t *testing.T) {
	cluster, counter := frameworktest.New(t), replicas.NewNodeCounter(&corev1.PodSpec{})
	for i := range 1000 {
		cluster.Apply(node(fmt.Sprint(i)))
	}
	checkCount(t, cluster, counter, 1000)
	cluster.Apply(node("0", noSchedule("x")), node("1"))
	checkCount(t, cluster, counter, 999)
	cluster.Disconnect()
	cluster.Delete(node("2"))
	if got, err := counter.Replicas(t.Context()); err == nil {
		t.Errorf("got %d from an unreadable cluster", got)
	}
	cluster.Relist()
	checkCount(t, cluster, counter, 998)
}

func TestCountOf(t *testing.T) {
	job := func(edit func(*batchv1.Job)) *batchv1.Job {
		j := objects.Job("a", "b", 5, 2)
		edit(j)
		return j
	}
	for name, c := range map[string]struct {
		workload runtime.Object
		want     int
	}{
		"replicas unset":               {&appsv1.StatefulSet{}, 1},
		"unstructured":                 {&unstructured.Unstructured{Object: map[string]any{"apiVersion": "apps/v1", "kind": "Deployment", "spec": map[string]any{"replicas": int64(4)}}}, 4},
		"DaemonSet":                    {objects.DaemonSet("a", "b"), 2},
		"parallelism 5, completions 2": {job(func(*batchv1.Job) {}), 2},
		"one success of two":           {job(func(j *batchv1.Job) { j.Status.Succeeded = 1 }), 1},
		"a success not yet counted": {job(func(j *batchv1.Job) {
			j.Status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{Succeeded: []types.UID{"a"}}
		}), 1},
		"about to fail":                 {job(func(j *batchv1.Job) { ended(j, batchv1.JobFailureTarget) }), 0},
		"more successes than needed":    {job(func(j *batchv1.Job) { j.Status.Succeeded = 3 }), 0},
		"suspended":                     {job(func(j *batchv1.Job) { j.Spec.Suspend = ptr.To(true) }), 0},
		"no completions":                {job(func(j *batchv1.Job) { j.Spec.Completions = nil }), 5},
		"no completions, first success": {job(func(j *batchv1.Job) { j.Spec.Completions, j.Status.Succeeded, j.Status.Active = nil, 1, 3 }), 3},
	} {
		t.Run(name, func(t *testing.T) {
			count, err := replicas.CountOf(c.workload)
			if err != nil {
				t.Fatal(err)
			}
			cluster := frameworktest.New(t)
			cluster.Apply(node("a"), node("b"))
			checkCount(t, cluster, count, c.want)
		})
	}
	if _, err := replicas.CountOf(&corev1.Pod{}); err == nil {
		t.Error("a pod has a count")
	}
}

func TestDaemonSetIsComparedNodeByNode(t *testing.T) {
	c := frameworktest.New(t)
	set := objects.DaemonSet("shop", "agent")
	set.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, UpdatedNumberScheduled: 2, NumberAvailable: 2}
	c.Apply(node("a", noSchedule("node-role.kubernetes.io/control-plane")), node("b"), node("c"), set)
	revise := func(hash string, ordinal int64) {
		revision := &appsv1.ControllerRevision{ObjectMeta: objects.Meta("shop", hash), Revision: ordinal}
		revision.Labels = map[string]string{"app": "agent", appsv1.ControllerRevisionHashLabelKey: hash}
		objects.Own(set, "apps/v1", "DaemonSet", revision)
		c.Apply(revision)
	}
	revise("one", 1)
	c.Apply(ownedPod(set, "DaemonSet", "a", "one"), ownedPod(set, "DaemonSet", "b", "one"))
	m := replicas.New(replicas.Config{Kind: "DaemonSet", Namespace: "shop", Name: "agent"})
	c.Start(m)
	resulttest.Check(t, c.Gather(m), reports.Fail, "expected == 2", "ready == 1", "misscheduled == 1")
	c.Apply(ownedPod(set, "DaemonSet", "c", "one"))
	resulttest.Check(t, c.Gather(m), reports.Pass, "expected == 2", "ready == 2", "misscheduled == 1")
	revise("two", 2)
	resulttest.Check(t, c.Gather(m), reports.Fail, "ready == 0")
	revise("one", 3) // a rollback
	resulttest.Check(t, c.Gather(m), reports.Pass, "ready == 2")
	c.Apply(node("d"))
	resulttest.Check(t, c.Gather(m), reports.Fail, "expected == 3", "ready == 2")
}

func TestStatefulSetRevisions(t *testing.T) {
	for name, c := range map[string]struct {
		strategy appsv1.StatefulSetUpdateStrategy
		verdict  reports.Verdict
		says     string
	}{
		"all must be updated": {verdict: reports.Fail, says: "2 more of an old revision"},
		"partition":           {strategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: ptr.To[int32](2)}}, verdict: reports.Pass},
		"OnDelete":            {strategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}, verdict: reports.Fail, says: "OnDelete"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, set := frameworktest.New(t), objects.StatefulSet("shop", "db", 3)
			set.Spec.UpdateStrategy = c.strategy
			set.Status = appsv1.StatefulSetStatus{Replicas: 3, ReadyReplicas: 3, UpdatedReplicas: 1, UpdateRevision: "new"}
			cluster.Apply(set)
			cluster.Apply(ownedPod(set, "StatefulSet", "0", "old"), ownedPod(set, "StatefulSet", "1", "old"), ownedPod(set, "StatefulSet", "2", "new"))
			m := replicas.New(replicas.Config{Kind: "StatefulSet"})
			cluster.Start(m)
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict)
			resulttest.Says(t, result, c.says)
		})
	}
}

func TestWhichConditionsEndTheWaitForAJob(t *testing.T) {
	for condition, want := range map[batchv1.JobConditionType][2]bool{
		batchv1.JobSuccessCriteriaMet: {false, false},
		batchv1.JobFailureTarget:      {false, true},
		batchv1.JobComplete:           {true, false},
		batchv1.JobFailed:             {false, true},
	} {
		c, job := frameworktest.New(t), objects.Job("shop", "import", 1, 1)
		job.Status = batchv1.JobStatus{Succeeded: 1, Conditions: []batchv1.JobCondition{{Type: condition, Status: corev1.ConditionTrue}}}
		c.Apply(job)
		m := replicas.New(replicas.Config{Kind: "Job"})
		c.Start(m)
		if s := m.Peek(); [2]bool{s.Met, s.Hopeless} != want {
			t.Errorf("%s: %+v", condition, s)
		}
	}
}
