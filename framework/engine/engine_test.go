package engine_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

var names = framework.NewView(func(m *corev1.ConfigMap) string { return m.Name }, "metadata.name")

func object(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func info(name string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Count}
}

func texts(result reports.Result) map[string]string {
	all := map[string]string{}
	for _, m := range result.Metrics {
		all[m.ID()] = m.Text()
	}
	return all
}

func comeAndGo(c *frameworktest.Cluster) func() {
	return func() {
		c.Apply(object("brief"))
		c.Delete(object("brief"))
	}
}

type censusConfig struct {
	WaitFor       int           `json:"waitFor"`
	Most          int           `json:"most"`
	Timeout       time.Duration `json:"timeout"`
	Namespace     string        `json:"namespace"`
	LabelSelector string        `json:"labelSelector"`
	// AwaitsAny has no ConfigMap at all count as an empty wait.
	AwaitsAny bool `json:"awaitsAny"`
	// CatchesUpFirst has the wait note the count after a first catch-up.
	CatchesUpFirst bool `json:"catchesUpFirst"`
}

// census counts ConfigMaps.
type census struct {
	count  *fold.Gauge
	newest string
}

func (c *census) Attach(sources *fold.Sources, config censusConfig) error {
	c.count = sources.NewGauge()
	query := framework.Query{Namespace: config.Namespace, LabelSelector: config.LabelSelector}
	fold.Watch(sources, names, query, func(change fold.Change[string]) {
		switch {
		case change.Old == nil:
			c.count.Value++
			c.newest = change.New.Name
		case change.New == nil:
			c.count.Value--
		}
	})
	return nil
}

func (c *census) Wait(config censusConfig) fold.Wait {
	wait := fold.Wait{Timeout: config.Timeout, Done: func() bool { return c.count.Value >= config.WaitFor }}
	if config.CatchesUpFirst {
		before := -1
		wait.AfterCatchUp = func() { before = c.count.Value }
		wait.Write = func(sheet *fold.Sheet) { sheet.Given(info("before").Of(float64(before), 1)) }
	}
	return wait
}

func (c *census) Write(sheet *fold.Sheet, config censusConfig) {
	sheet.Current(info("now").Of(float64(c.count.Value), 1))
	sheet.Count(info("changes").Of(float64(c.count.Samples-1), 1))
	sheet.Min(info("min").Of(float64(c.count.Min), 1))
	sheet.Max(info("max").Of(float64(c.count.Max), 1))
	sheet.Decide("", reports.Pass, "")
	if config.WaitFor > 0 {
		sheet.Require(fold.AtLeast("now", config.WaitFor), "the newest is "+c.newest)
	}
	if config.Most > 0 {
		sheet.Require(fold.AtMost("max", config.Most), "")
	}
	if config.AwaitsAny && c.count.Max == 0 {
		sheet.NothingToAwait("no ConfigMap was seen")
	}
}

func censusMethod() framework.Method {
	method := framework.Method{Name: "Census", Metrics: []framework.MetricInfo{info("now"), info("max")}}
	return fold.Define(method, func() *census { return &census{} })
}

func start(t *testing.T, env *framework.Env, method framework.Method, source framework.ParamSource) engine.Request {
	g := NewWithT(t)
	params, err := method.Bind(source)
	g.Expect(err).NotTo(HaveOccurred())
	running, err := engine.Start(t.Context(), env, engine.Spec{Method: method, Params: params})
	g.Expect(err).NotTo(HaveOccurred())
	return engine.Request{Running: running}
}

func request(t *testing.T, c *frameworktest.Cluster, config censusConfig) engine.Request {
	return start(t, c.Env(), censusMethod(), framework.FromConfig(config))
}

func expectation(t *testing.T, line string) []reports.Expectation {
	e, err := reports.ParseExpectation(line)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return []reports.Expectation{e}
}

// record records a cluster from now on. replay ends the recording, and returns the replayed form of a live result.
func record(t *testing.T, env *framework.Env) (replay func(reports.Result) reports.Result) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), recording.FileName)
	recorder, err := recording.Start(env, path, recording.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	return func(live reports.Result) reports.Result {
		g.Expect(recorder.Close()).To(Succeed())
		file, err := os.Open(path)
		g.Expect(err).NotTo(HaveOccurred())
		defer file.Close()
		// The report has no verdict that the replay could copy.
		stored := reports.Result{Method: live.Method, Entry: live.Entry}
		report := &reports.Report{Run: reports.Run{Finished: true}, Measurements: []reports.Result{stored}}
		replayed, err := engine.Replay{Methods: []framework.Method{censusMethod()}}.Run(t.Context(), file, report)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(replayed.Results[0].Notes).NotTo(ContainElement(ContainSubstring("not replayed")))
		return replayed.Results[0]
	}
}

