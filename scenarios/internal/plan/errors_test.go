package plan

import (
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

func TestMistakesAreNamedWithFileAndLine(t *testing.T) {
	t.Parallel()
	step := func(text string) files { return files{"s.yaml": strict + "steps:\n- " + text} } // on line 3
	top := func(text string) files { return files{"s.yaml": strict + text + "\nsteps: [sleep: 1s]"} }
	object := func(text string) files {
		return files{"s.yaml": strict + paced + "steps:\n" + phase("3", ""), "o.yaml": text}
	}
	manifest := func(text string) files {
		return files{"s.yaml": strict + "steps: [apply: {path: m.yaml}]", "m.yaml": text}
	}
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{"s.yaml": ""}, `s.yaml:1: the scenario has no steps`},
		{files{"s.yaml": "apiVersion: apps/v1"}, `s.yaml:1: apiVersion is "apps/v1"`},
		{top("namr: a"), `s.yaml:2: unknown key "namr"; did you mean "name"`},
		{top("name: a\nname: b"), `s.yaml:3: duplicate key`},
		{top("name: {{.NAME}}"), `s.yaml:2: {{.NAME}} has no value`},
		{top("{{range Loop 50}}\n# filler\n{{end}}\nname: {{DivideInt 1 0}}"), `s.yaml:5: .*division by zero`},
		{top("{{range Loop 50}}\n# filler\n{{end}}\nnamespace: {number: x}"), `s.yaml:5: number: "x" is not a number`},
		{top("namespace: {prefix: Shop}"), `s.yaml:2: namespace "Shop-1" is not valid`},
		{top("namespace: {number: 1000000}"), `s.yaml:2: .*limit`},
		{top("requires: [realNodes]"), `s.yaml:2: .*requires realNodes`},
		{top("clusters: [{provider: knid}]"), `s.yaml:2: unknown provider "knid"; did you mean "kind"`},
		{top("clusters: [{name: a}, {name: a}]"), `s.yaml:2: two clusters`},
		{top("clusters: [{provider: existing}]"), `s.yaml:2: .*give its kubeconfig`},
		{top("tuningSets: [{name: a}]"), `s.yaml:2: .*exactly one of qpsLoad`},
		{top("chaosMonkey: {nodeFailure: {failureRate: 2, interval: 1s}}"), `s.yaml:2: .*failureRate`},
		{top("measurements: [{method: Count}, {method: Count}]"), `s.yaml:2: Count is here twice`},
		{top("measurements: [{method: Count, action: start}]"), `s.yaml:2: .*takes no action`},
		{step("sleep: 15"), `s.yaml:3: sleep: the duration 15 has no unit`},
		{step("name: idle"), `s.yaml:3: the step does nothing`},
		{step("{sleep: 1s, exec: {command: a}}"), `s.yaml:3: the step has both exec and sleep`},
		{step("sleep: 1s\n  cluster: mian"), `s.yaml:4: unknown cluster "mian"; did you mean "main"`},
		{step("measurements:\n  - identifier: a\n    method: Latncy"), `s.yaml:5: unknown method "Latncy"; did you mean "Latency"`},
		{step("measurements:\n  - method: Count\n    params:\n      timeuot: 1s"), `s.yaml:6: unknown key "timeuot"; did you mean "timeout"`},
		{step("measurements: [{method: Count, params: {count: -1}}]"), `s.yaml:3: Count: count is negative`},
		{step("measurements:\n  - method: Latency\n    expect:\n    - lag.p98 < 1s"), `s.yaml:6: Latency has no metric "lag.p98"; did you mean`},
		{step("measurements: [{method: Latency, expect: lag.p99 < 5}]"), `s.yaml:3: .*no unit`},
		{step("measurements: [{method: Count, expect: [valid = 5]}]"), `s.yaml:3: .*is not one of`},
		{step("measurements: [{method: Latency, params: {action: gather}}]"), `s.yaml:3: gather of Latency, which no earlier step has started`},
		{step("measurements: [{method: Latency, action: stary}]"), `s.yaml:3: .*did you mean "start"`},
		{step("measurements: [{method: Count, action: start}]\n- measurements: [{method: Count, action: gather, params: {count: 1}}]"), `s.yaml:4: Count reads count only at start`},
		{step("scale: {kind: Deployment, name: a}"), `s.yaml:3: scale needs replicas`},
		{step("delete: {kind: Pod}"), `s.yaml:3: .*either name or labelSelector`},
		{step("delete: {kind: Pod, labelSelector: ' '}"), `s.yaml:3: .*would match everything`},
		{step("patch: {kind: Deployment, name: a, patch: {spec: {replcas: 1}}}"), `s.yaml:3: unknown key "replcas"`},
		{step("exec: {command: []}"), `s.yaml:3: exec needs a command`},
		{step("fault: {type: stopNodez, count: 1}"), `s.yaml:3: .*stopNodez`},
		{step("process:\n    name: a\n    command: [bin/absent]"), `s.yaml:5: process a cannot run .*bin/absent: no such file`},
		{step("exec: {command: make}\n- process: {name: a, command: [no-such-program]}"), `s.yaml:4: process a cannot run no-such-program`},
		{step("process: {name: a, command: [sh]}\n- process: {name: a, command: [sh]}"), `s.yaml:4: two processes`},
		{step("process: {name: a, command: [sh, $(PORT_WEB)]}"), `s.yaml:3: .*add web to ports`},
		{step("process: {name: web, command: [sh]}\n- fault: {type: killProcess, process: wbe}"), `s.yaml:4: no earlier process step starts "wbe"`},
		{step("process: {name: a, command: [sh]}\n- fault: {type: pauseProcess, process: a, replica: 1}"), `s.yaml:4: replica is 1, but process a has 1`},
		{top("clusters: [{nodeGroups: [{name: gpu, taints: [a]}]}]"), `s.yaml:2: cluster main: node group "gpu": taint`},
		{step("leases: {name: a}"), `s.yaml:3: give count`},
		{step("apply:\n    path: absent.yaml"), `s.yaml:4: manifest .*absent.yaml: `},
		{step("apply:\n    manifest: |\n      apiVersion: v1\n      kind: Pod\n      metdata: {}\n"), `s.yaml:7: unknown key "metdata"`},
		{step("module:\n    path: absent.yaml"), `s.yaml:4: module .*absent.yaml: `},
		{step("module: {path: s.yaml}"), `s.yaml:3: module cycle`},
		{step("module: {path: s.yaml, params: {N: {{AddInt (DefaultParam .N 0) 1}}}}"), `s.yaml:3: modules nest deeper`},
		{files{"s.yaml": "steps:\n{{range 90}}\n- module: {path: m.yaml}{{end}}", "m.yaml": "steps:\n{{range 200}}\n- sleep: 1s{{end}}"}, `m.yaml:3: .*limit of 10000 steps`},
		{files{"s.yaml": "steps:\n{{range 90}}\n- module: {path: m.yaml}{{end}}", "m.yaml": "a: &a [{{range 99}}a,{{end}}]\nb: [{{range 99}}*a,{{end}}]"}, `m.yaml:\d: .*limit of 200000 keys`},
		{files{"s.yaml": "steps:\n" + phase("1", "")}, `s.yaml:2: unknown tuning set "fast"`},
		{files{"s.yaml": paced + "steps:\n" + phase("1", "")}, `s.yaml:3: object template .*o.yaml: `},
		{files{"s.yaml": paced + "steps:\n" + phase("99999999999", "")}, `s.yaml:3: .*limit of 10000000 objects`},
		{files{"s.yaml": strings.Replace(paced, "5", "0", 1) + "steps:\n" + phase("1", "")}, `s.yaml:1: .*qps must be above zero`},
		{object(pod + "  hostNetwrk: true"), `o.yaml:6: unknown key "hostNetwrk"; did you mean "hostNetwork".*s.yaml:4`},
		{object(pod + "  priority: {{DivideInt 1 (SubtractInt .Index 2)}}"), `o.yaml:6: .*division by zero`},
		{object(pod + "  nodeName: {{.Node}}"), `o.yaml:6: {{.Node}} has no value`},
		{object(pod + "---\n" + pod), `o.yaml:7: .*second Pod`},
		{manifest("# nothing"), `s.yaml:2: there are no objects`},
		{manifest("kind: Pod"), `m.yaml:1: .*apiVersion`},
		{manifest("apiVersion: v1\nkind: Pod"), `m.yaml:1: the Pod has no metadata.name`},
		{manifest("apiVersion: v1\nkind: Deployment"), `m.yaml:2: .*its apiVersion is apps/v1`},
		{manifest("apiVersion: x.io/v1\nkind: Cactus\nmetadata: {name: a, lables: {}}"), `m.yaml:3: unknown key "lables"`},
		{manifest(pod), `m.yaml:3: .*give the step values`},
	} {
		if _, err := c.files.load(t, Options{}); err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
			t.Errorf("%q:\n got %v\nwant %s", c.files, err, c.want)
		}
	}
}

