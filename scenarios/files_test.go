package scenarios

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAConstraintThatIsLostGetsAWarning(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"kube-apiserver: {cpuConstraint: 1}": "",
		"":                                   "limits.yaml is empty",
		"kube-apiserver:\n  cpuConstraint: 1\n  memoryConstraint:": "limits.yaml:3: memoryConstraint has no value",
	} {
		dir := t.TempDir()
		writeDocFile(t, filepath.Join(dir, "limits.yaml"), text)
		scenario, err := loadExample(t, dir, "measurements: [{method: ResourceUsageSummary, params: {resourceConstraints: limits.yaml}}]\nsteps: [sleep: 1s]")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(scenario.Warnings(), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: the warnings are %q", text, got)
		}
	}
}

func TestAMonitorsFileMayEndInCapitals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeDocFile(t, filepath.Join(dir, "a.YAML"), "{kind: PodMonitor, metadata: {name: a}, spec: {podMetricsEndpoints: [port: web]}}")
	if scenario, err := Load("smoke", LoadOptions{Monitors: dir}); err != nil || len(scenario.plan.Monitors) != 1 {
		t.Errorf("the monitor was not read: %v", err)
	}
}
