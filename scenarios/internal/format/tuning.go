package format

import "time"

// TuningSet paces a phase. Exactly one of its kinds is set, with values above zero.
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
	TimeLimit time.Duration `json:"timeLimit" doc:"The time within which all actions start."`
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
