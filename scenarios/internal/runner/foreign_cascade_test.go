package runner_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

const (
	kubectl      = "kubectl-create"
	accountsPath = "v1/serviceaccounts"
	geesePath    = "$P.example.com/v1/geese"
	// ownNamespace is made by a run that starts with ownHead.
	ownNamespace = "$P-own-1"
	precious     = "{apiVersion: v1, kind: ConfigMap, metadata: {name: precious}, data: {a: b}}"
	goose        = "{apiVersion: $P.example.com/v1, kind: Goose, metadata: {name: precious}, spec: {replicas: 1}}"
)

var ownHead = strings.Replace(head, "$P,", "$P-own,", 1)

// createAs creates an object under the field manager of some other program.
func (b *bench) createAs(manager, path, namespace, manifest string) {
	b.Helper()
	object := &unstructured.Unstructured{}
	b.must(yaml.Unmarshal([]byte(b.expand(manifest)), object))
	_, err := b.resource(path, namespace).Create(b.Context(), object, metav1.CreateOptions{FieldManager: manager})
	b.must(err)
}

// isLive reports whether an object is there, and is not being deleted.
func (b *bench) isLive(path, namespace, name string) bool {
	b.Helper()
	object := b.get(path, namespace, name)
	return object != nil && object.GetDeletionTimestamp() == nil
}

// leaves checks that a run names exactly one thing as left over, with these parts.
func (b *bench) leaves(report *reports.Report, parts ...string) {
	b.Helper()
	if len(report.Trust.LeftOver) != 1 {
		b.Fatalf("left over: %q, want one line with %q", report.Trust.LeftOver, parts)
	}
	b.mentions(report.Trust.LeftOver[0], parts...)
}

// recordWrites returns the writes that runs send from now on, except dry runs.
func (b *bench) recordWrites() (writes func() []string) {
	var mu sync.Mutex
	var sent []string
	b.through(func(r *http.Request) {
		if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
			mu.Lock()
			defer mu.Unlock()
			sent = append(sent, r.Method+" "+r.URL.Path)
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(sent)
	}
}

func TestARefusedApplyAndOneThatChangesNothingSendNoWrite(t *testing.T) {
	b := newBench(t)
	b.create(deployments, b.ns, pausedDeployment(", annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}",
		", resources: {limits: {cpu: 500m}}"))
	b.create(configMaps, b.ns, precious)
	writes := b.recordWrites()

	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}"
	b.run(head+"steps:\n"+applying("["+namespace+", "+precious+", "+pausedDeployment("", ", resources: {limits: {cpu: '0.5'}}")+"]"), reports.Pass)
	b.write("many.yaml", geese+"---\n"+strings.Replace(precious, "precious", "new", 1)+"\n---\n"+strings.Replace(precious, "a: b", "a: c", 1))
	b.run(head+"steps:\n- apply: {path: many.yaml}\n", reports.Fail, "many.yaml:22", "ConfigMap $NS/precious", "existing: true")
	if sent := writes(); len(sent) > 0 {
		t.Errorf("the runs sent %q", sent)
	}
}

func TestApplyDoesNotOverwriteAnObjectThatTakesTheNameMeanwhile(t *testing.T) {
	b := newBench(t)
	replace := sync.OnceFunc(func() {
		b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "precious", metav1.DeleteOptions{}))
		b.create(configMaps, b.ns, precious)
	})
	b.through(func(r *http.Request) {
		if r.Method == http.MethodPatch {
			replace()
		}
	})
	mine := func(value string) string { return applying(strings.Replace(precious, "a: b", "a: "+value, 1)) }
	b.run(head+"steps:\n"+mine("first")+mine("second"), reports.Fail, "existing: true")
	b.holds(configMaps, "data.a", "precious=b")
}

func TestDeleteWithAPathTakesOnlyWhatTheRunMade(t *testing.T) {
	b := newBench(t)
	b.write("all.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}\n---\n"+precious+
		"\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}")
	const apply, remove = "- apply: {path: all.yaml}\n", "- delete: {path: all.yaml}\n"
	holds := func(want string) string { return b.probe(func() { b.holds(configMaps, "data.a", want) }) }

	// The Namespace was there for the apply, and stays without a fuss.
	b.run(head+"steps:\n"+apply+remove+holds(""), reports.Pass)

	replace := b.probe(func() {
		b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "precious", metav1.DeleteOptions{}))
		b.create(configMaps, b.ns, precious)
	})
	report := b.run(head+"steps:\n"+apply+replace+remove+"teardown:\n"+holds("mine=null precious=b")+remove+holds("precious=b"),
		reports.Fail, "all.yaml:3", "ConfigMap $NS/precious", "existing: true")
	b.mentions(strings.Join(report.Warnings, "\n"), "ConfigMap $NS/precious", "existing: true")

	b.write("all.yaml", precious)
	b.run(head+"steps:\n- delete: {path: all.yaml, existing: true}\n"+holds(""), reports.Pass)
}

