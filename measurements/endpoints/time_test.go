package endpoints

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

func TestLagWithinTheGraceIsMeasuredAndNoViolation(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(2))
	c.Advance(time.Second)
	c.Apply(published(1, 2)...)
	c.Delete(webPod(1))
	c.Advance(grace)
	c.Apply(published(2)...)

	r := c.Gather(m)
	wantCounts(t, r, [3]int{})
	wantValue(t, r, "lag_add.max", 1)
	wantValue(t, r, "lag_remove.max", 5)
	if n := metricOf(t, r, "lag.p99").Samples; n != 2 {
		t.Errorf("%d samples", n)
	}
}

func TestASliceThatIsSeenBeforeItsPodHasNoLag(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(published(1, 2)...)
	c.Advance(time.Second)
	c.Apply(webPod(2))
	r := c.Gather(m)
	wantCounts(t, r, [3]int{})
	wantValue(t, r, "lag_add.max", 0)
}

func TestAHealedViolationIsNamedAndFailsUnlessAllowed(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Delete(webPod(1))
	began := c.Now()
	c.Advance(8 * time.Second)
	c.Apply(published()...)

	r := c.Gather(m)
	wantCounts(t, r, [3]int{0, 1, 0})
	wantValue(t, r, "heal.max", 8)
	want := reports.Violation{Kind: "extra", Object: "shop/web: web-1", Detail: "EndpointSlices hold 10.0.0.1; Endpoints hold 10.0.0.1", Started: began, Seconds: 8, Healed: true}
	if len(r.Violations) != 1 || r.Violations[0] != want {
		t.Errorf("got %+v", r.Violations)
	}
	allowed, _ := reports.ParseExpectation("extra <= 1")
	r.Expect(allowed)
	wantVerdict(t, r, reports.Pass, "")
}

func TestGatherWaitsOutTheGraceAndCountsAnOpenViolationOnce(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(2))
	began := c.Now()
	wantCounts(t, c.Gather(m), [3]int{1, 0, 0})
	if waited := c.Now().Sub(began); waited < grace || waited > grace+time.Second {
		t.Errorf("waited %v", waited)
	}
	r := c.Gather(m)
	wantCounts(t, r, [3]int{1, 0, 0})
	wantRange(t, r, "lag.max", 5, math.Inf(1))
	wantRange(t, r, "heal.max", 5, math.Inf(1))
}

func TestGatherEndsWhenAPendingDifferenceHealsThoughOthersBegin(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(2))
	results := make(chan reports.Result)
	go func() {
		r, _ := m.Gather(t.Context())
		results <- r
	}()
	// The slices stay one pod behind, and the clock never reaches the grace.
	for n, pods := 2, []int{1}; ; n++ {
		c.Advance(time.Millisecond)
		c.Apply(webPod(n + 1))
		pods = append(pods, n)
		c.Apply(published(pods...)...)
		select {
		case r := <-results:
			wantCounts(t, r, [3]int{})
			wantValue(t, r, "differences", 2)
			return
		case <-time.After(time.Duration(n) * time.Millisecond):
		}
	}
}

func TestACopyThatStaysOneStepBehindIsNoViolation(t *testing.T) {
	t.Parallel()
	c, m := startWith(t, Config{SlicesOnly: true}, webService(), webPod(1), webSlice("a", row(1)))
	at := func(n int) (*corev1.Pod, *discoveryv1.EndpointSlice) {
		return webPod(1, func(p *corev1.Pod) { p.Status.PodIPs[0].IP = ipOf(n) }),
			webSlice("a", row(1, func(e *discoveryv1.Endpoint) { e.Addresses[0] = ipOf(n) }))
	}
	for n := 2; n < 20; n++ {
		pod, _ := at(n)
		_, behind := at(n - 1)
		c.Apply(pod, behind)
		c.Advance(2 * time.Second)
	}
	_, last := at(19)
	c.Apply(last)
	r := c.Gather(m)
	wantCounts(t, r, [3]int{})
	wantValue(t, r, "lag.max", 2)
}

func TestAViolationThatChangesKindCountsAsBoth(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(1, unready))
	c.Advance(2 * grace)
	c.Delete(webPod(1))
	c.Advance(2 * grace)
	c.Apply(published()...)
	r := c.Gather(m)
	wantCounts(t, r, [3]int{0, 1, 1})
	wantValue(t, r, "heal.max", 20)
}

