package telemetry_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

// buckets is a histogram h, from its labels and from pairs of edge and count.
func buckets(labels string, pairs ...any) (page string) {
	for i := 0; i < len(pairs); i += 2 {
		page += fmt.Sprintf("h_bucket{%sle=\"%v\"} %v\n", labels, pairs[i], pairs[i+1])
	}
	return page
}

func TestOddPages(t *testing.T) {
	t.Parallel()
	const inf, a, b = "+Inf", `k="a",`, `k="b",`
	empty := buckets("", inf, 0)
	for name, test := range map[string]struct {
		metric string
		pages  []string
		// doubt is a part of the reason, if the result is inconclusive.
		doubt string
		shown shown
	}{
		"blanks":               {"g", []string{"g 1", "# TYPE g gauge \r\n\n  g {k = \"a\",} 9 \r\n\tg 1"}, "", shown{"g.max": "10"}},
		"infinite":             {"g", []string{"g 1", "g +Inf", "g -Inf", "g 2"}, "", shown{"g.max": "+Inf", "g.min": "-Inf", "g": "2"}},
		"both infinities":      {"g", []string{"g 1", "g +Inf\ng{k=\"a\"} -Inf"}, "sum of +Inf and -Inf", shown{"g.max": ""}},
		"twice the same":       {"c_total", []string{"c_total 1", "c_total 3\nc_total 3"}, "", shown{"c_total.increase": "2"}},
		"twice":                {"g", []string{"g 1", "g 900\ng 1"}, "line 3, g: it is given twice, as 900 and as 1", nil},
		"senseless at first":   {"g", []string{"g 1 2 3", "g 1"}, `line 2, "g 1 2 3"`, shown{"g.max": ""}},
		"senseless in between": {"g", []string{"g 1", "g 1\nother{ 1", "g 1"}, "line 3", shown{"g.max": "1 or more", "g.min": "1 or less"}},
		"a label twice":        {"g", []string{"g 1", `g{k="a",k="b"} 1`}, "label k twice", nil},
		"negative counter":     {"c_total", []string{"c_total 1", "c_total -1"}, "cannot be -1", nil},
		"counter away":         {"c_total", []string{"c_total 1000", "", "c_total 1002"}, "dropped a series", shown{"c_total.increase": "2"}},
		"histogram away":       {"h", []string{buckets("", 1, 5, inf, 9), "", buckets("", 1, 6, inf, 10)}, "dropped", shown{"h.max": "0 to 1"}},
		"gauge gone":           {"g", []string{"g 1\ng{k=\"a\"} 1", "g 1"}, "dropped a series", nil},
		"gauge turns NaN":      {"g", []string{"g 1", "g NaN"}, "dropped a series", shown{"g": "any value"}},
		"NaN in a sum":         {"g", []string{"g 1\ng{k=\"a\"} NaN", "g 1\ng{k=\"a\"} NaN"}, "", shown{"g": "any value", "g.max": "any value"}},
		"NaN hides a peak":     {"g", []string{"g 9\ng{k=\"a\"} NaN", "g 1\ng{k=\"a\"} 1"}, "", shown{"g": "2", "g.max": "2 or more"}},
		"NaN at first":         {"g", []string{"g NaN", "g 1"}, "", shown{"g": "1", "g.max": "1"}},
		"empty label":          {"c_total", []string{`c_total{k=""} 5`, "c_total 6"}, "", shown{"c_total.increase": "1"}},
		"not a histogram":      {"g", []string{"g 1", "g 2\ng_bucket 7\ng_count 9"}, "", shown{"g": "2", "g.count": ""}},
		"quoted name":          {"a.b c", []string{`{"a.b c"} 1`, `{"k.l"="m", "a.b c"} 2` + "\n" + `{"a.b c"} 1`}, "", shown{`"a.b c.max"`: "3"}},
		"negative edge":        {"h", []string{empty, buckets("", -0.5, 9, 0, 10, inf, 10)}, "", shown{"h.p50": "-0.5 or less", "h.max": "-0.5 to 0"}},
		"no +Inf":              {"h", []string{empty, buckets("", 1, 10) + "h_count 100"}, "", shown{"h.p99": "1 or more", "h.count": "100"}},
		"no +Inf and no count": {"h", []string{empty, buckets("", 1, 10)}, "line 2, h: it has neither", nil},
		"another count":        {"h", []string{empty, buckets("", inf, 10) + "h_count 100"}, "both 10 and 100 up to +Inf", nil},
		"falling buckets":      {"h", []string{empty, buckets("", 1, 10, 2, 4, inf, 10)}, "line 3, h: its buckets fall", nil},
		"reset and grown":      {"h", []string{buckets("", 1, 5, inf, 5), buckets("", 1, 0, inf, 8)}, "were lost", shown{"h.count": "8", "h.p50": "1 or more"}},
		"edges respelt":        {"h", []string{buckets("", 1, 5, inf, 5), buckets("", inf, 6, "1.0", 6)}, "", shown{"h.count": "1", "h.max": "0 to 1"}},
		"different edges": {"h", []string{"", buckets(a, 0.1, 100, 1, 100, inf, 100) + buckets(b, 0.5, 100, 5, 100, inf, 100)}, "",
			shown{"h.p50": "0 to 0.1", "h.p99": "0 to 0.5", "h.count": "200"}},
	} {
		t.Run(name, func(t *testing.T) {
			const started = "process_start_time_seconds 1000\n"
			next := paging(t, telemetry.ScrapeConfig{Metrics: []string{test.metric}, By: []string{}}, started+test.pages[0])
			last := len(test.pages) - 1
			for _, page := range test.pages[1:last] {
				_, err := next(started + page).Gather(t.Context())
				must(t, err)
			}
			verdict := reports.Pass
			if test.doubt != "" {
				verdict = reports.Inconclusive
			}
			_, err := json.Marshal(gives(t, next(started+test.pages[last]), verdict, test.doubt, test.shown))
			must(t, err)
		})
	}
}

