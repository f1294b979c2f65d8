package scenarios

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAConstraintThatIsLostIsRefused(t *testing.T) {
	t.Parallel()
	const measure = "apiVersion: plimsoll/v1\nmeasurements: [{method: ResourceUsageSummary, params: {resourceConstraints: limits.yaml}}]"
	for text, want := range map[string]string{
		"kube-apiserver: {cpuConstraint: 1}": "",
		"":                                   "limits.yaml is empty",
		"kube-apiserver:\n  cpuConstraint: 1\n  memoryConstraint:": "limits.yaml:3: memoryConstraint has no value",
	} {
		dir := t.TempDir()
		writeDocFile(t, filepath.Join(dir, "limits.yaml"), text)
		writeDocFile(t, filepath.Join(dir, "s.yaml"), measure)
		_, err := Load(filepath.Join(dir, "s.yaml"), LoadOptions{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestANestedLimitWithNoValueIsRefused(t *testing.T) {
	t.Parallel()
	for key, measurement := range map[string]string{
		"threshold":        "{method: GenericPrometheusQuery, params: {action: start, queries: [{name: peak, query: up, threshold: }]}}",
		"requireSamples":   "{method: GenericPrometheusQuery, params: {action: start, queries: [{name: peak, query: up, requireSamples: }]}}",
		"lowerBound":       "{method: GenericPrometheusQuery, params: {action: start, queries: [{name: peak, query: up, lowerBound: }]}}",
		"Threshold":        "{method: APIResponsiveness, params: {action: start, thresholds: [{verb: GET, resource: pods, Threshold: }]}}",
		"memoryConstraint": "{method: TestMetrics, params: {action: start, constraints: {kube-apiserver: {memoryConstraint: }}}}",
		"cpuConstraint":    "{method: ResourceUsageSummary, params: {action: start, constraints: {kube-apiserver: {cpuConstraint: }}}}",
	} {
		for _, head := range []string{"apiVersion: plimsoll/v1", "name: lax"} {
			path := filepath.Join(t.TempDir(), "s.yaml")
			writeDocFile(t, path, head+"\nsteps: [measurements: ["+measurement+"]]")
			_, err := Load(path, LoadOptions{})
			if err == nil || !strings.Contains(err.Error(), "s.yaml:2: "+key+" has no value") {
				t.Errorf("%s, %s: got %v", head, key, err)
			}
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
