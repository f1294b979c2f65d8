package loadline_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/loadline"
)

// system gives the verdict of the nth trial of a value, counted from 1.
type system func(value, nth int) reports.Verdict

func search(t *testing.T, plan loadline.Plan, try system) *reports.Report {
	t.Helper()
	var trials []reports.Trial
	tried := map[int]int{}
	for value, more := plan.Next(nil); more; value, more = plan.Next(trials) {
		if value < plan.Low || value > plan.High || len(trials) > 150 {
			t.Fatalf("%+v: trial %d is of %d, after %v", plan, len(trials)+1, value, tried)
		}
		if report := plan.Report(reports.Run{}, trials); report.Verdict != reports.Inconclusive {
			t.Fatalf("before its end, the search is a %s", report.Verdict)
		}
		tried[value]++
		trials = append(trials, reports.Trial{Value: value, Verdict: try(value, tried[value]), Reason: "why"})
	}
	return plan.Report(reports.Run{}, trials)
}

func upTo(capacity int, beyond reports.Verdict) system {
	return func(value, _ int) reports.Verdict {
		if value <= capacity {
			return reports.Pass
		}
		return beyond
	}
}

// except gives one trial of a value another verdict.
func (s system) except(odd, oddNth int, verdict reports.Verdict) system {
	return func(value, nth int) reports.Verdict {
		if value == odd && nth == oddNth {
			return verdict
		}
		return s(value, nth)
	}
}

func TestOutcomes(t *testing.T) {
	const pass, fail, doubt = reports.Pass, reports.Fail, reports.Inconclusive
	for name, c := range map[string]struct {
		system       system
		verdict      reports.Verdict
		line, reason string
	}{
		"a line":                       {upTo(7, fail), pass, "7", ""},
		"only the lowest passes":       {upTo(1, fail), pass, "1", ""},
		"all pass":                     {upTo(20, fail), pass, "20 or more", ""},
		"all but the highest":          {upTo(19, fail), pass, "19", ""},
		"the lowest fails":             {upTo(0, fail), fail, "", "the lowest load fails, at N=1: why"},
		"the lowest is inconclusive":   {upTo(0, doubt), doubt, "", "the lowest load is inconclusive"},
		"the lowest fails once":        {upTo(7, fail).except(1, 1, fail), doubt, "", "disagree"},
		"the highest fails once":       {upTo(20, fail).except(20, 2, fail), doubt, "19 or more", "disagree"},
		"the generator gives out":      {upTo(7, doubt), doubt, "7 or more", "only a lower bound, as there is no verdict at N=8: why"},
		"a passing doubt is overcome":  {upTo(12, fail).except(6, 1, doubt), pass, "12", ""},
		"the edge fails a second time": {upTo(7, fail).except(7, 2, fail), pass, "6 to 7", ""},
		"a stray failure far below":    {upTo(15, fail).except(6, 1, fail), pass, "5 to ", ""},
	} {
		t.Run(name, func(t *testing.T) {
			report := search(t, loadline.Plan{Variable: "N", Low: 1, High: 20, Precision: 0.05, Confirm: 2}, c.system)
			line := ""
			if m, ok := report.Measurements[0].Metric("load_line"); ok {
				line = m.Text()
			}
			matches := line == c.line || strings.HasSuffix(c.line, " ") && strings.HasPrefix(line, c.line)
			if report.Verdict != c.verdict || !matches || !strings.Contains(report.Reason, c.reason) {
				t.Errorf("got %s (%s) with the line %q, after %+v", report.Verdict, report.Reason, line, report.Search.Trials)
			}
		})
	}
}