func TestBlindSpells(t *testing.T) {
	t.Parallel()
	t.Run("a late fix may have been in time", func(t *testing.T) {
		c, m := startSettled(t)
		c.Apply(webPod(2))
		c.Stall()
		c.Apply(published(1, 2)...)
		c.Advance(2 * grace)
		c.Resume()
		r := c.Gather(m)
		wantVerdict(t, r, reports.Inconclusive, "a watch was behind while shop/web: web-2 differed")
		wantRange(t, r, "missing", 0, 1)
		wantRange(t, r, "lag.max", 0, 10)
	})
	t.Run("a violation may hide among late events", func(t *testing.T) {
		c, m := startSettled(t)
		c.Disconnect()
		c.Delete(webPod(1))
		c.Advance(2 * grace)
		c.Apply(published()...)
		c.Resume()
		wantVerdict(t, c.Gather(m), reports.Inconclusive, "extra")
	})
	t.Run("a resumed watch proves that nothing was missed", func(t *testing.T) {
		c, m := startSettled(t)
		c.Disconnect()
		c.Advance(2 * grace)
		c.Resume()
		wantCounts(t, c.Gather(m), [3]int{})
	})
	t.Run("a relist proves nothing", func(t *testing.T) {
		c, m := startSettled(t)
		c.Disconnect()
		c.Advance(2 * grace)
		c.Relist()
		r := c.Gather(m)
		wantVerdict(t, r, reports.Inconclusive, "unseen for 10s")
		wantRange(t, r, "extra", 0, math.Inf(1))
	})
	t.Run("a relist within the grace hides nothing", func(t *testing.T) {
		c, m := startSettled(t)
		c.Disconnect()
		c.Apply(append(published(1, 2), webPod(2))...)
		c.Advance(time.Second)
		c.Relist()
		wantCounts(t, c.Gather(m), [3]int{})
	})
	t.Run("what was seen before a spell still fails", func(t *testing.T) {
		c, m := startSettled(t)
		c.Delete(webPod(1))
		c.Advance(2 * grace)
		c.Disconnect()
		c.Apply(published()...)
		c.Advance(2 * grace)
		c.Relist()
		wantVerdict(t, c.Gather(m), reports.Fail, "web-1")
	})
	t.Run("a stalled view decides nothing", func(t *testing.T) {
		c, m := startSettled(t)
		c.Apply(webPod(2))
		c.Stall()
		c.Advance(2 * grace)
		wantVerdict(t, c.Gather(m), reports.Inconclusive, "stale")
	})
}

// bareComparison is one with no object, to be driven by hand at times long before its last catch-up.
func bareComparison(t *testing.T) (*comparison, func() summary) {
	cluster, m := startWith(t, Config{})
	c := m.fold.inCluster.comparison
	return c, func() (f summary) {
		f.include(c, cluster.Now())
		return f
	}
}

// The fake cluster stalls all of its streams at once, so this drives the ledger itself.
func TestAPodThatCameAndWentWhileOnlyItsSlicesWereStalledIsNoViolation(t *testing.T) {
	t.Parallel()
	at := func(seconds, earliest int64, from origin) change {
		return change{Moment: fold.Moment{At: time.Unix(seconds, 0), Late: time.Duration(seconds-earliest) * time.Second}, origin: from}
	}
	c, summary := bareComparison(t)
	e := new(inCluster).entry(&service{namespace: &namespace{}}, entryKey{})
	c.update(&e.difference, missing, 1, 0, at(1, 1, fromSource))
	c.update(&e.difference, consistent, 0, 0, at(20, 20, fromSource))
	if f := summary(); f.sure[missing] != 1 {
		t.Fatalf("with no late event: %+v", f.violationCounts)
	}
	c.update(&e.difference, extra, 0, 1, at(30, 0, fromCopy))
	c.update(&e.difference, consistent, 0, 0, at(30, 0, fromCopy))
	if f := summary(); f.sure != [kinds]int{} || f.unsure[missing] != 1 {
		t.Errorf("with late events: %+v", f.violationCounts)
	}
}

func TestTriggerTimesAreSampledOnlyWhenNew(t *testing.T) {
	t.Parallel()
	triggered := func(at time.Time) *discoveryv1.EndpointSlice {
		return with(webSlice("a", row(1)), func(s *discoveryv1.EndpointSlice) {
			s.Annotations = map[string]string{corev1.EndpointsLastChangeTriggerTime: at.Format(time.RFC3339)}
		})
	}
	c, m := startWith(t, Config{SlicesOnly: true}, webPod(1), triggered(time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)))
	created := c.Now()
	c.Apply(webService(func(s *corev1.Service) { s.CreationTimestamp.Time = created }))
	c.Advance(time.Minute)
	changed := c.Now()
	c.Advance(3 * time.Second)
	c.Apply(triggered(changed), triggered(changed), webSlice("a", row(1)), triggered(created))
	r := c.Gather(m)
	wantRange(t, r, "trigger_lag.max", 2, 3)
	if n := metricOf(t, r, "trigger_lag.max").Samples; n != 1 {
		t.Errorf("%d samples", n)
	}
}

func TestLiveValuesShowWhatIsSeenAndDecideNothing(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(2))
	c.Advance(2 * grace)
	ended, end := context.WithCancel(t.Context())
	end()
	r, err := m.Gather(ended)
	if err != nil || metricOf(t, r, "missing").Value != 1 || r.Verdict == reports.Pass {
		t.Errorf("got %+v, %v", r, err)
	}
	wantCounts(t, c.Gather(m), [3]int{1, 0, 0})
}

