package framework_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
)

// timers sets a timer for each time of its config. The one at one second stops the one at two seconds.
type timers struct{ fired []time.Duration }

func (f *timers) Attach(sources *fold.Sources, config []time.Duration) error {
	start, stops := sources.Now(), map[time.Duration]func(){}
	for _, after := range config {
		stops[after] = sources.After(after, func() {
			f.fired = append(f.fired, sources.Now().Sub(start))
			if after == time.Second {
				stops[2*time.Second]()
			}
		})
	}
	return nil
}

func (f *timers) Write(*fold.Sheet, []time.Duration) {}

func TestTimersFireInOrderAndStoppedOnesDoNot(t *testing.T) {
	cluster, f := frameworktest.New(t), &timers{}
	cluster.Start(fold.New("Timers", []time.Duration{3 * time.Second, 2 * time.Second, time.Second, time.Hour}, f))
	cluster.Advance(time.Minute)
	NewWithT(t).Expect(f.fired).To(Equal([]time.Duration{time.Second, 3 * time.Second}))
}

func TestAWaitEndsAtAStateThatLastsOneChangeOnlyIfThatStillHolds(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	watcher := observe(cluster.Env(), values, framework.Query{})
	cluster.Start(watcher.measurement)
	checked, done := make(chan string, 100), make(chan error)
	var atTheEnd string
	go func() {
		done <- watcher.wait(t.Context(), fold.Wait{
			Timeout: time.Hour,
			Done: func() bool {
				checked <- watcher.state["a"]
				return watcher.state["a"] == "2"
			},
			Write: func(*fold.Sheet) { atTheEnd = watcher.state["a"] },
		})
	}()
	<-checked
	cluster.Apply(configMap("a", "1"), configMap("a", "2"), configMap("a", "3"))
	g.Eventually(checked).WithTimeout(time.Minute).Should(Receive(Equal("2")), "every state is checked")
	cluster.Apply(configMap("a", "2"))
	g.Eventually(done).WithTimeout(time.Minute).Should(Receive(BeNil()))
	g.Expect(atTheEnd).To(Equal("2"))
}

func TestAWaitIsReadOnceAndIsStaleWhenItsContextEnds(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	watcher := observe(cluster.Env(), values, framework.Query{})
	cluster.Start(watcher.measurement)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	reads := 0
	err := watcher.wait(ctx, fold.Wait{Timeout: time.Hour, Done: func() bool { return false }, Write: func(*fold.Sheet) { reads++ }})
	g.Expect(err).To(MatchError(context.Canceled))
	g.Expect(reads).To(Equal(1))
}

func TestPeersAreKnownUntilTheyClose(t *testing.T) {
	g, cluster := NewWithT(t), frameworktest.New(t)
	east := cluster.Peer("east")
	g.Expect(cluster.Env().Peer("east")).To(BeIdenticalTo(east.Env()))

	watcher := observe(cluster.Env(), values, framework.Query{On: east.Env()})
	cluster.Start(watcher.measurement)
	east.Apply(configMap("a", "1"))
	g.Expect(watcher.changes()).To(Equal([]string{"+a=1"}))

	east.Env().Close()
	_, err := cluster.Env().Peer("east")
	g.Expect(err).To(MatchError(ContainSubstring(`there are ["main"]`)))
}
