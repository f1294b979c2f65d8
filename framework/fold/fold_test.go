package fold_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

var names = framework.NewView(func(m *corev1.ConfigMap) string { return m.Name })

func object(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func info(name string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Count}
}

type censusConfig struct {
	WaitFor, Most     int
	Timeout, Patience time.Duration
}

// census counts ConfigMaps, and writes the count as a figure of each kind.
type census struct{ count *fold.Gauge }

func (c *census) Attach(sources *fold.Sources, _ censusConfig) error {
	c.count = sources.NewGauge()
	fold.Watch(sources, names, framework.Query{}, func(change fold.Change[string]) {
		switch {
		case change.Object().Name == "breaks-the-fold":
			panic("in the fold")
		case change.Old == nil:
			c.count.Value++
		case change.New == nil:
			c.count.Value--
		}
	})
	return nil
}

func (c *census) Wait(config censusConfig) fold.Wait {
	return fold.Wait{Timeout: config.Timeout, Patience: config.Patience, Done: func() bool { return c.count.Value >= config.WaitFor }}
}

func (c *census) Write(sheet *fold.Sheet, config censusConfig) {
	now := float64(c.count.Value)
	sheet.Given(info("given").Of(now, 1))
	sheet.Current(info("now").Of(now, 1))
	sheet.Min(info("min").Of(float64(c.count.Min), 1))
	sheet.Max(info("max").Of(float64(c.count.Max), 1))
	sheet.Mean(info("mean").Of(now, 1))
	sheet.Duration(info("took").Of(now, 1))
	sheet.IgnoringGapsUpTo(time.Minute).Count(info("long").Of(now, 1))
	sheet.Require(fold.AtLeast("now", config.WaitFor), "")
	if config.Most > 0 {
		sheet.Require(fold.AtMost("max", config.Most), "")
	}
}

func texts(result reports.Result) map[string]string {
	all := map[string]string{}
	for _, m := range result.Metrics {
		all[m.ID()] = m.Text()
	}
	return all
}

func startCensus(t *testing.T, config censusConfig) (*frameworktest.Cluster, framework.Measurement) {
	c, m := frameworktest.New(t), fold.New("Census", config, &census{})
	c.Apply(object("a"), object("b"))
	c.Start(m)
	return c, m
}

func TestEachKindOfFigureIsWidenedInItsOwnWay(t *testing.T) {
	g := NewWithT(t)
	c, m := startCensus(t, censusConfig{WaitFor: 2})
	g.Expect(texts(c.Gather(m))).To(HaveEach("2"), "the initial list sets no minimum")

	c.Disconnect()
	c.Advance(9 * time.Second)
	stale := c.Gather(m)
	g.Expect(stale.Verdict).To(Equal(reports.Inconclusive))
	g.Expect(texts(stale)).To(Equal(map[string]string{
		"given": "2", "now": "0 or more", "min": "0 to 2", "max": "2 or more", "mean": "0 or more", "took": "2 or more", "long": "2 or more",
	}))

	c.Relist()
	relisted := c.Gather(m)
	g.Expect(relisted.Verdict).To(Equal(reports.Pass), "a rule on the present needs no history")
	g.Expect(texts(relisted)).To(Equal(map[string]string{
		"given": "2", "now": "2", "min": "0 to 2", "max": "2 or more", "mean": "0 or more", "took": "2 to 9", "long": "2",
	}))
}

