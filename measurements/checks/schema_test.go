package checks_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// dividesAsDouble is true of a size of 3 only if the size is a double. For an int it is false, and no error.
const dividesAsDouble = "object.spec.size / (object.spec.size + object.spec.size) > 0"

func schemaOfSpec(properties string) string {
	return "{type: object, properties: {spec: {type: object, properties: {" + properties + "}}}}"
}

func countOne(group, where string) *checks.ObjectCount {
	return checks.NewObjectCount(checks.CountConfig{APIVersion: group + "/v1", Kind: "Pool", Where: where, Count: ptr.To(1), Timeout: time.Minute})
}

func TestTypesFollowACRDThatIsInstalledAndChangedAfterTheStart(t *testing.T) {
	t.Parallel()
	const group = "later.example.com"
	cluster := testcluster.Shared(t)
	client := objects.NewClient(t, cluster.Config())
	asInt := countOne(group, "type(object.spec.size) == int")
	asDouble := countOne(group, dividesAsDouble+" && has(object.spec.added)")
	resulttest.Start(t, cluster.Config(), asInt, asDouble)

	client.DefineWithSchema(group, "Pool", schemaOfSpec("size: {type: integer}"))
	client.Create(objects.Custom(group, "Pool", "default", "before", 3))
	resulttest.Check(t, resulttest.Gather(t, asInt), reports.Pass, "count == 1")

	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("pools." + group)
	changed := schemaOfSpec("size: {type: number}, added: {type: boolean}")
	client.Patch(crd, "spec: {versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: "+changed+"}}]}")
	after := objects.Custom(group, "Pool", "default", "after", 3)
	must(t, unstructured.SetNestedField(after.Object, true, "spec", "added"))
	testcluster.Eventually(t, func() error { // the server refuses the new field until it has taken the change
		_, err := client.Resource(after).Create(t.Context(), after, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		return err
	})
	resulttest.Check(t, resulttest.Gather(t, asDouble), reports.Pass, "count == 1")
}

func TestTypesNeedNoRightToReadCRDs(t *testing.T) {
	t.Parallel()
	const group = "tenant.example.com"
	cluster := testcluster.Shared(t)
	client := objects.NewClient(t, cluster.Config())
	client.DefineWithSchema(group, "Pool", schemaOfSpec("size: {type: number}"))
	client.Create(
		objects.Custom(group, "Pool", "default", "a", 3),
		&rbacv1.ClusterRole{
			ObjectMeta: objects.Meta("", group),
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: []string{"pools"}, Verbs: []string{"list", "watch"}}},
		},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: objects.Meta("", group),
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: group},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}},
		})
	tenant := rest.CopyConfig(cluster.Config())
	tenant.Impersonate.UserName = "tenant"
	m := countOne(group, dividesAsDouble)
	resulttest.Start(t, tenant, m)
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "count == 1")
}

func TestAReplayHasTheTypesOfTheRun(t *testing.T) {
	t.Parallel()
	const group = "replayed.example.com"
	cluster := testcluster.Shared(t)
	client := objects.NewClient(t, cluster.Config())
	schema := schemaOfSpec("size: {type: number}, password: {type: string, format: byte}")
	client.DefineWithSchema(group, "Pool", schema)
	client.DefineWithSchema(group, "Spare", schema)
	client.Create(objects.Custom(group, "Pool", "default", "a", 3), objects.Custom(group, "Spare", "default", "a", 3))
	path := written(t, "pools.yaml", fmt.Sprintf(`apiVersion: plimsoll/v1
name: pools
record: [{apiVersion: %[1]s/v1, kind: Spare}]
measurements:
- {method: Invariant, identifier: double, params: {apiVersion: %[1]s/v1, kind: Pool, rule: "!(%[2]s)"}}
- {method: Invariant, identifier: text, params: {apiVersion: %[1]s/v1, kind: Pool, rule: "object.spec.password != 'YQ=='"}}
steps:
- sleep: 1ms
`, group, dividesAsDouble))
	scenario, err := scenarios.Load(path, scenarios.LoadOptions{Cluster: clusters.Spec{Nodes: testcluster.SharedNodes}})
	must(t, err)
	dir := filepath.Join(t.TempDir(), "report")
	live, err := scenarios.Run(t.Context(), scenario, scenarios.RunOptions{Cluster: cluster, ReportDir: dir, Record: "on"})
	must(t, err)
	added := scenarios.Observation{Measure: []string{"Invariant:apiVersion=" + group + "/v1,kind=Spare,rule=" + dividesAsDouble}}
	replayed, err := scenarios.Replay(t.Context(), dir, scenarios.ReplayOptions{Checks: added})
	must(t, err)

	resulttest.Check(t, replayed.Measurements[len(replayed.Measurements)-1], reports.Pass, "checked == 1")
	for _, report := range []*reports.Report{live, replayed} {
		results := map[string]reports.Result{}
		for _, result := range report.Measurements {
			results[result.Identifier] = result
		}
		resulttest.Check(t, results["double"], reports.Fail, "violations == 1")
		if text := results["text"]; !strings.Contains(text.Reason, "object.spec.password is of type bytes, and never equals text") {
			t.Errorf("bytes were compared with text: %s (%s)", text.Verdict, text.Reason)
		}
	}
}
