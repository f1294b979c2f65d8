package pods_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/reports"
)

func TestOnARealControlPlane(t *testing.T) {
	cluster := testcluster.New(t, clusters.Spec{Nodes: 2, PodStartupDelay: 300 * time.Millisecond})
	client, namespace := objects.NewClient(t, cluster.Config()), testcluster.Namespace(t, cluster)
	config := pods.StartupConfig{Namespace: namespace, Threshold: 2 * time.Minute, Timeout: 2 * time.Minute}
	startup, throughput := resulttest.NewCall(t, pods.Methods()[0], config), pods.NewSchedulingThroughput(pods.ThroughputConfig{Namespace: namespace})
	resulttest.Start(t, cluster.Config(), startup, throughput)
	for i := range 30 {
		client.Create(objects.Pod(namespace, fmt.Sprint("p", i)))
	}
	result := resulttest.Gather(t, startup)
	resulttest.Check(t, result, reports.Pass, "started == 30", "unfinished == 0")
	median, _ := result.Metric("startup.p50")
	if _, high := median.Bounds(); median.Samples != 30 || high < 0.2 {
		t.Errorf("the planted delay of 300ms reads as %s, from %d samples", median.Text(), median.Samples)
	}
	resulttest.Check(t, resulttest.Gather(t, throughput), reports.Pass, "scheduled == 30")

	stuck := objects.Pod(namespace, "stuck")
	stuck.Spec.NodeSelector = map[string]string{"disk": "none"}
	client.Create(stuck)
	config.Threshold, config.Timeout = 100*time.Millisecond, time.Second
	result, err := startup.GatherWith(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	resulttest.Check(t, result, reports.Fail, "unfinished == 1")
	resulttest.Says(t, result, namespace+"/stuck")
}

// BenchmarkSimulatedDelay reports by how much the median start-up grows when the nodes take 300ms longer.
// It needs a quiet machine, and -benchtime=1x.
func BenchmarkSimulatedDelay(b *testing.B) {
	median := func(delay time.Duration) float64 {
		cluster := testcluster.New(b, clusters.Spec{Nodes: 3, PodStartupDelay: delay})
		client, namespace := objects.NewClient(b, cluster.Config()), testcluster.Namespace(b, cluster)
		m := pods.NewStartupLatency(pods.StartupConfig{Namespace: namespace, Timeout: time.Minute})
		resulttest.Start(b, cluster.Config(), m)
		for i := range 50 {
			time.Sleep(100 * time.Millisecond)
			client.Create(objects.Pod(namespace, fmt.Sprint("p", i)))
		}
		p50, _ := resulttest.Gather(b, m).Metric("startup.p50")
		return p50.Value * 1000
	}
	without, with := median(0), median(300*time.Millisecond)
	b.ReportMetric(without, "ms-median")
	b.ReportMetric(with-without, "ms-added")
}
