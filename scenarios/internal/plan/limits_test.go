package plan

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
)

func TestNoSlipLosesALimit(t *testing.T) {
	t.Parallel()
	const start, gather = "method: Count, action: start", "method: Count, action: gather"
	for want, each := range map[string][]string{
		"s.yaml:\\d: count has no value":          {"method: Count, params: {count: }"},
		"count has no effect, as Count was start": {start, start + ", params: {count: 2}", gather},
		"threshold has no value":                  {"method: Cloud, params: {threshold: }"},
		"s.yaml:\\d: threshold has no value":      {"method: Cloud, params: {queries: [{threshold: }]}"},
		"Count reads count only at start":         {start, gather + ", params: {count: 2}"},
		"expect is never checked at stop":         {"method: Latency, action: start", "method: Latency, action: stop, expect: valid > 0"},
		"action is start here, but gather":        {start + ", params: {action: gather}"},
		"which no earlier step has started":       {"method: Timer, action: gather, params: {count: 2}"},
	} {
		for _, head := range []string{strict, ""} {
			_, err := calls(head, each...).load(t, Options{})
			NewWithT(t).Expect(err).To(MatchError(MatchRegexp(want)), head)
		}
	}
}

func TestOnlyAClusterLoader2ConfigTurnsALimitOffWithZero(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const zero = "method: Count, params: {count: 0}"
	_, err := calls(strict, zero).load(t, Options{})
	g.Expect(err).To(MatchError(ContainSubstring("s.yaml:3: count is 0")))
	g.Expect(calls("", zero).mustLoad(t, Options{}).Claims).To(BeEmpty())
}

func TestAMeasurementWithALimitIsGatheredInEveryFile(t *testing.T) {
	t.Parallel()
	s := calls("", "method: Count, action: start, params: {count: 2}").mustLoad(t, Options{})
	NewWithT(t).Expect(s.FinalGathers).To(ConsistOf(HaveField("Limits()", ConsistOf(HaveField("Claim.What", "Count: count 2")))))
}

type switchedConfig struct {
	Threshold int  `json:"threshold" limit:"true"`
	Enforce   bool `json:"enforce" limit:"switch"`
}

func (c switchedConfig) Needs() framework.Needs { return framework.Needs{LimitsOff: !c.Enforce} }

type switched struct{ fold.Fold[switchedConfig] }

func TestAStrictFileEnforcesTheLimitsThatItWrites(t *testing.T) {
	t.Parallel()
	options := Options{Methods: []framework.Method{fold.Define[switchedConfig](framework.Method{Name: "Switched"}, func() switched { return switched{} })}}
	for _, c := range []struct {
		head, params string
		enforced     bool
	}{
		{strict, "threshold: 1", true},
		{strict, "threshold: 1, enforce: false", false},
		{strict, "", false},
		{"", "threshold: 1", false},
	} {
		s, err := Load(calls(c.head, "method: Switched, params: {"+c.params+"}").write(t)+"/s.yaml", options)
		if err != nil {
			t.Fatal(err)
		}
		config := s.Steps[0].Calls[0].Params.Config().(*switchedConfig)
		same(t, []bool{c.enforced, c.enforced}, []bool{config.Enforce, len(s.Claims) == 1})
	}
}

func TestASettingThatCouldChangeTheVerdictMustHaveAnEffect(t *testing.T) {
	t.Parallel()
	strictFile := func(text string) files { return files{"s.yaml": strict + text} }
	for _, c := range []struct {
		files   files
		options Options
		want    string
	}{
		{files{"s.yaml": "apiVersion:\n" + nap}, Options{}, `s.yaml:1: apiVersion is ""`},
		{files{"s.yaml": "steps: [module: {path: m.yaml}]", "m.yaml": strict + nap}, Options{}, "m.yaml:1: apiVersion has no effect"},
		{strictFile("chaosMonkey: {excludedNodes: {a: {}}}\n" + nap), Options{}, "s.yaml:2: excludedNodes has no effect"},
		{strictFile("namespace: {number: 2}\nautomanagedNamespaces: 5\n" + nap), Options{}, "s.yaml:3: automanagedNamespaces has no effect"},
		{strictFile(nap), Options{Cluster: clusters.Spec{SimulatedNodes: 5}}, "^simulatedNodes has no effect"},
		{calls(strict, "method: Count, identifier: web, action: gather", "method: Count, identifier: wb, action: gather"), Options{}, `s.yaml:4: no earlier step starts Count wb.*did you mean "web"`},
		{calls(strict, "method: Wait, action: start"), Options{}, "s.yaml:3: Wait takes no action"},
		{calls(strict, "method: Count, action: start", "method: Count, action: start, params: {action: gather}"), Options{}, "s.yaml:4: action is start here"},
		{calls(strict, "method: Count, action: start", "method: Count, action: start, params: {count: 2}", "method: Count, action: gather"), Options{}, "s.yaml:4: count has no effect"},
	} {
		_, err := c.files.load(t, c.options)
		NewWithT(t).Expect(err).To(MatchError(MatchRegexp(c.want)))
	}
}
