package apiserver_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	getPod    = `verb="GET",resource="pods",subresource="",scope="resource"`
	listPods  = `verb="LIST",resource="pods",subresource="",scope="namespace"`
	getPodTag = "{resource=pods,scope=resource,subresource=,verb=GET}"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// calls is a histogram's text, with so many calls of at most 0.1s, 1s, 2s and 45s.
func calls(labels string, counts ...int) (text string) {
	total := 0
	for i, edge := range []string{"0.1", "1", "2", "30", "45", "+Inf"} {
		if at := []int{0, 1, 2, -1, 3, -1}[i]; at >= 0 && at < len(counts) {
			total += counts[at]
		}
		text += fmt.Sprintf("apiserver_request_sli_duration_seconds_bucket{%s,le=%q} %d\n", labels, edge, total)
	}
	return text
}

func process(started time.Time, cpu, memory int) string {
	return fmt.Sprintf("process_start_time_seconds %.3f\nprocess_cpu_seconds_total %d\nprocess_resident_memory_bytes %d\n", float64(started.UnixMilli())/1000, cpu, memory)
}

// server serves the page that it was last given, and two live identity leases and a dead one.
type server struct {
	page atomic.Value
	env  *framework.Env
}

func serve(t *testing.T, page string) *server {
	s := &server{}
	s.page.Store(page)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch page := s.page.Load().(string); {
		case page == "":
			http.Error(w, "no", http.StatusForbidden)
		case r.URL.Path == "/metrics":
			fmt.Fprint(w, page)
		default:
			w.Header().Set("Content-Type", "application/json")
			lease := `{"spec":{"renewTime":"2030-01-01T00:%s.000000Z"}}`
			fmt.Fprintf(w, `{"items":[`+lease+","+lease+","+lease+"]}", "30:00", "30:09", "00:00")
		}
	}))
	t.Cleanup(listener.Close)
	var err error
	s.env, err = framework.NewEnv(&rest.Config{Host: listener.URL}, framework.EnvOptions{})
	must(t, err)
	t.Cleanup(s.env.Close)
	return s
}

func (s *server) gather(t *testing.T, m framework.Measurement, page string) reports.Result {
	t.Helper()
	s.page.Store(page)
	return gather(t, m)
}

func gather(t *testing.T, m framework.Measurement) reports.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r, err := m.Gather(ctx)
	must(t, err)
	for _, method := range apiserver.Methods() {
		for _, metric := range r.Metrics {
			if _, declared := method.Metric(metric.Name); method.Name == r.Method && !declared {
				t.Errorf("metric %s is not declared", metric.Name)
			}
		}
	}
	return r
}

func wantVerdict(t *testing.T, r reports.Result, verdict reports.Verdict, reason string) {
	t.Helper()
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) {
		t.Errorf("got %s (%s), want %s (%s)", r.Verdict, r.Reason, verdict, reason)
	}
}

func wantBetween(t *testing.T, r reports.Result, id string, low, high float64) {
	t.Helper()
	if m, ok := r.Metric(id); !ok || m.Value < low || m.Value > high {
		t.Errorf("%s is %v (present: %t), want %v to %v", id, m.Value, ok, low, high)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	type config = apiserver.ResponsivenessConfig
	custom := func(limit time.Duration) config {
		return config{Thresholds: []apiserver.Threshold{{Verb: "GET", Resource: "pods", Scope: "resource", Threshold: limit}}}
	}
	misspelt := func(limit time.Duration, optional bool) config {
		threshold := apiserver.Threshold{Verb: "GET", Resource: "pod", Scope: "resource", Threshold: limit}
		return config{Thresholds: []apiserver.Threshold{threshold}, OptionalRelaxations: optional}
	}
	twice := config{Thresholds: append(custom(time.Minute).Thresholds, custom(time.Second).Thresholds...)}
	slow, fast := calls(getPod, 90, 0, 10, 500), calls(getPod, 100, 0, 0, 500)
	for name, test := range map[string]struct {
		config  config
		page    string
		verdict reports.Verdict
		reason  string
	}{
		"earlier slow calls":     {page: calls(getPod, 99, 1, 0, 500), verdict: reports.Pass},
		"one in a hundred":       {page: calls(getPod, 99, 0, 1, 500), verdict: reports.Pass},
		"slow gets":              {page: slow, verdict: reports.Fail, reason: "p99 of GET pods (resource) is 1s to 2s over 100 calls"},
		"excused":                {config: config{AllowedSlowCalls: 10}, page: slow, verdict: reports.Pass},
		"one too many":           {config: config{AllowedSlowCalls: 9}, page: slow, verdict: reports.Fail},
		"report only":            {config: config{ReportOnly: true}, page: slow, verdict: reports.Pass},
		"own limit":              {config: custom(2 * time.Second), page: slow, verdict: reports.Pass},
		"limit inside a bucket":  {config: custom(1500 * time.Millisecond), page: slow, verdict: reports.Inconclusive},
		"limit given twice":      {config: twice, page: slow, verdict: reports.Fail},
		"limit on no call":       {config: misspelt(time.Minute, false), page: fast, verdict: reports.Inconclusive, reason: "no such call: GET pod (resource)"},
		"unused relaxation":      {config: misspelt(time.Minute, true), page: fast, verdict: reports.Pass},
		"unused tightening":      {config: misspelt(time.Millisecond, true), page: fast, verdict: reports.Inconclusive, reason: "no such call"},
		"a list has 30s":         {page: calls(getPod, 0, 0, 0, 500) + calls(listPods, 0, 0, 10), verdict: reports.Pass},
		"slow lists":             {page: calls(getPod, 0, 0, 0, 500) + calls(listPods, 0, 0, 0, 1), verdict: reports.Fail, reason: "LIST"},
		"only watches and logs":  {page: calls(getPod, 0, 0, 0, 500) + calls(`verb="WATCH",resource="pods"`, 1) + calls(`verb="GET",resource="pods",subresource="log"`, 1), verdict: reports.Inconclusive, reason: "no call"},
		"refused at gather":      {verdict: reports.Inconclusive, reason: "could not be read"},
		"a page that is not one": {page: "<html>", verdict: reports.Inconclusive, reason: "none of the metrics"},
		"a broken bucket":        {page: `apiserver_request_sli_duration_seconds_bucket{le="x"} 1`, verdict: reports.Inconclusive, reason: "bucket"},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := serve(t, calls(getPod, 0, 0, 0, 500)), apiserver.NewResponsiveness(test.config)
			must(t, m.Start(t.Context(), s.env))
			wantVerdict(t, s.gather(t, m, test.page), test.verdict, test.reason)
		})
	}
}