func TestADefinitionStaysForSomebodyElsesObject(t *testing.T) {
	b := newBench(t)
	b.write("crd.yaml", geese)
	report := b.run(lax+"steps:\n- apply: {path: crd.yaml}\n"+applying(strings.Replace(goose, "precious", "mine", 1))+
		b.probe(func() { b.create(geesePath, b.ns, goose) })+
		"- delete: {path: crd.yaml}\n- delete: {kind: CustomResourceDefinition, name: geese.$P.example.com}\n", reports.Fail)
	for _, step := range report.Steps[3:5] {
		b.mentions(step.Reason, "would also delete Goose $NS/precious", "existing: true")
	}
	b.holds(geesePath, "kind", "precious=Goose")
	b.leaves(report, "CustomResourceDefinition geese.$P.example.com", "Goose $NS/precious")

	b.must(b.resource(geesePath, b.ns).Delete(t.Context(), "precious", metav1.DeleteOptions{}))
	b.cleanUp(report.Run.ID)
	if b.get(definitionsPath, "", "geese.$P.example.com") != nil {
		t.Error("cleanup left the definition, although nothing needs it any more")
	}
}

func TestWhoseAnObjectInTheRunsNamespaceIs(t *testing.T) {
	const (
		command      = "- exec: {command: [sleep, '600'], background: true}\n"
		endedCommand = "- exec: {command: ['true']}\n- sleep: 4s\n"
		process      = "- process: {name: p, command: [sleep, '600']}\n"
	)
	for name, c := range map[string]struct {
		before, manager string
		stays           bool
	}{
		"by kubectl":                        {"", kubectl, true},
		"by an unknown program":             {"", "backup-tool", true},
		"by the control plane":              {"", "kube-controller-manager", false},
		"by kubectl while a command runs":   {command, kubectl, false},
		"by kubectl after a command ended":  {endedCommand, kubectl, true},
		"by a program while a process runs": {process, "operator", false},
		"by kubectl while a process runs":   {process, kubectl, true},
		"by Terraform while a process runs": {process, "Terraform", true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			put := b.probe(func() { b.createAs(c.manager, configMaps, ownNamespace, precious) })
			report := b.run(ownHead+"steps:\n"+applying(pausedDeployment("", ""))+c.before+put, reports.Pass)
			if b.get(deployments, ownNamespace, "web") != nil {
				t.Error("the run's own object was left")
			}
			if stayed := b.isLive(configMaps, ownNamespace, "precious"); stayed != c.stays {
				t.Fatalf("the object stayed: %v, want %v; left over: %q", stayed, c.stays, report.Trust.LeftOver)
			}
			if c.stays {
				b.leaves(report, "Namespace "+ownNamespace, "ConfigMap "+ownNamespace+"/precious")
			} else if b.get(namespacesPath, "", ownNamespace) != nil {
				t.Errorf("the namespace was left: %q", report.Trust.LeftOver)
			}
		})
	}
}

// An object with no content has no field manager, so nothing on it says who made it.
func TestAnEmptyObjectIsTheRunsOnlyIfItsProcessMadeIt(t *testing.T) {
	b := newBench(t)
	put := b.probe(func() {
		ofProcess := corev1client.NewForConfigOrDie(b.puppetConfig()).ConfigMaps(b.expand(ownNamespace))
		_, err := ofProcess.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "empty"}}, metav1.CreateOptions{})
		b.must(err)
		scripted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "scripted"}, Data: map[string]string{"a": "b"}}
		_, err = ofProcess.Create(t.Context(), scripted, metav1.CreateOptions{FieldManager: kubectl})
		b.must(err)
		b.createAs(kubectl, accountsPath, ownNamespace, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: precious}}")
	})
	report := b.run(strings.Replace(puppet, head, ownHead, 1)+put, reports.Pass)
	b.leaves(report, "Namespace "+ownNamespace, "ServiceAccount "+ownNamespace+"/precious")

	b.must(b.resource(accountsPath, ownNamespace).Delete(t.Context(), "precious", metav1.DeleteOptions{}))
	b.cleanUp(report.Run.ID)
	if b.get(namespacesPath, "", ownNamespace) != nil {
		t.Error("cleanup left the namespace, which holds only what the run's process made")
	}
}

