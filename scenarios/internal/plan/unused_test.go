package plan

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

const nap = "steps: [sleep: 1s]\n"

// calls is a file with a step for each measurement, from line 3 on.
func calls(head string, each ...string) files {
	return files{"s.yaml": head + "steps:\n- measurements: [{" + strings.Join(each, "}]\n- measurements: [{") + "}]\n"}
}

func TestWhatHasNoEffectIsWarnedOf(t *testing.T) {
	t.Parallel()
	const limited = strict + "steps: [sleep: {{DefaultParam .CL2_LIMIT \"1s\"}}]\n"
	only := func(text string) files { return files{"s.yaml": strict + text} }
	set := func(pairs ...string) Options { return Options{Set: pairs} }
	module := func(head, params string) files {
		return files{"s.yaml": head + "steps:\n- module: {path: m.yaml, params: {" + params + "}}", "m.yaml": "steps: [sleep: {{DefaultParam .Length \"1s\"}}]"}
	}
	filled := func(fill string) files {
		return files{"s.yaml": strict + paced + "steps:\n" + phase("1", fill), "o.yaml": pod}
	}
	script := func(text string) files { return only("steps:\n- exec: {command: " + text + "}") }
	// An empty want is the control: nothing is to be said.
	for _, c := range []struct {
		files   files
		options Options
		want    string
	}{
		{files{"s.yaml": limited, "overrides.yaml": "CL2_LIMIT: 2s"}, Options{}, ""},
		{files{"s.yaml": limited, "overrides.yaml": "\nCL2_LIMT: 2s"}, Options{}, `overrides.yaml:2: "CL2_LIMT" has no effect.*did you mean "CL2_LIMIT"`},
		{files{"s.yaml": limited, "overrides.yaml": "# pasted\n\ufeffCL2_LIMIT: 2s"}, Options{}, `overrides.yaml:2: "\\ufeffCL2_LIMIT" has no effect`},
		{files{"s.yaml": limited, "overrides.yaml": "Nodes: 9"}, Options{}, `overrides.yaml:1: .*use --nodes`},
		{files{"s.yaml": limited}, Options{Environ: []string{"CL2_LIMT=2s"}}, `\$CL2_LIMT has no effect`},
		{files{"s.yaml": limited}, Options{Environ: []string{"CL2_OTHER=2s"}}, ""},
		{files{"s.yaml": limited}, set("CL2_LIMIT=2s", "CL2_LIMIT=3s"), "given twice"},
		{files{"s.yaml": limited}, Options{Warnings: []string{"--masterip is ignored"}}, "--masterip"},
		{module(strict, "Length: 2s"), set("Length=3s"), "--set Length has no effect, as the scenario gives that variable a value of its own"},
		{module(strict, "Colour: red"), Options{}, `s.yaml:3: "Colour" has no effect, as .*m.yaml does not read it`},
		{module("", "Colour: red"), Options{}, ""},
		{module("", "Lengh: 2s"), Options{}, `s.yaml:2: "Lengh" has no effect.*did you mean "Length"`},
		{filled(""), Options{}, ""},
		{filled("Memory: 1Mi"), Options{}, `s.yaml:4: "Memory" has no effect`},
		{filled("Name: a"), Options{}, `s.yaml:4: "Name" has no effect, as the phase sets`},
		{filled(""), set("Name=a"), "--set Name has no effect"},
		{files{"s.yaml": strict + "steps: [apply: {path: d, values: {Name: a}}]", "d/o.yaml": pod}, Options{}, ""},
		{files{"s.yaml": strict + "steps: [apply: {path: d, values: {Name: a, Colour: b}}]", "d/o.yaml": pod}, Options{}, `s.yaml:2: "Colour" has no effect`},
		{only("steps: [apply: {values: {A: 1}, manifest: {apiVersion: v1, kind: Namespace, metadata: {name: a}}}]"), Options{}, `"A" has no effect, as an inline manifest`},

		{only("{{if .Chaos}}{{end}}" + nap), set("Chaos=off"), `s.yaml:2: the condition is the text "off", which counts as true`},
		{only("{{$c := .Chaos}}\n{{if and (not $c) true}}{{end}}" + nap), set("Chaos=No"), `s.yaml:3: the condition is the text "No"`},
		{only(`{{if eq .Chaos "off"}}{{end}}{{if and .Unset (not .Unset)}}{{end}}` + nap), set("Chaos=off"), ""},
		{only("{{if DefaultParam .Chaos false}}{{end}}" + nap), set("Chaos=flase"), "Chaos is a switch"},

		{only(paced + nap), Options{}, "s.yaml:2: no phase uses the tuning set fast"},
		{files{"s.yaml": paced + nap}, Options{}, ""},
		{only("namespace: {number: 0}\n" + nap), Options{}, "s.yaml:2: number is 0, so it takes its default of 1$"},
		{only("steps:\n- delete: {kind: Pod, name: a, timeout: }"), Options{}, "s.yaml:3: timeout is empty, so it takes its default of 5m$"},
		{only("clusters: [{nodeImage: a}]\n" + nap), Options{}, "s.yaml:2: nodeImage has no effect, as the cluster is local"},
		{only("clusters: [{context: a, zones: 2}]\n" + nap), Options{}, "s.yaml:2: zones has no effect, as the cluster is existing"},
		{only("clusters: [{provider: kind, nodeImage: a}]\n" + nap), Options{Cluster: clusters.Spec{Kubeconfig: "k", Nodes: 5}}, ""},

		{script(`"false\necho done"`), Options{}, "s.yaml:3: the command has several lines"},
		{script(`[bash, -c, "false\necho done"]`), Options{}, "s.yaml:3: the command has several lines"},
		{script(`"set -euo pipefail\nfalse\necho done"`), Options{}, ""},
		{script(`"# why\na \\\n b &&\n c |\n d\n"`), Options{}, ""},
		{script("a, env: {KUBECONFIG: k}"), Options{}, "s.yaml:3: KUBECONFIG has no effect"},

		{calls(strict, "method: Count, action: gather", "method: Count, action: gather"), Options{}, ""},
		{calls(strict, "method: Count, action: start", "method: Count", "method: Count, action: gather"), Options{}, ""},
	} {
		s, err := c.files.load(t, c.options)
		if err != nil {
			t.Errorf("%q: %v", c.files, err)
		} else if len(s.Warnings) != min(len(c.want), 1) || !regexp.MustCompile(c.want).MatchString(strings.Join(s.Warnings, "")) {
			t.Errorf("%q:\n got %q\nwant %s", c.files, s.Warnings, c.want)
		}
	}
}

