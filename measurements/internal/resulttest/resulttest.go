// Package resulttest starts and gathers measurements on real clusters, and checks their results.
package resulttest

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// Start starts measurements in one environment, which the test's clean-up closes.
func Start(t testing.TB, config *rest.Config, measurements ...framework.Measurement) *framework.Env {
	t.Helper()
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(env.Close)
	for _, m := range measurements {
		if err := m.Start(t.Context(), env); err != nil {
			t.Fatal(err)
		}
	}
	return env
}

// Gather fails the test if there is no result.
func Gather(t testing.TB, m framework.Measurement) reports.Result {
	t.Helper()
	result, err := m.Gather(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// Check requires a verdict, and that each expectation passes.
func Check(t testing.TB, result reports.Result, verdict reports.Verdict, expectations ...string) {
	t.Helper()
	if result.Verdict != verdict {
		t.Errorf("verdict %s (%s), want %s", result.Verdict, result.Reason, verdict)
	}
	for _, line := range expectations {
		expectation, err := reports.ParseExpectation(line)
		if err != nil {
			t.Fatal(err)
		}
		if check := expectation.Check(result.Metrics); check.Verdict != reports.Pass {
			t.Error(check.Reason)
		}
	}
}

// Says requires each phrase in the result's reason or notes.
func Says(t testing.TB, result reports.Result, phrases ...string) {
	t.Helper()
	text := strings.Join(append([]string{result.Reason}, result.Notes...), "\n")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

// Text requires a metric to read so, range included. An empty want requires it to be absent.
func Text(t testing.TB, result reports.Result, name, want string) {
	t.Helper()
	var got string
	if m, ok := result.Metric(name); ok {
		got = m.Text()
	}
	if got != want {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// Declared requires the method to declare every metric of the result, in the same unit.
func Declared(t testing.TB, method framework.Method, result reports.Result) {
	t.Helper()
	for _, m := range result.Metrics {
		if info, ok := method.Metric(m.Name); !ok || info.Unit != m.Unit {
			t.Errorf("%s does not declare %s in %s", method.Name, m.Name, m.Unit)
		}
	}
}
