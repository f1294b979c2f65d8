// Package suite gives a test suite a cluster, runs scenarios on it and breaks it on purpose.
// It works under Ginkgo and under plain testing. Package expect has the matchers.
//
//	var cluster = suite.Share(clusters.Spec{Nodes: 3})
//
//	var _ = It("survives the loss of a node", Serial, func(ctx SpecContext) {
//		k := cluster.Expect(GinkgoT())
//		cluster.Inject(ctx, GinkgoT(), faults.Spec{Type: faults.StopNodes, Count: 1})
//		Eventually(k.Deployment("shop", "web")).Should(expect.MeetReplicaExpectations())
//	})
//
// Whatever goes wrong fails the test, and the test's clean-up undoes whatever was made.
package suite
