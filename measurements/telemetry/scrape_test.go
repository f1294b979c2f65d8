package telemetry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

// paging starts a Scrape that only gathers make read, of a server with the page that next was last given.
func paging(t *testing.T, config telemetry.ScrapeConfig, first string) (next func(page string) framework.Measurement) {
	var page atomic.Value
	page.Store(first)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if text := page.Load().(string); text == "" {
			http.Error(w, "down", http.StatusServiceUnavailable)
		} else {
			fmt.Fprint(w, text)
		}
	}))
	t.Cleanup(server.Close)
	config.URL, config.Period = server.URL+"/metrics", time.Hour
	m := telemetry.NewScrape(config)
	must(t, m.Start(t.Context(), noCluster(t)))
	return func(text string) framework.Measurement {
		page.Store(text)
		return m
	}
}

func TestEachTypeOfMetric(t *testing.T) {
	t.Parallel()
	page := func(a, b, depth, quick, slow int) string {
		return fmt.Sprintf(`# TYPE done counter
done{queue="a",result="ok"} %d
done{queue="b",result="ok"} %d
# TYPE depth_total gauge
depth_total{queue="a"} %d
depth_total{queue="b"} 1
depth_total{queue="c"} NaN
# TYPE took_seconds histogram
took_seconds_bucket{le="0.1"} %d
took_seconds_bucket{le="1"} %[5]d
took_seconds_bucket{le="+Inf"} %[5]d
`, a, b, depth, quick, quick+slow)
	}
	names := []string{"done", "depth_total", "took_seconds"}
	apart, summed := paging(t, telemetry.ScrapeConfig{Metrics: names}, page(100, 7, 5, 0, 500)), paging(t, telemetry.ScrapeConfig{Metrics: names, By: []string{"result"}}, page(100, 7, 5, 0, 500))
	gives(t, apart(page(103, 7, 9, 0, 500)), reports.Pass, "", shown{"took_seconds.count": "0", "took_seconds.p99": ""})
	gives(t, apart(page(104, 7, 2, 9, 501)), reports.Pass, "", shown{
		"done.increase{queue=a,result=ok}": "4", "done.increase{queue=b,result=ok}": "0", "unseen": "0s",
		"depth_total{queue=a}": "2", "depth_total.min{queue=a}": "2", "depth_total.max{queue=a}": "9", "depth_total{queue=c}": "any value",
		"took_seconds.count": "10", "took_seconds.p50": "0s to 100ms", "took_seconds.p99": "100ms to 1s",
	})
	r := gives(t, summed(page(104, 9, 2, 0, 500)), reports.Pass, "", shown{"done.increase{result=ok}": "6", "depth_total": "any value"})
	if rate, _ := r.Metric("done.rate{result=ok}"); rate.Value <= 0 || rate.Unit != reports.PerSecond {
		t.Errorf("got %+v", rate)
	}
}

func TestWhatIsMissingIsNeverAPass(t *testing.T) {
	t.Parallel()
	const started = "process_start_time_seconds 1000\n"
	type config = telemetry.ScrapeConfig
	total := config{Metrics: []string{"n_total"}, By: []string{}}
	for name, test := range map[string]struct {
		config      config
		first, then string
		reason      string
		shown       shown
	}{
		"never served":      {config{Metrics: []string{"n_total", "typo"}}, "n_total 1\n", "n_total 2\n", "never served typo", nil},
		"misspelt label":    {config{Metrics: []string{"n_total"}, By: []string{"typo"}}, "n_total 1\n", "n_total 2\n", "by has typo", nil},
		"summary":           {config{Metrics: []string{"s"}}, "# TYPE s summary\ns_count 1\n", "# TYPE s summary\ns{quantile=\"1\"} 2\n", "is a summary", nil},
		"down at gather":    {total, "n_total 1\n", "", "503", shown{"n_total.increase": "0 or more"}},
		"restart":           {total, "n_total{a=\"1\"} 9\nn_total{a=\"2\"} 1\n", "n_total{a=\"1\"} 2\nn_total{a=\"2\"} 3\n", "were lost", shown{"n_total.increase": "4 to 5"}},
		"one series reset":  {total, started + "n_total{a=\"1\"} 9\nn_total{a=\"2\"} 1\n", started + "n_total{a=\"1\"} 2\nn_total{a=\"2\"} 3\n", "were lost", shown{"n_total.increase": "4"}},
		"series dropped":    {total, "n_total{a=\"1\"} 9\nn_total{a=\"2\"} 1\n", "n_total{a=\"2\"} 3\n", "were lost", shown{"n_total.increase": "2"}},
		"behind a balancer": {total, started + "n_total 1\n", "process_start_time_seconds 2000\nn_total 50\n", "is 2 servers", nil},
	} {
		t.Run(name, func(t *testing.T) {
			gives(t, paging(t, test.config, test.first)(test.then), reports.Inconclusive, test.reason, test.shown)
		})
	}
}

