package runner_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const (
	podsPath, nodesPath, secretsPath = "v1/pods", "v1/nodes", "v1/secrets"
	namespacesPath, leasesPath       = "v1/namespaces", "coordination.k8s.io/v1/leases"
	claimsPath, endpointsPath        = "v1/persistentvolumeclaims", "v1/endpoints"
	clusterRolesPath                 = "rbac.authorization.k8s.io/v1/clusterroles"
	definitionsPath                  = "apiextensions.k8s.io/v1/customresourcedefinitions"
)

// collision is a scenario whose names and labels are also those of other people's objects.
type collision struct {
	// covers is a key of steps.Kinds, or a fault's type.
	covers   string
	scenario string
	want     reports.Verdict
	mentions []string
}

// theirObjects are on the cluster before any run. All have the label app=web, and some the label of a run.
// node-0 has their bare pod, node-1 their pod with an emptyDir, and node-2 their cordon and taint. node-3 is empty.
func theirObjects() [][2]string {
	meta := func(name string) string {
		return "metadata: {name: " + name + ", labels: {app: web, plimsoll.dev/run: 20260101-000000-copied}}"
	}
	return [][2]string{
		{configMaps, "{apiVersion: v1, kind: ConfigMap, " + meta("a-0") + ", data: {'n': theirs}}"},
		{secretsPath, "{apiVersion: v1, kind: Secret, " + meta("db") + ", stringData: {password: the-only-copy}}"},
		{leasesPath, "{apiVersion: coordination.k8s.io/v1, kind: Lease, " + meta("l-0") + ", spec: {holderIdentity: bare}}"},
		{podsPath, "{apiVersion: v1, kind: Pod, " + meta("bare") + ", spec: {nodeName: node-0, containers: [{name: c, image: pause}]}}"},
		{deployments, "{apiVersion: apps/v1, kind: Deployment, " + meta("cache") + ", spec: {selector: {matchLabels: {app: cache}}, template: " +
			"{metadata: {labels: {app: cache}}, spec: {nodeName: node-1, containers: [{name: c, image: pause}], volumes: [{name: v, emptyDir: {}}]}}}}"},
		{claimsPath, "{apiVersion: v1, kind: PersistentVolumeClaim, " + meta("data-db-1") + ", spec: {storageClassName: '', " +
			"accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"},
		{endpointsPath, "{apiVersion: v1, kind: Endpoints, " + meta("external") + "}"},
		{clusterRolesPath, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, " + meta("web") + "}"},
	}
}

