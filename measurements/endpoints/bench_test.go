package endpoints

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
)

const sliceSize = 100

// fleet is Services of equal size, each with its slices and its Endpoints.
type fleet struct{ pods, perService int }

func (f fleet) serviceOf(n int) string { return fmt.Sprint("web-", n/f.perService) }

func (f fleet) pod(n int, edits ...func(*corev1.Pod)) *corev1.Pod {
	return with(webPod(n, edits...), func(p *corev1.Pod) { p.Labels["app"] = f.serviceOf(n) })
}

// slice is the one that holds pod n, which it may show as unready.
func (f fleet) slice(n int, isReady bool) *discoveryv1.EndpointSlice {
	size := min(sliceSize, f.perService)
	s := webSlice(fmt.Sprint("s", n/size))
	s.Labels[discoveryv1.LabelServiceName] = f.serviceOf(n)
	for i := n / size * size; i < (n/size+1)*size; i++ {
		s.Endpoints = append(s.Endpoints, row(i, state(isReady || i != n, isReady || i != n, false)))
	}
	return s
}

func (f fleet) fill(c *frameworktest.Cluster) {
	c.Apply(theNode())
	for n := range f.pods {
		if c.Apply(f.pod(n)); n%min(sliceSize, f.perService) == 0 {
			c.Apply(f.slice(n, true))
		}
		if n%f.perService != 0 {
			continue
		}
		listed := make([]int, min(f.perService, legacyCapacity))
		for i := range listed {
			listed[i] = n + i
		}
		legacy := legacyOf(f.serviceOf(n), listed...)
		legacy.Annotations = map[string]string{corev1.EndpointsOverCapacity: "truncated"}
		c.Apply(legacy, webService(func(s *corev1.Service) { s.Name, s.Spec.Selector["app"] = f.serviceOf(n), f.serviceOf(n) }))
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkEvent times decoded events through the hub and the measurement: pods turn unready and ready, and their slices follow.
// ns/event is the median over batches. MiB is what the hub and the measurement hold, pods included.
func BenchmarkEvent(b *testing.B) {
	for _, f := range []fleet{{1_000, 10}, {100_000, 10}, {1_000, 1_000}, {100_000, 100_000}, {150_000, 15}} {
		b.Run(fmt.Sprintf("endpoints=%d/services=%d", f.pods, f.pods/f.perService), func(b *testing.B) {
			c, m := frameworktest.New(b), New(Config{Grace: time.Hour})
			f.fill(c)
			before := liveHeap()
			c.Start(m)
			held, times := liveHeap()-before, []float64{}
			for n := 0; b.Loop(); {
				b.StopTimer()
				var batch objects
				for range 250 {
					n = (n + 7919) % f.pods
					batch = append(batch, f.pod(n, unready), f.slice(n, false), f.pod(n), f.slice(n, true))
				}
				deliver := c.Prepare(batch...)
				b.StartTimer()
				began := time.Now()
				deliver()
				times = append(times, float64(time.Since(began))/float64(len(batch)))
			}
			wantCounts(b, c.Gather(m), [3]int{})
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2], "ns/event")
			b.ReportMetric(held, "MiB")
		})
	}
}