func TestARuleThatCannotSeeItsStepsIsRefused(t *testing.T) {
	t.Parallel()
	const start, rule = "method: Count, identifier: rollout, action: start, params: {count: 2}", ", expect: valid > 0"
	for name, each := range map[string][]string{
		"misspelt":         {start, "method: Count, identifier: rolout, action: gather" + rule},
		"no identifier":    {start, "method: Count, action: gather" + rule},
		"renamed":          {start, "method: Count, identifier: upgrade, action: gather, params: {count: 2}" + rule},
		"no action":        {start, "method: Count, identifier: rollout" + rule},
		"other cluster":    {start, "method: Count, identifier: rollout, cluster: b, action: gather" + rule},
		"misspelt, second": {start, "method: Count, identifier: rollout, action: gather", "method: Count, identifier: rolout, action: gather" + rule},
		"on a stop":        {"method: Latency, action: start", "method: Latency, action: stop" + rule},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			const two = "clusters: [{name: a}, {name: b}]\n"
			said := MatchRegexp(`s.yaml:\d: .*(measured afresh.*identifier: rollout and cluster: a|never checked at stop)`)
			_, err := calls(strict+two, each...).load(t, Options{})
			g.Expect(err).To(MatchError(said))
			_, err = calls(two, each...).load(t, Options{})
			g.Expect(err).To(MatchError(said))
		})
	}
	calls(strict, start, "method: Count, identifier: other, action: gather, params: {count: 3}").mustLoad(t, Options{})
}

func TestARuleOnALaterStartReachesTheGather(t *testing.T) {
	t.Parallel()
	s := calls(strict, "method: Timer, action: start", "method: Timer, action: start, expect: valid > 0", "method: Timer, action: gather").mustLoad(t, Options{})
	NewWithT(t).Expect(s.Steps[2].Calls[0].Expect).To(HaveLen(1))
}

func TestASwitchTakesEveryWordForOff(t *testing.T) {
	t.Parallel()
	const text = "name: {{if DefaultParam .Chaos true}}with{{else}}without{{end}} {{.Country}}\n" + nap
	for word, want := range map[string]string{"off": "without", "NO": "without", "false": "without", "0": "without", "on": "with", "yes": "with"} {
		s := files{"s.yaml": strict + text}.mustLoad(t, Options{Set: []string{"Chaos=" + word, "Country=no"}})
		same(t, []any{want + " no", 0}, []any{s.Name, len(s.Warnings)})
	}
	s := files{
		"s.yaml": strict + "steps: [module: {path: m.yaml, params: {Chaos: off}}]",
		"m.yaml": "steps: [sleep: {{if DefaultParam .Chaos true}}1s{{else}}2s{{end}}]",
	}.mustLoad(t, Options{})
	same(t, "sleep 2s", s.Steps[0].Name)
}
