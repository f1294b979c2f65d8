// Package expect puts Plimsoll's measurements into Gomega suites, under Ginkgo or plain testing.
//
//	k := expect.New(GinkgoT(), config)
//	Eventually(k.Deployment("shop", "web")).Should(expect.HaveReadyReplicas(3))
//
//	rollout := k.Start(replicas.New(replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web", MinReady: 2}))
//	// upgrade
//	Expect(rollout.Gather(ctx)).To(expect.Pass())
//
// Polling reads what the watches have shown. Before a matcher or its negation succeeds, a consistent
// read confirms that they have caught up, so no assertion passes on the state before the test's last write.
// A missing object or an unreadable API satisfies neither a matcher nor its negation.
//
// Results are attached to Ginkgo's report. [WriteReport] and [Recorder] turn those of a suite into one Plimsoll report.
package expect
