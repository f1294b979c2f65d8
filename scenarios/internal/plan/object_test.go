package plan

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

func entryOf(s *Scenario, step int) *steps.Entry {
	return s.Steps[step].Action.(steps.Load)[0].Bundle[0]
}

func specOf(t *testing.T, object *source.Object) string {
	var parts struct{ Spec json.RawMessage }
	if err := json.Unmarshal(object.JSON(), &parts); err != nil {
		t.Fatal(err)
	}
	return string(parts.Spec)
}

func TestRenderGivesTypedAndCustomObjects(t *testing.T) {
	t.Parallel()
	s := files{"s.yaml": paced + "steps:\n" + phase("2", "Port: 80"), "o.yaml": `apiVersion: v1
kind: Service
metadata:
  name: ignored
  labels: {day: 2024-01-02, version: 1.30, of: {{.BaseName}}, in: {{.Namespace}}}
spec:
  publishNotReadyAddresses: yes
  ports: [{port: "{{.Port}}", targetPort: "8080"}]
---
apiVersion: x.io/v1
kind: Cactus
spec: {wet: no, owner: {{.Name}}-x, size: {{.Index}}}
`}.mustLoad(t, Options{})
	objects, err := entryOf(s, 0).Render("shop-1", 7)
	if err != nil {
		t.Fatal(err)
	}
	service := objects[0].New().(*corev1.Service)
	same(t, metav1.ObjectMeta{
		Name: "web-7", Namespace: "shop-1", Labels: map[string]string{"day": "2024-01-02", "version": "1.30", "of": "web", "in": "shop-1"},
	}, service.ObjectMeta)
	same(t, int32(8080), service.Spec.Ports[0].TargetPort.IntVal)
	same(t, `{"publishNotReadyAddresses":true,"ports":[{"port":80,"targetPort":8080}]}`, specOf(t, objects[0]))
	same(t, map[string]any{"wet": false, "owner": "web-7-x", "size": int64(7)}, objects[1].New().(*unstructured.Unstructured).Object["spec"])
	same(t, []metav1.TypeMeta{{APIVersion: "v1", Kind: "Service"}, {APIVersion: "x.io/v1", Kind: "Cactus"}}, entryOf(s, 0).Kinds)

	service.Labels["day"] = "changed"
	same(t, "2024-01-02", objects[0].New().GetLabels()["day"])
}

func TestACopyDoesNotDependOnTheCopiesBeforeIt(t *testing.T) {
	t.Parallel()
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{.Name}}'}"
	for _, template := range []string{
		configMap + "}",
		configMap + "}\n---\n{apiVersion: x.io/v1, kind: Cactus}",
		configMap + ", data: {owner: '{{.Name}}'}}",
		configMap + ", data: {'{{.Namespace}}': x}}",
		configMap + ", data: {half: '{{DivideInt .Index 4}}'}}",
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: web-3-b}}]}",
	} {
		f := files{"s.yaml": paced + "steps:\n" + phase("8", ""), "o.yaml": template}
		used := entryOf(f.mustLoad(t, Options{}), 0)
		var got, want [][]*source.Object
		for i, namespace := range []string{"n-1", "n-1", "n-1", "n-2", "n-2", "n-1", "", "n-2"} {
			later, err := used.Render(namespace, i)
			first, firstErr := entryOf(f.mustLoad(t, Options{}), 0).Render(namespace, i)
			if got, want = append(got, later), append(want, first); err != nil || firstErr != nil || len(first) != len(later) {
				t.Fatal(template, err, firstErr)
			}
		}
		for i := range want {
			for j, object := range want[i] {
				same(t, string(object.JSON()), string(got[i][j].JSON()))
				same(t, object.New(), got[i][j].New())
				if got[i][j].New().GetName() != object.Name {
					t.Errorf("%s: copy %d is not called %s", template, i, object.Name)
				}
			}
		}
	}
}

func TestADeletingPhaseNeedsNoVariables(t *testing.T) {
	t.Parallel()
	variable := strings.Replace(pod, "Pod", "{{.Kind}}", 1) + "  priority: {{AddInt .Priority 1}}\n"
	for name, f := range map[string]files{
		"made earlier": {"s.yaml": phase("3", "Kind: Pod, Priority: 1") + phase("1", "") + phase("0", ""), "o.yaml": variable},
		"never made":   {"s.yaml": phase("0", ""), "o.yaml": strings.Replace(variable, "{{.Kind}}", "Pod", 1)},
		"kind given":   {"s.yaml": phase("0", "Kind: Pod"), "o.yaml": strings.Replace(pod, "Pod", "{{.Kind}}", 1)},
		"blank":        {"s.yaml": phase("1", "On: true") + phase("0", ""), "o.yaml": "{{if .On}}\n" + pod + "{{end}}"},
	} {
		f["s.yaml"] = strict + paced + "steps:\n" + f["s.yaml"]
		s := f.mustLoad(t, Options{})
		for step := range s.Steps {
			if kinds := entryOf(s, step).Kinds; len(kinds) != 1 || kinds[0].Kind != "Pod" {
				t.Errorf("%s: step %d has kinds %v", name, step, kinds)
			}
		}
	}
}

func TestRenderIsSafeForConcurrentUse(t *testing.T) {
	t.Parallel()
	s := files{"s.yaml": paced + "steps:\n" + phase("2", "On: a") + phase("3", "On: b"), "o.yaml": pod + "  hostname: {{.Name}}.{{.Namespace}}.{{.On}}\n"}.
		mustLoad(t, Options{})
	var all sync.WaitGroup
	for i := range 50 {
		all.Go(func() {
			objects, err := entryOf(s, i%2).Render(fmt.Sprint("n-", i%3), i)
			if err != nil {
				t.Error(err)
				return
			}
			same(t, fmt.Sprintf("web-%d.n-%d.%c", i, i%3, "ab"[i%2]), objects[0].New().(*corev1.Pod).Spec.Hostname)
		})
	}
	all.Wait()
}

func BenchmarkRenderPod(b *testing.B) {
	entry := entryOf(files{"s.yaml": paced + "steps:\n" + phase("2", ""), "o.yaml": `apiVersion: v1
kind: Pod
metadata:
  name: {{.Name}}
  labels: {group: load}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: pause
    image: {{.ImageRegistry}}/pause:3.10
    resources:
      requests: {cpu: 1m, memory: 1Mi}
`}.mustLoad(b, Options{}), 0)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		objects, err := entry.Render("load-1", i)
		if err != nil {
			b.Fatal(err)
		}
		objects[0].New()
	}
}
