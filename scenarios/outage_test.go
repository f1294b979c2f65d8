package scenarios_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func loadMeasuring(t *testing.T, measurements, steps string) *scenarios.Scenario {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	text := "apiVersion: plimsoll/v1\nname: outage\nclusters: [{nodes: 1}]\nmeasurements: [" + measurements + "]\nsteps: [" + steps + "]\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	scenario, err := scenarios.Load(path, scenarios.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return scenario
}

func TestAnOutageThatTheRunCausedIsSeenBetweenTwoProbes(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	scenario := loadMeasuring(t, `{method: ClusterReadiness, params: {period: 1h, timeout: 1m}, expect: ["outage.max < 100ms"]},
  {method: APIAvailability, params: {pollFrequency: 1h, threshold: 100}}`,
		"fault: {type: stopComponent, component: apiserver, duration: 1s}")
	report, err := scenarios.Run(t.Context(), scenario, scenarios.RunOptions{})
	if err != nil || len(report.Measurements) != 2 {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, result := range report.Measurements {
		if result.Verdict != reports.Fail {
			t.Errorf("%s is %s: %s", result.Method, result.Verdict, result.Reason)
		}
	}
}
