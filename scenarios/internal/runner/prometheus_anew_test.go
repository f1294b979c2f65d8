package runner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAQueryStartsAnewAfterItsGather(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"scalar","result":[1,%q]}}`, r.FormValue("query"))
	}))
	defer server.Close()
	b, text := newBench(t), head+"steps:\n"
	b.options.PrometheusURL = server.URL
	for _, value := range []string{"1", "9"} {
		text += `- measurements: [{method: GenericPrometheusQuery, action: start, params: {metricName: m, metricVersion: v1, enableViolations: true, queries: [{name: q, threshold: 5, query: "` + value + `"}]}}]
- measurements: [{method: GenericPrometheusQuery, action: gather}]
`
	}
	b.run(text, reports.Fail, "is 9, above 5")
}
