package runner_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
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

func TestAPhaseIsNotJudgedByTheOneBefore(t *testing.T) {
	b := newBench(t)
	b.write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: pause}]}}")
	call := func(action string) string {
		return "- measurements: [{method: SchedulingThroughputPrometheus, action: " + action + ", params: {namespace: $NS, enableViolations: true, threshold: 0.1}}]\n"
	}
	report := b.run(head+"steps:\n"+call("start")+`- apply: {path: pod.yaml}
- measurements: [{method: WaitForRunningPods, params: {namespace: $NS, desiredPodCount: 1, timeout: 5m}}]
`+call("gather")+call("start")+call("gather"), reports.Inconclusive)
	if first := report.Measurements[1]; first.Verdict != reports.Pass {
		t.Errorf("the phase with a pod gave %s (%s)", first.Verdict, first.Reason)
	}
}

func TestNodeHealthTrackerStops(t *testing.T) {
	b, text := newBench(t), head+"steps:\n"
	for _, action := range []string{"start", "stop", "start", "gather", "stop"} {
		text += "- measurements: [{method: NodeHealthTracker, action: " + action + "}]\n- sleep: 1ms\n"
	}
	b.gathered(b.run(text, reports.Pass), "NodeHealthTracker#1:pass=0")
}

func TestANewWindowKeepsTheFirstStartsLimits(t *testing.T) {
	b := newBench(t)
	b.methods = append(b.methods, fold.Define[echoConfig](framework.Method{Name: "Echo", Metrics: []framework.MetricInfo{echoValue}, StartsAnew: true},
		func() *echo { return &echo{starts: &atomic.Int32{}} }))
	b.gathered(b.run(head+`steps:
- measurements: [{method: Echo, action: start, params: {value: 3}, expect: [value < 5]}]
- measurements: [{method: Echo, action: gather}]
- measurements: [{method: Echo, action: start}]
- measurements: [{method: Echo, action: gather}]
- measurements: [{method: Echo, action: start, params: {value: 7}}]
`, reports.Fail, "found 7"), "Echo#1:pass=3 Echo#2:pass=3 Echo#3:fail=7")
}
