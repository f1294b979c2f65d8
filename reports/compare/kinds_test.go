package compare_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
)

const serviceReads = "calls{code=200,resource=services,verb=get}"

// operatorRuns makes runs of an operator that writes 1000 times, and reads Services that often. As APICalls does, it leaves out a zero.
func operatorRuns(reads ...float64) []*reports.Report {
	calls := func(verb, resource string, n float64) reports.Metric {
		labels := map[string]string{"verb": verb, "resource": resource, "code": "200"}
		return reports.Metric{Name: "calls", Value: n, Unit: reports.Count, Labels: labels}
	}
	var all []*reports.Report
	for i, n := range reads {
		total := reports.Metric{Name: "calls.total", Value: 1000 + n, Unit: reports.Count, Better: reports.Lower}
		total.Split = map[string][]string{"verb": {"get", "update"}, "resource": {"services", "secrets", "shops"}, "code": {}}
		r := reporttest.Passed(total, calls("update", "shops", 1000))
		r.Run.Started = reporttest.At(float64(100 * i))
		if n > 0 {
			r.Measurements[0].Add(calls("get", "services", n))
		}
		all = append(all, r)
	}
	return all
}

func TestKindsOfRequest(t *testing.T) {
	type values = []float64
	for _, c := range []struct {
		name       string
		base, next values
		want       reports.Verdict
		words      string
	}{
		{"dozens, in one run", values{0}, values{40}, reports.Fail, "a new kind of request, get services"},
		{"one, in one run", values{0}, values{1}, reports.Inconclusive, "a new kind of request, get services"},
		{"one, in every run", values{0, 0, 0, 0}, values{1, 1, 1, 1}, reports.Fail, "a new kind of request, get services"},
		{"one, now and then", values{0, 0, 0, 0}, values{1, 0, 1, 0}, reports.Pass, ""},
		{"dozens, after a stray one", values{0, 1, 0, 0}, values{40, 50, 45, 42}, reports.Fail, "get services"},
		{"gone", values{40}, values{0}, reports.Pass, ""},
		{"a known kind explains the total", near(100), near(250), reports.Fail, "grew most: get services from 100 to 250"},
		{"a rare kind multiplies within the total's tolerance", values{1, 1, 0, 2}, near(60), reports.Fail, "far more of one kind of request, get services"},
		{"a rare kind multiplies in one run", values{1}, values{60}, reports.Inconclusive, "About 4 runs a side"},
		{"a rare kind multiplies now and then", values{1, 1, 1, 1}, values{60, 1, 60, 1}, reports.Pass, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantVerdict(t, run(t, operatorRuns(c.base...), operatorRuns(c.next...), compare.Options{}), c.want, c.words)
		})
	}
}

func TestKindsOfError(t *testing.T) {
	errorsOf := func(code string, n float64) reports.Metric {
		return reports.Metric{Name: "errors", Value: n, Unit: reports.Count, Better: reports.Lower, Labels: map[string]string{"code": code}}
	}
	clean := []*reports.Report{reporttest.Passed(errorsOf("500", 0))}
	failing := []*reports.Report{reporttest.Passed(errorsOf("500", 0), errorsOf("404", 30))}
	wantVerdict(t, run(t, clean, failing, compare.Options{}), reports.Fail, "a new kind of error, code 404")
	wantVerdict(t, run(t, failing, clean, compare.Options{}), reports.Pass, "improved")
}

func TestACountUnderANewLabelIsJudged(t *testing.T) {
	side := func(restarts map[string]float64) []*reports.Report {
		r := reporttest.Passed()
		for component, n := range restarts {
			labels := map[string]string{"component": component}
			r.Measurements[0].Add(reports.Metric{Name: "restarts", Value: n, Unit: reports.Count, Better: reports.Lower, Labels: labels})
		}
		return []*reports.Report{r}
	}
	got := run(t, side(map[string]float64{"a": 0}), side(map[string]float64{"a": 0, "b": 30}), compare.Options{})
	wantVerdict(t, got, reports.Fail, "restarts{component=b} of pods regressed from 0 to 30")
}

func TestARuleMayNameAKindThatNoRunHasMade(t *testing.T) {
	same := operatorRuns(0)
	for metric, isReal := range map[string]bool{
		"calls{resource=secrets}": true, "calls{verb=get,code=4*}": true,
		"calls{resource=secret}": false, "calls{code=4}": false, "calls{kind=secrets}": false,
	} {
		_, err := compare.Runs(same, same, compare.Options{Policy: compare.Policy{Rules: []compare.Rule{{Metric: metric, Accept: "5"}}}})
		if isReal != (err == nil) {
			t.Errorf("%s: got %v", metric, err)
		}
	}
}

func TestTheCauseLeads(t *testing.T) {
	side := func(reads, seconds float64) []*reports.Report {
		all := operatorRuns(reads, reads, reads, reads)
		for _, r := range all {
			timed := reports.Result{Method: "ConditionLatency", Identifier: "shops", Verdict: reports.Pass}
			timed.Add(reporttest.Latency("latency.max", 3*seconds*seconds), reporttest.Latency("latency.p50", seconds))
			r.Measurements = append([]reports.Result{timed}, r.Measurements...)
		}
		return all
	}
	c := run(t, side(0, 1), side(300, 2), compare.Options{})
	if len(c.Problems) != 2 ||
		!strings.HasPrefix(c.Problems[0].Reason, serviceReads) || !strings.HasSuffix(c.Problems[0].Reason, "Likewise calls.total") ||
		!strings.HasPrefix(c.Problems[1].Reason, "latency.p50") || !strings.HasSuffix(c.Problems[1].Reason, "Likewise latency.max") {
		t.Errorf("got %+v", c.Problems)
	}
}
