//go:build prometheus

package cl2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/reports"
)

// startPrometheus runs the one on PATH, and returns once it has scraped two queues of depth 3 and 8.
// Beside their job it has one that refuses every scrape, and one that refuses all but the first. A fourth tells of other jobs' past.
func startPrometheus(t *testing.T) (url string) {
	var answered, told atomic.Bool
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		switch {
		case r.URL.Path == "/test":
			fmt.Fprint(w, "depth{queue=\"a\"} 3\ndepth{queue=\"b\"} 8\ngo_goroutines 5\n")
		case r.URL.Path == "/patchy" && !answered.Swap(true):
			fmt.Fprint(w, "backlog 1\n")
		case r.URL.Path == "/past" && !told.Swap(true):
			for ago := 120; ago >= 0; ago -= 5 {
				up, at := 1, time.Now().Add(-time.Duration(ago)*time.Second).UnixMilli()
				if ago > 45 {
					up = 0
				}
				fmt.Fprintf(w, "up{job=\"gapped\"} %d %d\nup{job=\"master\",endpoint=\"a\"} 1 %[2]d\nup{job=\"master\",endpoint=\"b\"} 0 %[2]d\n", up, at)
			}
			fmt.Fprintf(w, "up{job=\"late\"} 1 %d\nup{job=\"late\"  } 1 %d\n", time.Now().Add(-9*time.Second).UnixMilli(), time.Now().Add(-8*time.Second).UnixMilli())
			fmt.Fprintf(w, "up{job=\"late\" } 0 %d\n", time.Now().Add(-7*time.Second).UnixMilli())
			fallthrough
		case r.URL.Path == "/past":
			fmt.Fprint(w, "lag{job=\"gapped\"} 1\nbehind{job=\"late\"} 1\npushed{job=\"batch\"} 1\nprocess_open_fds{job=\"master\",endpoint=\"a\"} 1\n")
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(target.Close)
	dir, config := t.TempDir(), "scrape_configs:"
	// The interval is also the timeout, and a stall of this process must not fail a scrape of the job that is meant to work.
	for job, interval := range map[string]string{"test": "4s", "locked": "1s", "patchy": "1s", "past": "1s"} {
		config += fmt.Sprintf("\n- {job_name: %s, honor_labels: true, metrics_path: /%[1]s, scrape_interval: %s, static_configs: [{targets: [%q]}]}", job, interval, target.Listener.Addr())
	}
	check(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())

	command := exec.Command("prometheus", "--config.file=config.yml", "--storage.tsdb.path=data", "--log.level=error", "--web.listen-address="+free.Addr().String())
	command.Dir, command.Stderr = dir, os.Stderr
	process, err := child.Start(command)
	check(t, err)
	t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		_ = process.Wait(ended) // that it was told to end is no news
	})
	url = "http://" + free.Addr().String()
	testcluster.Eventually(t, func() error {
		samples, _, err := askPrometheus(t.Context(), url, `depth and on () count_over_time(up{job="patchy"}[1m]) > 2`, time.Time{})
		if err == nil && len(samples) != 2 {
			err = errors.New("nothing was scraped")
		}
		return err
	})
	return url
}