func TestALaxFileWarnsWhereAStrictOneFails(t *testing.T) {
	t.Parallel()
	s := files{
		"s.yaml": "owner: a\nname: b\n\nnamespace: {deleteStaleNamespaces: yes}\n" + paced + "steps:\n" + phase("1", "") +
			"- Measurements: [{Method: Latency, Params: {action: start, colour: red}}]\n- measurements: [{method: Latency, identifier: b, action: stop}]",
		"o.yaml": pod + "  sparkle: true",
	}.mustLoad(t, Options{SkipSteps: []string{"nap"}})
	all := strings.Join(s.Warnings, "\n")
	for _, want := range []string{
		`s.yaml:1: unknown key "owner"`, "s.yaml:4: deleteStaleNamespaces is ignored", `s.yaml:8: unknown key "colour"`,
		"s.yaml:8: Latency is started, but no step gathers it", `o.yaml:6: PodSpec has no key "sparkle"`,
		"s.yaml:9: stop of Latency b is left out", "--skip-steps nap matches no step",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("no warning %q in:\n%s", want, all)
		}
	}
	if s.Strict || s.Name != "b" || len(s.Steps) != 2 {
		t.Errorf("strict is %v, the name %q, and there are %d steps", s.Strict, s.Name, len(s.Steps))
	}
}

