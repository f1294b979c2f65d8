package compare_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
)

func run(t testing.TB, base, next []*reports.Report, options compare.Options) *compare.Comparison {
	t.Helper()
	c, err := compare.Runs(base, next, options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func change(t *testing.T, c *compare.Comparison, metric string) compare.Change {
	t.Helper()
	i := slices.IndexFunc(c.Changes, func(c compare.Change) bool { return c.Metric == metric })
	if i < 0 {
		t.Fatalf("no %s in %+v", metric, c.Changes)
	}
	return c.Changes[i]
}

var absent = math.NaN()

// runs makes a run for each value of a metric, beside another metric that never changes.
func runs(like reports.Metric, values ...float64) []*reports.Report {
	var all []*reports.Report
	for i, v := range values {
		r := reporttest.Passed(reporttest.Latency("steady", 1))
		r.Run.Started = reporttest.At(float64(100 * i))
		if like.Value = v; !math.IsNaN(v) {
			r.Measurements[0].Add(like)
		}
		all = append(all, r)
	}
	return all
}

func wantVerdict(t *testing.T, c *compare.Comparison, verdict reports.Verdict, words ...string) {
	t.Helper()
	text, err := json.Marshal([]any{c.Problems, c.Differences, c.Notes, c.Changes})
	if err != nil {
		t.Fatal(err)
	}
	if c.Verdict != verdict {
		t.Errorf("got %s, want %s: %s", c.Verdict, verdict, text)
	}
	for _, word := range words {
		if !strings.Contains(string(text), word) {
			t.Errorf("no %q in %s", word, text)
		}
	}
}

var (
	latency      = reporttest.Latency("x", 0)
	rate         = reports.Metric{Name: "x", Unit: reports.PerSecond, Better: reports.Higher}
	count        = reports.Metric{Name: "x", Unit: reports.Count, Better: reports.Lower}
	exact        = reports.Metric{Name: "x", Unit: reports.Count, Better: reports.Lower, Exact: true}
	ready        = reports.Metric{Name: "x", Unit: reports.Count, Better: reports.Higher, Exact: true}
	lowest       = reports.Metric{Name: "x.min", Unit: reports.Count, Better: reports.Higher, Exact: true}
	fewestReady  = reports.Metric{Name: "x.min", Unit: reports.Count, Better: reports.Higher}
	availability = reports.Metric{Name: "availability", Unit: reports.Ratio, Better: reports.Higher}
	neutral      = reports.Metric{Name: "x", Unit: reports.Count, Better: reports.Neutral}
)

func near(center float64) []float64 {
	return []float64{center, center * 1.01, center * 0.99, center * 1.02, center * 0.98}
}

func TestStatusOfAMetric(t *testing.T) {
	type values = []float64
	for _, c := range []struct {
		name       string
		like       reports.Metric
		base, next values
		want       compare.Status
	}{
		{"significant and beyond tolerance", latency, near(1), near(1.2), compare.Regressed},
		{"significant but within tolerance", latency, near(1), near(1.08), compare.Unchanged},
		{"beyond tolerance but not significant", latency, values{1, 2, 1.2, 0.7, 1.5}, values{1.5, 2.5, 1, 1.3, 2}, compare.Uncertain},
		{"below the floor", latency, near(0.001), near(0.002), compare.Unchanged},
		{"faster", latency, near(1), near(0.5), compare.Improved},
		{"a rate that fell", rate, near(100), near(80), compare.Regressed},
		{"a rate that rose", rate, near(100), near(150), compare.Improved},
		{"a worse run hides no regression", latency, near(1), values{1.3, 1.32, 1.31, 1.29, 100}, compare.Regressed},
		{"nor does a bad base run", latency, values{1, 1, 1, 1, 100}, near(1.4), compare.Uncertain},
		{"one outlier alone", latency, near(1), values{1, 1, 1, 1, 100}, compare.Uncertain},
		{"one run a side", latency, values{1}, values{1.11}, compare.Uncertain},
		{"one run a side, and far worse", latency, values{1}, values{5}, compare.Regressed},
		{"one run a side, and a stall", latency, values{0.02}, values{0.5}, compare.Uncertain},
		{"one run a side, and more requests", count, values{105}, values{160}, compare.Uncertain},
		{"one run a side, and far more requests", count, values{2}, values{60}, compare.Regressed},
		{"a small count that varies", count, values{0, 1, 3, 1}, values{2, 4, 1, 3}, compare.Unchanged},
		{"a lowest count that differs once", lowest, values{1}, values{0}, compare.Uncertain},
		{"a lowest count that fell each time", lowest, values{9, 9, 9, 9}, values{8, 8, 7, 8}, compare.Regressed},
		{"the fewest ready, counted from an earlier start", fewestReady, values{100, 100}, values{10, 10}, compare.Uncertain},
		{"the fewest ready, counted from a later start", fewestReady, values{10}, values{100}, compare.Unchanged},
		{"the fewest ready fell each time", fewestReady, values{100, 100, 100, 100}, values{10, 10, 20, 10}, compare.Regressed},
		{"the fewest ready fell to none", fewestReady, values{100}, values{0}, compare.Regressed},
		{"an exact count that varies", exact, values{0, 2, 0, 0}, values{3, 0, 0, 1}, compare.Uncertain},
		{"an exact count that became usual", exact, values{0, 2, 0, 0}, values{2, 2, 2, 2}, compare.Uncertain},
		{"availability fell", availability, values{1, 0.999, 1, 1}, values{0.95, 0.94, 0.95, 0.96}, compare.Regressed},
		{"availability fell once", availability, values{1}, values{0.94}, compare.Uncertain},
		{"about as much was unavailable", availability, values{0.9}, values{0.895}, compare.Unchanged},
		{"one run a side, at the tolerance", latency, values{1}, values{1.1}, compare.Unchanged},
		{"one bad run of three", latency, values{1, 1, 1}, values{1, 9, 1}, compare.Uncertain},
		{"from zero", latency, values{0, 0, 0, 0, 0}, near(0.5), compare.Regressed},
		{"from zero to below the floor", latency, values{0}, values{0.002}, compare.Unchanged},
		{"zero and zero", count, values{0, 0, 0, 0}, values{0, 0, 0, 0}, compare.Unchanged},
		{"a count with no noise", count, values{0, 0, 0, 0}, values{1, 1, 1, 1}, compare.Regressed},
		{"negative values", count, near(-10), near(-5), compare.Regressed},
		{"huge values", count, near(1e300), near(1e305), compare.Regressed},
		{"an exact count in one run", exact, values{0, 0, 0, 0, 0}, values{0, 0, 1, 0, 0}, compare.Regressed},
		{"an exact count has no tolerance", ready, values{1000}, values{999}, compare.Regressed},
		{"an exact count no worse than it has been", exact, values{0, 2, 0, 0}, values{2, 0, 0, 1}, compare.Unchanged},
		{"an exact count that one run lacks", exact, values{0, 0, 0, 0}, values{0, 0, absent, 0}, compare.Vanished},
		{"neutral", neutral, near(1), near(50), compare.Informational},
		{"neutral and gone", neutral, values{1}, values{absent}, compare.Informational},
		{"gone", latency, values{1}, values{absent}, compare.Vanished},
		{"gone from most runs", latency, near(1), values{1, absent, absent, 1, absent}, compare.Vanished},
		{"lacking in one run", latency, near(1), values{1, 1, absent, 1, 1}, compare.Unchanged},
		{"always rare", latency, values{1, absent, absent, absent}, values{absent, absent, absent, absent}, compare.Informational},
		{"new", latency, values{absent}, values{5}, compare.Added},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := run(t, runs(c.like, c.base...), runs(c.like, c.next...), compare.Options{})
			if status := change(t, got, c.like.Name).Status; status != c.want {
				t.Errorf("got %s, want %s", status, c.want)
			}
			wantVerdict(t, got, reports.Worst(reports.Pass, c.want.Verdict()))
		})
	}
}