func collisions() []collision {
	const (
		needsExisting, needsForce = "existing: true", "force: true"
		secret                    = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: dummy}}"
		process                   = "- process: {name: web, command: [sleep, '600']}\n"
	)
	fault := func(keys string) string { return "- fault: {" + keys + "}\n" }
	ownMap := applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, labels: {app: web}}}")
	ownPod := applying("{apiVersion: v1, kind: Pod, metadata: {name: mine}, spec: {nodeName: node-3, containers: [{name: c, image: pause}]}}")
	replicaSet := "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {app: web}}, " +
		"template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: pause}]}}}}"
	statefulSet := func(whenScaled string) string {
		return applying("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, " +
			"persistentVolumeClaimRetentionPolicy: {whenScaled: " + whenScaled + "}, selector: {matchLabels: {app: db}}, " +
			"template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: pause}]}}, volumeClaimTemplates: " +
			"[{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}")
	}
	service := func(name string) string {
		return applying("{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {ports: [{port: 80}]}}")
	}
	return []collision{
		{"apply", statefulSet("Delete"), reports.Fail, []string{"would adopt PersistentVolumeClaim $NS/data-db-1", needsExisting}},
		{"apply", statefulSet("Retain"), reports.Pass, nil},
		{"apply", service("external"), reports.Fail, []string{"Service $NS/external would adopt Endpoints $NS/external", needsExisting}},
		{"apply", service("mine"), reports.Pass, nil},
		{"apply", applying(secret), reports.Fail, []string{"scenario.yaml:6", "Secret $NS/db", needsExisting}},
		{"apply", "- apply: {path: theirs.yaml}\n", reports.Fail, []string{"theirs.yaml:3", "ConfigMap $NS/a-0", "ClusterRole web"}},
		{"apply", applying(replicaSet), reports.Fail, []string{"ReplicaSet $NS/web would adopt Pod $NS/bare", needsExisting}},
		{"apply", applying(strings.Replace(secret, "dummy", "the-only-copy", 1)), reports.Pass, nil},
		{"delete", "- delete: {path: theirs.yaml}\n", reports.Fail, []string{"theirs.yaml:1", "Namespace $NS", needsExisting}},
		{"delete", "- exec: {command: ['false']}\nteardown:\n- delete: {path: theirs.yaml}\n", reports.Fail, []string{"false"}},
		{"delete", ownMap + "- delete: {kind: ConfigMap, name: mine}\n", reports.Pass, nil},
		{"phases", phase("1", "a", "cm.yaml", ""), reports.Fail, []string{"ConfigMap $NS/a-0: it exists already"}},
		{"phases", phase("0", "a", "cm.yaml", ""), reports.Inconclusive, []string{"it had nothing to create, update or delete"}},
		{"patch", ownMap + "- patch: {kind: ConfigMap, name: mine, patch: {data: {'n': changed}}}\n", reports.Pass, nil},
		{"scale", applying(pausedDeployment("", "")) + "- scale: {kind: Deployment, name: web, replicas: 0}\n", reports.Pass, nil},
		{"churn", "- churn: {kind: ConfigMap, labelSelector: app=web, rate: 5, duration: 1s}\n", reports.Fail, []string{"nothing to churn"}},
		{"react", "- react: {kind: ConfigMap, labelSelector: app=web, delete: true}\n", reports.Inconclusive, []string{"not the run's"}},
		{"react", "- react: {kind: Pod, namespace: $NS, patch: {metadata: {labels: {a: b}}}}\n" + ownPod, reports.Pass, nil},
		{"requests", "- requests: {rate: 1, duration: 1s, mix: [{verb: get, kind: ConfigMap, labelSelector: app=web}]}\n", reports.Pass, nil},
		{"leases", "- leases: {name: l, count: 1}\n", reports.Fail, []string{"$NS/l-0"}},
		{"exec", "- exec: {command: ['true']}\n", reports.Pass, nil},
		{"process", process, reports.Pass, nil},
		{"settle", reader + "- settle: {process: reader, quiet: 10ms}\n", reports.Pass, nil},
		{"upgrade", process + "- upgrade: {process: web, env: {BUILD: new}}\n", reports.Pass, nil},
		{"sleep", "- sleep: 1ms\n", reports.Pass, nil},
		{"fault", ownPod + fault("type: drainNodes, name: node-3, duration: 1ms"), reports.Pass, nil},

		{"drainNodes", fault("type: drainNodes, name: node-0"), reports.Fail, []string{"scenario.yaml:6", "$NS/bare (no controller)", needsForce}},
		{"drainNodes", fault("type: drainNodes, name: node-1"), reports.Fail, []string{"emptyDir", needsForce}},
		{"cordonNodes", fault("type: cordonNodes, fraction: 1"), reports.Pass, nil},
		{"taintNodes", fault("type: taintNodes, fraction: 1"), reports.Pass, nil},
		{"taintNodes", fault("type: taintNodes, name: node-0, taint: 'out:NoExecute'"), reports.Fail, []string{"$NS/bare", needsForce}},
		{"stopNodes", fault("type: stopNodes, name: node-0"), reports.Fail, []string{"$NS/bare", needsForce}},
		{"stopNodes", fault("type: stopNodes, name: node-0, duration: 1ms"), reports.Pass, nil},
		{"removeNodes", fault("type: removeNodes, name: node-0"), reports.Fail, []string{"$NS/bare", needsForce}},
		{"addNodes", fault("type: addNodes, count: 1, labels: {app: web}"), reports.Pass, nil},
		{"deletePods", fault("type: deletePods, namespace: $NS, count: 1"), reports.Fail, []string{"no live pods of this run", "selector"}},
		{"deletePods", ownPod + fault("type: deletePods, namespace: $NS, fraction: 1"), reports.Pass, nil},
		{"deleteLeaseHolder", fault("type: deleteLeaseHolder, namespace: $NS, count: 1"), reports.Fail, []string{"did not make pod $NS/bare"}},
		{"stopComponent", fault("type: stopComponent, component: scheduler, duration: 1ms"), reports.Pass, nil},
		{"killProcess", process + fault("type: killProcess, process: web, duration: 1ms"), reports.Pass, nil},
		{"pauseProcess", process + fault("type: pauseProcess, process: web, duration: 1ms"), reports.Pass, nil},
		{"apiTraffic", process + fault("type: apiTraffic, process: web, failRate: 1, duration: 1ms"), reports.Inconclusive, []string{"never happened"}},
	}
}

func TestEveryStepKindAndFaultTypeHasACollision(t *testing.T) {
	t.Parallel()
	wanted := map[string]string{}
	for _, field := range userfile.Fields(reflect.TypeFor[steps.Kinds]()) {
		wanted[field.Key] = "- " + field.Key + ":"
	}
	for _, faultType := range faults.Types() {
		wanted[string(faultType)] = "type: " + string(faultType) + ","
	}
	for _, c := range collisions() {
		if strings.Contains(c.scenario, wanted[c.covers]) {
			delete(wanted, c.covers)
		}
	}
	for name := range wanted {
		t.Errorf("no scenario in collisions runs %s at other people's objects", name)
	}
}

