package plan

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const everyStep = strict + `name: all
clusters: [{name: east, nodes: 6}, {name: west}]
namespace: {number: 2, prefix: shop}
` + paced + `setup:
- apply: {path: deploy}
measurements:
- {method: Count, params: {count: 3}, expect: ["valid == 6"]}
steps:
- scale: {kind: Deployment, name: web, replicas: 0}
- patch: {kind: Deployment, name: web, patch: {spec: {paused: yes, replicas: "2"}}}
- patch: {kind: Cactus, labelSelector: a=b, patch: '[{"op": "remove", "path": "/spec"}]'}
- fault: {type: stopNodes, count: 1, duration: 60s}
- leases: {count: 2}
- exec: {command: "TOKEN=x helm list"}
- module: {path: /lib/nap.yaml, params: {For: 2s}}
  cluster: west
- phases: [{namespaceRange: {min: 1, max: 2}, replicasPerNamespace: 4, tuningSet: fast, objectBundle: [{basename: p, objectTemplatePath: o.yaml}]}]
teardown:
- delete: {path: deploy/b.json}
`

func everyFile() files {
	return files{
		"s.yaml": everyStep, "o.yaml": pod,
		"lib/nap.yaml":     "steps:\n- sleep: {{.For}}\n- module: {path: lib/inner.yaml}\n",
		"lib/inner.yaml":   "steps:\n- sleep: {{DefaultParam .For \"3s\"}}\n",
		"deploy/a.yml":     "---\napiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}]\n---\n",
		"deploy/b.json":    `{"apiVersion": "x.io/v1", "kind": "Cactus", "metadata": {"name": "b"}}`,
		"deploy/notes.txt": "not a manifest",
	}
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryKindOfStep(t *testing.T) {
	t.Parallel()
	s := everyFile().mustLoad(t, Options{})
	var names []string
	for _, step := range s.Steps {
		names = append(names, fmt.Sprintf("%s:%d %s %s", filepath.Base(step.At.File), step.At.Line, step.Cluster, step.Name))
	}
	same(t, []string{
		"s.yaml:11 east scale Deployment web to 0", "s.yaml:12 east patch Deployment web", "s.yaml:13 east patch Cactus a=b",
		"s.yaml:14 east stopNodes 1 for 1m0s", "s.yaml:15 east hold 2 of leases shop-1/server-*", "s.yaml:16 east exec TOKEN",
		"nap.yaml:2 west sleep 2s", "inner.yaml:2 west sleep 3s", "s.yaml:19 east phases p",
	}, names)
	same(t, steps.Target{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop-1", Name: "web"}, s.Steps[0].Action.(*steps.Scale).Target)
	same(t, `strategic {"spec":{"paused":true,"replicas":2}}`, s.file.Steps[1].Patch.Type+" "+string(s.Steps[1].Action.(*steps.Patching).Patch.Body))
	same(t, `json [{"op":"remove","path":"/spec"}]`, s.file.Steps[2].Patch.Type+" "+string(s.Steps[2].Action.(*steps.Patching).Patch.Body))
	same(t, []string{"shop-1", "shop-2"}, s.Steps[8].Action.(steps.Load)[0].Namespaces())
	same(t, steps.Namespaces{Number: 2, Prefix: "shop", Delete: true, DeleteTimeout: 10 * time.Minute}, s.Namespace)
	same(t, []any{2, "b", &probeConfig{Count: 3}, 0}, []any{len(s.Setup[0].Action.(*steps.Applying).Objects), s.Teardown[0].Action.(*steps.Deleting).Objects[0].Name, s.Starts[0].Params.Config(), len(s.Warnings)})
}

func TestTheSameWorkHasTheSameDigest(t *testing.T) {
	t.Parallel()
	s := everyFile().mustLoad(t, Options{})
	rendered, err := userfile.Encode(s.file).YAML() // Expanded would withhold the token
	if err != nil {
		t.Fatal(err)
	}
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for name, change := range map[string]func(string) string{
		"CRLF":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":      func(text string) string { return "\ufeff" + text },
		"UTF-16":   func(text string) string { text, _ = utf16.NewEncoder().String(text); return text },
		"dashes":   func(text string) string { return "# about\n---\n" + text },
		"quoted":   strings.NewReplacer("count: 3", `count: "3"`, "qps: 5", "qps: '5'", "number: 2", `number: "2"`).Replace,
		"anchors":  strings.NewReplacer("scale: {kind: Deployment", "scale: {kind: &k Deployment", "patch: {kind: Deployment", "patch: {kind: *k").Replace,
		"rendered": strings.NewReplacer(everyStep, string(rendered)).Replace,
	} {
		changed := everyFile()
		for file, text := range changed {
			changed[file] = change(text)
		}
		if got := changed.mustLoad(t, Options{}); got.Digest != s.Digest {
			t.Errorf("%s changed the digest: %s", name, got.Expanded().JSON())
		}
	}
	for _, edit := range [][3]string{{"s.yaml", "replicas: 0", "replicas: 1"}, {"o.yaml", "pause", "nginx"}, {"deploy/b.json", `"b"`, `"c"`}} {
		changed := everyFile()
		changed[edit[0]] = strings.Replace(changed[edit[0]], edit[1], edit[2], 1)
		if changed.mustLoad(t, Options{}).Digest == s.Digest {
			t.Errorf("%q left the digest alone", edit)
		}
	}
}

func TestTheSeedDecidesAllThatIsRandom(t *testing.T) {
	t.Parallel()
	random := files{"s.yaml": paced + "steps:\n- sleep: {{RandInt 1000000}}s\n" + phase("9", ""), "o.yaml": pod + "  priority: {{RandInt 1000000}}\n"}
	outcome := func(seed int64, order ...int) (s *Scenario, text []string) {
		s = random.mustLoad(t, Options{Seed: seed})
		text = []string{s.Namespace.Prefix, s.Steps[0].Name, "", ""}
		for _, index := range order {
			objects, err := entryOf(s, 1).Render("n", index)
			if err != nil {
				t.Fatal(err)
			}
			text[2+index] = specOf(t, objects[0])
		}
		return s, text
	}
	first, want := outcome(7, 0, 1)
	_, again := outcome(7, 1, 0)
	other, different := outcome(8, 0, 1)
	same(t, want, again)
	same(t, first.Digest, other.Digest)
	for i := range want {
		if want[i] == different[i] || want[2] == want[3] {
			t.Errorf("seed 7 gave %q, and seed 8 %q", want, different)
		}
	}
}

func TestVariables(t *testing.T) {
	t.Parallel()
	s := files{
		"s.yaml": `name: "{{.A}} {{.CL2_B}} {{.CL2_C}} {{if or .D .Z}}on{{else}}off{{end}} {{.V}} {{.W}} {{.BIG}} {{.ImageRegistry}} {{.HOME}}"
steps: [apply: {manifest: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: {{.PIN}}, b: {{len .API_TOKEN}}}}}]`,
		"overrides.yaml": "A: file\nCL2_B: file\nCL2_C: file\nD: no\nW: 1.30\nBIG: 1000000\nZ: '0'\nNodes: 9",
	}.mustLoad(t, Options{
		Environ: []string{"CL2_B=env", "CL2_C=env", "HOME=/home", "CL2_UNREAD=x"},
		Set:     []string{"CL2_C=set", "V=1.30", "PIN=hunter2", "API_TOKEN=abc"},
	})
	same(t, "file env set off 1.30 1.30 1000000 registry.k8s.io <no value>", s.Name)
	same(t, map[string]string{
		"A": "file", "CL2_B": "env", "CL2_C": "set", "D": "false", "Z": "0", "V": "1.30", "W": "1.30", "BIG": "1000000", "PIN": "(withheld)", "API_TOKEN": "(withheld)",
	}, s.Values)
}

func TestNodes(t *testing.T) {
	t.Parallel()
	const body = "\nname: {{.Nodes}}\nsteps: [sleep: {{DivideInt 60 (DivideInt .Nodes (DefaultParam .PER 1))}}s]"
	counted := 0
	count := func(clusters.Spec) (int, error) { counted++; return 42, nil }
	for _, c := range []struct {
		head    string
		options Options
		want    string
	}{
		{"", Options{}, "3 3"},
		{"clusters: [{nodes: 200}]", Options{Set: []string{"PER=100"}}, "200 200"},
		{"clusters: [{nodes: {{DefaultParam .N 6}}}]", Options{}, "6 6"},
		{"clusters: [{nodes: 6}]", Options{Cluster: clusters.Spec{Nodes: 10}}, "10 10"},
		{"clusters: [{nodes: 6}]", Options{Cluster: clusters.Spec{Kubeconfig: "k"}}, "42 6"},
		{"clusters: [{context: c}]", Options{}, "42 0"},
		{"clusters: [{context: c}]", Options{Cluster: clusters.Spec{Nodes: 10}}, "10 10"},
	} {
		c.options.CountNodes = count
		s := files{"s.yaml": c.head + body}.mustLoad(t, c.options)
		same(t, c.want, fmt.Sprint(s.Name, " ", s.Clusters[0].Nodes))
	}
	files{"s.yaml": "clusters: [{context: c}]\nsteps: [sleep: 1s]"}.mustLoad(t, Options{CountNodes: count})
	same(t, 2, counted)

	unreachable := Options{CountNodes: func(clusters.Spec) (int, error) { return 0, clusters.ErrUnavailable }}
	if _, err := (files{"s.yaml": "clusters: [{context: c}]" + body}).load(t, unreachable); !errors.Is(err, clusters.ErrUnavailable) {
		t.Errorf("an unreachable cluster gave %v", err)
	}
}

func TestCallsCarryTheStartsParamsAndExpectations(t *testing.T) {
	t.Parallel()
	s := files{"s.yaml": `steps:
- measurements:
  - Method: Latency
    Params: {action: start, namespace: shared, count: 1}
    Instances: [{Identifier: a}, {Identifier: b, Params: {Count: 2}}]
    expect: valid > 0
  - {method: Wait, params: {action: gather, hosts: [ssh]}}
  - {method: Cloud, params: {action: start, anything: 1}}
- measurements: [{method: Latency, identifier: b, params: {action: start, timeout: 9s}}]
- measurements: [{method: Latency, identifier: b, params: {action: gather, timeout: 1s}, expect: [lag.max < 1s]}]
- measurements: [{method: Latency, identifier: b, params: {action: gather}}]
- measurements: [{method: Latency, identifier: a, params: {action: stop}}]
- measurements: [{method: Latency, identifier: a, params: {action: start}}]
- measurements: [{method: Count, action: gather}, {method: Cloud, action: gather}]
`}.mustLoad(t, Options{})
	var calls []string
	for _, step := range s.Steps {
		for _, call := range step.Calls {
			calls = append(calls, fmt.Sprint(call.Action, " ", call, " ", call.Params.Config(), " ", call.Expect))
		}
	}
	same(t, []string{
		"start Latency a &{shared  0s 1 []} [valid > 0]",
		"start Latency b &{shared  0s 2 []} [valid > 0]",
		" Wait &{  0s 0 [ssh]} []",
		"start Cloud <nil> []",
		"start Latency b &{shared  0s 2 []} [valid > 0]",
		"gather Latency b &{shared  1s 2 []} [valid > 0 lag.max < 1s]",
		"gather Latency b &{shared  0s 2 []} [valid > 0]",
		"stop Latency a &{shared  0s 1 []} []",
		"start Latency a &{  0s 0 []} []",
		"gather Count &{  0s 0 []} []",
		"gather Cloud <nil> []",
	}, calls)
	if len(s.Skips) != 2 || s.Skips[0].Reason != "ssh" || s.Skips[1].Reason != "it needs a cloud" {
		t.Errorf("the skips are %v", s.Skips)
	}
}

func TestSkipStepsAndOverwrite(t *testing.T) {
	t.Parallel()
	f := files{"s.yaml": "automanagedNamespaces: 4\nsteps: [{name: a, sleep: 1s}, {name: b, sleep: 1s}]"}
	s := f.mustLoad(t, Options{SkipSteps: []string{"a"}, Overwrite: []string{"Namespace.Prefix=x", "Namespace.DeleteAutomanagedNamespaces=false"}})
	same(t, []any{1, "b", "x", 4, false}, []any{len(s.Steps), s.Steps[0].Name, s.Namespace.Prefix, s.Namespace.Number, s.Namespace.Delete})
	if _, err := f.load(t, Options{Overwrite: []string{"Namespace.Prefx=x"}}); err == nil || !strings.Contains(err.Error(), `did you mean "prefix"`) {
		t.Errorf("a misspelt field gave %v", err)
	}
}

func TestBundled(t *testing.T) {
	t.Parallel()
	options := Options{Bundled: fstest.MapFS{
		"nap/scenario.yaml": {Data: []byte("# Rests\n# a while.\n\nsteps: [apply: {path: ../shared}, sleep: {{DefaultParam .FOR \"1s\"}}]")},
		"shared/a.yaml":     {Data: []byte("{apiVersion: v1, kind: Namespace, metadata: {name: a}}")},
	}}
	s, err := Load("nap", options)
	if err != nil {
		t.Fatal(err)
	}
	same(t, []string{"nap", "", "a"}, []string{s.Name, s.Dir, s.Steps[0].Action.(*steps.Applying).Objects[0].Name})
	same(t, About{"Rests a while.", map[string]string{"FOR": `"1s"`}}, Describe("nap", options))
	if _, err := Load("nop", options); err == nil || !strings.Contains(err.Error(), `did you mean "nap"`) {
		t.Errorf("a misspelt name gave %v", err)
	}
}

func TestObservation(t *testing.T) {
	t.Parallel()
	options := Options{Methods: testMethods()}
	s, err := LoadObservation(Observation{
		Measure: []string{"Latency:labelSelector=a=b,c=d,timeout=1s,hosts=x,y", "Count", "Count:identifier=more,count=2"},
		Expect:  []string{"lag.p99 < 1s", "valid > 0"},
	}, options)
	if err != nil {
		t.Fatal(err)
	}
	var calls []string
	for _, call := range s.Starts {
		calls = append(calls, fmt.Sprint(call, " ", call.Params.Config(), " ", call.Expect))
	}
	same(t, []string{"Latency &{ a=b,c=d 1s 0 [x y]} [lag.p99 < 1s valid > 0]", "Count &{  0s 0 []} [valid > 0]", "Count more &{  0s 2 []} [valid > 0]"}, calls)
	same(t, 0, s.Namespace.Number)
	for want, o := range map[string]Observation{
		"nothing to observe":     {},
		`did you mean "Count"`:   {Measure: []string{"Cuont"}},
		`did you mean "timeout"`: {Measure: []string{"Count:timout=1s"}},
		`did you mean "valid"`:   {Measure: []string{"Count"}, Expect: []string{"vaild > 0"}},
		"write METHOD:key=value": {Measure: []string{"Count:3"}},
	} {
		if _, err := LoadObservation(o, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s", o, err, want)
		}
	}
}

// FuzzLoad expects no panic and no hang, and that what loads can be rendered.
func FuzzLoad(f *testing.F) {
	f.Add(everyStep, pod)
	f.Add(paced+"steps:\n"+phase("2", "K: Pod")+phase("0", ""), strings.Replace(pod, "Pod", "{{.K}}", 1))
	f.Add("steps:\n{{range $i := Loop 2}}\n- module: {path: o.yaml, params: {I: {{$i}}}}\n{{end}}", "steps: [measurements: [{method: Latency, identifier: a{{.I}}, action: start}]]")
	f.Add("steps: [apply: {manifest: 'kind: Pod'}, apply: {path: o.yaml, values: {Name: a}}, patch: {kind: Pod, name: a, patch: '{}'}]", pod)
	f.Fuzz(func(t *testing.T, scenario, other string) {
		bundled := fstest.MapFS{}
		for name, text := range everyFile() {
			bundled["f/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
		bundled["f/scenario.yaml"], bundled["f/o.yaml"] = &fstest.MapFile{Data: []byte(scenario)}, &fstest.MapFile{Data: []byte(other)}
		s, err := Load("f", Options{Bundled: bundled, Methods: testMethods(), Seed: 1, Set: []string{"V=a: b"}})
		if err != nil {
			if !strings.Contains(err.Error(), ".yaml") && !strings.HasPrefix(err.Error(), "--set V") {
				t.Fatalf("the error names no file and no flag: %v", err)
			}
			return
		}
		if _, err := s.Expanded().YAML(); err != nil {
			t.Fatal(err)
		}
		for _, step := range s.Steps {
			load, _ := step.Action.(steps.Load)
			for _, phase := range load {
				for _, entry := range phase.Bundle {
					objects, _ := entry.Render("n-1", 5)
					for _, object := range objects {
						same(t, entry.Basename+"-5", object.New().GetName())
					}
				}
			}
		}
	})
}