func TestNegotiationWithPrometheusOwnClient(t *testing.T) {
	t.Parallel()
	native := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "native", NativeHistogramBucketFactor: 2})
	both := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "both", NativeHistogramBucketFactor: 2, Buckets: []float64{3}})
	dotted := prometheus.NewCounter(prometheus.CounterOpts{Name: "http.requests"})
	summary := prometheus.NewSummary(prometheus.SummaryOpts{Name: "summary"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(native, both, dotted, summary)
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	defer server.Close()
	start := func(metrics ...string) func(reports.Verdict, string, shown) {
		m := telemetry.NewScrape(telemetry.ScrapeConfig{Target: telemetry.Target{URL: server.URL}, Metrics: metrics, Period: time.Hour})
		must(t, m.Start(t.Context(), noCluster(t)))
		return func(verdict reports.Verdict, reason string, shown shown) { gives(t, m, verdict, reason, shown) }
	}
	escaped, asItIs := start("native", "both", "both_count", "http_requests", "summary_sum"), start("http.requests", "summary")
	for _, value := range []float64{0, 0, 2.5} {
		native.Observe(value)
		both.Observe(value)
		summary.Observe(value)
		dotted.Inc()
	}
	escaped(reports.Pass, "", shown{
		"native.p50": "0 to 2.94e-39", "native.max": "2 to 4", "both.max": "0 to 3",
		"both_count.increase": "3", "http_requests.increase": "3", "summary_sum.increase": "2.5",
	})
	asItIs(reports.Inconclusive, "is a summary", shown{"http.requests.increase": "3"})
}

func TestScrapesThatWereNeverMadeMayHideAPeak(t *testing.T) {
	if testing.Short() {
		t.Skip("an answer takes over a second")
	}
	t.Parallel()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			time.Sleep(1300 * time.Millisecond)
		}
		fmt.Fprint(w, "depth 3\nn_total 1\n")
	}))
	defer server.Close()
	config := telemetry.ScrapeConfig{Target: telemetry.Target{URL: server.URL}, Metrics: []string{"depth", "n_total"}, Period: 100 * time.Millisecond}
	env, m := noCluster(t), telemetry.NewScrape(config)
	defer env.Close()
	must(t, m.Start(t.Context(), env))
	gives(t, m, reports.Pass, "", shown{"depth": "3", "depth.max": "3 or more", "depth.min": "3 or less", "n_total.increase": "0"})
}

func TestTheFiguresThatAConfigHas(t *testing.T) {
	t.Parallel()
	config := telemetry.ScrapeConfig{Metrics: []string{"a.b", "c:d"}}
	for _, name := range strings.Fields("a.b a.b.max c:d.increase !a !a.max !c:d.p95") {
		name, lacks := strings.CutPrefix(name, "!")
		if config.HasMetric(name) == lacks {
			t.Errorf("it has %s: %t", name, lacks)
		}
	}
}
