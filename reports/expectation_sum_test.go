package reports_test

import (
	"math"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAnExpectationOnPartsIsAboutTheirSum(t *testing.T) {
	t.Parallel()
	part := func(verb, resource, code string, value float64) reports.Metric {
		return reports.Metric{Name: "calls", Unit: reports.Count, Value: value, Labels: map[string]string{"verb": verb, "resource": resource, "code": code}}
	}
	metrics := []reports.Metric{
		{Name: "calls.total", Unit: reports.Count, Value: 31, Split: map[string][]string{"verb": {"get", "list", "watch"}, "resource": nil, "code": nil}},
		part("list", "pods", "200", 15), part("list", "nodes", "200", 15), part("get", "leases", "404", 1),
	}
	for line, want := range map[string]reports.Verdict{
		"calls{verb=list} <= 20":                 reports.Fail,
		"calls{verb=list} == 30":                 reports.Pass,
		"calls == 31":                            reports.Pass,
		"calls{verb=watch} <= 20":                reports.Pass,
		"calls{verb=list,resource=leases} <= 20": reports.Pass,
		"calls{code=409} < 5":                    reports.Pass,
		"calls{resource=secrets} == 0":           reports.Pass,
		"calls{resource=secrets} > 0":            reports.Fail,
		"calls{resource=pod} <= 20":              reports.Inconclusive,
		"calls{verb=LIST} == 0":                  reports.Inconclusive,
		"calls{status=403} == 0":                 reports.Inconclusive,
	} {
		if got := must(reports.ParseExpectation(line)).Check(metrics); got.Verdict != want {
			t.Errorf("%s: got %+v, want %s", line, got, want)
		}
	}
	metrics[0] = metrics[0].Between(31, math.Inf(1))
	if got := must(reports.ParseExpectation("calls{code=403} == 0")).Check(metrics); got.Verdict != reports.Inconclusive {
		t.Errorf("of a count that is not complete: %+v", got)
	}
}