func TestAServerThatIsFirstReadLateWasUnseenUntilThen(t *testing.T) {
	t.Parallel()
	next := paging(t, telemetry.ScrapeConfig{Metrics: []string{"n_total"}}, "process_start_time_seconds 1000\nn_total 1\n")
	r := gives(t, next("process_start_time_seconds 2000\nn_total 50\n"), reports.Inconclusive, "is 2 servers", nil)
	if unseen, _ := r.Metric("unseen"); unseen.Value <= 0 {
		t.Errorf("unseen is %s", unseen.Text())
	}
}

func TestAFailedScrapeMayHideAPeakButNoCount(t *testing.T) {
	t.Parallel()
	next := paging(t, telemetry.ScrapeConfig{Metrics: []string{"n_total", "depth"}}, "n_total 1\ndepth 3\n")
	gives(t, next(""), reports.Inconclusive, "503", nil)
	gives(t, next("n_total 5\ndepth 2\n"), reports.Pass, "", shown{"n_total.increase": "4", "depth": "2", "depth.max": "3 or more"})
}

func TestAMillionLabelSetsAreRefused(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil && sent.Add(1) <= 1_000_000; {
			_, err = fmt.Fprintf(w, "wide{id=\"%0100d\"} 1\n", sent.Load())
		}
	}))
	defer server.Close()
	err := telemetry.NewScrape(telemetry.ScrapeConfig{Target: telemetry.Target{URL: server.URL}, Metrics: []string{"wide"}}).Start(t.Context(), noCluster(t))
	if err == nil || !strings.Contains(err.Error(), "wide: there are over 10000 label sets") || sent.Load() >= 1_000_000 {
		t.Errorf("got %v after %d lines", err, sent.Load())
	}

	page := func(from int) string {
		var text strings.Builder
		for i := range 6000 {
			fmt.Fprintf(&text, "wide{id=\"%d\"} 1\n", from+i)
		}
		return text.String()
	}
	gives(t, paging(t, telemetry.ScrapeConfig{Metrics: []string{"wide"}}, page(0))(page(6000)), reports.Inconclusive, "over the run", nil)
}

func TestAURLWithHTTPSAndAToken(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		} else if r.Header.Get("Authorization") == "Bearer sesame" {
			fmt.Fprint(w, "depth 3\n")
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("sesame\r\n"), 0o600))
	for want, target := range map[string]telemetry.Target{
		"<nil>":       {URL: server.URL, BearerTokenFile: token, InsecureSkipVerify: true},
		"401":         {URL: server.URL, InsecureSkipVerify: true},
		"302":         {URL: server.URL + "/moved", BearerTokenFile: token, InsecureSkipVerify: true},
		"certificate": {URL: server.URL, BearerTokenFile: token},
	} {
		env := noCluster(t)
		err := telemetry.NewScrape(telemetry.ScrapeConfig{Target: target, Metrics: []string{"depth"}}).Start(t.Context(), env)
		if env.Close(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBadParamsAreRefused(t *testing.T) {
	t.Parallel()
	url := telemetry.Target{URL: "http://127.0.0.1:0"}
	for want, config := range map[string]interface{ Validate() error }{
		"exactly one of":      telemetry.ScrapeConfig{Target: telemetry.Target{Process: "a", Component: "etcd"}},
		"port is required":    telemetry.ScrapeConfig{Target: telemetry.Target{Pods: &telemetry.Pods{}}},
		"metrics is required": telemetry.ScrapeConfig{Target: url},
		"name the histogram":  telemetry.ScrapeConfig{Target: url, Metrics: []string{"a_bucket"}},
		"no metric's name":    telemetry.ScrapeConfig{Target: url, Metrics: []string{"a{b=c}"}},
		"path is only":        telemetry.ScrapeConfig{Target: url, Path: "/stats"},
		"credentials":         telemetry.ScrapeConfig{Target: telemetry.Target{URL: "http://a:b@127.0.0.1:0"}},
		`component is "x"`:    telemetry.ProfileConfig{Target: telemetry.Target{Component: "x"}},
		`has "memory"`:        telemetry.ProfileConfig{Target: url, Profiles: []string{"memory"}},
		"must end before":     telemetry.ProfileConfig{Target: telemetry.Target{URL: url.URL + "/debug/pprof/"}},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