func TestAStaleViewSaysWhatWasLastSeen(t *testing.T) {
	c, m := startCensus(t, censusConfig{WaitFor: 3})
	c.Disconnect()
	result := c.Gather(m)
	NewWithT(t).Expect(result).To(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", HaveSuffix("expected now >= 3, last saw 2"))))
}

func comeAndGo(c *frameworktest.Cluster) func() {
	return func() {
		c.Apply(object("brief"))
		c.Delete(object("brief"))
	}
}

func TestOnlyARuleOnHistoryHasItProved(t *testing.T) {
	g := NewWithT(t)
	c, m := startCensus(t, censusConfig{})
	c.Hide(comeAndGo(c))
	g.Expect(texts(c.Gather(m))).To(HaveKeyWithValue("max", "2"))

	c, m = startCensus(t, censusConfig{Most: 2})
	c.Hide(comeAndGo(c))
	g.Expect(c.Gather(m)).To(And(HaveField("Verdict", reports.Fail), HaveField("Reason", "expected max <= 2, found 3")))
}

func TestAWaitWithNoTimeoutEndsWhenTheClusterStaysAway(t *testing.T) {
	c, m := startCensus(t, censusConfig{WaitFor: 3, Patience: time.Minute})
	c.Disconnect()
	began := c.Now()
	g := NewWithT(t)
	g.Expect(c.Gather(m).Verdict).To(Equal(reports.Inconclusive))
	g.Expect(c.Now().Sub(began)).To(Equal(time.Minute))
}

func TestAPanicMakesTheResultInconclusiveAndKeepsTheStack(t *testing.T) {
	c, m := startCensus(t, censusConfig{WaitFor: 9, Timeout: time.Hour})
	c.Apply(object("breaks-the-fold"))
	NewWithT(t).Expect(c.Gather(m)).To(And(
		HaveField("Verdict", reports.Inconclusive), HaveField("Reason", "panic: in the fold"), HaveField("Notes", ConsistOf(ContainSubstring("fold_test.go")))))
}

// probed polls a number, and keeps the highest.
type probed struct {
	read   func(context.Context) (int, error)
	closed atomic.Bool
	most   int
}

func (p *probed) Attach(sources *fold.Sources, _ struct{}) error {
	fold.Poll(sources, fold.Probe[int]{Read: p.read, Close: func() { p.closed.Store(true) }}, func(r fold.Reading[int]) { p.most = max(p.most, r.Value) })
	return nil
}

func (p *probed) Write(sheet *fold.Sheet, _ struct{}) {
	sheet.Max(info("max").Of(float64(p.most), 1))
	sheet.Require(fold.AtMost("max", 9), "")
}

func TestAGatherTakesAFreshReadingAndAFailedOneLeavesAGap(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	var readings int
	p := &probed{read: func(context.Context) (int, error) {
		if readings++; readings == 3 {
			return 0, errors.New("no answer")
		}
		return readings, nil
	}}
	m := fold.New("Probed", struct{}{}, p)
	c.Start(m)
	g.Expect(texts(c.Gather(m))).To(HaveKeyWithValue("max", "2"))
	g.Expect(c.Gather(m)).To(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", "no answer")))
	g.Expect(texts(c.Gather(m))).To(HaveKeyWithValue("max", "4 or more"))
	m.Close()
	g.Expect(p.closed.Load()).To(BeTrue())
}

// lingering is violated while an object exists.
type lingering struct{ episodes *fold.Episodes[string] }

func (l *lingering) Attach(sources *fold.Sources, grace time.Duration) error {
	l.episodes = fold.NewEpisodes[string](sources, grace)
	fold.Watch(sources, names, framework.Query{}, func(c fold.Change[string]) {
		if c.New == nil {
			l.episodes.End(c.Old.Name, c.When)
		} else {
			l.episodes.Begin(c.New.Name, c.When)
		}
	})
	return nil
}

func (l *lingering) Write(sheet *fold.Sheet, _ time.Duration) {
	l.episodes.Write(sheet, info("violations"), info("longest"), 1)
}

func TestAnEpisodeIsSureOnlyIfItWasInViewPastTheGrace(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	m := fold.New("Lingering", 10*time.Second, &lingering{})
	c.Start(m)
	last := func(d time.Duration, meanwhile func()) {
		c.Apply(object("a"))
		meanwhile()
		c.Advance(d)
		c.Delete(object("a"))
	}
	last(9*time.Second, func() {})
	g.Expect(texts(c.Gather(m))).To(HaveKeyWithValue("violations", "0"))
	last(11*time.Second, func() {})
	g.Expect(texts(c.Gather(m))).To(Equal(map[string]string{"violations": "1", "longest": "11"}))
	last(12*time.Second, c.Stall)
	c.Resume()
	g.Expect(texts(c.Gather(m))).To(Equal(map[string]string{"violations": "1 to 2", "longest": "11 to 12"}))
}
