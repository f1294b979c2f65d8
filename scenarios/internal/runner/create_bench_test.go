package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// BenchmarkCreatePod gives the allocations of one create, from template to reply, and the rate reached of 100/s. No scheduler takes the pods.
func BenchmarkCreatePod(b *testing.B) {
	cluster, dir := testcluster.Shared(b), b.TempDir()
	for name, text := range map[string]string{
		"pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {schedulerName: none, containers: [{name: c, image: registry.k8s.io/pause:3.10}]}}",
		"s.yaml":   "namespace: {deleteAutomanagedNamespaces: false}\ntuningSets: [{name: fast, qpsLoad: {qps: 100}}]\nsteps:\n" + phase(fmt.Sprint(b.N), "p", "pod.yaml", ""),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	scenario, err := scenarios.Load(filepath.Join(dir, "s.yaml"), scenarios.LoadOptions{})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	report, err := scenarios.Run(b.Context(), scenario, scenarios.RunOptions{Cluster: cluster, Provider: clusters.Options{CacheDir: dir}})
	if err != nil || report.Verdict != reports.Pass {
		b.Fatal(report, err)
	}
	b.ReportMetric(report.Steps[0].Rates[0].Achieved, "creates/s")
}
