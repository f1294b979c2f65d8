package runner_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/internal/testing/promtext"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

// echo reports its params back, and fails unless its value is below 10.
type echo struct {
	starts *atomic.Int32
	bumps  int
}

type echoConfig struct {
	Value int    `json:"value"`
	Break string `json:"break"`
}

var echoValue = framework.MetricInfo{Name: "value", Unit: reports.Count}

func (e *echo) Attach(_ *fold.Sources, config echoConfig) error {
	e.starts.Add(1)
	if config.Break == "start" {
		return errors.New("no sight")
	}
	return nil
}

func (e *echo) Act(string, echoConfig) (fold.Wait, error) {
	e.bumps++
	return fold.Wait{}, nil
}

func (*echo) Adjust(_, next echoConfig) (echoConfig, error) { return next, nil }

func (e *echo) Write(sheet *fold.Sheet, config echoConfig) {
	if config.Break == "panic" {
		panic("oops")
	}
	sheet.With("odd-key", "a\"b\n").Given(echoValue.Of(float64(config.Value+e.bumps), 1))
	if config.Break == "part" {
		sheet.Decide("constraints", reports.Skipped, "it cannot be read")
	}
	if config.Break != "mute" {
		sheet.Require(fold.AtMost(echoValue.Name, 9), "")
	}
}

func (b *bench) addEcho() (starts *atomic.Int32) {
	starts = &atomic.Int32{}
	build := func() *echo { return &echo{starts: starts} }
	b.methods = append(b.methods,
		fold.Define[echoConfig](framework.Method{Name: "Echo", Metrics: []framework.MetricInfo{echoValue}, Actions: []string{"bump", "stop"}}, build),
		framework.Method{Name: "Absent", Skip: "it needs a cloud"})
	return starts
}

