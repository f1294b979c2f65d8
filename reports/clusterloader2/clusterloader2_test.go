package clusterloader2_test

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func percentiles(name string, labels map[string]string) (metrics []reports.Metric) {
	for i, suffix := range []string{".p50", ".p90", ".p99"} {
		m := reporttest.Latency(name+suffix, 0.25*float64(i+1))
		m.Labels = labels
		metrics = append(metrics, m)
	}
	return metrics
}

// everyMethod has a result for each sort of summary, and the JSON that its file should hold.
func everyMethod() (*reports.Report, map[string]string) {
	const data = `"data":{"Perc50":250,"Perc90":500,"Perc99":750},"unit":"ms"`
	call := map[string]string{"verb": "LIST", "resource": "pods", "subresource": "", "scope": "cluster"}
	r := reporttest.Passed()
	r.Run.Scenario, r.Measurements = "my_load", nil
	files := map[string]string{}
	add := func(method, summaryName, file, content string, metrics ...reports.Metric) {
		result := reports.Result{Method: method, Identifier: "My_" + file[:3], SummaryName: summaryName, Gathered: reporttest.At(30), Verdict: reports.Pass}
		result.Add(metrics...)
		r.Measurements, files[file] = append(r.Measurements, result), content
	}
	startup := `{"version":"1.0","dataItems":[{` + data + `,"labels":{"Metric":"pod_startup"}},{` + data + `,"labels":{"Metric":"create_to_schedule"}}]}`
	add("PodStartupLatency", "", "PodStartupLatency_My_Pod", startup, slices.Concat(percentiles("startup", nil), percentiles("schedule", nil))...)
	files["StatelessPodStartupLatency_My_Pod"], files["StatefulPodStartupLatency_My_Pod"] = startup, `{"version":"1.0","dataItems":[]}`
	add("SchedulingThroughput", "", "SchedulingThroughput", `{"max":20}`, reports.Metric{Name: "throughput.max", Value: 20, Unit: reports.PerSecond, Better: reports.Higher})
	add("JobLifecycleLatency", "", "JobLifecycleLatency_My_Job", `{"version":"1.0","dataItems":[{`+data+`,"labels":{"Metric":"create_to_start"}}]}`, percentiles("create_to_start", nil)...)
	add("ResourceClaimAllocationLatency", "", "ResourceClaimAllocationLatency_My_Res", `{"version":"1.0","dataItems":[{`+data+
		`,"labels":{"Metric":"claim_allocation"}},{"data":{"Count":0},"unit":"count","labels":{"Metric":"PodGetCalls"}}]}`, percentiles("claim_allocation", nil)...)
	add("ServiceCreationLatency", "", "ServiceCreationLatency_My_Ser", `{"version":"1.0","dataItems":[{`+data+`,"labels":{"Metric":"create_to_available_clusterip"}}]}`,
		percentiles("create_to_available", map[string]string{"type": "clusterip"})...)
	add("APIResponsivenessPrometheus", "APIResponsivenessPrometheus_simple", "APIResponsivenessPrometheus_simple",
		`{"version":"v1","dataItems":[{`+data+`,"labels":{"Count":"40","Resource":"pods","Scope":"cluster","SlowCount":"1","Subresource":"","Verb":"LIST"}}]}`,
		append(percentiles("latency", call), reports.Metric{Name: "calls", Value: 40, Unit: reports.Count, Labels: call},
			reports.Metric{Name: "slow_calls", Value: 1, Unit: reports.Count, Better: reports.Lower, Labels: call})...)
	add("Timer", "", "Timer", `{"version":"v1","dataItems":[{"data":{"create":3},"unit":"s","labels":{"test":"phases"}}]}`,
		reports.Metric{Name: "elapsed", Value: 3, Unit: reports.Seconds, Better: reports.Lower, Labels: map[string]string{"label": "create"}})
	add("GenericPrometheusQuery", "GenericPrometheusQuery Queue depth", "GenericPrometheusQuery Queue depth", `{"version":"v1","dataItems":[{"data":{"most":7},"unit":"items","labels":{"queue":"a"}}]}`,
		reports.Metric{Name: "value", Value: 7, Unit: "items", Labels: map[string]string{"query": "most", "queue": "a"}})
	add("APIAvailability", "", "APIAvailability", `{"clusterMetrics":{"availabilityPercentage":75,"longestUnavailablePeriod":"1.5s"},"hostMetrics":[]}`,
		reports.Metric{Name: "availability", Value: 0.75, Unit: reports.Ratio, Better: reports.Higher}, reporttest.Latency("outage.max", 1.5))
	add("ConditionLatency", "", "ConditionLatency_My_Con", `{"version":"1.0","dataItems":[{`+data+`,"labels":{"Metric":"latency"}}]}`, percentiles("latency", nil)...)
	return r, files
}

