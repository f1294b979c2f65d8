package resilience

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// writeThroughFaults runs a whole scenario while faults come one after another. No rule in it
// depends on history, so it must pass, and leave exactly the objects that it asked for.
func writeThroughFaults(t *testing.T, random *rand.Rand) {
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cluster := testcluster.Shared(t)
	namespace := testcluster.Namespace(t, cluster)
	scenario, err := scenarios.Load("testdata/writing.yaml", scenarios.LoadOptions{Set: []string{"Namespace=" + namespace}})
	g.Expect(err).NotTo(HaveOccurred())
	proxy := faultproxy.New(t, cluster.Config())
	behindProxy, err := existing.Open(ctx, clusters.Spec{Kubeconfig: proxy.Kubeconfig()}, clusters.Options{CacheDir: t.TempDir()})
	g.Expect(err).NotTo(HaveOccurred())

	healed := make(chan struct{})
	go func() {
		defer close(healed)
		defer proxy.Heal()
		for range 10 {
			t.Log(proxy.Plant(random))
			time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		}
	}()
	report, err := scenarios.Run(ctx, scenario, scenarios.RunOptions{Cluster: behindProxy, Provider: clusters.Options{CacheDir: t.TempDir()}, Keep: true})
	<-healed
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)

	client := testobjects.NewClient(t, cluster.Config())
	var want, found []string
	for i := range 8 {
		want = append(want, fmt.Sprint("bare-", i))
	}
	for _, pod := range client.List(testobjects.Pod(namespace, ""), "group=bare") {
		found = append(found, pod.GetName())
	}
	g.Expect(found).To(ConsistOf(want))
	g.Expect(client.List(testobjects.Pod(namespace, ""), "app=web")).To(And(HaveLen(3), Not(ContainElement(Satisfy(notReady)))))
}
