package checks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// runAround runs a scenario, and calls act once a step has begun. That step must wait for it.
func runAround(t *testing.T, path string, set []string, step string, act func()) *reports.Report {
	t.Helper()
	cluster := testcluster.Shared(t)
	scenario, err := scenarios.Load(path, scenarios.LoadOptions{Set: set, Cluster: clusters.Spec{Nodes: testcluster.SharedNodes}, StrictWarnings: true})
	must(t, err)
	begun, done := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	var report *reports.Report
	go func() {
		defer close(done)
		defer begin()
		report, err = scenarios.Run(t.Context(), scenario, scenarios.RunOptions{Cluster: cluster, Status: func(line string) {
			if strings.Contains(line, step) {
				begin()
			}
		}})
	}()
	<-begun
	act()
	<-done
	must(t, err)
	return report
}

type world struct {
	*objects.Client
	t         *testing.T
	namespace string
}

func (w world) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: objects.Meta(w.namespace, name)}
}

func (w world) event(name, kind string) *corev1.Event {
	return &corev1.Event{ObjectMeta: objects.Meta(w.namespace, name), Type: kind, Reason: "Oops", InvolvedObject: corev1.ObjectReference{Namespace: w.namespace}}
}

func (w world) rewrite(object objects.Object, times int) {
	for i := range times {
		w.Patch(object, fmt.Sprintf(`metadata: {annotations: {seen: "%d"}}`, i))
	}
}

// The manual's recipes, each with a history that is healthy or has the fault.
func TestTheRecipes(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/measurements/checks.md")
	must(t, err)
	for heading, c := range map[string]struct {
		play func(w world, faulty bool)
		says string
	}{
		"Never two leaders in a group": {func(w world, faulty bool) {
			pod := func(name, group, role string) *corev1.Pod {
				p := objects.Pod(w.namespace, name)
				p.Labels = map[string]string{"group": group, "role": role}
				w.Create(p)
				return p
			}
			old, next := pod("old", "a", "leader"), pod("next", "a", "follower")
			pod("other", "b", "leader")
			if !faulty {
				w.Patch(old, "metadata: {labels: {role: follower}}")
			}
			w.Patch(next, "metadata: {labels: {role: leader}}")
			w.Patch(old, "metadata: {labels: {role: follower}}")
		}, `the largest group was "a"`},
		"No object is rewritten in a loop": {func(w world, faulty bool) {
			w.Create(w.configMap("a"), w.configMap("b"))
			w.rewrite(w.configMap("a"), 10)
			w.rewrite(w.configMap("b"), map[bool]int{false: 10, true: 11}[faulty])
		}, "/b was updated most, 11 times"},
		"No orphans are left": {func(w world, faulty bool) {
			owner, child := &corev1.Secret{ObjectMeta: objects.Meta(w.namespace, "owner")}, w.configMap("child")
			w.Create(owner)
			objects.Own(owner, "v1", "Secret", child)
			w.Create(child)
			if faulty {
				w.Patch(child, "metadata: {ownerReferences: null}")
			} else {
				w.Delete(child)
			}
			w.Delete(owner)
		}, "/child (of Secret owner)"},
		"No Warning Events": {func(w world, faulty bool) {
			if w.Create(w.event("fine", "Normal"), w.event("untyped", "")); faulty {
				w.Create(w.event("trouble", "Warning"))
			}
		}, "/trouble"},
		"Time until a claim is Bound": {func(w world, faulty bool) {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: objects.Meta(w.namespace, "data"), Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}}
			if faulty {
				claim.Spec.StorageClassName = ptr.To("none")
			}
			pod := objects.Pod(w.namespace, "user")
			pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
			w.Create(claim, pod)
		}, `/data: object.status.phase="Pending"`},
	} {
		_, recipe, found := strings.Cut(string(page), "### "+heading+"\n\n```yaml\n")
		if recipe, _, _ = strings.Cut(recipe, "```"); !found {
			t.Fatalf("the manual has no recipe %q", heading)
		}
		for _, faulty := range []bool{false, true} {
			t.Run(fmt.Sprint(heading, " faulty=", faulty), func(t *testing.T) {
				t.Parallel()
				cluster := testcluster.Shared(t)
				w := world{objects.NewClient(t, cluster.Config()), t, testcluster.Namespace(t, cluster)}
				text := strings.ReplaceAll(recipe, "shop", w.namespace)
				if faulty {
					text = strings.ReplaceAll(text, "timeout: 1m", "timeout: 6s") // an owner that is never seen is waited for
				}
				path := written(t, "recipe.yaml", "apiVersion: plimsoll/v1\nname: recipe\nmeasurements:\n"+text+`steps:
- name: Wait for the test
  measurements:
  - {method: ObjectCount, params: {apiVersion: v1, kind: ConfigMap, namespace: `+w.namespace+`, where: 'object.metadata.name == "done"', count: 1}}
`)
				report := runAround(t, path, nil, "Wait for the test", func() {
					c.play(w, faulty)
					w.Create(w.configMap("done"))
				})
				if result := report.Measurements[len(report.Measurements)-1]; !faulty {
					resulttest.Check(t, result, reports.Pass)
				} else if result.Verdict != reports.Fail || !strings.Contains(result.Reason, c.says) {
					t.Errorf("got %s (%s), want a failure with %q", result.Verdict, result.Reason, c.says)
				}
			})
		}
	}
}

