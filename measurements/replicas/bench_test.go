package replicas_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/replicas"
)

// BenchmarkPodEvent is the cost of one change of readiness after decoding. It must not grow with the number of pods.
func BenchmarkPodEvent(b *testing.B) {
	for _, size := range []int{1_500, 15_000} {
		b.Run(fmt.Sprint(size, "pods"), func(b *testing.B) {
			c := frameworktest.New(b)
			c.Start(replicas.New(replicas.Config{Kind: "Deployment", MinReady: 1}))
			var all []frameworktest.Object
			for i := range size / 30 {
				d := objects.Complete(objects.Deployment("shop", fmt.Sprint("web", i), 30))
				set, pods := objects.Revision(d, "a")
				c.Apply(d, set)
				for _, pod := range pods {
					all = append(all, pod)
				}
			}
			c.Apply(all...)
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += size {
				b.StopTimer()
				batch := all[:min(size, b.N-done)]
				for _, pod := range batch {
					ready := &pod.(*corev1.Pod).Status.Conditions[0].Status
					*ready = map[corev1.ConditionStatus]corev1.ConditionStatus{"True": "False", "False": "True"}[*ready]
				}
				deliver := c.Prepare(batch...)
				b.StartTimer()
				deliver()
			}
		})
	}
}
