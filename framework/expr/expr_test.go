package expr_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testobjects"
)

func pod() *corev1.Pod {
	p := testobjects.Ready(testobjects.Pod("shop", "web"))
	p.Labels, p.CreationTimestamp = map[string]string{"app": "web", "a.b/c": "", "tier": "x,y"}, metav1.Unix(86400, 0)
	p.Spec.Containers = []corev1.Container{{
		Name: "c", Image: "pause:1", Ports: []corev1.ContainerPort{{ContainerPort: 80}},
		Resources:     corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("1Gi")}},
		LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(80)}}},
	}}
	p.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	p.Spec.EnableServiceLinks = ptr.To(false)
	return p
}

type outcome struct {
	holds        bool
	err          error
	kept, values string
}

// evaluate sends an object through a view, as it would come over the wire.
func evaluate(t *testing.T, apiVersion, kind, text string, object frameworktest.Object) (o outcome) {
	t.Helper()
	set := expr.NewSet(apiVersion, kind)
	e := set.Predicate(text, "rule")
	if set.Err() != nil {
		t.Fatal(set.Err())
	}
	view := expr.NewView(set, func(u *unstructured.Unstructured, s expr.Snapshot) outcome {
		kept, _ := json.Marshal(u.Object)
		holds, err := e.Holds(expr.Pair{New: &s})
		return outcome{holds, err, string(kept), e.Values(expr.Pair{New: &s})}
	})
	c := frameworktest.New(t)
	keeper := &lastVersion{view: view, query: framework.Query{APIVersion: apiVersion, Kind: kind}, into: &o}
	if err := fold.New("Test", struct{}{}, keeper).Start(t.Context(), c.Env()); err != nil {
		t.Fatal(err)
	}
	c.Apply(object)
	return o
}

// lastVersion is a fold that keeps what its view made of the last object.
type lastVersion struct {
	view  framework.View[outcome]
	query framework.Query
	into  *outcome
}

func (l *lastVersion) Attach(sources *fold.Sources, _ struct{}) error {
	fold.Watch(sources, l.view, l.query, func(c fold.Change[outcome]) { *l.into = c.New.Value })
	return nil
}

func (*lastVersion) Write(*fold.Sheet, struct{}) {}