func TestWithoutNoiseTheLineIsWithinThePrecisionAndConfirmed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		plan := loadline.Plan{Low: random.IntN(50), Precision: []float64{0, 0.05, 0.5}[random.IntN(3)], Confirm: 1 + random.IntN(3)}
		plan.High = plan.Low + 1 + random.IntN(1<<random.IntN(29))
		capacity := plan.Low + random.IntN(plan.High-plan.Low)
		s := search(t, plan, upTo(capacity, reports.Fail)).Search
		runs := func(value int) int {
			return len(slices.DeleteFunc(slices.Clone(s.Trials), func(t reports.Trial) bool { return t.Value != value }))
		}
		if *s.Passes > capacity || *s.Fails <= capacity || float64(*s.Fails) > max(float64(*s.Passes+1), float64(*s.Passes)*(1+plan.Precision)) ||
			runs(*s.Passes) != plan.Confirm || runs(*s.Fails) != plan.Confirm {
			t.Fatalf("%+v, with a capacity of %d: %+v", plan, capacity, s.Trials)
		}
	}
}

func TestAnyVerdictsEndInARangeThatNoTrialContradicts(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 3))
		report := search(t, loadline.Plan{Low: random.IntN(2), High: 1000, Precision: 0.05, Confirm: 2}, func(value, _ int) reports.Verdict {
			return []reports.Verdict{reports.Pass, reports.Pass, reports.Fail, reports.Inconclusive}[random.IntN(4)]
		})
		s := report.Search
		for _, trial := range s.Trials {
			if trial.Verdict == reports.Fail && s.Passes != nil && trial.Value <= *s.Passes || trial.Verdict == reports.Pass && s.Fails != nil && trial.Value >= *s.Fails {
				t.Fatalf("seed %d: %+v contradicts %+v", seed, trial, s)
			}
		}
	}
}

func TestHowOftenANoisyCapacityIsFound(t *testing.T) {
	const searches = 2000
	for noise, least := range map[float64]float64{0.01: 0.999, 0.02: 0.97} {
		found, most := 0, 0
		for seed := range uint64(searches) {
			random := rand.New(rand.NewPCG(seed, 4))
			capacity := 100 * math.Pow(80, random.Float64())
			s := search(t, loadline.Plan{Low: 10, High: 10000, Precision: 0.05, Confirm: 2}, func(value, _ int) reports.Verdict {
				return upTo(int(capacity*(1+noise*(2*random.Float64()-1))), reports.Fail)(value, 0)
			}).Search
			if most = max(most, len(s.Trials)); len(s.Trials) <= 14 && float64(*s.Passes) >= 0.95*capacity && float64(*s.Fails) <= 1.05*capacity {
				found++
			}
		}
		t.Logf("with noise of up to %v: %d of %d found within 5%% in 14 trials; the longest took %d", noise, found, searches, most)
		if float64(found) < least*searches {
			t.Fail()
		}
	}
}

func TestATrialCountsOnlyIfItsLoadWasMade(t *testing.T) {
	achieved := func(low, high float64) []reports.Result {
		return []reports.Result{{Metrics: []reports.Metric{reports.Metric{Name: "rate.achieved", Value: low}.Between(low, high)}}}
	}
	behind := []reports.Step{{Name: "create", Rates: []reports.Rate{{Actions: 100, Asked: 100, Achieved: 60}}}}
	for name, c := range map[string]struct {
		report reports.Report
		want   reports.Verdict
	}{
		"starved, and something else failed": {reports.Report{Verdict: reports.Fail, Measurements: achieved(0.6, 1)}, reports.Inconclusive},
		"starved, and allowed by a rule":     {reports.Report{Verdict: reports.Pass, Measurements: achieved(0.6, 1)}, reports.Inconclusive},
		"held up by the server":              {reports.Report{Verdict: reports.Fail, Measurements: achieved(0.6, 0.6), Steps: behind}, reports.Fail},
		"kept up":                            {reports.Report{Verdict: reports.Pass, Measurements: achieved(0.99, 1)}, reports.Pass},
		"passed below its rate":              {reports.Report{Verdict: reports.Pass, Steps: behind}, reports.Inconclusive},
		"passed, and another load kept up":   {reports.Report{Verdict: reports.Pass, Measurements: achieved(0.99, 1), Steps: behind}, reports.Inconclusive},
		"failed even below its rate":         {reports.Report{Verdict: reports.Fail, Steps: behind}, reports.Fail},
	} {
		if got := loadline.TrialOf(1, "", &c.report); got.Verdict != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
