package runner_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const configMaps, deployments = "v1/configmaps", "apps/v1/deployments"

// idlePod is never scheduled, and so is deleted at once.
func idlePod(name, more string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: " + name + "}, spec: {schedulerName: none, containers: [{name: c, image: pause}]" + more + "}}"
}

func pausedDeployment(metadata, container string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web" + metadata + "}, spec: {paused: true, selector: {matchLabels: {app: web}}, " +
		"template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: pause" + container + "}]}}}}"
}

func applying(manifest string) string { return "- apply: {manifest: " + manifest + "}\n" }

// through sends the run's requests past a hook.
func (b *bench) through(hook func(*http.Request)) {
	b.options.Cluster = reached{b.cluster, faultproxy.Before(b.cluster.Config(), func(r *http.Request) error { hook(r); return nil })}
}

func (b *bench) summary(report *reports.Report) string {
	var text strings.Builder
	b.must(render.Write(&text, "text", report))
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestApplyMergesAsKubectlDoes(t *testing.T) {
	b := newBench(t)
	b.create(configMaps, b.ns, `{apiVersion: v1, kind: ConfigMap, data: {applied: "1", edited: "1"},
		metadata: {name: theirs, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"data":{"applied":"1"}}'}}}`)
	twice := ", env: [{name: A, value: a}, {name: A, value: b}]"
	b.run(head+"steps:\n"+applying(pausedDeployment(", labels: {kept: mine, dropped: mine}, annotations: {dropped: mine}", twice))+`
- patch: {kind: deployment, name: web, patch: {metadata: {labels: {kept: patched, dropped: patched}, annotations: {added: patched}}, spec: {template: {spec: {containers: [{name: side, image: pause}]}}}}}
- scale: {kind: Deployment, name: web, replicas: 3}
`+applying(pausedDeployment(", labels: {kept: mine}", twice))+
		"- apply: {existing: true, manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {new: '1'}}}\n"+
		b.probe(func() {
			for field, want := range map[string]string{
				"metadata.labels.kept": "mine", "metadata.labels.dropped": "null", "metadata.annotations.dropped": "null",
				"metadata.annotations.added": "patched", "spec.replicas": "3",
			} {
				b.holds(deployments, field, "web="+want)
			}
			b.mentions(fmt.Sprint(b.get(deployments, b.ns, "web").Object["spec"]), "name:side", "name:c")
			theirs := b.get(configMaps, b.ns, "theirs")
			b.mentions(fmt.Sprint(theirs.Object["data"], theirs.GetAnnotations()), "map[edited:1 new:1]", `"data":{"new":"1"}`)
		}), reports.Pass)
}

func TestEveryFormOfManifestIsAppliedAndDeleted(t *testing.T) {
	b := newBench(t)
	item := func(name string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
	}
	b.must(os.Mkdir(filepath.Join(b.dir, "all"), 0o700))
	b.write("all/typed.yaml", "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a, uid: old, resourceVersion: '7', creationTimestamp: '2020-01-01T00:00:00Z'}}]}")
	b.write("all/nested.yaml", "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: List, items: ["+item("b")+"]}, {apiVersion: v1, kind: List}]}")
	b.write("all/stream.json", item("c")+"\n"+item("d")+"\n")
	b.write("all/array.json", "["+item("e")+"]")
	b.write("all/generated.yaml", "{apiVersion: v1, kind: Secret, metadata: {generateName: s-}}")
	b.create("v1/secrets", b.ns, "{apiVersion: v1, kind: Secret, metadata: {name: s-theirs, generateName: s-}}")
	b.run(head+"steps:\n- apply: {path: all}\n- apply: {path: all}\n"+b.probe(func() {
		b.holds(configMaps, "data", "a=null b=null c=null d=null e=null")
		if list, err := b.resource("v1/secrets", b.ns).List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 3 {
			t.Errorf("got %v, %v; want two generated Secrets beside theirs", list, err)
		}
	})+"- delete: {path: all, wait: true}\n"+b.probe(func() {
		b.holds(configMaps, "data", "")
		b.holds("v1/secrets", "data", "s-theirs=null")
	}), reports.Pass)
}

func TestAKustomizationIsBuilt(t *testing.T) {
	b := newBench(t)
	for _, dir := range []string{"config/base", "config/test"} {
		b.must(os.MkdirAll(filepath.Join(b.dir, dir), 0o700))
	}
	b.write("config/base/kustomization.yaml", "resources: [cm.yaml]")
	b.write("config/base/cm.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {v: base}")
	b.write("config/base/unlisted.yaml", "not a manifest")
	b.write("config/test/patch.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {v: test}")
	b.write("config/test/kustomization.yml", "resources: [../base]\nnamePrefix: test-\npatches: [{path: patch.yaml}]")
	b.run(head+"steps:\n- apply: {path: config/test}\n"+b.probe(func() { b.holds(configMaps, "data.v", "test-a=test") })+
		"- delete: {path: config/test/kustomization.yml}\n"+b.probe(func() { b.holds(configMaps, "data.v", "") }), reports.Pass)

	b.write("config/base/kustomization.yaml", "resources: [missing.yaml]")
	for step, want := range map[string]string{
		"{path: config/base}": "missing.yaml", "{path: config}": "names its own folder", "{path: config/test, values: {}}": "takes no values",
	} {
		_, err := scenarios.Load(b.write("bad.yaml", head+"steps:\n- apply: "+step), scenarios.LoadOptions{})
		b.mentions(fmt.Sprint(err), "bad.yaml:6", "kustomization.y", want)
	}
}

func TestAListIsAPhasesTemplate(t *testing.T) {
	b := newBench(t)
	b.write("list.yaml", `apiVersion: v1
kind: List
items:
- `+idlePod("any", ", serviceAccountName: '{{.Name}}', automountServiceAccountToken: false")+`
- {apiVersion: v1, kind: ServiceAccount}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: '{{.Name}}-x'}, data: {v: '{{.V}}'}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: '{{.Name}}-y'}}
`)
	holds := func(maps, pods string) string {
		return b.probe(func() { b.holds(configMaps, "data.v", maps); b.holds("v1/pods", "spec.serviceAccountName", pods) })
	}
	b.run(head+"steps:\n"+
		phase("2", "a", "list.yaml", ", templateFillMap: {V: 1}")+holds("a-0-x=1 a-0-y=null a-1-x=1 a-1-y=null", "a-0=a-0 a-1=a-1")+
		phase("1", "a", "list.yaml", "")+holds("a-0-x=1 a-0-y=null", "a-0=a-0")+
		phase("1", "a", "list.yaml", ", templateFillMap: {V: 2}")+holds("a-0-x=2 a-0-y=null", "a-0=a-0"), reports.Pass)
}

func TestAPodWaitsForTheServiceAccountOfItsStep(t *testing.T) {
	b := newBench(t)
	b.write("pod.yaml", idlePod("x", ", serviceAccountName: late-0"))
	b.write("account.yaml", "{apiVersion: v1, kind: ServiceAccount}")
	slow := strings.Replace(head, "tuningSets: [", "tuningSets: [{name: slow, initialDelay: 6s, qpsLoad: {qps: 1}}, ", 1)
	b.run(slow+"steps:\n"+applying("["+idlePod("a", ", serviceAccountName: mine")+", {apiVersion: v1, kind: ServiceAccount, metadata: {name: mine}}]")+`- phases:
  - {namespaceList: [$NS], replicasPerNamespace: 1, tuningSet: fast, objectBundle: [{basename: b, objectTemplatePath: pod.yaml}]}
  - {namespaceList: [$NS], replicasPerNamespace: 1, tuningSet: slow, objectBundle: [{basename: late, objectTemplatePath: account.yaml}]}
`+b.probe(func() { b.holds("v1/pods", "spec.serviceAccountName", "a=mine b-0=late-0") }), reports.Pass)
}

func TestWritesToAnObjectThatIsBeingDeleted(t *testing.T) {
	b := newBench(t)
	b.options.Keep = true
	for _, name := range []string{"applied", "a-0", "stuck"} {
		b.create(configMaps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+", finalizers: [example.com/hold]}, data: {'n': old}}")
		b.must(b.resource(configMaps, b.ns).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	b.create(deployments, b.ns, pausedDeployment(", finalizers: [example.com/hold]", ""))
	b.must(b.resource(deployments, b.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	// Each finalizer goes only once the run is watching for that.
	var released sync.Map
	b.through(func(r *http.Request) {
		if name, ok := strings.CutPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name="); ok && r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/configmaps") {
			if _, done := released.LoadOrStore(name, true); !done {
				b.release(configMaps, name)
			}
		}
	})
	report := b.run(head+"steps:\n"+applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {'n': new}}")+phase("1", "a", "cm.yaml", "")+`
- patch: {kind: ConfigMap, name: stuck, patch: {data: {'n': lost}}}
- scale: {kind: Deployment, name: web, replicas: 2}
`, reports.Fail, "Deployment $NS/web is being deleted")
	b.mentions(strings.Join(report.Warnings, "\n"), "ConfigMap $NS/stuck, which is being deleted")
	b.holds(configMaps, "data.n", "a-0=0 applied=new stuck=lost")

	client, err := objects.New(b.cluster.Config(), objects.Options{RunID: "test"})
	b.must(err)
	defer client.Close()
	kind, err := client.Kinds().Find(t.Context(), "v1", "ConfigMap")
	b.must(err)
	// The finalizer is named only if a list of the object is answered within this time.
	_, err = client.Within(10*time.Second).Apply(t.Context(), kind, b.get(configMaps, b.ns, "stuck"), nil)
	b.mentions(fmt.Sprint(err), "ConfigMap $NS/stuck", "still being deleted", "example.com/hold")
}

func TestARefusalIsNamedAndNotRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		step, method string
		want         []string
	}{
		"an invalid object": {
			phase("1", "a", "pod.yaml", ""), http.MethodPost, []string{"create Pod $NS/a-0", "spec.restartPolicy", "Sometimes"},
		},
		"a patch that the server answers with 500": {
			applying(pausedDeployment("", "")) + "- patch: {kind: Deployment, name: web, patch: {spec: {template: {spec: {containers: [{image: new}]}}}}}\n",
			http.MethodPatch, []string{"change Deployment $NS/web", "merge key"},
		},
		"an object that is too large to store": {
			"- apply: {path: large.json}\n", http.MethodPost, []string{"create Pod $NS/large", "large"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.write("pod.yaml", idlePod("x", ", restartPolicy: Sometimes"))
			b.write("large.json", strings.Replace(idlePod("large", ""), "image: pause", "image: pause, args: ["+strings.Repeat("x", 2<<20)+"]", 1))
			b.run(head+"steps:\n"+applying(idlePod("first", "")), reports.Pass) // the namespace is ready for pods
			sent := 0
			b.through(func(r *http.Request) {
				if r.Method == c.method {
					sent++
				}
			})
			b.mentions(b.summary(b.run(head+"steps:\n"+c.step, reports.Fail)), c.want...)
			if sent != 1 {
				t.Errorf("it was sent %d times", sent)
			}
		})
	}
}

func TestWhatCannotBeDoneFails(t *testing.T) {
	b := newBench(t)
	report := b.run(lax+"steps:\n"+applying(pausedDeployment("", ""))+"- patch: {kind: Deployment, name: web, patch: {status: {replicas: 9}}}\n"+
		applying(idlePod("a", ", serviceAccountName: nobody")), reports.Fail)
	b.mentions(b.summary(report), "subresource: status", "create Pod $NS/a", `serviceaccount "nobody" not found`)
}