func write(t *testing.T, r *reports.Report) string {
	t.Helper()
	var identifiers []string
	for _, result := range r.Measurements {
		identifiers = append(identifiers, result.Identifier)
	}
	dir := t.TempDir()
	ok(t, clusterloader2.Write(dir, clusterloader2.Test{Report: r, ConfigPath: "config.yaml", Identifiers: [][]string{identifiers}}))
	return dir
}

func readOne(t *testing.T, dir string) *reports.Report {
	t.Helper()
	runs, err := clusterloader2.Read(dir)
	if err != nil || len(runs) != 1 {
		t.Fatalf("got %d runs, %v", len(runs), err)
	}
	return runs[0]
}

func TestEachMethodGetsItsFile(t *testing.T) {
	r, files := everyMethod()
	dir := write(t, r)
	for name, content := range files {
		data, err := os.ReadFile(filepath.Join(dir, name+"_my_load_2026-03-01T12-00-30Z.json"))
		ok(t, err)
		var got, want any
		ok(t, json.Unmarshal(data, &got))
		ok(t, json.Unmarshal([]byte(content), &want))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAFolderComparesWithTheRunThatMadeIt(t *testing.T) {
	r, _ := everyMethod()
	history := []*reports.Report{readOne(t, write(t, r))}
	c, err := compare.Runs(history, []*reports.Report{r}, compare.Options{})
	ok(t, err)
	for _, change := range c.Changes {
		if change.Text() != "0" {
			t.Errorf("%s is %s: %q", change.Subject, change.Status, change.Text())
		}
	}
	if c.Verdict != reports.Pass || len(c.Changes) != 28 {
		t.Errorf("%s on %d metrics: %v", c.Verdict, len(c.Changes), c.Problems)
	}
	r.Measurements[0].Metrics[0].Value += 5
	if c, _ = compare.Runs(history, []*reports.Report{r}, compare.Options{}); c.Verdict != reports.Fail || c.Changes[0].Metric != "startup.p50" {
		t.Errorf("a planted delay gives %s: %v", c.Verdict, c.Problems)
	}
}

func TestCasesOfASuite(t *testing.T) {
	good, bad := reporttest.Passed(percentiles("startup", nil)...), reporttest.Passed(percentiles("startup", nil)...)
	bad.Verdict, bad.Reason = reports.Fail, "too slow"
	bad.Measurements[0].Verdict, bad.Measurements[0].Reason = reports.Fail, "too slow"
	bad.Steps = []reports.Step{
		{Name: "start", Verdict: reports.Pass, Started: reporttest.At(0), Seconds: 1},
		{Name: "create", Verdict: reports.Inconclusive, Reason: "no answer", Started: reporttest.At(1), Seconds: 1},
		{Name: "gather", Verdict: reports.Fail, Reason: "too slow", Started: reporttest.At(2), Seconds: 58},
	}
	dir := t.TempDir()
	ok(t, clusterloader2.Write(dir, clusterloader2.Test{Report: good, ConfigPath: "a.yaml", ID: "one", Identifiers: [][]string{{"pods"}}},
		clusterloader2.Test{Report: bad, ConfigPath: "b.yaml", ID: "two", Identifiers: [][]string{{"pods"}, nil, {"other", "pods"}}}))
	data, err := os.ReadFile(filepath.Join(dir, "junit.xml"))
	ok(t, err)
	var suite junit.Suite
	ok(t, xml.Unmarshal(data, &suite))
	var got []string
	for _, c := range suite.Cases {
		if c.Failure != nil {
			c.Name += " FAILED " + c.Failure.Text
		}
		got = append(got, c.Name)
	}
	if diff := cmp.Diff([]string{
		"one overall (a.yaml)", "one: [step: 01] create [00] - pods",
		"two overall (b.yaml) FAILED too slow", "two: [step: 01] start [00] - pods", "two: [step: 02] create FAILED inconclusive: no answer",
		"two: [step: 03] gather [00] - other", "two: [step: 03] gather [01] - pods FAILED too slow",
	}, got); diff != "" || suite.Name != "ClusterLoaderV2" {
		t.Error(suite.Name, diff)
	}
	runs, err := clusterloader2.Read(dir)
	ok(t, err)
	for i, want := range []reports.Verdict{reports.Pass, reports.Fail} {
		if r := runs[i]; r.Verdict != want || r.Run.Scenario != "rollout" || len(r.Measurements) != 1 || r.Measurements[0].Identifier != "pods" {
			t.Errorf("test %d read back as %+v", i, r)
		}
	}
}

func TestHostileNamesStayInTheFolderAndOverwriteNothing(t *testing.T) {
	r := reporttest.Passed(percentiles("latency", nil)...)
	r.Run.Scenario, r.Measurements[0].Method = "../../x", "ConditionLatency"
	r.Measurements[0].Identifier = strings.Repeat(reporttest.Hostile, 5)
	r.Measurements = append(r.Measurements, r.Measurements[0])
	entries, err := os.ReadDir(write(t, r))
	ok(t, err)
	if len(entries) != 4 || slices.ContainsFunc(entries, os.DirEntry.IsDir) {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestFoldersAsTheyAreFound(t *testing.T) {
	const summary = "PodStartupLatency_Pods_load_2026-03-01T12-00-30+02-00.json" // as an archive renames it
	const cases = `<testsuite name="ClusterLoaderV2"><testcase name="load overall (c.yaml)" time="9"/></testsuite>`
	const items = `{"version":"1.0","dataItems":[{"data":{"Perc50":0,"Perc99":0},"unit":"ms","labels":{"Metric":"create_to_run"}},
		{"data":{"Perc99":1500},"unit":"ms","labels":{"Metric":"pod_startup"}}]}`
	read := func(files map[string]string) ([]*reports.Report, error) {
		dir := t.TempDir()
		for name, content := range files {
			ok(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
		}
		return clusterloader2.Read(dir)
	}
	runs, err := read(map[string]string{
		"junit.xml": "\ufeff" + cases, summary: items,
		"PodStartupLatency_Pods_load_2026-02-01T12:00:00Z.json": items,
		"MetricsForE2E_load_2026-03-01T10:00:30Z.json":          `{"APIServerMetrics": {}}`,
	})
	ok(t, err)
	if m := runs[0].Measurements; len(m) != 1 || len(m[0].Metrics) != 1 || m[0].Metrics[0].ID() != "startup.p99" || m[0].Metrics[0].Value != 1.5 || len(runs[0].Warnings) != 1 {
		t.Errorf("got %+v", runs[0])
	}
	for want, files := range map[string]map[string]string{
		summary + ":1: the file is truncated": {"junit.xml": cases, summary: items[:40]},
		summary + ": it is named like":        {"junit.xml": cases, summary: "{}"},
		"junit.xml: XML syntax error":         {"junit.xml": cases[:50], summary: items},
		"but not its junit.xml":               {summary: items},
	} {
		if _, err := read(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if runs, err := read(map[string]string{"junit.xml": `<testsuite name="other"/>`}); runs != nil || err != nil {
		t.Errorf("another tool's folder gives %v, %v", runs, err)
	}
}
