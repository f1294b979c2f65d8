package compare_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/store"
)

// simulate compares that many runs a side, of 30 metrics, many times. It returns the share of
// comparisons that failed, and the share that failed for the first metric.
func simulate(t *testing.T, tries, runsASide int, draw func(random *rand.Rand, changed bool) float64) (alarms, caught float64) {
	random := rand.New(rand.NewPCG(1, 0))
	side := func(isNew bool) []*reports.Report {
		runs := make([]*reports.Report, runsASide)
		for i := range runs {
			metrics := make([]reports.Metric, 30)
			for j := range metrics {
				metrics[j] = reporttest.Latency(fmt.Sprint("m", j), draw(random, isNew && j == 0))
			}
			runs[i] = reporttest.Passed(metrics...)
		}
		return runs
	}
	for range tries {
		c := run(t, side(false), side(true), compare.Options{})
		if c.Verdict == reports.Fail {
			alarms += 1 / float64(tries)
		}
		if c.Verdict == reports.Fail && change(t, c, "m0").Status == compare.Regressed {
			caught += 1 / float64(tries)
		}
	}
	t.Logf("%s: alarms in %.1f%%, the first metric named in %.1f%%", t.Name(), 100*alarms, 100*caught)
	return alarms, caught
}

func TestSimulation(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes a thousand comparisons")
	}
	checkErrorRates(t, 250)
}

// checkErrorRates bounds how often a comparison raises a false alarm, and how often it misses a regression.
func checkErrorRates(t *testing.T, tries int) {
	steady := func(factor float64) func(*rand.Rand, bool) float64 {
		return func(random *rand.Rand, changed bool) float64 {
			value := 1 + 0.05*random.NormFloat64()
			if changed {
				value *= factor
			}
			return value
		}
	}
	// A small machine: about 60 ms, give or take 35%, and now and then twice that.
	noisy := func(delay float64) func(*rand.Rand, bool) float64 {
		return func(random *rand.Rand, changed bool) float64 {
			value := 0.06 * math.Exp(0.35*random.NormFloat64())
			if random.IntN(20) == 0 {
				value *= 2
			}
			if changed {
				value += delay
			}
			return value
		}
	}
	for _, c := range []struct {
		name                    string
		runsASide               int
		draw                    func(*rand.Rand, bool) float64
		mostAlarms, leastCaught float64
	}{
		{"unchanged", 5, steady(1), 0.02, 0},
		{"25% worse", 7, steady(1.25), 1.1, 0.9},
		{"noisy and unchanged", 5, noisy(0), 0.02, 0},
		{"noisy and 200ms later", 7, noisy(0.2), 1.1, 0.9},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if alarms, caught := simulate(t, tries, c.runsASide, c.draw); alarms > c.mostAlarms || caught < c.leastCaught {
				t.Errorf("want alarms in at most %v, and the metric named in at least %v", c.mostAlarms, c.leastCaught)
			}
		})
	}
}

func BenchmarkHundredAgainstHundredFromDisk(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 0))
	dirs := []string{b.TempDir(), b.TempDir()}
	for i := range 200 {
		r := reporttest.Rollout(random, 1000, 0.1)
		calls := reports.Result{Method: "APIResponsiveness", Identifier: "api", Verdict: reports.Pass}
		for j := range 200 {
			m := reporttest.Latency("latency.p99", 0.05+0.01*random.Float64())
			m.Labels = map[string]string{"verb": "GET", "resource": fmt.Sprint("resource-", j)}
			calls.Add(m)
		}
		r.Measurements = append(r.Measurements, calls)
		if err := store.Write(filepath.Join(dirs[i%2], fmt.Sprint("run-", i), store.FileName), r); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		var sides [2][]*reports.Report
		for i, dir := range dirs {
			var err error
			if sides[i], err = store.ReadRuns(dir); err != nil {
				b.Fatal(err)
			}
		}
		if c := run(b, sides[0], sides[1], compare.Options{}); c.Verdict != reports.Pass || c.New.Runs != 100 {
			b.Fatalf("%s on %d runs", c.Verdict, c.New.Runs)
		}
	}
}
