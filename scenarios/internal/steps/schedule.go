package steps

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
)

// MaxRate is the highest rate of a step, per second.
const MaxRate = 1_000_000

// lateAllowance is how late a load may end and still count as made, however short it is.
const lateAllowance = 2 * time.Second

// Schedule is when a requests or a churn step acts.
type Schedule struct {
	Rate       string        `json:"rate"       doc:"How often, such as 200/s, 30/m or 5/h. A bare number is per second."`
	Duration   time.Duration `json:"duration"   doc:"For how long. In the background, the default is until the last step has ended."`
	Background bool          `json:"background" doc:"Go on to the next step at once. Measurements at the top level are gathered after it has ended."`

	perSecond float64
	claim     *claims.Claim
}

func (s *Schedule) checkDuration(c *Check, key string) {
	if s.Duration < 0 || s.Duration == 0 && !s.Background {
		c.Failf(c.Source.Of(key, "duration"), "%s needs a duration above zero, or background: true", key)
	}
}

func (s *Schedule) checkRate(c *Check, key string) {
	at := c.Source.Of(key, "rate")
	number, unit, hasUnit := strings.Cut(s.Rate, "/")
	seconds := map[string]float64{"s": 1, "m": 60, "min": 60, "h": 3600}[strings.TrimSpace(unit)]
	if !hasUnit {
		seconds = 1
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	s.perSecond = value / seconds
	switch {
	case s.Rate == "":
		c.Failf(at, "%s needs a rate, such as 200/s", key)
	case err != nil || seconds == 0:
		c.Failf(at, "%q is not a rate: write one such as 200/s, 30/m or 5/h", s.Rate)
	case !(value > 0):
		c.Failf(at, "the rate must be above zero, and is %s", s.Rate)
	case s.perSecond > MaxRate:
		c.Failf(at, "the rate %s is over the limit of %d/s", s.Rate, MaxRate)
	}
}

// EndsWithLastStep reports whether the load lasts only as long as the later steps do.
func (s *Schedule) EndsWithLastStep() bool { return s.Background && s.Duration == 0 }

// run does the work now, or in the background.
func (s *Schedule) run(ctx context.Context, r *Run, work func(context.Context) error) error {
	if !s.Background {
		return work(ctx)
	}
	lifetime := UntilDone
	if s.EndsWithLastStep() {
		lifetime = UntilLastStep
	}
	r.Go(lifetime, work)
	return nil
}

// report records how a step's one load went, and misses the step's claim if the load missed its rate.
func (s *Schedule) report(r *Run, result load.Result) {
	rate := rateOf(r, result)
	r.Record(func(_ *reports.Report, step *reports.Step) { step.Rates = []reports.Rate{rate} })
	checkRateClaim(r, s.claim, result)
}

// finish meets the step's claim if the load ran to its end with no error. It returns the step's error.
func (s *Schedule) finish(ctx context.Context, r *Run, err error) error {
	cutShort := s.Duration > 0 && ctx.Err() != nil
	failed := err != nil && !errors.Is(err, context.Cause(ctx)) && !errors.Is(err, ctx.Err())
	if !cutShort && !failed {
		r.Evidence.Meet(s.claim)
	}
	return err
}

// checkRateClaim misses a load's claim if the load was not made at its rate, unless the scenario has its own limit on the rate.
func checkRateClaim(r *Run, claim *claims.Claim, result load.Result) {
	hiccup := result.Pace.Unsent == 0 && result.Late <= lateAllowance
	switch {
	case result.Started == 0:
		r.Evidence.Miss(claim, "it was stopped before its first action")
	case result.Pace.MissedRate() && !hiccup && !claim.HasOwnLimit("rate.achieved"):
		r.Evidence.Miss(claim, fmt.Sprintf("it reached only %s of its rate, as %s (a limit on RequestLatency's rate.achieved can allow that)",
			reports.Ratio.Format(result.Pace.Achieved), whyBehind(result.Pace)))
	}
}

func whyBehind(pace sent.Pace) string {
	cause := "the server held its requests up"
	if pace.Starved {
		cause = "the load generator could not keep up"
	}
	if pace.Unsent > 0 {
		cause += fmt.Sprintf(", and %d actions were given up", pace.Unsent)
	}
	return cause
}

// rateOf gives a load's entry in the report, and warns if the load fell behind.
func rateOf(r *Run, result load.Result) reports.Rate {
	pace := result.Pace
	if pace.Behind {
		r.Warnf("step %q fell %s behind its schedule: it reached %s of the %s asked for, as %s",
			r.Step, reports.Seconds.Format(result.Late.Seconds()),
			reports.PerSecond.Format(result.Achieved), reports.PerSecond.Format(result.Asked), whyBehind(pace))
	}
	return reports.Rate{
		Actions: result.Started, Asked: result.Asked, Achieved: result.Achieved,
		LatencyP99: result.P99().Seconds(), Starved: pace.Behind && pace.Starved,
	}
}