func (b *bench) gathered(report *reports.Report, want string) {
	b.Helper()
	var got []string
	for _, r := range report.Measurements {
		text := fmt.Sprintf("%s#%d:%s", r.Identifier, r.Ordinal, r.Verdict)
		for _, m := range r.Metrics {
			text += "=" + m.Text()
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != want {
		b.Errorf("gathered %q, want %q", got, want)
	}
}

func TestAMeasurementsLife(t *testing.T) {
	b := newBench(t)
	starts := b.addEcho()
	report := b.run(head+`measurements: [{method: Echo, identifier: top, params: {value: 20}, expect: ["value == 20"]}]
steps:
- measurements: [{method: Echo, params: {action: start, value: 1}}]
- measurements: [{method: Echo, params: {action: start, value: 1}}]
- measurements: [{method: Echo, params: {action: bump}}]
- measurements: [{method: Echo, params: {action: gather}}]
- measurements: [{method: Echo, params: {action: gather, value: 5}}, {method: Echo, identifier: once}]
- measurements: [{method: Echo, params: {action: stop}}]
- measurements: [{method: Echo, params: {action: start, value: 3}}]
`, reports.Pass)
	b.gathered(report, "Echo#1:pass=2 Echo#2:pass=6 once#1:pass=0 top#1:pass=20 Echo#3:pass=3")
	if starts.Load() != 4 {
		t.Errorf("%d starts, want 4", starts.Load())
	}
}

func TestOnlyAStrictRunEndsAtAFailedStep(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	const body = `measurements: [{method: Echo, identifier: top}]
steps:
- measurements: [{method: Echo, identifier: open, params: {action: start}}]
- {name: bad, measurements: [{method: Echo, params: {value: 11}}]}
- measurements: [{method: Echo, identifier: later}, {method: Echo, identifier: open, params: {action: gather}}]
teardown:
- measurements: [{method: Echo, identifier: last}]
`
	b.gathered(b.run(head+body, reports.Fail, `step "bad"`, "found 11"), "Echo#1:fail=11 top#1:pass=0 open#1:pass=0 last#1:pass=0")
	b.gathered(b.run(lax+body, reports.Fail), "Echo#1:fail=11 later#1:pass=0 open#1:pass=0 top#1:pass=0 last#1:pass=0")
}

func TestNoPassWithoutEvidence(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	step := func(calls string) string { return head + "steps:\n- measurements: [" + calls + "]\n" }
	b.run(step("{method: Echo, params: {break: start}}"), reports.Inconclusive, "could not start: no sight")
	b.run(step("{method: Echo, params: {break: panic}}"), reports.Inconclusive, "panic: oops")
	b.run(step("{method: Echo, params: {break: mute}}"), reports.Inconclusive, "no verdict")
	b.run(step("{method: Echo, params: {action: start}, expect: [value == 1]}"), reports.Fail, "found 0")
	b.run(step("{method: Absent}")+"- sleep: 1ms\n", reports.Inconclusive, "nothing was measured", "Absent")
	b.gathered(b.run(step("{method: Absent, params: {action: start}}, {method: Echo}"), reports.Pass), "Echo#1:pass=0 Absent#1:skipped")
	b.mentions(strings.Join(b.run(head+"steps:\n- sleep: 1ms\n", reports.Pass).Warnings, "\n"), "no measurements")
	b.mentions(strings.Join(b.run(step("{method: Sleep, params: {duration: 1ms}}"), reports.Pass).Warnings, "\n"), "no measurements")
	b.run(lax+"steps:\n- measurements: [{method: Echo, params: {action: start}}]\n", reports.Inconclusive, "gathers none")
	b.run(step("{method: Echo, params: {action: start}}")+"- measurements: [{method: Echo, params: {action: stop}}]\n", reports.Inconclusive, "gathers none")
	b.options.FailOnSkip = true
	b.run(step("{method: Absent}, {method: Echo}"), reports.Fail, "Absent")
	b.run(step("{method: Echo, params: {break: part}}"), reports.Fail, "in whole or part: Echo")
}

func TestTheReportIsOnDiskAfterEveryStepAndIsNeverOverwritten(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir = filepath.Join(t.TempDir(), "new folder")
	read := func() *reports.Report {
		report, err := store.Read(filepath.Join(b.options.ReportDir, store.FileName))
		b.must(err)
		return report
	}
	text := head + "steps:\n- sleep: 1ms\n" + b.probe(func() {
		if early := read(); len(early.Steps) != 1 || early.Verdict != reports.Inconclusive || early.Run.Finished {
			t.Errorf("during the run: %+v", early)
		}
	})
	first := b.run(text, reports.Pass)
	if second, err := scenarios.Run(t.Context(), b.load(text), b.options); second != nil || err == nil {
		t.Errorf("a second run into the folder gave %v", err)
	}
	if last := read(); last.Run.ID != first.Run.ID || last.Verdict != reports.Pass || !last.Run.Finished || last.Trust.CPUSeconds <= 0 {
		t.Errorf("after the run: %+v", last)
	}
}

func TestATimeoutStillGathersAndTearsDown(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	b.options.Timeout = 10 * time.Second
	report := b.run(head+"measurements: [{method: Echo}]\nsteps:\n- sleep: 1h\nteardown:\n"+b.probe(func() {}), reports.Inconclusive, "timeout of 10s")
	if b.gathered(report, "Echo#1:pass=0 Probe#1:pass"); !report.Run.Interrupted {
		t.Error("the run is not marked as interrupted")
	}
}

func TestCommands(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir = t.TempDir()
	report := b.run(head+`steps:
- exec: {command: "sleep 600", background: true}
- exec: {command: 'echo "$KUBECONFIG" > where; ls -l "$KUBECONFIG"; grep server: "$KUBECONFIG"; echo "$GREETING" >&2', env: {GREETING: hello}}
- exec: {command: [sleep, "600"], timeout: 50ms}
`, reports.Fail, "sleep: still running after 50ms")
	output, err := os.ReadFile(filepath.Join(b.options.ReportDir, report.Steps[1].Output))
	b.must(err)
	b.mentions(string(output), "-rw-------", b.cluster.Config().Host, "hello")
	where, err := os.ReadFile(filepath.Join(b.dir, "where"))
	b.must(err)
	if _, err := os.Stat(strings.TrimSpace(string(where))); err == nil {
		t.Error("the kubeconfig outlived the run")
	}

	b.options.ReportDir = ""
	failed := make(chan struct{})
	tell := sync.OnceFunc(func() { close(failed) }) // the step's own line tells of the failure too, if that came first
	b.options.Log = func(line string) {
		if strings.Contains(line, "in the background") {
			tell()
		}
	}
	b.run(head+"steps:\n- exec: {command: exit 4, background: true}\n"+b.probe(func() { <-failed }), reports.Fail, "exit status 4")
}

func TestStepsGoToTheirOwnCluster(t *testing.T) {
	b := newBench(t)
	proxy := faultproxy.New(t, b.cluster.Config())
	b.options.Clusters = map[string]clusters.Cluster{"far": reached{b.cluster, proxy.Config()}}
	const apply = "apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}"
	report := b.run(head+"clusters: [{name: near}, {name: far}]\nsteps:\n"+b.probe(func() { proxy.Refuse(http.StatusTeapot, 1) })+
		"- {"+apply+"}\n- {name: refused, cluster: far, "+apply+"}\n", reports.Fail, `step "refused"`)
	if c := report.Run.Clusters; len(c) != 2 || c[1].Name != "far" || c[1].KubernetesVersion == "" {
		t.Errorf("clusters: %+v", c)
	}
}

func TestLiveValuesAreServed(t *testing.T) {
	b := newBench(t)
	b.addEcho()
	var url string
	b.options.MetricsAddr, b.options.Log = ":0", func(line string) {
		if rest, ok := strings.CutPrefix(line, "serving metrics at "); ok {
			url = rest
		}
	}
	b.run(head+"measurements: [{method: Echo, params: {value: 4}}]\nsteps:\n"+b.probe(func() {
		response, err := http.Get(url)
		b.must(err)
		defer response.Body.Close()
		families, err := promtext.Decode(response.Body)
		b.must(err)
		if got := families["plimsoll_value"].GetMetric(); len(got) != 1 || got[0].GetGauge().GetValue() != 4 || len(got[0].GetLabel()) != 4 {
			t.Errorf("got %v", families)
		}
	}), reports.Pass)
	b.mentions(url, "http://127.0.0.1:")
}

// The waits must end on what the steps just did, not on the complete state from before them.
func TestWaitsFollowTheRunsOwnWritesThroughLateWatches(t *testing.T) {
	b := newBench(t)
	proxy := faultproxy.New(t, b.cluster.Config())
	proxy.DelayWatches(time.Second)
	b.options.Cluster = reached{b.cluster, proxy.Config()}
	b.write("web.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: x, labels: {group: g}}, spec: {replicas: {{.N}}, selector: {matchLabels: {app: {{.Name}} }},
  template: {metadata: {labels: {app: {{.Name}} }}, spec: {containers: [{name: c, image: registry.k8s.io/pause:3.10}]}}}}`)
	const gather = "- measurements: [{method: ReplicaExpectations, params: {action: gather}}]\n"
	report := b.run(head+"steps:\n- measurements: [{method: ReplicaExpectations, params: {action: start, kind: Deployment, namespace: $NS, labelSelector: group=g}}]\n"+
		phase("2", "web", "web.yaml", ", templateFillMap: {N: 2}")+gather+
		phase("2", "web", "web.yaml", ", templateFillMap: {N: 4}")+gather+
		"- scale: {kind: Deployment, name: web-0, replicas: 1}\n"+gather+
		phase("0", "web", "web.yaml", "")+gather, reports.Pass)
	for i, want := range []float64{4, 8, 5, 0} {
		if ready, found := report.Measurements[i].Metric("ready"); !found || ready.Value != want {
			t.Errorf("wait %d ended at %+v, want %v", i, ready, want)
		}
	}
}

// The lease is there for ten seconds, but a late watch has yet to show it when the wait begins.
func TestALateWatchDoesNotLetAWaitBorrowTheTimeOfAnother(t *testing.T) {
	b := newBench(t)
	proxy := faultproxy.New(t, b.cluster.Config())
	proxy.DelayWatches(time.Second)
	b.options.Cluster = reached{b.cluster, proxy.Config()}
	report := b.run(head+`measurements:
- {method: LeaseCount, params: {namespace: $NS, count: 0, timeout: 2s}}
- {method: Sleep, params: {duration: 13s}}
steps:
- leases: {count: 1, duration: 10s}
- leases: {abandon: 1}
`, reports.Fail)
	if !strings.Contains(report.Reason, "valid == 0") {
		t.Errorf("it failed as %s", report.Reason)
	}
}
