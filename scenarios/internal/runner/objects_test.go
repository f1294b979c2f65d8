package runner_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

var lax = strings.TrimPrefix(head, "apiVersion: plimsoll/v1\n")

func TestPhasesReconcile(t *testing.T) {
	b := newBench(t)
	holds := func(want string) string { return b.probe(func() { b.holds("v1/configmaps", "data.n", want) }) }
	report := b.run(head+"steps:\n"+
		phase("2", "a", "cm.yaml", ", templateFillMap: {N: 1}")+holds("a-0=1 a-1=1")+
		phase("3", "a", "cm.yaml", ", templateFillMap: {N: 2}")+holds("a-0=1 a-1=1 a-2=2")+
		phase("3", "a", "cm.yaml", ", templateFillMap: {N: 3}")+holds("a-0=3 a-1=3 a-2=3")+
		phase("1", "a", "cm.yaml", "")+holds("a-0=3"), reports.Pass)
	for i, want := range []int{2, 1, 3, 2} {
		if rates := report.Steps[2*i].Rates; len(rates) != 1 || rates[0].Actions != want || rates[0].Achieved <= 0 {
			t.Errorf("phase %d: got %+v, want %d actions", i, rates, want)
		}
	}
	b.holds("v1/configmaps", "data.n", "")
}

func TestEveryTuningSetPacesItsPhase(t *testing.T) {
	b := newBench(t)
	sets := []string{
		"qpsLoad: {qps: 40}", "randomizedLoad: {averageQps: 40}", "steppedLoad: {burstSize: 2, stepDelay: 50ms}",
		"timeLimitedLoad: {timeLimit: 100ms}", "randomizedTimeLimitedLoad: {timeLimit: 100ms}", "globalQPSLoad: {qps: 40, burst: 1}",
		"poissonLoad: {expectedActionsPerSecond: 40}",
	}
	for _, set := range sets {
		report := b.run(strings.Replace(head, "parallelismLimitedLoad: {parallelismLimit: 8}", set, 1)+"steps:\n"+phase("4", "a", "cm.yaml", "")+
			b.probe(func() { b.holds("v1/configmaps", "data.n", "a-0=0 a-1=0 a-2=0 a-3=0") }), reports.Pass)
		if rate := report.Steps[0].Rates[0]; rate.Asked != 40 || rate.Actions != 4 {
			t.Errorf("%s: got %+v", set, rate)
		}
	}
}

func TestPhasesThatShareARateDoNotEachMissIt(t *testing.T) {
	b := newBench(t)
	shared := strings.Replace(head, "parallelismLimitedLoad: {parallelismLimit: 8}", "globalQPSLoad: {qps: 20, burst: 1}", 1)
	first, second := phase("4", "a", "cm.yaml", ""), phase("4", "b", "cm.yaml", "")
	inOneStep := strings.TrimSuffix(first, "]\n") + ", " + strings.TrimPrefix(second, "- phases: [")
	report := b.run(shared+"steps:\n"+inOneStep, reports.Pass)
	if rates := report.Steps[0].Rates; len(rates) != 2 || rates[0].Missed() || rates[1].Missed() {
		t.Errorf("got %+v", rates)
	}
}

func TestAnIrregularPluralAndAVariableKind(t *testing.T) {
	b := newBench(t)
	b.write("crd.yaml", geese)
	b.write("any.yaml", "apiVersion: $P.example.com/v1\nkind: {{.Kind}}\nmetadata: {name: x}\nspec:\n  replicas: {{.N}}\n")
	holds := func(want string) string {
		return b.probe(func() { b.holds("$P.example.com/v1/geese", "spec.replicas", want) })
	}
	b.run(head+"steps:\n- apply: {path: crd.yaml}\n"+
		phase("2", "g", "any.yaml", ", templateFillMap: {Kind: Goose, N: 1}")+holds("g-0=1 g-1=1")+
		phase("2", "g", "any.yaml", ", templateFillMap: {Kind: Goose, N: 2}")+holds("g-0=2 g-1=2")+
		"- scale: {apiVersion: $P.example.com/v1, kind: Goose, name: g-0, replicas: 7}\n"+
		phase("1", "g", "any.yaml", ", templateFillMap: {Kind: Goose}")+holds("g-0=7"), reports.Pass)
	if b.get("apiextensions.k8s.io/v1/customresourcedefinitions", "", "geese.$P.example.com") != nil {
		t.Error("the definition was left")
	}
}