func TestGathersAreReadAtOneInstantButATimeoutIsFinal(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	observer := request(t, c, censusConfig{})
	patient := request(t, c, censusConfig{WaitFor: 1, Timeout: time.Hour})
	hasty := request(t, c, censusConfig{WaitFor: 1})

	read := make(chan struct{})
	var responses []engine.Response
	go func() {
		defer close(read)
		responses = engine.Gather(t.Context(), nil, observer, patient)
	}()
	g.Eventually(access.Hub(c.Env()).Waiting).WithContext(t.Context()).Should(BeTrue())
	c.Apply(object("a"))
	<-read
	g.Expect(texts(responses[0].Result)).To(HaveKeyWithValue("now", "1"), "the observer saw what ended the other's wait")
	g.Expect(responses[1].Result.Verdict).To(Equal(reports.Pass))

	c.Delete(object("a"))
	responses = engine.Gather(t.Context(), func() { c.Apply(object("a")) }, observer, hasty)
	g.Expect(texts(responses[0].Result)).To(HaveKeyWithValue("now", "1"))
	g.Expect(responses[1].Result.Verdict).To(Equal(reports.Fail), "what came after its time does not save it")
}

func TestAWaitThatLooksOverOnAStalledWatchIsNotSavedLater(t *testing.T) {
	c := frameworktest.New(t)
	c.Apply(object("a"))
	r := request(t, c, censusConfig{WaitFor: 1, Timeout: time.Second})
	c.Stall()
	c.Delete(object("a"))
	response := engine.Gather(t.Context(), func() {
		c.Resume()
		c.Advance(time.Minute)
		c.Apply(object("a"))
	}, r)[0]
	NewWithT(t).Expect(response.Result.Verdict).To(Equal(reports.Inconclusive))
}

func TestAPassIsPendingUntilItsHistoryIsProved(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	comeAndGo(c)() // as no real cluster is at version 0
	r := request(t, c, censusConfig{Most: 5})
	first := engine.Gather(t.Context(), nil, r)[0]
	g.Expect(first.Result.Verdict).To(Equal(reports.Inconclusive), "the stand-in")
	c.Apply(object("after-the-read"))
	proved := first.Pending.Resolve(t.Context())
	g.Expect(proved).To(And(HaveField("Verdict", reports.Pass), HaveField("Metrics", first.Result.Metrics)))

	c.Hide(comeAndGo(c))
	pending := engine.Gather(t.Context(), nil, r)[0].Pending
	disproved := pending.Resolve(t.Context())
	g.Expect(disproved.Verdict).To(Equal(reports.Inconclusive))
	g.Expect(texts(disproved)).To(And(HaveKeyWithValue("max", "1 or more"), HaveKeyWithValue("now", "1")))
	g.Expect(pending.Resolve(t.Context())).To(Equal(disproved))
}

func TestAnEmptyWaitPassesOnlyOnItsTermsAndAReplayAgrees(t *testing.T) {
	for name, tc := range map[string]struct {
		mayPass, gap, wrote bool
		waitFor             int
		expect              string
		want                reports.Verdict
	}{
		"strict":              {want: reports.Inconclusive},
		"allowed":             {mayPass: true, want: reports.Pass},
		"with an expectation": {mayPass: true, expect: "now == 0", want: reports.Inconclusive},
		"after a gap":         {mayPass: true, gap: true, want: reports.Inconclusive},
		"the run made some":   {mayPass: true, wrote: true, want: reports.Inconclusive},
		"with a broken rule":  {mayPass: true, waitFor: 1, want: reports.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), frameworktest.New(t)
			replay := record(t, c.Env())
			r := request(t, c, censusConfig{Namespace: "shop", AwaitsAny: true, WaitFor: tc.waitFor})
			r.EmptyWaitPasses = tc.mayPass
			if tc.expect != "" {
				r.Expect = expectation(t, tc.expect)
			}
			if tc.wrote {
				c.Env().Wrote(framework.Write{APIVersion: "v1", Kind: "ConfigMap", Namespace: "other", Name: "a"})
			}
			if tc.gap {
				c.Disconnect()
				c.Advance(time.Second)
				c.Relist()
			}
			response := engine.Gather(t.Context(), nil, r)[0]
			g.Expect(response.Result.Verdict).To(Equal(tc.want))
			g.Expect(response.EmptyWait != "").To(Equal(tc.want == reports.Pass))
			g.Expect(replay(response.Result).Verdict).To(Equal(tc.want))
		})
	}
}

