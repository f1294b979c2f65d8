package pods_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/reports"
)

// bind schedules pods at an even pace, and deletes each again.
func bind(c *frameworktest.Cluster, count int, over time.Duration) {
	for i := range count {
		pod := objects.Pod("shop", fmt.Sprint("p", i))
		c.Apply(pod)
		pod.Spec.NodeName = "a"
		c.Apply(pod)
		c.Delete(pod)
		c.Advance(over / time.Duration(count))
	}
}

func TestThroughput(t *testing.T) {
	steady := func(c *frameworktest.Cluster) { bind(c, 100, 10*time.Second) }
	tenASecond := []string{"throughput.p50 == 10", "throughput.max == 10", "throughput.mean == 10"}
	for name, c := range map[string]struct {
		config  pods.ThroughputConfig
		load    func(*frameworktest.Cluster)
		verdict reports.Verdict
		expect  []string
	}{
		"100 pods in 10s, then 30s idle": {load: func(c *frameworktest.Cluster) { steady(c); c.Advance(30 * time.Second) }, verdict: reports.Pass, expect: append(tenASecond, "scheduled == 100")},
		"two bursts":                     {load: func(c *frameworktest.Cluster) { steady(c); c.Advance(time.Minute); steady(c) }, verdict: reports.Pass, expect: tenASecond},
		"a short last interval":          {load: func(c *frameworktest.Cluster) { bind(c, 60, 6*time.Second) }, verdict: reports.Pass, expect: tenASecond},
		"an interval under a second":     {config: pods.ThroughputConfig{Interval: 500 * time.Millisecond}, load: steady, verdict: reports.Pass, expect: tenASecond},
		"threshold met":                  {config: pods.ThroughputConfig{Threshold: 10}, load: steady, verdict: reports.Pass},
		"threshold missed":               {config: pods.ThroughputConfig{Threshold: 11}, load: steady, verdict: reports.Fail},
		"violations off":                 {config: pods.ThroughputConfig{Threshold: 11, EnableViolations: ptr.To(false)}, load: steady, verdict: reports.Pass},
		"nothing bound":                  {load: func(*frameworktest.Cluster) {}, verdict: reports.Inconclusive, expect: []string{"scheduled == 0"}},
		"a stall bunches the bindings": {config: pods.ThroughputConfig{Threshold: 15}, load: func(c *frameworktest.Cluster) {
			c.Stall()
			steady(c)
			c.Resume()
		}, verdict: reports.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, m := frameworktest.New(t), pods.NewSchedulingThroughput(c.config)
			cluster.Apply(objects.Ready(objects.Pod("shop", "earlier")))
			cluster.Start(m)
			c.load(cluster)
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict, c.expect...)
			resulttest.Declared(t, pods.Methods()[1], result)
		})
	}
}

func TestAnExpectationOnScheduledLeavesTheThreshold(t *testing.T) {
	c, m := frameworktest.New(t), pods.NewSchedulingThroughput(pods.ThroughputConfig{Threshold: 10})
	c.Start(m)
	resulttest.Check(t, expecting(t, c.Gather(m), "scheduled == 0"), reports.Inconclusive)
}
