package framework_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestExampleMeasurementPassesOnlyOnEvidence(t *testing.T) {
	g, cluster, m := NewWithT(t), frameworktest.New(t), &cordons{}
	cluster.Start(m)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Inconclusive), "no nodes")

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	cluster.Apply(node)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Pass))

	cluster.Stall()
	node.Spec.Unschedulable = true
	cluster.Apply(node)
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Inconclusive), "a stale view")

	cluster.Resume()
	g.Expect(cluster.Gather(m).Verdict).To(Equal(reports.Fail))
}

func TestTimersFireInOrderAndStoppedOnesDoNot(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	loop, start := cluster.Env().NewLoop(), cluster.Now()
	var fired []time.Duration
	note := func() { fired = append(fired, cluster.Now().Sub(start)) }
	loop.After(3*time.Second, note)
	stop := loop.After(2*time.Second, note)
	loop.After(time.Second, func() { note(); stop() })
	loop.After(time.Hour, note)
	cluster.Advance(time.Minute)
	g.Expect(fired).To(Equal([]time.Duration{time.Second, 3 * time.Second}))
}

func TestWaitEndsAtAStateThatLastsOneEvent(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	rec := record(cluster.Env(), values, framework.Query{})
	waiting, done := make(chan struct{}, 100), make(chan error)
	go func() {
		done <- rec.Wait(t.Context(), func() bool {
			waiting <- struct{}{}
			return rec.state["a"] == "2"
		})
	}()
	<-waiting
	cluster.Apply(configMap("a", "1"), configMap("a", "2"), configMap("a", "3"))
	g.Eventually(done).WithTimeout(time.Minute).Should(Receive(BeNil()))
}

func TestSettleIsStaleWhenItsContextEnds(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	rec := record(cluster.Env(), values, framework.Query{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var reads []error
	rec.Settle(ctx, framework.State, time.Hour, func() bool { return false }, func(stale error) { reads = append(reads, stale) })
	g.Expect(reads).To(ConsistOf(MatchError(context.Canceled)))
}

func TestPeersAreKnownUntilTheyClose(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	east := cluster.Peer("east")
	g.Expect(cluster.Env().Peer("east")).To(BeIdenticalTo(east.Env()))

	rec := record(cluster.Env(), values, framework.Query{On: east.Env()})
	east.Apply(configMap("a", "1"))
	g.Expect(rec.changes()).To(Equal([]string{"+a=1"}))

	east.Env().Close()
	_, err := cluster.Env().Peer("east")
	g.Expect(err).To(MatchError(ContainSubstring(`there are ["main"]`)))
}