func TestAFailureAfterLostLoadIsInconclusiveAndAReplayAgrees(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	replay := record(t, c.Env())
	passing, failing := request(t, c, censusConfig{}), request(t, c, censusConfig{WaitFor: 1})
	passing.LoadLost = func() bool { return true }
	failing.LoadLost = passing.LoadLost
	responses := engine.Gather(t.Context(), nil, passing, failing)
	g.Expect(responses[0].Result.Verdict).To(Equal(reports.Pass))
	excused := And(
		HaveField("Verdict", reports.Inconclusive),
		HaveField("Reason", HavePrefix("with a worker lost, this may not be the cluster's doing: expected now >= 1, found 0")))
	g.Expect(responses[1].Result).To(excused)
	g.Expect(replay(responses[1].Result)).To(excused)
}

func TestAFirstCatchUpComesBeforeTheWaitAndDoesNotReadEarly(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	replay := record(t, c.Env())
	r := request(t, c, censusConfig{CatchesUpFirst: true, Timeout: time.Hour})
	c.Apply(object("a"))
	result := engine.Gather(t.Context(), func() { c.Apply(object("b")) }, r)[0].Result
	want := map[string]string{"before": "1", "now": "2", "changes": "2", "min": "0", "max": "2"}
	g.Expect(texts(result)).To(Equal(want))
	g.Expect(texts(replay(result))).To(Equal(want))
}

func TestAResultIsRedacted(t *testing.T) {
	c := frameworktest.New(t)
	c.Env().Redactor().Add("k3y-77f0c1d2")
	c.Apply(object("k3y-77f0c1d2"))
	result := engine.Gather(t.Context(), nil, request(t, c, censusConfig{WaitFor: 2}))[0].Result
	NewWithT(t).Expect(result.Reason).To(Equal("expected now >= 2, found 1: the newest is " + redact.Mark))
}

// plain is a measurement that is not a fold.
type plain struct {
	config plainConfig
	value  float64
}

type plainConfig struct{ PanicsInWorker, FailsToGather bool }

func (p *plain) Start(_ context.Context, env *framework.Env) error {
	if p.config.PanicsInWorker {
		env.Go(func(context.Context) { panic("in the worker") })
	}
	return nil
}

func (p *plain) Act(context.Context, string, plainConfig) error {
	p.value++
	return nil
}

func (p *plain) Gather(context.Context) (result reports.Result, err error) {
	if p.config.FailsToGather {
		return result, errors.New("no backup")
	}
	result.Add(info("value").Of(p.value, 1))
	return result, nil
}

func startPlain(t *testing.T, config plainConfig) engine.Request {
	method := framework.Define(framework.Method{Name: "Plain", Actions: []string{"bump"}},
		func(config plainConfig) *plain { return &plain{config: config} })
	return start(t, frameworktest.New(t).Env(), method, framework.FromConfig(config))
}

func TestAMeasurementThatIsNotAFoldActsAndIsJudged(t *testing.T) {
	g, r := NewWithT(t), startPlain(t, plainConfig{})
	gather := func() reports.Result { return engine.Gather(t.Context(), nil, r)[0].Result }
	g.Expect(gather()).To(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("no verdict"))))
	r.Expect = expectation(t, "value == 1")
	g.Expect(gather().Verdict).To(Equal(reports.Fail))
	r.LoadLost = func() bool { return true }
	g.Expect(gather().Verdict).To(Equal(reports.Inconclusive))
	g.Expect(r.Running.Act(t.Context(), "bump", framework.Params{})).To(Succeed())
	g.Expect(gather().Verdict).To(Equal(reports.Pass))
	g.Expect(r.Running.Act(t.Context(), "jump", framework.Params{})).To(MatchError(`Plain has no action "jump"`))
}

func TestTroubleInAMeasurementThatIsNotAFoldStaysItsOwn(t *testing.T) {
	g := NewWithT(t)
	g.Expect(engine.Gather(t.Context(), nil, startPlain(t, plainConfig{FailsToGather: true}))[0].Err).To(MatchError("no backup"))
	r := startPlain(t, plainConfig{PanicsInWorker: true})
	g.Eventually(func() reports.Result { return engine.Gather(t.Context(), nil, r)[0].Result }).WithContext(t.Context()).
		Should(And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", "panic: in the worker")))
}
