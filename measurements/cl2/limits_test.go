package cl2

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestASkippedPartNamesItsLimit(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ method, params, unjudged string }{
		{systemPodsName, "systemPodMetricsEnabled: true", ""},
		{systemPodsName, "systemPodMetricsEnabled: true, enableRestartCountCheck: true", "container_restarts"},
		{oomsName, "clusterOOMsTrackerEnabled: true, clusterOOMsFailureEnabled: false", ""},
		{oomsName, "clusterOOMsTrackerEnabled: true", "ooms"},
		{"ContainerRestarts", "", ""},
		{"ContainerRestarts", "enableViolations: true", "container_restarts"},
	} {
		result := beginOn(t, frameworktest.New(t), test.method, test.params).gives(reports.Skipped, "", nil)
		if part, _ := result.UnjudgedPart(); part.Metric != test.unjudged {
			t.Errorf("%s {%s} left %q unjudged, want %q", test.method, test.params, part.Metric, test.unjudged)
		}
	}
}

func TestACheckWithNoCountLosesItsLimit(t *testing.T) {
	t.Parallel()
	for params, lost := range map[string]bool{
		"enableRestartCountCheck: true":                                 true,
		"enableRestartCountCheck: true, systemPodMetricsEnabled: false": false,
		"": false,
	} {
		for _, name := range []string{systemPodsName, testMetricsName} {
			bound, err := methodNamed(name).Bind(fromYAML(params))
			check(t, err)
			got := slices.ContainsFunc(bound.Needs().Skips, func(skip framework.Skip) bool { return skip.HasLimit })
			if got != lost {
				t.Errorf("%s {%s} skips a limit: %t, want %t", name, params, got, lost)
			}
		}
	}
}

func TestARestartLimitOnNoContainer(t *testing.T) {
	t.Parallel()
	const on = "systemPodMetricsEnabled: true, enableRestartCountCheck: true, restartCountThresholdOverrides: "
	c := frameworktest.New(t)
	status := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "dns"}}}
	c.Apply(&corev1.Pod{ObjectMeta: named("kube-system", "dns-1"), Status: status})
	beginOn(t, c, systemPodsName, on+`"{default: 9, dnss: 0}"`).gives(reports.Inconclusive, "limit on dnss", nil)
	beginOn(t, c, systemPodsName, on+`"{other: 5}"`).gives(reports.Pass, "", nil)
}

func TestARangeOfNodesOnAnEmptySelection(t *testing.T) {
	t.Parallel()
	c := frameworktest.New(t)
	const none = "labelSelector: pool=none, minDesiredNodeCount: 0, maxDesiredNodeCount: "
	beginOn(t, c, nodesName, none+"3").gives(reports.Inconclusive, "nothing was selected", nil)
	beginOn(t, c, nodesName, none+"0").gives(reports.Pass, "", nil)
}

func TestAManagedPrometheusIsNeverSkipped(t *testing.T) {
	t.Parallel()
	const params = "prometheusClient: managed, queries: [{name: q, query: up, threshold: 1}]"
	querying(t, "", params+", enableViolations: true").gives(reports.Inconclusive, "--prometheus-url", nil)
	querying(t, "", params).gives(reports.Skipped, "--prometheus-url", nil)
}
