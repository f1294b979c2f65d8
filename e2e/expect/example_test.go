package expect_test

import (
	"fmt"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

func Example() {
	var config *rest.Config // the suite's own

	ginkgo.It("upgrades with two pods ready throughout", func(ctx ginkgo.SpecContext) {
		k := expect.New(ginkgo.GinkgoT(), config)
		Eventually(ctx, k.Deployment("shop", "web")).Should(expect.HaveReadyReplicas(3))

		rollout := k.Start(replicas.New(replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web", MinReady: 2}))
		// Upgrade here.
		Expect(rollout.Gather(ctx)).To(And(expect.Pass(), expect.HaveMetric("rollouts == 1")))
	})
}

func ExampleHaveMetric() {
	result := reports.Result{Method: "PodStartupLatency"}
	result.Add(reports.Metric{Name: "startup.p99", Value: 6.5, Unit: reports.Seconds})

	g := NewGomega(func(message string, _ ...int) { fmt.Println(message) })
	g.Expect(result).To(expect.HaveMetric("startup.p99 < 5s"))
	// Output:
	// Expected PodStartupLatency to have startup.p99 < 5s
	// Found 6.5s
}
