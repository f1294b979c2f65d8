package local_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// BenchmarkStart times Create. Run it with -benchtime 5x, once the programs are cached.
func BenchmarkStart(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes, "nodes"), func(b *testing.B) {
			for b.Loop() {
				cluster := testcluster.New(b, clusters.Spec{Nodes: nodes})
				b.StopTimer()
				must(0, cluster.Close(b.Context()))(b)
				b.StartTimer()
			}
		})
	}
}

// BenchmarkPodStartup reports the median time from a create to Ready, with and without a simulated delay.
func BenchmarkPodStartup(b *testing.B) {
	for _, delay := range []time.Duration{0, 300 * time.Millisecond} {
		b.Run(delay.String(), func(b *testing.B) {
			cluster := testcluster.New(b, clusters.Spec{Nodes: 100, PodStartupDelay: delay})
			pods := corev1client.NewForConfigOrDie(cluster.Config()).Pods(metav1.NamespaceDefault)
			events := must(pods.Watch(b.Context(), metav1.ListOptions{}))(b)
			defer events.Stop()
			var took []time.Duration
			for b.Loop() {
				began, name := time.Now(), fmt.Sprint("pod-", len(took))
				must(pods.Create(b.Context(), newPod(name), metav1.CreateOptions{}))(b)
				for event := range events.ResultChan() {
					if pod, ok := event.Object.(*corev1.Pod); ok && pod.Name == name && isReady(pod) {
						break
					}
				}
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
		})
	}
}