func TestAMisspeltFieldOfACustomKindIsReported(t *testing.T) {
	b := newBench(t)
	// The custom resource comes first in the file, and its definition must be applied before it.
	b.write("all.yaml", "{apiVersion: $P.example.com/v1, kind: Goose, metadata: {name: g}, spec: {replikas: 1}}\n---\n"+geese)
	b.run(head+"steps:\n- apply: {path: all.yaml}\n", reports.Fail, "all.yaml:1", `unknown field "spec.replikas"`)
	report := b.run(lax+"steps:\n- apply: {path: all.yaml}\n", reports.Pass)
	b.mentions(strings.Join(report.Warnings, "\n"), `unknown field "spec.replikas"`)
}

func TestApplyScalePatchAndDelete(t *testing.T) {
	b := newBench(t)
	b.write("web.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: registry.k8s.io/pause:3.10}]}}}}`)
	b.run(head+`steps:
- apply: {path: web.yaml}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {x: z}}, data: {old: "1"}}}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {x: z}}, data: {new: "2"}}}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {x: z}}}}
`+b.probe(func() { b.holds("v1/configmaps", "data", `a=new: "2 b=null`) })+`
- patch: {kind: ConfigMap, labelSelector: x=z, patch: {data: {n: "5"}}}
- scale: {kind: Deployment, name: web, replicas: 3}
- measurements: [{method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, name: web}}]
`+b.probe(func() {
		b.holds("v1/configmaps", "data.n", "a=5 b=5")
		b.holds("apps/v1/deployments", "spec.replicas", "web=3")
		b.holds("apps/v1/deployments", "spec.template.metadata.labels", "web=app: web")
	})+`
- delete: {kind: ConfigMap, labelSelector: x=z, count: 1, wait: true}
`+b.probe(func() { b.holds("v1/configmaps", "data.n", "b=5") })+`
- scale: {kind: Deployment, name: wed, replicas: 3}
teardown:
- delete: {kind: ConfigMap, name: never-made}
`, reports.Fail, "there is no Deployment $NS/wed")
	b.holds("v1/pods", "kind", "")
}

func TestAJobStillInheritsItsTemplatesLabels(t *testing.T) {
	b := newBench(t)
	b.write("job.yaml", `{apiVersion: batch/v1, kind: Job, metadata: {name: x}, spec: {suspend: true,
  template: {metadata: {labels: {group: g}}, spec: {restartPolicy: Never, containers: [{name: c, image: registry.k8s.io/pause:3.10}]}}}}`)
	b.run(head+"steps:\n"+phase("2", "j", "job.yaml", "")+
		b.probe(func() { b.holds("batch/v1/jobs", "metadata.labels.group", "j-0=g j-1=g") }), reports.Pass)
}

func TestCleanUpRemovesOnlyWhatTheRunCreated(t *testing.T) {
	b := newBench(t)
	const maps, roles = "v1/configmaps", "rbac.authorization.k8s.io/v1/clusterroles"
	for _, name := range []string{"applied", "a-1"} {
		b.create(maps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {'n': theirs}}")
	}
	report := b.run(strings.Replace(lax, "prefix: $P,", "prefix: $P, number: 2,", 1)+`steps:
- apply: {existing: true, manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {"n": changed}}}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: replaced}}}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: unlabelled}}}
- apply: {manifest: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $P}}}
- patch: {kind: ConfigMap, name: unlabelled, patch: [{op: remove, path: /metadata/labels}]}
`+phase("2", "a", "cm.yaml", "")+phase("2", "a", "cm.yaml", "")+phase("0", "a", "cm.yaml", "")+b.probe(func() {
		b.must(b.resource(maps, b.ns).Delete(t.Context(), "replaced", metav1.DeleteOptions{}))
		b.create(maps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: replaced}, data: {'n': theirs}}")
		if b.get(roles, "", "$P").GetLabels()[objects.RunLabel] == "" || b.get("v1/namespaces", "", "$P-2") == nil {
			t.Error("the run's own objects are not there, or not labelled")
		}
	}), reports.Fail, "create ConfigMap $NS/a-1: it exists already", "update ConfigMap $NS/a-1")

	b.holds(maps, "data.n", "a-1=theirs applied=changed replaced=theirs")
	b.holds(maps, "metadata.labels", "a-1=null applied=null replaced=null")
	if b.get(roles, "", "$P") != nil || b.get("v1/namespaces", "", "$P-2") != nil || len(report.Trust.LeftOver) > 0 {
		t.Errorf("the run's own objects were left: %v", report.Trust.LeftOver)
	}
	if given := b.get("v1/namespaces", "", "$NS"); given.GetDeletionTimestamp() != nil || given.GetLabels()[objects.RunLabel] != "" {
		t.Errorf("the namespace that existed was touched: %v", given)
	}
	if runs, err := scenarios.Uncleaned(b.options.Provider); len(runs) > 0 || err != nil {
		t.Errorf("a record was left: %v, %v", runs, err)
	}
}

