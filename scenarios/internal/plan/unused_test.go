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
	only := func(text string) files { return files{"s.yaml": strict + text} }
	// An empty want is the control: nothing is to be said.
	for _, c := range []struct {
		files   files
		options Options
		want    string
	}{
		{only(nap), Options{Warnings: []string{"--masterip is ignored"}}, "--masterip"},
		{only(paced + nap), Options{}, "s.yaml:2: no phase uses the tuning set fast"},
		{files{"s.yaml": paced + nap}, Options{}, ""},
		{only("clusters: [{nodeImage: a}]\n" + nap), Options{}, "s.yaml:2: nodeImage has no effect, as the cluster is local"},
		{only("clusters: [{context: a, zones: 2}]\n" + nap), Options{}, "s.yaml:2: zones has no effect, as the cluster is existing"},
		{only("clusters: [{provider: kind, nodeImage: a}]\n" + nap), Options{Cluster: clusters.Spec{Kubeconfig: "k", Nodes: 5}}, ""},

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