func TestFlagsCanMeetARequirement(t *testing.T) {
	t.Parallel()
	s := files{"s.yaml": "requires: [realNodes]\nclusters: [{kubeconfig: k, zones: 2}]\nsteps: [sleep: 1s]"}.
		mustLoad(t, Options{Cluster: clusters.Spec{Provider: clusters.Kind}})
	if got := s.Clusters[0]; got.Provider != clusters.Kind || got.Kubeconfig != "" || got.Zones != 2 {
		t.Errorf("the cluster is %+v", got)
	}
}

func TestAValueCannotBecomeShellOrManifestText(t *testing.T) {
	t.Parallel()
	value := Options{Set: []string{"V=a; b\nkind: Secret"}}
	if _, err := (files{"s.yaml": "steps:\n- exec: {command: 'echo {{.V}}'}"}).load(t, value); err == nil || !strings.Contains(err.Error(), "s.yaml:2: a value from outside") {
		t.Errorf("a line for the shell gave %v", err)
	}
	s := files{"s.yaml": `steps:
- exec: {command: [echo, {{.V}}]}
- apply:
    manifest: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: a}
      data:
        v: {{.V}}
`}.mustLoad(t, value)
	if got := s.Steps[0].Action.(*steps.Exec).Command; len(got) != 2 || got[1] != "a; b\nkind: Secret" {
		t.Errorf("the command is %q", got)
	}
	if got := string(s.Steps[1].Action.(*steps.Applying).Objects[0].JSON()); got != `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"v":"a; b\nkind: Secret"}}` {
		t.Errorf("the manifest is %s", got)
	}
}
