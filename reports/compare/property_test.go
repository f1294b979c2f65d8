package compare_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
)

// generated is one metric of a random sort, with a way to draw its values.
type generated struct {
	like        reports.Metric
	size, noise float64
	// bucket, if set, is the factor between the bounds of a histogram's buckets.
	bucket float64
	policy compare.Policy
}

func generate(random *rand.Rand) generated {
	request := reports.Metric{Name: "calls", Unit: reports.Count, Labels: map[string]string{"verb": "get"}}
	sorts := []reports.Metric{latency, reporttest.Latency("x.p99", 0), rate, count, exact, ready, lowest, fewestReady, availability, request}
	g := generated{
		like:  sorts[random.IntN(len(sorts))],
		size:  []float64{0.02, 0.3, 2, 100}[random.IntN(4)],
		noise: []float64{0, 0.01, 0.05, 0.3}[random.IntN(4)],
	}
	if g.like.Unit == reports.Seconds && random.IntN(3) == 0 {
		g.bucket = 1.2
	}
	if random.IntN(4) == 0 && g.like.Unit != reports.Ratio {
		g.policy.Rules = []compare.Rule{{Metric: g.like.Name, Accept: "30%"}}
	}
	return g
}

// draw returns how bad each run is.
func (g generated) draw(random *rand.Rand, runs int, factor float64) []float64 {
	values := make([]float64, runs)
	for i := range values {
		values[i] = g.size * factor * math.Exp(g.noise*random.NormFloat64())
	}
	return values
}

func (g generated) runs(badness []float64) (all []*reports.Report) {
	for _, bad := range badness {
		m := g.like
		switch {
		case m.Unit == reports.Ratio:
			m.Value = 1 / (1 + bad)
		case m.Better == reports.Higher:
			m.Value = 10 / bad
		default:
			m.Value = bad
		}
		if m.Unit == reports.Count {
			m.Value = math.Round(m.Value)
		}
		if g.bucket > 0 {
			low := math.Pow(g.bucket, math.Floor(math.Log(bad)/math.Log(g.bucket)))
			m = m.Between(low, low*g.bucket)
		}
		all = append(all, reporttest.Passed(m, reporttest.Latency("steady", 1)))
	}
	return all
}

// decide looks after each pair, as ab does, and returns the comparison at which it stops.
func decide(t testing.TB, base, next []*reports.Report, policy compare.Policy) (c *compare.Comparison) {
	for pairs := 1; pairs <= len(next); pairs++ {
		c = run(t, base[:pairs], next[:pairs], compare.Options{Policy: policy, Sequential: true})
		if c.RunsNeeded == 0 {
			break
		}
	}
	return c
}

func TestMakingARunWorseNeverImprovesTheVerdict(t *testing.T) { checkMonotony(t, 150) }

func checkMonotony(t *testing.T, seeds uint64) {
	for _, sequential := range []bool{false, true} {
		seen := map[reports.Verdict]int{}
		for seed := range seeds {
			random := rand.New(rand.NewPCG(seed, 0))
			g, baseRuns, nextRuns := generate(random), 1+random.IntN(12), 1+random.IntN(12)
			judge := func(base, next []*reports.Report) *compare.Comparison {
				return run(t, base, next, compare.Options{Policy: g.policy})
			}
			if sequential {
				baseRuns, nextRuns = 11, 11
				judge = func(base, next []*reports.Report) *compare.Comparison { return decide(t, base, next, g.policy) }
			}
			base, next := g.runs(g.draw(random, baseRuns, 1)), g.draw(random, nextRuns, 0.95+0.5*random.Float64())
			was := judge(base, g.runs(next)).Verdict
			for range 6 {
				seen[was]++
				worse := slices.Clone(next)
				worse[random.IntN(nextRuns)] *= []float64{1.01, 1.1, 1.5, 20}[random.IntN(4)]
				is := judge(base, g.runs(worse)).Verdict
				if reports.Worst(was, is) != is {
					t.Fatalf("seed %d, sequential %v, %+v: %v gives %s, and %v gives %s", seed, sequential, g, next, was, worse, is)
				}
				next, was = worse, is
			}
		}
		if len(seen) != 3 {
			t.Errorf("sequential %v: the cases gave only %v", sequential, seen)
		}
	}
}

func TestRunsComparedWithThemselvesPass(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := generate(random)
		same := g.runs(g.draw(random, 1+random.IntN(12), 1))
		if c := run(t, same, same, compare.Options{Policy: g.policy}); c.Verdict != reports.Pass {
			t.Fatalf("seed %d: %s: %v", seed, c.Verdict, c.Problems)
		}
		// In pairs, one run passes against itself as soon as there are pairs enough to see that it has no noise.
		repeated := slices.Repeat(same[:1], 6)
		if c := decide(t, repeated, repeated, g.policy); c.Verdict != reports.Pass || c.New.Runs != compare.MinRuns {
			t.Fatalf("seed %d: %s after %d pairs: %v", seed, c.Verdict, c.New.Runs, c.Problems)
		}
	}
}

func TestPairsPassOnlyOnceTheBoundIsWithinTheTolerance(t *testing.T) {
	noisy := runs(latency, slices.Repeat([]float64{0.93, 1.07}, 20)...)
	early := decide(t, noisy[:4], noisy[:4], compare.Policy{})
	wantVerdict(t, early, reports.Inconclusive, "x of pods is uncertain", "not yet shown", "more pairs would settle it")
	late := decide(t, noisy, noisy, compare.Policy{})
	wantVerdict(t, late, reports.Pass)
	if late.New.Runs > 2*early.RunsNeeded || 2*late.New.Runs < early.RunsNeeded {
		t.Errorf("it foresaw %d pairs, and took %d", early.RunsNeeded, late.New.Runs)
	}
}
