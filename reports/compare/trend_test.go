package compare_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
)

func shiftsOf(t *testing.T, all []*reports.Report) (at []int, trend compare.Trend) {
	t.Helper()
	h, err := compare.Trends(all, compare.TrendOptions{Metric: "x"})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range h.Trends[0].Shifts {
		at = append(at, s.Run)
	}
	return at, h.Trends[0]
}

func TestTrendsFindShiftsAndLeaveNoiseAlone(t *testing.T) {
	level := func(value float64, n int) []float64 { return slices.Repeat([]float64{value}, n) }
	for _, c := range []struct {
		name   string
		levels []float64
		want   []int
	}{
		{"flat", level(1, 40), nil},
		{"one outlier", slices.Concat(level(1, 20), level(5, 1), level(1, 20)), nil},
		{"a step within tolerance", slices.Concat(level(1, 30), level(1.03, 30)), nil},
		{"a step", slices.Concat(level(1, 12), level(1.5, 8)), []int{12}},
		{"a step, with an outlier before it", slices.Concat(level(1, 5), level(6, 1), level(1, 14), level(1.5, 20)), []int{20}},
		{"a step, with two far worse runs after it", slices.Concat(level(1, 12), level(1.5, 4), level(20, 2), level(1.5, 6)), []int{12}},
		{"broken, then mended", slices.Concat(level(1, 20), level(2, 6), level(1, 20)), []int{20, 26}},
	} {
		random, right := rand.New(rand.NewPCG(1, 0)), 0
		for range 200 {
			values := slices.Clone(c.levels)
			for i := range values {
				values[i] *= 1 + 0.05*random.NormFloat64()
			}
			if at, _ := shiftsOf(t, runs(latency, values...)); slices.Equal(at, c.want) {
				right++
			}
		}
		if t.Logf("%s: right in %d of 200", c.name, right); right < 180 {
			t.Errorf("%s: too few", c.name)
		}
	}
}

func TestATrendFollowsStartTimesAndSkipsGaps(t *testing.T) {
	all := runs(exact, 0, 0, absent, 0, 2, 2, 2, 0)
	all[7].Run.Interrupted = true
	slices.Reverse(all)
	_, trend := shiftsOf(t, all)
	want := []compare.Shift{{Run: 4, Before: 0, After: 2, Status: compare.Regressed}}
	if !slices.Equal(trend.Shifts, want) || len(trend.Values) != 7 || trend.Values[2] != nil {
		t.Errorf("got %+v", trend)
	}
}

func TestATrendShowsANewKindOfRequestAndLostAvailability(t *testing.T) {
	up := runs(availability, 1, 1, 0.999, 1, 1, 0.95, 0.94, 0.96, 0.95, 0.95)
	reading := operatorRuns(0, 0, 0, 0, 0, 40, 45, 38, 41, 44)
	for metric, all := range map[string][]*reports.Report{"availability": up, serviceReads: reading} {
		h, err := compare.Trends(all, compare.TrendOptions{})
		if err != nil {
			t.Fatal(err)
		}
		at := slices.IndexFunc(h.Trends, func(trend compare.Trend) bool { return trend.Metric == metric })
		if at < 0 || len(h.Trends[at].Shifts) != 1 || h.Trends[at].Shifts[0].Run != 5 || h.Trends[at].Shifts[0].Status != compare.Regressed {
			t.Errorf("%s: got %+v", metric, h.Trends)
		}
	}
}

func TestAnUnknownMetricListsTheKnownOnes(t *testing.T) {
	_, err := compare.Trends(runs(latency, 1), compare.TrendOptions{Metric: "z"})
	if err == nil || !strings.Contains(err.Error(), "steady, x") {
		t.Errorf("got %v", err)
	}
}