func TestABreachOfASingleWriteIsCaughtEveryTime(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	w := world{objects.NewClient(t, cluster.Config()), t, testcluster.Namespace(t, cluster)}
	m := checks.NewInvariant(checks.InvariantConfig{APIVersion: "v1", Kind: "ConfigMap", Namespace: w.namespace, Rule: `object.?data.?state.orValue("") != "bad"`})
	misspelt := checks.NewObjectCount(checks.CountConfig{APIVersion: "v1", Kind: "ConfigMaps", Count: ptr.To(0)})
	resulttest.Start(t, cluster.Config(), m, misspelt)
	object := w.configMap("a")
	w.Create(object)
	for range 100 {
		w.Patch(object, "data: {state: bad}")
		w.Patch(object, "data: {state: good}")
	}
	resulttest.Check(t, resulttest.Gather(t, m), reports.Fail, "violations == 100")
	resulttest.Check(t, resulttest.Gather(t, misspelt), reports.Inconclusive)
}

func TestControllerHygieneCatchesAnUntidyController(t *testing.T) {
	t.Parallel()
	w := world{objects.NewClient(t, testcluster.Shared(t).Config()), t, "hygiene-1"}
	w.Define("example.com", "Database")
	manifest := written(t, "database.yaml", "{apiVersion: example.com/v1, kind: Database, metadata: {name: a, finalizers: [example.com/hold]}}")
	run := func(set []string, step string, act func(owner objects.Object), failing ...string) {
		set = append(set, "APIVersion=example.com/v1", "Kind=Database", "Manifest="+manifest, "ChildKind=ServiceAccount", "CleanUpLimit=100ms")
		report := runAround(t, "controller-hygiene", set, step, func() {
			owner := &w.List(objects.Custom("example.com", "Database", w.namespace, "a", 1), "")[0]
			act(owner)
			w.Patch(owner, "metadata: {finalizers: null}")
		})
		for _, identifier := range failing {
			if !slices.ContainsFunc(report.Measurements, func(r reports.Result) bool { return r.Identifier == identifier && r.Verdict == reports.Fail }) {
				t.Errorf("%s did not fail: %s", identifier, report.Reason)
			}
		}
	}
	run([]string{"Settle=1ms", "Quiet=6s"}, "Leave the objects alone", func(owner objects.Object) { w.rewrite(owner, 3) }, "loop")
	// The finalizer holds this step until the faults are in place.
	run([]string{"Settle=2s", "Quiet=1ms"}, "Delete the objects", func(owner objects.Object) {
		child := &corev1.ServiceAccount{ObjectMeta: objects.Meta(w.namespace, "child")}
		w.Create(child, w.event("trouble", "Warning")) // it has no owner, so nothing collects it
		w.Patch(owner, "status: {observedGeneration: 1}", "status")
		w.Patch(owner, "status: {observedGeneration: 0}", "status")
	}, "generation", "warnings", "orphans")
}