// A built-in kind is decoded in part and a custom one from JSON, and both must give what the whole object would.
func TestExpressionsGiveTheSameOnBothForms(t *testing.T) {
	t.Parallel()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod())
	if err != nil {
		t.Fatal(err)
	}
	custom := &unstructured.Unstructured{Object: fields}
	custom.SetAPIVersion("example.com/v1")
	custom.SetKind("Pod")
	for _, text := range []string{
		`object.kind == "Pod" && object.apiVersion.endsWith("v1") && object.metadata.namespace == "shop"`,
		`object.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`,
		`object.spec.containers.all(c, c.ports.all(p, p.containerPort == 80 && !has(p.hostPort)))`,
		`object.spec.containers.filter(c, c.name == "c")[0].image.split(":")[1] == "1"`,
		`object.spec.containers.map(c, c.name) == ["c"] && size(object.spec.containers) == 1`,
		`object.spec.containers.all(object, object.name == "c") && object.metadata.name == "web"`,
		`object.spec.containers[0].livenessProbe.tcpSocket.port == 80`,
		`object.spec.volumes.all(v, has(v.emptyDir) && !has(v.secret))`,
		`has(object.spec.enableServiceLinks) && !object.spec.enableServiceLinks && !has(object.spec.hostNetwork)`,
		`!has(object.metadata.deletionTimestamp) && !has(object.metadata.annotations) && has(object.metadata.labels)`,
		`timestamp(object.metadata.creationTimestamp) == timestamp("1970-01-02T00:00:00Z")`,
		`object.metadata.labels["a.b/c"] == "" && "app" in object.metadata.labels`,
		`object.metadata.labels.exists(k, k == "tier") && object.metadata.labels.app == "web"`,
		`object.metadata.labels.exists(k, v, v == "x,y")`,
		`object.metadata.labels[?"none"].orValue("a") == "a" && object.?spec.?priority.orValue(7) == 7`,
		`object.metadata.?labels.optMap(l, l.app).orValue("") == "web"`,
		`dyn(object).?status.?nothing.orValue(1) == 1`,
		`sets.contains(object.metadata.labels.tier.split(","), ["y"]) && [2, 1].sort() == [1, 2] && "A".lowerAscii() == "a"`,
		`object.spec.containers.all(c, quantity(c.resources.limits.memory).isGreaterThan(quantity("1G")))`,
		`quantity("1Ki").add(1).sub(quantity("25")) == quantity("1k") && quantity("2k").asInteger() == 2000 && !quantity("1m").isInteger()`,
		`quantity(2).compareTo(quantity("1500m")) == 1 && sign(quantity("-1")) == -1 && quantity("0.5").asApproximateFloat() == 0.5`,
		`isQuantity("1Mi") && !isQuantity("1 Mi") && !isQuantity("1e999999999")`,
		`oldObject == null || object.spec == oldObject.spec`,
		`object.?spec.?nodeName.orValue("") + " " + object.metadata.?name.orValue("") == "node-0 web"`,
		`object.metadata.?ownerReferences.orValue([]).all(o, o.name.startsWith(object.metadata.name + "-"))`,
		`object.spec.containers.all(c, c.?env.orValue([]).all(e, object.spec.volumes.exists(v, v.name == e.name)))`,
		`object.spec.containers.map(c, c.image.replace(":", "@").upperAscii()).join(",").matches("^[A-Z]+@[0-9]$")`,
		`"%s/%s".format([object.metadata.namespace, object.metadata.name]).contains(string(object.metadata.name))`,
		`object.spec.containers.map(c, c.ports.map(p, p.containerPort)).flatten().distinct() == [80]`,
		`object.metadata.creationTimestamp > "1970-01-01" && object.metadata.creationTimestamp.endsWith("Z")`,
		`object.metadata.?deletionTimestamp.orValue("") == "" && object.metadata.creationTimestamp != null`,
		`object.metadata.__namespace__ == "shop" && !has(object.metadata.labels.a__dot__b__slash__c)`,
		`object.metadata.__namespace__ == "shop"`,
		`object.spec == object.spec && object.metadata in [object.metadata] && quantity("-1").sign() == -1`,
		`object.spec.containers.all(c, c.ports.map(p, p.containerPort).sum() == 80 && c.image.find("[0-9]+") == "1")`,
		`cidr("10.0.0.0/8").containsIP("10.1.2.3") && url("https://a.test/b").getHost() == "a.test" && semver("1.2.3").minor() == 2`,
		`!format.dns1123Label().validate(object.metadata.name).hasValue()`,
		`[object].all(o, o.spec.containers[0].name == "c")`,
	} {
		for apiVersion, object := range map[string]frameworktest.Object{"v1": pod(), "example.com/v1": custom} {
			if o := evaluate(t, apiVersion, "Pod", text, object); !o.holds {
				t.Errorf("%s on %s: %v, having kept %s", text, apiVersion, o.err, o.kept)
			}
		}
	}
}

func TestOnlyWhatIsReadIsKeptAndNamed(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][2]string{
		`object.metadata.labels.app == "a"`:                        {`{"metadata":{"labels":{"app":"web"}}}`, `object.metadata.labels.app="web"`},
		`has(object.metadata.labels) && has(object.spec.priority)`: {`{"metadata":{"labels":{}},"spec":{}}`, `object.metadata.labels is set, object.spec.priority is absent`},
		`object.spec.containers.all(c, c.image == "")`:             {`{"spec":{"containers":[{"image":"pause:1"}]}}`, `object.spec.containers=[{"image":"pause:1"}]`},
		`false`: {`{}`, ``},
	} {
		if o := evaluate(t, "v1", "Pod", text, pod()); o.holds || o.err != nil || o.kept != want[0] || o.values != want[1] {
			t.Errorf("%s: got %+v", text, o)
		}
	}
}

