package resources

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestHolesInTheRecord(t *testing.T) {
	for name, test := range map[string]struct {
		gap    time.Duration
		end    func(*frameworktest.Cluster)
		reason string
	}{
		"none":        {gap: 20 * time.Second, end: (*frameworktest.Cluster).Resume},
		"long gap":    {gap: 5 * time.Minute, end: (*frameworktest.Cluster).Resume, reason: "no reading for 5m0s"},
		"lossy watch": {end: (*frameworktest.Cluster).Relist, reason: "went unseen"},
	} {
		t.Run(name, func(t *testing.T) {
			var stamp atomic.Int64
			c := frameworktest.New(t)
			m := fold.New(methodName, Config{Period: 10 * time.Second}, &containerUsage{connect: func(*framework.Env, Config) (func(context.Context, string) nodeScrape, error) {
				began := c.Now()
				return func(context.Context, string) nodeScrape {
					if c.Now().Sub(began) >= test.gap {
						stamp.Add(1)
					}
					return nodeScrape{Readings: []reading{{ID: containerID{"ns", "app", "main"}, Memory: 1, Stamp: 1 + stamp.Load()}}}
				}, nil
			}})
			c.Apply(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "app"},
				Spec:       corev1.PodSpec{NodeName: "n", InitContainers: []corev1.Container{{Name: "init"}}},
				Status: corev1.PodStatus{
					InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}},
					ContainerStatuses:     []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
				},
			})
			c.Start(m)
			c.Disconnect()
			c.Advance(test.gap)
			test.end(c)
			result := c.Gather(m)
			memory, _ := result.Metric("memory.max")
			if whole := test.reason == ""; whole != (result.Verdict == reports.Pass) || whole != (memory.Range == nil) || !strings.Contains(result.Reason, test.reason) {
				t.Errorf("got %s (%s), memory %s", result.Verdict, result.Reason, memory.Text())
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, memory := range []string{"1e6", "0", "NaN", "+Inf", "-1", "x"} {
		f.Add("container_cpu_usage_seconds_total{pod=\"a\"} 1 5\ncontainer_memory_working_set_bytes{pod=\"a\"} " + memory + " 5\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		readings, _ := parse([]byte(text))
		for _, r := range readings {
			if !(r.Memory > 0 && r.Memory < 1e18 && r.CPUSeconds >= 0) {
				t.Errorf("%s: %+v", r.ID, r)
			}
		}
	})
}
