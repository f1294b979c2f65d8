package compare_test

import (
	"os"
	"path/filepath"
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
		{`rules: [{metric: "x{verb=L*}", floor: 500ms}]`, list, 1.4, reports.Pass, ""},
		{`rules: [{metric: x, tolerance: 10%}]`, neutral, 500, reports.Fail, "x of pods regressed"},
		{`rules: [{metric: x}]`, neutral, 500, reports.Fail, "x of pods regressed"},
		{`rules: [{metric: x}]`, exact, 2, reports.Fail, "x of pods regressed"},
		{`rules: [{metric: availability, accept: 0.98}]`, availability, 0.985, reports.Pass, "accepted"},
		{`rules: [{metric: availability, accept: 0.98}]`, availability, 0.5, reports.Fail, ""},
		{`rules: [{metric: "*", accept: 98%}]`, availability, 0.5, reports.Fail, ""},
		{`rules: [{metric: x, ignore: false}]`, neutral, 500, reports.Fail, "x of pods regressed"},
		{`rules: [{metric: "x*", better: lower}]`, neutral, 500, reports.Fail, "x of pods regressed"},
		{`rules: [{metric: x, better: higher}]`, neutral, 500, reports.Pass, "improved"},
		{`rules: [{metric: "*", tolerance: 10%}]`, neutral, 500, reports.Pass, "informational"},
		{`rules: [{metric: "*", ignore: true}, {metric: x, ignore: false}]`, latency, 9, reports.Fail, ""},
		{`rules: [{measurement: PodStartup*, ignore: true}]`, latency, 9, reports.Pass, "ignores every gated metric"},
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
			wantVerdict(t, run(t, runs(c.like, 1, 1, 1, 1), runs(c.like, c.next, c.next, c.next, c.next), compare.Options{Policy: policy}), c.want, c.words)
		})
	}
}

func TestARuleGatesWhatOnlyTheNewRunsHave(t *testing.T) {
	reason := map[string]string{"reason": "timeout"}
	for _, c := range []struct {
		like  reports.Metric
		want  reports.Verdict
		words string
	}{
		{reports.Metric{Name: "errors.increase", Unit: reports.Count}, reports.Fail, "regressed from 0 to 500"},
		{reports.Metric{Name: "errors.increase", Unit: reports.Count, Labels: reason}, reports.Fail, "regressed from 0 to 500"},
		{reports.Metric{Name: "lost_seconds.increase", Unit: reports.Seconds}, reports.Fail, "regressed from 0s"},
		{reports.Metric{Name: "depth.max", Unit: reports.Count}, reports.Inconclusive, "no base run has measured it"},
		{reports.Metric{Name: "wait.p99", Unit: reports.Seconds, Labels: reason}, reports.Inconclusive, "no base run has measured it"},
	} {
		base, next := runs(c.like, absent, absent, absent, absent), runs(c.like, 500, 500, 500, 500)
		policy := compare.Policy{Rules: []compare.Rule{{Metric: c.like.Name}}}
		wantVerdict(t, run(t, base, next, compare.Options{Policy: policy}), c.want, c.words)
		wantVerdict(t, decide(t, base, next, policy), c.want, c.words)
		wantVerdict(t, run(t, base, next, compare.Options{}), reports.Pass)
	}
}

func TestARuleThatAppliesToNothingIsAnError(t *testing.T) {
	for _, c := range []struct {
		rule string
		like reports.Metric
		want string
	}{
		{`{metric: z, tolerance: 50%}`, latency, "matches no metric"},
		{`{metric: z, ignore: true}`, latency, "matches no metric"},
		{`{measurement: other, metric: x, ignore: true}`, latency, "matches no metric"},
		{`{metric: "x{verb=GET}", floor: 1s}`, latency, "matches no metric"},
		{`{metric: x, floor: 5}`, latency, "x is in seconds"},
		{`{metric: availability, accept: 98%}`, availability, "as a fraction"},
		{`{metric: x, better: lower}`, rate, "higher is better"},
		{`{metric: x, tolerance: 50%}`, exact, "use accept"},
		{`{metric: "x*", tolerance: 50%}`, neutral, "x is neutral"},
	} {
		policy, err := readPolicy(t, "rules:\n- "+c.rule)
		if err != nil {
			t.Fatal(err)
		}
		same := runs(c.like, 1)
		_, compareErr := compare.Runs(same, same, compare.Options{Policy: policy})
		_, trendErr := compare.Trends(same, compare.TrendOptions{Policy: policy})
		for _, err := range []error{compareErr, trendErr} {
			if err == nil || !strings.Contains(err.Error(), "policy.yaml:2") || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", c.rule, err, c.want)
			}
		}
		// A failure may be why the metric is missing, and must not be reported as bad input.
		failed := runs(c.like, 1)
		failed[0].Verdict = reports.Fail
		wantVerdict(t, run(t, same, failed, compare.Options{Policy: policy}), reports.Fail, c.want)
	}
}

func TestBadPoliciesNameFileLineAndCause(t *testing.T) {
	for text, want := range map[string][]string{
		"rules:\n- metric: x\n  tolerances: 5%":            {"policy.yaml:3", "tolerance"},
		"rules:\n- metric: x\n  floor: soon":               {"policy.yaml:3", "not a number"},
		"rules:\n- metric: x\n  tolerance: -5%":            {"policy.yaml:3", "negative"},
		"\ntolerance: 10":                                  {"policy.yaml:2", "not a percentage"},
		"rules:\n- {metric: x, floor: 1s}\n- metric: x*":   {"policy.yaml:3", "does nothing"},
		"rules:\n- {metric: x, better: less}":              {"policy.yaml:2", "lower or higher"},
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
	got, err := readPolicy(t, "\ufeff---\r\n# known\r\nrules:\r\n- {metric: a, accept: &n \"3\"}\r\n- {metric: b, accept: *n}\r\n")
	if err != nil || len(got.Rules) != 2 || got.Rules[1].Metric != "b" || got.Rules[1].Accept != "3" {
		t.Errorf("got %+v, %v", got, err)
	}
}
