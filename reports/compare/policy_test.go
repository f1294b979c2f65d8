package compare_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
)

func readPolicy(t *testing.T, text string) (compare.Policy, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return compare.ReadPolicy(path)
}

func TestPolicies(t *testing.T) {
	list := latency
	list.Labels = map[string]string{"verb": "LIST"}
	for _, c := range []struct {
		policy string
		like   reports.Metric
		next   float64 // the base is 1
		want   reports.Verdict
		words  string
	}{
		{`tolerance: 50%`, latency, 1.4, reports.Pass, ""},
		{`tolerance: 0`, latency, 1.05, reports.Fail, "tolerance of 0%"},
		{`tolerance: 200%`, exact, 2, reports.Fail, "no tolerance"},
		{`rules: [{metric: "x*", tolerance: 50%}]`, latency, 1.4, reports.Pass, ""},
		{`rules: [{metric: "*", tolerance: 50%}, {metric: x, tolerance: 20%}]`, latency, 1.4, reports.Fail, "tolerance of 20%"},
		{`rules: [{metric: z, tolerance: 50%}]`, latency, 1.4, reports.Fail, "Rule 1 of the policy (z) matches no metric"},
		{`rules: [{metric: z, tolerance: 50%}]`, latency, 1, reports.Pass, "matches no metric"},
		{`rules: [{metric: z, tolerance: 1%}]`, latency, 1.05, reports.Inconclusive, "Rule 1 of the policy (z) matches no metric"},
		{`rules: [{metric: z, floor: 1ms}]`, latency, 1, reports.Inconclusive, "matches no metric"},
		{`rules: [{metric: "*", tolerance: 50%}, {metric: z, tolerance: 20%}]`, latency, 1.4, reports.Inconclusive, "Rule 2"},
		{`rules: [{metric: "x{verb=L*}", floor: 500ms}]`, list, 1.4, reports.Pass, ""},
		{`rules: [{metric: "x{verb=GET}", floor: 500ms}]`, list, 1.4, reports.Fail, ""},
		{`rules: [{metric: x, floor: 5}]`, latency, 1.4, reports.Fail, "x is in seconds"},
		{`rules: [{measurement: PodStartup*, ignore: true}]`, latency, 9, reports.Pass, "ignored"},
		{`rules: [{measurement: other, metric: x, ignore: true}]`, latency, 9, reports.Fail, ""},
		{`rules: [{metric: x, ignore: true}]`, latency, absent, reports.Pass, "ignored"},
		{`rules: [{metric: "*", ignore: true}, {metric: x, tolerance: 10%}]`, latency, 9, reports.Fail, ""},
		{`rules: [{metric: x, accept: 40%, reason: new webhook}]`, latency, 1.4, reports.Pass, "accepted up to 40%: new webhook"},
		{`rules: [{metric: x, accept: 40%}]`, latency, 1.5, reports.Fail, "beyond the accepted 40%"},
		{`rules: [{metric: x, accept: 40%}]`, latency, absent, reports.Inconclusive, "vanished"},
		{`rules: [{metric: x, accept: 2s}]`, latency, 2, reports.Pass, "accepted"},
		{`rules: [{metric: x, accept: 2s}]`, latency, 2.1, reports.Fail, ""},
		{`rules: [{metric: x, accept: 2}]`, exact, 2, reports.Pass, "accepted"},
		{`rules: [{metric: x, accept: 0.5/s}]`, rate, 0.6, reports.Pass, "accepted"},
		{`rules: [{metric: x, accept: 0.5/s}]`, rate, 0.4, reports.Fail, ""},
	} {
		t.Run(c.policy, func(t *testing.T) {
			policy, err := readPolicy(t, c.policy)
			if err != nil {
				t.Fatal(err)
			}
			wantVerdict(t, run(t, runs(c.like, 1), runs(c.like, c.next), compare.Options{Policy: policy}), c.want, c.words)
		})
	}
}

func TestBadPoliciesNameFileLineAndCause(t *testing.T) {
	for text, want := range map[string][]string{
		"rules:\n- metric: x\n  tolerances: 5%":            {"policy.yaml:3", "tolerance"},
		"rules:\n- metric: x\n  floor: soon":               {"policy.yaml:3", "not a number"},
		"rules:\n- metric: x\n  tolerance: -5%":            {"policy.yaml:3", "negative"},
		"\ntolerance: 10":                                  {"policy.yaml:2", "not a percentage"},
		"rules:\n- {metric: x, floor: 1s}\n- metric: x":    {"policy.yaml:3", "does nothing"},
		"rules:\n- ignore: true":                           {"policy.yaml:2", "names no metric"},
		"rules:\n- {metric: 'x{a', ignore: true}":          {"policy.yaml:2", "NAME{key=value}"},
		"rules:\n- {metric: x, ignore: true, accept: 10%}": {"policy.yaml:2", "an ignored metric"},
	} {
		_, err := readPolicy(t, text)
		for _, word := range want {
			if err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("%q: got %v, want %q", text, err, word)
			}
		}
	}
}

func TestAPolicyReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := compare.Policy{Rules: []compare.Rule{{Metric: "a", Accept: "3"}, {Metric: "b", Accept: "3"}}}
	got, err := readPolicy(t, "\ufeff---\r\n# known\r\nrules:\r\n- {metric: a, accept: &n \"3\"}\r\n- {metric: b, accept: *n}\r\n")
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
