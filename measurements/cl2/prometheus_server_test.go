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
	"testing"

	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/testing/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

// startPrometheus runs the one on PATH, and returns once it has scraped two queues of depth 3 and 8.
func startPrometheus(t *testing.T) (url string) {
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprint(w, "depth{queue=\"a\"} 3\ndepth{queue=\"b\"} 8\n")
	}))
	t.Cleanup(target.Close)
	dir := t.TempDir()
	config := fmt.Sprintf("scrape_configs: [{job_name: test, scrape_interval: 100ms, static_configs: [{targets: [%q]}]}]", target.Listener.Addr())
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
		samples, _, err := askPrometheus(t.Context(), url, "depth")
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
		{strict + "queries: [{name: q, query: none}]", reports.Skipped, "no query had a sample", nil},
		{strict + "queries: [{name: a, query: depth, threshold: 9}, {name: b, query: kube_pod_info, threshold: 9}]", reports.Skipped, "needs kube_pod_info", nil},
		{strict + "queries: [{name: a, query: depth, threshold: 9}, {name: b, query: 'depth > 99', threshold: 9}]", reports.Skipped, `"b" has no sample`, nil},
		{strict + "queries: [{name: a, query: depth, threshold: 5}, {name: b, query: kube_pod_info, threshold: 9}]", reports.Fail, "above 5", nil},
		{strict + "queries: [{name: q, query: 'sum('}]", reports.Inconclusive, "parse error", nil},
		{strict + "queries: [{name: q, query: 'depth[1m]'}]", reports.Inconclusive, "matrix", nil},
	} {
		querying(t, url, test.params).gives(test.verdict, test.reason, test.values)
	}
}
