package steps

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// TuningSet paces a phase. Exactly one of its kinds is set, with rates and counts above zero.
type TuningSet struct {
	At           Position      `json:"-"`
	Name         string        `json:"name"         doc:"What phases call it."`
	InitialDelay time.Duration `json:"initialDelay" doc:"A wait before a phase's first action."`

	QPSLoad                   *QPSLoad                `json:"qpsLoad"                   doc:"A steady rate."`
	RandomizedLoad            *RandomizedLoad         `json:"randomizedLoad"            doc:"Uniformly random gaps."`
	SteppedLoad               *SteppedLoad            `json:"steppedLoad"               doc:"Bursts with pauses between them."`
	TimeLimitedLoad           *TimeLimitedLoad        `json:"timeLimitedLoad"           doc:"Actions spread evenly over a time."`
	RandomizedTimeLimitedLoad *TimeLimitedLoad        `json:"randomizedTimeLimitedLoad" doc:"Each action at a random moment within a time."`
	ParallelismLimitedLoad    *ParallelismLimitedLoad `json:"parallelismLimitedLoad"    doc:"As fast as a number of workers can go."`
	GlobalQPSLoad             *GlobalQPSLoad          `json:"globalQPSLoad"             doc:"One rate, shared by all phases that use this set."`
	PoissonLoad               *PoissonLoad            `json:"poissonLoad"               doc:"Exponentially random gaps."`

	used bool
}

// QPSLoad starts actions at a steady rate.
type QPSLoad struct {
	QPS float64 `json:"qps" doc:"Actions a second."`
}

// RandomizedLoad leaves uniformly random gaps between actions.
type RandomizedLoad struct {
	AverageQPS float64 `json:"averageQps" doc:"Actions a second, on average."`
}

// SteppedLoad starts actions in bursts.
type SteppedLoad struct {
	BurstSize int           `json:"burstSize" doc:"Actions in a burst."`
	StepDelay time.Duration `json:"stepDelay" doc:"The pause between bursts."`
}

// TimeLimitedLoad spreads actions over a time.
type TimeLimitedLoad struct {
	TimeLimit time.Duration `json:"timeLimit" doc:"The time within which all actions start. With 0s they start at once."`
}

// ParallelismLimitedLoad runs actions on a pool of workers.
type ParallelismLimitedLoad struct {
	ParallelismLimit int `json:"parallelismLimit" doc:"The most actions under way at once."`
}

// GlobalQPSLoad is a token bucket that all phases of the tuning set share.
type GlobalQPSLoad struct {
	QPS   float64 `json:"qps"   doc:"Actions a second."`
	Burst int     `json:"burst" doc:"Actions that may start at once."`
}

// PoissonLoad leaves exponentially random gaps between actions.
type PoissonLoad struct {
	ExpectedActionsPerSecond float64 `json:"expectedActionsPerSecond" doc:"Actions a second, on average."`
}

// CheckTuningSets checks their names and kinds. A phase checks the values of the one that it uses.
func CheckTuningSets(c *source.Problems, sets []*TuningSet) {
	seen := map[string]bool{}
	for _, set := range sets {
		if set.Name == "" {
			c.Failf(set.At, "the tuning set has no name")
		} else if seen[set.Name] {
			c.Failf(set.At, "two tuning sets are named %q", set.Name)
		}
		seen[set.Name] = true
		kinds, chosen := Choices(set)
		if len(chosen) != 1 {
			c.Failf(set.At, "tuning set %s needs exactly one of %s", set.Name, strings.Join(kinds, ", "))
		}
	}
}

// Used reports whether a phase that has been checked names the set.
func (set *TuningSet) Used() bool { return set.used }

// checkPace runs only for the tuning sets that pace something, since a template often leaves a zero in the others.
func (set *TuningSet) checkPace(c *Check) {
	set.used = true
	for _, kind := range userfile.Fields(reflect.TypeFor[TuningSet]()) {
		settings := kind.In(reflect.ValueOf(set))
		if settings.Kind() != reflect.Pointer || settings.IsNil() {
			continue
		}
		for _, setting := range userfile.Fields(kind.Type.Elem()) {
			if lacksRateOrCount(setting.In(settings)) {
				c.Failf(set.At, "tuning set %s: %s.%s must be above zero", set.Name, kind.Key, setting.Key)
			}
		}
	}
}

// lacksRateOrCount reports whether a setting is a number that is not above zero. A duration may be zero.
func lacksRateOrCount(v reflect.Value) bool {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		return false
	case v.CanInt():
		return v.Int() <= 0
	}
	return v.CanFloat() && v.Float() <= 0
}

// phaseTiming says when a phase's actions start, so that any process can work out the same times.
type phaseTiming struct {
	Set     *TuningSet
	Actions int
	// Ordinal numbers the phases of a run, each of which draws random times of its own.
	Ordinal uint64
	// MakesAccounts says that the phase creates ServiceAccounts, which the pods of other phases may wait for.
	MakesAccounts bool
}

// pace returns the phase's pace. Token buckets are kept in buckets by their set's name, and each of the shards gets an equal part.
func (t *phaseTiming) pace(seed int64, buckets map[string]pacing.Pace, shards int) pacing.Pace {
	set, actions := t.Set, t.Actions
	random := rand.New(rand.NewPCG(uint64(seed), t.Ordinal))
	switch {
	case set.QPSLoad != nil:
		return pacing.Steady(set.QPSLoad.QPS)
	case set.RandomizedLoad != nil:
		return pacing.Randomized(set.RandomizedLoad.AverageQPS, random)
	case set.SteppedLoad != nil:
		return pacing.Stepped(set.SteppedLoad.BurstSize, set.SteppedLoad.StepDelay)
	case set.TimeLimitedLoad != nil:
		return pacing.Within(set.TimeLimitedLoad.TimeLimit, actions)
	case set.RandomizedTimeLimitedLoad != nil:
		return pacing.RandomlyWithin(set.RandomizedTimeLimitedLoad.TimeLimit, actions, random)
	case set.ParallelismLimitedLoad != nil:
		return pacing.Parallel(set.ParallelismLimitedLoad.ParallelismLimit)
	case set.PoissonLoad != nil:
		return pacing.Poisson(set.PoissonLoad.ExpectedActionsPerSecond, random)
	}
	if _, made := buckets[set.Name]; !made {
		buckets[set.Name] = pacing.Bucket(set.GlobalQPSLoad.QPS/float64(shards), set.GlobalQPSLoad.Burst/shards)
	}
	return buckets[set.Name]
}