func TestAnExistingNamespaceIsRefusedUnlessEnabled(t *testing.T) {
	b := newBench(t)
	report := b.run(strings.Replace(head, ", enableExistingNamespaces: true", "", 1)+"steps:\n- sleep: 1ms\n", reports.Fail, "$NS", "enableExistingNamespaces")
	if !report.Steps[0].NotRun || b.get("v1/namespaces", "", "$NS").GetDeletionTimestamp() != nil {
		t.Error("the run went on")
	}
}

func TestKeptNamespacesKeepTheirObjects(t *testing.T) {
	b := newBench(t)
	b.ns = b.prefix + "-kept-1"
	b.run(strings.Replace(head, "$P,", "$P-kept, deleteAutomanagedNamespaces: false,", 1)+"steps:\n"+phase("1", "a", "cm.yaml", ""), reports.Pass)
	b.holds("v1/configmaps", "data.n", "a-0=0")
}

func TestListUnknownAdoptsOnlyWhatItsSelectorPicks(t *testing.T) {
	b := newBench(t)
	for _, meta := range []string{"name: a-0, labels: {x: z}", "name: a-1", "name: other, labels: {x: z}"} {
		b.create("v1/configmaps", b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {"+meta+"}}")
	}
	b.run(head+"steps:\n"+phase("0", "a", "cm.yaml", ", listUnknownObjectOptions: {labelSelector: {matchLabels: {x: z}}}"), reports.Pass)
	b.holds("v1/configmaps", "data", "a-1=null other=null")
}

func TestACustomResourceGoesBeforeItsOperator(t *testing.T) {
	b := newBench(t)
	// The ConfigMap stands for an operator. It is made last, and so would go first.
	b.write("all.yaml", geese+`---
{apiVersion: $P.example.com/v1, kind: Goose, metadata: {name: g, finalizers: [example.com/hold]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}`)
	finalized := make(chan struct{})
	b.run(head+"steps:\n- apply: {path: all.yaml}\n"+b.probe(func() {
		go func() {
			defer close(finalized)
			testcluster.Eventually(t, func() error {
				if b.get("$P.example.com/v1/geese", b.ns, "g").GetDeletionTimestamp() == nil {
					return os.ErrExist
				}
				return nil
			})
			time.Sleep(200 * time.Millisecond)
			b.holds("v1/configmaps", "kind", "operator=ConfigMap")
			b.release("$P.example.com/v1/geese", "g")
		}()
	}), reports.Pass)
	<-finalized
	b.holds("v1/configmaps", "kind", "")
}

