package checks_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func db(name string, size int64) *unstructured.Unstructured {
	return objects.Custom("example.com", "Database", "shop", name, size)
}

func invariantOn(c *frameworktest.Cluster, rule string, grace time.Duration) *checks.Invariant {
	m := checks.NewInvariant(checks.InvariantConfig{APIVersion: "example.com/v1", Kind: "Database", Rule: rule, Grace: grace})
	c.Start(m)
	return m
}

func TestAViolationNamesItsObjectTimeLengthAndValues(t *testing.T) {
	c := frameworktest.New(t)
	strict, patient := invariantOn(c, "object.spec.size < 5", 0), invariantOn(c, "object.spec.size < 5", 3*time.Second)
	resulttest.Check(t, c.Gather(strict), reports.Inconclusive, "checked == 0")
	c.Apply(db("a", 1), db("b", 1))
	resulttest.Check(t, c.Gather(strict), reports.Pass, "checked == 2")

	c.Advance(time.Second)
	began := c.Now()
	c.Apply(db("a", 7))
	c.Advance(2 * time.Second)
	c.Apply(db("a", 8), db("a", 1))
	result := c.Gather(strict)
	resulttest.Check(t, result, reports.Fail, "violations == 1", "violation.max == 2s")
	resulttest.Says(t, result, "Database shop/a at 00:00:01.000 UTC for 2s: object.spec.size=7")
	resulttest.Declared(t, checks.Methods()[0], result)
	want := reports.Violation{Kind: "broken rule", Object: "Database shop/a", Detail: "object.spec.size=7", Started: began, Seconds: 2, Healed: true}
	if len(result.Violations) != 1 || result.Violations[0] != want || len(result.Series) != 1 {
		t.Errorf("got %+v, and %d series", result.Violations, len(result.Series))
	}
	resulttest.Check(t, c.Gather(patient), reports.Pass)

	c.Apply(db("b", 9)) // it is within its grace when the gather begins
	resulttest.Check(t, c.Gather(patient), reports.Fail, "violations == 1")
}

func TestAnInvariantOnChanges(t *testing.T) {
	c := frameworktest.New(t)
	m := invariantOn(c, "oldObject == null || object.spec.size - oldObject.spec.size in [0, 1]", 0)
	c.Apply(db("a", 1), db("a", 2))
	resulttest.Check(t, c.Gather(m), reports.Pass)
	c.Disconnect()
	c.Apply(db("a", 3), db("a", 4))
	c.Relist()
	resulttest.Check(t, c.Gather(m), reports.Inconclusive)
	c.Apply(db("a", 1))
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail)
	resulttest.Says(t, result, "oldObject.spec.size=4, object.spec.size=1")
}

func TestAnErrorOnOneObjectIsNeverAPass(t *testing.T) {
	c := frameworktest.New(t)
	config := checks.CountConfig{APIVersion: "example.com/v1", Kind: "Database", Where: "object.spec.size > 5", Count: ptr.To(0)}
	rule, count := invariantOn(c, "object.spec.size < 5", 0), checks.NewObjectCount(config)
	c.Start(count)
	bare := db("bare", 1)
	delete(bare.Object, "spec")
	c.Apply(db("a", 1), bare)
	c.Delete(bare)
	for _, result := range []reports.Result{c.Gather(rule), c.Gather(count)} {
		resulttest.Check(t, result, reports.Inconclusive)
		resulttest.Says(t, result, "shop/bare: no such key: spec", "has()")
	}
}

func TestCountsAndGroups(t *testing.T) {
	c := frameworktest.New(t)
	c.Apply(db("old", 1), db("other", 1), db("none", 0))
	config := checks.CountConfig{APIVersion: "example.com/v1", Kind: "Database", Where: "object.spec.size > 0", GroupBy: "object.spec.size"}
	m := checks.NewObjectCount(config)
	c.Start(m)
	resulttest.Check(t, c.Gather(m), reports.Pass, "count == 2", "count.min == 2", "created == 0", "group.min == 2")
	c.Apply(db("new", 0), db("new", 2), db("new", 1), db("new", 1), db("none", 0), db("old", 1))
	c.Delete(db("none", 0), db("old", 0), db("other", 0))
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "count == 1", "count.min == 1", "count.max == 3", "created == 1", "deleted == 2",
		"updates == 4", "updates.max == 3", "group.max == 3", "group.min == 1")
	resulttest.Says(t, result, "the largest group was 1 at 00:00:00.000 UTC, with shop/new, shop/other, shop/old", "shop/new was updated most, 3 times")
	resulttest.Declared(t, checks.Methods()[1], result)
}