func TestOtherPeoplesObjectsOutliveEveryStepAndFault(t *testing.T) {
	b := newBench(t)
	// The faults need nodes that no other test uses. The run is handed the cluster, and so did not make it.
	b.cluster = testcluster.New(t, clusters.Spec{Nodes: 4})
	b.client, b.options.Cluster = dynamic.NewForConfigOrDie(b.cluster.Config()), b.cluster
	b.prefix = testcluster.Namespace(t, b.cluster)
	b.fillWithTheirObjects()
	b.write("theirs.yaml", `{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a-0}, data: {'n': mine}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: web, labels: {app: mine}}}`)

	before := b.snapshot()
	for i, c := range collisions() {
		t.Run(fmt.Sprint(c.covers, "-", i), func(t *testing.T) {
			b := b.on(t)
			report := b.run(head+"steps:\n"+c.scenario, c.want, c.mentions...)
			if len(report.Trust.LeftOver) > 0 {
				t.Errorf("left over: %q", report.Trust.LeftOver)
			}
			// Controllers take a moment to remove the run's pods, and the taints that go with a cordon.
			testcluster.Eventually(t, func() error {
				if diff := cmp.Diff(before, b.snapshot()); diff != "" {
					return fmt.Errorf("the cluster has changed (-before +after):\n%s", diff)
				}
				return nil
			})
		})
	}

	t.Run("the comparison sees a change that the user allows", func(t *testing.T) {
		b := b.on(t)
		b.run(head+"steps:\n- fault: {type: drainNodes, name: node-0, force: true}\n- apply: {path: theirs.yaml, existing: true}\n", reports.Pass)
		b.mentions(cmp.Diff(before, b.snapshot()), "v1/pods bare", "v1/configmaps a-0", "clusterroles web")
	})
}

// on returns the bench for a subtest.
func (b *bench) on(t *testing.T) *bench {
	sub := *b
	sub.T = t
	sub.options.Log = func(line string) { t.Log(line) }
	return &sub
}

func (b *bench) fillWithTheirObjects() {
	b.ns = b.prefix + "-1"
	b.create(namespacesPath, "", "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")
	b.await(accountsPath, b.ns, "default")
	b.await(configMaps, b.ns, "kube-root-ca.crt")
	for _, object := range theirObjects() {
		path, manifest := object[0], object[1]
		b.create(path, b.namespaceFor(path), manifest)
	}
	theirCordon := `{"spec":{"unschedulable":true,"taints":[{"key":"plimsoll.dev/fault","effect":"NoSchedule"}]}}`
	_, err := b.resource(nodesPath, "").Patch(b.Context(), "node-2", types.MergePatchType, []byte(theirCordon), metav1.PatchOptions{})
	b.must(err)
	testcluster.Eventually(b, func() error {
		state := fmt.Sprint(b.snapshot())
		if !strings.Contains(state, "v1/pods cache-") || !strings.Contains(state, "node.kubernetes.io/unschedulable") {
			return fmt.Errorf("the controllers have not caught up: %s", state)
		}
		return nil
	})
}

// await waits until an object is there.
func (b *bench) await(path, namespace, name string) {
	b.Helper()
	testcluster.Eventually(b, func() error {
		_, err := b.resource(path, namespace).Get(b.Context(), b.expand(name), metav1.GetOptions{})
		return err
	})
}

func (b *bench) namespaceFor(path string) string {
	if path == clusterRolesPath || path == nodesPath || path == namespacesPath {
		return ""
	}
	return b.ns
}

// snapshot returns every object of the kinds that the collisions touch, without what controllers keep changing.
func (b *bench) snapshot() map[string]any {
	all := map[string]any{}
	for _, path := range []string{
		configMaps, secretsPath, leasesPath, podsPath, deployments, claimsPath, endpointsPath, clusterRolesPath, nodesPath, namespacesPath,
	} {
		list, err := b.resource(path, b.namespaceFor(path)).List(b.Context(), metav1.ListOptions{})
		b.must(err)
		for _, object := range list.Items {
			if path == clusterRolesPath && object.GetName() != "web" {
				continue // the built-in roles are aggregated in the background
			}
			unstructured.RemoveNestedField(object.Object, "status")
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "deployment.kubernetes.io/revision")
			if len(object.GetAnnotations()) == 0 {
				object.SetAnnotations(nil)
			}
			object.SetManagedFields(nil)
			object.SetResourceVersion("")
			all[path+" "+object.GetName()] = object.Object
		}
	}
	return all
}