func (b *bench) release(path, name string) {
	_, err := b.resource(path, b.ns).Patch(b.Context(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	b.must(err)
}

func TestAStuckFinalizerIsNamed(t *testing.T) {
	b := newBench(t)
	b.options.CleanupTimeout = 2 * time.Second
	report := b.run(head+`steps:
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: stuck, finalizers: [example.com/hold]}}}
- delete: {kind: ConfigMap, name: stuck, wait: true, timeout: 6s}
`, reports.Fail, "not gone after 6s", "example.com/hold")
	b.mentions(strings.Join(report.Trust.LeftOver, "\n"), "ConfigMap $NS/stuck: held by finalizer example.com/hold")
	if runs, _ := scenarios.Uncleaned(b.options.Provider); len(runs) != 1 || runs[0].ID != report.Run.ID {
		t.Errorf("the run is not listed for cleanup: %v", runs)
	}
}

func TestMissingRightsAreNamed(t *testing.T) {
	b := newBench(t)
	const rbac = "rbac.authorization.k8s.io/v1"
	b.create(rbac+"/roles", b.ns, "{apiVersion: "+rbac+", kind: Role, metadata: {name: r}, rules: [{apiGroups: [''], resources: [configmaps, namespaces], verbs: [create, get]}]}")
	b.create(rbac+"/rolebindings", b.ns, "{apiVersion: "+rbac+", kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: $P}]}")
	config := b.cluster.Config()
	config.Impersonate.UserName = b.prefix
	b.options.Cluster = reached{b.cluster, config}
	client, err := objects.New(config, objects.Options{})
	b.must(err)
	testcluster.Eventually(t, func() error { _, err := client.Get(t.Context(), objects.Namespaces, "", b.ns); return err })

	report := b.run(head+`steps:
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
- apply: {manifest: {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}}
`, reports.Inconclusive, `cannot create resource "serviceaccounts"`, "RBAC")
	b.mentions(strings.Join(report.Trust.LeftOver, "\n"), "ConfigMap $NS/a: ", `cannot delete resource "configmaps"`)
}

func TestPassingErrorsAndLostRepliesMakeNoDuplicate(t *testing.T) {
	b := newBench(t)
	proxy := faultproxy.New(t, b.cluster.Config())
	b.options.Cluster = reached{b.cluster, proxy.Config()}
	text := head + "steps:\n"
	for i, code := range []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusUnauthorized} {
		text += b.probe(func() { proxy.Refuse(code, 3); proxy.LoseReplies(2) }) + phase(string(rune('1'+i)), "a", "cm.yaml", "")
	}
	b.run(text+b.probe(func() { b.holds("v1/configmaps", "data.n", "a-0=0 a-1=0 a-2=0"); proxy.LoseReplies(2) })+
		"- apply: {manifest: {apiVersion: v1, kind: Secret, metadata: {generateName: s-}}}\n"+
		b.probe(func() {
			if list, err := b.resource("v1/secrets", b.ns).List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 1 {
				t.Errorf("got %v, %v; want one Secret", list, err)
			}
		}), reports.Pass)
	b.holds("v1/configmaps", "kind", "")
	b.holds("v1/secrets", "kind", "")
}

func TestTheReportHoldsNoSecrets(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir = t.TempDir()
	report, err := scenarios.Run(t.Context(), b.load(lax+`steps:
- apply: {manifest: {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: {{.DSN}} }}}
- patch: {kind: Secret, name: s, type: merge, patch: {stringData: {b: hunter-two}, type: changed}}
- patch: {kind: Secret, name: s, patch: [{op: add, path: /typo, value: hunter-four}, {op: add, path: /immutable, value: maybe}]}
- exec: {command: "echo {{.API_TOKEN}} >/dev/null; cat $KUBECONFIG >/dev/null; exit {{.CODE}}"}
`, "DSN=hunter-one", "API_TOKEN=hunter-three", "CODE=1"), b.options)
	b.must(err)
	if report.Steps[1].Verdict != reports.Fail || report.Steps[3].Verdict != reports.Fail || report.Run.Values["CODE"] != "1" {
		t.Errorf("got %+v", report)
	}
	for _, name := range []string{"report.json", "junit.xml", "report.html"} {
		content, err := os.ReadFile(filepath.Join(b.options.ReportDir, name))
		b.must(err)
		for _, secret := range []string{"hunter-", "aHVudGVy", "client-key"} {
			if strings.Contains(string(content), secret) {
				t.Errorf("%s holds %q", name, secret)
			}
		}
	}
}