func TestQueriesAgainstPrometheus(t *testing.T) {
	t.Parallel()
	url := startPrometheus(t)
	const strict = "enableViolations: true, dimensions: [queue], "
	for _, test := range []struct {
		params  string
		verdict reports.Verdict
		reason  string
		values  values
	}{
		{strict + "queries: [{name: most, query: 'max_over_time(depth[%v]) or depth', threshold: 8}]", reports.Pass, "", values{"value{query=most,queue=a}": 3, "value{query=most,queue=b}": 8}},
		{strict + "queries: [{name: q, query: depth, threshold: 5}]", reports.Fail, "queue=b} is 8, above 5", nil},
		{strict + "queries: [{name: q, query: depth, threshold: 5, lowerBound: true}]", reports.Fail, "queue=a} is 3, below 5", nil},
		{strict + "queries: [{name: q, query: depth/0, threshold: 5}]", reports.Fail, "+Inf", nil},
		{"dimensions: [queue], queries: [{name: q, query: depth, threshold: 0}]", reports.Pass, "", nil},
		{"enableViolations: true, queries: [{name: q, query: depth}]", reports.Fail, "several samples", nil},
		{"queries: [{name: q, query: scalar(sum(depth))}]", reports.Pass, "", values{"value{query=q}": 11}},
		{strict + "queries: [{name: q, query: none, requireSamples: true}]", reports.Fail, "no sample", nil},
		{"queries: [{name: q, query: 0/0, requireSamples: true}]", reports.Inconclusive, "no sample", nil},
		{strict + "queries: [{name: q, query: 'depth > 99'}]", reports.Skipped, "no query had a sample", nil},
		{strict + "queries: [{name: a, query: depth, threshold: 9}, {name: b, query: kube_pod_info, threshold: 9}]", reports.Skipped, "needs kube_pod_info", nil},
		{strict + "queries: [{name: a, query: depth, threshold: 9}, {name: b, query: 'depth > 99', threshold: 9}]", reports.Skipped, `"b" has no sample`, nil},
		{strict + "queries: [{name: a, query: depth, threshold: 5}, {name: b, query: kube_pod_info, threshold: 9}]", reports.Fail, "above 5", nil},
		{strict + "queries: [{name: q, query: 'sum(depth{queue=\"c\"}) or vector(0)', threshold: 9}]", reports.Pass, "", nil},
		{strict + "queries: [{name: q, query: 'sum(depth{job=\"other\"}) or vector(0)', threshold: 9}]", reports.Skipped, `needs depth{job="other"}`, nil},
		{strict + "queries: [{name: q, query: 'sum(depth * kube_pod_info) or vector(0)', threshold: 9}]", reports.Skipped, "needs kube_pod_info", nil},
		{strict + "queries: [{name: q, query: 'count({__name__=~\"kube_.+\"}) or vector(0)', threshold: 9}]", reports.Skipped, "kube_.+", nil},
		{strict + "queries: [{name: q, query: '(sum(depth_errors) or vector(0)) / sum(depth)', threshold: 9}]", reports.Pass, "", nil},
		{strict + "queries: [{name: a, query: none}, {name: b, query: -none}]", reports.Skipped, `each of the queries "a", "b" has no sample to go by: it needs none`, nil},
		{strict + "queries: [{name: q, query: 'sum('}]", reports.Inconclusive, "parse error", nil},
		{strict + "queries: [{name: q, query: 'depth[1m]'}]", reports.Inconclusive, "matrix", nil},
	} {
		querying(t, url, test.params).gives(test.verdict, test.reason, test.values)
	}

	if r := querying(t, url, strict+"queries: [{name: q, query: none, requireSamples: true}]").gives(reports.Fail, "", nil); len(r.Checks) != 1 {
		t.Errorf("a failure is also counted as a skip: %+v", r.Checks)
	}
	several := querying(t, url, "queries: [{name: q, query: depth}]").gives(reports.Pass, "", nil)
	if low, high := several.Metrics[0].Bounds(); low != 3 || high != 8 {
		t.Errorf("an expectation on two samples would see only %v to %v", low, high)
	}

	env, err := framework.NewEnv(&rest.Config{Host: "http://127.0.0.1:0"}, framework.EnvOptions{PrometheusURL: url, Prometheus: lockedOut{}})
	check(t, err)
	t.Cleanup(env.Close)
	begin(t, env, prometheusName, "metricName: m, metricVersion: v1, "+strict+"queries: [{name: q, query: count(go_goroutines), threshold: 2, lowerBound: true}]").gives(reports.Skipped, "only a part", nil)
	begin(t, env, prometheusName, "metricName: m, metricVersion: v1, queries: [{name: q, query: none}]").gives(reports.Skipped, "nothing provides, and it is locked out", nil)
	for query, reason := range map[string]string{
		"old_name or depth": "", `go_goroutines{job="test"}`: "", "go_goroutines": "locked out", "max_over_time(backlog[%v])": "scrapes of job patchy",
		"lag": "job gapped, endpoint  failed every scrape for a minute", "pushed": "locked out", "behind": "failed its last scrape",
		`process_open_fds{job="master"}`: "endpoint b failed", `process_open_fds{job="master",endpoint="a"}`: "",
	} {
		verdict := reports.Skipped
		if reason == "" {
			verdict = reports.Pass
		}
		r := begin(t, env, prometheusName, "metricName: m, metricVersion: v1, "+strict+"queries: [{name: q, threshold: 9, query: '"+query+"'}]").gives(verdict, reason, nil)
		if len(r.Metrics) == 0 || (r.Metrics[0].Range == nil) != (reason == "") {
			t.Errorf("%s gave %+v", query, r.Metrics)
		}
	}
}

// lockedOut makes the test's server a run's own, which started a minute ago.
type lockedOut struct{}

func (lockedOut) Await(context.Context, time.Time) (framework.Scrapes, error) {
	return framework.Scrapes{First: time.Now().Add(-time.Minute), Step: time.Now(), Unscraped: []framework.Unscraped{{Job: "locked", Why: "it is locked out"}}}, nil
}