func TestCountsAreKeptThroughAReset(t *testing.T) {
	t.Parallel()
	old := time.Now().Add(-time.Hour)
	s, m := serve(t, process(old, 1, 1)+calls(getPod, 1000)), apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{})
	must(t, m.Start(t.Context(), s.env))
	r := s.gather(t, m, process(old, 1, 1)+calls(getPod+`,version="v1"`, 1004)+calls(getPod+`,version="v2"`, 6))
	wantBetween(t, r, "calls"+getPodTag, 10, 10)
	wantBetween(t, r, "latency.p50"+getPodTag, 0.05, 0.05)

	// The new process has already counted more than the old one, so only its start time gives it away.
	r = s.gather(t, m, process(time.Now(), 5, 1)+calls(getPod, 2000))
	wantBetween(t, r, "calls"+getPodTag, 2010, 2010)
	wantVerdict(t, r, reports.Inconclusive, "restarted")
	allowed, err := reports.ParseExpectation("unseen <= 1m")
	must(t, err)
	r.Expect(allowed)
	wantVerdict(t, r, reports.Pass, "")
}

func TestSeveralServersAreKeptApartAndNamed(t *testing.T) {
	t.Parallel()
	a, b := process(time.Now().Add(-time.Hour), 1, 1), process(time.Now().Add(-2*time.Hour), 1, 1)
	s, m := serve(t, a+calls(getPod, 10)), apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{})
	must(t, m.Start(t.Context(), s.env))
	r := s.gather(t, m, a+calls(getPod, 11))
	wantBetween(t, r, "servers_unseen", 1, 1)
	if !strings.Contains(strings.Join(r.Notes, ""), "1 of 2 API servers") {
		t.Errorf("notes: %q", r.Notes)
	}
	s.gather(t, m, b+calls(getPod, 5000, 0, 0, 5000))
	s.gather(t, m, a+calls(getPod, 13))
	r = s.gather(t, m, b+calls(getPod, 5004, 0, 0, 5000))
	wantBetween(t, r, "calls"+getPodTag, 7, 7)
	wantVerdict(t, r, reports.Pass, "")
}

func TestUsageAndSchedulingWithOnlyTheAPI(t *testing.T) {
	t.Parallel()
	old := time.Now().Add(-time.Hour)
	s, usage, scheduling := serve(t, process(old, 100, 500)), apiserver.NewUsage(apiserver.UsageConfig{}), apiserver.NewScheduling(apiserver.SchedulingConfig{})
	must(t, usage.Start(t.Context(), s.env))
	must(t, scheduling.Start(t.Context(), s.env))
	s.gather(t, usage, process(old, 103, 900))
	r := s.gather(t, usage, process(time.Now(), 2, 100))
	wantVerdict(t, r, reports.Pass, "")
	wantBetween(t, r, "cpu.seconds{component=apiserver}", 5, 5)
	wantBetween(t, r, "memory.max{component=apiserver}", 900, 900)
	wantBetween(t, r, "restarts{component=apiserver}", 1, 1)
	if cpu, _ := r.Metric("cpu.seconds{component=apiserver}"); !strings.Contains(strings.Join(r.Notes, ""), "not measured: scheduler") || !math.IsInf(second(cpu.Bounds()), 1) {
		t.Errorf("got %+v", r)
	}
	wantVerdict(t, gather(t, scheduling), reports.Skipped, "no access")

	s.page.Store("")
	if err := apiserver.NewUsage(apiserver.UsageConfig{}).Start(t.Context(), s.env); err == nil {
		t.Error("started with nothing to read")
	}
}

func TestUsageOfAComponentOnMacOS(t *testing.T) {
	t.Parallel()
	page := func(cpu int) string {
		text, _, _ := strings.Cut(process(time.Unix(1e9, 0), cpu, 0), "process_resident_memory_bytes")
		return text
	}
	s, usage := serve(t, page(100)), apiserver.NewUsage(apiserver.UsageConfig{})
	must(t, usage.Start(t.Context(), s.env))
	r := s.gather(t, usage, page(103))
	wantVerdict(t, r, reports.Pass, "")
	wantBetween(t, r, "cpu.seconds{component=apiserver}", 3, 3)
	if _, has := r.Metric("memory.max{component=apiserver}"); has || !strings.Contains(strings.Join(r.Notes, ""), "not measured: the memory") {
		t.Errorf("got %+v", r)
	}
}

func second(_, value float64) float64 { return value }
