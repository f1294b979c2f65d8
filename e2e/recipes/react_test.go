package recipes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/reactions"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func writeScenario(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}

// expectSameReplay checks that a replay gives the verdict, the claims and the figures of the run.
func expectSameReplay(t *testing.T, dir string, live *reports.Report) {
	t.Helper()
	g := NewWithT(t)
	again, err := scenarios.Replay(t.Context(), dir, scenarios.ReplayOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(again.Verdict).To(Equal(live.Verdict))
	g.Expect(again.Claims).To(Equal(live.Claims))
	for i, result := range live.Measurements {
		for _, metric := range result.Metrics {
			g.Expect(again.Measurements[i].Metrics).To(ContainElement(And(HaveField("Name", metric.Name), HaveField("Value", metric.Value))))
		}
	}
}

func TestAMistakeInAReactHasItsPlace(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		`when: object.status.phaze == "A", delete: true`:                        "scenario.yaml:3:41: when:",
		`patch: {spec: {containers: [{name: "is $(object.metadata.colour)"}]}}`: "scenario.yaml:3:78: patch.spec.containers.0.name:",
		`patch: {spec: {priority: "$(1)", nodeNom: a}}`:                         `did you mean "nodeName"`,
		`subresource: status, patch: {spec: {priority: 1}}`:                     "the server drops spec",
	} {
		_, err := scenarios.Load(writeScenario(t, "apiVersion: plimsoll/v1\nsteps:\n- react: {kind: Pod, "+keys+"}\n"), scenarios.LoadOptions{})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), keys)
	}
}

// endedTest is a test whose clean-up is run by hand, and may fail.
type endedTest struct {
	*testing.T
	cleanUps []func()
	failure  string
}

func (e *endedTest) Cleanup(f func())                  { e.cleanUps = append([]func(){f}, e.cleanUps...) }
func (e *endedTest) Errorf(format string, args ...any) { e.failure = fmt.Sprintf(format, args...) }

func (e *endedTest) end() string {
	for _, f := range e.cleanUps {
		f()
	}
	return e.failure
}

func TestReactOnASharedCluster(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	ctx := t.Context()
	cluster := suite.Start(ctx, t, clusters.Spec{Nodes: 1, KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")})
	core := corev1client.NewForConfigOrDie(cluster.Config())
	namespace := cluster.Namespace(ctx, t)
	theirs, err := core.Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs", Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "pause"}}},
	}, metav1.CreateOptions{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	t.Run("a scenario acts on its Job's pods, and on no other", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		report := cluster.Run(ctx, t, suite.Scenario{ReportDir: dir, Path: writeScenario(t, `
apiVersion: plimsoll/v1
namespace: {deleteAutomanagedNamespaces: false}
measurements:
- {method: RequestLatency, expect: ["requests >= 4", "latency.max{verb=patch,resource=pods/status} < 1m"]}
steps:
- measurements:
  - {method: ConditionLatency, action: start, params: {apiVersion: batch/v1, kind: Job, condition: Complete, timeout: 1m}}
- react:
    kind: Pod
    labelSelector: app=web
    when: object.status.phase == "Running"
    after: 100ms
    subresource: status
    patch: {status: {phase: Succeeded, message: $(object.metadata.name) ran}}
- apply:
    manifest:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: web, namespace: `+namespace+`}
      spec:
        completions: 3
        parallelism: 3
        template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: c, image: pause}]}}
- measurements: [{method: ConditionLatency, action: gather, expect: [latency.max >= 100ms]}]
`)})
		g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
		g.Expect(report.Steps[1].Rates).To(ConsistOf(HaveField("Actions", 3)))
		g.Expect(core.Pods(namespace).Get(ctx, theirs.Name, metav1.GetOptions{})).To(HaveField("Status.Phase", corev1.PodRunning))
		expectSameReplay(t, dir, report)
	})

	t.Run("a scenario whose react never acts does not pass", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		const text = "apiVersion: plimsoll/v1\nnamespace: {deleteAutomanagedNamespaces: false}\nsteps:\n- react: {kind: Pod, delete: true}\n"
		report := cluster.Run(ctx, t, suite.Scenario{ReportDir: dir, Path: writeScenario(t, text)})
		g.Expect(report.Verdict).To(Equal(reports.Inconclusive))
		g.Expect(report.UnmetClaims()).To(ConsistOf(HaveField("Reason", ContainSubstring("not the run's"))))
		expectSameReplay(t, dir, report)
	})

	t.Run("sums and groups follow what it does to a phase's copies", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		// A stall of the machine widens a time by its length. The react waits for longer than that, so its time is surely above zero.
		report := cluster.Run(ctx, t, suite.Scenario{ReportDir: dir, Path: writeScenario(t, `
apiVersion: plimsoll/v1
namespace: {deleteAutomanagedNamespaces: false}
tuningSets: [{name: fast, qpsLoad: {qps: 1000}}]
measurements:
- method: ObjectCount
  params: {apiVersion: v1, kind: ConfigMap, labelSelector: app=sum, sum: object.data.cpu}
  expect: [sum == 6, sum.max == 6, sum.min == 0, sum.mean > 0, sum.mean < 6]
steps:
- react: {kind: ConfigMap, labelSelector: app=sum, share: 50%, after: 4s, patch: {data: {cpu: 500m}}}
- measurements:
  - method: ConditionLatency
    action: start
    params: {apiVersion: v1, kind: ConfigMap, labelSelector: app=sum, until: object.data.cpu == "500m", groupBy: object.data.cpu, count: 10}
    expect: ["latency.p50{group=500m} > 0s", "latency.mean{group=500m} < 1m"]
- phases:
  - namespaceRange: {min: 1, max: 1}
    replicasPerNamespace: 20
    tuningSet: fast
    objectBundle: [{basename: a, manifest: {apiVersion: v1, kind: ConfigMap, metadata: {labels: {app: sum}}, data: {cpu: 100m}}}]
- measurements: [{method: ConditionLatency, action: gather}]
`)})
		g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
		expectSameReplay(t, dir, report)
	})

	t.Run("from Go", func(t *testing.T) {
		g, idle, busy := NewWithT(t), &endedTest{T: t}, &endedTest{T: t}
		cluster.React(ctx, idle, reactions.Spec{Kind: "ServiceAccount", LabelSelector: "a=b", Delete: true})
		g.Expect(idle.end()).To(ContainSubstring("never acted"))
		cluster.React(ctx, busy, reactions.Spec{
			Kind: "Pod", Name: theirs.Name, Subresource: "status", Patch: map[string]any{"status": map[string]any{"phase": "Failed"}},
		})
		g.Expect(busy.end()).To(BeEmpty())
		g.Expect(core.Pods(namespace).Get(ctx, theirs.Name, metav1.GetOptions{})).To(HaveField("Status.Phase", corev1.PodFailed))
	})
}
