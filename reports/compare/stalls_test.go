package compare_test

import (
	"math"
	"slices"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
)

// steadyRuns returns 40 runs near a value. Those at the places of stalls take five times as long.
func steadyRuns(value float64, stalls ...int) []*reports.Report {
	values := slices.Repeat([]float64{0.96 * value, 1.04 * value}, 20)
	for _, at := range stalls {
		values[at] *= 5
	}
	return runs(latency, values...)
}

func TestOneStalledRunDoesNotKeepPairsFromSettling(t *testing.T) {
	for _, c := range []struct {
		name       string
		base, next []*reports.Report
		want       reports.Verdict
	}{
		{"unchanged, with a stall in the base", steadyRuns(1, 0), steadyRuns(1), reports.Pass},
		{"unchanged, with a stall in the new runs", steadyRuns(1), steadyRuns(1, 0), reports.Pass},
		{"slower, with a stall in the base", steadyRuns(1, 0), steadyRuns(1.25), reports.Fail},
	} {
		got := decide(t, c.base, c.next, compare.Policy{})
		if got.Verdict != c.want || got.New.Runs > 20 {
			t.Errorf("%s: %s after %d pairs, want %s within 20: %v", c.name, got.Verdict, got.New.Runs, c.want, got.Problems)
		}
	}
}

func TestAStallInTheBaseDoesNotExcuseASlowerBuild(t *testing.T) {
	got := run(t, steadyRuns(1, 0, 1, 2), steadyRuns(1.2), compare.Options{})
	wantVerdict(t, got, reports.Fail, "x of pods regressed")
}

func TestAStallThatPassesIsNamed(t *testing.T) {
	wantVerdict(t, run(t, steadyRuns(1), steadyRuns(1, 1), compare.Options{}), reports.Pass, "x of pods was 5.2s in one new run")
	if same := run(t, steadyRuns(1, 1), steadyRuns(1, 1), compare.Options{}); len(same.Notes) > 0 {
		t.Errorf("a stall that the base has too was noted: %q", same.Notes)
	}
}

func TestOneOpenRangeInTheBaseDoesNotExcuseASlowerBuild(t *testing.T) {
	base, next := steadyRuns(1), steadyRuns(1.5)
	open := &base[0].Measurements[0].Metrics[1]
	*open = open.Between(open.Value, math.Inf(1))
	few := run(t, base[:5], next[:5], compare.Options{})
	wantVerdict(t, few, reports.Inconclusive, "About 10 runs a side would settle it")
	wantVerdict(t, run(t, base[:10], next[:10], compare.Options{}), reports.Fail, "x of pods regressed")
	wantVerdict(t, run(t, base, base, compare.Options{}), reports.Pass)
	// Nor does it spare the new runs from showing that they are within the tolerance.
	wantVerdict(t, decide(t, base[:4], runs(latency, 0.8, 1.3, 0.8, 1.3), compare.Policy{}), reports.Inconclusive, "not yet shown")
}

func TestABuildThatStallsOftenDoesNotPass(t *testing.T) {
	base, next := steadyRuns(1), steadyRuns(1, 0, 10, 20, 30)
	wantVerdict(t, decide(t, base, next, compare.Policy{}), reports.Inconclusive, "a few new runs are so much worse")
	got := run(t, base, next, compare.Options{})
	wantVerdict(t, got, reports.Inconclusive, "a few new runs are so much worse")
	if values := change(t, got, "x").New.Values; slices.Max(values) != 4.8 {
		t.Errorf("the values are not those that were measured: %v", values)
	}
}