func TestMistakesAreFoundBeforeTheRun(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`object.spec.nodeName ==`:                      "rule, column 24: Syntax error",
		"true &&\n object.spec.nodeNmae == ''":         `rule, line 2, column 13: undefined field 'nodeNmae' in PodSpec; did you mean "nodeName"?`,
		`object.spec.containers.all(c, has(c.imagee))`: `did you mean "image"?`,
		`object.?stats.hasValue()`:                     `did you mean "status"?`,
		`self.spec.priority > 1`:                       "the variables are object and oldObject",
		`object.spec.nodeName`:                         "gives string, but must be true or false",
		`object.spec.priority == "1"`:                  "no matching overload",
		`object.spec.nodeName.matches("(")`:            "matches",
		`size(object.metadata.managedFields) < 9`:      "managedFields cannot be read",
		`object.metadata.?finalizers.orValue([]).all(a, lists.range(90000).all(b, b > 0))`: "over the cost limit",
		`lists.range(900000).all(a, a >= 0 && a != -1)`:                                    "over the cost limit",
		strings.Repeat(`object.spec.containers.all(c, `, 4) + `c.name != c.image))))`:      "over the cost limit",
	} {
		set := expr.NewSet("v1", "Pod")
		if set.Predicate(text, "rule"); !strings.Contains(fmt.Sprint(set.Err()), want) {
			t.Errorf("%s: got %v, want %s", text, set.Err(), want)
		}
	}
}

func TestErrorsOnAnObject(t *testing.T) {
	t.Parallel()
	object := testobjects.Custom("example.com", "Database", "shop", "a", 1)
	object.Object["items"] = make([]any, 200)
	for text, want := range map[string]string{
		`object.status.phase == "Bound"`:                                        "no such key: status; test an optional field with has()",
		`lists.range(object.spec.size * 995000).all(a, a >= 0)`:                 "over the cost limit",
		`oldObject.spec.size == 1`:                                              "and oldObject for null",
		`object.spec.size`:                                                      "it gave int, not true or false",
		`object.items.all(a, object.items.all(b, object.items.all(c, a == c)))`: "over the cost limit",
	} {
		if o := evaluate(t, "example.com/v1", "Database", text, object); o.holds || !strings.Contains(fmt.Sprint(o.err), want) {
			t.Errorf("%s: got %v, want %s", text, o.err, want)
		}
	}
}

// In a test, the scheme often has an operator's own kinds. Their rules must not depend on that.
func TestOnlyKubernetesOwnTypesAreBuiltIn(t *testing.T) {
	t.Parallel()
	set := expr.NewSet("v1", "Status") // the scheme has it, and its type is not of k8s.io/api
	set.Predicate(`has(object.anything)`, "rule")
	if set.Err() != nil {
		t.Error(set.Err())
	}
}

func TestASecretIsNeverPrinted(t *testing.T) {
	t.Parallel()
	secret := &corev1.Secret{ObjectMeta: testobjects.Meta("shop", "a"), Data: map[string][]byte{"word": []byte("hunter2")}}
	secret.Annotations = map[string]string{"copy": "hunter2"}
	if o := evaluate(t, "v1", "Secret", `object.data.word == "aHVudGVyMg=="`, secret); !o.holds {
		t.Errorf("the data cannot be read: %+v", o)
	}
	for _, text := range []string{
		`object.data.word == ""`, `object.data.all(k, object.data[k] == "")`, `size(object.data) == 0`, `object == oldObject`, `[object.metadata] == []`,
		`object.metadata.annotations.copy == ""`, `{"a": true}[object.data.word]`, `timestamp(object.data.word) > timestamp(0)`, `"a".matches(object.data.word + "(")`,
	} {
		o := evaluate(t, "v1", "Secret", text, secret)
		if said := fmt.Sprint(o.err, o.values); strings.Contains(said, "hunter2") || strings.Contains(said, "aHVud") || !strings.Contains(said, "hidden") {
			t.Errorf("%s: said %s", text, said)
		}
	}
}