func TestARegressionIsNamedWithItsInterval(t *testing.T) {
	c := run(t, runs(latency, near(1)...), runs(latency, near(1.5)...), compare.Options{})
	wantVerdict(t, c, reports.Fail, "x of pods regressed from 1s to 1.5s, +50% [+4")
	if !c.Tested || len(c.Notes) > 0 {
		t.Errorf("tested: %v, notes: %q", c.Tested, c.Notes)
	}
}

func TestAChangeAndItsIntervalShareAUnit(t *testing.T) {
	c := compare.Change{Unit: reports.Seconds, Base: &compare.Sample{Center: 0.1}, New: &compare.Sample{Center: 1}}
	for want, interval := range map[string][2]float64{"+900% [+850%, +950%]": {0.85, 0.95}, "+900ms [+600ms, +1.2s]": {0.6, 1.2}} {
		c.Interval = &interval
		if got := c.Text(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAChangeUnderTheFloorSaysSo(t *testing.T) {
	wantVerdict(t, run(t, runs(latency, 0.01), runs(latency, 0.015), compare.Options{}), reports.Pass, "under the floor of 10ms")
}

func TestNoMoreRunsAreAskedForOnceARunHasFailed(t *testing.T) {
	next := runs(latency, 1.5)
	next[0].Verdict, next[0].Dir = reports.Fail, "new/run-1"
	got := decide(t, runs(latency, 1), next, compare.Policy{})
	wantVerdict(t, got, reports.Fail, "the new run (new/run-1) failed")
	if slices.ContainsFunc(got.Problems, func(p compare.Problem) bool { return strings.Contains(p.Reason, "settle") }) {
		t.Errorf("got %v", got.Problems)
	}
}

func TestAChangeHasItsLimit(t *testing.T) {
	type values = []float64
	for _, c := range []struct {
		name string
		like reports.Metric
		base values
		want float64
	}{
		{"the tolerance", latency, values{2, 2}, 2.2},
		{"the floor", latency, values{0.02, 0.02}, 0.03},
		{"where more is better", rate, values{100, 100}, 90},
		{"a steady count has no floor", count, values{10, 10}, 11},
		{"a correctness count has no tolerance", exact, values{0, 2}, 2},
		{"what was unavailable", availability, values{0.9, 0.9}, 0.89},
	} {
		same := runs(c.like, c.base...)
		got := change(t, run(t, same, same, compare.Options{}), c.like.Name).Limit
		if got == nil || math.Abs(*got-c.want) > 1e-9 {
			t.Errorf("%s: got %v, want %v", c.name, ptr.Deref(got, math.NaN()), c.want)
		}
	}
}

func TestTooFewRunsAreOwnedUpTo(t *testing.T) {
	c := run(t, runs(latency, near(1)...), runs(latency, 1, 1, 1), compare.Options{})
	wantVerdict(t, c, reports.Pass, "Too few runs", "needs 4 runs a side")
	if c.Tested || change(t, c, "x").Interval != nil {
		t.Error("it claims a test")
	}
}

func TestRanges(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct {
		name       string
		base, next [3]float64 // seen, low, high
		want       reports.Verdict
	}{
		{"worse wherever it lies", [3]float64{1, 1, 1}, [3]float64{9, 8, 9}, reports.Fail},
		{"seen late, perhaps", [3]float64{1, 1, 1}, [3]float64{3, 1, 3}, reports.Inconclusive},
		{"fine wherever it lies", [3]float64{1, 1, 1}, [3]float64{1, 0.2, 1.05}, reports.Pass},
		{"unfinished, and fine so far", [3]float64{1, 1, 1}, [3]float64{0.5, 0.5, inf}, reports.Inconclusive},
		{"unfinished, and worse already", [3]float64{1, 1, 1}, [3]float64{8, 8, inf}, reports.Fail},
		{"the base may have been better", [3]float64{1, 0.2, 1}, [3]float64{1, 1, 1}, reports.Inconclusive},
		{"the same bucket of a histogram", [3]float64{1.5, 1, 2}, [3]float64{1.5, 1, 2}, reports.Pass},
		{"the next bucket", [3]float64{1.5, 1, 2}, [3]float64{3, 2, 4}, reports.Inconclusive},
		{"open on both sides", [3]float64{1, 1, inf}, [3]float64{1, 1, inf}, reports.Pass},
		{"open on both sides, and worse so far", [3]float64{1, 1, inf}, [3]float64{2, 2, inf}, reports.Inconclusive},
		{"the base never finished", [3]float64{1, 1, inf}, [3]float64{1, 1, 1}, reports.Pass},
	} {
		for _, n := range []int{1, 5} {
			t.Run(c.name, func(t *testing.T) {
				side := func(v [3]float64) (all []*reports.Report) {
					for _, noise := range near(1)[:n] {
						all = append(all, reporttest.Passed(reporttest.Latency("x", v[0]*noise).Between(v[1]*noise, v[2]*noise)))
					}
					return all
				}
				wantVerdict(t, run(t, side(c.base), side(c.next), compare.Options{}), c.want)
			})
		}
	}
}

func TestWholeRunsDecideToo(t *testing.T) {
	type edit = func(base, next *reports.Report)
	for _, c := range []struct {
		name    string
		edit    edit
		options compare.Options
		want    reports.Verdict
		words   string
	}{
		{"both failed", func(b, n *reports.Report) { b.Verdict, n.Verdict, n.Reason = reports.Fail, reports.Fail, "no leader" }, compare.Options{}, reports.Fail, "failed: no leader"},
		{"the base failed", func(b, _ *reports.Report) { b.Verdict = reports.Fail }, compare.Options{}, reports.Pass, "the base run (r7k2m9) failed"},
		{"the base broke off", func(b, _ *reports.Report) { b.Verdict, b.Steps[0].NotRun = reports.Fail, true }, compare.Options{}, reports.Inconclusive, "did not get through its steps"},
		{"the base failed to measure", func(b, n *reports.Report) {
			b.Verdict = reports.Fail
			n.Measurements[0].Add(reporttest.Latency("y", 1))
		}, compare.Options{}, reports.Inconclusive, "y of pods could not be compared"},
		{"failed and unlike", func(_, n *reports.Report) { n.Verdict, n.Run.Scenario = reports.Fail, "other" }, compare.Options{}, reports.Fail, "not comparable"},
		{"inconclusive", func(_, n *reports.Report) { n.Verdict = reports.Inconclusive }, compare.Options{}, reports.Inconclusive, "was inconclusive"},
		{"an inconclusive base", func(b, _ *reports.Report) { b.Verdict = reports.Inconclusive }, compare.Options{}, reports.Inconclusive, "the base run"},
		{"skipped", func(_, n *reports.Report) { n.Verdict = reports.Skipped }, compare.Options{}, reports.Inconclusive, "was skipped"},
		{"interrupted", func(_, n *reports.Report) { n.Run.Interrupted = true }, compare.Options{}, reports.Inconclusive, "interrupted"},
		{"a killed base", func(b, _ *reports.Report) { b.Run.Finished = false }, compare.Options{}, reports.Inconclusive, "has not finished"},
		{"another scenario", func(_, n *reports.Report) { n.Run.Scenario = "other" }, compare.Options{}, reports.Inconclusive, "the scenario is rollout in the base runs and other in the new"},
		{"another provider", func(_, n *reports.Report) { n.Run.Clusters[0].Provider = "kind" }, compare.Options{}, reports.Inconclusive, "the provider is"},
		{"larger and slower", func(_, n *reports.Report) { n.Run.Clusters[0].Nodes, n.Measurements[0].Metrics[0].Value = 60, 9 }, compare.Options{}, reports.Inconclusive, "number of nodes is 6"},
		{"larger, allowed", func(_, n *reports.Report) { n.Run.Clusters[0].Nodes = 60 }, compare.Options{AllowMismatch: true}, reports.Pass, "number of nodes is 6"},
		{"another version", func(_, n *reports.Report) { n.Run.Clusters[0].KubernetesVersion = "v1.35.0" }, compare.Options{}, reports.Pass, "v1.35.0 in the new"},
		{"another tuning", func(_, n *reports.Report) { n.Run.Clusters[0].Tuning = "GOGC 200" }, compare.Options{}, reports.Pass, "tuning is none in the base runs and GOGC 200"},
		{"another value", func(_, n *reports.Report) { n.Run.Values = map[string]string{"Pods": "9"} }, compare.Options{}, reports.Pass, "value of Pods is unset"},
		{"another unit", func(_, n *reports.Report) { n.Measurements[0].Metrics[0].Unit = reports.Count }, compare.Options{}, reports.Inconclusive, "unit differs"},
		{"nothing measured", func(b, n *reports.Report) { b.Measurements, n.Measurements = nil, nil }, compare.Options{}, reports.Inconclusive, "nothing was compared"},
		{"turned neutral and slower", func(_, n *reports.Report) {
			n.Measurements[0].Metrics[0] = reports.Metric{Name: "x", Value: 5, Unit: reports.Seconds}
		}, compare.Options{}, reports.Fail, "regressed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			base, next := reporttest.Passed(reporttest.Latency("x", 1)), reporttest.Passed(reporttest.Latency("x", 1))
			c.edit(base, next)
			wantVerdict(t, run(t, []*reports.Report{base}, []*reports.Report{next}, c.options), c.want, c.words)
		})
	}
}

func TestASideThatMixesSetUpsIsRefused(t *testing.T) {
	for trait, edit := range map[string]func(*reports.Run){
		"value of Image":     func(r *reports.Run) { r.Values = map[string]string{"Image": "new"} },
		"scenario's digest":  func(r *reports.Run) { r.ScenarioDigest = "other" },
		"Kubernetes version": func(r *reports.Run) { r.Clusters[0].KubernetesVersion = "v1.35.0" },
	} {
		pure, mixed := runs(latency, near(1)...), runs(latency, near(1)...)
		edit(&mixed[2].Run)
		wantVerdict(t, run(t, pure, mixed, compare.Options{}), reports.Inconclusive, "a side mixes", trait)
		wantVerdict(t, run(t, mixed, pure, compare.Options{}), reports.Inconclusive, "a side mixes", trait)
		wantVerdict(t, run(t, pure, mixed, compare.Options{AllowMismatch: true}), reports.Pass)
	}
}

func TestAnUncertainChangeSaysHowManyRunsWouldSettleIt(t *testing.T) {
	spread := func(center float64, runs int) (values []float64) {
		for i := range runs {
			values = append(values, center*[]float64{0.85, 1.15}[i%2])
		}
		return values
	}
	few := run(t, runs(latency, spread(1, 4)...), runs(latency, spread(1.2, 4)...), compare.Options{})
	wantVerdict(t, few, reports.Inconclusive, "runs a side would settle it")
	enough := run(t, runs(latency, spread(1, few.RunsNeeded)...), runs(latency, spread(1.2, few.RunsNeeded)...), compare.Options{})
	wantVerdict(t, enough, reports.Fail)
	half := few.RunsNeeded / 2
	wantVerdict(t, run(t, runs(latency, spread(1, half)...), runs(latency, spread(1.2, half)...), compare.Options{}), reports.Inconclusive)
}

func TestAMissingBase(t *testing.T) {
	next := runs(latency, 1)
	if _, err := compare.Runs(nil, next, compare.Options{}); err == nil {
		t.Error("no base is no error")
	}
	allow := compare.Options{AllowMissingBase: true}
	if _, err := compare.Runs(next, nil, allow); err == nil {
		t.Error("no new runs is no error")
	}
	for _, verdict := range []reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive} {
		next[0].Verdict = verdict
		wantVerdict(t, run(t, nil, next, allow), verdict, "no base runs")
	}
}

func TestGathersMatchByTheirPlace(t *testing.T) {
	gathers := func(values ...float64) []*reports.Report {
		r := reporttest.Passed()
		r.Measurements = nil
		for _, v := range values {
			r.Measurements = append(r.Measurements, reporttest.Passed(reporttest.Latency("x", v)).Measurements...)
		}
		return []*reports.Report{r}
	}
	wantVerdict(t, run(t, gathers(1, 5, 9), gathers(1, 5, 9), compare.Options{}), reports.Pass)
	wantVerdict(t, run(t, gathers(1, 5, 9), gathers(1, 80, 9), compare.Options{}), reports.Fail, "x of pods #2 regressed")
	wantVerdict(t, run(t, gathers(9), gathers(1, 5, 9), compare.Options{}), reports.Pass)
	wantVerdict(t, run(t, gathers(1, 5, 9), gathers(1, 9), compare.Options{}), reports.Inconclusive, "#2 vanished")
}

func TestGeneratedNamesMatchAcrossRuns(t *testing.T) {
	labelled := func(id, prefix, key string, value float64, names ...string) []*reports.Report {
		r := reporttest.Passed()
		r.Run.ID, r.Run.NamespacePrefix = id, prefix
		for i, name := range names {
			m := reporttest.Latency("x", value/float64(i+1))
			m.Labels = map[string]string{key: name}
			r.Measurements[0].Add(m)
		}
		return []*reports.Report{r}
	}
	for _, c := range []struct{ key, base, next, want string }{
		{"namespace", "alpha-1", "beta-1", "x{namespace=*-1}"},
		{"namespace", "test-a1b2c3-2", "test-zz9y8x-2", "x{namespace=*-2}"},
		{"lease", "kube-system/holder-run111", "kube-system/holder-run222", "x{lease=kube-system/holder-*}"},
		{"object", "alpha-1/web-7d9c5b6f4-x2k8q", "beta-1/web-5f6b8c9d77-m4n5p", "x{object=*-1/web-*}"},
		{"pod", "agent-x2k8q agent-zzzzz", "agent-m4n5p", "x{pod=agent-*}"},
		{"pod", "db-0", "db-0", "x{pod=db-0}"},
		{"pod", "kube-proxy", "kube-proxy", "x{pod=kube-proxy}"},
		{"port", "web-https", "web-https", "x{port=web-https}"},
	} {
		got := run(t, labelled("run111", "alpha", c.key, 1, strings.Fields(c.base)...), labelled("run222", "beta", c.key, 9, c.next), compare.Options{})
		wantVerdict(t, got, reports.Fail, c.want+" of pods regressed from 1s to 9s")
	}
	got := run(t, labelled("run111", "shop", "namespace", 1, "shop-1", "shop-2"), labelled("run222", "shop", "namespace", 1, "shop-1"), compare.Options{})
	wantVerdict(t, got, reports.Inconclusive, "x{namespace=shop-2} of pods vanished")
}

func TestARunInterruptedBeforeItHadNodesHidesNoRegression(t *testing.T) {
	next := runs(latency, near(2)...)
	next[4].Run.Interrupted, next[4].Run.Clusters[0].Nodes = true, 0
	wantVerdict(t, run(t, runs(latency, near(1)...), next, compare.Options{}), reports.Fail, "x of pods regressed", "interrupted")
}

func TestMoreOpenRangesThanTheBaseHasAreUncertain(t *testing.T) {
	side := func(open int) []*reports.Report {
		all := runs(latency, near(1)...)
		for _, r := range all[:open] {
			m := &r.Measurements[0].Metrics[1]
			*m = m.Between(m.Value, math.Inf(1))
		}
		return all
	}
	wantVerdict(t, run(t, side(1), side(1), compare.Options{}), reports.Pass, "both sides know only a lower bound")
	wantVerdict(t, run(t, side(0), side(1), compare.Options{}), reports.Inconclusive, "only a lower bound")
	wantVerdict(t, run(t, side(1), side(4), compare.Options{}), reports.Inconclusive, "only a lower bound")
}

func TestARunCountsOnceAndOnOneSide(t *testing.T) {
	read := func(indexes string) (side []*reports.Report) {
		for _, i := range indexes {
			side = append(side, runs(latency, 0, 1, 2, 3)[i-'0'])
		}
		return side
	}
	spell := func(side []*reports.Report) (indexes string) {
		for _, r := range side {
			indexes += r.Measurements[0].Metrics[1].Text()[:1]
		}
		return indexes
	}
	for _, c := range []struct{ base, next, want, note string }{
		{"01", "23", "01 23", ""},
		{"0000", "1211", "0 12", "copy of another: 5 reports"},
		{"0123", "23", "01 23", "only as new: 2 runs"},
		{"01", "0123", "01 23", "only as base: 2 runs"},
		{"012", "23", "01 23", "only as new: 1 run"},
		{"01", "10", "01 10", "cannot show a regression"},
		{"", "1", " 1", ""},
	} {
		base, next, notes := compare.Distinct(read(c.base), read(c.next))
		if got, note := spell(base)+" "+spell(next), strings.Join(notes, " "); got != c.want || !strings.Contains(note, c.note) || c.note == "" && note != "" {
			t.Errorf("%s against %s: got %q with %q, want %q with %q", c.next, c.base, got, note, c.want, c.note)
		}
	}
}