func TestStatusSaysWhyNot(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Apply(webPod(1, unready))
	status, err := m.Status(t.Context())
	if err != nil || status.Consistent() || !strings.Contains(status.String(), "mismatched shop/web: web-1 (in EndpointSlices ready is true, serving is true)") {
		t.Errorf("got %v, %v", status, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if status, err := m.WaitUntilConsistent(ctx); err == nil || len(status.Differences) != 2 {
		t.Errorf("got %v, %v", status, err)
	}
	go c.Apply(webPod(1))
	if status, err := m.WaitUntilConsistent(t.Context()); err != nil || !status.Consistent() {
		t.Errorf("got %v, %v", status, err)
	}
}

// What is kept between events is only what is out of line, so it must agree with a fresh look at any time, and leave nothing behind.
func TestRandomChangesAgreeWithAFreshStart(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 1))
		some := func() (pods []int) {
			for range random.IntN(4) {
				pods = append(pods, random.IntN(4))
			}
			return pods
		}
		apps, services := []string{"web", "db"}, []string{"web", "web2"}
		c, m := startWith(t, Config{})
		made := map[string]objects{}
		for step := range 150 {
			name, app := services[random.IntN(2)], apps[random.IntN(2)]
			slice := with(webSlice(fmt.Sprint("s", random.IntN(3))), func(s *discoveryv1.EndpointSlice) { s.Labels[discoveryv1.LabelServiceName] = name })
			for _, n := range some() {
				slice.Endpoints = append(slice.Endpoints, row(n, state(random.IntN(4) > 0, true, false)))
			}
			object := objects{
				slice, legacyOf(name, some()...), theNode(),
				webPod(random.IntN(4), []func(*corev1.Pod){nil, nil, unready, deleting}[random.IntN(4)], func(p *corev1.Pod) { p.Labels["app"] = app }),
				webService([]func(*corev1.Service){nil, nil, publishNotReady, namedPort}[random.IntN(4)], func(s *corev1.Service) {
					s.Name, s.Spec.Selector = name, []map[string]string{{"app": app}, {"tier": "front"}, {"app": app, "tier": "front"}, nil}[random.IntN(4)]
				}),
			}[random.IntN(5)]
			if made[fmt.Sprintf("%T%s", object, object.GetName())] = (objects{object}); random.IntN(5) == 0 {
				c.Delete(object)
			} else {
				c.Apply(object)
			}
			fresh := New(Config{})
			c.Start(fresh)
			got, _ := m.Status(t.Context())
			want, _ := fresh.Status(t.Context())
			fresh.Close()
			if summary := func(s Status) string {
				text := fmt.Sprint(s.Compared)
				for _, d := range s.Differences {
					text += fmt.Sprintln(d.Kind, d.Object)
				}
				return text
			}; summary(got) != summary(want) {
				t.Fatalf("seed %d, step %d: got\n%v\nwant\n%v", seed, step, got, want)
			}
		}
		for _, object := range made {
			c.Delete(object...)
		}
		if w := m.fold.inCluster; len(w.namespaces)+len(w.open)+len(w.unpublished) > 0 {
			t.Fatalf("seed %d left %d namespaces, %d differences, %d nodes", seed, len(w.namespaces), len(w.open), len(w.unpublished))
		}
	}
}

func TestTheSameEventsGiveTheSameResult(t *testing.T) {
	t.Parallel()
	play := func() reports.Result {
		all := objects{webService(), webPod(1)}
		for n := range 20 {
			all = append(all, webPod(n+2), webSlice(fmt.Sprint("s", n), row(1, func(e *discoveryv1.Endpoint) { e.Addresses[0] = ipOf(100 + n) })))
		}
		c, m := startWith(t, Config{}, all...)
		return c.Gather(m)
	}
	if first, second := play(), play(); len(first.Violations) == 0 || !reflect.DeepEqual(first, second) {
		t.Errorf("got\n%+v\nand then\n%+v", first, second)
	}
}

func TestViolationsBeyondWhatIsKeptAreStillCounted(t *testing.T) {
	t.Parallel()
	c, summary := bareComparison(t)
	e := new(inCluster).entry(&service{namespace: &namespace{}}, entryKey{})
	now := time.Unix(0, 0)
	for range maxEpisodes + 10 {
		c.update(&e.difference, extra, 0, 1, changeAt(now))
		now = now.Add(2 * grace)
		c.update(&e.difference, consistent, 0, 0, changeAt(now))
	}
	if f := summary(); f.sure[extra] != maxEpisodes+10 || len(f.named) != maxNamed || len(c.episodes) > maxEpisodes {
		t.Errorf("counted %d, named %d, kept %d", f.sure[extra], len(f.named), len(c.episodes))
	}
}
