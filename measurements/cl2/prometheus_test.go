package cl2

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

func querying(t *testing.T, server, params string) *call {
	t.Helper()
	env, err := framework.NewEnv(&rest.Config{Host: "http://127.0.0.1:0"}, framework.EnvOptions{PrometheusURL: server})
	check(t, err)
	t.Cleanup(env.Close)
	return begin(t, env, prometheusName, "metricName: m, metricVersion: v1, unit: things, "+params)
}

func TestQueriesWithNoUsableServer(t *testing.T) {
	t.Parallel()
	const params = "queries: [{name: q, query: up}]"
	querying(t, "", params).gives(reports.Skipped, "--prometheus-url", nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	defer server.Close()
	querying(t, server.URL, params).gives(reports.Inconclusive, "not Prometheus' JSON", nil)

	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	r := querying(t, strings.Replace(hangsUp.URL, "//", "//token:secret@", 1), params).gives(reports.Inconclusive, `query "q"`, nil)
	if strings.Contains(r.Reason, "token") || strings.Contains(r.Reason, "secret") {
		t.Errorf("credentials in %q", r.Reason)
	}
}

func TestUnusableAnswersAreExplained(t *testing.T) {
	t.Parallel()
	for reason, answer := range map[string]struct {
		code int
		body string
	}{
		"503: query timed out": {http.StatusServiceUnavailable, `{"status":"error","errorType":"timeout","error":"query timed out"}`},
		"parse error":          {http.StatusBadRequest, `{"status":"error","errorType":"bad_data","error":"parse error"}`},
		"is a matrix":          {http.StatusOK, `{"status":"success","data":{"resultType":"matrix","result":[]}}`},
		"over 32 MiB":          {http.StatusOK, strings.Repeat(" ", maxAnswerBytes+1)},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(answer.code)
			fmt.Fprint(w, answer.body)
		}))
		t.Cleanup(server.Close)
		querying(t, server.URL, "queries: [{name: q, query: up}]").gives(reports.Inconclusive, reason, nil)
	}
}

func TestNoQueriesAreSkipped(t *testing.T) {
	t.Parallel()
	querying(t, "http://127.0.0.1:0", "enableViolations: true").gives(reports.Skipped, "no queries", nil)
}

func TestAnAnswerWithWarningsCanFailButNotPass(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":"success","warnings":["a store is down"],"data":{"resultType":"vector","result":[{"metric":{},"value":[1,"3"]}]}}`)
	}))
	defer server.Close()
	querying(t, server.URL, "enableViolations: true, queries: [{name: q, query: a, threshold: 5}]").gives(reports.Inconclusive, "a store is down", values{"value{query=q}": 3})
	querying(t, server.URL, "enableViolations: true, queries: [{name: q, query: a, threshold: 2}]").gives(reports.Fail, "above 2", nil)
}
