package compare

import (
	"math"
	"math/rand/v2"
	"testing"
)

// The expected figures are those of any table of Student's t, for 8 degrees of freedom.
func TestCriticalValuesAgreeWithTheTables(t *testing.T) {
	for level, want := range map[float64]float64{0.05: 1.860, 0.005: 3.355, 0.001: 4.501} {
		if got := inverseTailOfT(level, 8); math.Abs(got-want) > 0.001 || math.Abs(tailOfT(got, 8)-level) > 1e-9 {
			t.Errorf("at %v: got %v, want %v", level, got, want)
		}
	}
}

// The capped statistic and the one-sided variance are not those for which the levels are proved, so this checks that they hold.
func TestLookingAfterEachPairKeepsTheLevels(t *testing.T) { checkLevels(t, 500, 0.02) }

func checkLevels(t *testing.T, tries int, level float64) {
	const looks = 25
	share := 1 / float64(tries)
	random := rand.New(rand.NewPCG(1, 0))
	once := make([]float64, looks+1)
	for runs := MinRuns; runs <= looks; runs++ {
		once[runs] = criticalOnce(level, runs)
	}
	var alarms, passes, naiveAlarms float64
	for range tries {
		var base, next sample
		var alarmed, passed, naive float64
		for runs := 1; runs <= looks; runs++ {
			base, next = append(base, random.NormFloat64()), append(next, random.NormFloat64())
			if runs < MinRuns {
				continue
			}
			// The true change is 0. An alarm says that it is more, and a pass that it is less.
			if isShownBelow(base, next, base.mean(), criticalAlways(passLevel, runs)) {
				passed = 1
			}
			if next.mean()-base.mean() < once[runs]*standardError(base.variance(), 0, runs, runs) {
				continue // no cap could make it significant
			}
			statistic, _ := clearestWorsening(base, next, base.mean(), 0)
			if statistic > criticalAlways(level, runs) {
				alarmed = 1
			}
			if statistic > once[runs] {
				naive = 1
			}
		}
		alarms, passes, naiveAlarms = alarms+alarmed*share, passes+passed*share, naiveAlarms+naive*share
	}
	t.Logf("false alarms %.4f, false passes %.3f; false alarms of a test for one look %.3f", alarms, passes, naiveAlarms)
	if alarms > level || passes > passLevel || naiveAlarms < 2*level {
		t.Error("a level is not kept, or the simulation could not show that")
	}
}