func TestALeaderThatMovedInAGapIsNotSeenTwice(t *testing.T) {
	c := frameworktest.New(t)
	c.Apply(db("a", 1), db("b", 0))
	m := checks.NewObjectCount(checks.CountConfig{APIVersion: "example.com/v1", Kind: "Database", Where: "object.spec.size == 1", GroupBy: "object.metadata.namespace"})
	c.Start(m)
	c.Disconnect()
	c.Apply(db("a", 0), db("b", 1), db("a", 0)) // the list has b first
	c.Relist()
	result := c.Gather(m)
	for name, want := range map[string]string{"count": "1", "group.max": "1 or more", "count.max": "1 or more", "count.min": "0 to 1"} {
		resulttest.Text(t, result, name, want)
	}
}

func TestTheGroupOfASecretIsNotPrinted(t *testing.T) {
	c := frameworktest.New(t)
	c.Apply(&corev1.Secret{ObjectMeta: objects.Meta("shop", "a"), Data: map[string][]byte{"word": []byte("hunter2")}})
	m := checks.NewObjectCount(checks.CountConfig{APIVersion: "v1", Kind: "Secret", GroupBy: "object.data.word"})
	c.Start(m)
	resulttest.Says(t, c.Gather(m), "the largest group was (hidden)")
}

func childOf(owner metav1.Object, name string) *corev1.ConfigMap {
	child := &corev1.ConfigMap{ObjectMeta: objects.Meta(owner.GetNamespace(), name)}
	objects.Own(owner, "example.com/v1", "Database", child)
	return child
}

func TestOrphans(t *testing.T) {
	c := frameworktest.New(t)
	kept, dropped, late, never := db("kept", 1), db("dropped", 1), db("late", 1), db("never", 1)
	late.SetUID("late")
	never.SetUID("never")
	c.Apply(kept, dropped)
	c.Apply(childOf(kept, "a"), childOf(dropped, "b"), childOf(dropped, "c"), childOf(never, "d"), &corev1.ConfigMap{ObjectMeta: objects.Meta("shop", "free")})
	m := checks.NewObjectCount(checks.CountConfig{APIVersion: "v1", Kind: "ConfigMap", Orphans: true})
	c.Start(m)
	resulttest.Check(t, c.Gather(m), reports.Pass, "count == 1", "count.min == 1")

	c.Apply(childOf(late, "early"), late) // two watches have no common order
	c.Advance(time.Minute)
	resulttest.Check(t, c.Gather(m), reports.Pass, "count.max == 1")

	c.Apply(&corev1.ConfigMap{ObjectMeta: objects.Meta("shop", "b")})
	c.Delete(dropped)
	c.Apply(db("dropped", 1)) // the same name is not the same owner
	ghost := db("ghost", 1)
	ghost.SetUID("ghost")
	c.Apply(childOf(ghost, "e"))
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "count == 4")
	resulttest.Says(t, result, "shop/b (of Database dropped), shop/c (of Database dropped), shop/d (of Database never), and 1 more")
}

func ExampleInvariantConfig_Validate() {
	config := checks.InvariantConfig{APIVersion: "apps/v1", Kind: "Deployment", Rule: "object.spec.replcas >= 2"}
	fmt.Println(config.Validate())
	// Output: rule, column 12: undefined field 'replcas' in DeploymentSpec; did you mean "replicas"?
}

func TestCredentialsAreNotPrinted(t *testing.T) {
	c := frameworktest.New(t)
	c.Env().Redactor().Add("known-" + strings.Repeat("swordfish", 30))
	object := db("a", 1)
	object.Object["spec"] = map[string]any{
		"env":      []any{map[string]any{"name": "X", "value": "swordfish"}, map[string]any{"name": "LOG_LEVEL", "value": "debug"}},
		"password": "swordfish",
		"note":     "known-" + strings.Repeat("swordfish", 30),
	}
	says := map[*checks.Invariant]string{
		invariantOn(c, "object.spec.env.all(e, e.value == '')", 0):          `object.spec.env=[{"value":"(withheld)"},{"value":"(withheld)"}]`,
		invariantOn(c, "object.spec.env.all(e, e.name + e.value == '')", 0): `{"name":"LOG_LEVEL","value":"debug"}`,
		invariantOn(c, "object.spec.password == ''", 0):                     `object.spec.password="(withheld)"`,
		invariantOn(c, "object.spec.note == ''", 0):                         `object.spec.note="(withheld)"`,
		invariantOn(c, "{'a': true}[object.spec.env[0].value]", 0):          "may quote a credential",
	}
	c.Apply(object)
	for m, want := range says {
		result := c.Gather(m)
		resulttest.Says(t, result, want)
		if text := fmt.Sprintf("%+v", result); strings.Contains(text, "swordfish") {
			t.Errorf("the result has the password: %s", text)
		}
	}
}