func TestAnEmptyObjectThatSomebodyAttachesToAnOwnerStays(t *testing.T) {
	b := newBench(t)
	attach := b.probe(func() {
		b.createAs(kubectl, accountsPath, b.ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: precious}}")
		patch := fmt.Appendf(nil, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": %q, "controller": true}]}}`,
			b.get(configMaps, b.ns, "owner").GetUID())
		_, err := b.resource(accountsPath, b.ns).Patch(t.Context(), "precious", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl-patch"})
		b.must(err)
	})
	report := b.run(head+"steps:\n"+applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}")+attach, reports.Pass)
	b.leaves(report, "would also delete ServiceAccount $NS/precious")
}

func TestCleanupKnowsWhenTheRunsCommandsRan(t *testing.T) {
	b := newBench(t)
	b.answering(func(r *http.Request) int { return map[string]int{http.MethodDelete: http.StatusTeapot}[r.Method] })
	report := b.run(ownHead+"steps:\n- exec: {command: [sleep, '600'], background: true}\n"+
		b.probe(func() { b.createAs(kubectl, configMaps, ownNamespace, precious) }), reports.Pass)
	b.leaves(report, "planted 418")
	b.cleanUp(report.Run.ID)
	if b.get(namespacesPath, "", ownNamespace) != nil {
		t.Error("cleanup left the namespace")
	}
}

func TestWhatControllersMakeIsTheRuns(t *testing.T) {
	b := newBench(t)
	b.write("all.yaml", `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {schedulerName: none, containers: [{name: c, image: pause}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: db}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}`)
	report := b.run(ownHead+"steps:\n- apply: {path: all.yaml}\n"+b.probe(func() { b.await(podsPath, ownNamespace, "db-0") }), reports.Pass)
	if b.get(namespacesPath, "", ownNamespace) != nil {
		t.Errorf("the namespace was left: %q", report.Trust.LeftOver)
	}
}

func TestAnOwnerStaysForSomebodyElsesDependent(t *testing.T) {
	for name, c := range map[string]struct{ path, manifest, kind string }{
		"in a namespace": {configMaps, "{apiVersion: v1, kind: ConfigMap, metadata: {name: $P-o}}", "ConfigMap"},
		"cluster-scoped": {clusterRolesPath, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $P-o}}", "ClusterRole"},
		"a Namespace":    {namespacesPath, "{apiVersion: v1, kind: Namespace, metadata: {name: $P-o}}", "Namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			report := b.run(head+"steps:\n"+applying(c.manifest)+b.probe(func() {
				owner := b.get(c.path, b.namespaceFor(c.path), "$P-o")
				reference := "{apiVersion: " + owner.GetAPIVersion() + ", kind: " + c.kind + ", name: $P-o, uid: " + string(owner.GetUID()) + "}"
				b.createAs(kubectl, configMaps, b.ns, strings.Replace(precious, "precious", "precious, ownerReferences: ["+reference+"]", 1))
			}), reports.Pass)
			b.leaves(report, c.kind, "would also delete ConfigMap $NS/precious")
			if !b.isLive(c.path, b.namespaceFor(c.path), "$P-o") {
				t.Error("the owner was deleted")
			}
		})
	}
}

func TestAClaimStaysForSomebodyElsesVolume(t *testing.T) {
	for _, policy := range []string{"Delete", "Retain"} {
		t.Run(policy, func(t *testing.T) {
			b := newBench(t)
			const size = "storageClassName: $P, accessModes: [ReadWriteOnce], "
			b.create("v1/persistentvolumes", "", "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $P}, spec: {"+size+
				"capacity: {storage: 1Mi}, persistentVolumeReclaimPolicy: "+policy+", csi: {driver: example.com, volumeHandle: $P}}}")
			report := b.run(ownHead+"steps:\n"+applying("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {"+size+
				"volumeName: $P, resources: {requests: {storage: 1Mi}}}}"), reports.Pass)
			if stayed := b.isLive("v1/persistentvolumeclaims", ownNamespace, "data"); stayed != (policy == "Delete") {
				t.Fatalf("the claim stayed: %v; left over: %q", stayed, report.Trust.LeftOver)
			}
			if policy == "Delete" {
				b.mentions(strings.Join(report.Trust.LeftOver, "\n"), "Namespace "+ownNamespace, "would also delete PersistentVolume $P")
			}
		})
	}
}

func TestNothingIsForeignOnAClusterThatTheRunMade(t *testing.T) {
	t.Parallel()
	testcluster.SkipIfShort(t)
	b := &bench{T: t, dir: t.TempDir()}
	b.write("system.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {changed: 'yes'}}}")
	b.write("role.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:heapster'}}")
	report, err := scenarios.Run(t.Context(), b.load(`apiVersion: plimsoll/v1
name: test
clusters: [{name: main, provider: local, nodes: 1}]
steps:
- apply: {path: system.yaml}
- delete: {path: role.yaml}
`), scenarios.RunOptions{})
	b.must(err)
	if report.Verdict != reports.Pass {
		t.Errorf("got %s (%s)", report.Verdict, report.Reason)
	}
}
